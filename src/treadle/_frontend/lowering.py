"""Compiles whole functions: a kernel, and each helper once for each set of argument types."""

import ast
import dataclasses
import functools
import gc
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from treadle._diagnostics import CompileError
from treadle._frontend import sharing, storage
from treadle._frontend.calls import Caller, Specialisation
from treadle._frontend.expressions import Dialect
from treadle._frontend.frame import RESULT, RETURNED
from treadle._frontend.function import Definition
from treadle._frontend.host import to_python
from treadle._frontend.prelude import Prelude
from treadle._frontend.rule_lowering import rule_for
from treadle._frontend.sharing import Helper, HelperContext
from treadle._frontend.statements import Statements
from treadle._frontend.tiles import ThreadBlock
from treadle._frontend.values import (
    Identity,
    Operand,
    Quotient,
    Transient,
    Typed,
    coerce,
    flatten,
    is_literal,
    lift,
    materialised,
    refill,
    tiles_in,
    unknown,
)
from treadle._ir import interpreter, limits, nodes
from treadle._ir.builder import TRUE, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I64
from treadle._locks import compiling
from treadle._passes.dead_code import without_dead_code
from treadle._scopes import Scope, Undo
from treadle._stacks import with_room_for_frames
from treadle._types import ArrayType, float64, is_struct_type, type_of

_RECURSION_ROOM = 50_000


class room_to_recurse(Scope[None]):
    """Encloses compiling. Each early exit nests the rest of its function one region deeper.

    The cycle collector is off meanwhile, or it would scan the growing IR again and again.
    """

    def __init__(self) -> None:
        self._locked: list[bool] = []
        self._before: tuple[int, bool] | None = None

    def _undoing(self) -> Undo:
        return self._restore

    def _begin(self) -> None:
        # In one call, so that no interrupt can fall between taking the lock and noting that.
        self._locked.extend(map(compiling.acquire, [True]))
        self._before = sys.getrecursionlimit(), gc.isenabled()
        gc.disable()
        sys.setrecursionlimit(max(self._before[0], _RECURSION_ROOM))

    def _end(self, has_failed: bool) -> None:
        if has_failed and isinstance(sys.exception(), RecursionError):
            # The limit on nested regions misses deep expressions in a long chain of calls.
            raise CompileError("expressions and calls are nested too deeply to compile") from None

    def _restore(self) -> None:
        if self._before:
            sys.setrecursionlimit(self._before[0])
            if self._before[1]:
                gc.enable()
            self._before = None
        if self._locked:
            del self._locked[0]
            compiling.release()


@with_room_for_frames
def lower_kernel(
    prelude: Prelude,
    definition: Definition,
    types: Mapping[str, Any],
    dialect: Dialect,
    block: ThreadBlock | None = None,
) -> nodes.Function:
    """The IR of a kernel. Its parameters are the parts of the kernel's, in order."""
    arguments = {name: unknown(type) for name, type in types.items()}
    return _Compilation(prelude, dialect, block).lower(definition, arguments, in_kernel=True).code


def lone_caller(prelude: Prelude, params: Sequence[Value] = ()) -> Caller:
    """For calls that no kernel makes."""
    return Caller(Builder(params), prelude, _Compilation(prelude, Dialect()).specialise)


def lower_call(prelude: Prelude, function: Any, arguments: tuple[Operand, ...]) -> nodes.Function:
    """The IR of one call. Its parameters are the parts of the arguments."""
    caller = lone_caller(prelude, flatten(arguments))
    return nodes.Function(
        function.key, caller.builder.finish(flatten(caller.call(function, arguments)))
    )


