"""Seeds whose ops read files, and those files, which lie in the fuzzer's working folder."""

import gzip
import shutil
from functools import partial
from pathlib import Path

import flowstone as tf

raw, data = tf.raw_ops, tf.data

CHECKPOINTS = Path(__file__).parent.parent / "data" / "checkpoints" / "tensorflow-1.14"
ROWS = b'a,1\r\n"b",2\nc,3\n'


def write_files(folder):
    (folder / "rows").write_bytes(ROWS)
    (folder / "rows.gz").write_bytes(gzip.compress(ROWS))
    with tf.io.TFRecordWriter(str(folder / "records")) as writer:
        for record in b"first", b"", b"third":
            writer.write(record)
    for path in CHECKPOINTS.glob("v*"):
        shutil.copy(path, folder)


READERS = [
    ("rows", lambda: tf.TextLineReader(1)),
    ("rows", lambda: tf.FixedLengthRecordReader(3, 1, 1, 2)),
    ("rows.gz", lambda: tf.FixedLengthRecordReader(5, encoding="GZIP")),
    ("rows", tf.WholeFileReader),
    ("rows", tf.IdentityReader),
    ("records", tf.TFRecordReader),
]


def read(path, make_reader):
    names, reader = tf.FIFOQueue(2, tf.string), make_reader()
    with tf.control_dependencies([names.enqueue_many([[path, path]])]):
        names.close()
    reader.read(names)
    reader.read_up_to(names, 3)
    reader.num_records_produced()
    reader.reset()


DATASETS = [
    lambda: data.TextLineDataset(["rows.gz"], "GZIP").cache().repeat(2),
    lambda: data.TFRecordDataset(["records"]),
    lambda: data.FixedLengthRecordDataset(["rows"], 4, 1, 2),
    lambda: data.FixedLengthRecordDataset(["rows.gz"], 4, 1, 2, compression_type="GZIP"),
    lambda: data.experimental.CsvDataset(["rows"], ["", 0], header=True),
    lambda: data.experimental.CsvDataset(["rows"], [0.0], select_cols=[1]),
]


def drain(make_dataset):
    make_dataset().batch(9).make_initializable_iterator().get_next()


def table(key_type, key_index, value_type, value_index):
    handle = raw.HashTableV2(key_dtype=key_type, value_dtype=value_type)
    columns = {"key_index": key_index, "value_index": value_index, "delimiter": ","}
    raw.InitializeTableFromTextFileV2(table_handle=handle, filename="rows", vocab_size=3, **columns)
    raw.LookupTableExportV2(table_handle=handle, Tkeys=key_type, Tvalues=value_type)


def restore(prefix):
    part = "100 3 60,20:1,2"
    raw.Restore(file_pattern=prefix, tensor_name="table", dt=tf.float32)
    raw.RestoreSlice(file_pattern=prefix, tensor_name="table", shape_and_slice=part, dt=tf.float32)
    raw.RestoreV2(
        prefix=prefix,
        tensor_names=["table"] * 2,
        shape_and_slices=["", part],
        dtypes=[tf.float32] * 2,
    )


def file_graphs():
    return [
        *(partial(read, *reader) for reader in READERS),
        *(partial(drain, dataset) for dataset in DATASETS),
        partial(table, tf.string, 0, tf.int64, 1),
        partial(table, tf.int64, -1, tf.string, -2),
        *(partial(restore, prefix) for prefix in ("v1", "v1_sharded-?????-of-00002", "v2_sharded")),
        lambda: tf.read_file("rows"),
        lambda: tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 2, True, 3, vocab_file="rows"),
    ]
