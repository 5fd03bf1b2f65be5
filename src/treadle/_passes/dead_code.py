"""Removes what affects neither memory, a check nor the function's results.

With `demote`, an atomic whose old value is dead becomes an `accumulate`, which needs no order:

    %old = fetch(%counts, 0, %bin, 1) add     ->     accumulate(%counts, 0, %bin, 1) add

That also holds through calls: a helper that fetches is copied without the results that a caller
ignores. Since it makes a float sum exact, only the front end asks for it, once and for all.
"""

import functools
from collections.abc import Mapping, Sequence

from treadle._ir import ops
from treadle._ir.arithmetic import Arithmetic
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Type, Value, own_effect
from treadle._ir.ops import Update
from treadle._ir.rewriter import Rewriter, builder_like


def without_dead_code(
    function: Function, wanted: Sequence[bool] | None = None, *, demote: bool = False
) -> Function:
    """`wanted` says which results to keep; the others become zeros."""
    yields = function.body.yields
    results = yields if wanted is None else [v for v, k in zip(yields, wanted, strict=True) if k]
    instrs = [instr for instr in function.body.walk() if instr.op is not ops.ALLOCATE]
    effects = [instr for instr in instrs if own_effect(instr) >= Effect.RAISES]
    return reduced_to(function, needed_by(function.body, [*results, *effects]), demote)


def reduced_to(function: Function, live: set[Value | Instr], demote: bool) -> Function:
    """A copy with only the `live` instructions, which come from `needed_by`."""
    return _DropDeadCode(function, live, demote).function(function)


def needed_by(
    body: Region,
    roots: Sequence[Value | Instr],
    edges: Mapping[Value | Instr, list[Value | Instr]] = {},
) -> set[Value | Instr]:
    """The roots, and all that they depend on through values, control flow and `edges`."""
    # What each value or instruction needs, besides its own source or operands.
    extra: dict[Value | Instr, list[Value | Instr]] = {}
    pending = list(roots)

    def survey(region: Region, owner: Instr | None) -> None:
        for instr in region.instrs:
            if owner:
                extra[instr] = [owner]
            if instr.op is ops.IF:
                for k, result in enumerate(instr.results):
                    extra[result] = [arm.yields[k] for arm in instr.regions]
            elif instr.op is ops.LOOP:
                (inner,) = instr.regions
                for k, result in enumerate(instr.results):
                    extra[result] = [inner.params[k + 1]]
                    extra[inner.params[k + 1]] = [instr.args[k + 2], inner.yields[k + 1]]
            for inner in instr.regions:
                survey(inner, instr)

    survey(body, None)
    live: set[Value | Instr] = set()
    while pending:
        item = pending.pop()
        if type(item) is Const or item in live:
            continue
        live.add(item)
        if item in extra:
            pending += extra[item]
        if item in edges:
            pending += edges[item]
        if isinstance(item, Value):
            if item.source:
                pending.append(item.source)
        elif item.op is ops.LOOP:
            pending += [*item.args[:2], item.regions[0].yields[0]]
        else:
            pending += item.args
    return live


class _DropDeadCode(Rewriter):
    def __init__(self, function: Function, live: set[Value | Instr], demote: bool) -> None:
        super().__init__(builder_like(function))
        self.live, self.demote = live, demote
        self.trimmed: dict[tuple[Function, tuple[bool, ...]], Function] = {}

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        live = self.live
        if instr not in live:
            return _zeros(instr.results)
        if isinstance(instr.op, Arithmetic):
            return [self.builder.apply(instr.op, *args)]
        if instr.op is ops.LOOP:
            carried = instr.regions[0].params[1:]
            return self.loop(instr, args, [k for k, value in enumerate(carried) if value in live])
        if instr.op is ops.IF and not isinstance(args[0], Const):
            arms = [self.region(arm) for arm in instr.regions]
            for arm in arms:
                pairs = zip(instr.results, arm.yields, strict=True)
                arm.yields = [value if x in live else _zero(value.type) for x, value in pairs]
            return self.builder.branch(args[0], *arms)
        if instr.op is ops.FETCH and instr.attr not in (Update.EXCHANGE, Update.CAS):
            if self.demote and live.isdisjoint(instr.results):
                self.builder.emit(ops.ACCUMULATE, args, (), instr.attr)
                return _zeros(instr.results)
        if self.demote and instr.op is ops.CALL and ops.FETCH in instr.attr.ops:
            key = instr.attr, tuple(result in live for result in instr.results)
            if not all(key[1]):
                if key not in self.trimmed:
                    self.trimmed[key] = without_dead_code(*key, demote=True)
                return self.builder.call(self.trimmed[key], args)
        return super().instruction(instr, args)


def _zeros(values: Sequence[Value]) -> list[Value]:
    """Stand-ins for dead values, which only other dead code sees."""
    return [_zero(value.type) for value in values]


@functools.lru_cache(maxsize=256)
def _zero(type: Type) -> Const:
    return Const(type, 0)
