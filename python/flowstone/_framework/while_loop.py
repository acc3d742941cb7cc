"""Loops in the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from flowstone import _engine, nest
from flowstone._framework import raw
from flowstone._framework.composite import Composite
from flowstone._framework.convert import TensorLike, constant, convert_to_tensor
from flowstone._framework.graph import Graph, get_default_graph
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._framework.tensor_array import TensorArray
from flowstone._framework.tensor_shape import TensorShape, as_shape

__all__ = ["while_loop"]


def _converted(value: Any) -> Any:
    return value if isinstance(value, TensorArray) else convert_to_tensor(value)


def _carrier(value: Any) -> Tensor:
    """The tensor that goes round the loop for a leaf."""
    tensor: Tensor = value.flow if isinstance(value, TensorArray) else value
    return tensor


def _invariants(variable: Any, given: TensorShape | None) -> list[TensorShape]:
    """The shapes that the tensors of one loop variable must keep."""
    if isinstance(variable, TensorArray):
        return [variable.flow.shape]
    if not isinstance(variable, Composite):
        return [variable.shape if given is None else given]
    parts = nest.children(variable)
    if not isinstance(variable, IndexedSlices):
        # A sparse tensor's invariant is that of its dense_shape; its entries may vary in number.
        dense_shape = parts[-1].shape if given is None else given.with_rank(1)
        return [TensorShape([None]).concatenate(dense_shape), TensorShape([None]), dense_shape]
    if given is None:
        return [part.shape for part in parts]
    return [given, given[:1], TensorShape([given.rank])][: len(parts)]


def _covers(invariant: TensorShape, shape: TensorShape) -> bool:
    return invariant.most_specific_compatible_shape(shape)._sizes == invariant._sizes


def _next_value(initial: Any, invariant: TensorShape, result: Any) -> Tensor:
    if isinstance(initial, TensorArray):
        return initial._flow_of(result, "The loop's body")
    value = convert_to_tensor(result, preferred_dtype=initial.dtype.base_dtype)
    if value.dtype.base_dtype != initial.dtype.base_dtype:
        raise TypeError(
            f"'{initial.name}' enters the loop as {initial.dtype.base_dtype.name}, "
            f"but the body returns {value.dtype.base_dtype.name} for it"
        )
    if not _covers(invariant, value.shape):
        raise ValueError(
            f"'{initial.name}' must keep the shape {invariant} in the loop, but the body returns "
            f"{value.shape} for it. If it may vary, give tf.while_loop a looser one in "
            "`shape_invariants`; if it cannot, call set_shape on the result."
        )
    return value


@contextmanager
def _placing(graph: Graph) -> Iterator[None]:
    """Applies device functions and colocation to the nodes that the engine adds meanwhile."""
    first = graph.version
    yield
    if graph._state.outer_devices or graph._state.colocated:
        for node in range(first, graph.version):
            graph._state.place(graph._operation(node))


class _Loop:
    """The nodes around a condition and a body. It is used inside the loop's name scope."""

    def __init__(self, variables: Sequence[Any], invariants: Sequence[TensorShape | None]) -> None:
        self._graph: Graph = get_default_graph()
        self._variables = nest.map_structure(_converted, variables, expand_composites=True)
        self._leaves = nest.flatten(self._variables, expand_composites=True)
        pairs = zip(nest.flatten(self._variables), invariants, strict=True)
        self._shapes = [shape for pair in pairs for shape in _invariants(*pair)]
        for leaf, shape in zip(self._leaves, self._shapes, strict=True):
            initial = self._graph.as_graph_element(_carrier(leaf))
            if not _covers(shape, initial.shape):
                raise ValueError(
                    f"'{initial.name}' enters the loop with shape {initial.shape}, "
                    f"which does not fit its shape invariant {shape}"
                )

    def _packed(self, structure: Any, endpoints: Sequence[_engine.Endpoint]) -> Any:
        leaves = [
            leaf._with_flow(tensor) if isinstance(leaf, TensorArray) else tensor
            for leaf, tensor in zip(self._leaves, map(self._graph._tensor, endpoints), strict=True)
        ]
        return nest.pack_sequence_as(structure, leaves, expand_composites=True)

    def _enter(self, context: _engine.FlowContext) -> list[_engine.Endpoint]:
        state, engine, heads = self._graph._state, self._graph._engine_graph, []
        outside = self._graph._site()
        carriers = [self._graph.as_graph_element(_carrier(leaf)) for leaf in self._leaves]
        initials = [engine.capture(carrier._endpoint, outside) for carrier in carriers]
        for initial, shape in zip(initials, self._shapes, strict=True):
            site = _engine.Site(state.scope, state.device, context, state.control_inputs([initial]))
            heads.append(engine.add_loop_variable(site, initial, shape._sizes))
        return heads

    def build(
        self,
        cond: Callable[..., Any],
        body: Callable[..., Any],
        parallel_iterations: int,
        back_prop: bool,
    ) -> Any:
        """The variables after the loop, nested as `body` returns them."""
        graph, state, engine = self._graph, self._graph._state, self._graph._engine_graph
        graph._check_not_finalized()
        context = engine.add_loop(
            graph.unique_name("while_context"), state.context, parallel_iterations
        )
        with _placing(graph):
            heads = self._enter(context)
        # The variables have waited for the open control dependencies, and all else follows them.
        with state.changed(context=context, control_blocks=()):
            site = graph._site()
            condition = convert_to_tensor(cond(*self._packed(self._variables, heads)))
            with _placing(graph):
                engine.set_loop_condition(site, graph.as_graph_element(condition)._endpoint)
                inside = [engine.enter_loop_body(site, head) for head in heads]
            results = body(*self._packed(self._variables, inside))
            flat = nest.flatten(results, expand_composites=True)
            values = list(map(_next_value, self._leaves, self._shapes, flat))
            with _placing(graph):
                exits = [
                    engine.close_loop_variable(site, head, graph.as_graph_element(value)._endpoint)
                    for head, value in zip(heads, values, strict=True)
                ]
        for node, _ in exits:
            if not back_prop:
                engine.node(node).set_attr("_stops_gradient", True)
            for block in state.control_blocks:
                block.members.add(node)
        return self._packed(results, exits)


