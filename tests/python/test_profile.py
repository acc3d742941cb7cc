"""Profiles: on the command line, in a RunMetadata, and tf.profiler's counts."""

import importlib
import json
import re
import textwrap
import threading

import numpy as np
import pytest

import flowstone as tf
import profiled_model
from flowstone import _engine
from flowstone._profiling.records import INSTRUCTION, WAIT, read_records
from launching import python

# What profiled_model.py prints under TensorFlow 1.14.
TENSORFLOWS_COUNTS = {
    "total": 62625, "Conv3D": 30720, "DepthwiseConv2dNative": 9000, "Conv2DBackpropInput": 5400,
    "Conv2DBackpropFilter": 5400, "Conv2D": 4320, "AvgPoolGrad": 864, "BiasAdd": 540,
    "BiasAddGrad": 537, "Softmax": 525, "MaxPoolGrad": 504, "AvgPool": 432, "MaxPool": 432,
    "RsqrtGrad": 420, "L2Loss": 314, "MatMul": 240, "Rsqrt": 210, "SquaredDifference": 210,
    "AddN": 210, "Add": 202, "Mul": 202, "Sub": 108, "Log": 105, "Reciprocal": 105, "Maximum": 105,
    "Mean": 105, "Minimum": 105, "Neg": 105, "NotEqual": 105, "Pow": 105, "Square": 105,
    "RealDiv": 105, "Less": 105, "LessEqual": 105, "GreaterEqual": 105, "Greater": 105,
    "Equal": 105, "Sum": 84, "ArgMax": 84, "ArgMin": 84, "AssignAdd": 4, "AssignSub": 4,
}  # fmt: skip

TRAINING = """\
import numpy as np, tensorflow as tf
x = tf.placeholder(tf.float32, [None, 6])
w = tf.Variable(tf.ones([6, 5]))
y = tf.matmul(x, w)
step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y * y))
with tf.Session() as sess:
    sess.run(w.initializer)
    for _ in range(3):
        sess.run(step, {x: np.ones([7, 6])})
print("trained")
"""


def profile_script(folder, source, *options):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return python("-m", "flowstone", "run", *options, "script.py", cwd=folder)


def traced(sess, fetches, feeds=None):
    metadata = tf.RunMetadata()
    sess.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    return metadata


def labels(metadata):
    (device,) = metadata.step_stats.dev_stats
    return [stats.timeline_label for stats in device.node_stats if stats.node_name[0] != "_"]


def recorded(work, most_events=0):
    profile = _engine.Profile(most_events)
    _engine.profile_thread(profile)
    try:
        work()
    finally:
        _engine.profile_thread(None)
    return read_records(profile)


def test_report_names_ops_lines_and_shapes(tmp_path):
    source = TRAINING + "import os; os.chdir('/')"
    process = profile_script(tmp_path, source, "--profile-trace", "trace.json")
    assert (process.returncode, process.stdout) == (0, "trained\n"), process.stderr
    for pattern in (
        r", 4 runs$",
        r"%  planning$",
        r"%  outside Session.run$",
        r"% +6 .*  MatMul$",
        r"% +3 .*  script.py:4  y = tf.matmul\(x, w\)$",
        r"%.*  script.py:4 \(gradient\)  y = tf.matmul\(x, w\)$",
        r"% +3 .*  MatMul  \[7,6\] \[6,5\] -> \[7,5\]  MatMul  script.py:4$",
    ):
        assert re.search(pattern, process.stderr, re.MULTILINE), process.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["flops"] for event in events if event["name"] == "MatMul"] == [420] * 6
    assert sum(event["name"] == "Session.run" for event in events) == 4


@pytest.mark.parametrize(
    ("ending", "status"), [("1 / 0", 1), ("raise KeyboardInterrupt", -2), ("exit(3)", 3)]
)
def test_report_survives_a_bad_end(tmp_path, ending, status):
    process = profile_script(tmp_path, TRAINING + ending, "--profile-rows", "1")
    assert process.returncode == status
    assert ", 4 runs" in process.stderr
    assert len(re.findall(r"\(\d+ more\)", process.stderr)) == 3


