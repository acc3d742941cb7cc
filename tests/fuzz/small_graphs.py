"""Functions that each build a seed of ops that the op table lacks, most of them stateful."""

import struct
from functools import partial

import numpy as np

import flowstone as tf

raw = tf.raw_ops
Dataset, experimental = tf.data.Dataset, tf.data.experimental

STEPS = [
    lambda d: d.map(lambda x: tf.fill([x], x)).padded_batch(2, [None]),
    lambda d: d.shuffle(3).repeat(2).batch(2).prefetch(1),
    lambda d: d.filter(lambda x: x > 0).skip(1).take(3).shard(2, 1),
    lambda d: d.interleave(Dataset.range, 2, 2, num_parallel_calls=2),
    lambda d: d.interleave(Dataset.from_tensors, 2, 2),
    lambda d: d.window(2, 1).flat_map(lambda window: window.batch(2)),
    lambda d: Dataset.zip((d, d.concatenate(d))).map(tf.add, 2),
    lambda d: d.flat_map(lambda x: Dataset.from_tensor_slices([[x, 1]])),
    lambda d: d.batch(2).apply(experimental.unbatch()),
    lambda d: d.apply(experimental.group_by_window(lambda x: x % 2, lambda _, w: w.batch(2), 2)),
    lambda d: d.apply(experimental.map_and_batch(tf.negative, 2)),
    lambda d: d.apply(experimental.parallel_interleave(Dataset.range, 2)),
    lambda d: d.apply(experimental.shuffle_and_repeat(2, 2)).apply(experimental.ignore_errors()),
    lambda d: Dataset.from_tensor_slices(sparse()).batch(2),
]


def sparse():
    return tf.SparseTensor([[0, 1], [2, 0]], [1.0, 2.0], [3, 2])


def pipeline(step):
    step(Dataset.range(5)).make_initializable_iterator().get_next()


def iterators():
    yield lambda: Dataset.range(4).reduce(np.int64(0), tf.add)
    yield lambda: experimental.get_single_element(Dataset.from_tensors([1, 2]))
    yield lambda: tf.data.Iterator.from_string_handle(
        Dataset.range(2).make_one_shot_iterator().string_handle(), tf.int64
    ).get_next()


def queue(kind, *arguments):
    made = kind(4, *arguments)
    made.enqueue_many([[[1, 2], [3, 4]]])
    made.enqueue([[5, 6]])
    made.dequeue_many(2)
    made.close()
    made.dequeue_up_to(2)


def table(keys, values):
    made = tf.contrib.lookup.MutableHashTable(keys.dtype, values.dtype, values[0])
    made.insert(keys, values)
    made.lookup(keys[::-1])
    raw.LookupTableRemoveV2(table_handle=made.resource_handle, keys=keys[:1])
    made.export()


def tables():
    yield lambda: table(tf.constant(["a", "b"]), tf.constant([1, 2], tf.int64))
    yield lambda: table(tf.constant([1, 2], tf.int64), tf.constant([[1.0, 2.0], [3.0, 4.0]]))


def tensor_list(use):
    rows = {"tensor": [[1.0, 2.0], [3.0, 4.0]], "indices": [2, 0]}
    handle = use(raw.TensorListScatterV2(**rows, element_shape=[2], num_elements=3), rows)
    read = {"input_handle": handle, "element_shape": [2], "element_dtype": tf.float32}
    raw.TensorListGather(**read, indices=[0, 1])
    raw.TensorListPopBack(**read)
    raw.TensorListStack(**read)
    raw.TensorListElementShape(input_handle=handle, shape_type=tf.int32)


LIST_USES = [
    lambda x, _: raw.TensorListPushBack(input_handle=x, tensor=[5.0, 6.0]),
    lambda x, _: raw.TensorListResize(input_handle=x, size=2),
    lambda x, rows: raw.TensorListScatterIntoExistingList(input_handle=x, **rows),
    lambda x, _: raw.AddN(inputs=[x, raw.ZerosLike(x=x)]),
]


def update(write):
    write(tf.Variable([[1.0, 2.0], [3.0, 4.0]], use_resource=True))


