"""Ops that pass on, reorder, repeat or pad the elements of a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowstone._framework import raw
from flowstone._framework.convert import TensorLike, constant_value, convert_to_tensor
from flowstone._framework.scopes import name_scope
from flowstone._framework.tensor import Tensor
from flowstone._ops import creation, joining, shapes
from flowstone._ops.keywords import renamed

__all__ = [
    "broadcast_to",
    "identity",
    "identity_n",
    "invert_permutation",
    "matrix_diag",
    "matrix_diag_part",
    "matrix_set_diag",
    "matrix_transpose",
    "meshgrid",
    "pad",
    "reverse",
    "reverse_sequence",
    "reverse_v2",
    "stop_gradient",
    "tile",
    "transpose",
]


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """A new tensor with the value of `input`."""
    return raw.Identity(input, name=name)


def identity_n(input: Sequence[TensorLike], name: str | None = None) -> list[Tensor]:
    """New tensors with the values of `input`, ready once all of them are."""
    return raw.IdentityN(input, name=name)


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    """The value of `input`, which gradients treat as a constant."""
    return raw.StopGradient(input, name=name)


def transpose(
    a: TensorLike, perm: TensorLike = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """Makes axis `perm[i]` of `a` axis i. By default the axes are reversed."""
    with name_scope(name, "transpose", [a]) as scope:
        if perm is None:
            a = convert_to_tensor(a, name="a")
            if a.shape.ndims is None:
                ndims = raw.Rank(a)
                perm = (ndims - 1) - raw.Range(0, ndims, 1)
            else:
                perm = np.arange(a.shape.ndims - 1, -1, -1, dtype=np.int32)
        result = raw.Transpose(a, perm, name=scope)
    if conjugate and result.dtype.is_complex:
        raise NotImplementedError("flowstone has no complex arithmetic, so it cannot conjugate")
    return result


def matrix_transpose(
    a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swaps the last two axes."""
    with name_scope(name, "matrix_transpose", [a]):
        a = convert_to_tensor(a, name="a")
        ndims = a.shape.ndims
        perm: TensorLike
        if ndims is None:
            count = raw.Rank(a)
            perm = joining.concat([raw.Range(0, count - 2, 1), [count - 1, count - 2]], 0)
        elif ndims < 2:
            raise ValueError(f"a matrix has at least two axes, but the shape is {a.shape}")
        else:
            perm = [*range(ndims - 2), ndims - 1, ndims - 2]
        return transpose(a, perm, conjugate=conjugate)


def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """The y with `y[x[i]] == i`."""
    return raw.InvertPermutation(x, name=name)


def reverse(tensor: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Reverses the order along each axis in the vector `axis`."""
    return raw.ReverseV2(tensor, axis, name=name)


reverse_v2 = reverse


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of the i-th sequence of a batch."""
    seq_axis = renamed("seq_axis", seq_axis, "seq_dim", seq_dim)
    batch_axis = renamed("batch_axis", batch_axis, "batch_dim", batch_dim)
    if seq_axis is None:
        raise TypeError("tf.reverse_sequence needs seq_axis")
    return raw.ReverseSequence(
        input, seq_lengths, seq_dim=seq_axis, batch_dim=batch_axis, name=name
    )


def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """Repeats `input` `multiples[i]` times along axis i."""
    return raw.Tile(input, multiples, name=name)


def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """Repeats `input` to fill `shape`, as arithmetic broadcasts it."""
    return raw.BroadcastTo(input, shape, name=name)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: TensorLike = 0,
) -> Tensor:
    """Adds `paddings[i] == [before, after]` elements around axis i.

    They are `constant_values`, or mirror the tensor without (REFLECT) or with (SYMMETRIC) its edge.
    """
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        result = raw.MirrorPad(tensor, paddings, mode=mode, name=name)
    elif mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode}")
    elif isinstance(constant_values, int | float | np.generic) and constant_values == 0:
        result = raw.Pad(tensor, paddings, name=name)
    else:
        result = raw.PadV2(tensor, paddings, constant_values, name=name)
    _keep_sizes_with_constant_padding(result)
    return result


def _keep_sizes_with_constant_padding(padded: Tensor) -> None:
    inside, paddings = padded.op.inputs[0].shape, padded.op.inputs[1].op
    if inside.ndims is None or paddings.type != "Pack" or paddings.get_attr("axis") != 0:
        return
    pairs = map(constant_value, paddings.inputs)
    padded.set_shape(
        [
            None if size is None or pair is None else size + int(pair.sum())
            for size, pair in zip(inside.as_list(), pairs, strict=True)
        ]
    )


def meshgrid(*args: TensorLike, **kwargs: Any) -> list[Tensor]:
    """The coordinates of every point of the grid that the vectors span.

    With `indexing="xy"`, the default, the first two axes are swapped; with "ij" they are not.
    """
    indexing, name = kwargs.pop("indexing", "xy"), kwargs.pop("name", "meshgrid")
    if kwargs:
        raise TypeError(f"meshgrid() got an unexpected keyword argument {next(iter(kwargs))!r}")
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")

    def along(axis: int, x: Tensor) -> Tensor:
        return raw.Reshape(x, [-1 if i == axis else 1 for i in range(len(args))])

    with name_scope(name, "meshgrid", args):
        lines = [along(axis, joining.stack(x)) for axis, x in enumerate(args)]
        sizes = [shapes.size(x) for x in args]
        dtype = convert_to_tensor(args[0]).dtype
        if indexing == "xy" and len(args) > 1:
            lines[:2] = along(1, lines[0]), along(0, lines[1])
            sizes[:2] = sizes[1], sizes[0]
        grid = creation.ones(sizes, dtype)
        return [line * grid for line in lines]


def matrix_diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """Square matrices with the last axis of `diagonal` on their diagonals."""
    return raw.MatrixDiag(diagonal, name=name)


def matrix_diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The diagonals of the last two axes."""
    return raw.MatrixDiagPart(input, name=name)


def matrix_set_diag(input: TensorLike, diagonal: TensorLike, name: str | None = None) -> Tensor:
    """`input` with other diagonals in its last two axes."""
    return raw.MatrixSetDiag(input, diagonal, name=name)