def evaluate(
    prelude: Prelude, name: str, emit: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Interpret `emit(caller, operands, keywords)` on Python objects."""
    caller = lone_caller(prelude)
    try:
        operands = {name: _argument(caller, value) for name, value in keywords.items()}
        result = emit(caller, tuple(_argument(caller, value) for value in args), operands)
    except CompileError as error:
        if error._span is None:
            raise TypeError(str(error)) from None
        raise
    if tiles_in(result):
        raise TypeError(f"`{name}()` can be called only in a kernel, since it returns a tile")
    function = nodes.Function(name, caller.builder.finish(flatten(result)))
    return to_python(result, iter(interpreter.call(function, ())))


def _argument(caller: Caller, value: Any) -> Operand:
    type = type_of(value)
    if isinstance(type, ArrayType):
        descriptor = np.frombuffer(value._words_for_host(), np.int64)
        words = [Const(I64, word) for word in descriptor.tolist()]
        return Typed(type, [storage.array_at(caller.builder, type, list(words))])
    if is_struct_type(type):
        fields = [
            coerce(_argument(caller, getattr(value, name)), field.type)
            for name, field in type._fields_.items()
        ]
        return Typed(type, flatten(tuple(fields)))
    # Unlike a kernel's constant, a float64 from NumPy is data here, and keeps its digits.
    return lift(float64(value) if isinstance(value, np.float64) else value)


def _key(operand: Operand) -> Hashable:
    if isinstance(operand, Typed):
        return (operand.type,)
    if isinstance(operand, tuple):
        return (type(operand), *map(_key, operand))
    if isinstance(operand, Quotient):
        return int(operand), float(operand)
    if is_literal(operand) or isinstance(operand, str):
        return repr(operand)
    return Identity(operand)


@dataclasses.dataclass
class _Dependencies:
    """What the function that is being lowered has depended on so far."""

    callees: dict[Hashable, Helper] = dataclasses.field(default_factory=dict)
    is_repeatable: bool = True


class _Compilation:
    """The helpers of one kernel. Another kernel's serve where `sharing.py` allows it."""

    def __init__(
        self, prelude: Prelude, dialect: Dialect, block: ThreadBlock | None = None
    ) -> None:
        self._prelude = prelude
        self._dialect, self._block = dialect, block or ThreadBlock()
        shape = self._block.size, self._block.threads, self._block.has_warps
        self._helper_context = HelperContext(Identity(prelude), dialect, shape)
        self._done: dict[Hashable, Helper] = {}
        self._open: list[tuple[Hashable, ...]] = []
        self._innermost = _Dependencies()
        self._fingerprint = functools.cache(sharing.fingerprint_of)
        self._builder: Builder | None = None

    def specialise(self, definition: Definition, arguments: dict[str, Operand]) -> Specialisation:
        key, caller = (definition, *map(_key, arguments.values())), self._innermost
        try:
            if definition.in_library:
                return definition.specialisations.get(key) or self._builtin(key, arguments)
            if key not in self._done and not self._adopt(
                sharing.offered(key, self._helper_context)
            ):
                self._done[key] = self._helper(key, arguments)
        except CompileError:
            caller.is_repeatable = False  # It may try other types, for a reason that is not noted.
            raise
        helper = caller.callees[key] = self._done[key]
        self._block.matters |= helper.uses_block
        return helper.specialisation

    def _builtin(self, key: tuple[Any, ...], arguments: dict[str, Operand]) -> Specialisation:
        """It is kept for good, unless it depends on this kernel's block."""
        specialisation, uses_block = self._lower_noting_block(key, arguments, _Dependencies())
        if not uses_block:
            key[0].specialisations[key] = specialisation
        return specialisation

    def _lower_noting_block(
        self, key: tuple[Any, ...], arguments: dict[str, Operand], own: _Dependencies
    ) -> tuple[Specialisation, bool]:
        block = self._block
        mattered, block.matters = block.matters, False
        try:
            return self._lower_call(key, arguments, own), block.matters
        finally:
            block.matters |= mattered

    def _adopt(self, helper: Helper | None) -> bool:
        """Takes another kernel's helper and its callees, if they are what this one would make."""
        if helper is None:
            return False
        if helper.key in self._done:
            return self._done[helper.key] is helper
        if self._fingerprint(helper.key[0]) != helper.fingerprint:
            return False
        self._check_call(helper.key[0], helper.key)
        self._open.append(helper.key)
        try:
            if not all(map(self._adopt, helper.callees)):
                return False
        finally:
            self._open.pop()
        self._done[helper.key] = helper
        return True

    def _helper(self, key: tuple[Any, ...], arguments: dict[str, Operand]) -> Helper:
        fingerprint, own = self._fingerprint(key[0]), _Dependencies()
        specialisation, uses_block = self._lower_noting_block(key, arguments, own)
        callees = list(own.callees.values())
        is_shared = (
            fingerprint is not None
            and own.is_repeatable
            and all(callee.fingerprint is not None for callee in callees)
            and sharing.are_unchanging(arguments.values())
            and sharing.fingerprint_of(key[0]) == fingerprint  # Another thread may have assigned.
        )
        helper = Helper(
            key, specialisation, fingerprint if is_shared else None, callees, uses_block
        )
        if is_shared:
            sharing.offer(helper, self._helper_context)
        return helper

    def _lower_call(
        self, key: tuple[Any, ...], arguments: dict[str, Operand], own: _Dependencies
    ) -> Specialisation:
        self._check_call(key[0], key)
        fresh = {
            name: refill(operand, (Value(part.type) for part in flatten(operand)))
            for name, operand in arguments.items()
        }
        caller, self._innermost = self._innermost, own
        self._open.append(key)
        try:
            return self.lower(key[0], fresh, in_kernel=False)
        finally:
            self._open.pop()
            self._innermost = caller

    def _check_call(self, definition: Definition, key: Hashable) -> None:
        name, is_deepest = definition.source.name, len(self._open) >= limits.CALL_DEPTH
        if key in self._open or (is_deepest and any(x[0] is definition for x in self._open)):
            raise CompileError(
                f"`{name}` calls itself, which kernels cannot do", hint="write it as a loop"
            )
        if is_deepest:
            raise CompileError(
                f"calls are nested past the limit of {limits.CALL_DEPTH}",
                hint="merge some of the functions, or call them from a loop",
            )
        if len(self._done) >= limits.SPECIALISATIONS:
            raise CompileError(
                f"the kernel needs more than the limit of {limits.SPECIALISATIONS:,} functions",
                hint=f"`{name}` counts once for each set of argument types, strings and functions",
            )

    def lower(
        self, definition: Definition, arguments: Mapping[str, Operand], in_kernel: bool
    ) -> Specialisation:
        source, params = definition.source, flatten(tuple(arguments.values()))
        builder = Builder(params, limits.WRITTEN_INSTRUCTIONS, self._builder)
        body = Statements(
            builder, self._prelude, self.specialise, definition, self._dialect, in_kernel
        )
        body.receive(arguments)
        body.block_of_threads = self._block
        statements = source.tree.body
        if not source.gives_value:
            statements = [*statements, ast.copy_location(ast.Return(None), source.tree)]
        caller, self._builder = self._builder, builder
        try:
            body.at(source.tree, lambda _: body.block(statements))
        finally:
            self._builder = caller
        self._innermost.is_repeatable &= body.is_repeatable
        result = materialised(body.variables.get(RESULT, (None,)))
        if body.flag(RETURNED) != TRUE and result[0] is not None:
            raise CompileError(
                f"`{source.name}` can reach its end without returning a value",
                source.span(statements[-1]),
            )
        if isinstance(result[0], Transient):
            raise CompileError(
                f"`{source.name}` cannot return an iterator", source.span(source.tree)
            )
        template = refill(result, (Const(part.type, 0) for part in flatten(result)))
        rule = rule_for(definition, arguments, template, self._lower_rule)
        code = nodes.Function(source.name, builder.finish(flatten(result)), definition.inline, rule)
        return Specialisation(without_dead_code(code, demote=True), template)

    def _lower_rule(self, rule: Definition, arguments: dict[str, Operand]) -> nodes.Function:
        with room_to_recurse():
            return self.specialise(rule, arguments).code
