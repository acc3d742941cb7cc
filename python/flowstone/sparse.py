"""`tf.sparse`: the ops on sparse tensors under their newer names."""

from flowstone._framework import sparse_tensor as _tensor
from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._ops import sparse_cross as _cross
from flowstone._ops import sparse_layout as _layout
from flowstone._ops import sparse_math as _math

SparseTensor = _tensor.SparseTensor
placeholder = _tensor.sparse_placeholder

concat = _layout.sparse_concat
cross = _cross.cross
cross_hashed = _cross.cross_hashed
expand_dims = _layout.expand_dims
eye = _layout.eye
fill_empty_rows = _layout.sparse_fill_empty_rows
mask = _layout.sparse_mask
merge = _layout.sparse_merge
reorder = _layout.sparse_reorder
reset_shape = _layout.sparse_reset_shape
reshape = _layout.sparse_reshape
retain = _layout.sparse_retain
slice = _layout.sparse_slice
split = _layout.sparse_split
to_dense = _layout.sparse_tensor_to_dense
to_indicator = _layout.sparse_to_indicator
transpose = _layout.sparse_transpose

add = _math.sparse_add
maximum = _math.sparse_maximum
minimum = _math.sparse_minimum
reduce_max = _math.sparse_reduce_max
reduce_max_sparse = _math.sparse_reduce_max_sparse
reduce_sum = _math.sparse_reduce_sum
reduce_sum_sparse = _math.sparse_reduce_sum_sparse
segment_mean = _math.sparse_segment_mean
segment_sqrt_n = _math.sparse_segment_sqrt_n
segment_sum = _math.sparse_segment_sum
softmax = _math.sparse_softmax
matmul = sparse_dense_matmul = _math.sparse_tensor_dense_matmul

__getattr__, __dir__ = _lazy_namespace(__name__)
