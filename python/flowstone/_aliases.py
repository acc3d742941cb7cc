"""Other names under which flowstone's modules can be imported."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Alias:
    """Imports `name` and its submodules as the very same objects as flowstone and its own."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not f"{name}.".startswith(f"{self.name}."):
            return None
        from importlib.util import find_spec

        if find_spec(self._real_name(name)) is None:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]  # importlib.abc is slow to load

    def create_module(self, spec: ModuleSpec) -> None:
        """Returning the real module here would get its `__spec__` overwritten."""

    def exec_module(self, stand_in: ModuleType) -> None:
        sys.modules[stand_in.__name__] = importlib.import_module(self._real_name(stand_in.__name__))

    def _real_name(self, name: str) -> str:
        return "flowstone" + name.removeprefix(self.name).removeprefix(".compat.v1")


class _Horovod:
    """Imports `horovod.tensorflow` as flowstone.horovod, and refuses the rest of Horovod."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "horovod":
            return None
        if name not in ("horovod", "horovod.tensorflow"):
            raise ModuleNotFoundError(
                f"{name} is refused: of Horovod, flowstone provides only horovod.tensorflow.",
                name=name,
            )
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary, empty module will do."""

    def exec_module(self, stand_in: ModuleType) -> None:
        if stand_in.__name__ != "horovod":
            sys.modules[stand_in.__name__] = importlib.import_module("flowstone.horovod")


def add_alias(name: str) -> None:
    if not any(isinstance(finder, _Alias) and finder.name == name for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias(name))
        if name == "tensorflow":
            sys.meta_path.insert(0, _Horovod())
    sys.modules[name] = sys.modules["flowstone"]


def install_as_tensorflow() -> None:
    """Makes `import tensorflow`, and of its submodules, give flowstone from now on.

    `horovod.tensorflow` gives flowstone.horovod.
    Also restores the names that old programs use and other libraries have removed.
    """
    from flowstone import _removed

    if sys.modules.get("tensorflow") not in (None, sys.modules["flowstone"]):
        raise RuntimeError("Call install_as_tensorflow() before anything imports tensorflow.")
    add_alias("tensorflow")
    _removed.install()
