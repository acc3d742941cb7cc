"""What the op table cannot show of the samplers: later runs, statistics, files and messages."""

import numpy as np
import pytest

import flowstone as tf
from sessions import run

TRUE = [[1, 7]]
COUNTS = [5, 1, 3, 7, 2, 0, 9, 4, 4, 1]


def fixed(**options):
    return tf.nn.fixed_unigram_candidate_sampler([[0, 1]], 2, 3, True, 3, seed=1, **options)


# The second run in TensorFlow 1.14.
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: tf.nn.uniform_candidate_sampler(TRUE, 2, 6, True, 10, 5)[0], [1, 0, 7, 4, 5, 3]),
        (
            lambda: tf.nn.log_uniform_candidate_sampler(TRUE, 2, 6, True, 10, 5)[0],
            [4, 1, 2, 0, 7, 6],
        ),
        (
            lambda: tf.nn.learned_unigram_candidate_sampler(TRUE, 2, 8, False, 10, 5)[0],
            [0, 1, 7, 7, 4, 3, 8, 6],
        ),
        (lambda: tf.random_gamma([2], [0.3, 1, 4], seed=5)[1], [0.05083657, 0.58175856, 3.347238]),
        (lambda: tf.random_poisson([3.0, 10, 400], [3], seed=5)[2], [3, 10, 395]),
    ],
)
def test_later_runs_follow_tensorflow(build, expected):
    draws = build()
    with tf.Session() as session:
        session.run(draws)
        np.testing.assert_allclose(session.run(draws), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["uniform", "log_uniform", "fixed_unigram", "learned_unigram"])
def test_classes_come_up_as_often_as_expected(kind):
    options = {"unigrams": COUNTS} if kind == "fixed_unigram" else {}
    sampler = getattr(tf.nn, kind + "_candidate_sampler")
    draws = sampler([list(range(10))], 10, 40000, False, 10, seed=1, **options)
    ids, (expected,), _ = run(draws)
    assert np.all(np.abs(np.bincount(ids, minlength=10) - expected) <= 4 * np.sqrt(expected))


def test_vocab_file_as_a_spreadsheet_saves_it(tmp_path):
    path = tmp_path / "vocab.csv"
    path.write_bytes(b'\xef\xbb\xbf4\r\n\r\n",", 2.5 \r\nof,x,1e1')
    from_file, from_list = run([fixed(vocab_file=str(path)), fixed(unigrams=[4, 2.5, 10])])
    np.testing.assert_equal(tuple(from_file), tuple(from_list))


def test_bad_vocab_files_are_named(tmp_path):
    path = tmp_path / "vocab.csv"
    with pytest.raises(tf.errors.NotFoundError, match=r"vocab\.csv"):
        run(fixed(vocab_file=str(path)))
    path.write_text("a,1\nb,\nc,3\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"line 2 of .*vocab\.csv"):
        run(fixed(vocab_file=str(path)))


def test_too_few_classes_with_weight_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="only 2 classes"):
        run(fixed(unigrams=[1, 0, 1]))


@pytest.mark.parametrize("label", [-3, 12])
def test_label_out_of_range_is_quoted(label):
    loss = tf.nn.nce_loss(tf.ones([9, 2]), tf.ones([9]), [[label]], tf.ones([1, 2]), 3, 9)
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"{label} is not in \[0, 9\)"):
        run(loss)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_sampling_every_class_gives_the_full_softmax(dtype):
    generator = np.random.default_rng(0)
    weights, biases, inputs = (
        tf.constant(generator.normal(size=s).astype(dtype)) for s in [(6, 3), 6, (4, 3)]
    )
    labels = np.array([[0], [5], [2], [2]])
    everything = tf.nn.all_candidate_sampler(labels, 1, 6, True)
    sampled = tf.nn.sampled_softmax_loss(weights, biases, labels, inputs, 6, 6, 1, everything)
    logits = tf.matmul(inputs, weights, transpose_b=True) + biases
    full = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels[:, 0], logits=logits)
    np.testing.assert_allclose(*run([sampled, full]), atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("alpha", [0.2, 5.0, 3100.0, 1e7])
def test_gamma_samples_and_their_slopes_have_the_right_means(alpha):
    alphas = tf.fill([4000], np.float64(alpha))
    draws = tf.random_gamma([], alphas, dtype=tf.float64, seed=2)
    # The slope must keep each sample's quantile still.
    by_alpha, by_sample = tf.gradients(tf.igamma(alphas, draws), [alphas, draws])
    values, slopes, drift, density = run([draws, *tf.gradients(draws, alphas), by_alpha, by_sample])
    assert abs(values.mean() - alpha) < 4 * np.sqrt(alpha / 4000)
    assert abs(slopes.mean() - 1) < 4 * slopes.std() / np.sqrt(4000)
    assert np.all(np.abs(drift) < 1e-5 * density)


def test_normal_tails_stay_finite_and_invert():
    normal = tf.distributions.Normal(np.float64(0), np.float64(1))
    z = tf.constant([-1000, -30.001, -29.999, -6, 0, 3], tf.float64)
    logs = normal.log_cdf(z)
    logs, slopes, back = run([logs, *tf.gradients(logs, z), normal.quantile(normal.cdf(z))])
    np.testing.assert_allclose(slopes[:3], [1000.001, 30.0343, 30.0323], rtol=1e-5)
    np.testing.assert_allclose(logs[2] - logs[1], 0.002 * 30.0333, rtol=1e-5)
    np.testing.assert_allclose(back, [-np.inf, -30.001, -29.999, -6, 0, 3], atol=1e-12)


def test_a_subclass_gets_derived_statistics_and_the_nearest_divergence():
    class Flat(tf.distributions.Distribution):
        def __init__(self):
            super().__init__(tf.float32, tf.distributions.NOT_REPARAMETERIZED, False, True)

        def _prob(self, x):
            return tf.ones_like(x) / 4

        def _variance(self):
            return tf.constant(9.0)

    class Flatter(Flat):
        pass

    with pytest.raises(NotImplementedError, match="Flat"):
        Flat().kl_divergence(Flat())
    tf.distributions.RegisterKL(Flat, Flat)(lambda a, b, name=None: tf.constant(1.0))
    tf.distributions.RegisterKL(Flatter, Flat)(lambda a, b, name=None: tf.constant(np.nan))
    flat, flatter = Flat(), Flatter()
    results = run([flat.log_prob(1), flat.stddev(), flat.kl_divergence(flatter)])
    np.testing.assert_allclose(results, [np.log(0.25), 3, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="is NaN"):
        run(tf.distributions.kl_divergence(flatter, flatter, allow_nan_stats=False))
