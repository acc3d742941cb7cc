"""Which devices a session has."""

import os
import sys
import warnings
from typing import Any, NamedTuple

from flowstone import _engine
from flowstone.errors import InvalidArgumentError, NotFoundError, UnimplementedError


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit_bytes: int
    physical_device_desc: str = ""

    @property
    def memory_limit(self) -> int:
        return self.memory_limit_bytes


def library_folders() -> list[str]:
    """Where NVIDIA's wheels have their libraries."""
    import glob

    roots = (glob.escape(os.path.abspath(root)) for root in sys.path)
    return [folder for root in roots for folder in sorted(glob.glob(f"{root}/nvidia/*/lib"))]


def count_cpus(config: Any) -> int:
    count: int = 1 if config is None else config.device_count.get("CPU", 1)
    if count < 1:
        raise NotFoundError(None, None, "A session needs a CPU device, but device_count has none")
    return count


def _listed_gpus(listed: str, usable: int) -> list[int]:
    names = [name.strip() for name in listed.split(",")]
    if not set(names) <= {str(gpu) for gpu in range(usable)} or len(set(names)) < len(names):
        raise InvalidArgumentError(
            None,
            None,
            f"visible_device_list is {listed!r}, but must list different GPUs "
            f"from 0 to {usable - 1}",
        )
    return [int(name) for name in names]


def choose_gpus(config: Any) -> list[int]:
    """The engine's numbers for a session's GPU:0, GPU:1, ..."""
    most = None if config is None else config.device_count.get("GPU")
    if most is not None and most < 1:
        return []
    usable = _engine.gpu_count()
    if not usable and os.environ.get("FLOWSTONE_CUDA") == "1":
        warnings.warn(f"flowstone found no usable GPU: {_engine.why_no_gpu()}", stacklevel=1)
    if config is None or not usable:
        return list(range(usable))
    options = config.gpu_options
    if options.experimental.virtual_devices:
        raise UnimplementedError(None, None, "flowstone does not split a GPU into virtual devices")
    listed = options.visible_device_list
    return (_listed_gpus(listed, usable) if listed else list(range(usable)))[:most]


def limit_memory(config: Any, gpus: list[int]) -> None:
    """The limit is the process's: it holds until another session sets one."""
    fraction = config.gpu_options.per_process_gpu_memory_fraction if config and gpus else 0
    if not fraction:
        return
    if not 0 < fraction <= 1:
        raise InvalidArgumentError(
            None, None, f"per_process_gpu_memory_fraction must be from 0 to 1, not {fraction}"
        )
    for gpu in gpus:
        _engine.set_gpu_memory_limit(gpu, int(fraction * _engine.gpu_info(gpu)["memory"]))


def describe_devices(prefix: str, cpus: int, gpus: list[int]) -> list[DeviceAttributes]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    devices = [DeviceAttributes(f"{prefix}/device:CPU:{i}", "CPU", memory) for i in range(cpus)]
    for index, gpu in enumerate(gpus):
        info = _engine.gpu_info(gpu)
        major, minor = info["capability"]
        description = (
            f"device: {gpu}, name: {info['name']}, pci bus id: {info['pci_bus_id']}, "
            f"compute capability: {major}.{minor}"
        )
        name = f"{prefix}/device:GPU:{index}"
        devices.append(DeviceAttributes(name, "GPU", info["memory_limit"], description))
    return devices
