import signal

import pytest

import flowstone as tf

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_default_graph():
    tf.reset_default_graph()


@pytest.fixture
def session():
    """The default session, on a default graph of its own."""
    with tf.Graph().as_default(), tf.Session() as opened:
        yield opened
