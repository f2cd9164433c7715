"""Runs a user's torch code in float64, with closed forms in place of LAPACK on 3 x 3 matrices."""

from collections.abc import Callable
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

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _MIXING:
            # These refuse to mix precisions, and torch.eye(3) or a network in a closure is float32.
            args = [x.double() if isinstance(x, Tensor) and x.is_floating_point() else x for x in args]
        elif func is Tensor.view and not isinstance(args[-1], torch.dtype):
            # Users expect a contiguous batch, and ours is stored component by component.
            func = Tensor.reshape
        if func in _CLOSED_FORMS and not kwargs and all(x.shape[-2:] == (3, 3) for x in args):
            return _CLOSED_FORMS[func](*args)
        return func(*args, **(kwargs or {}))
