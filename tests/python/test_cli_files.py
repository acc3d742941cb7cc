"""`flowstone inspect`, `predict`, `freeze` and `export`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import flowstone as tf
from flowstone import cli

X = np.array([[1.0, 2.0]])
Y = [[7.0, 10.0]]
WEIGHTS = np.array([[1, 2], [3, 4]], np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 2], "x")
        y = tf.matmul(x, tf.Variable(WEIGHTS, name="w", use_resource=True), name="y")
        tf.train.GradientDescentOptimizer(0.1).minimize(y)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "run/model")
        tf.train.write_graph(graph, ".", "graph.txt")
        tf.train.write_graph(graph, ".", "graph.bin", as_text=False)
        tf.saved_model.simple_save(session, "saved", {"in": x}, {"out": y})


@pytest.fixture
def ok(capfd):
    def run(*argv):
        status = cli.main(argv)
        out, err = capfd.readouterr()
        assert status == 0, err
        assert "\x1b" not in out + err
        return out + err

    return run


@pytest.fixture
def refused(capfd):
    def run(*argv):
        before = sorted(Path().rglob("*"))
        assert cli.main(argv) == 1
        out, err = capfd.readouterr()
        assert (out, err.count("\n"), "\x1b" in err) == ("", 1, False)
        assert sorted(Path().rglob("*")) == before
        return err

    return run


def write_graph(build):
    with tf.Graph().as_default() as graph:
        build()
    Path("model.pb").write_bytes(graph.as_graph_def().SerializeToString())


def save(**values):
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = [value() if callable(value) else value for value in values.values()]
        names, slices = list(values), [""] * len(values)
        session.run(
            tf.raw_ops.SaveV2(
                prefix="v", tensor_names=names, shape_and_slices=slices, tensors=tensors
            )
        )


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("run", "checkpoint V2"),
        ("run/model", "checkpoint V2"),
        ("run/model.index", "checkpoint V2"),
        ("run/model.data-00000-of-00001", "checkpoint V2"),
        ("run/checkpoint", "checkpoint state"),
        ("run/model.meta", "MetaGraph"),
        ("graph.txt", "GraphDef"),
        ("graph.bin", "GraphDef"),
        ("saved", "SavedModel"),
        ("saved/saved_model.pb", "SavedModel"),
    ],
)
def test_inspect_recognises(ok, path, kind):
    report = json.loads(ok("inspect", "--json", path))
    assert report["format"] == kind
    assert report["variables"] == {"w": {"dtype": "float32", "shape": [2, 2]}}
    (graph,) = report["graphs"]
    assert graph["inputs"] == [{"tensor": "x:0", "dtype": "float32", "shape": [None, 2]}]
    assert [output["tensor"] for output in graph["outputs"]] == ["y:0"]
    assert (graph["ops"]["Placeholder"], graph["unsupported_ops"]) == (1, [])
    assert "w  float32  [2, 2]" in ok("inspect", path)


def test_inspect_reads_records_and_events_and_shows_names_as_text(ok, refused):
    example = tf.train.Example()
    example.features.feature["\x1b[2Jage"].int64_list.value.append(3)
    with tf.python_io.TFRecordWriter("data", "GZIP") as writer:
        for _ in range(3):
            writer.write(example.SerializeToString())
    text = ok("inspect", "data")
    assert "3 records" in text and "GZIP" in text and r"\x1b[2Jage  int64  [1]" in text

    with tf.summary.FileWriter("log") as writer:
        for step in (5, 9):
            writer.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": 1}]), step)
    assert "loss  simple_value  2  steps 5 to 9" in ok("inspect", "log")
    (events,) = Path("log").iterdir()
    events.write_bytes(events.read_bytes()[:-3])
    assert events.name in refused("inspect", "log")


def test_unknown_ops_are_listed(ok):
    Path("odd").write_text(
        'node { name: "a" op: "Exotic" } node { name: "b" op: "Rare" input: "a" }'
    )
    assert "cannot run: Exotic, Rare" in ok("inspect", "odd")


@pytest.mark.parametrize(
    "model", [["saved"], ["run"], ["run/model.meta"], ["graph.txt", "--checkpoint", "run"]]
)
def test_predict_and_freeze(ok, model):
    ok("predict", *model, "--input", "x=x.npy", "--output", "out.npz")
    assert [array.tolist() for array in np.load("out.npz").values()] == [Y]
    ok("freeze", model[0], "frozen.pb", *model[1:])
    assert json.loads(ok("inspect", "--json", "frozen.pb"))["variables"] == {}
    assert "[[ 7. 10.]]" in ok("predict", "frozen.pb", "--input", "x.npy")


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["inspect", "absent\x1b"], "no file, folder or checkpoint"),
        (["inspect", "x.npy"], "is no graph"),
        (["inspect", "."], "no SavedModel or checkpoint"),
        (["predict", "saved"], "'x'"),
        (["predict", "saved", "--input", "z=x.npy"], "its inputs: in"),
        (["predict", "saved", "--input", "in=graph.txt"], "graph.txt is not"),
        (["predict", "saved", "--signature", "other"], "serving_default"),
        (["predict", "saved", "--tags", "gpu"], "'serve'"),
        (["freeze", "saved", "saved/saved_model.pb"], "the model itself"),
        (["freeze", "graph.bin", "out.pb"], "w"),
        (["export", "graph.bin", "out.npz"], "no checkpoint"),
        (["export", "run", "out.h5"], ".npz or .safetensors"),
    ],
)
def test_bad_input_is_one_line(refused, argv, words):
    assert words in refused(*argv)


def test_inputs_keep_their_values_and_are_never_unpickled(ok, refused):
    write_graph(lambda: tf.placeholder(tf.uint8, name="x") + 1)
    assert "[[2 3]]" in ok("predict", "model.pb", "--input", "x.npy")
    for value, words in ((0.5, "do not fit"), (256, "do not fit"), ({}, "pickle")):
        np.save("x.npy", value)
        assert words in refused("predict", "model.pb", "--input", "x.npy")


@pytest.mark.parametrize(
    "effect",
    [
        lambda: tf.raw_ops.WriteFile(filename="written", contents="text"),
        lambda: tf.raw_ops.SaveV2(
            prefix="written", tensor_names=["a"], shape_and_slices=[""], tensors=[1.0]
        ),
        lambda: tf.raw_ops.PrintV2(input="text", output_stream="file://written"),
        lambda: tf.py_func(lambda: os.mkdir("written"), [], []),
    ],
)
def test_a_model_writes_nothing_and_runs_no_code(ok, refused, effect):
    with tf.Graph().as_default(), tf.Session() as session:
        harmless = tf.constant(1.0, name="harmless")
        with tf.control_dependencies([op := effect()]):
            tf.identity(harmless, name="y")
        tf.train.write_graph(session.graph, ".", "model.pb", as_text=False)
        ends = {"y": harmless}
        tf.saved_model.simple_save(session, "on_load", ends, ends, legacy_init_op=op)
    ok("predict", "model.pb", "--fetch", "harmless")
    assert "refused" in refused("predict", "model.pb", "--fetch", "y")
    assert "refused" in refused("freeze", "model.pb", "out.pb", "--fetch", "y")
    assert "refused" in refused("predict", "on_load")


def _printing_dataset(stream):
    def show(x):
        with tf.control_dependencies([tf.raw_ops.PrintV2(input="\x1b[2J", output_stream=stream)]):
            return x + 1

    dataset = tf.data.Dataset.range(10**6).map(show).prefetch(10**6)
    return tf.identity(dataset.make_one_shot_iterator().get_next(), name="y")


@pytest.mark.parametrize("is_bound_by_caller", [False, True])
def test_a_function_writes_nothing(refused, is_bound_by_caller):
    with tf.Graph().as_default() as graph:
        _printing_dataset("file://written")
    graph_def = graph.as_graph_def()
    in_functions = [node for function in graph_def.library.function for node in function.node_def]
    for node in [*graph_def.node, *in_functions] if is_bound_by_caller else ():
        if node.op == "PrintV2":
            node.attr["output_stream"].placeholder = "stream"
        if node.op == "MapDataset":
            node.attr["f"].func.attr["stream"].s = b"file://written"
    Path("model.pb").write_bytes(graph_def.SerializeToString())
    assert "refused" in refused("predict", "model.pb", "--fetch", "y")


def test_the_file_that_is_named_is_the_one_that_runs(ok, refused):
    for folder, stream in (("a", "stderr"), ("b", "file://written")):
        with tf.Graph().as_default(), tf.Session() as session:
            ends = {"y": _printing_dataset(stream)}
            tf.saved_model.simple_save(session, folder, ends, ends)
    os.rename("a/saved_model.pb", "b/other.pb")
    ok("predict", "b/other.pb")
    assert "refused" in refused("predict", "b")


def test_what_a_dataset_prints_after_the_run_is_text(ok):
    write_graph(lambda: _printing_dataset("stderr"))
    assert r"\x1b[2J" in ok("predict", "model.pb", "--fetch", "y")


def test_what_a_model_prints_is_text(ok):
    write_graph(lambda: tf.Print(tf.constant(1), [], "\x1b[2J"))
    assert r"\x1b[2J" in ok("predict", "model.pb")


def test_export_keeps_every_value(ok):
    names = {"layer/kernel/.ATTRIBUTES/VARIABLE_VALUE": WEIGHTS, "_CHECKPOINTABLE_OBJECT_GRAPH": ""}
    save(
        **names, step=np.int64(7), words=["a", "bc"], blob=b"x\0", half=lambda: tf.to_bfloat16(1.5)
    )
    ok("export", "v", "v.npz")
    assert {name: array.tolist() for name, array in np.load("v.npz").items()} == {
        "layer/kernel": WEIGHTS.tolist(),
        "step": 7,
        "words": [b"a", b"bc"],
        "blob.lengths": 2,
        "blob.bytes": [120, 0],
        "half": 1.5,
    }

    ok("export", "v", "v.safetensors")
    content = Path("v.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    stored = {
        name: (entry["dtype"], entry["shape"], content[start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(content[8:start]).items()
    }
    assert stored["layer/kernel"] == ("F32", [2, 2], WEIGHTS.tobytes())
    assert stored["half"] == ("BF16", [], b"\xc0\x3f")
    assert stored["words.bytes"] == ("U8", [3], b"abc")
    assert start + sum(len(entry[2]) for entry in stored.values()) == len(content)


def test_a_failed_export_keeps_the_old_file(refused):
    Path("old.npz").write_text("old")
    data = Path("run/model.data-00000-of-00001")
    data.write_bytes(bytes(len(data.read_bytes())))
    assert data.name in refused("export", "run", "old.npz")
    save(**{"../up": 1.0})
    assert "../up" in refused("export", "v", "old.npz")
    assert Path("old.npz").read_text() == "old"