def test_report_covers_threads_and_sessions_that_are_gone(tmp_path):
    source = """\
        import threading, tensorflow as tf
        def work():
            with tf.Graph().as_default(), tf.Session() as sess:
                x = tf.placeholder(tf.float32)
                y = tf.tanh(x)
                for _ in range(50):
                    sess.run(y, {x: 1})
        for _ in range(4):
            threading.Thread(target=work).start()
    """
    report = profile_script(tmp_path, source, "--profile").stderr
    assert "ops (other threads)" in report
    assert re.search(r"% +200 .*  Tanh$", report, re.MULTILINE), report


@pytest.mark.parametrize("option", ["--profile-trace=absent/a.json", "--profile-trace=script.py"])
def test_bad_trace_path_is_refused_before_the_program_runs(tmp_path, option):
    process = profile_script(tmp_path, "print(1)", option)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)


def test_flops_of_products_follow_the_real_shapes():
    a, b, images = (tf.placeholder(tf.float32) for _ in range(3))
    kernel = tf.ones([3, 2, 4, 5])
    convolved = tf.nn.conv2d(images, kernel, [1, 2, 1, 1], "VALID")
    fetches = [
        tf.raw_ops.BatchMatMulV2(x=a, y=b, adj_x=True),
        tf.nn.depthwise_conv2d_native(images, kernel, [1, 1, 1, 1], "VALID"),
        tf.gradients(convolved, [images, kernel], convolved),
    ]
    feeds = {a: np.ones([2, 3, 4]), b: np.ones([3, 5]), images: np.ones([2, 7, 6, 4])}
    entries = recorded(lambda: tf.Session().run(fetches, feeds)).entries
    convolution = 2 * (3 * 2 * 4) * (2 * 3 * 5 * 5)
    assert {entry.op: entry.flops for entry in entries if entry.flops} == {
        "BatchMatMulV2": 2 * 3 * (2 * 4 * 5),
        "DepthwiseConv2dNative": 2 * (3 * 2) * (2 * 5 * 5 * 20),
        "Conv2D": convolution,
        "Conv2DBackpropInput": convolution,
        "Conv2DBackpropFilter": convolution,
    }


def test_loop_is_summed_up_and_its_events_are_capped():
    limit = tf.placeholder(tf.int32, [])
    count = tf.while_loop(lambda i: i < limit, lambda i: i + 1, [0])
    records = recorded(lambda: tf.Session().run(count, {limit: 1000}), most_events=10)
    assert {e.op: e.calls for e in records.entries if e.nodes} == {"Less": 1001, "Add": 1000}
    assert len(records.events) == 10
    assert records.dropped_events == sum(entry.calls for entry in records.entries) - 10


def test_entries_are_bounded_when_shapes_never_repeat():
    def body(i):
        with tf.control_dependencies([tf.random_uniform([0, i])]):
            return i + 1

    count = tf.while_loop(lambda i: i < 31_000, body, [0])
    entries = recorded(lambda: tf.Session().run(count)).entries
    assert len(entries) < 30_020
    assert sum(entry.calls for entry in entries if entry.op == "RandomUniform") == 31_000


def test_failures_and_waits_are_recorded():
    a, b = tf.placeholder(tf.float32), tf.ones([2, 2])
    queue = tf.FIFOQueue(1, tf.float32)
    sess = tf.Session()

    def work():
        with pytest.raises(tf.errors.InvalidArgumentError):
            sess.run(tf.raw_ops.MatMul(a=tf.reshape(a, tf.unique(tf.shape(a)).y), b=b), {a: [1.0]})
        with pytest.raises(tf.errors.DeadlineExceededError):
            sess.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=20))

    found = {(entry.activity, entry.op): entry.flops for entry in recorded(work).entries}
    assert found[INSTRUCTION, "MatMul"] == found[WAIT, "QueueDequeueV2"] == 0


def test_step_stats_describe_one_run():
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    y = tf.nn.softmax(tf.tanh(tf.exp(x)), name="y")
    sess = tf.Session()
    metadata = traced(sess, y, {x: np.ones([2, 3])})
    assert labels(metadata) == ["Tanh = Exp+Tanh(x)", "y = Softmax(Tanh)"]
    (device,) = metadata.step_stats.dev_stats
    assert device.device == "/job:localhost/replica:0/task:0/device:CPU:0"
    result = device.node_stats[-1].output[0].tensor_description
    assert [dim.size for dim in result.shape.dim] == [2, 3]
    assert (result.dtype, result.allocation_description.requested_bytes) == (1, 24)

    call = sess.make_callable(y, [x], accept_options=True)
    call(np.ones([1, 3]), options=tf.RunOptions(trace_level=1), run_metadata=metadata)
    assert len(labels(metadata)) == 2
    sess.run(y, {x: np.ones([2, 3])}, run_metadata=metadata)
    assert metadata == tf.RunMetadata()
    with pytest.raises(TypeError, match="RunMetadata"):
        sess.run(y, {x: np.ones([2, 3])}, run_metadata={})


