"""`tf.contrib.util`: between tensors, their messages and arrays."""

from flowstone._framework.convert import constant_value
from flowstone._tensor_proto import make_ndarray, make_tensor_proto

__all__ = ["constant_value", "make_ndarray", "make_tensor_proto"]
