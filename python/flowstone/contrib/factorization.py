"""`tf.contrib.factorization`: k-means clustering as a graph."""

from typing import Any

import flowstone as tf
from flowstone._namespace import lazy_namespace as _lazy_namespace

__getattr__, __dir__ = _lazy_namespace(__name__)

SQUARED_EUCLIDEAN_DISTANCE = "squared_euclidean"
COSINE_DISTANCE = "cosine"
RANDOM_INIT = "random"
KMEANS_PLUS_PLUS_INIT = "kmeans_plus_plus"


def _squared_distances(points: Any, centers: Any) -> Any:
    lengths = tf.reduce_sum(tf.square(points), 1, keepdims=True)
    products = tf.matmul(points, centers, transpose_b=True)
    return lengths - 2 * products + tf.reduce_sum(tf.square(centers), 1)


def _free_variable(dtype: Any, name: str) -> Any:
    """A variable whose shape is not known until it is assigned."""
    empty = tf.placeholder_with_default(tf.zeros([0], dtype), None)
    return tf.get_variable(name, dtype=dtype, initializer=empty, validate_shape=False)


class KMeans:
    """Lloyd's algorithm or, with `use_mini_batch`, Sculley's, on a matrix or a list of them.

    `initial_clusters` is "random", "kmeans_plus_plus", the centers, or a function from the inputs
    and a number of centers to as many as it can supply.
    """

    def __init__(
        self,
        inputs: Any,
        num_clusters: Any,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        use_mini_batch: bool = False,
        mini_batch_steps_per_iteration: int = 1,
        random_seed: int = 0,
        kmeans_plus_plus_num_retries: int = 2,
        kmc2_chain_length: int = 200,
    ) -> None:
        known = (RANDOM_INIT, KMEANS_PLUS_PLUS_INIT)
        if isinstance(initial_clusters, str) and initial_clusters not in known:
            raise ValueError(f"initial_clusters must be one of {known}, not {initial_clusters!r}.")
        if distance_metric not in (SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE):
            raise ValueError(f"Unknown distance metric {distance_metric!r}.")
        self._inputs = inputs if isinstance(inputs, list) else [inputs]
        self._count = num_clusters
        self._initial = initial_clusters
        self._cosine = distance_metric == COSINE_DISTANCE
        self._mini_batch = use_mini_batch
        self._steps = mini_batch_steps_per_iteration
        self._seed = random_seed
        self._retries = kmeans_plus_plus_num_retries

    def training_graph(self) -> tuple[Any, ...]:
        """Six things: for each input the distances to all centers, the nearest center, and the
        distance to it; whether there are centers yet; the op that chooses them; a training step.
        """
        shards = [self._normalized(tf.convert_to_tensor(shard)) for shard in self._inputs]
        points = tf.concat(shards, 0)
        centers = working = _free_variable(points.dtype, "clusters")
        initialized = tf.get_variable("initialized", initializer=False, dtype=tf.bool)
        if self._mini_batch and self._steps > 1:
            working = _free_variable(points.dtype, "clusters_updated")

        def initialize() -> Any:
            chosen = self._extended(centers, points)
            targets = dict.fromkeys([centers, working])
            with tf.control_dependencies([tf.assign(v, chosen, False) for v in targets]):
                return tf.assign(initialized, tf.equal(tf.shape(chosen)[0], self._count))

        init_op = tf.cond(initialized, lambda: tf.constant(True), initialize)
        distances = tuple(self._distances(shard, centers) for shard in shards)
        nearest = tuple(tf.argmin(matrix, 1) for matrix in distances)
        scores = tuple(tf.maximum(tf.reduce_min(matrix, 1), 0) for matrix in distances)

        owners = tf.concat(nearest, 0)
        sums = tf.unsorted_segment_sum(points, owners, self._count)
        sizes = tf.unsorted_segment_sum(tf.ones_like(owners), owners, self._count)
        if self._mini_batch:
            train_op = self._mini_batch_step(centers, working, sums, sizes)
        else:
            means = sums / tf.cast(tf.maximum(sizes, 1), sums.dtype)[:, None]
            train_op = tf.assign(centers, self._normalized(means), validate_shape=False)
        return distances, nearest, scores, initialized, init_op, train_op

    def _normalized(self, rows: Any) -> Any:
        return tf.nn.l2_normalize(rows, 1) if self._cosine else rows

    def _distances(self, points: Any, centers: Any) -> Any:
        if self._cosine:
            return 1 - tf.matmul(points, self._normalized(centers), transpose_b=True)
        return _squared_distances(points, centers)

    def _extended(self, centers: Any, points: Any) -> Any:
        """The centers so far, and those that this batch adds."""
        held = tf.shape(centers)[0]
        missing = self._count - held
        if callable(self._initial):
            added = self._initial(self._inputs, missing)
        elif not isinstance(self._initial, str):
            added = self._initial
        elif self._initial == RANDOM_INIT:
            size = tf.shape(points, out_type=tf.int64)[0]
            enough = tf.assert_less_equal(
                tf.cast(missing, tf.int64), size, message="There are fewer points than clusters."
            )
            with tf.control_dependencies([enough]):
                added = tf.gather(
                    points, tf.random_uniform([missing], 0, size, tf.int64, self._seed)
                )
        else:
            added = self._spread_out(points)
        added = self._normalized(tf.convert_to_tensor(added, points.dtype))
        return tf.concat([tf.reshape(centers, [held, tf.shape(added)[1]]), added], 0)

    def _spread_out(self, points: Any) -> Any:
        """k-means++: each center is the best of a few points, drawn by distance from the rest."""
        retries = self._retries
        if retries < 0:
            retries = 2 + tf.cast(tf.log(tf.cast(self._count, tf.float32)), tf.int32)

        def gaps_to(rows: Any) -> Any:
            return tf.maximum(_squared_distances(tf.gather(points, rows), points), 0)

        def add(rows: Any, gaps: Any) -> tuple[Any, Any]:
            weights = tf.log(gaps + 1e-30)[None]
            drawn = tf.multinomial(weights, retries + 1, self._seed + 1)[0]
            outcomes = tf.minimum(gaps, gaps_to(drawn))
            best = tf.argmin(tf.reduce_sum(outcomes, 1))
            return tf.concat([rows, [tf.gather(drawn, best)]], 0), tf.gather(outcomes, best)

        size = tf.shape(points, out_type=tf.int64)[0]
        first = tf.random_uniform([1], 0, size, tf.int64, self._seed)
        rows, _ = tf.while_loop(
            lambda rows, _: tf.size(rows) < self._count,
            add,
            (first, gaps_to(first)[0]),
            (tf.TensorShape([None]), tf.TensorShape([None])),
        )
        return tf.gather(points, rows)

    def _mini_batch_step(self, centers: Any, working: Any, sums: Any, sizes: Any) -> Any:
        """Keeps each working center at the mean of all the points it was given."""
        if working is not centers:
            left = tf.get_variable("update_in_steps", initializer=tf.constant(0, tf.int64))
        counts = tf.Variable(tf.ones([self._count], tf.int64))
        seen, updates = tf.identity(counts), []
        if working is not centers:
            # A new iteration publishes the working centers, and counts afresh.
            due = left <= 0
            seen = tf.where(due, tf.zeros_like(seen), seen)
            published = tf.where(due, self._normalized(working), centers)
            with tf.control_dependencies([sums, sizes]):
                updates.append(tf.assign(centers, published, validate_shape=False))
                updates.append(tf.assign(left, (left - 1) % self._steps))
        total = seen + sizes
        pull = sums - tf.cast(sizes, sums.dtype)[:, None] * working
        moved = working + pull / tf.cast(tf.maximum(total, 1), sums.dtype)[:, None]
        with tf.control_dependencies([*updates, moved]):
            return tf.group(tf.assign(working, moved, False), tf.assign(counts, total))
