"""A rank's script: interrupted_training.py session|estimator [raise|exit|kill RANK STEP].

Batches follow from the global step, so that a resumed run sees those of an unbroken one.
"""

import os
import signal
import sys
import time
from pathlib import Path

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

STEPS = 16
STEPS_PER_CHECKPOINT = 4


class Witness(tf.train.SessionRunHook):
    """Records the first step and the last weights, and fails where it is told to."""

    def __init__(self, fault=None, rank=-1, step=-1):
        self.fault, self.place = fault, (int(rank), int(step))

    def after_create_session(self, session, coord):
        self.step = session.run(tf.train.get_global_step())
        Path(f"began{hvd.rank()}").write_text(str(self.step))

    def after_run(self, run_context, run_values):
        self.step += 1
        if (hvd.rank(), self.step) != self.place:
            return
        Path("failed").write_text(str(time.monotonic()))
        if self.fault == "raise":
            raise OSError("the disk is on fire")
        if self.fault == "exit":
            sys.exit(3)
        os.kill(os.getpid(), signal.SIGKILL)

    def end(self, session):
        values = session.run(tf.global_variables())
        np.save(f"weights{hvd.rank()}", np.concatenate([value.ravel() for value in values]))


def batch():
    rows = np.random.RandomState(hvd.rank()).randn(STEPS, 8, 4).astype(np.float32)
    x = tf.gather(rows, tf.train.get_or_create_global_step())
    return x, tf.sin(x[:, :1])


def model(features, labels, mode):
    tf.set_random_seed(hvd.rank())
    outputs = tf.layers.dense(tf.layers.dense(features, 5, tf.tanh), 1)
    loss = tf.losses.mean_squared_error(labels, outputs)
    optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.05))
    train = optimizer.minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


def with_session(folder, hooks):
    train = model(*batch(), tf.estimator.ModeKeys.TRAIN).train_op
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=folder,
        hooks=[*hooks, tf.train.StopAtStepHook(last_step=STEPS)],
        save_checkpoint_steps=STEPS_PER_CHECKPOINT,
    ) as session:
        while not session.should_stop():
            session.run(train)


def with_estimator(folder, hooks):
    config = tf.estimator.RunConfig(save_checkpoints_steps=STEPS_PER_CHECKPOINT)
    tf.estimator.Estimator(model, folder, config).train(batch, hooks, max_steps=STEPS)


hvd.init()
{"session": with_session, "estimator": with_estimator}[sys.argv[1]](
    "checkpoints" if hvd.rank() == 0 else None,
    [hvd.BroadcastGlobalVariablesHook(0), Witness(*sys.argv[2:])],
)
