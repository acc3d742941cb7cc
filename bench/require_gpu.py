"""Names the GPU that flowstone uses, or fails with the reason why there is none."""

import sys

from flowstone import _engine

if _engine.gpu_count() == 0:
    sys.exit(f"No GPU is usable: {_engine.why_no_gpu()}")
print("GPU 0 is", _engine.gpu_info(0)["name"])
