"""Writing an estimator's prediction graph as a SavedModel."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import flowstone as tf
from flowstone import _engine
from flowstone._meta_graph.files import sync_folder


def _signatures(receiver: Any, outputs: Mapping[str, Any]) -> dict[str, Any]:
    inputs = {"": receiver.receiver_tensors}
    for name, tensors in (receiver.receiver_tensors_alternatives or {}).items():
        inputs[f"{name}:"] = tensors
    signatures = {}
    for prefix, tensors in inputs.items():
        for key, output in outputs.items():
            try:
                signatures[prefix + key] = output.as_signature_def(tensors)
            except ValueError as reason:
                tf.logging.warning("The signature '%s' is left out: %s", prefix + key, reason)
    return signatures


def _unused_folder(base: str) -> str:
    """Servers take the highest number for the newest version."""
    taken = [int(name) for name in os.listdir(base) if name.isdecimal()]
    return os.path.join(base, str(max(int(time.time()), max(taken, default=0) + 1)))


def write_saved_model(
    sess: Any,
    checkpoint: str,
    receiver: Any,
    spec: Any,
    base: str,
    assets_extra: Mapping[str, Any] | None,
    as_text: bool,
    strip_default_attrs: bool,
) -> bytes:
    """The model appears under `base` whole or not at all."""
    saver = spec.scaffold.saver or tf.train.Saver(sharded=True)
    saver.restore(sess, checkpoint)
    main_op = spec.scaffold.local_init_op
    os.makedirs(base, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="temp-", dir=base) as scratch:
        draft = os.path.join(scratch, "model")
        builder = tf.saved_model.builder.SavedModelBuilder(draft)
        builder.add_meta_graph_and_variables(
            sess,
            [tf.saved_model.SERVING],
            _signatures(receiver, spec.export_outputs),
            tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
            main_op=spec.scaffold.default_local_init_op() if main_op is None else main_op,
            strip_default_attrs=strip_default_attrs,
            saver=saver,
        )
        builder.save(as_text)
        for name, source in (assets_extra or {}).items():
            target = os.path.join(draft, "assets.extra", os.fsdecode(name))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copyfile(source, target)
        sync_folder(draft)
        folder = _unused_folder(base)
        os.rename(draft, folder)
    _engine.sync_path(os.fsencode(base))
    return os.fsencode(folder)
