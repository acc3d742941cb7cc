"""Writes a model's files, and checks them. `tf` is flowstone, or a real TensorFlow when run."""

import os
import sys
import traceback

import numpy as np

STEPS = 4


def batch(step):
    return {"x:0": np.cos(np.arange(48) * 1.3 + step * 2).reshape(4, 3, 4)}


def keep_training(tf, sess):
    seen = {}
    for step in range(STEPS):
        seen[f"loss/{step}"] = sess.run("loss:0", batch(step))
        sess.run(tf.get_collection("train_op"), batch(step))
    seen.update({f"trained/{v.op.name}": sess.run(v) for v in tf.global_variables()})
    return seen


def differentiate(tf, sess):
    variables = tf.trainable_variables()
    gradients = tf.gradients(tf.get_collection("losses"), variables)
    gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
    return {
        f"gradient/{step}/{variable.op.name}": value
        for step in range(STEPS)
        for variable, value in zip(variables, sess.run(gradients, batch(step)))
    }


def write(tf, model, folder):
    """Leaves a checkpoint, its MetaGraph, a SavedModel, and what a reader must get from them."""
    with tf.Graph().as_default(), tf.Session() as sess:
        tf.set_random_seed(1)
        x = tf.placeholder(tf.float32, [None, 3, 4], "x")
        y = model(tf, x)
        loss = tf.reduce_mean(tf.square(y - x[:, 0, :2]), name="loss")
        tf.add_to_collection("losses", loss)
        tf.train.AdamOptimizer(0.05).minimize(loss, tf.train.get_or_create_global_step())
        sess.run(tf.global_variables_initializer())
        keep_training(tf, sess)

        tf.train.Saver(save_relative_paths=True).save(sess, os.path.join(folder, "model"))
        expected = {f"saved/{v.op.name}": sess.run(v) for v in tf.global_variables()}
        expected["served/y"] = sess.run(y, batch(0))
        write_saved_model(tf, sess, x, y, folder)
        expected.update(differentiate(tf, sess))
        expected.update(keep_training(tf, sess))
        np.savez(os.path.join(folder, "expected.npz"), **expected)


def write_saved_model(tf, sess, x, y, folder):
    """Its init op copies the path of an asset into a variable."""
    path = os.path.join(folder, "labels.txt")
    with open(path, "w") as file:
        file.write("left\nright\n")
    asset = tf.constant(path)
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset)
    labels = tf.Variable("", trainable=False, collections=[])
    outputs = {"y": y, "labels": tf.identity(labels)}
    export = os.path.join(folder, "export")
    tf.saved_model.simple_save(sess, export, {"x": x}, outputs, labels.assign(asset).op)
    os.remove(path)


def read_checkpoint(tf, folder):
    reader = tf.train.load_checkpoint(folder)
    return {f"saved/{name}": reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def resume(tf, folder, action):
    with tf.Graph().as_default(), tf.Session() as sess:
        prefix = tf.train.latest_checkpoint(folder)
        tf.train.import_meta_graph(prefix + ".meta").restore(sess, prefix)
        return action(tf, sess)


def train_on(tf, folder):
    return resume(tf, folder, keep_training)


def take_gradients(tf, folder):
    return resume(tf, folder, differentiate)


def serve(tf, folder):
    with tf.Graph().as_default(), tf.Session() as sess:
        meta_graph = tf.saved_model.loader.load(sess, ["serve"], os.path.join(folder, "export"))
        signature = meta_graph.signature_def["serving_default"]
        feeds = {signature.inputs["x"].name: batch(0)["x:0"]}
        served = sess.run({key: info.name for key, info in signature.outputs.items()}, feeds)
    with open(served["labels"]) as file:
        assert file.read() == "left\nright\n"
    return {"served/y": served["y"]}


# Each check, and the answers that it must give.
CHECKS = {
    read_checkpoint: ("saved/",),
    train_on: ("loss/", "trained/"),
    take_gradients: ("gradient/",),
    serve: ("served/",),
}


def check(tf, folder, action):
    seen = action(tf, folder)
    with np.load(os.path.join(folder, "expected.npz")) as expected:
        assert set(seen) == {key for key in expected if key.startswith(CHECKS[action])}
        for key, value in seen.items():
            np.testing.assert_allclose(value, expected[key], rtol=1e-4, atol=1e-6, err_msg=key)


def main(root):
    import tensorflow.compat.v1 as tf

    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    failed = 0
    for name in sorted(os.listdir(root)):
        for action in CHECKS:
            try:
                check(tf, os.path.join(root, name), action)
            except Exception:
                failed += 1
                print(f"FAIL {name}: {action.__name__}\n{traceback.format_exc(-2)[-1500:]}")
    total = len(os.listdir(root)) * len(CHECKS)
    print(f"TensorFlow {tf.__version__}: {total - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
