"""Settings that travel with a dataset. They are hints about speed: none changes its elements."""

from __future__ import annotations

from typing import Any, ClassVar

__all__ = ["Options"]


class _Settings:
    """Attributes of fixed names and types, each None until it is set."""

    _types: ClassVar[dict[str, type]]

    def __init__(self) -> None:
        for name, kind in self._types.items():
            setattr(self, name, kind() if issubclass(kind, _Settings) else None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._types:
            raise AttributeError(f"{type(self).__name__} has no option '{name}'")
        if value is not None and not isinstance(value, self._types[name]):
            raise TypeError(f"{name} must be a {self._types[name].__name__}, not {value!r}")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def merge(self, options: Any) -> Any:
        """The settings of both. It is a ValueError if they disagree."""
        merged = type(self)()
        for name, ours in vars(self).items():
            theirs = getattr(options, name)
            if isinstance(ours, _Settings) and theirs is not None:
                ours = ours.merge(theirs)
            elif ours is not None and theirs is not None and ours != theirs:
                raise ValueError(f"Cannot merge {name}={ours!r} with {name}={theirs!r}")
            setattr(merged, name, theirs if ours is None else ours)
        return merged


class OptimizationOptions(_Settings):
    _types: ClassVar[dict[str, type]] = {
        "apply_default_optimizations": bool,
        "autotune": bool,
        "autotune_cpu_budget": int,
        "filter_fusion": bool,
        "map_and_batch_fusion": bool,
        "map_and_filter_fusion": bool,
        "map_fusion": bool,
        "map_parallelization": bool,
        "noop_elimination": bool,
        "parallel_batch": bool,
        "shuffle_and_repeat_fusion": bool,
    }

    def _rewrites(self) -> list[str]:
        usual = ("map_and_batch_fusion", "noop_elimination", "shuffle_and_repeat_fusion")
        defaults = dict.fromkeys(usual, self.__dict__["apply_default_optimizations"] is not False)
        chosen = defaults | {k: v for k, v in vars(self).items() if v is not None}
        return sorted(k for k, v in chosen.items() if v and not k.startswith(("apply", "autotune")))


class ThreadingOptions(_Settings):
    _types: ClassVar[dict[str, type]] = {
        "max_intra_op_parallelism": int,
        "private_threadpool_size": int,
    }


class Options(_Settings):
    """What `Dataset.with_options` takes."""

    experimental_optimization: Any
    _reads_reference_variable: bool | None

    _types: ClassVar[dict[str, type]] = {
        # TensorFlow does not rewrite such a pipeline, which shows in the order of a shuffle.
        "_reads_reference_variable": bool,
        "experimental_deterministic": bool,
        "experimental_optimization": OptimizationOptions,
        "experimental_slack": bool,
        "experimental_threading": ThreadingOptions,
    }
