"""The tests of this folder run on a GPU or on the test double, and need FLOWSTONE_CUDA=1."""

import os

import pytest

import flowstone as tf


@pytest.fixture(autouse=True)
def needs_gpu():
    if os.environ.get("FLOWSTONE_CUDA") != "1":
        pytest.skip("needs FLOWSTONE_CUDA=1, and a GPU or the test double")
    assert tf.test.is_gpu_available(), "FLOWSTONE_CUDA=1, but no GPU is usable"


@pytest.fixture
def double():
    """For a test that needs what only the double has, such as failures on request."""
    if "CUDA_DOUBLE" not in os.environ:
        pytest.skip("needs the test double")


def pytest_collection_modifyitems(items):
    # The op table fills the process's cache of CUDA graphs, after which a new step waits thousands
    # of batches for a place. So the tests that count replays go first.
    tables = {"test_gpu_op_table.py", "test_gpu_resident_inputs.py"}
    items.sort(key=lambda item: item.path.name in tables)
