import gzip
import os
import subprocess
import sys

import pytest

import flowstone as tf

RECORDS = [b"", b"first", bytes(range(256)) * 700, b"last"]
COMPRESSIONS = ["", "GZIP", "ZLIB"]


def write(path, records, compression=""):
    with tf.python_io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path.read_bytes()


def read(path, compression=""):
    return list(tf.python_io.tf_record_iterator(path, compression))


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_records_come_back(tmp_path, compression):
    write(tmp_path / "a", RECORDS, compression)
    assert read(tmp_path / "a", compression) == RECORDS


def test_gzip_files_are_standard_and_may_be_concatenated(tmp_path):
    packed = write(tmp_path / "a", RECORDS, "GZIP")
    assert gzip.decompress(packed) == write(tmp_path / "b", RECORDS)
    (tmp_path / "c").write_bytes(packed * 2)
    assert read(tmp_path / "c", "GZIP") == RECORDS * 2


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_every_cut_of_a_compressed_file_is_data_loss(tmp_path, compression):
    path, records = tmp_path / "cut.rec", [b"one", b"two"]
    whole = write(path, records, compression)
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        arrived = []
        with pytest.raises(tf.errors.DataLossError, match=r"cut\.rec is cut short at byte"):
            arrived.extend(tf.python_io.tf_record_iterator(path, compression))
        assert arrived == records[: len(arrived)]
    assert arrived == records


def test_the_wrong_compression_is_named(tmp_path):
    write(tmp_path / "packed", RECORDS, "GZIP")
    write(tmp_path / "plain", RECORDS)
    with pytest.raises(tf.errors.DataLossError, match="compressed with GZIP"):
        read(tmp_path / "packed")
    with pytest.raises(tf.errors.DataLossError, match="not compressed"):
        read(tmp_path / "plain", "GZIP")


def test_a_writer_that_is_never_closed_loses_nothing(tmp_path):
    program = (
        "import os, sys, flowstone as tf\n"
        "writer = tf.io.TFRecordWriter(sys.argv[1], 'GZIP')\n"
        "writer.write(b'kept')\n"
        "os.wait() if os.fork() else sys.exit()\n"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "a"], check=True)
    assert read(tmp_path / "a", "GZIP") == [b"kept"]


def test_a_closed_writer_refuses_records(tmp_path):
    writer = tf.io.TFRecordWriter(tmp_path / "a")
    writer.write(b"x")
    writer.flush()
    assert read(tmp_path / "a") == [b"x"]
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"y")


def test_gfile(tmp_path):
    folder = str(tmp_path / "run[1]" / "logs")
    path = os.path.join(folder, "a.txt")
    tf.gfile.MakeDirs(folder)
    with tf.gfile.GFile(path, "w") as file:
        file.write("é\r\nb")
    assert tf.gfile.Open(path).readlines() == ["é\n", "b"]
    assert tf.gfile.FastGFile(path, "rb").read() == "é\r\nb".encode()
    assert tf.gfile.Glob(path) == [path]
    assert list(tf.gfile.Walk(folder)) == [(folder, [], ["a.txt"])]
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.gfile.Copy(path, path)
    tf.gfile.DeleteRecursively(folder)
    with pytest.raises(tf.errors.NotFoundError, match=r"a\.txt"):
        tf.gfile.GFile(path).read()


def test_file_ops(tmp_path):
    path, contents = str(tmp_path / "new" / "a.bin"), bytes(range(256)) * 256
    with tf.Session() as session:
        session.run(tf.write_file(path, contents))
        assert session.run(tf.read_file(path)) == contents
        assert list(session.run(tf.matching_files(f"{tmp_path}/*/*.bin"))) == [path.encode()]
