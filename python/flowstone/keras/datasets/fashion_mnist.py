"""Pictures of clothes."""

from typing import Any

from flowstone.examples.tutorials.mnist import _idx
from flowstone.keras.datasets import _files


def load_data() -> Any:
    folder = _files.cache() / "fashion-mnist"
    return tuple(
        (
            _idx.load(folder, f"{split}-images", 3, _files.ORIGIN),
            _idx.load(folder, f"{split}-labels", 1, _files.ORIGIN),
        )
        for split in ("train", "t10k")
    )
