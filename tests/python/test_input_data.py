import gzip
import struct

import numpy as np
import pytest

import flowstone as tf
from flowstone.examples.tutorials.mnist import input_data

IMAGES = np.arange(10 * 2 * 3, dtype=np.uint8).reshape(10, 2, 3)
LABELS = np.arange(10, dtype=np.uint8)


@pytest.fixture(autouse=True)
def unseeded_graph():
    with tf.Graph().as_default():
        yield


def write_files(folder, pack=gzip.compress, suffix=".gz"):
    folder.mkdir(exist_ok=True)
    for part in ("train", "t10k"):
        for kind, array in (("images", IMAGES), ("labels", LABELS)):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            path = folder / f"{part}-{kind}-idx{array.ndim}-ubyte{suffix}"
            path.write_bytes(pack(header + array.tobytes()))


def read(tmp_path, **options):
    source_url = f"{(tmp_path / 'source').as_uri()}/"
    return input_data.read_data_sets(
        tmp_path / "data", validation_size=3, source_url=source_url, **options
    )


@pytest.mark.parametrize(("pack", "suffix"), [(gzip.compress, ".gz"), (bytes, ""), (bytes, ".gz")])
def test_reads_local_files(tmp_path, pack, suffix):
    write_files(tmp_path / "data", pack, suffix)
    data = read(tmp_path, one_hot=True)
    assert [part.num_examples for part in data] == [7, 3, 10]
    assert data.train.images.dtype == np.float32
    np.testing.assert_allclose(data.train.images, IMAGES[3:].reshape(7, 6) / 255, rtol=1e-6)
    np.testing.assert_array_equal(data.validation.labels, np.eye(10)[:3], strict=True)


def test_can_keep_bytes_and_shapes(tmp_path):
    write_files(tmp_path / "data")
    test = read(tmp_path, dtype=tf.uint8, reshape=False).test
    np.testing.assert_array_equal(test.images, IMAGES[..., None], strict=True)
    np.testing.assert_array_equal(test.labels, LABELS, strict=True)


def test_downloads_only_what_is_missing(tmp_path):
    name = "t10k-labels-idx1-ubyte.gz"
    write_files(tmp_path / "data")
    (tmp_path / "source").mkdir()
    (tmp_path / "data" / name).rename(tmp_path / "source" / name)
    np.testing.assert_array_equal(read(tmp_path).test.labels, LABELS)
    assert (tmp_path / "data" / name).read_bytes() == (tmp_path / "source" / name).read_bytes()


def test_failed_downloads_leave_nothing(tmp_path):
    with pytest.raises(OSError, match=r"train-images-idx3-ubyte\.gz is missing"):
        read(tmp_path)
    write_files(tmp_path / "source", pack=lambda content: b"<html>Please sign in</html>")
    with pytest.raises(ValueError, match="not an IDX file"):
        read(tmp_path)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_cut_file_is_named(tmp_path, pack):
    write_files(tmp_path / "data", lambda content: pack(content)[:-1])
    with pytest.raises(ValueError, match=r"train-images-idx3-ubyte\.gz is damaged"):
        read(tmp_path)


@pytest.mark.parametrize("seeding", ["argument", "graph", "numpy"])
def test_batches_are_those_of_tensorflow(seeding):
    if seeding == "graph":
        tf.set_random_seed(3)
    np.random.seed(3 if seeding == "numpy" else 0)
    seed = 3 if seeding == "argument" else None
    data = input_data.DataSet(IMAGES[..., None], LABELS, dtype=tf.uint8, seed=seed)
    # From TensorFlow 1.14 with seed=3.
    expected = [[5, 4, 1, 2], [9, 6, 7, 0], [3, 8, 2, 3], [1, 4, 8, 9], [5, 7, 0, 6], [2, 9, 0, 4]]
    for batch, epochs in zip(expected, [0, 0, 1, 1, 1, 2]):
        images, labels = data.next_batch(4)
        assert (labels.tolist(), data.epochs_completed) == (batch, epochs)
        np.testing.assert_array_equal(images, IMAGES[batch].reshape(4, 6))


def test_batch_can_span_several_epochs():
    data = input_data.DataSet(IMAGES[..., None], LABELS)
    assert data.next_batch(25, shuffle=False)[1].tolist() == [i % 10 for i in range(25)]
