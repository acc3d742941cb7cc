"""What is restored. docs/running.md lists the same, and a test compares the two.

For each module, a name maps to MODULE or MODULE:ATTRIBUTE, where a leading dot means this package.
"*" stands for every name. A key that is no identifier is a change to something that still exists:
its value is a function, which is called with the module.
"""


def _from(module: str, names: str) -> dict[str, str]:
    """Each of `names` is NAME, or OLD=NEW."""
    return {pair.split("=")[0]: f"{module}:{pair.split('=')[-1]}" for pair in names.split()}


# The top-level modules that are made up where they are absent. Other libraries must be installed.
GONE = ("distutils", "imp", "pkg_resources")

TABLE: dict[str, dict[str, str]] = {
    "collections": _from(
        "collections.abc",
        "Callable Container Generator Hashable Iterable Iterator Mapping MutableMapping "
        "MutableSequence MutableSet Sequence Set Sized",
    ),
    "distutils": {},
    "distutils.dir_util": _from(".python", "copy_tree"),
    "distutils.spawn": _from(".python", "find_executable"),
    "distutils.util": _from(".python", "strtobool"),
    "distutils.version": _from(".python", "LooseVersion StrictVersion"),
    "fractions": _from(".python", "gcd"),
    "imp": _from("importlib", "reload") | _from(".python", "load_source"),
    "inspect": _from(".python", "getargspec"),
    "pkg_resources": _from(".python", "DistributionNotFound get_distribution resource_filename")
    | _from("packaging.version", "parse_version=parse"),
    "time": _from("time", "clock=process_time"),
    "numpy": _from("builtins", "complex float int object str unicode=str")
    | _from(
        "numpy",
        "Inf=inf Infinity=inf NAN=nan NaN=nan PINF=inf alltrue=all complex_=complex128 "
        "cumproduct=cumprod float_=float64 infty=inf int0=intp mat=asmatrix product=prod "
        "round_=round row_stack=vstack sometrue=any string_=bytes_ trapz=trapezoid unicode_=str_",
    )
    | _from("numpy.exceptions", "VisibleDeprecationWarning")
    | _from(".numpy", "NINF asfarray asscalar find_common_type in1d")
    | {
        "float(array of one element)": ".numpy:accept_one_element",
        "from numpy import *": ".numpy:export_old_names",
        "fromstring(bytes)": ".numpy:accept_bytes",
        "ndarray.tostring": ".numpy:add_tostring",
        "reshape(newshape=)": ".numpy:accept_newshape",
        "array(ragged)": ".numpy:accept_ragged",
    },
    "numpy.lib": _from("numpy", "pad"),
    "scipy": {},
    "scipy.misc": _from(".scipy", "bytescale fromimage imread imresize imrotate imsave toimage")
    | _from("scipy.special", "comb factorial logsumexp"),
    "scipy.ndimage": _from(".scipy", "imread"),
    "scipy.sparse.linalg.eigen": {},
    "scipy.sparse.linalg.eigen.arpack": _from(
        "scipy.sparse.linalg", "ArpackError ArpackNoConvergence eigs eigsh"
    ),
    "sklearn.cross_validation": _from("sklearn.model_selection", "train_test_split"),
    "sklearn.datasets": _from(".sklearn", "fetch_mldata"),
    "sklearn.datasets.samples_generator": {"*": "sklearn.datasets"},
    "sklearn.externals.joblib": {"*": "joblib"},
    "sklearn.externals.six": {"*": "six"},
    "sklearn.externals.six.moves": {"*": "six.moves"},
    "sklearn.preprocessing": _from(".sklearn", "Imputer"),
    "sklearn.preprocessing.label": _from(
        "sklearn.preprocessing", "LabelBinarizer LabelEncoder MultiLabelBinarizer label_binarize"
    ),
    "PIL.Image": _from("PIL.Image", "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"),
    "matplotlib": {"pgf.preamble and text.latex.preamble as lists": ".matplotlib:accept_lists"},
    "matplotlib.cm": _from("matplotlib.pyplot", "get_cmap"),
    "matplotlib.figure": {"Figure.gca(projection=)": ".matplotlib:accept_projection"},
}
