"""What can be seen of a pipeline, as plain values. Runs on Python 3.7 too."""

import os
import tempfile
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_name("answers.json")
FILES = {
    "a.txt": b"1,x\n2,y\n3,z\n",
    "b.txt": b'4,\n5,"u,v"',
    "table.csv": b"a,b,c,d,e\n1,2.5,x,3000000000,\n2,,y,1,\n3,1e3,,2,\n",
    "breaks.csv": b'"h\n1",h2\r\n"a\nb",c\n"d\r\n""\n\n",","\r\ng,h',
    "mac.csv": b'h1,h2\r1,"a\rb"\r2,c\n3,d\r\n4,e\r',
    "mac_gaps.csv": b"a\r\rb\r",
    "gaps.csv": b'a\n\nb"c\nd\n',
    "open.csv": b'a\n"b\nc\n',
    "empty.csv": b"",
    "c.txt": b"6,w\n",
    "fixed.bin": b"HHaaabbbcccF",
}


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [plain(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float):
        return round(value, 5)
    return value if isinstance(value, int) else getattr(value, "__name__", None) or str(value)


def elements(tf, sess, element, limit=40):
    found = []
    while len(found) < limit:
        try:
            found.append(plain(sess.run(element)))
        except tf.errors.OutOfRangeError:
            break
        except tf.errors.OpError as error:
            return [*found, type(error).__name__]
    return found


def observe_with(tf, case, one_shot):
    with tf.Graph().as_default() as graph:
        graph.seed = 7
        try:
            dataset = case()
            make = (
                tf.data.make_one_shot_iterator if one_shot else tf.data.make_initializable_iterator
            )
            iterator = make(dataset)
        except (TypeError, ValueError) as error:
            return type(error).__name__
        element = iterator.get_next()
        parts = dataset.output_types, dataset.output_shapes, dataset.output_classes
        seen = {"nodes": len(graph.get_operations()), "structure": plain(parts)}
        seen["names"] = [op.name for op in graph.get_operations() if "Iterator" in op.type]
        with tf.Session() as sess:
            sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
            try:
                sess.run([] if one_shot else iterator.initializer)
                seen["elements"] = elements(tf, sess, element)
            except tf.errors.OpError as error:
                seen["elements"] = [type(error).__name__]
        return seen


def observe(tf, case):
    """For an initializable iterator and, unless it is `initializable_only`, a one-shot one."""
    start = os.getcwd()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        try:
            for name, content in FILES.items():
                Path(name).write_bytes(content)
            with tf.io.TFRecordWriter("r.gz", "GZIP") as writer:
                for record in (b"one", b"", b"three"):
                    writer.write(record)
            kinds = [False] if hasattr(case, "initializable_only") else [False, True]
            return [observe_with(tf, case, one_shot) for one_shot in kinds]
        finally:
            os.chdir(start)