def test_step_stats_leave_out_other_runs():
    x = tf.placeholder(tf.float32)
    other = tf.exp(x)
    sess = tf.Session()
    inner = []

    def run_others():
        thread = threading.Thread(target=sess.run, args=(other, {x: 1}))
        thread.start()
        thread.join()
        inner.append(traced(sess, other, {x: 1}))
        return sess.run(other, {x: 1})

    assert labels(traced(sess, tf.py_func(run_others, [], tf.float32))) == ["PyFunc = PyFunc()"]
    assert labels(inner[0]) == ["Exp = Exp(Placeholder)"]


def test_full_step_stats_say_so(monkeypatch):
    monkeypatch.setattr("flowstone._profiling.step_stats.MOST_EVENTS", 5)
    count = tf.while_loop(lambda i: i < 10, lambda i: i + 1, [0])
    stats = traced(tf.Session(), count).step_stats.dev_stats[0].node_stats
    assert len(stats) == 6
    assert "later events are left out" in stats[-1].timeline_label


def test_timeline_has_tensorflows_format():
    x = tf.placeholder(tf.float32, [2, 2], name="x")
    metadata = traced(tf.Session(), tf.matmul(x, x, name="y"), {x: np.ones([2, 2])})
    timeline = importlib.import_module("flowstone.python.client.timeline")
    text = timeline.Timeline(metadata.step_stats).generate_chrome_trace_format(show_memory=True)
    *_, product, memory = json.loads(text)["traceEvents"]
    assert product.keys() == {"ph", "cat", "name", "pid", "tid", "ts", "dur", "args"}
    assert product["args"] == {"name": "y", "op": "MatMul", "input0": "x", "input1": "x"}
    assert memory["args"] == {"bytes": 16}


@pytest.mark.parametrize(("every", "steps"), [(1, range(2, 9)), (3, [3, 6])])
def test_hook_traces_the_steps_that_tensorflows_does(tmp_path, every, steps):
    step = tf.train.get_or_create_global_step().assign_add(1)
    hook = tf.train.ProfilerHook(save_steps=every, output_dir=tmp_path / "new")
    with tf.train.MonitoredSession(hooks=[hook]) as sess:
        for _ in range(8):
            sess.run(step)
    tf.summary.FileWriterCache.clear()
    log, *timelines = sorted((tmp_path / "new").iterdir())
    assert [path.name for path in timelines] == [f"timeline-{each}.json" for each in steps]
    assert json.loads(timelines[0].read_text())["traceEvents"][-1]["name"] == "AssignAdd"
    tagged = [event.tagged_run_metadata for event in tf.train.summary_iterator(str(log))]
    assert [each.tag for each in tagged if each.tag] == [f"step_{each}" for each in steps]
    assert "AssignAdd" in labels(tf.RunMetadata.FromString(tagged[-1].run_metadata))[-1]


def test_counts_are_tensorflows(capsys):
    profiled_model.build(tf)
    assert profiled_model.flops_by_op(tf) == TENSORFLOWS_COUNTS
    assert capsys.readouterr() == ("", "tf.profiler leaves out 1 op whose shapes are unknown.\n")
    assert tf.profiler.profile().total_parameters == 93
    assert "\n  layer (93 params)\n    layer/bias (3 params)\n" in capsys.readouterr().out


def test_other_uses_of_tf_profiler_are_refused():
    builder = tf.profiler.ProfileOptionBuilder
    flops = builder.float_operation()
    for use in (
        builder.time_and_memory,
        lambda: builder(flops).with_max_depth(2),
        lambda: tf.profiler.profile(options={**flops, "hide_name_regexes": ["a"]}),
        lambda: tf.profiler.profile(cmd="code"),
        lambda: tf.profiler.profile(run_meta=traced(tf.Session(), tf.no_op()), options=flops),
        tf.profiler.Profiler,
    ):
        with pytest.raises(NotImplementedError, match="is refused"):
            use()
