"""Finds where a kernel looks up resources, which ids reach those places, and replaces them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from treadle._analysis.aliases import flows
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.values import part_types
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Instr, Value
from treadle._ir.rewriter import Rewriter, fresh
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program, owners
from treadle._stacks import on_large_stack
from treadle._types import uint64

# The position of a parameter, a constant, or None for any other value.
_Origin = int | Const | None

# Takes the function that was called, the id, and the values of the new parameters.
Replacement = Callable[[Builder, Function, Value, Sequence[Value]], Sequence[Value]]


class Ids(NamedTuple):
    """Those that a program may look up as one kind of resource."""

    parameters: frozenset[int]
    constants: frozenset[int]
    has_others: bool  # Such as ids that it loads from an array.


def _layout(function: Function) -> Any:
    return function.rule and function.rule.resource


def _rules(function: Function) -> list[Function]:
    makers = (function.rule.adjoint, function.rule.replay) if function.rule else ()
    return [make() for make in makers if make]


def _looking_up(kernel: Function) -> set[Function]:
    """The functions that look up an id, themselves or through a callee or a derivative rule."""
    callers: dict[Function, list[Function]] = {kernel: []}
    pending = [kernel]
    for function in pending:
        for callee in (*function.calls, *_rules(function)):
            if callee not in callers:
                pending.append(callee)
            callers.setdefault(callee, []).append(function)
    found, pending = set(), [function for function in callers if _layout(function)]
    for function in pending:
        if function not in found:
            found.add(function)
            pending += callers[function]
    return found


class _Tracker:
    """Follows values back through selects, branches, loops and calls."""

    def __init__(self, function: Function, known: dict[Function, "_Tracker"]) -> None:
        known[function] = self
        self._function, self._known = function, known
        self._positions = {param: k for k, param in enumerate(function.body.params)}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._lookups: dict[Any, set[_Origin]] | None = None
        for instr in function.body.walk():
            for source, target in flows(instr):
                self._sources[target].append(source)
            if instr.op is ops.SELECT:
                self._sources[instr.results[0]] += instr.args[1:]

    def _of(self, function: Function) -> "_Tracker":
        return self._known.get(function) or _Tracker(function, self._known)

    def origins(self, value: Value) -> set[_Origin]:
        found: set[_Origin] = set()
        pending, seen = [value], set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if isinstance(value, Const) or value in self._positions:
                found.add(value if isinstance(value, Const) else self._positions[value])
            elif value in self._sources:
                pending += self._sources[value]
            elif (call := value.source) and call.op is ops.CALL:
                inner = self._of(call.attr).origins(
                    call.attr.body.yields[call.results.index(value)]
                )
                pending += [call.args[x] for x in inner if isinstance(x, int)]
                found |= {x for x in inner if not isinstance(x, int)}
            else:
                found.add(None)
        return found

    def lookups(self, relevant: set[Function]) -> dict[Any, set[_Origin]]:
        if layout := _layout(self._function):
            return {layout: {0}}
        if self._lookups is None:
            self._lookups = defaultdict(set)  # First, since a rule may call its function.
            for call in self._function.body.walk():
                if call.op is ops.CALL and call.attr in relevant:
                    self._add_lookups(call, relevant, self._lookups)
        return self._lookups

    def _add_lookups(self, call: Instr, relevant: set[Function], found: dict[Any, Any]) -> None:
        for callee in call.attr, *_rules(call.attr):
            for layout, inner in list(self._of(callee).lookups(relevant).items()):
                for origin in list(inner):
                    if not isinstance(origin, int):
                        found[layout].add(origin)
                    else:  # Only a rule has more parameters than the call has operands.
                        given = call.args[origin : origin + 1]
                        found[layout] |= self.origins(given[0]) if given else {None}


@memoised
@on_large_stack
def ids_looked_up(program: Program) -> dict[Any, Ids]:
    """By the resource's layout."""
    with room_to_recurse():
        relevant = _looking_up(program.function)
        lookups = _Tracker(program.function, {}).lookups(relevant) if relevant else {}
    owner_of, found = owners(program.parameters), {}
    for layout, origins in lookups.items():
        given = {owner_of[x] for x in origins if isinstance(x, int)}
        plain = frozenset(k for k in given if program.parameters[k].type is uint64)
        constants = frozenset(x.number for x in origins if isinstance(x, Const))
        found[layout] = Ids(plain, constants, None in origins or given != plain)
    return found


@on_large_stack
def with_lookups_replaced(program: Program, more: Sequence[Parameter], by: Replacement) -> Program:
    """The program takes `more` parameters, which every function that looks up an id is passed.

    %grid = call in_table(%id)     ->     %grid = by(in_table, %id, %more)
    """
    with room_to_recurse():
        extra = [Value(type) for parameter in more for type in part_types(parameter.type)]
        threading = _Threading(_looking_up(program.function), extra, by)
        return program.remade([*program.parameters, *more], threading.function(program.function))


class _Threading:
    def __init__(self, relevant: set[Function], extra: Sequence[Value], by: Replacement) -> None:
        self.relevant, self.extra, self.by = relevant, extra, by
        self.function = functools.cache(self._function)

    def _function(self, original: Function) -> Function:
        own, extra = fresh(original.body.params), fresh(self.extra)
        made = _Redirect(Builder([*own, *extra]), self, extra).function(original, own)
        if rule := original.rule:
            adjoint, replay = rule.adjoint, rule.replay
            made.rule = rule._replace(
                adjoint=adjoint and functools.cache(lambda: self._adjoint(adjoint(), len(own))),
                replay=replay and (lambda: self.function(replay())),
            )
        return made

    def _adjoint(self, original: Function, arguments: int) -> Function:
        """The new arguments have cotangents too, which it hands back as they came."""
        own, extra, cotangents = fresh(original.body.params), fresh(self.extra), fresh(self.extra)
        builder = Builder([*own[:arguments], *extra, *own[arguments:], *cotangents])
        results = _Redirect(builder, self, extra).splice(original.body, own)
        return original.with_body(builder.finish([*results, *cotangents]))


class _Redirect(Rewriter):
    def __init__(self, builder: Builder, threading: _Threading, extra: Sequence[Value]) -> None:
        super().__init__(builder)
        self._threading, self._extra = threading, extra

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        threading = self._threading
        if instr.op is not ops.CALL or instr.attr not in threading.relevant:
            return super().instruction(instr, args)
        if _layout(instr.attr):
            return threading.by(self.builder, instr.attr, args[0], self._extra)
        return self.builder.call(threading.function(instr.attr), [*args, *self._extra])
