"""The tutorials' reader of MNIST, and its steps."""

from typing import Any, BinaryIO

import numpy as np

from flowstone.examples.tutorials.mnist import _idx
from flowstone.examples.tutorials.mnist.input_data import (
    DEFAULT_SOURCE_URL,
    DataSet,
    Datasets,
    read_data_sets,
)

__all__ = [
    "DEFAULT_SOURCE_URL",
    "DataSet",
    "dense_to_one_hot",
    "extract_images",
    "extract_labels",
    "load_mnist",
    "read_data_sets",
]


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


def dense_to_one_hot(labels_dense: Any, num_classes: int) -> Any:
    return np.eye(num_classes)[np.ravel(labels_dense)]


def extract_images(f: BinaryIO) -> Any:
    """Bytes of shape [image, row, column, 1]."""
    return _idx.decode(f.read(), 3, getattr(f, "name", "The file"))[..., np.newaxis]


def extract_labels(f: BinaryIO, one_hot: bool = False, num_classes: int = 10) -> Any:
    labels = _idx.decode(f.read(), 1, getattr(f, "name", "The file"))
    return dense_to_one_hot(labels, num_classes) if one_hot else labels
