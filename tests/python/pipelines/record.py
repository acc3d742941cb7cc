"""Run with TensorFlow 1.14 to store its answers for the pipelines."""

import json
import sys
from pathlib import Path

import tensorflow as tf

sys.path.insert(0, str(Path(__file__).parents[1]))
from pipelines.cases import cases
from pipelines.observe import ANSWERS, observe

lines = [f"{json.dumps(name)}: {json.dumps(observe(tf, case))}" for name, case in cases(tf).items()]
ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
