"""Prepares a function for differentiation at repeated singular values or eigenvalues.

The factors' tangents divide by the gaps between the values, and what is built from the factors
multiplies by those gaps again. So tangents are taken at a nearby matrix whose values are split, and
in float64, where the product survives:

    %u, %s, %v = svd(%a)              %u, %s, %v = svd(%a)
    %p = f(%u, %s, %v)         ->     %wide = f(split_svd(%a, %u, %s, %v)), all in float64
    store(%out, %p)                   store(%out, graft(f(%u, %s, %v), %wide))

A graft has the value of its first operand and the tangent of its second, so the function's results
and decisions keep their bits. Its tangent raises if the value is undetermined (`factors.py`).
For a first derivative the old code stays too, in a branch for the threads whose gaps are wide.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treadle._analysis.aliases import is_float
from treadle._autodiff.activity import Activity
from treadle._autodiff.factors import (
    Factors,
    differentiated_operands,
    ends_dependence,
    undetermined,
)
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE, ZERO, Builder
from treadle._ir.nodes import Const, Function, Instr, Region, Rule, Value
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import BOOL, F64, I32, Scalar
from treadle._passes.inline import flattened
from treadle._passes.retype import in_float64

# Each branch on a decomposition's gaps copies all the code that follows it.
_MOST_BRANCHED = 3

_UNDETERMINED = ops.Failure(
    "ValueError",
    "this cannot be differentiated: it depends on which vectors a decomposition has chosen, and "
    "the matrix leaves that open, as two of its values are equal or nearly so; in the kernel that "
    "decomposes it, go on to a result such as `U * diag(f(sigma)) * transpose(V)`, and store that",
)


def with_split_values(function: Function, activity: Activity) -> Function:
    """The function must have no calls but those that carry a derivative rule."""
    if not any(callee.rule and callee.rule.decomposition for callee in function.calls):
        return function
    factors = Factors(function, activity)
    if not factors.decompositions:
        return function
    splitter = _ValueSplitter(builder_like(function), factors)
    body, builder = function.body, splitter.builder
    results = splitter.run(
        body, builder.body.params, lambda: list(map(splitter.grafted, body.yields))
    )
    return function.with_body(builder.finish(results))


class _Companion(NamedTuple):
    wide: Value
    close_pairs: Value  # Of the decompositions that leave the value undetermined.


_Yields = Callable[[], list[Value]]


class _ValueSplitter(Rewriter):
    def __init__(self, builder: Builder, factors: Factors) -> None:
        super().__init__(builder)
        self._factors = factors
        self._companions: dict[Value, _Companion] = {}
        # The decompositions whose values are known to be well apart, where the builder stands.
        self._apart: frozenset[Instr] = frozenset()
        # Tangents that divide by the gaps already are not safe to differentiate in float32.
        is_first = all(call.attr.rule.decomposition.split for call in factors.decompositions)
        self._may_branch = is_first and len(factors.decompositions) <= _MOST_BRANCHED

    def _is_wide(self, original: Value) -> bool:
        return not self._apart.issuperset(self._factors.of(original))

    def _companion(self, original: Value) -> _Companion:
        if not self._is_wide(original):
            return _Companion(self.builder.convert(self.value(original), F64), ZERO)
        own = self._companions[original]
        return own if undetermined(self._factors.of(original)) else own._replace(close_pairs=ZERO)

    def _companions_of(self, originals: Sequence[Value], kept: Sequence[int]) -> list[Value]:
        return [part for k in kept for part in self._companion(originals[k])]

    def grafted(self, original: Value) -> Value:
        if not self._is_wide(original):
            return self.value(original)
        builder, (wide, close_pairs) = self.builder, self._companion(original)
        pairs = Const(I32, undetermined(self._factors.of(original)))
        is_undetermined = builder.apply(op.NE, builder.apply(op.AND, close_pairs, pairs), ZERO)
        graft = _graft(original.type, may_raise=is_undetermined != FALSE)
        return builder.call(graft, [self.value(original), wide, is_undetermined])[0]

    def run(self, region: Region, arguments: Sequence[Value], yields: _Yields) -> list[Value]:
        self.copies.update(zip(region.params, arguments, strict=True))
        return self._run(region.instrs, yields)

    def _run(self, instrs: Sequence[Instr], yields: _Yields) -> list[Value]:
        for position, instr in enumerate(instrs):
            self.builder.span = instr.span or self.builder.span
            args = self.values(instr.args)
            if ends_dependence(instr):
                is_access = instr.op in ops.ACCESSES
                moved = ops.values_of(instr) if is_access else differentiated_operands(instr)
                args = [self.grafted(x) if x in moved else self.value(x) for x in instr.args]
            results = self._control(instr, args) if instr.regions else self.instruction(instr, args)
            self.copies.update(zip(instr.results, results, strict=True))
            if instr in self._factors.decompositions:
                if self._may_branch and instr not in self._factors.lingering:
                    return self._branch_on_gaps(instr, args, instrs[position + 1 :], yields)
                self._split(instr, args)
            elif not instr.regions and any(map(self._is_wide, instr.results)):
                self._widen(instr, args)
        return yields()

    def _branch_on_gaps(
        self, call: Instr, args: list[Value], rest: Sequence[Instr], yields: _Yields
    ) -> list[Value]:
        builder, apart = self.builder, self._apart
        has_small_gap = flattened(call.attr.rule.decomposition.has_small_gap())
        (is_delicate,) = Rewriter(builder).splice(has_small_gap.body, self.values(call.results))
        with builder.region() as delicate:
            self._may_branch = False
            self._split(call, args)
            delicate.yields = self._run(rest, yields)
        with builder.region() as usual:
            self._may_branch, self._apart = True, apart | {call}
            usual.yields = self._run(rest, yields)
        self._apart = apart
        return builder.branch(is_delicate, delicate, usual)

    def _split(self, call: Instr, args: list[Value]) -> None:
        """Each further derivative divides by the gaps once more, so it needs wider ones."""
        if split := call.attr.rule.decomposition.split:
            operands = [*args, *self.values(call.results), Const(I32, 1)]
            *wide, close_pairs = self.builder.call(split(), operands)
        else:
            order = self.builder.apply(op.ADD, args[-1], Const(I32, 1))
            *wide, close_pairs = self.builder.call(call.attr, [*args[:-1], order])
        for result, value in zip(call.results, wide, strict=False):
            self._companions[result] = _Companion(value, close_pairs)

    def _widen(self, instr: Instr, args: list[Value]) -> None:
        builder, operands = self.builder, differentiated_operands(instr)
        close_pairs: Value = ZERO
        for each in dict.fromkeys(self._companion(x).close_pairs for x in operands):
            close_pairs = builder.apply(op.OR, close_pairs, each)
        pairs = zip(instr.args, args, strict=True)
        wide = [self._companion(x).wide if is_float(x) else y for x, y in pairs]
        if instr.op is ops.CALL:
            results = builder.call(in_float64(instr.attr), wide)
        else:
            results = builder.emit(instr.op, wide, [F64])
        for result, value in zip(instr.results, results, strict=True):
            self._companions[result] = _Companion(value, close_pairs)

    def _control(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder, count = self.builder, len(instr.results)
        passed = instr.results if instr.op is ops.IF else instr.regions[0].params[1:]
        kept = [k for k, value in enumerate(passed) if self._is_wide(value)]
        if instr.op is ops.IF:
            results = builder.branch(args[0], *[self._arm(arm, kept) for arm in instr.regions])
        else:
            first = [*args[2:], *self._companions_of(instr.args[2:], kept)]
            results = builder.loop(args[0], args[1], first, self._body(instr, kept))
        for k, *parts in zip(kept, results[count::2], results[count + 1 :: 2], strict=True):
            self._companions[instr.results[k]] = _Companion(*parts)
        return results[:count]

    def _arm(self, arm: Region, kept: Sequence[int]) -> Region:
        with self.builder.region() as copy:
            copy.yields = self.run(
                arm, (), lambda: [*self.values(arm.yields), *self._companions_of(arm.yields, kept)]
            )
        return copy

    def _body(self, loop: Instr, kept: Sequence[int]) -> Region:
        (body,), builder, settled = loop.regions, self.builder, self._factors.settled[loop]
        own, extra = fresh(body.params), [_Companion(Value(F64), Value(I32)) for _ in kept]
        self._companions.update(zip([body.params[k + 1] for k in kept], extra, strict=True))

        def yields() -> list[Value]:
            again, *following = body.yields
            narrow = [
                (self.grafted if k in settled else self.value)(x) for k, x in enumerate(following)
            ]
            wide = [
                (builder.convert(narrow[k], F64), ZERO)
                if k in settled
                else self._companion(following[k])
                for k in kept
            ]
            return [self.value(again), *narrow, *[part for each in wide for part in each]]

        with builder.region([*own, *[part for each in extra for part in each]]) as copy:
            copy.yields = self.run(body, own, yields)
        return copy


@functools.cache
def _graft(type: Scalar, may_raise: bool) -> Function:
    """Takes `(narrow, wide, is_undetermined)`, and gives `narrow` with the tangent of `wide`."""

    def tangent() -> Function:
        builder = Builder([Value(each) for each in (type, F64, BOOL, type, F64)])
        *_, is_undetermined, _, change = builder.body.params
        if may_raise:
            (change,) = builder.call(_zero_if_undetermined(), [change, is_undetermined])
        return Function("the tangent of a graft", builder.finish([builder.convert(change, type)]))

    builder = Builder([Value(type), Value(F64), Value(BOOL)])
    rule = Rule([(slice(1, 2), functools.cache(tangent))], keeps_precision=True)
    return Function("graft", builder.finish(builder.body.params[:1]), True, rule)


@functools.cache
def _zero_if_undetermined() -> Function:
    """The identity on a tangent or a cotangent, which raises if that is undetermined and not zero.

    Zero is allowed so that a factor that is stored and never used does no harm.
    """

    def tangent() -> Function:
        builder = Builder([Value(each) for each in (F64, BOOL, F64, F64)])
        _, is_undetermined, _, change = builder.body.params
        checked = builder.call(_zero_if_undetermined(), [change, is_undetermined])
        return Function("the tangent of a check", builder.finish(checked))

    builder = Builder([change := Value(F64), is_undetermined := Value(BOOL)])
    is_zero = builder.apply(op.EQ, change, Const(F64, 0))
    builder.check(builder.apply(op.OR, builder.negate(is_undetermined), is_zero), _UNDETERMINED)
    rule = Rule([(slice(0, 1), functools.cache(tangent))], is_own_transpose=True)
    return Function("zero if undetermined", builder.finish([change]), True, rule)
