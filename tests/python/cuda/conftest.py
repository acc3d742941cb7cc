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
