"""HParams, vocabularies, SciPy's optimizers and k-means. Figures are TensorFlow 1.14's."""

import numpy as np
import pytest

import flowstone as tf
from flowstone.contrib.learn.python.learn.datasets import base

POINTS = np.float32([[1, 0], [2, 1], [0, 3], [-1, 4], [5, 5]])
CENTERS = np.float32([[2, 0], [0, 2], [-9, -9]])


def hparams():
    return tf.contrib.training.HParams(n=1, rate=0.5, on=True, name="x", sizes=[1, 2])


def test_hparams_keep_their_types():
    parsed = hparams().parse("n = 2, rate=1e-3,on=0,name=a b,sizes=[3, 4]")
    assert parsed.values() == {"n": 2, "rate": 0.001, "on": False, "name": "a b", "sizes": [3, 4]}
    assert hparams().parse_json(parsed.to_json()).values() == parsed.values()
    assert repr(hparams().override_from_dict({"rate": 3}).rate) == "3.0"
    assert str(hparams()) == "n=1,rate=0.5,on=True,name=x,sizes=[1, 2]"


@pytest.mark.parametrize(
    "text", ["n=2.0", "on=yes", "sizes=3", "n=[1]", "n=1,n=2", "other=1", "name=a,b", "sizes[1]=5"]
)
def test_hparams_refuse_text(text):
    with pytest.raises(ValueError):
        hparams().parse(text)


@pytest.mark.parametrize("change", [{"n": 2.5}, {"n": True}, {"on": 1}, {"name": 1}, {"n": None}])
def test_hparams_refuse_other_types(change):
    with pytest.raises(ValueError, match="hyperparameter"):
        hparams().override_from_dict(change)


def test_tokenizer():
    (words,) = tf.contrib.learn.preprocessing.tokenizer(["It's well-known: HTTPServer, McDo 3.14"])
    assert words == ["It's", "well-known", "HTTP", "Server", "Mc", "Do", "3", "14"]


@pytest.mark.parametrize(
    ("least", "expected"),
    [
        (0, [[1, 2, 3, 3], [2, 5, 5, 5], [3, 0, 0, 0]]),
        (1, [[4, 3, 1, 1], [3, 2, 2, 2], [1, 0, 0, 0]]),
    ],
)
def test_vocabulary(tmp_path, least, expected):
    documents = ["b a c c z", "a d d d b e", "c"]
    processor = tf.contrib.learn.preprocessing.VocabularyProcessor(4, least)
    np.testing.assert_array_equal(list(processor.fit_transform(iter(documents))), expected)
    processor.save(tmp_path / "words")
    restored = processor.restore(tmp_path / "words")
    assert list(restored.reverse(restored.transform(["d new a b"]))) == ["d <UNK> a b"]


def test_csv_and_download(tmp_path):
    source = tmp_path / "source.csv"
    source.write_bytes(b"\xef\xbb\xbf2,2,a,b\r\n1,2,0\r\n3,4,1\r\n\r\n")
    path = base.maybe_download("table.csv", tmp_path / "new", source.as_uri())
    table = base.load_csv_with_header(path, np.int32, np.float32)
    assert (table.data.tolist(), table.target.tolist()) == ([[1, 2], [3, 4]], [0, 1])
    source.write_text("3,2\n1,2,0\n")
    with pytest.raises(ValueError, match="announces"):
        base.load_csv_with_header(source, np.int32, np.float32)


def test_scipy_keeps_bounds_and_reports():
    x, unused = tf.Variable([1.0, 2.0]), tf.Variable(3.0)
    loss, losses = tf.reduce_sum(x * x), []
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={x: (0.5, 9)})
    with tf.Session() as session:
        tf.global_variables_initializer().run()
        optimizer.minimize(session, fetches=[loss], loss_callback=losses.append)
        assert (x.eval().tolist(), unused.eval()) == ([0.5, 0.5], 3)
    np.testing.assert_allclose(losses, [5, 1.5728114, 0.5], rtol=1e-6)


def test_scipy_keeps_constraints():
    x, least = tf.Variable([7.0, 7.0]), tf.placeholder(tf.float32, [])
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(
        tf.reduce_sum(x * x), equalities=[x[1] - 1], inequalities=[x[0] - least], method="SLSQP"
    )
    with tf.Session():
        tf.global_variables_initializer().run()
        optimizer.minimize(feed_dict={least: 2})
        np.testing.assert_allclose(x.eval(), [2, 1], atol=1e-5)


def cluster(steps, points, *arguments, **options):
    kmeans = tf.contrib.factorization.KMeans(tf.constant(points), 3, *arguments, **options)
    *_, initialized, initialize, train = kmeans.training_graph()
    with tf.Session() as session:
        tf.global_variables_initializer().run()
        assert session.run(initialize) and initialized.eval()
        for _ in range(steps):
            session.run(train)
        return session.run("clusters:0")


@pytest.mark.parametrize(
    ("steps", "options", "expected"),
    [
        (2, ("squared_euclidean",), [[3.5, 3], [-0.5, 3.5], [1, 0]]),
        (1, ("squared_euclidean", True), [[2.5, 1.5], [-0.3333, 3], [-9, -9]]),
        (1, ("cosine",), [[0.9141, 0.4056], [-0.1222, 0.9925], [0, 0]]),
        (2, ("cosine", True), [[0.8862, 0.3298], [-0.097, 0.9881], [-0.7071, -0.7071]]),
        (2, ("cosine", True, 2), [[1, 0], [0, 1], [-0.7071, -0.7071]]),
        (5, ("cosine", True, 2), [[0.9141, 0.4056], [-0.1222, 0.9925], [-0.7071, -0.7071]]),
    ],
)
def test_kmeans(steps, options, expected):
    np.testing.assert_allclose(cluster(steps, POINTS, CENTERS, *options), expected, atol=1e-4)


def test_kmeans_plus_plus_finds_small_clusters():
    points = np.float32([[0, 0]] * 50 + [[9, 0], [0, 9]])
    assert sorted(cluster(0, points, "kmeans_plus_plus").tolist()) == [[0, 0], [0, 9], [9, 0]]


def test_kmeans_needs_enough_points():
    with pytest.raises(tf.errors.InvalidArgumentError, match="fewer points"):
        cluster(0, POINTS[:2])


def test_run_config():
    assert tf.contrib.learn.RunConfig().save_checkpoints_secs == 600
    config = tf.contrib.learn.RunConfig(save_checkpoints_steps=5, num_cores=1)
    assert (config.save_checkpoints_steps, config.save_checkpoints_secs) == (5, None)
    assert config.session_config.intra_op_parallelism_threads == 1
    with pytest.raises(NotImplementedError, match="this process"):
        tf.contrib.learn.RunConfig(master="elsewhere")
