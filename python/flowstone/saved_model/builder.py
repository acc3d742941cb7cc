"""Writing a SavedModel."""

import contextlib
import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import flowstone as tf
from flowstone import _messages
from flowstone._meta_graph.files import sync_folder, write_message
from flowstone.saved_model import constants, signature_constants, tag_constants
from flowstone.saved_model.signature_def_utils import predict_signature_def

__all__ = ["Builder", "simple_save"]


def _check_signatures(signatures: Mapping[str, Any]) -> None:
    for name, signature in signatures.items():
        for key, info in (*signature.inputs.items(), *signature.outputs.items()):
            if not (info.WhichOneof("encoding") and info.dtype):
                raise AssertionError(f"'{key}' of the signature '{name}' lacks a name or a dtype.")


def _asset_path(tensor: Any) -> str:
    if not (isinstance(tensor, tf.Tensor) and tensor.op.type == "Const"):
        raise TypeError(f"The path of an asset must be a constant, not {tensor!r}.")
    values = tensor.op.get_attr("value").string_val
    if len(values) != 1:
        raise TypeError(f"The path of an asset must be a single string, not {tensor!r}.")
    return os.fsdecode(values[0])


def _add_main_op(op: Any) -> None:
    if not isinstance(op, tf.Operation):
        raise TypeError(f"main_op must be an Operation, not {op!r}.")
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if tf.get_collection(key):
            raise ValueError(f"The graph has a main op already, in the collection '{key}'.")
    tf.add_to_collection(constants.MAIN_OP_KEY, op)


@contextlib.contextmanager
def _collections_kept_on_failure() -> Iterator[None]:
    before = {key: tf.get_collection(key) for key in (constants.ASSETS_KEY, constants.MAIN_OP_KEY)}
    try:
        yield
    except BaseException:
        for key, items in before.items():
            tf.get_collection_ref(key)[:] = items
        raise


class SavedModelBuilder:
    """Collects graphs that share one set of variables, for a folder that is new or empty.

    The folder is a model only once `save` has put its last file in place. If the first graph or
    the first `save` fails, the folder is emptied again and the builder starts over.
    """

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if tf.io.gfile.exists(self._folder) and tf.io.gfile.listdir(self._folder):
            raise AssertionError(
                f"Export directory already exists, and isn't empty: {self._folder}"
            )
        tf.io.gfile.makedirs(self._folder)
        self._model = _messages.SavedModel(
            saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION
        )
        self._is_saved = False

    def add_meta_graph_and_variables(
        self,
        sess: Any,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Adds the default graph, and writes the values that its variables have in `sess`."""
        if self._model.meta_graphs:
            raise AssertionError("The variables are saved already. Use add_meta_graph() for more.")
        with self._emptied_on_failure(), _collections_kept_on_failure():
            saver = self._prepare(
                signature_def_map, assets_collection, main_op, legacy_init_op, saver
            )
            folder = os.path.join(self._folder, constants.VARIABLES_DIRECTORY)
            tf.io.gfile.makedirs(folder)
            prefix = os.path.join(folder, constants.VARIABLES_FILENAME)
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            self._add(saver, tags, signature_def_map, clear_devices, strip_default_attrs)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Adds the default graph as a further one over the same variables."""
        if not self._model.meta_graphs:
            raise AssertionError("Call add_meta_graph_and_variables() for the first graph.")
        with _collections_kept_on_failure():
            saver = self._prepare(
                signature_def_map, assets_collection, main_op, legacy_init_op, saver
            )
            self._add(saver, tags, signature_def_map, clear_devices, strip_default_attrs)

    def save(self, as_text: bool = False) -> bytes:
        """Completes the model, and returns the path of the file that holds its graphs."""
        if not self._model.meta_graphs:
            raise AssertionError("There is nothing to save. Call add_meta_graph_and_variables().")
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        path = os.path.join(self._folder, name)
        with self._emptied_on_failure():
            sync_folder(self._folder)
            write_message(path, self._model, as_text)
        self._is_saved = True
        return os.fsencode(path)

    @contextlib.contextmanager
    def _emptied_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if not self._is_saved:
                del self._model.meta_graphs[:]
                for name in (constants.VARIABLES_DIRECTORY, constants.ASSETS_DIRECTORY):
                    shutil.rmtree(os.path.join(self._folder, name), ignore_errors=True)
            raise

    def _prepare(
        self, signatures: Any, assets: Any, main_op: Any, legacy_init_op: Any, saver: Any
    ) -> Any:
        """Puts what the loader needs into the default graph, and returns the saver to use."""
        _check_signatures(signatures or {})
        for tensor in assets or ():
            self._add_asset(tensor)
        main_op = legacy_init_op if main_op is None else main_op
        if main_op is not None:
            _add_main_op(main_op)
        return saver or tf.train.Saver(sharded=True, allow_empty=True)

    def _add_asset(self, tensor: Any) -> None:
        source = _asset_path(tensor)
        folder = os.path.join(self._folder, constants.ASSETS_DIRECTORY)
        tf.io.gfile.makedirs(folder)
        base = os.path.basename(source)
        for count in itertools.count():
            name = f"{base}_{count}" if count else base
            target = os.path.join(folder, name)
            if not os.path.exists(target):
                tf.io.gfile.copy(source, target)
                break
            if filecmp.cmp(source, target, shallow=False):
                break
        packed = _messages.CollectionDef().any_list.value.add()
        packed.Pack(_messages.AssetFileDef(tensor_info={"name": tensor.name}, filename=name))
        # An earlier export may have stored this tensor's file under another name.
        listed = tf.get_collection_ref(constants.ASSETS_KEY)
        listed[:] = [
            item
            for item in listed
            if _messages.AssetFileDef.FromString(item.value).tensor_info.name != tensor.name
        ] + [packed]

    def _add(
        self, saver: Any, tags: Iterable[str], signatures: Any, clear_devices: bool, strip: bool
    ) -> None:
        meta_graph = saver.export_meta_graph(clear_devices=clear_devices, strip_default_attrs=strip)
        meta_graph.meta_info_def.tags.extend(tags)
        for name, signature in (signatures or {}).items():
            meta_graph.signature_def[name].CopyFrom(signature)
        self._model.meta_graphs.append(meta_graph)


Builder = SavedModelBuilder


def simple_save(
    session: Any,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
) -> None:
    """Writes a model for serving, with one signature from `inputs` to `outputs`."""
    key = signature_constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    signatures = {key: predict_signature_def(inputs, outputs)}
    builder = SavedModelBuilder(export_dir)
    with session.graph.as_default(), _collections_kept_on_failure():
        builder.add_meta_graph_and_variables(
            session,
            [tag_constants.SERVING],
            signatures,
            tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
            main_op=legacy_init_op,
            clear_devices=True,
        )
        builder.save()
