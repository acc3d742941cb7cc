"""`tf.keras.utils`."""

from typing import Any

import numpy as np

from flowstone._namespace import lazy_namespace as _lazy_namespace


def to_categorical(y: Any, num_classes: int | None = None, dtype: Any = "float32") -> Any:
    """One-hot rows for an array of class numbers. They replace a last axis of size 1."""
    y = np.array(y, int)
    if y.ndim > 1 and y.shape[-1] == 1:
        y = y[..., 0]
    rows = np.zeros((y.size, num_classes or y.max() + 1), dtype)
    rows[np.arange(y.size), y.ravel()] = 1
    return rows.reshape(*y.shape, rows.shape[1])


__getattr__, __dir__ = _lazy_namespace(__name__)
