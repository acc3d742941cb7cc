"""Times an input pipeline. An argument on the command line multiplies the amount of data."""

import json
import resource
import statistics
import sys
import time

import tensorflow.compat.v1 as tf

SCALE = int(sys.argv[1]) if len(sys.argv) > 1 else 1
EPOCHS = 3


def report(dataset: "tf.data.Dataset") -> None:
    """Prints the time for a batch, and as the loss a mean over the first batch, a pair."""
    iterator = tf.data.make_initializable_iterator(dataset)
    batch = iterator.get_next()
    times = []
    with tf.Session() as sess:
        for _ in range(EPOCHS):
            start = time.perf_counter()
            sess.run(iterator.initializer)
            first = sess.run(batch)
            count = 1
            try:
                while True:
                    sess.run(batch)
                    count += 1
            except tf.errors.OutOfRangeError:
                times.append((time.perf_counter() - start) / count)
    result = {
        "loss": float(first[0].mean() + first[1].mean()),
        "seconds": statistics.median(times),
        "target": 1,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    print(json.dumps(result))
