"""What programs ask about the machine."""

import atexit
import functools
import shutil
import tempfile
from typing import Any

from flowstone import _engine
from flowstone._framework import devices
from flowstone._refusals import refused

__all__ = [
    "create_local_cluster",
    "get_temp_dir",
    "gpu_device_name",
    "is_built_with_cuda",
    "is_gpu_available",
]

create_local_cluster = refused("tf.test.create_local_cluster", "flowstone has no parameter servers")


def list_local_devices(session_config: Any = None) -> Any:
    cpus, gpus = devices.count_cpus(session_config), devices.choose_gpus(session_config)
    return devices.describe_devices("", cpus, gpus)


def gpu_device_name() -> str:
    return next((d.name for d in list_local_devices() if d.device_type == "GPU"), "")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    least = tuple(min_cuda_compute_capability or ())
    return any(_engine.gpu_info(gpu)["capability"] >= least for gpu in range(_engine.gpu_count()))


def is_built_with_cuda() -> bool:
    """Programs choose their data format by this, so it tells whether there is a GPU to use."""
    return is_gpu_available()


@functools.cache
def get_temp_dir() -> str:
    """A folder that lasts until the process exits."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
