"""A model with every kind of saved tensor, for flowstone and for TensorFlow 1.14 or 2.

`python checkpoint_model.py write FOLDER` made the folders of tests/data/checkpoints, and
`python checkpoint_model.py check FOLDER` restores one of them.
"""

import json
import os
import sys

import numpy as np

VALUES = {
    "bools": np.array([True, False]),
    "doubles": np.arange(6.0).reshape(2, 3),
    "empty": np.zeros([0, 2], np.int32),
    "halves": np.float16([1.5, -2]),
    "step": np.int64(2**40),
    "strings": np.array([b"a\0\xff", b"", b"c" * 200], object),
    "table": np.arange(300, dtype=np.float32).reshape(100, 3),
}
SAVERS = {
    "v2": {},
    "v2_sharded": {"sharded": True, "reshape": True},
    "v1": {"write_version": 1},
    "v1_sharded": {"write_version": 1, "sharded": True},
}


def add_slice(tf, name, whole, offset, shape):
    box = tuple(slice(start, start + size) for start, size in zip(offset, shape))
    variable = tf.Variable(whole[box], name=name + "/part")
    variable._set_save_slice_info(tf.Variable.SaveSliceInfo(name, whole.shape, offset, shape))
    return variable


def add_variables(tf):
    for name, value in VALUES.items():
        if name != "table":
            tf.Variable(value, name=name, use_resource=name == "doubles")
    add_slice(tf, "table", VALUES["table"], [0, 0], [70, 3])
    with tf.device("/cpu:0"):  # a shard of its own
        add_slice(tf, "table", VALUES["table"], [70, 0], [30, 3])


def saver_nodes(tf, options):
    graph = tf.get_default_graph()
    known = len(graph.get_operations())
    saver = tf.train.Saver(save_relative_paths=True, **options)
    added = graph.get_operations()[known:]
    return saver, {
        op.name: " ".join([op.type, op.device, *sorted(op.node_def.input)]) for op in added
    }


def write(tf, folder):
    nodes = {}
    for kind, options in SAVERS.items():
        with tf.Graph().as_default(), tf.Session() as sess:
            add_variables(tf)
            saver, nodes[kind] = saver_nodes(tf, options)
            sess.run(tf.global_variables_initializer())
            for _ in range(2):  # the second overwrites
                prefix = os.path.join(folder, kind)
                saver.save(sess, prefix, latest_filename=kind + ".state", write_meta_graph=False)
    return nodes


def check(tf, folder):
    for kind in SAVERS:
        with tf.Graph().as_default(), tf.Session() as sess:
            add_variables(tf)
            prefix = tf.train.latest_checkpoint(folder, kind + ".state")
            tf.train.Saver().restore(sess, prefix)
            for variable in tf.global_variables():
                np.testing.assert_array_equal(*sess.run([variable, variable.initial_value]))
            # TensorFlow's reader takes no slices and only some types from a V1 file.
            for name in VALUES if kind.startswith("v2") else ["doubles", "strings"]:
                np.testing.assert_array_equal(tf.train.load_variable(prefix, name), VALUES[name])


if __name__ == "__main__":
    import tensorflow.compat.v1 as tf

    action, where = sys.argv[1:]
    if action == "check":
        check(tf, where)
    else:
        os.makedirs(where, exist_ok=True)
        with open(os.path.join(where, "nodes.json"), "w") as file:
            json.dump(write(tf, where), file, indent=1)
