"""Starting a new model from some of another's variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone.train._saveables import _by_own_name

__all__ = ["warm_start"]


def _chosen(selection: Any) -> list[Any]:
    if selection is None:
        return []
    if isinstance(selection, str):
        return list(tf.trainable_variables(selection))
    if all(isinstance(item, str) for item in selection):
        return [variable for scope in selection for variable in tf.global_variables(scope)]
    if all(isinstance(item, tf.Variable) for item in selection):
        return list(selection)
    raise ValueError(f"vars_to_warm_start must hold only strings or only variables: {selection!r}")


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Any = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """Makes the initializers of the chosen variables read a checkpoint.

    One pattern chooses among the trainable variables, and a list of patterns among all.
    """
    if var_name_to_vocab_info:
        raise NotImplementedError("flowstone does not remap vocabularies in a warm start.")
    variables = _by_own_name(dict.fromkeys(_chosen(vars_to_warm_start)))
    old_names = var_name_to_prev_var_name or {}
    if unused := old_names.keys() - variables.keys():
        raise ValueError(f"These are renamed but not warm-started: {sorted(unused)}")
    assignments: dict[str, list[Any]] = {}
    for name, parts in variables.items():
        assignments.setdefault(old_names.get(name, name), []).extend(tf.nest.flatten(parts))
    tf.train.init_from_checkpoint(ckpt_to_initialize_from, assignments)
