"""Runs a user's torch code in float64, with closed forms in place of LAPACK on 3 x 3 matrices."""

import re
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fem_ml.laws import tensors

_CLOSED_FORMS: dict[Any, Callable[..., Tensor]] = {
    **dict.fromkeys((torch.det, torch.linalg.det, Tensor.det), tensors.determinant),
    **dict.fromkeys((torch.logdet, Tensor.logdet), lambda A: tensors.determinant(A).log()),
    **dict.fromkeys((torch.inverse, torch.linalg.inv, Tensor.inverse), tensors.inverse),
    **dict.fromkeys((torch.matmul, torch.bmm, Tensor.matmul, Tensor.__matmul__), tensors.product),
}
_MIXING = (torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.einsum, torch.nn.functional.linear)


class SmallMatrixMode(TorchFunctionMode):
    """Second derivatives of these closed forms are several times as fast as those of torch's own."""

    def __init__(self, matrices: Tensor) -> None:
        """`matrices` (n, 3, 3) is what the user's code will be given."""
        super().__init__()
        self._matrices, self._entries = matrices, tensors.entries(matrices)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__getitem__ and args[0] is self._matrices and not self._matrices._version:
            match args[1]:
                case (EllipsisType() | slice(start=None, stop=None, step=None), int(i), int(j)):
                    return self._entries[i][j]
        if func in _MIXING:
            # These refuse to mix precisions, and torch.eye(3) or a network in a closure is float32.
            args = [x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in args]
        elif func is Tensor.view and not isinstance(args[-1], torch.dtype):
            # Users expect a contiguous batch, and ours is stored component by component.
            func = Tensor.reshape
        if func is torch.einsum and (result := _einsum(*args)) is not None:
            return result
        if func in _CLOSED_FORMS and not kwargs and all(x.shape[-2:] == (3, 3) for x in args):
            return _CLOSED_FORMS[func](*args)
        return func(*args, **(kwargs or {}))


def _einsum(equation: Any, *operands: Any) -> Tensor | None:
    """The product or double contraction of two batches of matrices; None for any other equation."""
    found = re.fullmatch(r"(\.\.\.|\w)(\w\w),\1(\w\w)->\1(\w\w|)", str(equation).replace(" ", ""))
    if not found or len(operands) != 2 or any(x.shape[-2:] != (3, 3) for x in operands):
        return None
    (_, left, right, out), (A, B) = found.groups(), operands
    if not out and set(left) == set(right) and left[0] != left[1]:
        return tensors.contract(A, B if left == right else B.mT)
    shared = set(left) & set(right)
    if len(shared) != 1 or set(out) != set(left) ^ set(right) or len(set(left + right)) != 3:
        return None
    result = tensors.product(A if left[1] in shared else A.mT, B if right[0] in shared else B.mT)
    return result if out[0] in left else result.mT
