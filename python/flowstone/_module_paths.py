"""TensorFlow's inner modules, which programs import although they were never public.

Each is a view of the places where flowstone keeps the same things.
"""

import builtins
import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from flowstone._namespace import missing_name
from flowstone._refusals import DEBUGGER, EAGER, KERAS, refused

# Modules, and where their names are looked for, in order: "tf" or a module below it, or
# NAME=MODULE:ATTRIBUTE for one name. A module in _REFUSALS refuses every name.
_TABLE: dict[str, str | dict[str, str]] = {
    "python": "tf",
    "python.client": {
        "device_lib": "list_local_devices=test._machine:list_local_devices",
        "session": "tf BaseSession=tf:Session",
        "timeline": "Timeline=_profiling.timeline:Timeline",
    },
    "python.debug": "DEBUGGER",
    "python.data": "data",
    "python.data.ops": {"dataset_ops iterator_ops readers": "data"},
    "python.data.util": {"nest": "nest"},
    "python.eager": {"context": "executing_eagerly=tf:executing_eagerly", "backprop": "EAGER"},
    "python.estimator": {"estimator model_fn run_config": "estimator"},
    "python.feature_column": {"feature_column": "feature_column"},
    "python.framework": {
        "constant_op device dtypes importer random_seed sparse_tensor": "tf",
        "errors errors_impl": "errors",
        "graph_io": "write_graph=train:write_graph",
        "graph_util graph_util_impl": "graph_util",
        "meta_graph": "_meta_graph",
        "smart_cond": "layers.utils",
        "ops": "tf _framework.convert internal_convert_to_tensor=tf:convert_to_tensor",
        "tensor_shape": "_framework.tensor_shape",
        "tensor_util": "_framework.convert _tensor_proto MakeNdarray=tf:make_ndarray",
        "test_util": "TensorFlowTestCase=test:TestCase",
    },
    "python.keras": "keras",
    "python.layers": {
        "base convolutional core layers normalization pooling": "layers",
        "utils": "layers.utils",
    },
    "python.lib.io": {
        "file_io": "io._file_io",
        "python_io tf_record": "python_io",
    },
    "python.ops": {
        "array_ops check_ops clip_ops data_flow_ops functional_ops gradients gradients_impl "
        "io_ops linalg_ops logging_ops math_ops parsing_ops partitioned_variables random_ops "
        "script_ops sparse_ops special_math_ops standard_ops state_ops string_ops template "
        "tensor_array_ops variable_scope": "tf",
        "candidate_sampling_ops ctc_ops embedding_ops nn nn_impl nn_ops rnn": "nn",
        "control_flow_ops": "tf _framework.control_flow",
        "gen_array_ops gen_data_flow_ops gen_image_ops gen_io_ops gen_linalg_ops gen_logging_ops "
        "gen_math_ops gen_nn_ops gen_random_ops gen_state_ops gen_string_ops": "_ops.by_snake_case",
        "image_ops image_ops_impl": "image",
        "init_ops": "tf _variables.initializers",
        "lookup_ops": "lookup lookup._vocabularies contrib.lookup tf",
        "metrics metrics_impl": "metrics",
        "resource_variable_ops": "_variables.resource_variable",
        "rnn_cell rnn_cell_impl": "nn.rnn_cell",
        "variables": "tf _variables.ref_variable VariableV1=tf:Variable",
    },
    "python.ops.losses": {"losses losses_impl": "losses"},
    "python.platform": {
        "app": "app",
        "flags": "flags",
        "gfile": "gfile",
        "googletest test": "test",
        "tf_logging": "logging",
    },
    "python.profiler": {"model_analyzer option_builder": "profiler"},
    "python.pywrap_tensorflow": "NewCheckpointReader=train:NewCheckpointReader",
    "python.saved_model": {
        name: f"saved_model.{name}"
        for name in (
            "builder",
            "constants",
            "loader",
            "main_op",
            "signature_constants",
            "signature_def_utils",
            "tag_constants",
            "utils",
        )
    },
    "python.summary": {"summary summary_iterator": "summary train"},
    "python.training": {
        "adadelta adagrad adam basic_session_run_hooks checkpoint_management checkpoint_utils "
        "coordinator device_setter ftrl gradient_descent input learning_rate_decay momentum "
        "monitored_session optimizer rmsprop saver session_run_hook supervisor training "
        "training_util": "train",
        "moving_averages": "train._moving_average",
        "queue_runner queue_runner_impl": "train.queue_runner",
        "slot_creator": "train._slots",
    },
    "python.util": {"compat": "compat", "nest": "nest"},
    "contrib.crf.python.ops": {"crf": "contrib.crf"},
    "contrib.data.python.ops": {"batching interleave_ops readers": "contrib.data"},
    "contrib.eager": "EAGER",
    "contrib.framework.python.ops": {"": "contrib.framework", "ops variables": "contrib.framework"},
    "contrib.keras": "keras",
    "contrib.layers.python.layers": {
        "": "contrib.layers",
        "initializers layers optimizers regularizers": "contrib.layers",
        "utils": "contrib.layers.utils",
    },
    "contrib.losses.python.losses": {"loss_ops": "contrib.losses"},
    "contrib.rnn.python.ops": {"core_rnn core_rnn_cell lstm_ops rnn rnn_cell": "contrib.rnn"},
    "contrib.seq2seq.python.ops": {
        "attention_wrapper basic_decoder beam_search_decoder decoder helper loss": "contrib.seq2seq"
    },
    "contrib.legacy_seq2seq.python.ops": {"seq2seq": "contrib.legacy_seq2seq"},
    "contrib.slim.python.slim": {"": "contrib.slim", "learning": "contrib.slim.learning"},
    "contrib.tpu.python.tpu": {"tpu_config tpu_estimator tpu_optimizer": "contrib.tpu"},
    "contrib.training.python.training": {"hparam": "contrib.training"},
    "keras": {
        "activations applications backend callbacks constraints estimator layers losses metrics "
        "models optimizers preprocessing regularizers": "KERAS"
    },
    "python.keras.datasets": "keras.datasets",
    "python.keras.initializers": "keras.initializers",
    "python.keras.layers": "KERAS",
    "python.keras.models": "KERAS",
    "python.keras.utils": "keras.utils",
}
_REFUSALS = {"EAGER": EAGER, "KERAS": KERAS, "DEBUGGER": DEBUGGER}


