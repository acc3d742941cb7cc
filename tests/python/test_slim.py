"""What the op table cannot hold of slim and partitioned variables: files and training loops."""

import numpy as np
import pytest

import flowstone as tf

slim = tf.contrib.slim
TABLE = np.arange(10, dtype="float32").reshape(5, 2)


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as fresh:
        yield fresh


def table(parts):
    return tf.get_variable("table", [5, 2], partitioner=tf.fixed_size_partitioner(parts))


@pytest.fixture
def checkpoint(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        whole = table(2)
        session.run(whole.assign(TABLE))
        return tf.train.Saver([whole]).save(session, str(tmp_path / "model"))


def test_parts_are_saved_as_one_tensor(checkpoint):
    assert tf.train.list_variables(checkpoint) == [("table", [5, 2])]
    np.testing.assert_array_equal(tf.train.load_variable(checkpoint, "table"), TABLE)


def by_initializer(session, path):
    tf.train.init_from_checkpoint(path, {"/": "/"})
    session.run(tf.global_variables_initializer())


@pytest.mark.parametrize(
    "restore",
    [
        lambda session, path: tf.train.Saver().restore(session, path),
        lambda session, path: slim.assign_from_checkpoint_fn(path, slim.get_variables())(session),
        lambda session, path: session.run(*slim.assign_from_checkpoint(path, slim.get_variables())),
        by_initializer,
    ],
)
def test_another_number_of_parts_can_be_restored(checkpoint, restore):
    whole = table(3)
    with tf.Session() as session:
        restore(session, checkpoint)
        np.testing.assert_array_equal(session.run(whole.as_tensor()), TABLE)


def test_missing_variables_are_refused_or_reported(checkpoint):
    whole, _ = table(1), slim.model_variable("new", [1])
    with pytest.raises(ValueError, match="no variable new"):
        slim.assign_from_checkpoint(checkpoint, slim.get_variables())
    with pytest.warns(UserWarning, match="lacks new"):
        restore = slim.assign_from_checkpoint_fn(checkpoint, slim.get_variables(), True)
    with tf.Session() as session:
        restore(session)
        np.testing.assert_array_equal(session.run(whole.as_tensor()), TABLE)


def test_values_are_assigned_by_name():
    wanted, _ = slim.variable("w", [2]), slim.variable("w2", [2])
    with tf.Session() as session:
        slim.assign_from_values_fn({"w": [1, 2]})(session)
        assert session.run(wanted).tolist() == [1, 2]


def test_training_resumes_from_its_checkpoint(tmp_path):
    for steps in 2, 3:
        with tf.Graph().as_default():
            loss = tf.nn.l2_loss(tf.Variable(8.0, name="w"))
            step = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.5))
            slim.learning.train(step, tmp_path, number_of_steps=steps)
        assert tf.train.load_variable(tmp_path, "w") == 8 / 2**steps
        assert tf.train.load_variable(tmp_path, "global_step") == steps


def test_losses_join_the_penalties():
    slim.losses.mean_squared_error(tf.constant([2.0]), tf.constant([0.0]))
    slim.variable("w", initializer=[2.0], regularizer=slim.l2_regularizer(0.5))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(slim.losses.get_total_loss()) == 5


def test_variables_are_counted(capsys):
    assert slim.model_analyzer.analyze_vars([slim.variable("w", [2, 3])], True) == (6, 24)
    assert "w:0 (float32_ref 2x3) [6, bytes: 24]" in capsys.readouterr().out


@pytest.mark.parametrize("option", [{"renorm": True}, {"virtual_batch_size": 2}])
def test_rare_batch_normalizations_are_refused(option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        tf.layers.batch_normalization(tf.ones([4, 2]), **option)
