"""Writes points as TFRecord files, and trains a classifier on them through tf.data."""

import numpy as np
import tensorflow as tf

FEATURES = {"point": tf.FixedLenFeature([2], tf.float32), "label": tf.FixedLenFeature([], tf.int64)}
CENTRES = np.array([[0, 2], [2, -1], [-2, -1]])


def write_records(path, count, random):
    with tf.python_io.TFRecordWriter(path) as writer:
        for label in random.randint(len(CENTRES), size=count):
            example = tf.train.Example()
            point = random.normal(CENTRES[label], 0.7)
            example.features.feature["point"].float_list.value.extend(point)
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def batches(records):
    # Parsing a whole batch at once costs less than parsing each record.
    return records.batch(50).map(lambda batch: tf.parse_example(batch, FEATURES)).prefetch(2)


random = np.random.RandomState(0)
for name in ("train-0", "train-1", "test"):
    write_records(f"{name}.tfrecord", 500, random)

tf.set_random_seed(0)
files = tf.data.Dataset.list_files("train-*.tfrecord")
train_set = batches(files.interleave(tf.data.TFRecordDataset, cycle_length=2).shuffle(200))
test_set = batches(tf.data.TFRecordDataset("test.tfrecord"))

# One iterator serves both sets, so the model is built once.
iterator = tf.data.Iterator.from_structure(train_set.output_types, train_set.output_shapes)
start_training, start_test = map(iterator.make_initializer, (train_set, test_set))
batch = iterator.get_next()

weights = tf.Variable(tf.random_normal([2, len(CENTRES)]))
logits = tf.matmul(batch["point"], weights)
losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=batch["label"], logits=logits)
loss = tf.reduce_mean(losses)
step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
correct = tf.equal(tf.argmax(logits, 1), batch["label"])


def one_pass(sess, start, fetches):
    sess.run(start)
    try:
        while True:
            yield sess.run(fetches)
    except tf.errors.OutOfRangeError:
        return


with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for epoch in range(3):
        mean = np.mean([value for value, _ in one_pass(sess, start_training, [loss, step])])
        accuracy = np.concatenate(list(one_pass(sess, start_test, correct))).mean()
        print(f"epoch {epoch}: loss {mean:.3f}, test accuracy {accuracy:.3f}")
