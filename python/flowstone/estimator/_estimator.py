"""Training, evaluating and serving the model that one function builds."""

from __future__ import annotations

import contextlib
import copy
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import flowstone as tf
from flowstone.estimator._export_model import write_saved_model
from flowstone.estimator._run_config import RunConfig
from flowstone.estimator._spec import EstimatorSpec, ModeKeys
from flowstone.train._session_run_hook import SessionRunHook, checked_hooks

__all__ = ["Estimator", "WarmStartSettings"]


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`."""

    ckpt_to_initialize_from: Any
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None


class _IteratorInitializer(SessionRunHook):
    def __init__(self, iterator: Any) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._initializer)


def _call_with_accepted(function: Callable[..., Any], **offered: Any) -> Any:
    accepted = inspect.signature(function).parameters
    return function(**{name: value for name, value in offered.items() if name in accepted})


def _check_model_fn(model_fn: Any, params: Any) -> None:
    if not callable(model_fn):
        raise ValueError(f"model_fn must be a function, not {model_fn!r}.")
    parameters = inspect.signature(model_fn).parameters
    if "features" not in parameters:
        raise ValueError(f"model_fn ({model_fn}) must include features argument.")
    if params is not None and "params" not in parameters:
        raise ValueError(f"params are given, but model_fn ({model_fn}) has no params argument.")


def _check_positive(name: str, steps: int | None) -> None:
    if steps is not None and steps <= 0:
        raise ValueError(f"Must specify {name} > 0, given: {steps}")


def _selected(predictions: Any, keys: Any) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError("predict_keys needs predictions that are a dict.")
    selected = {key: tensor for key, tensor in predictions.items() if key in keys}
    if not selected:
        raise ValueError(f"None of {keys} is among the predictions {list(predictions)}.")
    return selected


def _examples_of(batch: Any) -> Iterator[Any]:
    if not isinstance(batch, dict):
        return (example for example in batch)
    lengths = {key: len(values) for key, values in batch.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"Predictions must have one batch length, but have {lengths}.")
    return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _write_evaluation(folder: str, results: dict[str, Any], checkpoint: str | None) -> None:
    from google.protobuf.message import DecodeError

    step = results["global_step"]
    report = ", ".join(f"{k} = {v!s}" for k, v in sorted(results.items()) if type(v) is not bytes)
    tf.logging.info("Saving dict for global step %d: %s", step, report)
    summary = tf.Summary()
    for key, value in results.items():
        if isinstance(value, bytes):
            with contextlib.suppress(DecodeError):  # any other string is no summary
                for index, part in enumerate(tf.Summary.FromString(value).value):
                    part.tag = f"{key}/{index}"
                    summary.value.append(part)
        elif isinstance(value, np.ndarray):
            summary.value.add(tag=key, node_name=key, tensor=tf.make_tensor_proto(value))
        elif isinstance(value, np.number) and key != "global_step":
            summary.value.add(tag=key, simple_value=float(value))
    writer = tf.summary.FileWriterCache.get(folder)
    writer.add_summary(summary, step)
    if checkpoint:
        path = {"tag": "checkpoint_path", "tensor": tf.make_tensor_proto(os.fsencode(checkpoint))}
        writer.add_summary(tf.Summary(value=[path]), step)


class Estimator:
    """Each call builds a new graph. All that lasts between calls is in `model_dir`."""

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        _check_model_fn(model_fn, params)
        if not isinstance(config, RunConfig | None):
            raise ValueError(f"config must be a RunConfig, not {config!r}.")
        config = config or RunConfig()
        folder = config.model_dir if model_dir is None else os.fsdecode(model_dir)
        if config.model_dir not in (None, folder):
            raise ValueError(f"model_dir is {folder}, but the RunConfig's is {config.model_dir}.")
        if folder is None:
            folder = tempfile.mkdtemp()
            tf.logging.warning("Using temporary folder as model directory: %s", folder)
        session_config = config.session_config or tf.ConfigProto(allow_soft_placement=True)
        self._config = config.replace(model_dir=folder, session_config=session_config)
        self._model_dir: str = self._config.model_dir
        self._model_fn = model_fn
        self._params = copy.deepcopy(params or {})
        if not isinstance(warm_start_from, WarmStartSettings | None):
            warm_start_from = WarmStartSettings(os.fsdecode(warm_start_from))
        self._warm_start_settings = warm_start_from

    @property
    def model_dir(self) -> str:
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        return copy.copy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Any, Any, str, RunConfig], EstimatorSpec]:
        """A function of `features, labels, mode, config`, with the parameters bound."""
        return self._call_model_fn

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self._model_dir, f"eval_{name}" if name else "eval")

    def latest_checkpoint(self) -> Any:
        return tf.train.latest_checkpoint(self._model_dir)

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in tf.train.list_variables(self._trained_checkpoint())]

    def get_variable_value(self, name: str) -> Any:
        return tf.train.load_variable(self._trained_checkpoint(), name)

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Any = None,
    ) -> Estimator:
        """Trains for `steps` more, up to `max_steps` in all, or until the input ends."""
        _check_positive("steps", steps)
        _check_positive("max_steps", max_steps)
        hooks = list(checked_hooks(hooks))
        if steps or max_steps:
            hooks.append(tf.train.StopAtStepHook(steps, max_steps))
        is_trained = bool(max_steps and max_steps <= self._saved_step())
        for hook in hooks:
            is_trained = hook._agree_on_skipping(is_trained)
        if is_trained:
            tf.logging.info("Skipping training since max_steps has already saved.")
            return self
        config, loss = self._config, None
        with self._new_graph() as step:
            with tf.name_scope(f"{step.op.name}/"):
                # Seeded initial values depend on the number of nodes that come before them.
                tf.add(step.initialized_value(), 0, name="add")
            spec, input_hooks = self._build(input_fn, ModeKeys.TRAIN)
            if self._warm_start_settings:
                tf.train.warm_start(*self._warm_start_settings)
            if all(s.op.name != "loss" for s in tf.get_collection(tf.GraphKeys.SUMMARIES)):
                tf.summary.scalar("loss", spec.loss)
            tf.add_to_collection(tf.GraphKeys.LOSSES, spec.loss)
            hooks = [*input_hooks, *hooks, tf.train.NanTensorHook(spec.loss)]
            if config.log_step_count_steps:
                shown = {"loss": spec.loss, "step": step}
                hooks.append(tf.train.LoggingTensorHook(shown, config.log_step_count_steps))
            hooks += spec.training_hooks
            with tf.train.MonitoredTrainingSession(
                checkpoint_dir=self._model_dir,
                scaffold=spec.scaffold,
                hooks=hooks,
                chief_only_hooks=self._saving_hooks(spec, hooks, saving_listeners),
                save_checkpoint_secs=0,
                save_summaries_steps=config.save_summary_steps,
                config=config.session_config,
                log_step_count_steps=config.log_step_count_steps,
            ) as sess:
                while not sess.should_stop():
                    _, loss = sess.run([spec.train_op, spec.loss])
        if loss is None:
            tf.logging.warning("Training made no step. The input may be empty.")
        tf.logging.info("Loss for final step: %s.", loss)
        return self

    def evaluate(
        self,
        input_fn: Callable[..., Any],
        steps: int | None = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The metrics, the mean `loss` over the batches, and the `global_step`."""
        _check_positive("steps", steps)
        checkpoint = checkpoint_path or self.latest_checkpoint()
        with self._new_graph() as step:
            spec, input_hooks = self._build(input_fn, ModeKeys.EVAL)
            if reserved := spec.eval_metric_ops.keys() & {"loss", "global_step"}:
                raise ValueError(f"The estimator itself reports {sorted(reserved)}: rename yours.")
            metrics = {**spec.eval_metric_ops, "loss": tf.metrics.mean(spec.loss)}
            update = tf.group(*tf.nest.flatten([pair[1] for pair in metrics.values()]))
            values = {key: metrics[key][0] for key in sorted(metrics)}
            final = tf.train.FinalOpsHook({**values, "global_step": step})
            hooks = [*input_hooks, *checked_hooks(hooks), *spec.evaluation_hooks, final]
            with self._restored_session(spec, checkpoint, hooks) as sess:
                done = 0
                while not sess.should_stop() and (steps is None or done < steps):
                    sess.run(update)
                    done += 1
            results = dict(final.final_ops_values)
            _write_evaluation(self.eval_dir(name), results, checkpoint)
        return results

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields predictions until the input ends."""
        checkpoint = checkpoint_path or self.latest_checkpoint()
        # The graph must not stay the default one while the caller has control.
        with self._new_graph():
            spec, input_hooks = self._build(input_fn, ModeKeys.PREDICT)
            predictions = _selected(spec.predictions, predict_keys)
            hooks = [*input_hooks, *checked_hooks(hooks), *spec.prediction_hooks]
            sess = self._restored_session(spec, checkpoint, hooks)
        with sess:
            while not sess.should_stop():
                batch = sess.run(predictions)
                yield from _examples_of(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Any = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel to a new numbered folder, and returns that."""
        if experimental_mode != ModeKeys.PREDICT:
            raise NotImplementedError("flowstone exports only the graph that predicts.")
        return self.export_savedmodel(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path, True
        )

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Any = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        if not callable(serving_input_receiver_fn):
            raise ValueError("serving_input_receiver_fn must be a function.")
        checkpoint = checkpoint_path or self._trained_checkpoint()
        with self._new_graph():
            receiver = serving_input_receiver_fn()
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            with tf.Session(config=self._config.session_config) as sess:
                base = os.fsdecode(export_dir_base)
                options = (assets_extra, as_text, strip_default_attrs)
                return write_saved_model(sess, checkpoint, receiver, spec, base, *options)

    def _trained_checkpoint(self) -> Any:
        if checkpoint := self.latest_checkpoint():
            return checkpoint
        raise ValueError(f"Could not find trained model in model_dir: {self._model_dir}.")

    def _saved_step(self) -> int:
        return int(self.get_variable_value("global_step")) if self.latest_checkpoint() else 0

    @contextlib.contextmanager
    def _new_graph(self) -> Iterator[Any]:
        """Makes a graph the default one, and gives its global step."""
        with tf.Graph().as_default(), tf.device(self._config.device_fn):
            tf.set_random_seed(self._config.tf_random_seed)
            yield self._create_global_step()

    def _create_global_step(self) -> Any:
        return tf.train.create_global_step()

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _build(self, input_fn: Callable[..., Any], mode: str) -> tuple[EstimatorSpec, list[Any]]:
        """The model on this input, and the hooks that start the input."""
        hooks = []
        with tf.device("/cpu:0"):
            params = self._params_for(mode)
            batch = _call_with_accepted(input_fn, mode=mode, params=params, config=self.config)
        if isinstance(batch, tf.data.Dataset):
            iterator = tf.data.make_initializable_iterator(batch)
            hooks.append(_IteratorInitializer(iterator))
            batch = iterator.get_next()
        if not isinstance(batch, list | tuple):
            batch = (batch, None)
        if len(batch) != 2:
            raise ValueError("input_fn should return features, or (features, labels).")
        labels = None if mode == ModeKeys.PREDICT else batch[1]
        return self._call_model_fn(batch[0], labels, mode, self.config), hooks

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        if labels is not None and "labels" not in inspect.signature(self._model_fn).parameters:
            raise ValueError("model_fn does not take labels, but input_fn returns labels.")
        offered = {"mode": mode, "params": self._params_for(mode), "config": config}
        result = _call_with_accepted(self._model_fn, features=features, labels=labels, **offered)
        return self._as_spec(result)

    def _as_spec(self, result: Any) -> EstimatorSpec:
        if not isinstance(result, EstimatorSpec):
            raise ValueError(f"model_fn should return an EstimatorSpec, not {result!r}.")
        return result

    def _saving_hooks(self, spec: EstimatorSpec, hooks: list[Any], listeners: Any) -> list[Any]:
        """The chief's hooks, with one that saves unless the program has brought its own."""
        config, chief = self._config, list(spec.training_chief_hooks)
        if not spec.scaffold.saver and not tf.get_collection(tf.GraphKeys.SAVERS):
            saver = tf.train.Saver(
                sharded=True,
                max_to_keep=config.keep_checkpoint_max,
                keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
                defer_build=True,
                save_relative_paths=True,
            )
            tf.add_to_collection(tf.GraphKeys.SAVERS, saver)
        saving = [hook for hook in hooks + chief if isinstance(hook, tf.train.CheckpointSaverHook)]
        every = (config.save_checkpoints_secs or None, config.save_checkpoints_steps or None)
        if not saving and any(every):
            saving = [tf.train.CheckpointSaverHook(self._model_dir, *every, scaffold=spec.scaffold)]
            chief = saving + chief
        if listeners:
            if not saving:
                raise ValueError(
                    "saving_listeners need checkpoints, which the RunConfig turns off."
                )
            saving[0]._listeners += [each for each in listeners if each not in saving[0]._listeners]
        return chief

    def _restored_session(self, spec: EstimatorSpec, checkpoint: Any, hooks: list[Any]) -> Any:
        if not checkpoint:
            tf.logging.warning("%s has no checkpoint, so the model is untrained.", self._model_dir)
            if self._warm_start_settings:
                tf.train.warm_start(*self._warm_start_settings)
        creator = tf.train.ChiefSessionCreator(
            spec.scaffold, "", self._config.session_config, None, checkpoint
        )
        return tf.train.MonitoredSession(creator, hooks)
