"""The reference interpreter: the definition of what IR means.

It runs threads one after another on Python numbers and real memory. Every pass and back end is
tested against it, bit for bit.
"""

import builtins
import ctypes
import itertools
import math
import string
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from treadle._diagnostics import InternalError
from treadle._ir import arithmetic, handle_table, ops
from treadle._ir.arithmetic import Arithmetic, Conversion
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.ops import Update
from treadle._ir.scalars import Number, Scalar

_LOCAL = -1


class Memory(NamedTuple):
    """An array's value. Strides are in bytes. A view's `origin` is the whole array's address."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    origin: int = 0

    def at(self, indices: Sequence[int]) -> "Memory":
        step = sum(index * stride for index, stride in zip(indices, self.strides, strict=False))
        fixed, origin = len(indices), self.origin or self.address
        return Memory(self.address + step, self.shape[fixed:], self.strides[fixed:], origin)


def launch(
    kernel: Function,
    extents: Sequence[int],
    arguments: Sequence[Any],
    is_observed: Callable[[int], bool] = lambda origin: False,
) -> None:
    """Float sums are exact, but ordinary adds in arrays that are observed, given their origin."""
    machine = Machine(f"kernel `{kernel.name}`", is_observed)
    machine.launch(kernel, extents, arguments, itertools.product(*map(range, extents)))


def call(function: Function, arguments: Sequence[Any]) -> list[Any]:
    machine = Machine(f"function `{function.name}`", lambda origin: True)
    return machine.run(function.body, arguments, {})


def exact_sum(type: Scalar, terms: Sequence[float]) -> float:
    if special := [term for term in terms if not math.isfinite(term)]:
        return sum(special)
    if not any(terms):
        return sum(terms, -0.0)
    return arithmetic.round_exact(type, sum(map(Fraction, terms), Fraction()))


def updated(update: Update, type: Scalar, old: Any, value: Any) -> Number:
    """A cell after one atomic. Unlike `min` and `max`, these put -0.0 below 0.0."""
    if update is Update.EXCHANGE:
        return type.cast(value)
    if update in (Update.MIN, Update.MAX) and type.is_float and old == value == 0:
        choose = min if update is Update.MIN else max
        return type.cast(choose(old, value, key=lambda zero: math.copysign(1, zero)))
    op: Arithmetic = getattr(arithmetic, update.name)
    return type.cast(op.meaning(type, old, value))


def _read(address: int, type: Scalar) -> Number:
    return type.unpack(ctypes.string_at(address, type.size))


def _write(address: int, type: Scalar, number: Number) -> None:
    ctypes.memmove(address, type.pack(number), type.size)


def _constant(value: Const) -> Any:
    if isinstance(value.type, Buffer):
        return Memory(0, (0,) * value.type.ndim, (0,) * value.type.ndim)
    return value.number


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec[-1:] in ("a", "A"):
            return float.hex(value)
        return (format_spec or ("%g" if isinstance(value, float) else "%s")) % (value,)


class Machine:
    def __init__(self, title: str, is_observed: Callable[[int], bool]) -> None:
        self.title = title
        self.is_observed = is_observed
        self.thread: tuple[int, ...] = ()
        self.extents: Sequence[int] = ()
        self.locals: list[Any] = []
        self.deferred: list[list[int]] = []
        self.sums: dict[int, tuple[Scalar, list[float]]] = {}

    def launch(
        self,
        kernel: Function,
        extents: Sequence[int],
        arguments: Sequence[Any],
        threads: Iterable[tuple[int, ...]],
    ) -> None:
        self.extents = extents
        for self.thread in threads:
            self.run(kernel.body, arguments, {})
            self.locals.clear()
        for address in list(self.sums):
            self.settle(address)

    def settle(self, address: int) -> None:
        if address in self.sums:
            type, terms = self.sums.pop(address)
            _write(address, type, exact_sum(type, [_read(address, type), *terms]))

    def run(self, region: Region, arguments: Sequence[Any], frame: dict[Value, Any]) -> list[Any]:
        def read(values: Sequence[Value]) -> list[Any]:
            return [_constant(v) if isinstance(v, Const) else frame[v] for v in values]

        frame.update(zip(region.params, arguments, strict=True))
        for instr in region.instrs:
            frame.update(zip(instr.results, self.step(instr, read(instr.args), frame), strict=True))
        return read(region.yields)

    def step(self, instr: Instr, args: list[Any], frame: dict[Value, Any]) -> Sequence[Any]:
        op = instr.op
        if isinstance(op, Arithmetic):
            return [instr.results[0].type.cast(op.meaning(instr.args[0].type, *args))]
        if isinstance(op, Conversion):
            target = instr.results[0].type
            return [target.cast(op.meaning(instr.args[0].type, args[0], target))]
        if op in ops.ACCESSES:
            return self.access(instr, args)
        if op is ops.SELECT:
            return [args[1] if args[0] else args[2]]
        if op is ops.IF:
            return self.run(instr.regions[0 if args[0] else 1], (), frame)
        if op is ops.LOOP:
            count, again, *carried = args
            trip_type, trip = instr.args[0].type, 0
            while again and trip < count % (1 << trip_type.bits):
                again, *carried = self.run(
                    instr.regions[0], [trip_type.cast(trip), *carried], frame
                )
                trip += 1
            return carried
        if op is ops.CALL:
            return self.run(instr.attr.body, args, {})
        if op is ops.TID:
            return [self.thread[instr.attr] if instr.attr < len(self.thread) else 0]
        if op is ops.EXTENT:
            return [self.extents[instr.attr]]
        if op is ops.SHAPE:
            return [args[0].shape[instr.attr]]
        if op is ops.VIEW:
            return [args[0].at(args[1:])]
        if op is ops.SLICE:
            whole, starts, steps, counts = args[0], args[1::3], args[2::3], args[3::3]
            shape = tuple(counts[axis] for axis in instr.attr)
            strides = tuple(whole.strides[axis] * steps[axis] for axis in instr.attr)
            return [whole.at(starts)._replace(shape=shape, strides=strides)]
        if op is ops.WINDOW:
            whole, ndim = args[0], instr.results[0].type.ndim
            strides = tuple(whole.strides[0] * step for step in args[2 + ndim :])
            return [whole.at(args[1:2])._replace(shape=tuple(args[2 : 2 + ndim]), strides=strides)]
        if op is ops.ALLOCATE:
            size = instr.results[0].type.element_size
            self.locals.append(block := np.zeros((*instr.attr, size), np.uint8))
            return [Memory(block.ctypes.data, instr.attr, block.strides[:-1], _LOCAL)]
        if op is ops.WRAP:
            ndim = instr.results[0].type.ndim
            is_local = any(0 <= args[0] - x.ctypes.data < x.nbytes for x in self.locals)
            shape, strides = tuple(args[1 : 1 + ndim]), tuple(args[1 + ndim :])
            return [Memory(args[0], shape, strides, _LOCAL if is_local else 0)]
        if op is ops.UNWRAP:
            return [args[0].address, *args[0].strides]
        if op is ops.RECORD:
            return [handle_table.address() + handle_table.offset_of(args[0])]
        if op is ops.ON_CPU:
            return [True]
        if op is ops.DEFER:
            self.deferred.append(args)
            return []
        if op is ops.OPAQUE:
            return []
        if op in (ops.LANE_MIN, ops.USUALLY):
            return args
        if op is ops.PREFETCH:
            return args[1:]
        if op is ops.PRINT:
            print(_Formatter().format(instr.attr, *args), end="")
            return []
        if op is ops.INDEX:
            i, extent = args[0], args[1 + instr.attr.axis]
            if not (0 if instr.attr.along else -extent) <= i < extent:
                raise self.failure(instr, ops.subscript_failure(instr), args)
            return [i % extent]
        if op is ops.CHECK:
            if not args[0]:
                raise self.failure(instr, instr.attr, args[1:])
            return []
        raise InternalError(f"the interpreter does not know `{op.name}`")

    def access(self, instr: Instr, args: list[Any]) -> list[Number]:
        array, offset, *rest = args
        indices, values = rest[: len(array.shape)], rest[len(array.shape) :]
        type = ops.moved_type(instr)
        start = array.at(indices).address + offset
        addresses = [start + k * type.size for k in range(ops.moved_count(instr))]
        is_sum = instr.op is ops.ACCUMULATE and instr.attr is Update.ADD and type.is_float
        if (
            is_sum
            and array.origin != _LOCAL
            and not self.is_observed(array.origin or array.address)
        ):
            for address, value in zip(addresses, values, strict=True):
                self.sums.setdefault(address, (type, []))[1].append(value)
            return []
        if instr.op in ops.ATOMICS:
            for address in addresses:
                self.settle(address)
        old = [_read(address, type) for address in addresses]
        if instr.attr is Update.CAS:
            expected, desired = values
            values = [desired] if type.pack(expected) == type.pack(old[0]) else []
        elif instr.attr is not None:
            values = [updated(instr.attr, type, *pair) for pair in zip(old, values, strict=True)]
        for address, value in zip(addresses, values, strict=False):
            _write(address, type, value)
        return old[: len(instr.results)]

    def failure(self, instr: Instr, failure: ops.Failure, values: Sequence[Any]) -> Exception:
        where = f" at {instr.span.file_and_line}" if instr.span else ""
        if self.thread:
            where += f", thread {self.thread if len(self.thread) > 1 else self.thread[0]}"
        exception: type[Exception] = getattr(builtins, failure.exception)
        return exception(f"{self.title}{where}: {_Formatter().format(failure.text, *values)}")