def _flatten() -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {}
    for package, entry in _TABLE.items():
        for modules, places in (entry if isinstance(entry, dict) else {"": entry}).items():
            for module in modules.split(" "):
                path = f"flowstone.{package}.{module}".rstrip(".")
                sources[path] = places.split()
                while (path := path.rpartition(".")[0]) != "flowstone":
                    if path.endswith(".python") or ".python." in path:
                        sources.setdefault(path, [])
    return sources


SOURCES = _flatten()


def _module(place: str) -> ModuleType:
    return importlib.import_module("flowstone" if place == "tf" else f"flowstone.{place}")


def _exported(places: list[str]) -> list[str]:
    """A view holds more than TensorFlow's module did, and must not hide `print` or `random`."""
    hidden = {*dir(builtins), *sys.stdlib_module_names}
    whole = [_module(place) for place in places if "=" not in place and place not in _REFUSALS]
    return [n for place in whole for n in dir(place) if n[0] != "_" and n not in hidden]


def look_up(module: str, name: str) -> Any:
    """The `__getattr__` of each of the modules."""
    if f"{module}.{name}" in SOURCES:
        return importlib.import_module(f"{module}.{name}")
    places = SOURCES[module]
    if name == "__all__":
        return _exported(places)
    for place in () if name.startswith("__") else places:
        if place in _REFUSALS:
            return refused(f"tf{module.removeprefix('flowstone')}.{name}", _REFUSALS[place])
        if place.startswith(f"{name}="):
            owner, attribute = place.removeprefix(f"{name}=").split(":")
            return getattr(_module(owner), attribute)
        if "=" not in place and hasattr(_module(place), name):
            return getattr(_module(place), name)
    raise missing_name(module, name)


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in SOURCES else None

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary, empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(look_up, module.__name__)


sys.meta_path.append(_Importer())
