"""Which of the evaluated checkpoints become SavedModels."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Callable
from typing import Any

import flowstone as tf

__all__ = ["BestExporter", "Exporter", "FinalExporter", "LatestExporter"]


class Exporter:
    name: str

    def export(
        self,
        estimator: Any,
        export_path: Any,
        checkpoint_path: Any,
        eval_result: Any,
        is_the_final_export: bool,
    ) -> Any:
        """Returns the new model's folder, or None if it made none."""
        raise NotImplementedError(f"{type(self).__name__} does not define export.")


class LatestExporter(Exporter):
    """Exports after every evaluation, and deletes all but the newest models."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(f"exports_to_keep must be positive, not {exports_to_keep}.")
        self.name = name
        self._arguments = (serving_input_receiver_fn, assets_extra, as_text)
        self._exports_to_keep = exports_to_keep

    def export(
        self,
        estimator: Any,
        export_path: Any,
        checkpoint_path: Any,
        eval_result: Any,
        is_the_final_export: bool,
    ) -> Any:
        base = os.fsdecode(export_path)
        if not self._wants(estimator, eval_result, is_the_final_export):
            return None
        folder = estimator.export_saved_model(base, *self._arguments, checkpoint_path)
        if self._exports_to_keep:
            versions = sorted(filter(str.isdecimal, os.listdir(base)), key=int)
            for version in versions[: -self._exports_to_keep]:
                shutil.rmtree(os.path.join(base, version))
        return folder

    def _wants(self, estimator: Any, result: Any, is_final: bool) -> bool:
        return True


class FinalExporter(LatestExporter):
    """Exports once, when training has reached `max_steps`."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _wants(self, estimator: Any, result: Any, is_final: bool) -> bool:
        return is_final


def _has_lower_loss(best_eval_result: Any, current_eval_result: Any) -> bool:
    return bool(current_eval_result["loss"] < best_eval_result["loss"])


class BestExporter(LatestExporter):
    """Exports a model that beats all before it, those in an earlier run's event files included."""

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _has_lower_loss,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._event_file_pattern, self._compare_fn = event_file_pattern, compare_fn
        self._model_dir: str | None = None
        self._best: Any = None

    def _wants(self, estimator: Any, result: Any, is_final: bool) -> bool:
        if self._model_dir != estimator.model_dir:
            self._model_dir, self._best = estimator.model_dir, None
            self._recall(estimator.model_dir, result.get("global_step"))
        return self._offer(result)

    def _offer(self, result: Any) -> bool:
        is_best = self._best is None or self._compare_fn(
            best_eval_result=self._best, current_eval_result=result
        )
        if is_best:
            self._best = result
        return is_best

    def _recall(self, model_dir: str, current_step: int | None) -> None:
        if not self._event_file_pattern:
            return
        for path in glob.glob(os.path.join(glob.escape(model_dir), self._event_file_pattern)):
            for event in tf.train.summary_iterator(path):
                values = event.summary.value
                result = {v.tag: v.simple_value for v in values if v.HasField("simple_value")}
                # The evaluation in hand is in the file already, and must not have to beat itself.
                if result and event.step != current_step:
                    self._offer(result)
