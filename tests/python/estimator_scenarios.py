"""Uses of monitored sessions and estimators, each of which reports what it saw.

Run this file with TensorFlow 1.14 to record its answers in estimator_answers.json.
"""

import json
import os
import tempfile

import numpy as np

ANSWERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "estimator_answers.json")
SCENARIOS = {}
X = np.linspace(-1, 1, 20, dtype="float32").reshape(10, 2)
Y = X.dot(np.float32([[2], [-1]]))


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def play(tf, name, folder):
    with tf.Graph().as_default():
        seen = SCENARIOS[name](tf, folder)
    tf.summary.FileWriterCache.clear()
    return json.loads(json.dumps(seen, default=lambda value: value.tolist()))


def failure(function):
    try:
        function()
    except Exception as error:
        return type(error).__name__


def files(folder):
    return sorted(name.split(".tfevents")[0] for name in os.listdir(folder))


def events(tf, folder):
    """The steps at which each tag and each kind of session log was written."""
    found = {}
    for name in sorted(name for name in os.listdir(folder) if "tfevents" in name):
        for event in tf.train.summary_iterator(os.path.join(folder, name)):
            kinds = [value.tag for value in event.summary.value]
            if event.HasField("session_log"):
                kinds.append(f"status {event.session_log.status}")
            for kind in kinds:
                found.setdefault(kind, []).append(event.step)
    return found


def counter(tf):
    return tf.assign_add(tf.train.get_or_create_global_step(), 1)


def recorder(tf, log, name, fetch=None):
    class Recorder(tf.train.SessionRunHook):
        def begin(self):
            log.append([name, "begin", tf.get_default_graph().finalized])

        def after_create_session(self, session, coord):
            log.append([name, "created", session.graph.finalized])

        def before_run(self, run_context):
            log.append([name, "before"])
            return None if fetch is None else tf.train.SessionRunArgs(fetch)

        def after_run(self, run_context, run_values):
            log.append([name, "after", run_values.results, run_context.stop_requested])

        def end(self, session):
            log.append([name, "end"])

    return Recorder()


def model(tf):
    def model_fn(features, labels, mode):
        weights = tf.get_variable("weights", [2, 1])
        guess = tf.matmul(features["x"], weights) + tf.get_variable("bias", [1])
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"guess": guess, "x": features["x"]})
        loss = tf.reduce_mean(tf.square(guess - labels))
        step = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_global_step())
        metrics = {"error": tf.metrics.mean_absolute_error(labels, guess)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, eval_metric_ops=metrics)

    return model_fn


def estimator(tf, folder, **config):
    return tf.estimator.Estimator(model(tf), config=tf.estimator.RunConfig(folder, 1, **config))


def arrays(tf, epochs=1):
    return tf.estimator.inputs.numpy_input_fn({"x": X}, Y, 4, epochs, shuffle=False)


def serving(tf):
    like = {"x": tf.placeholder(tf.float32, [5, 2], name="x")}
    return tf.estimator.export.build_raw_serving_input_receiver_fn(like)


@scenario
def hook_order(tf, folder):
    step, log = counter(tf), []
    hooks = [recorder(tf, log, "a", {"k": tf.constant(3)}), tf.train.StopAtStepHook(2)]
    hooks.append(recorder(tf, log, "b"))
    with tf.train.MonitoredTrainingSession(
        hooks=hooks, chief_only_hooks=[recorder(tf, log, "chief")]
    ) as sess:
        while not sess.should_stop():
            log.append(sess.run(step))
        log.append(failure(lambda: sess.run(step)))
    return log[:], sess.should_stop(), tf.get_default_graph().finalized, failure(sess.close)


@scenario
def endings(tf, folder):
    item = tf.data.make_one_shot_iterator(tf.data.Dataset.range(1)).get_next()
    log = []
    with tf.train.SingularMonitoredSession([recorder(tf, log, "input ends")]) as sess:
        while True:
            sess.run(item)

    def fail():
        with tf.train.MonitoredSession(hooks=[recorder(tf, log, "error")]):
            raise KeyError

    return log, failure(fail)


@scenario
def resumption(tf, folder):
    seen = []
    for _ in range(2):
        with tf.Graph().as_default():
            step = counter(tf)
            scaffold = tf.train.Scaffold(init_fn=lambda scaffold, sess: seen.append("init_fn"))
            with tf.train.MonitoredTrainingSession(
                checkpoint_dir=folder,
                scaffold=scaffold,
                hooks=[tf.train.StopAtStepHook(num_steps=5)],
                save_checkpoint_steps=2,
            ) as sess:
                while not sess.should_stop():
                    seen.append(sess.run(step))
    return seen, [name for name in files(folder) if name.endswith("index")][-1]


