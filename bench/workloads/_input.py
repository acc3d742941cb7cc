"""Times an input pipeline. An argument on the command line multiplies the amount of data."""

import statistics
import sys

import tensorflow.compat.v1 as tf
from _timing import report, time_calls, turns

SCALE = int(sys.argv[1]) if len(sys.argv) > 1 else 1


def measure(dataset: "tf.data.Dataset") -> None:
    """Prints the time for a batch, and as the loss a mean over the first batch, a pair."""
    iterator = tf.data.make_initializable_iterator(dataset)
    batch = iterator.get_next()

    def run_epoch(sess: tf.Session) -> int:
        sess.run(iterator.initializer)
        count = 0
        try:
            while True:
                sess.run(batch)
                count += 1
        except tf.errors.OutOfRangeError:
            return count

    with tf.Session() as sess:
        sess.run(iterator.initializer)
        loss = float(sum(part.mean() for part in sess.run(batch)))
        batches = run_epoch(sess)
        for _ in turns():
            epoch = statistics.median(time_calls(run_epoch, [sess], least=1))
            report(loss=loss, seconds=epoch / batches, target=1)
