"""Small photographs in ten classes."""

from typing import Any

from flowstone.keras.datasets import _files


def load_data() -> Any:
    train = [f"data_batch_{number}" for number in range(1, 6)]
    (images, labels), test = _files.load_cifar(
        "cifar-10-batches-py", "cifar-10-python.tar.gz", train, "test_batch", "labels"
    )
    return (images, labels.astype("uint8")), test
