import json

import numpy as np
import pytest

import canned_models
import flowstone as tf

ANSWERS = json.loads((canned_models.DATA / "answers.json").read_text())
X = [tf.feature_column.numeric_column("x")]


@pytest.mark.parametrize("name", ANSWERS)
def test_goes_on_from_tensorflows_checkpoint_as_tensorflow_does(name, tmp_path):
    estimator, input_fn = canned_models.resume(tf, name, tmp_path / "model")
    seen, expected = canned_models.observe(tf, name, estimator, input_fn), ANSWERS[name]
    assert seen["variables"] == expected["variables"]
    assert seen["signatures"] == expected["signatures"]
    assert seen["metrics"] == pytest.approx(expected["metrics"], rel=1e-4, abs=1e-6)
    assert seen["prediction"].keys() == expected["prediction"].keys()
    for key, (dtype, values) in expected["prediction"].items():
        close = values if dtype == "object" else pytest.approx(values, rel=1e-4, abs=1e-6)
        assert seen["prediction"][key] == [dtype, close], key


def test_learns_from_scratch_with_dropout(tmp_path):
    x = np.linspace(-1, 1, 64, dtype="float32")
    config = tf.estimator.RunConfig(tf_random_seed=1)
    estimator = tf.estimator.DNNClassifier([16], X, str(tmp_path), dropout=0.1, config=config)

    def input_fn():
        return {"x": tf.constant(x)}, tf.constant(x > 0)

    assert estimator.train(input_fn, steps=50).evaluate(input_fn, steps=1)["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([0, 3], tf.errors.InvalidArgumentError, r"must be in \[0, 2\]"),
        (["a", "b"], ValueError, "label_vocabulary"),
        ([0.0, 1.0], ValueError, "integers"),
        ([[1, 0, 0], [0, 1, 0]], ValueError, r"\[batch, 1\]"),
    ],
)
def test_refuses_wrong_labels(labels, error, message, tmp_path):
    estimator = tf.estimator.LinearClassifier(X, str(tmp_path), n_classes=3)
    with pytest.raises(error, match=message):
        estimator.train(lambda: ({"x": tf.constant([1.0, 2.0])}, tf.constant(labels)), steps=1)


def test_columns_read_a_vocabulary_file_and_a_checkpoint(tmp_path):
    (tmp_path / "words").write_text("a\nb\n")
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable([[1.0], [2.0]], name="table").initializer)
        path = tf.train.Saver().save(session, str(tmp_path / "old"))
    words = tf.feature_column.categorical_column_with_vocabulary_file("w", str(tmp_path / "words"))
    column = tf.feature_column.embedding_column(
        words, 1, ckpt_to_load_from=path, tensor_name_in_ckpt="table"
    )
    with tf.Graph().as_default(), tf.Session() as session:
        found = {}
        result = tf.feature_column.input_layer({"w": ["b", "?", "a"]}, [column], cols_to_vars=found)
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        assert session.run(result).tolist() == [[2], [0], [1]]
        assert found == {column: tf.global_variables()}
