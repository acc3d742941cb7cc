"""Records the answers of real TensorFlow 1.14: `python record.py [family ...]`.

Run it with a Python that has that version. Without arguments it records all, op definitions too.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from op_table import store
from op_table.observe import MODES, observe, plain_attr
from op_table.row import Raises, families, rows_of

FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}


def describe_attr(attr):
    described = {"name": attr.name, "kind": attr.type}
    is_list = attr.type.startswith("list(")
    field = FIELDS.get(attr.type[5:-1] if is_list else attr.type)
    if field and attr.HasField("default_value"):
        value = getattr(attr.default_value.list if is_list else attr.default_value, field)
        described["default"] = plain_attr(tf, attr.type, value)
    return described


def describe_op(op):
    return {
        "arguments": [argument.name for argument in op.input_arg],
        "results": [result.name for result in op.output_arg],
        "attrs": [describe_attr(attr) for attr in op.attr],
    }


def answer(row):
    if isinstance(row.reference, Raises):
        return {mode: {"error": list(row.reference), "results": []} for mode in MODES}
    observations = observe(tf, row, row.reference)
    for mode, seen in observations.items():
        del seen["reruns"]
        error = seen.pop("exception", None)
        # Shown so that a slip in a row is not taken for an answer.
        if error is not None and mode == "known shapes":
            what = f"gradient {len(seen['results'])}" if seen["results"] else "forward"
            print(f"  {row.name} ({what}): {seen['error']} {str(error).splitlines()[0][:90]}")
        if row.reference or mode == "unknown rank":
            seen.pop("nodes", None)
    # Values are kept once: another mode has its own only where it got further.
    shared = len(observations["known shapes"]["results"])
    for mode in list(MODES)[1:]:
        results = observations[mode]["results"]
        results[:shared] = [None] * len(results[:shared])
    return observations


def main(names):
    if not tf.__version__.startswith("1.14.") or "flowstone" in sys.modules:
        sys.exit("The answers must come from TensorFlow 1.14.")
    tf.logging.set_verbosity(tf.logging.ERROR)
    for name in names or [store.OP_DEFS, *families()]:
        if name == store.OP_DEFS:
            ops = op_def_registry.get_registered_ops()
            answers = {op.name: describe_op(op) for op in ops.values()}
        else:
            answers = {row.name: answer(row) for row in rows_of(name)}
        store.save(name, answers)
        print(f"{name}: {len(answers)} answers")


if __name__ == "__main__":
    main(sys.argv[1:])
