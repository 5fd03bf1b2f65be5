"""Machine code for the builtins and operators that Python calls often, as when it builds a scene.

Interpreting one takes up to milliseconds, and compiling one about as long as `_PATIENCE` calls.
Both run the same IR, so they give the same bits.
"""

import ctypes
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.function import Function as Callee
from treadle._frontend.host import to_python
from treadle._frontend.lowering import lone_caller, room_to_recurse
from treadle._frontend.overloads import resolve
from treadle._frontend.values import Operand, Typed, flatten, lift, unknown
from treadle._ir import ops
from treadle._ir.nodes import Function, Value
from treadle._ir.scalars import BOOL, F32, F64, I32
from treadle._library.prelude import PRELUDE
from treadle._llvm import jit
from treadle._llvm.emitter import Unit
from treadle._llvm.entry import write_planner
from treadle._llvm.llvm import Module
from treadle._llvm.target import host_target
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import without_calls
from treadle._stacks import on_large_stack
from treadle._types import Composite, float32, float64

_PATIENCE = 20
_LARGEST = 3000
_SYMBOL = "call"
# Each number has a word to itself.
_WORDS = {F32: "f4x", F64: "d", I32: "i4x", BOOL: "?7x"}
_NEEDS_A_LAUNCH = {ops.CHECK, ops.INDEX, ops.PRINT, ops.TID, ops.EXTENT, ops.OPAQUE, *ops.ACCESSES}
_Entry = ctypes.PYFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int32, ctypes.c_char_p)

Emit = Callable[[Caller, Sequence[Operand]], Operand]


class HotCall:
    def __init__(self, function: Function, result: Operand) -> None:
        target, body = host_target(), function.body
        module = Module(0 if target.has_mask_registers else target.lanes)
        write_planner(Unit(target, 1, True, True, {}, module), _SYMBOL, function, 0, ())
        jit.prepare()
        self._library = jit.load(jit.draft_object_code(module.text(), target), [_SYMBOL])
        self._entry, self._result = _Entry(self._library[_SYMBOL]), result
        self._arguments, self._results = (
            struct.Struct("=" + "".join(_WORDS[value.type] for value in values))
            for values in (body.params[:-1], body.yields)
        )

    def __call__(self, args: Sequence[Any]) -> Any:
        """Raises OverflowError for a Python float that is too large for its float32."""
        numbers: list[Any] = []
        for each in args:
            numbers += (each,) if type(each) is float else struct.unpack(each._format_, each)
        results = ctypes.create_string_buffer(self._results.size)
        self._entry(self._arguments.pack(*numbers), 0, results)
        return to_python(self._result, iter(self._results.unpack(results)))


_counts: Counter[Hashable] = Counter()
_compiled: dict[Hashable, HotCall | None] = {}


def hot_call(callee: Any, args: Sequence[Any], emit: Emit) -> HotCall | None:
    """Counts a call of a builtin or of an operator's name. Gives its code, if it has earned any."""
    key = callee, *map(type, args)
    if key in _compiled:
        return _compiled[key]
    if all(type(each) is float or isinstance(each, Composite) for each in args):
        _counts[key] += 1
        if _counts[key] >= _PATIENCE:
            _compiled[key] = _compile(callee, args, emit)
    return None


def _parameters(callee: Any, args: Sequence[Any]) -> list[Operand] | None:
    """None if a Python float would stay a literal, whose value may decide what code is written."""
    operands = list(map(lift, args))
    if isinstance(callee, Callee):
        definition, arguments = resolve(callee, operands, {})
        if definition.in_out:
            return None
        operands = list(arguments.values())[: len(args)]
    elif isinstance(callee, str):
        dtype = next(each.dtype for each in args if isinstance(each, Composite))
        if dtype in (float32, float64):
            operands = [unknown(dtype) if type(each) is float else each for each in operands]
    if not all(isinstance(each, Typed) for each in operands):
        return None
    return [unknown(each.type) for each in operands]


@on_large_stack
def _compile(callee: Any, args: Sequence[Any], emit: Emit) -> HotCall | None:
    with room_to_recurse():
        try:
            if (parameters := _parameters(callee, args)) is None:
                return None
            caller = lone_caller(PRELUDE, [*flatten(tuple(parameters)), Value(I32)])
            result = emit(caller, parameters)
            function = Function(_SYMBOL, caller.builder.finish(flatten(result)))
            if sum(each.size for each in function.reachable()) > _LARGEST:
                return None
            function = without_dead_code(without_calls(function))
        except CompileError:
            return None  # The interpreter runs the call, or explains it.
        types = {value.type for value in (*function.body.params, *function.body.yields)}
        if function.ops & _NEEDS_A_LAUNCH or not types <= _WORDS.keys():
            return None
        return HotCall(function, result)
