"""The assertions of `tf.test.TestCase`. They take arrays, lists or tensors."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest

import flowstone as tf


class Assertions(absltest.TestCase):
    def _array(self, value: Any) -> Any:
        if any(isinstance(leaf, (tf.Tensor, tf.Variable)) for leaf in tf.nest.flatten(value)):
            value = self.evaluate(tf.convert_to_tensor(value))  # type: ignore[attr-defined]
        try:
            return np.asarray(value)
        except ValueError:  # rows of different lengths
            rows = np.empty(len(value), object)
            rows[:] = [self._array(row).tolist() for row in value]
            return rows

    def _assert_all(self, holds: Any, claim: str, msg: str | None = None, **shown: Any) -> None:
        failed = ~np.asarray(holds, bool)
        if failed.any():
            lines = [f"{claim} at {failed.sum()} of {failed.size} places. {msg or ''}"]
            lines.append(f"where: {np.argwhere(failed)[:6].tolist()}")
            lines += [f"{name}: {array[failed][:6]}" for name, array in shown.items()]
            self.fail("\n".join(lines))

    def _pair(self, a: Any, b: Any, msg: str | None) -> tuple[Any, Any]:
        a, b = self._array(a), self._array(b)
        self.assertEqual(a.shape, b.shape, f"The shapes differ. {msg or ''}")
        return a, b

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        a, b = self._pair(a, b, msg)
        self._assert_all((a == b) | ((a != a) & (b != b)), "Not equal", msg, a=a, b=b)

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Also compares nested lists, tuples and dicts, leaf by leaf."""
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in (a, b))
        self.assertEqual(isinstance(a, Mapping), isinstance(b, Mapping), "Only one is a dict.")
        if isinstance(a, Mapping):
            self.assertCountEqual(a, b, msg)
            keys: Any = a
        elif isinstance(a, (list, tuple)) and isinstance(b, (list, tuple)):
            self.assertEqual(len(a), len(b), f"The lengths differ. {msg or ''}")
            keys = range(len(a))
        else:
            a, b = self._pair(a, b, msg)
            close = np.isclose(a, b, rtol, atol, equal_nan=True)
            return self._assert_all(close, f"Not within {rtol=}, {atol=}", msg, a=a, b=b)
        for key in keys:
            self.assertAllClose(a[key], b[key], rtol, atol, f"{msg or ''}[{key!r}]")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        a, b = self._array(a), self._array(b)
        wider = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        rtols, atols = zip((rtol, atol), *(wider.get(x.dtype.name, (0, 0)) for x in (a, b)))
        self.assertAllClose(a, b, max(rtols), max(atols), msg)

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="The values are close everywhere."):
            self.assertAllClose(a, b, **kwargs)

    def _assert_compares(self, a: Any, compare: Any, bound: Any) -> None:
        a = self._array(a)
        self._assert_all(compare(a, bound), f"Not {compare.__name__} {bound}", values=a)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.greater, comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.greater_equal, comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.less, comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.less_equal, comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        a = self._array(target)
        self._assert_compares(a, np.greater if open_lower_bound else np.greater_equal, lower_bound)
        self._assert_compares(a, np.less if open_upper_bound else np.less_equal, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        self._assert_compares(target, np.isin, list(expected_set))

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        near = f1 == f2 or math.fabs(f1 - f2) <= err
        self.assertTrue(near, f"{f1} is not within {err} of {f2}. {msg or ''}")

    def assertArrayNear(
        self, farray1: Any, farray2: Any, err: float, msg: str | None = None
    ) -> None:
        for f1, f2 in zip(*self._pair(farray1, farray2, msg)):
            self.assertNear(f1, f2, err, msg)

    def assertNDArrayNear(
        self, ndarray1: Any, ndarray2: Any, err: float, msg: str | None = None
    ) -> None:
        self.assertLess(np.linalg.norm(self._array(ndarray1) - self._array(ndarray2)), err, msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._array(target).dtype, expected_dtype)

    def assertShapeEqual(self, np_array: Any, tf_tensor: Any, msg: str | None = None) -> None:
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    def assertDeviceEqual(self, device1: str, device2: str, msg: str | None = None) -> None:
        first, second = (tf.DeviceSpec.from_string(d or "").to_string() for d in (device1, device2))
        self.assertEqual(first, second, msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, message: Any, msg: str | None = None
    ) -> None:
        from google.protobuf import text_format

        expected = expected_message_maybe_ascii
        if isinstance(expected, str):
            expected = text_format.Merge(expected, type(message)())
        self.assertIsInstance(expected, type(message), msg)
        self.assertEqual(str(expected), str(message), msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        with self.assertRaises(exception_type) as caught:
            yield
        expected, error = expected_err_re_or_predicate, caught.exception
        matches = expected(error) if callable(expected) else re.search(expected, str(error))
        self.assertTrue(matches, f"{error!r} does not match {expected!r}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(tf.errors.OpError, expected_err_re_or_predicate)

    # Python 3.12 removed these spellings.
    assertEquals = absltest.TestCase.assertEqual
    assertNotEquals = absltest.TestCase.assertNotEqual
    assertAlmostEquals = absltest.TestCase.assertAlmostEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertRegexpMatches = absltest.TestCase.assertRegex
