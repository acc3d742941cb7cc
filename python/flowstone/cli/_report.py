"""The facts that `inspect` shows, as JSON's types."""

import collections
import math
from typing import Any

import flowstone as tf
from flowstone import _messages, errors
from flowstone.cli import _graphs
from flowstone.cli._sources import Source, records

Report = dict[str, Any]


def describe(source: Source) -> Report:
    report: Report = {"path": source.path, "format": source.format}
    if source.format in ("events", "records"):
        return report | (_events if source.format == "events" else _records)(source)
    if source.state is not None:
        paths = list(source.state.all_model_checkpoint_paths)
        report["state"] = {"latest": source.state.model_checkpoint_path, "all": paths}
    report["checkpoint"] = source.checkpoint
    report["variables"] = variables = _variables(source)
    shapes = (variable["shape"] for variable in variables.values())
    report["values"] = sum(math.prod(s) for s in shapes if s is not None and None not in s)
    report["graphs"] = [_graph(meta_graph) for meta_graph in source.meta_graphs]
    return report


def _shape(proto: Any) -> list[int | None] | None:
    return None if proto.unknown_rank else [d.size if d.size >= 0 else None for d in proto.dim]


def _dtype(number: int) -> str:
    try:
        return str(tf.as_dtype(number).base_dtype.name)
    except TypeError:
        return f"dtype {number}"


def _variables(source: Source) -> Report:
    if source.checkpoint is not None:
        reader = tf.train.NewCheckpointReader(source.checkpoint)
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        return {name: {"dtype": dtypes[name].name, "shape": shapes[name]} for name in shapes}
    return {
        node.name: {
            "dtype": _dtype(node.attr["dtype"].type),
            "shape": _shape(node.attr["shape"].shape) if "shape" in node.attr else None,
        }
        for meta_graph in source.meta_graphs
        for node in meta_graph.graph_def.node
        if node.op in _graphs.VARIABLE_OPS and "dtype" in node.attr
    }


def _tensor(graph: Any, name: str, info: Any = None) -> Report:
    name = name if ":" in name else f"{name}:0"
    if info is not None:
        return {"tensor": name, "dtype": _dtype(info.dtype), "shape": _shape(info.tensor_shape)}
    try:
        tensor = graph.get_tensor_by_name(name)
        shape = None if tensor.shape.rank is None else tensor.shape.as_list()
        return {"tensor": name, "dtype": tensor.dtype.base_dtype.name, "shape": shape}
    except (KeyError, TypeError, ValueError):  # the graph or this op could not be imported
        return {"tensor": name, "dtype": None, "shape": None}


def _signature(graph: Any, signature: Any) -> Report:
    def side(infos: Any) -> Report:
        names = _graphs.tensor_names(infos)
        return {key: _tensor(graph, name, infos.get(key)) for key, name in names.items()}

    inputs, outputs = side(signature.inputs), side(signature.outputs)
    return {"method": signature.method_name, "inputs": inputs, "outputs": outputs}


def _graph(meta_graph: Any) -> Report:
    graph_def, problem = meta_graph.graph_def, None
    with tf.Graph().as_default() as graph:
        known_ops = meta_graph.meta_info_def.stripped_op_list
        try:
            tf.import_graph_def(graph_def, name="", producer_op_list=known_ops)
        except (TypeError, ValueError, errors.OpError) as error:
            problem = str(error)
    counts = collections.Counter(node.op for node in _graphs.all_nodes(graph_def))
    signatures = _graphs.signatures(meta_graph)
    return {
        "tags": list(meta_graph.meta_info_def.tags),
        "tensorflow_version": meta_graph.meta_info_def.tensorflow_version or None,
        "nodes": len(graph_def.node),
        "functions": len(graph_def.library.function),
        "signatures": {name: _signature(graph, value) for name, value in signatures.items()},
        "inputs": [_tensor(graph, name) for name in _graphs.likely_inputs(meta_graph)],
        "outputs": [_tensor(graph, name) for name in _graphs.likely_outputs(meta_graph)],
        "ops": dict(counts.most_common()),
        "unsupported_ops": None if problem else graph._engine_graph.unknown_ops(),
        "import_error": problem,
    }


def _events(source: Source) -> Report:
    kinds: collections.Counter[str] = collections.Counter()
    tags: Report = {}
    for record in records(source.path, source.compression):
        event = _messages.Event.FromString(record)
        kinds[event.WhichOneof("what") or "empty"] += 1
        for value in event.summary.value:
            first = {"kind": value.WhichOneof("value"), "count": 0, "first_step": event.step}
            tag = tags.setdefault(value.tag or value.node_name, first)
            tag.update(count=tag["count"] + 1, last_step=event.step)
    return {"records": kinds.total(), "events": dict(kinds), "tags": tags}


def _feature(feature: Any) -> Report:
    kind = feature.WhichOneof("kind")
    count = len(getattr(feature, kind).value) if kind else 0
    return {"kind": kind and kind.removesuffix("_list"), "values": count}


def _features(record: bytes) -> Report:
    """An Example reads as a SequenceExample without lists. Other records have no features."""
    from google.protobuf.message import DecodeError

    try:
        example = _messages.SequenceExample.FromString(record)
    except DecodeError:
        return {}
    features = {key: _feature(value) for key, value in sorted(example.context.feature.items())}
    for key, steps in sorted(example.feature_lists.feature_list.items()):
        first = steps.feature[0] if steps.feature else _messages.Feature()
        features[key] = _feature(first) | {"steps": len(steps.feature)}
    return features


def _records(source: Source) -> Report:
    count, size, features = 0, 0, {}
    for record in records(source.path, source.compression):
        if count == 0:
            features = _features(record)
        count, size = count + 1, size + len(record)
    compression = source.compression or None
    return {"compression": compression, "records": count, "bytes": size, "features": features}
