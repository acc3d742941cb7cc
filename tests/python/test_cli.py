import functools
import importlib.metadata
import textwrap

import pytest

from launching import python, run_script


@pytest.fixture
def run(tmp_path):
    return functools.partial(run_script, tmp_path)


@pytest.mark.skipif(
    not list(importlib.metadata.distributions(name="flowstone")), reason="not installed"
)
def test_version_is_the_packages():
    output = python("-m", "flowstone", "--version").stdout
    assert output == f"flowstone {importlib.metadata.version('flowstone')}\n"


def test_script_runs_as_under_python(run, tmp_path):
    (tmp_path / "neighbour.py").write_text("VALUE = 7")
    source = """
        import sys, neighbour
        print(__name__, neighbour.VALUE, sys.argv[1:])
        sys.exit(3)
    """
    process = run(source, "--", "--help", "--version", "a b")
    assert process.stdout == "__main__ 7 ['--', '--help', '--version', 'a b']\n"
    assert process.returncode == 3


def test_traceback_shows_only_the_script(run):
    process = run("1 / 0")
    assert process.returncode == 1
    assert "ZeroDivisionError" in process.stderr
    assert process.stderr.count("File ") == 1


def test_missing_script_is_one_line(tmp_path):
    process = python("-m", "flowstone", "run", tmp_path / "absent.py")
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert "absent.py: No such file" in process.stderr


def test_every_spelling_gives_the_same_modules(run):
    process = run("""
        import tensorflow.compat.v1.summary
        import tensorflow.compat.v1 as v1
        import tensorflow.errors
        import tensorflow as tf
        from tensorflow.examples.tutorials.mnist import input_data
        from tensorflow.compat.v1.errors import OpError
        import flowstone, sys

        assert tf is v1 is tf.compat.v1 is flowstone
        assert sys.modules["tensorflow.compat.v1.summary"] is sys.modules["flowstone.summary"]
        assert input_data is sys.modules["flowstone.examples.tutorials.mnist.input_data"]
        assert OpError is flowstone.errors.OpError
        assert tf.errors.__spec__.name == "flowstone.errors"
        import tensorflow.nothing
    """)
    assert process.stderr.endswith("No module named 'tensorflow.nothing'\n")


def test_spawned_workers_get_flowstone_too(run):
    process = run("""
        import multiprocessing
        import tensorflow.compat.v1 as tf

        def work():
            print(tf.__name__)

        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """)
    assert process.stdout == "flowstone\n", process.stderr


def test_plain_import_leaves_tensorflow_alone():
    source = """
        import sys
        import flowstone.compat.v1.summary
        import flowstone.compat.v1 as tf

        assert tf is sys.modules["flowstone"]
        assert sys.modules["flowstone.compat.v1.summary"] is sys.modules["flowstone.summary"]
        tf.Session().run(tf.constant(1))
        assert not [name for name in sys.modules if name.startswith(("tensorflow", "google.proto"))]

        sys.modules["tensorflow"] = sys
        tf.install_as_tensorflow()
    """
    assert python("-c", textwrap.dedent(source)).stderr.endswith("anything imports tensorflow.\n")
