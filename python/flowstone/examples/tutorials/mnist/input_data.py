"""MNIST, or any data set in its format, in shuffled batches."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flowstone as tf
from flowstone.examples.tutorials.mnist import _idx

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_CLASSES = 10


class DataSet:
    """Images and their labels. As float32, pixels are scaled to [0, 1].

    Shuffling draws from NumPy's global generator, which `seed`, or else the graph's seed, reseeds.
    """

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        graph_seed, own_seed = tf.get_seed(seed)
        if graph_seed is not None:
            np.random.seed(graph_seed if seed is None else own_seed)
        dtype = tf.as_dtype(dtype).base_dtype
        if dtype not in (tf.uint8, tf.float32):
            raise TypeError(f"Images can be uint8 or float32, not {dtype.name}.")
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"There are {len(images)} images but {len(labels)} labels.")
            if reshape:
                count, height, width, _ = images.shape
                images = images.reshape(count, height * width)
            if dtype == tf.float32:
                images = np.multiply(images, 1 / 255, dtype=np.float32)
        self.one_hot = one_hot
        # Programs reach for these names, to cut a data set down or to rewind it.
        self._images = images
        self._labels = labels
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = 0
        self._index_in_epoch = 0

    @property
    def images(self) -> Any:
        return self._images

    @property
    def labels(self) -> Any:
        return self._labels

    @property
    def num_examples(self) -> int:
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next images and labels. At the end of an epoch a batch goes on into the next."""
        if fake_data:
            label = [1] + [0] * (_CLASSES - 1) if self.one_hot else 0
            return [[1] * 784] * batch_size, [label] * batch_size
        if batch_size < 0 or (batch_size > 0 and self._num_examples == 0):
            raise ValueError(f"Cannot take {batch_size} of {self._num_examples} examples.")

        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        pieces = [self._take(batch_size)]
        while batch_size := batch_size - len(pieces[-1][0]):
            self._epochs_completed += 1
            self._index_in_epoch = 0
            if shuffle:
                self._shuffle()
            pieces.append(self._take(batch_size))
        if len(pieces) == 1:
            return pieces[0]
        images, labels = zip(*pieces)
        return np.concatenate(images), np.concatenate(labels)

    def _take(self, at_most: int) -> tuple[Any, Any]:
        rows = slice(self._index_in_epoch, min(self._index_in_epoch + at_most, self._num_examples))
        self._index_in_epoch = rows.stop
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def read_data_sets(
    train_dir: str | os.PathLike[str],
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = DEFAULT_SOURCE_URL,
) -> Datasets:
    """Reads the four files in `train_dir`, packed or not, and downloads those that are missing.

    The first `validation_size` training examples become the validation set.
    """

    def data_set(images: Any, labels: Any) -> DataSet:
        return DataSet(images, labels, fake_data, one_hot, dtype, reshape, seed)

    def load(part: str) -> tuple[NDArray[Any], NDArray[Any]]:
        folder, url = Path(train_dir), source_url or DEFAULT_SOURCE_URL
        images = _idx.load(folder, f"{part}-images", 3, url)[..., np.newaxis]
        labels = _idx.load(folder, f"{part}-labels", 1, url)
        if one_hot and labels.max(initial=0) >= _CLASSES:
            raise ValueError(f"one_hot needs labels below {_CLASSES}, but one is {labels.max()}.")
        return images, np.eye(_CLASSES)[labels] if one_hot else labels

    if fake_data:
        return Datasets(data_set([], []), data_set([], []), data_set([], []))
    images, labels = load("train")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be in [0, {len(images)}], not {validation_size}.")
    return Datasets(
        train=data_set(images[validation_size:], labels[validation_size:]),
        validation=data_set(images[:validation_size], labels[:validation_size]),
        test=data_set(*load("t10k")),
    )
