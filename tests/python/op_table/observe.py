"""Builds and runs a row on either implementation, and notes what happened as plain data."""

import numpy as np

from op_table import store

# What the placeholders say of their shapes.
MODES = {
    "known shapes": lambda shape: shape,
    "unknown sizes": lambda shape: [None] * len(shape),
    "unknown rank": lambda shape: None,
}


def observe(tf, row, function=None, settings=None):
    """Returns {mode: observation} for `function`, which is the row's own by default.

    An observation holds "nodes", "dtypes" and "shapes" if the graph could be built, and "results":
    the outputs, then the gradients of each order, as far as they got. An "error" says what stopped
    them. `settings` are {name: context manager factory}; "reruns" has the results under each.
    """
    return {
        mode: _Trial(tf, row, mode).observe(function or row.function, settings or {})
        for mode in MODES
    }


def plain_attr(tf, kind, value):
    if kind.startswith("list("):
        return [plain_attr(tf, kind[5:-1], item) for item in value]
    if kind == "type":
        return tf.as_dtype(value).name
    if kind == "shape":
        return _dims(tf.TensorShape(value))
    if kind == "string":
        return value.decode("latin-1")
    if kind == "float":
        return repr(float(np.float32(value)))
    return value


def _dims(shape):
    return None if shape.ndims is None else shape.as_list()


def _array(value):
    return np.array(value, object) if isinstance(value, bytes) else np.asarray(value)


def _describe(tf, op):
    node = {
        "type": op.type,
        "inputs": [tensor.name for tensor in op.inputs],
        "control inputs": sorted(other.name for other in op.control_inputs),
    }
    if op.type == "Const":
        node["value"] = _array(tf.get_static_value(op.outputs[0]))
        return node
    for attr in store.load(store.OP_DEFS).get(op.type, {"attrs": []})["attrs"]:
        # A PyFunc's token counts the functions of the whole process.
        if attr["kind"] != "tensor" and attr["name"] != "token":
            node["attr " + attr["name"]] = plain_attr(tf, attr["kind"], op.get_attr(attr["name"]))
    return node


def _flatten(tf, value):
    if isinstance(value, tf.IndexedSlices):
        value = [value.values, value.indices, value.dense_shape]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in _flatten(tf, item)]
    return [] if value is None else [value]


class _Trial:
    """One graph for one row."""

    def __init__(self, tf, row, mode):
        self.tf = tf
        self.row = row
        self.mode = mode
        self.feeds = {}
        self.stage = "build"
        self.generator = row.generator("gradients")

    def observe(self, function, settings):
        seen = {"results": [], "reruns": {name: [] for name in settings}}
        with self.tf.Graph().as_default() as graph:
            inputs = [self._input(array, i) for i, array in enumerate(self.row.arrays())]
            try:
                outputs = _flatten(self.tf, function(self.tf, *inputs))
            except Exception as error:
                return self._failed(seen, error)
            seen["nodes"] = {op.name: _describe(self.tf, op) for op in graph.get_operations()}
            seen["dtypes"] = [output.dtype.name for output in outputs]
            seen["shapes"] = [_dims(output.shape) for output in outputs]
            try:
                for order in range(self.row.gradients + 1):
                    if order > 0:
                        outputs = self._gradients(outputs, seen["results"][-1], order)
                    if not outputs:
                        break
                    self.stage = "run"
                    seen["results"].append(self._run(graph, outputs, order))
                    for name, setting in settings.items():
                        with setting():
                            seen["reruns"][name].append(self._run(graph, outputs, order))
            except Exception as error:
                return self._failed(seen, error)
        return seen

    def _failed(self, seen, error):
        return dict(seen, error=[type(error).__name__, self.stage], exception=error)

    def _input(self, array, position):
        dtype = self.tf.string if array.dtype.kind in "OSU" else self.tf.as_dtype(array.dtype)
        placeholder = self.tf.placeholder(dtype, MODES[self.mode](array.shape), f"input_{position}")
        self.feeds[placeholder] = array
        return placeholder

    def _gradients(self, outputs, values, order):
        """With respect to all that is fed so far, so the first order's weights count too."""
        self.stage = "build"
        self.sources = [x for x in self.feeds if x.dtype.is_floating]
        ys, weights = [], []
        for i, y in enumerate(outputs):
            if y is None or not y.dtype.is_floating:
                continue
            value = values[i]["dense"] if order > 1 else values[i]
            weight = self.tf.placeholder(y.dtype.base_dtype, MODES[self.mode](value.shape))
            self.feeds[weight] = self.generator.uniform(-1, 1, value.shape).astype(value.dtype)
            ys.append(self.tf.convert_to_tensor(y))
            weights.append(weight)
        return self.tf.gradients(ys, self.sources, weights) if ys and self.sources else []

    def _run(self, graph, outputs, order):
        """In a new session, where variables and random numbers start afresh."""
        variables = graph.get_collection("variables") + graph.get_collection("local_variables")
        with self.tf.Session(graph=graph) as session:
            for variable in variables:
                session.run(variable.initializer, self.feeds)
            session.run(graph.get_collection("table_initializer"))
            values = session.run([_flatten(self.tf, output) for output in outputs], self.feeds)
        if order == 0:
            return [_array(parts[0]) for parts in values]
        return [_gradient(parts, self.feeds[self.sources[i]]) for i, parts in enumerate(values)]


def _gradient(parts, source):
    if len(parts) == 1:
        return {"form": "Tensor", "dense": np.asarray(parts[0])}
    dense = np.zeros_like(source)
    if not parts:
        return {"form": "None", "dense": dense}
    if len(parts) == 3 and tuple(parts[2]) != source.shape:
        raise AssertionError(f"dense_shape is {parts[2]} for an input of shape {source.shape}")
    np.add.at(dense, parts[1], parts[0])
    return {"form": "IndexedSlices", "dense": dense}
