"""What can be told of a graph without running it."""

import collections
import re
from collections.abc import Iterator
from typing import Any

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_INPUT_OPS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
# Neither these nor what follows from them is a model's result.
_BOOKKEEPING = re.compile(
    r"NoOp|Assert|Save\w*|Restore\w*|\w*Summary\w*|\w*Assign\w*|\w*Apply\w+|\w*Queue(Close|Size)\w*"
    r"|\w*Enqueue\w*|\w*Initializ\w+|Sharded\w+|LookupTableImport\w*|StackPush\w*"
    r"|MakeIterator|IteratorToStringHandle"
)
_BOOKKEEPING_SCOPE = re.compile(r"(^|/)(gradients|save|report_uninitialized_\w+)(_\d+)?/")
_SHAPE_OPS = ("Shape", "Rank", "Size")
_NEVER_RESULTS = (*VARIABLE_OPS, *_INPUT_OPS, *_SHAPE_OPS, "Const", "Exit", "Switch")


def node_name(endpoint: str) -> str:
    return endpoint.lstrip("^").partition(":")[0]


def all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def likely_inputs(meta_graph: Any) -> list[str]:
    return [
        node.name
        for node in meta_graph.graph_def.node
        if node.op in _INPUT_OPS
        and not _BOOKKEEPING_SCOPE.search(node.name)
        and node.name != node_name(meta_graph.saver_def.filename_tensor_name)
    ]


def likely_outputs(meta_graph: Any) -> list[str]:
    """The last nodes that follow from the inputs, once training and saving are set aside."""
    nodes = meta_graph.graph_def.node
    consumers = collections.defaultdict(list)
    for node in nodes:
        for endpoint in node.input:
            if not endpoint.startswith("^"):
                consumers[node_name(endpoint)].append(node.name)

    def downstream(names: list[str], barred: set[str]) -> set[str]:
        reached = set(names)
        while names:
            fresh = set(consumers[names.pop()]) - reached - barred
            reached |= fresh
            names += fresh
        return reached

    aside = downstream(
        [
            n.name
            for n in nodes
            if _BOOKKEEPING.fullmatch(n.op) or _BOOKKEEPING_SCOPE.search(n.name)
        ],
        set(),
    )
    ends = [
        node.name
        for node in nodes
        if node.name not in aside
        and node.op not in _NEVER_RESULTS
        and not re.search(r"/(switch_[tf]|pred_id|read|ReadVariableOp)$", node.name)
        and aside.issuperset(consumers[node.name])
    ]
    fed = downstream(likely_inputs(meta_graph), {n.name for n in nodes if n.op in _SHAPE_OPS})
    return [name for name in ends if name in fed] or ends


def signatures(meta_graph: Any) -> dict[str, Any]:
    stored = sorted(meta_graph.signature_def.items())
    return {name: value for name, value in stored if not name.startswith("__saved_model_")}


def tensor_names(infos: Any) -> dict[str, str]:
    """One side of a signature, with a key for each part of a sparse or composite tensor."""
    names = {}
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                names[f"{key}/{part}"] = getattr(info.coo_sparse, f"{part}_tensor_name")
        elif info.HasField("composite_tensor"):
            for i, component in enumerate(info.composite_tensor.components):
                names[f"{key}/{i}"] = component.name
        else:
            names[key] = info.name
    return names
