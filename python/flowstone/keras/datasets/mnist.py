"""Handwritten digits."""

from typing import Any

from flowstone.keras.datasets import _files


def load_data(path: str = "mnist.npz") -> Any:
    arrays = _files.load_arrays(path, "mnist.npz", "x_train y_train x_test y_test")
    return tuple(arrays[:2]), tuple(arrays[2:])
