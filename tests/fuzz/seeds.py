"""Writes the fuzzers' first inputs: `python seeds.py FOLDER` fills FOLDER/TARGET/corpus."""

import gzip
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
from file_graphs import write_files
from graph_seeds import graph_seeds

import flowstone as tf

DATA = Path(__file__).parent.parent / "data"


def take_number(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def tables():
    for path in sorted((DATA / "checkpoints").glob("*/v*")):
        if path.suffix in ("", ".index"):
            yield path.read_bytes()


def checkpoints():
    """In the form that files.cc reads. flowstone's small tables have one block, uncompressed."""
    folder = DATA / "checkpoints" / "flowstone-0.1"
    for name, data in [("v1", b""), ("v2.index", (folder / "v2.data-00000-of-00001").read_bytes())]:
        table = (folder / name).read_bytes()
        end = take_number(table, len(table) - 48)[0] - 5
        end -= 4 * (int.from_bytes(table[end - 4 : end], "little") + 1)
        pieces, at = [data], 0
        while at < end:
            key_size, at = take_number(table, at + 1)
            value_size, at = take_number(table, at)
            for size in key_size, value_size:
                pieces.append(table[at : at + size])
                at += size
        yield b"<|>".join(pieces)


def records(scratch):
    with tf.io.TFRecordWriter(str(scratch)) as writer:
        for record in b"first\r\n", b"", b"\xef\xbb\xbfline\n" * 20:
            writer.write(record)
    plain = scratch.read_bytes()
    yield from (b"\0" + plain, b"\1" + zlib.compress(plain), b"\2" + gzip.compress(plain) * 2)
    yield from (bytes([options]) + plain for options in (4, 5, 6))


def examples():
    features = {
        "f": tf.train.Feature(float_list=tf.train.FloatList(value=[1.5, -2])),
        "i": tf.train.Feature(int64_list=tf.train.Int64List(value=[3, -4])),
        "s": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"one", b""])),
    }
    context = tf.train.Features(feature=features)
    steps = {key: tf.train.FeatureList(feature=[value] * 2) for key, value in features.items()}
    lists = tf.train.FeatureLists(feature_list=steps)
    yield tf.train.Example(features=context).SerializeToString()
    yield tf.train.SequenceExample(context=context, feature_lists=lists).SerializeToString()


def parse_examples(data):
    types = {"f": tf.float32, "i": tf.int64, "s": tf.string}
    fixed = {key: tf.io.FixedLenFeature([2], t) for key, t in types.items()}
    sparse = {key: tf.io.VarLenFeature(t) for key, t in types.items()}
    steps = {key: tf.io.FixedLenSequenceFeature([2], t, True) for key, t in types.items()}
    for features in sparse, steps:
        tf.io.parse_example([data, b"", data], features)
    tf.io.parse_single_example(data, fixed)
    tf.io.parse_single_sequence_example(data, fixed, steps)
    tf.io.parse_sequence_example([data, b""], sparse, sparse)


def parse_csv(data):
    tf.io.decode_csv(data, [[0], [0.0], [""], np.zeros(1, "int64"), np.zeros(1)])
    tf.io.decode_csv([data, data], [[""], tf.zeros([0])], select_cols=[1, 3], na_value="NA")
    tf.io.decode_csv(data, [[""], [0]], field_delim="\t", use_quote_delim=False)


def sounds():
    with tf.Graph().as_default(), tf.Session() as session:
        for channels in 1, 3:
            samples = np.linspace(-1, 1, 6 * channels, dtype="float32").reshape(6, channels)
            yield session.run(tf.audio.encode_wav(samples, 8000))


def parse_sounds(data):
    for channels, samples in (-1, -1), (1, 4), (4, 50):
        tf.audio.decode_wav(data, channels, samples)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    seeds = {
        "table": tables(),
        "checkpoint": checkpoints(),
        "records": records(folder / "written.tfrecord"),
        "example": examples(),
        "csv": [b'1,2.5,"a,""b""",-9,1e-3', b",,,,", b"a,NA,c,inf\r\n", b'"x\t 7'],
        "wav": sounds(),
        "graph": graph_seeds(),
    }
    for target, inputs in seeds.items():
        corpus = folder / target / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (corpus / f"seed-{number}").write_bytes(data)
    write_files(folder / "graph")
    for path in (DATA / "graphs").glob("*.pb"):
        shutil.copy(path, folder / "graph" / "corpus")
    for target, parse in ("example", parse_examples), ("csv", parse_csv), ("wav", parse_sounds):
        with tf.Graph().as_default() as graph:
            parse(tf.placeholder(tf.string, [], "input"))
        (folder / target / "parsers.pb").write_bytes(graph.as_graph_def().SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
