"""Checks that real TensorFlow restores, trains on and serves what flowstone writes."""

import argparse
import os
import subprocess
import sys
import tempfile

import exchange
from models import MODELS

import flowstone as tf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", help="interpreters that have TensorFlow")
    pythons = parser.parse_args().pythons
    if not pythons:
        parser.error("no TensorFlow to check against: run `make peers`, or set TF1 or TF2")
    environment = dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", PYTHONWARNINGS="ignore")
    with tempfile.TemporaryDirectory() as root:
        for model in MODELS:
            exchange.write(tf, model, os.path.join(root, model.__name__))
        commands = [[python, exchange.__file__, root] for python in pythons]
        return any([subprocess.call(command, env=environment) for command in commands])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
