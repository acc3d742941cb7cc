import signal

import pytest

import flowstone as tf

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_default_graph():
    tf.reset_default_graph()
