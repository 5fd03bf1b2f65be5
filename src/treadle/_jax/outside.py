"""Reads memory from outside a JAX program, each time the compiled program runs.

A constant would freeze the contents, so a kernel copies them from their address. It also takes a
little of each operand of the call, so that XLA cannot run it before whatever computes those, such
as a callback that writes the array. A GPU cannot read that address, so there a callback copies.

The handle table's clock is read in the same way. A kernel that finds a resource in the table checks
it against that reading, so a backward pass cannot see a later build than its forward pass did.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, partial_eval, xla

from treadle import _settings
from treadle._arrays import array
from treadle._arrays.memory import Memory, address_of, bounds
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._jax import lending, primitive
from treadle._jax.operands import by_value
from treadle._kernel import Kernel, kernel
from treadle._library import tid
from treadle._library.handles import builds_so_far
from treadle._pipeline import Program
from treadle._pipeline.footprint import reach_shared_arrays
from treadle._types import ArrayType, scalar_from_numpy, uint32, uint64

read_p: Any = Primitive("treadle_read_outside")


@dataclass(frozen=True, repr=False)
class _Clock:
    unexportable: str | None
    reads_shared_arrays: bool

    def __repr__(self) -> str:
        return "the table's clock"


@dataclass(frozen=True, eq=False, repr=False)
class _Array:
    unexportable: str
    memory: Memory

    def __repr__(self) -> str:
        return f"{self.memory.dtype}{list(self.memory.shape)}"


def read(function: str, memory: Memory, operands: Sequence[Any]) -> Any:
    """`memory` is dense, and has one axis."""
    problem = f"`{function}` reads an array from outside, which an export cannot carry"
    return read_p.bind(
        _after(operands), source=_Array(f"{problem}; pass it as an argument", memory)
    )


def read_clock(
    function: str, fixes_id: bool, programs: Iterable[Program], operands: Sequence[Any]
) -> Any:
    """As two 32-bit words. `fixes_id` says whether the `programs` get an id as a constant."""
    problem = (
        f"`{function}` holds the id of a resource such as a HashGrid, which means nothing in "
        "another process; pass the object itself in place of its id, and the export carries it"
    )
    clock = _Clock(problem if fixes_id else None, reach_shared_arrays(programs))
    return read_p.bind(_after(operands), source=clock)


def _after(operands: Sequence[Any]) -> Any:
    after: Any = np.zeros(1, np.float32)
    for operand in operands:
        if isinstance(operand, jax.core.Tracer) and operand.size:
            operand = jnp.asarray(jax.lax.stop_gradient(operand))
            is_sharded = any(jax.typeof(operand).sharding.spec)  # Then JAX refuses to index it.
            part = operand.sum() if is_sharded else operand[(0,) * operand.ndim]
            after = jnp.add(after, part.astype(np.float32))
    return after


@functools.cache
def _reader(dtype: np.dtype[Any]) -> Kernel:
    scalar = scalar_from_numpy(dtype)
    Scalars: Any = ArrayType(scalar, 1)

    def read_outside_array(address: uint64, after: array[float], out: Scalars) -> None:
        source: Any = array(ptr=address, shape=len(out), dtype=scalar)  # type: ignore[arg-type]
        out[tid()] = source[tid()]

    return kernel(read_outside_array)


@kernel
def _read_clock(after: array[float], out: array[uint32]) -> None:
    out[tid()] = uint32(builds_so_far() >> uint64(32 * tid()))


def _launched(reader: Kernel, length: int, *operands: Any) -> list[Any]:
    roles, program = (*[Role.INPUT] * len(operands), Role.OUTPUT), reader._program()
    shapes = (length,), ((length,),)
    launch = PureLaunch(program.with_values_as_arrays(), roles, *shapes, _settings.in_force)
    return primitive.bind(launch, operands)


def lower(is_on_cpu: bool, context: Any, after: Any, *, source: _Array | _Clock) -> Any:
    is_exported = context.module_context.lowering_parameters.for_export
    if source.unexportable and is_exported:
        raise NotImplementedError(source.unexportable)
    if isinstance(source, _Array):
        context.module_context.add_keepalive((source.memory, lending.lent(bounds(source.memory))))
    if isinstance(source, _Array) or (source.reads_shared_arrays and not is_exported):
        # XLA runs a CPU program that has a host callback within the call, if its inputs are ready.
        # So even a write through NumPy, which nothing can make wait, comes after this read.
        context.module_context.add_host_callback(lambda: ())

    def copied(after: Any) -> Any:
        if isinstance(source, _Clock):
            return _launched(_read_clock, 2, after)
        memory = source.memory
        if not is_on_cpu:
            return [jax.pure_callback(lambda _: memory.copy(), _aval(after, source=source), after)]
        address = by_value(address_of(memory), uint64, "address")
        return _launched(_reader(memory.dtype), len(memory), address, after)

    return mlir.lower_fun(copied, multiple_results=True)(context, after)


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, source: Any) -> tuple[Any, None]:
    """All members share one read."""
    return read_p.bind(operands[0].sum().reshape(1), source=source), None


def _aval(after: Any, *, source: _Array | _Clock) -> Any:
    if isinstance(source, _Clock):
        return jax.core.ShapedArray((2,), np.dtype(np.uint32))
    return jax.core.ShapedArray(source.memory.shape, source.memory.dtype)


def _never_recomputed(policy: Any, is_unknown: Any, is_at_hand: Any, equation: Any) -> Any:
    """`jax.checkpoint` must save a read, since doing it again could give other values."""
    return equation, None, [False], [False], []


read_p.def_impl(functools.partial(xla.apply_primitive, read_p))
read_p.def_abstract_eval(_aval)
batching.primitive_batchers[read_p] = _batch
partial_eval.partial_eval_jaxpr_custom_rules[read_p] = _never_recomputed
mlir.register_lowering(read_p, functools.partial(lower, False))
mlir.register_lowering(read_p, functools.partial(lower, True), platform="cpu")