@scenario
def small_hooks(tf, folder):
    x = tf.placeholder(tf.float32, [])
    twice, lines = tf.multiply(x, 2, name="twice"), []
    values = iter([1, 2, 3, np.nan, np.nan, 1])
    final = tf.train.FinalOpsHook(twice, {x: 21})
    feed = tf.train.FeedFnHook(lambda: {x: next(values)})
    show = tf.train.LoggingTensorHook(["twice"], 2, formatter=lambda v: lines.append(v) or "")
    with tf.train.MonitoredSession(
        hooks=[feed, show, final, tf.train.NanTensorHook(x, False)]
    ) as s:
        while not s.should_stop():
            s.run(x)
    with tf.train.MonitoredSession(hooks=[feed, tf.train.NanTensorHook(x)]) as s:
        errors = [failure(lambda: s.run(x)), failure(lambda: s.run(x, {x: 1}))]
    errors.append(failure(lambda: tf.train.MonitoredSession(hooks=[tf.train.StopAtStepHook(1)])))
    return lines, final.final_ops_values, errors


@scenario
def unready_model(tf, folder):
    tf.Variable(1)
    creator = tf.train.ChiefSessionCreator(tf.train.Scaffold(init_op=tf.no_op()))
    return failure(creator.create_session)


@scenario
def supervisor(tf, folder):
    seen = []
    for _ in range(2):
        with tf.Graph().as_default():
            step = counter(tf)
            item = tf.train.range_input_producer(3, 1, shuffle=False).dequeue()
            sv = tf.train.Supervisor(logdir=folder, save_model_secs=0, summary_op=None)
            with sv.managed_session() as sess:
                seen.append(sess.run(step))
                sv.saver.save(sess, sv.save_path, sv.global_step)
                while True:
                    seen.append(sess.run(item))
            seen += [sv.should_stop(), tf.get_default_graph().finalized]
    return seen, sorted(set(files(folder)))


@scenario
def clusters(tf, folder):
    cluster = tf.train.ClusterSpec({"ps": ["a:1", "b:1"], "worker": {1: "c:1"}})
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        nodes = [tf.Variable(1) for _ in range(3)]
        with tf.device("/cpu:0"):
            nodes += [tf.Variable(1), nodes[0] + 1]
    return (
        tf.train.ClusterSpec(cluster.as_cluster_def()).as_dict(),
        cluster.job_tasks("worker"),
        failure(lambda: cluster.task_address("worker", 0)),
        [node.device for node in nodes],
        tf.train.replica_device_setter(cluster={"worker": ["a:1"]}),
    )


@scenario
def local_server(tf, folder):
    server, seen = tf.train.Server.create_local_server(), []
    for is_first in (True, False):
        with tf.Graph().as_default(), tf.device("/job:local/task:0"):
            step = counter(tf)
            with tf.Session(server.target) as sess:
                if is_first:
                    sess.run(tf.global_variables_initializer())
                seen += [sess.run(step), sess.list_devices()[0].name]
    with tf.device("/job:other"), tf.Session(server.target) as sess:
        return seen, failure(lambda: sess.run(tf.random_uniform([])))


@scenario
def train_evaluate_predict(tf, folder):
    net = estimator(tf, folder, save_checkpoints_steps=3, keep_checkpoint_max=2)
    seen = [net.evaluate(arrays(tf), name="untrained")]
    net.train(arrays(tf, None), steps=7)
    seen += [files(folder), net.evaluate(arrays(tf))]
    net.train(arrays(tf, None), max_steps=7).train(arrays(tf))
    seen += [files(folder), net.evaluate(arrays(tf), steps=1), net.get_variable_names()]
    seen.append(list(net.predict(arrays(tf), ["guess"])))
    seen.append(list(net.predict(arrays(tf), yield_single_examples=False))[-1])
    return seen, events(tf, net.eval_dir()), events(tf, folder)["loss"]


@scenario
def datasets_and_warm_start(tf, folder):
    def input_fn():
        return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(5)

    first = estimator(tf, folder + "/first").train(input_fn)
    settings = tf.estimator.WarmStartSettings(first.model_dir, "weights")
    config = tf.estimator.RunConfig(folder + "/second", 2)
    second = tf.estimator.Estimator(model(tf), config=config, warm_start_from=settings)
    second.train(input_fn, steps=1)
    return [{n: e.get_variable_value(n) for n in e.get_variable_names()} for e in (first, second)]


