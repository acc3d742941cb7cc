"""Answers on disk: gzipped JSON, the same bytes for the same answers."""

import base64
import functools
import gzip
import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "answers"
OP_DEFS = "op_defs"


def _encode(array):
    if array.dtype == object:
        data = [item.decode("latin-1") for item in array.flat]
    else:
        data = base64.b64encode(array.tobytes()).decode()
    return {"array": array.dtype.name, "shape": array.shape, "data": data}


def _decode(entry):
    if entry.keys() != {"array", "shape", "data"}:
        return entry
    if entry["array"] == "object":
        flat = np.array([item.encode("latin-1") for item in entry["data"]], object)
    else:
        flat = np.frombuffer(base64.b64decode(entry["data"]), entry["array"])
    return flat.reshape(entry["shape"])


def save(name, answers):
    text = json.dumps(answers, default=_encode, sort_keys=True, separators=(",", ":"))
    with gzip.GzipFile(str(FOLDER / f"{name}.json.gz"), "wb", mtime=0) as file:
        file.write(text.encode())


@functools.lru_cache(maxsize=None)
def load(name):
    text = gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes())
    return json.loads(text, object_hook=_decode)
