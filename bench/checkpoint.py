"""Times saving and restoring 1 GB of variables. Run it with flowstone and with TensorFlow.

Prints the median seconds of each, the memory that the variables take, and the peak beyond that.
The files go to the temporary folder, and are read back from the page cache.
"""

import json
import os
import statistics
import tempfile
import time
from typing import Any, Callable  # noqa: UP035

import tensorflow.compat.v1 as tf

VARIABLES = 16
ELEMENTS = 2**24
ROUNDS = 5


def mebibytes(field: str) -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) // 1024 for line in status if line.startswith(field))


def seconds(call: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    call(*args, **kwargs)
    return time.perf_counter() - start


def main() -> None:
    tf.disable_v2_behavior()
    variables = [tf.Variable(tf.random_uniform([ELEMENTS], seed=i)) for i in range(VARIABLES)]
    ends = [variable[-1] for variable in variables]
    saver = tf.train.Saver(max_to_keep=1)
    saves, restores = [], []
    with tf.Session() as sess, tempfile.TemporaryDirectory() as folder:
        sess.run(tf.no_op())
        idle = mebibytes("VmRSS")
        for variable in variables:
            sess.run(variable.initializer)
        expected = sess.run(ends)
        loaded = mebibytes("VmRSS")
        prefix = os.path.join(folder, "model")
        for step in range(ROUNDS):
            saves.append(seconds(saver.save, sess, prefix, step, write_meta_graph=False))
            sess.run(variables[0].initializer)
            restores.append(seconds(saver.restore, sess, tf.train.latest_checkpoint(folder)))
            assert sess.run(ends) == expected
    figures = {
        "save_seconds": statistics.median(saves),
        "restore_seconds": statistics.median(restores),
        "variables_mib": loaded - idle,
        "extra_peak_mib": mebibytes("VmHWM") - loaded,
    }
    print(json.dumps({name: round(figure, 2) for name, figure in figures.items()}))


if __name__ == "__main__":
    main()
