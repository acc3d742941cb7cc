"""House prices."""

from typing import Any

from flowstone.keras.datasets import _files


def load_data(path: str = "boston_housing.npz", test_split: float = 0.2, seed: int = 113) -> Any:
    if not 0 <= test_split < 1:
        raise ValueError(f"test_split must be in [0, 1), not {test_split}")
    [(x, y)] = _files.shuffled(seed, _files.load_arrays(path, "boston_housing.npz", "x y"))
    return _files.split(x, y, int(len(x) * (1 - test_split)))