@scenario
def export(tf, folder):
    net = estimator(tf, folder).train(arrays(tf))
    extra = {"notes/state": folder + "/checkpoint"}
    path = net.export_saved_model(folder + "/served", serving(tf), extra).decode()
    with tf.Session(graph=tf.Graph()) as sess:
        signatures = tf.saved_model.loader.load(sess, ["serve"], path).signature_def
        inputs, outputs = (
            signatures["serving_default"].inputs,
            signatures["serving_default"].outputs,
        )
        guess = sess.run(outputs["guess"].name, {inputs["x"].name: X[:2]})
    return files(path), len(files(folder + "/served")), list(signatures), sorted(outputs), guess


@scenario
def train_and_evaluate(tf, folder):
    net = estimator(tf, folder, save_checkpoints_steps=2)
    exporters = [
        tf.estimator.LatestExporter("latest", serving(tf), exports_to_keep=2),
        tf.estimator.FinalExporter("final", serving(tf)),
    ]
    metrics, exports = tf.estimator.train_and_evaluate(
        net,
        tf.estimator.TrainSpec(arrays(tf, None), max_steps=5),
        tf.estimator.EvalSpec(arrays(tf), exporters=exporters, throttle_secs=0),
    )
    kept = [len(files(f"{folder}/export/{name}")) for name in ("latest", "final")]
    return metrics, len(exports), kept, events(tf, net.eval_dir())


@scenario
def misuse(tf, folder):
    net, E = estimator(tf, folder), tf.estimator
    one = tf.constant(1.0)
    attempts = [
        lambda: net.train(arrays(tf), steps=0),
        lambda: net.train(arrays(tf), steps=1, max_steps=1),
        lambda: net.train(arrays(tf), hooks=[print]),
        lambda: net.get_variable_names(),
        lambda: net.export_saved_model(folder, serving(tf)),
        lambda: next(net.predict(arrays(tf), ["absent"])),
        lambda: E.Estimator(model(tf), params={"a": 1}),
        lambda: E.Estimator(model(tf), folder, E.RunConfig(folder + "/other")),
        lambda: E.Estimator(lambda features, labels: None, folder).train(arrays(tf)),
        lambda: E.Estimator(lambda features: None, folder).train(arrays(tf)),
        lambda: E.EstimatorSpec("train", loss=one),
        lambda: E.EstimatorSpec("eval", loss=tf.ones([2])),
        lambda: E.EstimatorSpec("eval", loss=1.0),
        lambda: E.EstimatorSpec("eval", loss=one, eval_metric_ops={"a": one}),
        lambda: E.EstimatorSpec("infer"),
        lambda: E.RunConfig(save_checkpoints_steps=1, save_checkpoints_secs=1),
        lambda: E.RunConfig().replace(master="a"),
        lambda: E.inputs.numpy_input_fn(X),
        lambda: E.inputs.numpy_input_fn(X, Y[1:], shuffle=False)(),
        lambda: E.inputs.numpy_input_fn([1], shuffle=False)(),
    ]
    return [failure(attempt) for attempt in attempts]


@scenario
def tpu_estimator(tf, folder):
    tpu, seen = tf.contrib.tpu, []

    def input_fn(params):
        return tf.data.Dataset.from_tensor_slices((X, Y)).batch(params["batch_size"])

    def model_fn(features, labels, mode, params):
        seen.append([mode, params["batch_size"], params["use_tpu"], params["rate"]])
        guess = tf.matmul(features, tf.get_variable("weights", [2, 1]))
        if mode == "infer":
            return tpu.TPUEstimatorSpec(mode, guess)
        loss = tf.reduce_mean(tf.square(guess - labels))
        optimizer = tf.train.GradientDescentOptimizer(params["rate"])
        step = optimizer.minimize(loss, tf.train.get_global_step())
        metrics = (lambda values: {"mean": tf.metrics.mean(values)}, [guess])
        return tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step, eval_metrics=metrics)

    config = tpu.RunConfig(tpu.TPUConfig(100), model_dir=folder, tf_random_seed=1)
    net = tpu.TPUEstimator(model_fn, None, config, {"rate": 0.1}, False, 2, 3, 4)
    net.train(input_fn, max_steps=3)
    return net.evaluate(input_fn, steps=2), list(net.predict(input_fn)), seen, files(folder)


if __name__ == "__main__":
    import tensorflow

    lines = []
    for name in SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            answer = json.dumps(play(tensorflow, name, scratch), sort_keys=True)
        lines.append(f'"{name}": {answer}')
    with open(ANSWERS, "w") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
