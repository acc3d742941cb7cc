"""The names of other libraries that the launcher restores."""

import re

from flowstone._removed.table import TABLE
from launching import python, run_script
from manual import read


def test_the_manual_lists_the_table():
    manual = read("docs/running.md")
    rows = re.findall(r"^\| `([\w.]+)` \| (.*) \|$", manual.partition("## Restored names")[2], re.M)
    listed = {module: sorted(re.findall("`(.*?)`", names)) for module, names in rows}
    assert listed == {module: sorted(names) for module, names in TABLE.items() if names}


def test_only_installing_changes_libraries_and_imports_none():
    source = """if True:
        import collections, sys, flowstone as tf, numpy as np
        tf.Session().run(tf.constant(1))
        assert not hasattr(np, "int") and not hasattr(collections, "Iterable")
        before = set(sys.modules)
        tf.install_as_tensorflow()
        tf.install_as_tensorflow()
        assert np.int is int and collections.Iterable is collections.abc.Iterable
        new = {name.split(".")[0] for name in set(sys.modules) - before}
        print(sorted(new - sys.stdlib_module_names))
    """
    process = python("-c", source)
    assert process.stdout == "['flowstone', 'tensorflow']\n", process.stderr


def test_names_behave_as_they_did(tmp_path):
    source = r"""
        import importlib, io, os, pickle, sys
        from flowstone._removed.table import TABLE

        for module, names in TABLE.items():
            if module != "pkg_resources" and not module.startswith("distutils"):
                for name in filter(str.isidentifier, names):
                    getattr(importlib.import_module(module), name)

        import numpy as np
        from numpy import *
        assert NaN != NaN and product([2, 3]) == 6 and not hasattr(np, "nothing")
        x = np.arange(4, dtype="uint8")
        assert x.tostring() == b"\0\1\2\3"
        np.fromstring(x.tostring(), "uint8")[0] = 1
        assert np.fromstring("1 2", sep=" ").tolist() == [1, 2]
        assert np.reshape(x, newshape=(2, 2), order="F").tolist() == [[0, 2], [1, 3]]
        assert np.array([([1, 2], [3]), ([4, 5], [6])]).shape == (2, 2)
        assert np.in1d(x.reshape(2, 2), [1]).tolist() == [False, True, False, False]
        assert np.find_common_type(["float32"], ["int64", "float64"]) == "float32"
        assert np.find_common_type(["float32"], [complex]) == "complex128"
        assert pickle.loads(pickle.dumps(np.reshape)) is np.reshape

        # The answers are SciPy 1.2.1's.
        import scipy.io, scipy.misc as misc
        from scipy.sparse.linalg.eigen.arpack import eigsh
        picture, file = np.array([[-1.0, 0.0], [0.5, 3.0]]), io.BytesIO()
        misc.imsave(file, picture, "png")
        assert misc.imread(file).tolist() == [[0, 64], [96, 255]]
        assert misc.imresize(picture, (1, 3)).tolist() == [[48, 104, 160]]
        assert misc.imresize(picture, 150).shape == misc.imresize(picture, 1.5).shape == (3, 3)
        assert misc.imrotate(picture, 90).tolist() == [[64, 255], [0, 96]]

        from sklearn.datasets import fetch_mldata
        from sklearn.externals import joblib
        from sklearn.externals.six.moves import xrange
        from sklearn.preprocessing import Imputer
        assert callable(joblib.dump) and xrange is range
        assert Imputer().fit_transform([[1], [np.nan], [3]]).tolist() == [[1], [2], [3]]
        os.chdir(sys.path[0])
        os.mkdir("mldata")
        scipy.io.savemat("mldata/mnist-original.mat", {"data": np.ones((4, 2)), "label": [7, 8]})
        digits = fetch_mldata("MNIST original", data_home=".")
        assert digits.data.shape == (2, 4) and digits.target.tolist() == [7, 8]

        import matplotlib.figure
        matplotlib.rcParams.update({"pgf.preamble": ["a", "b"]})
        assert matplotlib.rcParams["pgf.preamble"] == "a\nb"
        figure = matplotlib.figure.Figure()
        assert figure.gca(projection="3d") is figure.gca(projection="3d") is figure.gca()
        assert figure.gca().name == "3d"
    """
    process = run_script(tmp_path, source)
    assert process.returncode == 0, process.stderr


def test_modules_that_are_gone_are_made_up():
    source = """if True:
        import sys, flowstone
        flowstone.install_as_tensorflow()

        class Without:
            def __init__(self, finder):
                self.finder = finder
            def __getattr__(self, name):
                return getattr(self.finder, name)
            def find_spec(self, name, *arguments):
                gone = name.split(".")[0] in ("distutils", "imp", "pkg_resources", "sklearn")
                return None if gone else self.finder.find_spec(name, *arguments)

        sys.meta_path[1:] = map(Without, sys.meta_path[1:])
        from distutils import util, version
        from imp import reload
        import pkg_resources
        assert version.LooseVersion.__module__.startswith("flowstone")
        assert version.LooseVersion("1.14.0") > version.LooseVersion("1.4.0-rc1") >= "1.4"
        assert version.StrictVersion("1.4b2") < version.StrictVersion("1.4") == "1.4.0"
        assert (util.strtobool("Yes"), util.strtobool("off")) == (1, 0)
        installed = pkg_resources.get_distribution("numpy").version
        assert pkg_resources.parse_version(installed).major > 1
        import sklearn.externals.joblib
    """
    assert python("-c", source).stderr.endswith("No module named 'sklearn'\n")


def test_an_array_of_one_element_is_a_number():
    """The answers are those of NumPy 1.19."""
    source = """if True:
        import math, flowstone, numpy as np, pytest
        flowstone.install_as_tensorflow()
        loss, cells, counts = np.float32([2.5]), np.zeros(2), np.zeros(2, int)
        cells[1] = counts[0] = loss.reshape(1, 1)
        print("%.2f %d" % (loss, loss), math.sqrt(np.matrix([[4]])), int(np.array(3)))
        print(cells.tolist(), counts.tolist())
        pytest.raises(TypeError, float, cells)
        pytest.raises(TypeError, int, cells[:0])
        pytest.raises(TypeError, setattr, np.ndarray, "anything", 1)
    """
    process = python("-c", source)
    assert process.stdout == "2.50 2 2.0 3\n[0.0, 2.5] [2, 0]\n" and not process.stderr
