"""tf.app, tf.flags, tf.logging, tf.test and TensorFlow's inner modules."""

import importlib

import numpy as np
import pytest

import flowstone as tf
from flowstone import _module_paths
from launching import run_script


def test_flags_parse_on_first_use(tmp_path):
    source = """
        import tensorflow as tf
        tf.flags.DEFINE_integer(flag_name="n", default_value=1, docstring="")
        tf.app.flags.DEFINE_string("log_dir", "logs", "")
        FLAGS = tf.app.flags.FLAGS
        FLAGS.log_dir = "set"
        assert "n" in vars(FLAGS)["__flags"]
        print(FLAGS.is_parsed(), FLAGS.n, FLAGS.log_dir, "n" in FLAGS.__flags, "n" in FLAGS)
    """
    assert run_script(tmp_path, source, "--n=3").stdout == "False 3 set True True\n"
    assert "Unknown command line flag 'm'" in run_script(tmp_path, source, "--m=3").stderr


def test_app_passes_on_other_arguments_and_logs_once(tmp_path):
    source = """
        import tensorflow as tf
        tf.flags.DEFINE_bool("fast", True, "")
        tf.logging.info("hidden")
        tf.logging.set_verbosity(tf.logging.INFO)
        for i in range(5):
            tf.logging.log_every_n(tf.logging.INFO, "every %d", 3, i)
            tf.logging.log_first_n(tf.logging.WARN, "first %d", 1, i)

        def main(argv):
            tf.logging.fatal("inside")
            print(argv[1:], tf.flags.FLAGS.fast)
            return 4

        tf.app.run()
    """
    process = run_script(tmp_path, source, "--other", "--nofast", "k")
    assert (process.stdout, process.returncode) == ("['--other', 'k'] False\n", 4)
    *before, inside = process.stderr.splitlines()
    assert before == [
        "INFO:tensorflow:every 0",
        "WARNING:tensorflow:first 0",
        "INFO:tensorflow:every 3",
    ]
    assert inside.endswith("inside")


def test_main_runs_the_cases(tmp_path):
    source = """
        import tensorflow as tf

        class Case(tf.test.TestCase):
            def test_wrong(self):
                self.assertAllEqual(tf.range(2), [0, 2])

        tf.test.main()
    """
    process = run_script(tmp_path, source)
    assert process.returncode == 1
    assert "FAILED (failures=1, skipped=1)" in process.stderr


