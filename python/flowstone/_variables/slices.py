"""Variables that checkpoints hold as parts of one larger tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flowstone import _messages


class SaveSliceInfo:
    """The box of shape `var_shape`, at `var_offset`, that a variable fills in `full_name`."""

    def __init__(
        self,
        full_name: str = "",
        full_shape: Sequence[int] = (),
        var_offset: Sequence[int] = (),
        var_shape: Sequence[int] = (),
        save_slice_info_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (message := save_slice_info_def) is not None:
            full_name = f"{import_scope}/{message.full_name}" if import_scope else message.full_name
            full_shape, var_offset = message.full_shape, message.var_offset
            var_shape = message.var_shape
        self.full_name = full_name
        self.full_shape = [*map(int, full_shape)]
        self.var_offset = [*map(int, var_offset)]
        self.var_shape = [*map(int, var_shape)]

    @property
    def spec(self) -> str:
        """The slice as the ops that save and restore take it."""
        extents = zip(self.var_offset, self.var_shape, strict=True)
        box = ":".join(f"{start},{length}" for start, length in extents)
        return " ".join([*map(str, self.full_shape), box])

    def to_proto(self, export_scope: str | None = None) -> Any:
        scope = f"{export_scope.rstrip('/')}/" if export_scope else ""
        if not self.full_name.startswith(scope):
            return None
        return _messages.SaveSliceInfoDef(
            full_name=self.full_name.removeprefix(scope),
            full_shape=self.full_shape,
            var_offset=self.var_offset,
            var_shape=self.var_shape,
        )
