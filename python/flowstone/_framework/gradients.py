"""Symbolic derivatives, and gradient rules that users write in Python."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from flowstone import _engine
from flowstone._framework import control_flow, dtypes
from flowstone._framework.convert import convert_to_tensor, convert_to_tensor_or_indexed_slices
from flowstone._framework.graph import Graph, get_default_graph
from flowstone._framework.indexed_slices import IndexedSlices
from flowstone._framework.operation import Operation
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops.keywords import as_list

if TYPE_CHECKING:
    from flowstone._engine import Endpoint, FlowContext, Gradient

__all__ = [
    "AggregationMethod",
    "NoGradient",
    "NotDifferentiable",
    "RegisterGradient",
    "UnconnectedGradients",
    "gradients",
    "hessians",
    "no_gradient",
]

_OVERRIDE_ATTR = "_gradient_op_type"

_rules: dict[str, Callable[..., Any] | None] = {}


class AggregationMethod:
    """Ways to sum a tensor's gradients. They differ only in memory use, which plans decide."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    """What `gradients` gives for an x that the ys do not depend on."""

    NONE = "none"
    ZERO = "zero"


def _register(op_type: str, rule: Callable[..., Any] | None) -> None:
    if op_type in _rules:
        raise KeyError(f"A gradient is already registered under the name '{op_type}'")
    _rules[op_type] = rule


class RegisterGradient:
    """Decorates `rule(op, *gradients of outputs)`, which returns the gradients of the inputs."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, not {op_type!r}")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        _register(self._op_type, f)
        return f


def NoGradient(op_type: str) -> None:
    """Declares that no gradient flows through ops of this type."""
    if not isinstance(op_type, str):
        raise TypeError(f"op_type must be a string, not {op_type!r}")
    _register(op_type, None)


NotDifferentiable = no_gradient = NoGradient


def _endpoint(graph: Graph, value: Any) -> Endpoint:
    tensor: Tensor = graph.as_graph_element(convert_to_tensor(value))
    return tensor._endpoint


def _to_engine(graph: Graph, gradient: Any) -> Gradient:
    if gradient is None:
        return None
    if not isinstance(gradient, IndexedSlices):
        return _endpoint(graph, gradient), None, None
    values, indices, shape = gradient._components
    dense_shape = None if shape is None else _endpoint(graph, shape)
    return _endpoint(graph, values), _endpoint(graph, indices), dense_shape


def _from_engine(graph: Graph, gradient: Gradient) -> Any:
    if gradient is None:
        return None
    values, indices, shape = (part and graph._tensor(part) for part in gradient)
    return values if indices is None else IndexedSlices(values, indices, shape)


def _zeros_like(value: Any) -> Any:
    import flowstone as tf

    return tf.zeros_like(value)


def _has_python_rule(graph: Graph, node_id: int) -> bool:
    node = graph._engine_graph.node(node_id)
    return node.type in _rules or _OVERRIDE_ATTR in node.attr_names()


def _borrowed_rule(op_type: str, op: Operation, *of_outputs: Any) -> list[Any]:
    """Applies the engine's rule for `op_type` to `op`, by differentiating a stand-in for it."""
    graph, signature = op.graph, _engine.find_op(op_type)
    if signature is None:
        raise LookupError(f"No gradient is registered as '{op_type}', which '{op.name}' asks for")
    if op_type == "Identity":
        return list(of_outputs)
    shared_attrs = {spec.name for spec in signature.attrs} & set(op._node.attr_names())
    with graph._state.changed(gradient_overrides={}):
        # Copies keep the inputs' gradients apart where one input repeats or feeds another.
        inputs = [control_flow.with_dependencies([], tensor) for tensor in op.inputs]
        stand_in = graph._add_node(
            op_type,
            graph.unique_name(op_type),
            [tensor._endpoint for tensor in inputs],
            {name: op._node.attr(name)[2] for name in shared_attrs},
        )
        outputs = graph._operation(stand_in.id).outputs
        results = gradients(outputs, inputs, of_outputs, stop_gradients=inputs)
    # A rule that reads its op's results is to see those of the real op.
    for output, real in zip(outputs, op.outputs, strict=False):
        for consumer in output.consumers():
            # In a loop's gradient, this fetches the value of the matching forward iteration.
            captured = graph._tensor(graph._engine_graph.capture(real._endpoint, graph._site()))
            for position, tensor in enumerate(consumer.inputs):
                if tensor is output:
                    consumer._update_input(position, captured)
    return results