class TestTheTestCase(tf.test.TestCase):
    def test_seeds_are_tensorflows(self):
        assert (tf.get_default_graph().seed, np.random.rand()) == (87654321, 0.18463433217903202)

    def test_cached_session_keeps_state(self):
        variable = tf.Variable(3)
        with self.cached_session():
            variable.initializer.run()
        assert self.evaluate(variable) == 3
        with self.session(), self.assertRaisesOpError("uninitialized"):
            variable.eval()

    def test_assertions_pass_and_fail(self):
        for name, first, passes, fails in [
            ("assertAllEqual", [np.nan, 1], [[np.nan, 1]], [[np.nan, 2]]),
            ("assertAllEqual", [b"a"], [tf.constant(["a"])], [["a"]]),
            ("assertAllEqual", [1], [[1.0]], [1]),
            ("assertAllEqual", [[1], [1, 2]], [[[1], [1, 2]]], [[[1], [1, 3]]]),
            ("assertAllClose", {"a": [1, [2]]}, [{"a": [1, [2 + 1e-7]]}], [{"a": [1, [2.1]]}]),
            ("assertAllClose", [1], [np.ones(1)], [1]),
            ("assertAllCloseAccordingToType", 1.0005, [np.float16(1)], [np.float32(1)]),
            ("assertNotAllClose", [1, 2], [[1, 3]], [[1, 2]]),
            ("assertAllGreater", [1, 2], [0], [1]),
            ("assertAllLessEqual", [1, 2], [2], [1]),
            ("assertAllInRange", [1, 2], [1, 2], [1, 2, False, True]),
            ("assertAllInSet", [1, 2], [{1, 2}], [{1}]),
            ("assertArrayNear", [1], [[1.1], 0.2], [[1.3], 0.2]),
            ("assertShapeEqual", np.ones(2), [tf.ones(2)], [tf.ones(3)]),
            ("assertProtoEquals", "name: 'a'", [tf.NodeDef(name="a")], [tf.NodeDef(name="b")]),
        ]:
            getattr(self, name)(first, *passes)
            with pytest.raises(AssertionError):
                getattr(self, name)(first, *fails)

    def test_graphs_compare_in_any_order(self):
        tf.constant(1), tf.constant(2)
        first, second = (tf.get_default_graph().as_graph_def() for _ in range(2))
        second.node.reverse()
        tf.test.assert_equal_graph_def(first, second)
        second.node[0].device = "/cpu:0"
        with pytest.raises(AssertionError):
            tf.test.assert_equal_graph_def(first, second)

    def test_checked_thread_reports_its_failure(self):
        thread = self.checkedThread(int, ["x"])
        thread.start()
        with pytest.raises(AssertionError, match="invalid literal"):
            thread.join()

    def test_gradient_checker_finds_a_wrong_gradient(self):
        x = tf.constant([1.0, 2.0], tf.float64)
        with self.session():
            y = tf.gather(x, [1, 1, 0]) ** 2
            for jacobian in tf.test.compute_gradient(x, [2], y, [3], np.array([1.0, 2.0])):
                self.assertAllClose(jacobian, [[0, 0, 2], [4, 4, 0]])
            wrong = x + tf.stop_gradient(x)
            self.assertNear(tf.test.compute_gradient_error([x], [[2]], wrong, [2]), 1, 1e-6)


def test_every_inner_module_leads_somewhere():
    for path, places in _module_paths.SOURCES.items():
        module = importlib.import_module(path)
        assert all(hasattr(module, place.split("=")[0]) for place in places if "=" in place)
        assert not hasattr(module, "__nothing__")
        assert isinstance(module.__all__, list)


def test_inner_modules_hold_the_public_objects(tmp_path):
    source = """
        import tensorflow as tf
        import tensorflow.contrib.data.python.ops.readers as readers
        from tensorflow.python.framework import ops
        from tensorflow.python.ops.array_ops import *
        from tensorflow.python.client import device_lib
        assert ops.reset_default_graph is tf.reset_default_graph and concat is tf.concat
        assert tf.python.ops.rnn_cell_impl.GRUCell is tf.nn.rnn_cell.GRUCell
        assert tf.contrib.data.python.ops.readers is readers
        assert tf.contrib.framework.python.ops.arg_scope is tf.contrib.framework.arg_scope
        print([(d.name, d.device_type) for d in device_lib.list_local_devices()][0])
        import tensorflow.python.ops.nothing
    """
    process = run_script(tmp_path, source)
    assert process.stdout == "('/device:CPU:0', 'CPU')\n", process.stderr
    assert process.stderr.endswith("No module named 'tensorflow.python.ops.nothing'\n")


def test_generated_builders_take_attrs_by_position():
    x = tf.reshape([1.0, 4.0, 3.0, 2.0], [1, 2, 2, 1])
    window = [1, 2, 2, 1]
    y = tf.python.ops.gen_nn_ops.max_pool(x, window, window, "VALID")
    unpooled = tf.python.ops.gen_nn_ops._max_pool_grad(x, y, y, window, window, "VALID")
    assert tf.Session().run(unpooled).ravel().tolist() == [0, 4, 0, 0]


def test_optional_tools_import_and_are_refused_when_called():
    debug = importlib.import_module("flowstone.python.debug")
    with pytest.raises(NotImplementedError, match="no interactive debugger"):
        debug.LocalCLIDebugWrapperSession(None)
