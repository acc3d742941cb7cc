"""Small photographs in a hundred classes, or twenty coarse ones."""

from typing import Any

from flowstone.keras.datasets import _files


def load_data(label_mode: str = "fine") -> Any:
    if label_mode not in ("fine", "coarse"):
        raise ValueError(f"label_mode is 'fine' or 'coarse', not {label_mode!r}")
    return _files.load_cifar(
        "cifar-100-python", "cifar-100-python.tar.gz", ["train"], "test", f"{label_mode}_labels"
    )
