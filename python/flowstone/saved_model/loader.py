"""Loading a SavedModel into a session."""

import os
from collections.abc import Iterable
from typing import Any

import flowstone as tf
from flowstone import _messages
from flowstone._meta_graph.files import read_message
from flowstone._meta_graph.importing import import_meta_graph, scope_for
from flowstone._meta_graph.names import with_scope
from flowstone.saved_model import constants

__all__ = ["contains_saved_model", "load", "maybe_saved_model_directory"]

# TensorFlow 2 names its init op as the output of a signature, both under this key.
_INIT_SIGNATURE = "__saved_model_init_op"
_FILENAMES = (constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT)


def _model_file(export_dir: Any) -> str | None:
    paths = (os.path.join(os.fsdecode(export_dir), name) for name in _FILENAMES)
    return next(filter(tf.io.gfile.exists, paths), None)


def maybe_saved_model_directory(export_dir: Any) -> bool:
    return _model_file(export_dir) is not None


contains_saved_model = maybe_saved_model_directory


def _tagged(export_dir: str, tags: Iterable[str]) -> Any:
    path = _model_file(export_dir)
    if path is None:
        raise OSError(f"SavedModel file does not exist at: {export_dir}/{{{'|'.join(_FILENAMES)}}}")
    model = read_message(path, _messages.SavedModel, lambda read: bool(read.meta_graphs))
    wanted = set(tags)
    for meta_graph in model.meta_graphs:
        if set(meta_graph.meta_info_def.tags) == wanted:
            return meta_graph
    found = [list(meta_graph.meta_info_def.tags) for meta_graph in model.meta_graphs]
    raise RuntimeError(f"No MetaGraphDef in {path} has the tags {tags!r}. Its tags are {found}.")


def _assets(meta_graph: Any) -> list[Any]:
    if meta_graph.asset_file_def or constants.ASSETS_KEY not in meta_graph.collection_def:
        return list(meta_graph.asset_file_def)
    packed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
    return [_messages.AssetFileDef.FromString(item.value) for item in packed]


def _init_op_name(meta_graph: Any) -> str | None:
    if _INIT_SIGNATURE in meta_graph.signature_def:
        return str(meta_graph.signature_def[_INIT_SIGNATURE].outputs[_INIT_SIGNATURE].name)
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if key in meta_graph.collection_def:
            names = meta_graph.collection_def[key].node_list.value
            if len(names) != 1:
                raise RuntimeError(f"The collection '{key}' must hold one op, not {list(names)}.")
            return str(names[0])
    return None


def load(
    sess: Any,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Imports the graph with exactly these tags, restores its variables and runs its init op.

    Returns its MetaGraphDef. `saver_kwargs` go to `import_meta_graph`.
    """
    folder = os.fsdecode(export_dir)
    meta_graph = _tagged(folder, tags)
    load_meta_graph(sess, meta_graph, folder, import_scope, **saver_kwargs)
    return meta_graph


def load_meta_graph(
    sess: Any, meta_graph: Any, folder: str, import_scope: str | None = None, **saver_kwargs: Any
) -> None:
    """As `load`, for a graph that has been read already. `folder` has its variables and assets."""
    with sess.graph.as_default() as graph:
        scope = scope_for(graph, import_scope)
        saver = import_meta_graph(meta_graph, import_scope=import_scope, **saver_kwargs)
        if saver is not None:
            names = (constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME)
            saver.restore(sess, os.path.join(folder, *names))
        if init_op := _init_op_name(meta_graph):
            paths = {
                with_scope(asset.tensor_info.name, scope): os.fsencode(
                    os.path.join(folder, constants.ASSETS_DIRECTORY, asset.filename)
                )
                for asset in _assets(meta_graph)
            }
            sess.run(with_scope(init_op.partition(":")[0], scope), paths)
