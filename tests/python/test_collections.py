import collections

import pytest

import flowstone as tf


def test_get_collection_copies_and_the_ref_does_not():
    tf.add_to_collection("k", 1)
    tf.get_collection("k").append(2)
    tf.get_collection_ref("k").append(3)
    assert tf.get_collection("k") == [1, 3]
    assert tf.get_collection("other") == tf.Graph().get_collection("k") == []


def test_several_collections_at_once():
    tf.add_to_collections(["a", "b", "a"], 1)
    tf.add_to_collections("ab", 2)
    assert [tf.get_collection(key) for key in ("a", "b", "ab")] == [[1], [1], [2]]
    graph = tf.get_default_graph()
    graph.clear_collection("a")
    assert sorted(graph.get_all_collection_keys()) == ["ab", "b"]


def test_scope_is_a_pattern_for_the_start_of_names():
    items = [tf.constant(0, name=name) for name in ("net/a", "net_1/a", "other/net")]
    for item in [*items, "nameless"]:
        tf.add_to_collection("k", item)
    assert tf.get_collection("k", "net") == items[:2]
    assert tf.get_collection("k", ".*/net") == items[2:]


def test_standard_keys():
    keys = tf.GraphKeys
    assert keys.VARIABLES == keys.GLOBAL_VARIABLES == "variables"
    assert (keys.UPDATE_OPS, keys.TABLE_INITIALIZERS) == ("update_ops", "table_initializer")


def test_nest_walks_dicts_by_sorted_key_and_keeps_their_order():
    pair = collections.namedtuple("pair", "x y")
    structure = {"b": pair(1, [2]), "a": ("text", None)}
    assert tf.nest.flatten(structure) == ["text", None, 1, 2]
    packed = tf.nest.pack_sequence_as(structure, [0, 1, 2, 3])
    assert list(packed.items()) == [("b", pair(2, [3])), ("a", (0, 1))]
    assert tf.nest.map_structure(lambda a, b: a + b, packed, packed)["b"].y == [6]


@pytest.mark.parametrize(
    ("other", "error"), [((1, 2), TypeError), ([1], ValueError), ([1, [2]], ValueError)]
)
def test_nest_refuses_different_structures(other, error):
    with pytest.raises(error):
        tf.nest.assert_same_structure([1, 2], other)
