"""Reads an array from outside the function, each time the compiled program runs.

A constant would freeze its contents, so a kernel copies them from their address. It also takes
a little of each operand of the call, so that XLA cannot run it before whatever computes those, such
as a callback that writes the array. A GPU cannot read that address, so there a callback copies.
"""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

from treadle import _settings
from treadle._arrays import array
from treadle._arrays.memory import Memory, address_of, byte_range
from treadle._jax import primitive
from treadle._jax.callables.steps import Buffer
from treadle._jax.launch import Launch
from treadle._jax.operands import to_operand
from treadle._jax.signature import Role
from treadle._kernel import Kernel, kernel
from treadle._library import tid
from treadle._types import ArrayType, scalar_from_numpy, uint64

read_p: Any = Primitive("treadle_read_outside")


@dataclass(frozen=True, eq=False, repr=False)
class _Source:
    function: str
    buffer: Buffer
    memory: Memory

    def __repr__(self) -> str:
        return f"{self.buffer.dtype}{list(self.memory.shape)}"


def span(memory: Memory) -> tuple[int, int]:
    """The address of its lowest byte, and of the one after its highest."""
    low, high = byte_range(memory.shape, memory.strides, memory.itemsize)
    address = address_of(memory)
    return address + low, address + high


def read(function: str, buffer: Buffer, memory: Memory, operands: Sequence[Any]) -> Any:
    after = jnp.zeros((), np.float32)
    for operand in operands:
        if operand is not None and operand.size:
            operand = jax.lax.stop_gradient(operand)
            is_sharded = any(jax.typeof(operand).sharding.spec)  # Then JAX refuses to index it.
            after += (operand.sum() if is_sharded else operand[(0,) * operand.ndim]).astype(
                after.dtype
            )
    return read_p.bind(after.reshape(1), source=_Source(function, buffer, memory))


@functools.cache
def _reader(dtype: np.dtype[Any]) -> Kernel:
    scalar = scalar_from_numpy(dtype)
    Scalars: Any = ArrayType(scalar, 1)

    def read_outside_array(address: uint64, after: array[float], out: Scalars) -> None:
        source: Any = array(ptr=address, shape=len(out), dtype=scalar)  # type: ignore[arg-type]
        out[tid()] = source[tid()]

    return kernel(read_outside_array)


def _hold(context: Any, source: _Source) -> None:
    if context.module_context.lowering_parameters.for_export:
        raise NotImplementedError(
            f"`{source.function}` reads an array from outside, which an export cannot carry; pass "
            "it as an argument"
        )
    context.module_context.add_keepalive(source.memory)


def lower_for_gpu(context: Any, after: Any, *, source: _Source) -> Any:
    _hold(context, source)

    def contents(after: Any) -> Any:
        start, end = span(source.memory)
        view = (ctypes.c_char * (end - start)).from_address(start)
        return np.frombuffer(memoryview(view), source.buffer.dtype).copy()

    def copied(after: Any) -> Any:
        return [jax.pure_callback(contents, _aval(after, source=source), after)]

    return mlir.lower_fun(copied, multiple_results=True)(context, after)


def lower_for_cpu(context: Any, after: Any, *, source: _Source) -> Any:
    _hold(context, source)

    def copied(after: Any) -> Any:
        shape = source.buffer.shape
        program = _reader(source.buffer.dtype)._program().with_values_as_arrays()
        launch = Launch(
            program, (Role.INPUT, Role.INPUT, Role.OUTPUT), shape, (shape,), _settings.in_force
        )
        address = to_operand(span(source.memory)[0], uint64, "address")
        return primitive.bind(launch, [address, after])

    return mlir.lower_fun(copied, multiple_results=True)(context, after)


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, source: _Source) -> tuple[Any, None]:
    """All members share one read."""
    return read_p.bind(operands[0].sum().reshape(1), source=source), None


def _aval(after: Any, *, source: _Source) -> Any:
    return jax.core.ShapedArray(source.buffer.shape, source.buffer.dtype)


read_p.def_impl(functools.partial(xla.apply_primitive, read_p))
read_p.def_abstract_eval(_aval)
batching.primitive_batchers[read_p] = _batch
mlir.register_lowering(read_p, lower_for_gpu)
mlir.register_lowering(read_p, lower_for_cpu, platform="cpu")
