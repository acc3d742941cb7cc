"""Ready-made estimators, for flowstone and for TensorFlow 1.14.

Run with TensorFlow 1.14, this writes tests/data/canned: each model's checkpoint after two steps,
and what `observe` sees when it goes on from there.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parent.parent / "data" / "canned"
RANDOM = np.random.RandomState(0)
FEATURES = {
    "x": RANDOM.uniform(-1, 1, [8, 2]).astype("float32"),
    "word": list("abcabcda"),
    "weight": RANDOM.uniform(0, 2, 8).astype("float32"),
    **{f"f{i}": RANDOM.uniform(-1, 1, 8).astype("float32") for i in range(30)},
}
BINARY, TARGETS = [0, 1, 1, 0, 1, 0, 0, 1], RANDOM.uniform(-1, 1, [8, 2]).astype("float32")
NAMED = ["no", "yes", "maybe", "no", "no", "yes", "maybe", "yes"]


def cases(tf):
    """{name: (class, labels, options)}"""
    c = tf.feature_column
    x, word = c.numeric_column("x", 2), c.categorical_column_with_vocabulary_list("word", "abc")
    wide = [x, word, c.crossed_column([c.bucketized_column(x, [0]), "word"], 5)]
    deep = [x, c.embedding_column(word, 2)]
    many = [c.numeric_column(f"f{i}") for i in range(30)]
    both = {"linear_feature_columns": wide, "dnn_feature_columns": deep, "dnn_hidden_units": [3]}
    network = {"feature_columns": deep, "hidden_units": [4, 3]}
    return {
        "linear_binary": (
            "LinearClassifier",
            BINARY,
            {"feature_columns": wide, "weight_column": "weight"},
        ),
        "linear_many": ("LinearRegressor", TARGETS[:, 0], {"feature_columns": many}),
        "dnn_named": (
            "DNNClassifier",
            NAMED,
            dict(network, n_classes=3, label_vocabulary=NAMED[:3], batch_norm=True),
        ),
        "dnn_pairs": (
            "DNNRegressor",
            TARGETS,
            dict(
                network,
                label_dimension=2,
                weight_column="weight",
                optimizer="Adam",
                loss_reduction="weighted_mean",
            ),
        ),
        "combined_binary": ("DNNLinearCombinedClassifier", BINARY, both),
        "combined_values": ("DNNLinearCombinedRegressor", TARGETS[:, :1], both),
    }


def build(tf, name, folder):
    kind, labels, options = cases(tf)[name]

    def input_fn():
        return tf.data.Dataset.from_tensors((FEATURES, labels)).repeat(3)

    return getattr(tf.estimator, kind)(model_dir=str(folder), **options), input_fn


def resume(tf, name, folder):
    shutil.copytree(DATA / name, folder)
    (folder / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-2"\n')
    return build(tf, name, folder)


def observe(tf, name, estimator, input_fn):
    estimator.train(input_fn, steps=3)
    options = cases(tf)[name][2]
    columns = [c for key in options if key.endswith("feature_columns") for c in options[key]]
    spec = tf.feature_column.make_parse_example_spec(columns)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    exported = estimator.export_saved_model(estimator.model_dir + "/export", receiver)
    with tf.Session(graph=tf.Graph()) as session:
        signatures = tf.saved_model.loader.load(session, ["serve"], exported).signature_def
    prediction = list(estimator.predict(input_fn))[1]
    return {
        "variables": sorted(estimator.get_variable_names()),
        "metrics": {key: float(value) for key, value in estimator.evaluate(input_fn).items()},
        "prediction": {
            key: [value.dtype.name, value.astype(str if value.dtype == object else float).tolist()]
            for key, value in prediction.items()
        },
        "signatures": {
            key: [value.method_name, sorted(value.inputs), sorted(value.outputs)]
            for key, value in signatures.items()
        },
    }


def record():
    import tensorflow as tf

    answers = {}
    for name in cases(tf):
        with tempfile.TemporaryDirectory() as folder:
            estimator, input_fn = build(tf, name, folder)
            estimator.train(input_fn, steps=2)
            (DATA / name).mkdir(parents=True, exist_ok=True)
            for path in Path(folder).glob("model.ckpt-2.[di]*"):
                shutil.copy(path, DATA / name)
            answers[name] = observe(tf, name, estimator, input_fn)
    (DATA / "answers.json").write_text(json.dumps(answers, sort_keys=True) + "\n")


if __name__ == "__main__":
    record()
