"""`tf.flags`: absl's flags, parsed on first use, and with TensorFlow's older keywords."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import absl.logging  # noqa: F401  # defines --log_dir
from absl import flags as _absl
from absl.flags import *  # noqa: F403

from flowstone._namespace import lazy_namespace as _lazy_namespace

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}

_absl.disclaim_key_flags()
# Many programs have a flag of this name, from before absl took it.
_absl.FLAGS["log_dir"].allow_override = True


class _ParsedOnUse:
    """Stands for absl's `FLAGS`, and parses `sys.argv` when a flag is first read."""

    def __getattr__(self, name: str) -> Any:
        if name in _absl.FLAGS and not _absl.FLAGS.is_parsed():
            _absl.FLAGS(sys.argv)
        return getattr(_absl.FLAGS, name)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return vars(_absl.FLAGS)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_absl.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_absl.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return _absl.FLAGS[name]

    def __setitem__(self, name: str, flag: Any) -> None:
        _absl.FLAGS[name] = flag

    def __call__(self, argv: Any, known_only: bool = False) -> Any:
        return _absl.FLAGS(argv, known_only)

    def __iter__(self) -> Iterator[str]:
        return iter(_absl.FLAGS)

    def __len__(self) -> int:
        return len(_absl.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(_absl.FLAGS)

    def __str__(self) -> str:
        return str(_absl.FLAGS)

    def _parse_flags(self, args: list[str] | None = None) -> Any:
        """How programs parsed before TensorFlow 1.5. Returns the other arguments."""
        return self(sys.argv if args is None else [sys.argv[0], *args], known_only=True)[1:]


def _with_old_keywords(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_KEYWORDS.get(k, k): v for k, v in kwargs.items()})

    return renamed


globals().update(
    {
        name: _with_old_keywords(getattr(_absl, name))
        for name in (f"DEFINE_{kind}" for kind in ("bool", "boolean", "float", "integer", "string"))
    },
    FLAGS=_ParsedOnUse(),
)

__getattr__, __dir__ = _lazy_namespace(__name__)
