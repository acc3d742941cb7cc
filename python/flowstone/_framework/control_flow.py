"""Branches, assertions, and nodes that only order others."""

from __future__ import annotations

import builtins
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from flowstone import nest
from flowstone._framework import dtypes, raw
from flowstone._framework.composite import Composite
from flowstone._framework.convert import (
    TensorLike,
    constant,
    convert_n_to_tensor,
    convert_to_tensor,
    convert_to_tensor_or_indexed_slices,
    is_tensor,
)
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import colocate_with, control_dependencies, device, name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_array import TensorArray

__all__ = ["Assert", "case", "cond", "group", "no_op", "switch_case", "tuple"]


def no_op(name: str | None = None) -> Operation:
    op: Operation = raw.NoOp(name=name)
    return op


def _wait_for(inputs: Iterable[Any], name: str | None = None) -> Operation:
    with control_dependencies(inputs):
        return no_op(name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An operation that finishes once all of `inputs`, which may be nested, have."""
    flat = nest.flatten(inputs)
    with name_scope(name, "group_deps", flat) as scope:
        by_device: dict[str, list[Any]] = {}
        for item in flat:
            if not hasattr(item, "device"):
                raise TypeError(f"tf.group takes tensors and operations, not {item!r}")
            by_device.setdefault(item.device, []).append(item)
        waits = []
        for device_name in sorted(by_device):
            with device(device_name):
                if len(by_device) == 1:
                    return _wait_for(flat, scope)
                waits.append(_wait_for(by_device[device_name]))
        return _wait_for(waits, scope)


def _identity(tensor: Tensor, name: str) -> Any:
    return (raw.RefIdentity if tensor.dtype._is_ref_dtype else raw.Identity)(tensor, name=name)


def with_dependencies(
    dependencies: Iterable[Any], output_tensor: TensorLike, name: str | None = None
) -> Any:
    """`output_tensor`, available only after `dependencies` have run."""
    dependencies = list(dependencies)
    with name_scope(name, "control_dependency", [*dependencies, output_tensor]) as scope:
        value = convert_to_tensor_or_indexed_slices(output_tensor)
        with colocate_with(value), control_dependencies(dependencies):
            if isinstance(value, Tensor):
                return _identity(value, scope)
            values = _identity(value.values, scope)
            return type(value)(*(values if p is value.values else p for p in value._components))


def tuple(
    tensors: Sequence[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None
) -> list[Any]:
    """The same tensors, each available only after all of them and `control_inputs` are."""
    with name_scope(name, "tuple", tensors):
        items = [
            item
            if item is None or is_tensor(item) or isinstance(item, Operation)
            else convert_to_tensor(item)
            for item in tensors
        ]
        awaited = [item for item in items if item is not None] + list(control_inputs or ())
        if not all(is_tensor(item) or isinstance(item, Operation) for item in awaited):
            raise TypeError(f"control_inputs must be tensors or operations: {control_inputs!r}")
        if not awaited:
            raise ValueError("tf.tuple needs at least one tensor")
        ops = {item if isinstance(item, Operation) else item.op for item in awaited}
        gate = group(*sorted(ops, key=lambda op: op._id))

        def gated(item: Any) -> Any:
            if isinstance(item, Operation):
                with control_dependencies([gate]):
                    return group(item)
            return None if item is None else with_dependencies([gate], item)

        return [gated(item) for item in items]


def _branch_result(result: Any, pivot: Tensor) -> Any:
    """One result of a branch, as tensors that have a value only if the branch is taken."""
    if isinstance(result, Operation):
        return with_dependencies([result], pivot)
    if isinstance(result, TensorArray):
        return result._with_flow(_branch_result(result.flow, pivot))
    if isinstance(result, Composite):
        parts = result._components
        return type(result)(*(None if p is None else _branch_result(p, pivot) for p in parts))
    graph = pivot.graph
    tensor = graph.as_graph_element(convert_to_tensor(result))
    inside = graph._engine_graph.capture(tensor._endpoint, graph._site())
    # Through the predicate, it already waits for all that the cond waits for.
    for block in graph._state.control_blocks:
        block.members.add(inside[0])
    return graph._tensor(inside)


def _build_branch(function: Callable[[], Any], pred: Tensor, pivot: Tensor, taken_if: bool) -> Any:
    graph = pred.graph
    context = graph._engine_graph.add_branch(
        graph.unique_name("cond_text"),
        graph._state.context,
        pred._endpoint,
        taken_if,
        pivot._endpoint[0],
    )
    with graph._state.changed(context=context):
        results = function()
        if results is None:
            raise ValueError(f"{'true_fn' if taken_if else 'false_fn'} must have a return value")
        return nest.map_structure(lambda result: _branch_result(result, pivot), results)


def _merge(if_false: Any, if_true: Any) -> Any:
    if type(if_false) is not type(if_true):
        raise ValueError(f"true_fn returns {if_true} where false_fn returns {if_false}")
    if isinstance(if_true, TensorArray):
        return if_true._with_flow(_merge(if_true._flow_of(if_false, "false_fn"), if_true.flow))
    if isinstance(if_true, Composite):
        return type(if_true)(*map(_merge, if_false._components, if_true._components))
    if if_true is None:
        return None
    if if_true.dtype.base_dtype != if_false.dtype.base_dtype:
        raise ValueError(
            "Outputs of true_fn and false_fn must have the same type: "
            f"{if_true.dtype.name}, {if_false.dtype.name}"
        )
    both_refs = if_true.dtype._is_ref_dtype and if_false.dtype._is_ref_dtype
    return (raw.RefMerge if both_refs else raw.Merge)([if_false, if_true], name="Merge")[0]


def _branch_function(name: str, function: Any, old_name: str, old: Any) -> Callable[[], Any]:
    if function is not None and old is not None:
        raise TypeError(f"cond() takes {name} or {old_name}, not both")
    chosen: Callable[[], Any] = old if function is None else function
    if not callable(chosen):
        raise TypeError(f"{name} must be callable, not {chosen!r}")
    return chosen


def _unwrap_single(results: Any) -> Any:
    return results[0] if type(results) in (list, builtins.tuple) and len(results) == 1 else results


def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """The results of `true_fn` if `pred` holds in a run, and otherwise those of `false_fn`.

    Both are called once, now. A run executes only the nodes that the chosen one made. Unless
    `strict`, a list of one result gives that result.
    """
    true_fn = _branch_function("true_fn", true_fn, "fn1", fn1)
    false_fn = _branch_function("false_fn", false_fn, "fn2", fn2)
    if isinstance(pred, bool):
        raise TypeError("pred must be a tensor, not a Python bool")
    with name_scope(name, "cond", [pred]):
        when_false, when_true = raw.Switch(pred, pred)
        true_pivot = raw.Identity(when_true, name="switch_t")
        false_pivot = raw.Identity(when_false, name="switch_f")
        pred = raw.Identity(pred, name="pred_id")
        for tensor in (when_false, when_true, true_pivot, false_pivot, pred):
            pred.graph.prevent_fetching(tensor.op)
        if_true = _build_branch(true_fn, pred, true_pivot, True)
        if_false = _build_branch(false_fn, pred, false_pivot, False)
        if not strict:
            if_true, if_false = _unwrap_single(if_true), _unwrap_single(if_false)
        try:
            nest.assert_same_structure(if_true, if_false)
        except (TypeError, ValueError) as error:
            raise type(error)(f"true_fn and false_fn must return alike: {error}") from None
        if not nest.flatten(if_true):
            raise ValueError("true_fn and false_fn must return at least one result")
        return nest.map_structure(_merge, if_false, if_true)


def Assert(
    condition: TensorLike,
    data: Sequence[Any],
    summarize: int | None = None,
    name: str | None = None,
) -> Operation:
    """An operation that fails unless `condition` holds, and then shows `data`."""
    if not isinstance(data, (list, builtins.tuple)):
        raise TypeError(f"data must be a list of tensors, not {data!r}")

    def check() -> Operation:
        op: Operation = raw.Assert(condition, data, summarize=summarize, name="Assert")
        return op

    with name_scope(name, "Assert", [condition, *data]):
        if all(item.dtype in (dtypes.int32, dtypes.string) for item in convert_n_to_tensor(data)):
            return check()
        # Other data may live on another device, so it is only touched after a failure.
        condition = convert_to_tensor(condition, name="Condition")
        guard: Tensor = cond(condition, no_op, check, name="AssertGuard")
        return guard.op


def _assert_at_most(limit: int, predicates: Sequence[Tensor], problem: str) -> Operation:
    stacked = convert_to_tensor(predicates, name="preds_c")
    count = raw.Sum(raw.Cast(stacked, DstT=dtypes.int32), constant([0]), name="num_true_conds")
    within_limit = count <= constant(limit, name="n_true_conds")
    names = ", ".join(predicate.name for predicate in predicates)
    return Assert(within_limit, [f"{problem} among ({names}):", stacked], len(predicates))


def _checked_last_case(predicates: Sequence[Tensor], action: Callable[[], Any]) -> Any:
    """The last case in place of a default, once it is certain that its predicate holds."""
    stacked = convert_to_tensor(predicates, name="preds_c")
    checks = [
        _assert_at_most(0, predicates[:-1], "tf.case passed over a true predicate"),
        Assert(predicates[-1], ["tf.case has no default, and no predicate is true:", stacked]),
    ]
    with control_dependencies(checks):
        return action()


def _case_pairs(pred_fn_pairs: Any) -> list[Any]:
    if isinstance(pred_fn_pairs, OrderedDict):
        pairs = list(pred_fn_pairs.items())
    elif isinstance(pred_fn_pairs, dict):
        pairs = sorted(pred_fn_pairs.items(), key=lambda pair: pair[0].name)
    elif isinstance(pred_fn_pairs, (list, builtins.tuple)):
        pairs = list(pred_fn_pairs)
    else:
        raise TypeError(f"pred_fn_pairs must be a list, a tuple or a dict, not {pred_fn_pairs!r}")
    for pair in pairs:
        if not isinstance(pair, (list, builtins.tuple)) or len(pair) != 2:
            raise TypeError(f"Each case must be a predicate and a function, not {pair!r}")
        if not is_tensor(pair[0]) or not pair[0].dtype.is_bool:
            raise TypeError(f"A predicate must be a bool tensor, not {pair[0]!r}")
        if not callable(pair[1]):
            raise TypeError(f"The function for {pair[0].name} must be callable, not {pair[1]!r}")
    if not pairs:
        raise ValueError("tf.case needs at least one case")
    return pairs


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The results of the first function whose predicate holds, or else those of `default`.

    A plain dict is tried in the order of its predicates' names. With `exclusive`, a run fails if
    several predicates hold; as in TensorFlow, a last case that replaces the default is not counted.
    """
    pairs = _case_pairs(pred_fn_pairs)
    predicates = [predicate for predicate, _ in pairs]
    with name_scope(name, "case", predicates):
        build = default or functools.partial(_checked_last_case, predicates, pairs.pop()[1])
        for predicate, action in reversed(pairs):
            build = functools.partial(cond, predicate, action, build, strict)
        if not exclusive:
            return build()
        problem = "tf.case is exclusive, but more than one predicate is true"
        with control_dependencies([_assert_at_most(1, predicates[: len(pairs)], problem)]):
            return build()


def switch_case(
    branch_index: Any,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str = "switch_case",
) -> Any:
    """The results of the function at this index, or else those of `default` or of the last one.

    `branch_fns` lists functions or (index, function) pairs, or is a dict.
    """
    items = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    actions: dict[int, Any] = dict(enumerate(items) if all(map(callable, items)) else items)
    if not items or sorted(actions) != list(range(len(items))):
        raise ValueError(f"The branches must be numbered 0, 1 and so on, not {sorted(actions)}")
    with name_scope(name, "switch_case", [branch_index]):
        pairs = [(raw.Equal(branch_index, i), actions[i]) for i in range(len(items))]
        return case(pairs, default or actions[len(items) - 1], strict=True)
