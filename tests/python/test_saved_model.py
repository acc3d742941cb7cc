import os

import pytest
from flowstone.core.protobuf import saved_model_pb2

import flowstone as tf
from flowstone import _engine

saved_model = tf.saved_model


def fresh():
    return tf.Session(graph=tf.Graph())


def doubler(session):
    x = tf.placeholder(tf.float32, [None], "x")
    v = tf.Variable(0.0, name="v", use_resource=True)
    v.load(2.0, session)
    return {"x": x}, {"y": tf.multiply(x, v, "y"), "v": v}


def asset_variable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    asset, variable = tf.constant(str(path)), tf.Variable("", collections=[])
    return asset, variable.assign(asset)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("scope", [None, "in"])
def test_graphs_assets_and_main_op(session, tmp_path, as_text, scope):
    signature = saved_model.predict_signature_def(*doubler(session))
    assets, writes = zip(*(asset_variable(tmp_path / name / "vocab", name) for name in "ab"))
    builder = saved_model.builder.SavedModelBuilder(tmp_path / "m")
    builder.add_meta_graph_and_variables(
        session, ["serve", "gpu"], {"f": signature}, assets, main_op=tf.group(*writes)
    )
    tf.constant(5, name="later")
    builder.add_meta_graph([saved_model.TRAINING])
    assert not saved_model.contains_saved_model(tmp_path / "m")
    assert os.path.isfile(builder.save(as_text))
    moved = (tmp_path / "m").rename(tmp_path / "moved [1]")

    prefix = f"{scope}/" if scope else ""
    other = fresh()
    loaded = saved_model.load(other, ["gpu", "serve"], moved, scope).signature_def["f"]
    assert loaded == signature
    v = saved_model.get_tensor_from_tensor_info(loaded.outputs["v"], other.graph, scope)
    assert other.run([prefix + "y:0", v], {prefix + "x:0": [3]}) == [6, 2]
    paths = other.run([prefix + write.op.inputs[0].name for write in writes])
    assert paths == [bytes(moved / "assets" / name) for name in ("vocab", "vocab_1")]
    assert (moved / "assets" / "vocab_1").read_text() == "b"
    saved_model.loader.load(other := fresh(), ["train"], moved)
    assert other.run("later:0") == 5
    with pytest.raises(RuntimeError, match="train"):
        saved_model.load(fresh(), ["serve"], moved)


@pytest.mark.parametrize("form", ["legacy", "signature"])
def test_other_forms_of_init_op(session, tmp_path, form):
    inputs, outputs = doubler(session)
    init = outputs["v"].assign_add(1.0, read_value=False)
    saved_model.simple_save(session, tmp_path, inputs, outputs)
    file = tmp_path / "saved_model.pb"
    model = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    if form == "legacy":
        model.meta_graphs[0].collection_def["legacy_init_op"].node_list.value.append(init.name)
    else:
        key = "__saved_model_init_op"
        model.meta_graphs[0].signature_def[key].outputs[key].name = init.name
    file.write_bytes(model.SerializeToString())
    saved_model.load(other := fresh(), ["serve"], tmp_path)
    assert other.run("y:0", {"x:0": [1]}) == 3


def test_a_model_without_variables(session, tmp_path):
    x = tf.sparse_placeholder(tf.float32)
    saved_model.simple_save(session, tmp_path, {"x": x}, {"y": tf.reduce_sum(x.values, name="y")})
    with fresh() as other:
        info = saved_model.load(other, ["serve"], tmp_path).signature_def["serving_default"]
        fed = saved_model.utils.get_tensor_from_tensor_info(info.inputs["x"])
        assert other.run("y:0", {fed: ([[0], [2]], [1, 2], [3])}) == 3


def test_a_failed_save_leaves_nothing_and_can_be_repeated(session, tmp_path, monkeypatch):
    inputs, outputs = doubler(session)
    asset, write = asset_variable(tmp_path / "vocab", "a")
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset)
    late = tf.Variable(1)
    arguments = (session, tmp_path / "m", inputs, outputs, write.op)
    with pytest.raises(tf.errors.FailedPreconditionError):
        saved_model.simple_save(*arguments)
    assert os.listdir(tmp_path / "m") == []

    def full_disk(path, content):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    session.run(late.initializer)
    with monkeypatch.context() as patch, pytest.raises(tf.errors.ResourceExhaustedError):
        patch.setattr(_engine, "write_atomically", full_disk)
        saved_model.simple_save(*arguments)
    assert os.listdir(tmp_path / "m") == []
    saved_model.simple_save(*arguments)
    with pytest.raises(AssertionError, match="already exists"):
        saved_model.simple_save(*arguments)
    assert sorted(os.listdir(tmp_path / "m")) == ["assets", "saved_model.pb", "variables"]


def test_mistakes(session, tmp_path):
    builder = saved_model.Builder(tmp_path)
    unnamed = saved_model.build_signature_def({"a": tf.TensorInfo()})
    for error, options in [
        (TypeError, {"main_op": 3}),
        (TypeError, {"assets_collection": [tf.placeholder(tf.string)]}),
        (tf.errors.NotFoundError, {"assets_collection": [tf.constant(str(tmp_path / "none"))]}),
        (AssertionError, {"signature_def_map": {"f": unnamed}}),
    ]:
        with pytest.raises(error):
            builder.add_meta_graph_and_variables(session, ["serve"], **options)
    with pytest.raises(AssertionError):
        builder.add_meta_graph(["serve"])
    with pytest.raises(OSError, match="does not exist"):
        saved_model.load(session, ["serve"], tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x7f")
    with pytest.raises(tf.errors.DataLossError, match=r"saved_model\.pb"):
        saved_model.load(session, ["serve"], tmp_path)


def test_signatures(session):
    text, number = tf.placeholder(tf.string), tf.placeholder(tf.float32)
    for signature in (
        saved_model.regression_signature_def(text, number),
        saved_model.classification_signature_def(text, None, number),
        saved_model.predict_signature_def({"a": number}, {"b": text}),
    ):
        assert saved_model.is_valid_signature(signature)
        signature.outputs.clear()
        assert not saved_model.is_valid_signature(signature)
    with pytest.raises(ValueError, match="string"):
        saved_model.regression_signature_def(number, number)
    with pytest.raises(ValueError, match="classes, scores"):
        saved_model.classification_signature_def(text, None, None)