def _mismatch(variables: Any, results: Any) -> Exception | None:
    try:
        nest.assert_same_structure(variables, results, expand_composites=True)
    except (TypeError, ValueError) as error:
        return error
    return None


def _checked_body(body: Callable[..., Any]) -> Callable[..., Any]:
    """`body`, returning one sequence with a result for each variable."""

    def checked(*variables: Any) -> Any:
        results = body(*variables)
        is_single = len(variables) == 1 and _mismatch(variables[0], results) is None
        if is_single or not isinstance(results, (list, tuple)):
            results = [results]
        if error := _mismatch(list(variables), list(results)):
            raise type(error)(f"The body must return values nested like loop_vars: {error}")
        return results

    return checked


def _given_invariants(loop_vars: Any, shape_invariants: Any) -> list[TensorShape | None]:
    if shape_invariants is None:
        return [None] * len(nest.flatten(loop_vars))
    if len(loop_vars) == 1 and not nest.is_nested(shape_invariants):
        shape_invariants = [shape_invariants]
    try:
        nest.assert_same_structure(loop_vars, shape_invariants, check_types=False)
    except ValueError as error:
        raise ValueError(f"shape_invariants must have a TensorShape a variable: {error}") from None
    return [as_shape(shape) for shape in nest.flatten(shape_invariants)]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds.

    Both are called once, now. Iterations run in order, whatever `parallel_iterations` is. A loop
    over one tensor gives that tensor, unless it has `return_same_structure` and, as in TensorFlow,
    no `maximum_iterations`.
    """
    if not nest.is_nested(loop_vars):
        raise TypeError(f"loop_vars must be a list or a tuple, not {loop_vars!r}")
    if not nest.flatten(loop_vars):
        raise ValueError("tf.while_loop needs at least one loop variable")
    for role, function in (("cond", cond), ("body", body)):
        if not callable(function):
            raise TypeError(f"{role} must be callable, not {function!r}")
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be positive, not {parallel_iterations}")
    step = _checked_body(body)
    invariants = _given_invariants(loop_vars, shape_invariants)

    with name_scope(name, "while", nest.flatten(loop_vars)):
        if maximum_iterations is None:
            results = _Loop(loop_vars, invariants).build(cond, step, parallel_iterations, back_prop)
            is_single = len(nest.flatten(results)) == 1 and not return_same_structure
            return results[0] if is_single else results
        limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
        if limit.shape.rank not in (0, None):
            raise ValueError(f"maximum_iterations must be a scalar, but has shape {limit.shape}")
        counter = constant(0, limit.dtype.base_dtype, name="iteration_counter")
        _, results = _Loop([counter, loop_vars], [None, *invariants]).build(
            lambda count, variables: raw.LogicalAnd(count < limit, cond(*variables)),
            lambda count, variables: [count + 1, step(*variables)],
            parallel_iterations,
            back_prop,
        )
        return results[0] if len(results) == 1 else results
