"""Every row of the op table on the GPU, against the same answers and tolerances as on the CPU."""

import contextlib

import pytest

import flowstone as tf
from flowstone import _engine
from op_table import store
from op_table.compare import assert_agrees, assert_identical, assert_results, recorded_results
from op_table.observe import observe
from test_op_table import ROWS, plain_plans

# A row that applies one of these to a fed matrix of floats must give the GPU work.
COMPUTED_THERE = {
    *("Add", "ArgMax", "AvgPool", "BatchMatMulV2", "BiasAdd", "Conv2D", "Cumsum", "Exp"),
    *("FusedBatchNorm", "GatherV2", "Log", "LogSoftmax", "MatMul", "MaxPool", "Mul", "RealDiv"),
    *("Relu", "ResizeBilinear", "Sigmoid", "Softmax", "Sub", "Sum", "Tanh", "TopKV2"),
    *("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"),
}


def must_launch(row, seen):
    arrays = row.arrays()
    if "error" in seen or not arrays or not seen["results"]:
        return False
    if all(result.dtype == object for result in seen["results"][0]):
        return False
    if arrays[0].dtype != "float32" or arrays[0].ndim < 2:
        return False
    return all(array.size > 0 for array in arrays + seen["results"][0]) and any(
        node["type"] in COMPUTED_THERE and "input_0:0" in node["inputs"]
        for node in seen["nodes"].values()
    )


@pytest.mark.parametrize(("family", "row"), ROWS)
def test_row(family, row, capfd):
    launches = _engine.gpu_counters(0)["launches"]
    # Work that comes again is captured and replayed as a CUDA graph.
    observed = observe(tf, row, settings={"again": contextlib.nullcontext, "plain": plain_plans})
    recorded = store.load(family)[row.name]
    assert_agrees(observed, recorded)
    for mode, seen in observed.items():
        reruns = seen["reruns"]
        for name, results in reruns.items():
            assert len(results) == len(seen["results"]), f"{mode}, {name}: {seen['exception']}"
        assert_results(reruns["again"], seen["results"], f"{mode}, again", assert_identical)
        # Not the same bits: constants are folded on the CPU, whose exp is not the GPU's.
        assert_results(reruns["plain"], recorded_results(recorded, mode), f"{mode}, plain plan")
    if must_launch(row, observed["known shapes"]):
        assert _engine.gpu_counters(0)["launches"] > launches, "nothing ran on the GPU"
    # The back end survives a spoiled capture, but must not cause one. It does probe algorithms.
    refusals = [line for line in capfd.readouterr().err.splitlines() if "CUDA double:" in line]
    assert [line for line in refusals if "does not support" not in line] == []
