"""TensorFlow 1.x's graph API on a new engine: `import flowstone as tf`."""

from flowstone import _v0
from flowstone._aliases import install_as_tensorflow as install_as_tensorflow
from flowstone._namespace import lazy_namespace as _lazy_namespace

# Programs test these to choose their spelling, so they name the API and not this package.
__version__ = VERSION = "1.14.0"

# What nearly every program uses comes first.
__getattr__, __dir__ = _lazy_namespace(
    __name__,
    parts=[
        # Graphs and sessions.
        "flowstone._framework.dtypes",
        "flowstone._framework.tensor_shape",
        "flowstone._framework.graph",
        "flowstone._framework.tensor",
        "flowstone._framework.operation",
        "flowstone._framework.convert",
        "flowstone._framework.scopes",
        "flowstone._framework.inputs",
        "flowstone._framework.session",
        "flowstone._framework.collections",
        "flowstone._framework.defaults",
        "flowstone._framework.control_flow",
        "flowstone._framework.indexed_slices",
        "flowstone._framework.gradients",
        "flowstone._framework.py_func",
        "flowstone._framework.device_spec",
        "flowstone._modes",
        # Arithmetic.
        "flowstone._ops.math",
        "flowstone._ops.reductions",
        "flowstone._ops.matmul",
        "flowstone._ops.casting",
        "flowstone._ops.logic",
        "flowstone._ops.sequences",
        "flowstone._ops.clip",
        # Arrays.
        "flowstone._ops.shapes",
        "flowstone._ops.creation",
        "flowstone._ops.joining",
        "flowstone._ops.array",
        "flowstone._ops.gather",
        "flowstone._ops.slicing",
        # Variables.
        "flowstone._variables.variable",
        "flowstone._variables.lists",
        "flowstone._variables.scope",
        "flowstone._variables.get_variable",
        "flowstone._variables.initializers",
        "flowstone._variables.assign",
        # Random numbers.
        "flowstone._ops.random",
        # Loops.
        "flowstone._framework.tensor_array",
        "flowstone._framework.while_loop",
        "flowstone._framework.functional",
        # Rarer arithmetic.
        "flowstone._ops.segments",
        "flowstone._ops.special",
        "flowstone._ops.blocks",
        "flowstone._ops.linalg",
        "flowstone._ops.contraction",
        "flowstone._ops.ordering",
        "flowstone._ops.positions",
        "flowstone._ops.complex_parts",
        # Sparse tensors.
        "flowstone._framework.sparse_tensor",
        "flowstone._ops.sparse_layout",
        "flowstone._ops.sparse_math",
        # Checks, and rarer kinds of derivative.
        "flowstone._ops.checks",
        "flowstone._ops.printing",
        "flowstone._framework.custom_gradient",
        # Rarer ways to make variables.
        "flowstone._variables.template",
        "flowstone._variables.partitioners",
        # Files and messages.
        "flowstone._messages",
        "flowstone._tensor_proto",
        "flowstone._importer",
        # Queues.
        "flowstone._ops.queues",
        "flowstone._ops.readers",
        # Text.
        "flowstone._ops.strings",
        "flowstone.io._bytes",
        "flowstone.io._sparse",
        "flowstone.io._features",
        "flowstone.io._examples",
        "flowstone._logger",
    ],
    submodules=[
        "bitwise",
        "manip",
        "linalg",
        "math",
        "compat",
        "core",
        "saved_model",
        "data",
        "debugging",
        "dtypes",
        "errors",
        "estimator",
        "graph_util",
        "nest",
        "queue",
        "random",
        "sets",
        "sparse",
        "distributions",
        "nn",
        "image",
        "audio",
        "contrib",
        "layers",
        "losses",
        "metrics",
        "summary",
        "train",
        "initializers",
        "raw_ops",
        "gfile",
        "io",
        "lookup",
        "python_io",
        "strings",
        "app",
        "flags",
        "logging",
        "test",
        "keras",
        "python",
    ],
    unlisted=_v0.ROOT,
)
