"""Device names, which may leave any of their parts open."""

from __future__ import annotations

from typing import Any

__all__ = ["DeviceSpec"]

_FIELDS = ("job", "replica", "task", "device_type", "device_index")


class DeviceSpec:
    """The parts of "/job:worker/replica:0/task:1/device:GPU:0". An open part is None."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        self.job = None if job is None else str(job)
        self.replica = None if replica is None else int(replica)
        self.task = None if task is None else int(task)
        self.device_type = device_type.upper() if device_type in ("cpu", "gpu") else device_type
        self.device_index = None if device_index is None else int(device_index)

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            key, *values = part.split(":")
            if key in ("job", "replica", "task") and len(values) == 1:
                fields[key] = values[0]
                continue
            if key == "device" and len(values) in (1, 2):
                kind, *values = values
            elif key.upper() in ("CPU", "GPU") and len(values) <= 1:
                kind = key.upper()
            else:
                raise ValueError(f"Unknown part '{part}' in the device name '{spec}'")
            if "device_type" in fields:
                raise ValueError(f"The device name '{spec}' has more than one device type")
            fields["device_type"] = kind
            if values and values[0] != "*":
                fields["device_index"] = values[0]
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(vars(self.from_string(spec)))
        return self

    def to_string(self) -> str:
        parts = [(key, getattr(self, key)) for key in ("job", "replica", "task")]
        if self.device_type is not None:
            index = "*" if self.device_index is None else self.device_index
            parts.append(("device", f"{self.device_type}:{index}"))
        return "".join(f"/{key}:{value}" for key, value in parts if value is not None)

    def merge_from(self, dev: DeviceSpec) -> None:
        """Takes over every part that `dev` does not leave open."""
        for key in _FIELDS:
            if (value := getattr(dev, key)) is not None:
                setattr(self, key, value)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        merged = self.replace()
        merged.merge_from(dev)
        return merged

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return DeviceSpec(**{key: getattr(self, key) for key in _FIELDS} | kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self.to_string() == other.to_string()

    def __hash__(self) -> int:
        return hash(self.to_string())


def device_name(device: str | DeviceSpec | None) -> str:
    return device.to_string() if isinstance(device, DeviceSpec) else device or ""


def merge_devices(outer: str, inner: str) -> str:
    """The canonical name with the parts of `inner`, and those of `outer` that it leaves open."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()
