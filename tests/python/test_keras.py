import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest

import flowstone as tf
import keras_cache
from flowstone.keras.datasets import _files

# From TensorFlow 1.14, on the same files.
RECORDED = {
    "mnist": [
        ((3, 28, 28), "uint8", 348923881.0),
        ((3,), "uint8", 603.0),
        ((2, 28, 28), "uint8", 157813779.0),
        ((2,), "uint8", 267.0),
    ],
    "fashion": [
        ((2, 28, 28), "uint8", 161646817.0),
        ((2,), "uint8", 496.0),
        ((2, 28, 28), "uint8", 157420022.0),
        ((2,), "uint8", 654.0),
    ],
    "cifar100": [
        ((2, 32, 32, 3), "uint8", 2425675171.0),
        ((2, 1), "int64", 5.0),
        ((2, 32, 32, 3), "uint8", 2388601206.0),
        ((2, 1), "int64", 5.0),
    ],
    "boston": [
        ((7, 13), "float64", 2205.896),
        ((7,), "float64", 15.394),
        ((3, 13), "float64", 338.51),
        ((3,), "float64", 3.998),
    ],
    "imdb": [
        ((10,), "object", 4890.0),
        ((10,), "int64", 239.0),
        ((10,), "object", 5375.0),
        ((10,), "int64", 231.0),
    ],
    "imdb/cut": [
        ((10,), "object", 2210.0),
        ((10,), "int64", 283.0),
        ((6,), "object", 583.0),
        ((6,), "int64", 98.0),
    ],
    "imdb/bare": [
        ((10,), "object", 886.0),
        ((10,), "int64", 239.0),
        ((10,), "object", 805.0),
        ((10,), "int64", 231.0),
    ],
    "reuters": [
        ((6,), "object", 547.0),
        ((6,), "int64", 79.0),
        ((2, 4), "int64", 106.0),
        ((2,), "int64", 12.0),
    ],
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(_files, "ORIGIN", (tmp_path / "origin").as_uri() + "/")
    monkeypatch.setattr(_files, "CIFAR_ORIGIN", _files.ORIGIN)
    (tmp_path / "origin").mkdir()
    folder = tmp_path / "home" / "datasets"
    folder.mkdir(parents=True)
    keras_cache.fill(folder)
    return folder


@pytest.mark.parametrize("case", RECORDED)
def test_data_sets_load_as_in_tensorflow(cache, case):
    module, arguments = keras_cache.CALLS[case]
    splits = getattr(tf.keras.datasets, module).load_data(**arguments)
    assert keras_cache.describe(splits) == RECORDED[case]


def test_cifar_comes_from_its_folder_or_its_archive(cache, tmp_path):
    unpacked = keras_cache.describe(tf.keras.datasets.cifar10.load_data())
    assert [row[:2] for row in unpacked] == [
        ((10, 32, 32, 3), "uint8"),
        ((10, 1), "uint8"),
        ((2, 32, 32, 3), "uint8"),
        ((2, 1), "int64"),
    ]
    with tarfile.open(tmp_path / "origin/cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(cache / "cifar-10-batches-py", "cifar-10-batches-py")
    shutil.rmtree(cache / "cifar-10-batches-py")
    assert keras_cache.describe(tf.keras.datasets.cifar10.load_data()) == unpacked
    assert (cache / "cifar-10-batches-py.tar.gz").exists()


def test_only_valid_downloads_are_kept(cache, tmp_path):
    with pytest.raises(OSError, match=r"other\.npz is missing, and downloading"):
        tf.keras.datasets.mnist.load_data("other.npz")
    (tmp_path / "origin/mnist.npz").write_bytes((cache / "mnist.npz").read_bytes()[:500])
    with pytest.raises(ValueError, match="is damaged"):
        tf.keras.datasets.mnist.load_data("other.npz")
    assert not list(cache.glob("other*"))


def test_pickles_hold_only_data(cache):
    (cache / "cifar-100-python/train").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match="getcwd, which is not data"):
        tf.keras.datasets.cifar100.load_data()


def test_to_categorical():
    to_categorical = tf.keras.utils.to_categorical
    assert to_categorical([[1], [0]]).tolist() == [[0, 1], [1, 0]]
    assert to_categorical(1, 3).tolist() == [0, 1, 0]
    assert to_categorical(1, 3).dtype == np.float32
    assert to_categorical([[1.7, 0]], 3, "int32").tolist() == [[[0, 1, 0], [1, 0, 0]]]


def test_initializers_have_their_own_defaults():
    initializers = tf.keras.initializers
    common = {"seed": None, "dtype": "float32"}
    assert initializers.get("uniform").get_config() == {"minval": -0.05, "maxval": 0.05, **common}
    narrow = initializers.get(initializers.serialize(initializers.TruncatedNormal(seed=1)))
    with tf.Session():
        expected = tf.truncated_normal([4], stddev=0.05, seed=1).eval()
        np.testing.assert_array_equal(narrow([4]).eval(), expected)
    with pytest.raises(ValueError, match="Unknown initializer: gloro"):
        initializers.get("gloro")


def test_models_and_eager_mode_are_refused_when_called():
    from flowstone.keras.layers import Dense

    class Network(tf.keras.Model):
        pass

    for call in (Dense, Network, tf.keras.Sequential, tf.keras.applications.vgg16.VGG16):
        with pytest.raises(NotImplementedError, match="no Keras models"):
            call()
    for call in (tf.GradientTape, tf.enable_eager_execution, tf.contrib.eager.Variable):
        with pytest.raises(NotImplementedError, match="no eager execution"):
            call()
