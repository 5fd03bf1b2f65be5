"""Checks that IR is well formed: every value defined before its use, every type right."""

from collections.abc import Sequence

from treadle._diagnostics import InternalError
from treadle._ir import arithmetic, ops
from treadle._ir.arithmetic import Arithmetic, Conversion
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Type, Value
from treadle._ir.printer import to_text
from treadle._ir.scalars import BOOL, I32, I64, U32, U64, Scalar


def verify(function: Function, stage: str = "") -> None:
    for callee in function.reachable():
        if problem := _check_region(callee.body, set()):
            raise InternalError(f"bad IR after {stage or 'building'}: {problem}\n{to_text(callee)}")


def _check_region(region: Region, visible: set[Value]) -> str | None:
    def sees(values: Sequence[Value]) -> bool:
        return all(isinstance(value, Const) or value in visible for value in values)

    defined = list(region.params)
    visible.update(defined)
    for instr in region.instrs:
        if not sees(instr.args):
            return f"`{instr.op.name}` uses a value that is not in scope"
        if any(result in visible or result.source is not instr for result in instr.results):
            return f"`{instr.op.name}` defines a value twice"
        if not _is_well_typed(instr):
            operands, results = _types(instr.args), _types(instr.results)
            return f"`{instr.op.name}` cannot take {operands} and give {results}"
        for inner in instr.regions:
            if problem := _check_region(inner, visible):
                return problem
        defined += instr.results
        visible.update(instr.results)
    if not sees(region.yields):
        return "a region yields a value that is not in scope"
    visible.difference_update(defined)
    return None


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _is_well_typed(instr: Instr) -> bool:
    op, args, results = instr.op, _types(instr.args), _types(instr.results)
    first = instr.args[0].type if args else None
    if isinstance(op, Arithmetic):
        fits = isinstance(first, Scalar) and first.kind in op.kinds and args == [first] * op.arity
        return fits and results == [BOOL if op.compares else first]
    if isinstance(op, Conversion):
        target = results[0]
        if not (isinstance(first, Scalar) and isinstance(target, Scalar)):
            return False
        return op is arithmetic.CONVERT or first.bits == target.bits
    if op in ops.ACCESSES:
        return isinstance(first, Buffer) and _is_valid_access(instr)
    if op is ops.SELECT:
        return args == [BOOL, *results, *results]
    if op is ops.USUALLY:
        return args == results == [BOOL]
    if op is ops.IF:
        return args == [BOOL] and [_types(arm.yields) for arm in instr.regions] == [results] * 2
    if op is ops.LOOP:
        (body,) = instr.regions
        carries = args[1:] == _types(body.yields) == [BOOL, *results]
        counts = isinstance(first, Scalar) and first.is_integer
        return carries and counts and _types(body.params) == [first, *results]
    if op is ops.CALL:
        return args == _types(instr.attr.body.params) and results == _types(instr.attr.body.yields)
    if op is ops.SHAPE:
        return isinstance(first, Buffer) and instr.attr < first.ndim and results == [I32]
    if op is ops.VIEW:
        if not isinstance(first, Buffer) or set(args[1:]) != {I32}:
            return False
        return results == [Buffer(first.element_size, first.ndim - len(args) + 1)]
    if op is ops.SLICE:
        if not isinstance(first, Buffer) or args[1:] != [I32] * 3 * first.ndim:
            return False
        return results == [Buffer(first.element_size, len(instr.attr))]
    if op is ops.WINDOW:
        is_flat = isinstance(first, Buffer) and first.ndim == 1
        return is_flat and args[1:] == [I32] * (1 + 2 * instr.results[0].type.ndim)
    if op is ops.ALLOCATE:
        return not args and instr.results[0].type.ndim == len(instr.attr)
    if op is ops.WRAP:
        ndim = instr.results[0].type.ndim
        return args == [I64, *[I32] * ndim, *[I64] * ndim]
    if op is ops.UNWRAP:
        return isinstance(first, Buffer) and results == [I64] * (1 + first.ndim)
    if op is ops.RECORD:
        return args == results == [U64]
    if op is ops.LANE_MIN:
        return args == results == [I32]
    if op is ops.PREFETCH:
        return isinstance(first, Buffer) and first.ndim == 1 and args[1:] == results == [I32]
    if op is ops.WATCH:
        return isinstance(first, Buffer) and args[-2:] == [U64, BOOL] and results == [U64]
    if op is ops.OPAQUE:
        return isinstance(first, Buffer) and not results
    if op is ops.DEVICE:
        return all(isinstance(type, Scalar) for type in (*args, *results))
    if op is ops.DEFER:
        return set(args) == {U32} and not results
    if op is ops.ON_CPU:
        return not args and results == [BOOL]
    if op is ops.PRINT:
        return not results and all(isinstance(type, Scalar) for type in args)
    if op is ops.INDEX:
        shape = args[1:-2] if instr.attr.along else args[1:]
        return first in (I32, I64) and set(shape) == {I32} and results == [I32]
    if op is ops.CHECK:
        return first is BOOL and not results
    if op is ops.PULLBACK:
        return args[: len(args) // 2] == args[len(args) // 2 :]
    return op in ops.OF_THE_LAUNCH and not args and results == [I32]


def _is_valid_access(instr: Instr) -> bool:
    place, values = ops.place_of(instr), ops.values_of(instr)
    if _types([place.offset, *place.indices]) != [I32] * (place.array.type.ndim + 1):
        return False
    moved = set(_types([*values, *instr.results]))
    if len(moved) != 1 or not isinstance(moved.pop(), Scalar):
        return False
    if instr.op is ops.FETCH:
        return len(values) == len(instr.results) * (2 if instr.attr is ops.Update.CAS else 1)
    return not values if instr.op is ops.LOAD else not instr.results
