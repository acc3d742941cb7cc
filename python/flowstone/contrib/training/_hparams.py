"""Named, typed hyperparameters."""

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

__all__ = ["HParams", "parse_values"]

_ASSIGNMENT = re.compile(
    r"([A-Za-z][\w.]*)(?:\[(\d+)\])?\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:,\s*|$)"
)
_TRUTHS = {"true": True, "True": True, "false": False, "False": False}
# What a parameter of each type accepts, apart from that type itself.
_ACCEPTED: dict[type, Any] = {str: bytes, int: numbers.Integral, float: numbers.Real}


def _from_text(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _TRUTHS[text] if text in _TRUTHS else bool(int(text))
        return kind(text)
    except (ValueError, TypeError):
        raise ValueError(f"Cannot read {text!r} as the {kind.__name__} {name}.") from None


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """Reads "a=1,b=[2,3],c[0]=4" as {"a": 1, "b": [2, 3], "c": {0: 4}}."""
    parsed: dict[str, Any] = {}
    position = 0
    while position < len(values):
        if not (match := _ASSIGNMENT.match(values, position)):
            raise ValueError(f"Expected name=value at {values[position:]!r}.")
        position = match.end()
        name, index, items, text = match.groups()
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter {name}.")
        if items is None:
            value = _from_text(name, type_map[name], text)
        elif index is None:
            value = [_from_text(name, type_map[name], x) for x in re.findall("[^, ]+", items)]
        else:
            raise ValueError(f"{name}[{index}] cannot be a list.")
        key: Any
        place, key = (parsed, name) if index is None else (parsed.setdefault(name, {}), int(index))
        if not isinstance(place, dict) or key in place:
            raise ValueError(f"{name} is assigned more than once in {values!r}.")
        place[key] = value
    return parsed


def _converted(name: str, kind: type, value: Any) -> Any:
    if kind is type(None):
        return value
    family = next((base for base in (bool, *_ACCEPTED) if issubclass(kind, base)), None)
    if family is None and isinstance(value, kind):
        return value
    accepted = (family or kind, _ACCEPTED.get(family or kind, ()))
    if isinstance(value, bool) != (family is bool) or not isinstance(value, accepted):
        raise ValueError(f"The hyperparameter {name} is a {kind.__name__}, unlike {value!r}.")
    return kind(value.decode() if isinstance(value, bytes) else value)


class HParams:
    """Holds its keywords as attributes. Each keeps the type of its first value."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("flowstone does not read HParamDef messages; use parse_json.")
        # The type of each parameter or of its elements, and whether it is a list.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"The name {name} is taken.")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"{name} is an empty list, which shows no type.")
        self._hparam_types[name] = (type(value[0] if is_list else value), is_list)
        setattr(self, name, value)

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"{name} is {'a' if is_list else 'no'} list, unlike {value!r}.")
        if is_list:
            return [_converted(name, kind, element) for element in value]
        return _converted(name, kind, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, self._checked(name, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> "HParams":
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> "HParams":
        """Overrides from text such as "rate=0.1,sizes=[2,3]"."""
        kinds = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, kinds))

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            return default
        if default is not None:
            self._checked(key, default)
        return getattr(self, key)

    def get_model_structure(self) -> Any:
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
