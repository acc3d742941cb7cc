"""`tf.debugging`: assertions and checks."""

# ruff: noqa: F401

from flowstone._framework.control_flow import Assert
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops.logic import check_numerics, is_finite, is_inf, is_nan
from flowstone._ops.logic import verify_tensor_all_finite as assert_all_finite

__getattr__, __dir__ = _lazy_namespace(__name__, parts=["flowstone._ops.checks"])
