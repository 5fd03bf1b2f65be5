"""Between tensors and NumPy.

An *operand* is a tensor, or a NumPy array for a constant that is passed by value. Such a constant
costs less to make, and belongs to no device and to none of PyTorch's modes.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from treadle._arrays.memory import at_address
from treadle._types import SCALAR_TYPES

HOST = torch.device("cpu")

TORCH_DTYPES = {each._numpy_: getattr(torch, each._numpy_.name) for each in SCALAR_TYPES}
NUMPY_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}


def device_of(operands: Iterable[Any]) -> Any:
    """Where an operation runs. As elsewhere in PyTorch, a scalar on the host may go along."""
    tensors = [each for each in operands if isinstance(each, torch.Tensor)]
    if not tensors:
        return torch.get_default_device()
    return next((each.device for each in tensors if each.device != HOST), HOST)


def as_tensor(operand: Any, device: Any) -> Any:
    """It may share a NumPy array's memory."""
    if not isinstance(operand, np.ndarray):
        return operand
    numbers = operand if operand.flags.writeable else operand.copy()
    if numbers.dtype.name != "bfloat16":
        return torch.from_numpy(numbers).to(device)
    return torch.from_numpy(numbers.view(np.int16)).view(torch.bfloat16).to(device)


def on_device(operand: Any, device: Any, blame: str) -> Any:
    """For an array parameter. A tensor is never moved behind its owner's back."""
    tensor = as_tensor(operand, device)
    if tensor.device != device:
        raise RuntimeError(
            f"{blame}: this tensor is on {tensor.device}, but another is on {device}; move it "
            f'with `.to("{device}")`'
        )
    return tensor


def as_numpy(operand: Any) -> np.ndarray[Any, Any]:
    """For a dense one. It shares the memory of a tensor that is on the host."""
    if isinstance(operand, np.ndarray):
        return operand
    tensor, shape, dtype = operand.cpu(), tuple(operand.shape), NUMPY_DTYPES[operand.dtype]
    if 0 in shape:
        return np.empty(shape, dtype)
    return at_address(tensor.data_ptr(), shape, dtype, None, None, owner=tensor)


def detached(operand: Any) -> Any:
    return operand.detach() if isinstance(operand, torch.Tensor) else operand
