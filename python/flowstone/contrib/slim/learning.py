"""A training op, and a loop that runs it under a Supervisor."""

from __future__ import annotations

import os
import time
from typing import Any

import flowstone as tf
from flowstone._ops.keywords import arguments
from flowstone.contrib.training import _train_op
from flowstone.contrib.training._train_op import DEFAULT, Pairs, is_default
from flowstone.contrib.training._train_op import add_gradients_summaries as add_gradients_summaries
from flowstone.contrib.training._train_op import clip_gradient_norms as clip_gradient_norms
from flowstone.contrib.training._train_op import multiply_gradients as multiply_gradients

_FLAGS = "should_log", "should_stop"


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Any:
    """`contrib.training.create_train_op`, with each gradient multiplied and then clipped."""
    options = arguments(locals(), "clip_gradient_norm", "gradient_multipliers")

    def transform(pairs: Pairs) -> Pairs:
        if gradient_multipliers:
            with tf.name_scope("multiply_grads"):
                pairs = multiply_gradients(pairs, gradient_multipliers)
        if clip_gradient_norm > 0:
            with tf.name_scope("clip_grads"):
                pairs = clip_gradient_norms(pairs, clip_gradient_norm)
        return pairs

    return _train_op.create_train_op(**options, transform_grads_fn=transform)


def train_step(
    sess: Any, train_op: Any, global_step: Any, train_step_kwargs: dict[str, Any]
) -> tuple[Any, bool]:
    """The loss of one step, and whether to stop. "should_log" and "should_stop" are tensors."""
    start = time.perf_counter()
    loss = sess.run(train_op)
    seconds = time.perf_counter() - start
    wanted = {key: train_step_kwargs[key] for key in _FLAGS if key in train_step_kwargs}
    step, flags = sess.run([global_step, wanted])
    if flags.get("should_log"):
        tf.logging.info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, seconds)
    return loss, bool(flags.get("should_stop"))


def train(
    train_op: Any,
    logdir: Any,
    train_step_fn: Any = train_step,
    train_step_kwargs: Any = DEFAULT,
    log_every_n_steps: int = 1,
    graph: Any = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = DEFAULT,
    init_fn: Any = None,
    ready_op: Any = DEFAULT,
    summary_op: Any = DEFAULT,
    save_summaries_secs: float = 600,
    summary_writer: Any = DEFAULT,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: float = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
    session_wrapper: Any = None,
    trace_every_n_steps: int | None = None,
    ignore_live_threads: bool = False,
) -> Any:
    """Trains until the global step is `number_of_steps` or the input ends. Returns the last loss.

    Training resumes from the latest checkpoint in `logdir`, and leaves one there when it ends.
    """
    if sync_optimizer is not None or not is_chief or trace_every_n_steps is not None:
        raise NotImplementedError(
            "flowstone's slim.learning.train supports neither replicas nor trace_every_n_steps."
        )
    if train_op is None or (number_of_steps is not None and number_of_steps <= 0):
        raise ValueError("train needs a train_op, and a number_of_steps that is positive or None.")
    if logdir is None and (saver is not None or not (summary_op is None or is_default(summary_op))):
        raise ValueError("A saver or a summary_op needs a logdir.")
    with (graph or tf.get_default_graph()).as_default() as graph:
        global_step = tf.train.get_or_create_global_step() if global_step is None else global_step
        if is_default(train_step_kwargs):
            train_step_kwargs = _step_flags(global_step, number_of_steps, log_every_n_steps)
        supervisor = tf.train.Supervisor(
            graph=graph,
            logdir=logdir and os.fspath(logdir),
            init_op=init_op,
            init_feed_dict=init_feed_dict,
            local_init_op=local_init_op,
            ready_op=ready_op,
            summary_op=summary_op,
            summary_writer=summary_writer,
            global_step=global_step,
            saver=saver or tf.train.Saver(),
            save_summaries_secs=save_summaries_secs,
            save_model_secs=save_interval_secs,
            init_fn=init_fn,
        )
    loss, should_stop = None, False
    with supervisor.managed_session(master, config=session_config) as session:
        stepper = session if session_wrapper is None else session_wrapper(session)
        try:
            while not should_stop and not supervisor.should_stop():
                loss, should_stop = train_step_fn(stepper, train_op, global_step, train_step_kwargs)
        except tf.errors.OutOfRangeError:
            tf.logging.info("The input has ended, and training with it.")
        if logdir:
            supervisor.saver.save(session, supervisor.save_path, global_step)
    return loss


def _step_flags(step: Any, last_step: int | None, log_every: int) -> dict[str, Any]:
    with tf.name_scope("train_step"):
        flags = {"should_stop": step >= last_step if last_step else tf.constant(False)}
        if log_every > 0:
            flags["should_log"] = tf.equal(step % log_every, 0)
        return flags
