"""Holds flowstone's observations against TensorFlow's."""

import numpy as np

# Relative to the largest finite magnitude in the expected tensor.
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-11}


def assert_close(actual, expected, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{what}: {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    )
    if expected.dtype.kind != "f":
        same = np.array_equal(actual, expected)
    else:
        wide = expected.astype(np.float64)
        bound = TOLERANCES[expected.dtype.name] * np.abs(wide[np.isfinite(wide)]).max(initial=0)
        same = np.allclose(actual.astype(np.float64), wide, rtol=0, atol=bound, equal_nan=True)
    assert same, f"{what}:\n{actual!r}\nnot\n{expected!r}"


def assert_identical(actual, expected, what):
    """Bit for bit, except that one NaN is as good as another."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f":
        actual, expected = (np.where(np.isnan(x), np.nan, x) for x in (actual, expected))
        same = actual.tobytes() == expected.tobytes()
    else:
        same = np.array_equal(actual, expected)
    assert same, f"{what}:\n{actual!r}\nis not identical to\n{expected!r}"


def assert_results(actual, expected, what, check=assert_close):
    """Compares the orders that both have."""
    for order, (ours, theirs) in enumerate(zip(actual, expected)):
        label = f"{what}, " + (f"order {order} gradient" if order else "output")
        assert len(ours) == len(theirs), f"{label}s: {len(ours)}, not {len(theirs)}"
        for i, (a, b) in enumerate(zip(ours, theirs)):
            # At second order, None or zeros depends on how the first was written.
            if order == 1:
                assert a["form"] == b["form"], f"{label} {i}: {a['form']}, not {b['form']}"
            check(*((a["dense"], b["dense"]) if order else (a, b)), f"{label} {i}")


def assert_nodes(actual, expected, what):
    extra, missing = sorted(actual.keys() - expected), sorted(expected.keys() - actual)
    assert not extra and not missing, f"{what}: extra nodes {extra}, missing nodes {missing}"
    for name, node in expected.items():
        for key in sorted(node, key=lambda key: key != "type"):
            ours, label = actual[name][key], f"{what}: {key} of node {name}"
            if key != "value":
                assert ours == node[key], f"{label} is {ours}, not {node[key]}"
            # The wording of an assertion is each implementation's own.
            elif ours.dtype != object or not ("Assert/" in name or "assert_broadcastable/" in name):
                assert_close(ours, node[key], label)


def covers(vague, precise):
    if vague is None or precise is None:
        return vague is None
    return len(vague) == len(precise) and all(a in (None, b) for a, b in zip(vague, precise))


def _outcome(seen):
    return seen.get("error"), len(seen["results"])


def _assert_outcome(seen, allowed, what):
    if _outcome(seen) not in allowed:
        message = f"{what}: (error, orders that ran) is {_outcome(seen)}, not {allowed[0]}"
        raise AssertionError(message) from seen.get("exception")


def recorded_results(recorded, mode):
    known = recorded["known shapes"]["results"]
    return known + recorded[mode]["results"][len(known) :]


def assert_agrees(observed, recorded):
    known = recorded["known shapes"]
    for mode, expected in recorded.items():
        seen = observed[mode]
        allowed = [_outcome(expected)]
        if expected is not known:
            # With less to go on, flowstone may still do as well as with known shapes. A mistake
            # that those reveal while building may also wait for the run.
            allowed.append(_outcome(known))
            if "error" in known:
                allowed.append((["InvalidArgumentError", "run"], len(known["results"])))
        _assert_outcome(seen, allowed, mode)
        assert_results(seen["results"], recorded_results(recorded, mode), mode)
        if "dtypes" not in seen or "dtypes" not in expected:
            continue
        assert seen["dtypes"] == expected["dtypes"], f"{mode}: dtypes {seen['dtypes']}"
        if "nodes" in expected:
            assert_nodes(seen["nodes"], expected["nodes"], mode)
        shapes = f"{mode}: static shapes {seen['shapes']}, recorded {expected['shapes']}"
        if expected is known and "nodes" in expected:
            assert seen["shapes"] == expected["shapes"], shapes
        if seen["results"]:
            assert all(map(covers, expected["shapes"], seen["shapes"])), shapes
            real = [value.shape for value in seen["results"][0]]
            assert all(map(covers, seen["shapes"], real)), f"{shapes}, really {real}"
