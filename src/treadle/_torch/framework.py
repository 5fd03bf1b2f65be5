"""PyTorch's side of what `_functional` asks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from treadle._functional.framework import Framework, wrong_value
from treadle._functional.narrowing import narrowing
from treadle._pipeline import Program
from treadle._runtime.arguments import convert_argument
from treadle._runtime.inference import inferred_type, type_of_numbers
from treadle._torch.launches import bind_launch
from treadle._torch.outside import CLOCK
from treadle._torch.tensors import HOST, NUMPY_DTYPES, TORCH_DTYPES, as_tensor, device_of
from treadle._types import ArrayType, vector
from treadle._types.brain_float import kind_of
from treadle._types.conversion import COMPLAINTS, restated

# What `torch.compile` makes of Python's numbers once they have varied between calls.
_SYMBOLS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class _PyTorch(Framework):
    name, module, array = "PyTorch", "torch", "tensor"
    why_inputs_stay = "a call leaves its inputs as they are"

    def _array_operand(self, argument: Any, declared: ArrayType, blame: str) -> Any:
        dtype = declared.dtype._numpy_
        if not isinstance(argument, torch.Tensor):
            numbers = self._host_array(argument, declared, blame)
            if numbers.dtype != dtype:
                raise _wrong_dtype(numbers.dtype, dtype, f".astype('{dtype}')", blame)
            # A copy, since nothing would tell a backward pass that the array has changed.
            return np.array(numbers, order="C")
        self._check_array_shape(tuple(argument.shape), declared, blame)
        if argument.dtype is not TORCH_DTYPES[dtype]:
            raise _wrong_dtype(argument.dtype, dtype, f".to({TORCH_DTYPES[dtype]})", blame)
        return argument

    def _value_operand(self, argument: Any, declared: Any, blame: str) -> Any:
        shape = declared._shape_
        if type(argument) in _SYMBOLS and not shape:
            return _from_symbol(argument, declared, blame)
        if isinstance(argument, torch.Tensor):
            if tuple(argument.shape) != shape:
                raise wrong_value(f"a tensor of shape {tuple(argument.shape)}", declared, blame)
            return _converted(argument, declared._numpy_, blame)
        if isinstance(argument, list | tuple) and (
            self.holds_values(argument) or _holds_symbols(argument)
        ):
            if (len(argument),) != shape[:1]:
                raise wrong_value(f"a list of {len(argument)}", declared, blame)
            scalar = declared._wp_scalar_type_
            item_type = vector(shape[1], scalar) if len(shape) == 2 else scalar
            items = [self._value_operand(item, item_type, blame) for item in argument]
            device = device_of(items)
            return torch.stack([as_tensor(item, device).to(device) for item in items])
        try:
            return np.array(convert_argument(argument, declared, written=False))
        except COMPLAINTS as error:
            raise restated(error, blame) from None

    def holds_values(self, argument: Any) -> bool:
        if isinstance(argument, list | tuple):
            return any(map(self.holds_values, argument))
        return isinstance(argument, torch.Tensor)

    def inferred_type(self, pattern: Any, argument: Any) -> Any:
        if type(argument) in _SYMBOLS:
            argument = _SYMBOLS[type(argument)]()
        if not isinstance(argument, torch.Tensor):
            return inferred_type(pattern, argument)
        if argument.dtype not in NUMPY_DTYPES:
            raise TypeError(f"Treadle has no type for {argument.dtype}")
        shape = list(argument.shape)
        if not isinstance(pattern, ArrayType) or pattern.ndim is not None:
            # The axes of components are part of the type, so they cannot stay symbols.
            first = pattern.ndim if isinstance(pattern, ArrayType) else 0
            shape[first:] = map(int, shape[first:])
        return type_of_numbers(pattern, tuple(shape), NUMPY_DTYPES[argument.dtype])

    def extent(self, given: Any, subject: str) -> Any:
        return given if isinstance(given, torch.SymInt) else super().extent(given, subject)

    def clock_for(self, program: Program, arguments: Sequence[Any], operands: Sequence[Any]) -> Any:
        return CLOCK.after(operands)

    def check_fields(self, subject: str) -> None:
        raise TypeError(
            f"{subject}: a field cannot hold a tensor, so PyTorch takes no fields or domains; "
            "pass tensors and shapes"
        )


PYTORCH = _PyTorch()


def plain_number(argument: Any) -> Any:
    """`torch.compile` then compiles again for any other value of a symbol."""
    if isinstance(argument, list | tuple):
        return type(argument)(map(plain_number, argument)) if _holds_symbols(argument) else argument
    return _SYMBOLS[type(argument)](argument) if type(argument) in _SYMBOLS else argument


def _holds_symbols(argument: Any) -> bool:
    if isinstance(argument, list | tuple):
        return any(map(_holds_symbols, argument))
    return type(argument) in _SYMBOLS


def _from_symbol(symbol: Any, declared: Any, blame: str) -> Any:
    dtype = declared._numpy_
    if kind_of(dtype) == "f" and type(symbol) is not torch.SymBool:
        # Arithmetic is the form in which `torch.compile` keeps a float as an input of its graph.
        return (torch.ones((), dtype=torch.float64, device=HOST) * symbol).to(TORCH_DTYPES[dtype])
    if dtype.kind in "iu" and type(symbol) is torch.SymInt:
        limits = np.iinfo(dtype)
        if limits.min <= symbol <= min(limits.max, np.iinfo(np.int64).max):
            return torch.full((), symbol, dtype=torch.int64, device=HOST).to(TORCH_DTYPES[dtype])
    return PYTORCH._value_operand(plain_number(symbol), declared, blame)


def _converted(tensor: Any, dtype: np.dtype[Any], blame: str) -> Any:
    """A tensor that is passed by value converts as a Python number would."""
    if (own := NUMPY_DTYPES.get(tensor.dtype)) == dtype:
        return tensor
    if own is not None and (kind_of(dtype) == "f" or np.can_cast(own, dtype)):
        return tensor.to(TORCH_DTYPES[dtype])
    if own is None or own.kind not in "iu" or dtype.kind not in "iu":
        raise _wrong_dtype(tensor.dtype, dtype, f".to({TORCH_DTYPES[dtype]})", blame)
    launch = narrowing(own, dtype, blame)
    items = [bind_launch(launch, [item])[0] for item in tensor.reshape(-1, 1)]
    return torch.cat(items).reshape(tensor.shape)


def _wrong_dtype(actual: Any, dtype: np.dtype[Any], remedy: str, blame: str) -> TypeError:
    return TypeError(
        f"{blame}: expected dtype {dtype}, but got {actual}; convert it with `{remedy}`, or "
        "change the parameter's type"
    )