WRITES = [
    lambda v: tf.scatter_update(v, [1], [[5.0, 6.0]]),
    lambda v: tf.scatter_add(v, [[1, 0]], 2.0),
    lambda v: tf.scatter_nd_update(v, [[1, 0]], [5.0]),
    lambda v: tf.scatter_nd_add(v, [[1]], [[5.0, 6.0]]),
    lambda v: v[::-1, 1:].assign([[5.0], [6.0]]),
]


def sparse_parts():
    x = sparse()
    parts = {"sparse_indices": x.indices, "sparse_values": x.values, "sparse_shape": x.dense_shape}
    handles = raw.AddManySparseToTensorsMap(**parts, shared_name="m")
    raw.TakeManySparseFromTensorsMap(sparse_handles=handles, dtype=tf.float32, shared_name="m")
    raw.DeserializeSparse(serialized_sparse=tf.serialize_many_sparse(x), dtype=tf.float32)


def bitmap(bits):
    colours = bytes(range(256)) * 4 if bits == 8 else b""
    pixels, start = bytes(range(16)), 54 + len(colours)
    header = struct.pack("<2sIIIIiiHH24x", b"BM", start + 16, 0, start, 40, 2, 2, 1, bits)
    tf.image.decode_bmp(header + colours + pixels)


def single_nodes():
    image = np.arange(16, dtype="float32").reshape(1, 4, 4, 1)
    boxes = [[[0.1, 0.1, 0.8, 0.9]]]
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    steps = np.zeros((3, 1, 2), "int32")
    example = tf.train.Example()
    example.features.feature["a"].int64_list.value.append(1)
    yield lambda: tf.summary.image("a", image)
    yield lambda: tf.summary.audio("a", image[0], 8000)
    yield lambda: tf.summary.text("a", tf.constant(["b"]))
    yield lambda: raw.DrawBoundingBoxesV2(images=image, boxes=boxes, colors=[[1.0, 0, 0, 1]])
    yield lambda: tf.image.sample_distorted_bounding_box([9, 9, 3], boxes, seed=1)
    yield lambda: raw.GatherTree(
        step_ids=steps, parent_ids=steps, max_sequence_lengths=[3], end_token=1
    )
    yield lambda: raw.NearestNeighbors(points=image[0, 0], centers=image[0, 1], k=2)
    yield lambda: raw.MaxPoolGradGradV2(
        orig_input=image, orig_output=image[:, 1::2, 1::2], grad=image, **window
    )
    yield lambda: raw.MaxPoolGradGradWithArgmax(
        input=image, grad=image, argmax=image[:, 1::2, 1::2].astype("int64"), **window
    )
    yield lambda: raw.SparseFillEmptyRowsGrad(reverse_index_map=[1, 0], grad_values=[1.0, 2, 3])
    yield lambda: raw.Reverse(tensor=image, dims=[False, True, False, True])
    yield lambda: raw.Concat(concat_dim=1, values=[image, image])
    yield lambda: raw.TopK(input=image, k=1)
    yield lambda: raw.RegexFullMatch(input=["ab"], pattern="a.*")
    yield lambda: raw.ParseExampleV2(
        serialized=[example.SerializeToString()],
        names=tf.zeros([0], tf.string),
        sparse_keys=["b"],
        dense_keys=["a"],
        ragged_keys=tf.zeros([0], tf.string),
        dense_defaults=[tf.zeros([1], tf.int64)],
        num_sparse=1,
        sparse_types=[tf.float32],
        ragged_value_types=[],
        ragged_split_types=[],
        dense_shapes=[[1]],
    )


def small_graphs():
    return [
        *(partial(pipeline, step) for step in STEPS),
        *iterators(),
        partial(queue, tf.FIFOQueue, tf.int32, [[2]]),
        partial(queue, tf.PaddingFIFOQueue, tf.int32, [[None]]),
        partial(queue, tf.RandomShuffleQueue, 0, tf.int32, [[2]]),
        *tables(),
        *(partial(tensor_list, use) for use in LIST_USES),
        *(partial(update, write) for write in WRITES),
        sparse_parts,
        *(partial(bitmap, bits) for bits in (8, 24, 32)),
        *single_nodes(),
    ]