def _apply_python_rule(
    graph: Graph, node_id: int, of_outputs: list[Gradient], scope: str, context: FlowContext | None
) -> list[Gradient]:
    op = graph._operation(node_id)
    name = op.type
    if _OVERRIDE_ATTR in op._node.attr_names():
        name = op.get_attr(_OVERRIDE_ATTR).decode()
    rule: Callable[..., Any] | None = graph._custom_gradients.get(name) or _rules.get(
        name, functools.partial(_borrowed_rule, name)
    )
    if rule is None:
        return [None] * len(op.inputs)
    with graph._state.changed(scope=scope, context=context):
        incoming = [
            _zeros_like(output)
            if gradient is None and output.dtype.is_floating
            else _from_engine(graph, gradient)
            for output, gradient in zip(op.outputs, of_outputs, strict=True)
        ]
        results = as_list(rule(op, *incoming))
        if len(results) != len(op.inputs):
            raise ValueError(
                f"The gradient '{name}' returned {len(results)} values for '{op.name}', "
                f"which has {len(op.inputs)} inputs"
            )
        for result, tensor in zip(results, op.inputs, strict=True):
            is_dense = isinstance(result, Tensor) and tensor.dtype != dtypes.resource
            if is_dense and not result.shape.is_compatible_with(tensor.shape):
                raise ValueError(f"The gradient '{name}' returned {result!r} for {tensor!r}")
        return [_to_engine(graph, result) for result in results]


def _source(x: Any) -> Tensor:
    """The tensor that all reads of `x` come from."""
    if getattr(x, "handle", None) is not None:
        x = x.handle
    return convert_to_tensor(x, name="x", as_ref=True)


def _weight_of(y: Tensor, grad_y: Any) -> Any:
    if grad_y is None:
        return None
    weight = convert_to_tensor_or_indexed_slices(grad_y, name="grad_ys")
    if weight.dtype.base_dtype != y.dtype.base_dtype:
        raise TypeError(f"The grad_y for {y!r} has the dtype {weight.dtype.name}")
    return weight


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """For each x, the derivative of the sum of `ys`, each weighted by its `grad_ys`.

    A result is a Tensor, an IndexedSlices, or None where no y depends on x. `stop_gradients` are
    treated as constants. `gate_gradients` matters only to TensorFlow, should it run the graph.
    """
    fill_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(f"Invalid aggregation_method {aggregation_method!r}")
    ys, xs = as_list(ys), as_list(xs)
    stops = [] if stop_gradients is None else as_list(stop_gradients)
    weights = [None] * len(ys) if grad_ys is None else as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"Passed {len(weights)} grad_ys for {len(ys)} ys")
    with name_scope(name, "gradients", ys + xs + stops + weights):
        graph = get_default_graph()
        graph._check_not_finalized()
        ys = [convert_to_tensor(y, name="y") for y in ys]
        weights = list(map(_weight_of, ys, weights))
        first_new_node = graph.version
        found = graph._engine_graph.gradients(
            [_endpoint(graph, y) for y in ys],
            [_endpoint(graph, _source(x)) for x in xs],
            [_to_engine(graph, weight) for weight in weights],
            [_endpoint(graph, _source(stop)) for stop in stops],
            graph._site(),
            bool(colocate_gradients_with_ops),
            bool(gate_gradients),
            functools.partial(_has_python_rule, graph),
            functools.partial(_apply_python_rule, graph),
        )
        if graph._state.outer_devices or graph._state.colocated:
            for node_id in range(first_new_node, graph.version):
                graph._state.place(graph._operation(node_id))
        return [
            _zeros_like(x) if gradient is None and fill_zeros else _from_engine(graph, gradient)
            for x, gradient in zip(xs, found, strict=True)
        ]


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """For each x, the second derivatives of the sum of `ys`, in a tensor shaped as x twice over."""
    differentiate = functools.partial(
        gradients,
        name=name,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
    )
    xs = as_list(xs)
    return [
        _hessian(x, slope, differentiate)
        for x, slope in zip(xs, differentiate(ys, xs), strict=True)
    ]


def _hessian(x: Any, slope: Any, differentiate: Callable[..., list[Any]]) -> Tensor:
    import flowstone as tf

    if slope is None:
        raise ValueError(f"The ys do not depend on {x!r}, so there is no Hessian for it")
    size, shape, slope = tf.size(x), tf.shape(x), tf.reshape(slope, [-1])

    def add_row(i: Tensor, rows: Any) -> tuple[Tensor, Any]:
        weights = tf.one_hot(i, size, dtype=slope.dtype)
        (row,) = differentiate(slope, x, weights, unconnected_gradients="zero")
        return i + 1, rows.write(i, tf.convert_to_tensor(row))

    start = tf.TensorArray(slope.dtype, size, element_shape=x.shape)
    _, rows = tf.while_loop(lambda i, _: i < size, add_row, [0, start])
    result: Tensor = tf.reshape(rows.stack(), tf.concat([shape, shape], 0))
    result.set_shape(x.shape.concatenate(x.shape))
    return result
