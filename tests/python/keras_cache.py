"""Small files in the layout of Keras's cache. Also runs on Python 3.7, to ask TensorFlow 1.14."""

import gzip
import pickle
import struct

import numpy as np

CALLS = {
    "mnist": ("mnist", {}),
    "fashion": ("fashion_mnist", {}),
    "cifar100": ("cifar100", {"label_mode": "coarse"}),
    "cifar10": ("cifar10", {}),
    "boston": ("boston_housing", {"test_split": 0.3}),
    "imdb": ("imdb", {}),
    "imdb/cut": ("imdb", {"num_words": 9, "skip_top": 5, "maxlen": 6, "seed": 1}),
    "imdb/bare": ("imdb", {"start_char": None, "oov_char": None, "num_words": 9}),
    "reuters": ("reuters", {"num_words": 8, "maxlen": 6}),
}


def fill(folder, cifar10_batch=2):
    random = np.random.RandomState(0)

    def pixels(*shape):
        return random.randint(0, 256, shape).astype("uint8")

    def texts():
        rows = np.empty(10, object)
        rows[:] = [random.randint(1, 12, 1 + i % 6).tolist() for i in range(10)]
        return rows

    def batch(path, count, key):
        path.parent.mkdir(exist_ok=True)
        data = np.tile(pixels(2, 3072), (count // 2, 1))
        path.write_bytes(pickle.dumps({b"data": data, key: [3, 1] * (count // 2)}, 3))

    labels = np.arange(10)
    np.savez(
        folder / "mnist.npz",
        x_train=pixels(3, 28, 28),
        y_train=pixels(3),
        x_test=pixels(2, 28, 28),
        y_test=pixels(2),
    )
    np.savez(folder / "boston_housing.npz", x=random.rand(10, 13), y=random.rand(10))
    np.savez(folder / "imdb.npz", x_train=texts(), y_train=labels, x_test=texts(), y_test=labels)
    np.savez(folder / "reuters.npz", x=texts(), y=labels)
    (folder / "fashion-mnist").mkdir()
    for split in ("train", "t10k"):
        for kind, array in (("images", pixels(2, 28, 28)), ("labels", pixels(2))):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            path = folder / "fashion-mnist" / f"{split}-{kind}-idx{array.ndim}-ubyte.gz"
            path.write_bytes(gzip.compress(header + array.tobytes()))
    for name in ("train", "test"):
        batch(folder / "cifar-100-python" / name, 2, b"coarse_labels")
    for name in [f"data_batch_{i}" for i in range(1, 6)] + ["test_batch"]:
        batch(folder / "cifar-10-batches-py" / name, cifar10_batch, b"labels")


def describe(splits):
    """Each array's shape, dtype, and a sum that depends on the order of its first elements."""
    described = []
    for array in (array for split in splits for array in split):
        flat = np.concatenate(array) if array.dtype == object else array[:10].ravel()
        weighted = float(np.dot(flat.astype(float), np.arange(1, flat.size + 1)))
        described.append((array.shape, array.dtype.name, round(weighted, 3)))
    return described
