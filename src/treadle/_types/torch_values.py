"""Where PyTorch's tensors meet our values. Nothing here imports PyTorch."""

import sys
from typing import Any


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_read_by_dynamo() -> bool:
    """Whether `torch.compile` is reading the caller's bytecode, in place of running it."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


def is_only_numbers(tensor: Any, shape: tuple[int, ...]) -> bool:
    """Whether it has this shape, and taking its numbers loses no derivative, batch or trace."""
    torch = sys.modules["torch"]
    is_watched = torch._C._are_functorch_transforms_active() or type(tensor) is not torch.Tensor
    if is_watched or tensor.requires_grad or tensor.shape != shape:
        return False
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is None


def refuse_lazy_tensor(value: Any) -> None:
    """PyTorch exports the memory of these, although it does not hold their values."""
    if is_tensor(value) and value.is_neg():
        raise ValueError(
            "this tensor is a negated view, whose memory has the other sign; use resolve_neg()"
        )
    if is_tensor(value) and value._is_zerotensor():
        raise ValueError("cannot share a tensor of zeros that has no memory; use clone()")
