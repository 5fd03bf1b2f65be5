"""Machine code that Python calls directly, with no launch: numbers go in, and numbers come out."""

import ctypes
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from treadle._analysis.access.lanes import Lanes
from treadle._frontend.host import to_python
from treadle._frontend.values import Operand, tiles_in
from treadle._ir import arithmetic, ops
from treadle._ir.nodes import Const, Function, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import BOOL, I64, Scalar
from treadle._llvm import abi, jit
from treadle._llvm.emitter import Emitter, Unit
from treadle._llvm.entry import ArrayLayout, argument
from treadle._llvm.llvm import Body, Module
from treadle._llvm.target import host_target
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import without_calls
from treadle._types import Composite, ScalarValue, Struct

_LARGEST = 3000
_MOST_LOCAL_BYTES = 16 << 10  # They lie on the stack of whichever thread calls.
_MOST_TRIPS = 1 << 24
_SYMBOL = "call"
_NEEDS_A_LAUNCH = {
    *ops.OF_THE_LAUNCH,
    *ops.ATOMICS,
    *(ops.PRINT, ops.OPAQUE, ops.WRAP, ops.RECORD, ops.DEVICE),
}
_Entry = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_char_p)


class NeedsInterpreter(Exception):
    """An argument does not fit its type, or a check failed. The call has changed nothing."""


class LoneCall:
    def __init__(self, function: Function, result: Operand) -> None:
        target, body = host_target(), function.body
        module = Module(0 if target.has_mask_registers else target.lanes)
        _write_entry(Unit(target, 1, True, True, {}, module), function)
        jit.prepare()
        self._library = jit.load(jit.draft_object_code(module.text(), target), [_SYMBOL])
        self._entry, self._result = _Entry(self._library[_SYMBOL]), result
        self._arguments, self._results = (
            struct.Struct("=" + "".join(_word(value.type) for value in values))
            for values in (body.params, body.yields)
        )
        # A check that fails leaves its report in the place of the results.
        size = max(self._results.size, abi.VALUES + abi.VALUES_SIZE)
        self._new_results: Callable[[], Any] = ctypes.c_char * size

    def __call__(self, args: Sequence[Any]) -> Any:
        try:
            arguments = self._arguments.pack(*_numbers_in(args))
        except (OverflowError, TypeError, struct.error):
            raise NeedsInterpreter from None
        if self._entry(arguments, results := self._new_results()):
            raise NeedsInterpreter
        return to_python(self._result, iter(self._results.unpack_from(results)))


def lone_call(function: Function, result: Operand) -> LoneCall | None:
    """None if it is too large, or does more than compute. `result` has the form of its results."""
    if tiles_in(result) or sum(each.size for each in function.reachable()) > _LARGEST:
        return None
    function = without_dead_code(without_calls(function))
    types = [value.type for value in (*function.body.params, *function.body.yields)]
    if function.ops & _NEEDS_A_LAUNCH or not all(map(_word, types)):
        return None
    arrays = [each for each in function.body.walk() if each.op is ops.ALLOCATE]
    if sum(math.prod(x.attr) * x.results[0].type.element_size for x in arrays) > _MOST_LOCAL_BYTES:
        return None
    return LoneCall(_LimitingLoops(function).function(function), result)


class _LimitingLoops(Rewriter):
    """Ctrl-C cannot stop machine code, so a loop that seems endless is left to the interpreter."""

    def __init__(self, function: Function) -> None:
        super().__init__(builder_like(function))
        self._bodies = {each.regions[0] for each in function.body.walk() if each.op is ops.LOOP}

    def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        if region in self._bodies:
            trip = self.builder.convert(arguments[0], I64)
            goes_on = self.builder.apply(arithmetic.LT, trip, Const(I64, _MOST_TRIPS))
            self.builder.check(goes_on, ops.Failure("RuntimeError", "the loop is too long"))
        return super().splice(region, arguments)


def _word(type: Any) -> str:
    """The format of a number that has eight bytes to itself, or "" if `struct` has none."""
    if not isinstance(type, Scalar) or type.is_half:
        return ""
    codes = {"b": "?", "f": "  fd", "i": "bhiq", "u": "BHIQ"}[type.kind]
    size = 1 if type is BOOL else type.size
    return f"{codes[size.bit_length() - 1]}{8 - size}x"


def _numbers_in(values: Any) -> list[Any]:
    numbers: list[Any] = []
    for each in values:
        if type(each) is float or type(each) is int:
            numbers.append(each)
        elif isinstance(each, Composite):
            numbers += struct.unpack(each._format_, each)
        elif isinstance(each, Struct):
            numbers += _numbers_in(map(vars(each).get, each._fields_))
        else:
            numbers.append(each.value if isinstance(each, ScalarValue) else each)
    return numbers


def _write_entry(unit: Unit, function: Function) -> None:
    """It returns 1 if a check fails."""
    body = Body(unit.module)
    one = body.at(1)
    words = (one.advance("%args", 8 * k) for k in itertools.count())
    arguments = [
        argument(one, param, ArrayLayout(), (), lambda type: one.load(type, next(words)))
        for param in function.body.params
    ]
    emitter = Emitter(unit, body, Lanes.of_scalar(function))
    results: Any = emitter.region(function.body, arguments, None)
    for k, result in enumerate(results):
        type, text = result.type, result.text
        if type is BOOL:
            type, text = I64, one.cast("zext", type, text, I64)
        one.store(type, text, one.advance("%worker", 8 * k))
    body.do("ret i32 0")
    body.start(emitter.checks.exit)
    body.do("ret i32 1")
    body.finish(f"i32 @{_SYMBOL}(ptr noalias %args, ptr noalias %worker)")
