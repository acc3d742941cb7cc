"""What programs ask about the machine."""

import atexit
import functools
import shutil
import tempfile
from typing import Any

import flowstone as tf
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
    with tf.Session(graph=tf.Graph(), config=session_config) as session:
        devices = session.list_devices()
    return [
        device._replace(name=device.name[device.name.index("/device:") :]) for device in devices
    ]


def gpu_device_name() -> str:
    return next((d.name for d in list_local_devices() if d.device_type == "GPU"), "")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return bool(gpu_device_name())


def is_built_with_cuda() -> bool:
    """Programs choose their data format by this, so it tells whether there is a GPU to use."""
    return is_gpu_available()


@functools.cache
def get_temp_dir() -> str:
    """A folder that lasts until the process exits."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
