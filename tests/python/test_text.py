import contextlib

import numpy as np
import pytest

import flowstone as tf


def run(fetches):
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(fetches)


def decode(record):
    return run(tf.decode_csv(record, [[0], [0.0], [""]]))


@pytest.mark.parametrize(
    "record", ["1,2.5,é", "\ufeff1,2.5,é\r", '"1", "2.5" ,"é"\r\n', " 1 , +2.5 ,é"]
)
def test_csv_as_people_save_it(record):
    assert decode(record) == [1, 2.5, "é".encode()]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1;2,5;a", "'1;2,5;a' has 2 fields.*field_delim=';'"),
        ('"1"\t"2"\t"a"', r"field_delim='\\t'"),
        ("id,size,name", "field 0 of the record 'id,size,name' is 'id'.*header row"),
        ("\r", "blank line"),
        ("# made by", "comment"),
        ("1,2,a,", "ends in a separator"),
        ("1,n/a,b", "field 1.*na_value"),
        ("1.5,2,a", "record_defaults"),
        ('1,2,"a', "never closed"),
    ],
)
def test_csv_errors_name_the_cause(record, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        decode(record)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r", b"\r\r\n"])
@pytest.mark.parametrize("shift", range(4))
def test_csv_line_ends_across_the_edge_of_the_buffer(tmp_path, end, shift):
    rows = [b"x" * (2**16 - 5 - shift), b"y", b"z"]
    path = tmp_path / "rows.csv"
    path.write_bytes(b'\xef\xbb\xbf"%b"' % rows[0] + end + end.join(rows[1:]) + end)
    dataset = tf.data.experimental.CsvDataset(path, ["blank"]).batch(9)
    assert list(run(dataset.make_one_shot_iterator().get_next())[0]) == rows


@pytest.mark.parametrize("end", [b"\r", b"\r\r\n"])
def test_columns_are_inferred_whatever_the_line_ends(tmp_path, end):
    path = tmp_path / "table.csv"
    path.write_bytes(end.join([b"n,word", b"1,a", b"2,b", b""]))
    dataset = tf.data.experimental.make_csv_dataset(path, 9, num_epochs=1, shuffle=False)
    columns = run(dataset.make_one_shot_iterator().get_next())
    assert {name: list(c) for name, c in columns.items()} == {"n": [1, 2], "word": [b"a", b"b"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n;size\n1;2,5\n", "separator is ';'"),
        ("Report\nn,size\n1,2\n", "title"),
        ("Report,,\nn,size,word\n1,2,a\n", "title"),
        ("n,size\n1,2\n  \n", "blank line"),
        ("", "is empty"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, text, cause):
    path = tmp_path / "table.csv"
    path.write_text(text)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=cause):
        run(tf.data.experimental.make_csv_dataset(path, 9).make_one_shot_iterator().get_next())


def test_damaged_examples_are_parsed_or_refused():
    example = tf.train.Example()
    example.features.feature["i"].int64_list.value.extend([-1, 2**40])
    example.features.feature["f"].float_list.value.extend([0.5, 2])
    example.features.feature["s"].bytes_list.value.append(b"text")
    whole = example.SerializeToString(deterministic=True)
    serialized = tf.placeholder(tf.string, [])
    features = {
        "i": tf.FixedLenFeature([2], tf.int64),
        "f": tf.FixedLenSequenceFeature([], tf.float32, True),
        "s": tf.VarLenFeature(tf.string),
    }
    parsed = tf.parse_single_example(serialized, features)
    with tf.Session() as session:
        assert list(session.run(parsed, {serialized: whole})["i"]) == [-1, 2**40]
        for at in range(len(whole)):
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(parsed, {serialized: whole[:at]})
            for byte in (b"\0", b"\x7f", b"\xff"):
                damaged = whole[:at] + byte + whole[at + 1 :]
                with contextlib.suppress(tf.errors.InvalidArgumentError):
                    assert session.run(parsed, {serialized: damaged})["i"].shape == (2,)


def test_ragged_features_of_newer_graphs():
    example = tf.train.Example()
    example.features.feature["r"].int64_list.value.extend([4, 5])
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=[b"", example.SerializeToString()],
        names=[],
        sparse_keys=[],
        dense_keys=[],
        ragged_keys=["r"],
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.int64],
        ragged_split_types=[tf.int32],
        dense_shapes=[],
    )
    values, splits = run(parsed.ragged_values + parsed.ragged_row_splits)
    assert (list(values), list(splits)) == ([4, 5], [0, 0, 2])


@pytest.mark.parametrize("text", ["a\né\n", "\ufeffa\r\né\r\n", "a\né", "a\né\n\n"])
def test_vocabulary_as_people_save_it(tmp_path, text):
    path = tmp_path / "words"
    path.write_bytes(text.encode())
    ids = tf.lookup.index_table_from_file(path, num_oov_buckets=1).lookup(["é", "a", "?"])
    words = tf.lookup.index_to_string_table_from_file(path).lookup(ids)
    assert [list(x) for x in run([ids, words])] == [[1, 0, 2], ["é".encode(), b"a", b"UNK"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\t1\n\nb\t2\n", "line 2 of .* is blank"),
        (b"a,1\n", "'a,1', has no column 1; is its separator"),
        (b"word\tid\na\t1\n", "header row"),
        (b"a\t1\rb\t2\r", "CR alone"),
        ("a\t1\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_vocabulary_errors_name_the_cause(tmp_path, content, message):
    (tmp_path / "words").write_bytes(content)
    table = tf.lookup.index_table_from_file(
        tmp_path / "words", key_column_index=0, value_column_index=1
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run(table.size())


def test_initializing_a_table_twice_changes_nothing():
    table = tf.lookup.index_table_from_tensor([7, 3], dtype=tf.int64)
    with tf.control_dependencies([table.initializer]):
        assert list(run(table.lookup([3, 4]))) == [1, -1]


def test_a_mutable_table_changes_and_is_saved(tmp_path):
    table = tf.lookup.MutableHashTable(tf.string, tf.float32, [0.0, 0.0])
    found = table.lookup(["a", "b", "c"])
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(table.insert(["a", "b", "c"], [[1, 2], [3, 4], [5, 6]]))
        session.run(table.remove(["a", "z"]))
        session.run(table.insert(["b"], [[7, 8]]))
        prefix = saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
    with tf.Session() as session:
        saver.restore(session, prefix)
        np.testing.assert_array_equal(session.run(found), [[0, 0], [7, 8], [5, 6]])
        assert session.run(table.size()) == 2
