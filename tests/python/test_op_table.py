"""Every row of the op table, and every op's signature, against TensorFlow 1.14's answers."""

import contextlib
import functools
import os

import pytest

import flowstone as tf
from flowstone import _engine
from op_table import store
from op_table.compare import assert_agrees, assert_identical, assert_results, recorded_results
from op_table.observe import observe, plain_attr
from op_table.row import families, rows_of


@contextlib.contextmanager
def plain_plans():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "FLOWSTONE_OPTIMIZE", "0")
        yield


@contextlib.contextmanager
def simd_target(name):
    _engine.use_simd_target(name)
    try:
        yield
    finally:
        _engine.use_simd_target(None)


# The best target is the one that runs by default.
TARGETS = {name: functools.partial(simd_target, name) for name in _engine.simd_targets()[1:]}
ROWS = [
    pytest.param(family, row, id=f"{family}:{row.name}")
    for family in families()
    for row in rows_of(family)
]


@pytest.mark.parametrize(("family", "row"), ROWS)
def test_row(family, row):
    recorded = store.load(family).get(row.name)
    assert recorded, f"no answer yet: run op_table/record.py {family} with TensorFlow 1.14"
    observed = observe(tf, row, settings={"plain": plain_plans, **TARGETS})
    assert_agrees(observed, recorded)
    for mode, seen in observed.items():
        reruns = seen["reruns"]
        for name, results in reruns.items():
            assert len(results) == len(seen["results"]), f"{mode}, {name}: {seen['exception']}"
        assert_results(reruns["plain"], seen["results"], f"{mode}, plain plan", assert_identical)
        for name in TARGETS:
            assert_results(reruns[name], recorded_results(recorded, mode), f"{mode}, {name}")


def describe_attr(attr):
    kind = f"list({attr.kind})" if attr.is_list else attr.kind
    described = {"name": attr.name, "kind": kind}
    if attr.has_default and attr.kind != "tensor":
        described["default"] = plain_attr(tf, kind, attr.default)
    return described


@pytest.mark.parametrize("name", sorted(store.load(store.OP_DEFS).keys() & _engine.op_names()))
def test_signature(name):
    op, recorded = _engine.find_op(name), store.load(store.OP_DEFS)[name]
    assert [argument.name for argument in op.arguments] == recorded["arguments"]
    assert [result.name for result in op.results] == recorded["results"]
    ours = {attr.name: describe_attr(attr) for attr in op.attrs}
    assert [ours.pop(attr["name"], None) for attr in recorded["attrs"]] == recorded["attrs"]
    # Attrs from later versions are welcome, as long as a graph from 1.14 can do without them.
    assert [attr for attr in ours.values() if "default" not in attr] == []
