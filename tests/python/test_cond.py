import pytest

import flowstone as tf


def flags(count):
    return [tf.placeholder(tf.bool, [], name=name) for name in "pq"[:count]]


def wiring():
    """Each node as "name(inputs)", whatever the order in which they were made."""
    return {
        op.name
        + "("
        + " ".join([t.name for t in op.inputs] + [c.name for c in op.control_inputs])
        + ")"
        for op in tf.get_default_graph().get_operations()
    }


def test_cond_builds_tensorflows_nodes():
    (p,), x = flags(1), tf.placeholder(tf.float32, name="x")
    tf.cond(p, lambda: x + 1, lambda: x)
    assert wiring() == {
        "p()",
        "x()",
        "cond/Switch(p:0 p:0)",
        "cond/switch_t(cond/Switch:1)",
        "cond/switch_f(cond/Switch:0)",
        "cond/pred_id(p:0)",
        "cond/add/y(cond/switch_t)",
        "cond/add/Switch(x:0 cond/pred_id:0)",
        "cond/add(cond/add/Switch:1 cond/add/y:0)",
        "cond/Switch_1(x:0 cond/pred_id:0)",
        "cond/Merge(cond/Switch_1:0 cond/add:0)",
    }


def test_a_branch_that_returns_an_operation_waits_on_its_pivot():
    tf.cond(*flags(1), tf.no_op, tf.no_op)
    assert wiring() >= {
        "cond/NoOp(cond/switch_t)",
        "cond/control_dependency(cond/switch_t:0 cond/NoOp)",
        "cond/control_dependency_1(cond/switch_f:0 cond/NoOp_1)",
        "cond/Merge(cond/control_dependency_1:0 cond/control_dependency:0)",
    }


def test_nested_branches():
    (p, q), x = flags(2), tf.constant(5)
    y = tf.cond(p, lambda: tf.cond(q, lambda: x, lambda: 1), lambda: -x)
    sess = tf.Session()
    assert [sess.run(y, {p: a, q: b}) for a in (1, 0) for b in (1, 0)] == [5, 1, -5, -5]


def test_only_the_taken_branch_runs():
    (p,), v = flags(1), tf.Variable(0)
    step = tf.cond(p, lambda: tf.assign_add(v, 1), lambda: tf.assign_add(v, 100))
    needs_feed = tf.cond(p, lambda: 1, lambda: tf.placeholder(tf.int32, []))
    sess = tf.Session()
    sess.run(v.initializer)
    assert [sess.run(step, {p: flag}) for flag in (True, False, True)] == [1, 101, 102]
    assert sess.run(needs_feed, {p: True}) == 1
    assert step.graph.get_operation_by_name("cond/AssignAdd/Switch").type == "RefSwitch"


def test_results_keep_their_structure():
    (p,) = flags(1)
    slices = tf.IndexedSlices(tf.constant([1.0]), tf.constant([0]))
    results = [
        tf.cond(p, lambda: {"a": (1, 2.0)}, lambda: {"a": (3, 4.0)}),
        tf.cond(p, lambda: [1], lambda: [2]),
        tf.cond(p, lambda: [1], lambda: [2], strict=True),
        tf.cond(p, fn1=lambda: slices, fn2=lambda: -slices).values[0],
    ]
    assert tf.Session().run(results, {p: False}) == [{"a": (3, 4.0)}, 2, [2], -1]


@pytest.mark.parametrize(
    ("true_fn", "false_fn", "error"),
    [
        (lambda: None, lambda: 1, ValueError),
        (lambda: 1.0, lambda: 1, ValueError),
        (lambda: [1, 2], lambda: [1, 2, 3], ValueError),
        (lambda: [1, 2], lambda: (1, 2), TypeError),
        (1, lambda: 1, TypeError),
        (lambda: 1, None, TypeError),
    ],
)
def test_mismatched_branches(true_fn, false_fn, error):
    with pytest.raises(error):
        tf.cond(*flags(1), true_fn, false_fn)
    assert tf.Session().run(tf.constant(3)) == 3


def test_a_python_bool_is_no_predicate():
    with pytest.raises(TypeError, match="bool"):
        tf.cond(True, lambda: 1, lambda: 2)


def test_a_tensor_from_a_branch_cannot_be_fetched_directly():
    (p,), inner = flags(1), []
    tf.cond(p, lambda: inner.append(tf.constant(1)) or inner[0], lambda: 2)
    sess = tf.Session()
    with pytest.raises(ValueError, match="fetchable"):
        sess.run(inner[0], {p: True})
    assert sess.run(inner[0] + 1, {p: True}) == 2
    with pytest.raises(tf.errors.InvalidArgumentError):
        sess.run(inner[0] + 1, {p: False})


def test_case():
    p, q = flags(2)
    pairs = [(p, lambda: tf.constant(1)), (q, lambda: tf.constant(2))]
    first = tf.case(pairs, lambda: tf.constant(3))
    exclusive = tf.case(dict(pairs), lambda: tf.constant(3), exclusive=True)
    no_default = tf.case(pairs)
    sess = tf.Session()
    assert [sess.run(first, {p: a, q: b}) for a in (1, 0) for b in (1, 0)] == [1, 1, 2, 3]
    assert sess.run([exclusive, no_default], {p: False, q: True}) == [2, 2]
    for result, flag in ((exclusive, True), (no_default, False)):
        with pytest.raises(tf.errors.InvalidArgumentError):
            sess.run(result, {p: flag, q: flag})


@pytest.mark.parametrize("dtype", [tf.int32, tf.float32])
def test_assert(dtype):
    x = tf.placeholder(dtype, [])
    with tf.control_dependencies([tf.Assert(x > 0, ["x is not positive", x])]):
        y = tf.identity(x)
    sess = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x is not positive.*-37"):
        sess.run(y, {x: -37})
    assert sess.run(y, {x: 2}) == 2


def test_group_and_tuple_run_everything():
    a, b = tf.Variable(0), tf.Variable(0)
    bumps = [tf.assign_add(a, 1), tf.assign_add(b, 10)]
    gated = tf.tuple([tf.constant(7), None, bumps[0]], control_inputs=[bumps[1]])
    sess = tf.Session()
    sess.run(tf.group(a.initializer, [b.initializer]))
    sess.run(tf.group(bumps))
    assert (sess.run(gated[0]), gated[1]) == (7, None)
    assert sess.run([a, b]) == [2, 20]
    with pytest.raises(TypeError):
        tf.group(a, None)
