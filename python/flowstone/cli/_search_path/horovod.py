"""For a worker that imports Horovod before TensorFlow. See tensorflow.py."""

import importlib

importlib.import_module("tensorflow")
__path__: list[str] = []
