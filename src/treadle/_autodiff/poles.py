"""Keeps the derivative of a smooth function of `v` that is written with its length and direction.

At `v = 0` the length `r` and the direction `n = v / r` have no derivative, and their rules give 0.
Yet `n * sin(r)` is smooth there, since the pole of one factor cancels the zero of the other:

    %y = mul(%n, %s)      ->      %y = select(%v == 0, %n * %s + %v * cos(%r), %n * %s)

What is added is zero, so no value changes, but its derivative is the part that was lost.

Each factor is expanded in powers of `r`, from -2 to 2, with coefficients that are smooth in `v`.
The correction is what the other powers add to the constant term of the product. Odd powers of
`r`, and poles that are left over, are the function's true kinks, and keep the slope 0.

Close to zero, the second derivative of such a product is a sum of terms of size `1 / r`, which
cancel. There it becomes `v * (sin(r) / r)`, with the quotient taken from the same coefficients.

This runs before each differentiation. The tangent of `r` is written with a direction, so it is the
second run that mends the curvature of `r * r` and `cos(r)`, and their slopes cost nothing more.
Two derivatives are exact. The function must have no calls left but those that carry a rule.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from treadle._analysis.aliases import Aliases
from treadle._autodiff.activity import Activity
from treadle._autodiff.forward import with_tangents
from treadle._autodiff.guards import guard
from treadle._autodiff.polar_forms import NONLINEAR, PRODUCTS, PolarCall, PolarForms, each_site
from treadle._autodiff.rules import RULES, first_wins, or_zero
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE, Builder
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._passes.dead_code import without_dead_code

_POLES, _RISING = (-2, -1), (1, 2)
_EPSILON = {16: 2.0**-10, 32: 2.0**-23, 64: 2.0**-52}
_PARTED = ops.Failure(
    "ValueError",
    "this cannot be differentiated: it stores the axis of a rotation by no angle, which has no "
    "derivative; in the kernel that calls `quat_to_axis_angle`, go on to a result such as "
    "`axis * angle`, and store that",
)


class _Series(NamedTuple):
    """A value expanded in powers of `r`, for one site.

    `terms` has the coefficient of each power but 0. If there is a pole, `at_zero` is the test `v ==
    0`. A value that `is_pole` equals `terms[-1] / r`. One that depends on the site only through `r`
    also has that `radius`, and its `origin`: what the same operations give for `r = 0`.
    """

    terms: dict[int, Value]
    at_zero: Value = FALSE
    is_pole: bool = False
    radius: Value | None = None
    origin: Value | None = None


_CONSTANT = _Series({})


def without_poles(function: Function) -> Function:
    forms = PolarForms(function)
    if not (forms.meetings or forms.parted):
        return function
    return without_dead_code(_PoleCorrector(builder_like(function), forms).function(function))


def _renamed(function: Function) -> Function:
    rule = function.rule
    if rule and (widened := rule.widened):
        rule = rule._replace(widened=functools.cache(lambda: _renamed(widened())))
    return Function(f"mended {function.name}", function.body, function.inline, rule)


def _is_pole(instr: Instr, operands: Sequence[_Series]) -> bool:
    """Whether a result is linear in the direction, with coefficients that ignore the site."""
    poles, free = [x.is_pole for x in operands], [not x.terms for x in operands]
    if instr.op in PRODUCTS:
        is_scaled = (poles[0] and free[1]) or (poles[1] and free[0] and instr.op is not op.DIV)
        return is_scaled and all(poles[2:])
    return instr.op in (op.ADD, op.SUB, op.NEG, op.CONVERT) and all(poles)


class _PoleCorrector(Rewriter):
    def __init__(self, builder: Builder, forms: PolarForms) -> None:
        super().__init__(builder)
        self.forms = forms
        self.series: dict[tuple[Value, int], _Series] = {}
        self._renamed: dict[Function, Function] = {}

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.regions:
            return self._control(instr, args)
        if source := self.forms.sources.get(instr):
            return self._source(instr, args, source)
        if instr.op in ops.ACCESSES:
            args = [self._stored(*pair) for pair in zip(instr.args, args, strict=True)]
        results = list(super().instruction(instr, args))
        sites = meeting = self.forms.meetings.get(instr, 0)
        for result in instr.results:
            sites |= self.forms.needed[result]
        for site in each_site(sites):
            operands = [self.series.get((x, site), _CONSTANT) for x in instr.args]
            at_zero = self._any([x.at_zero for x in operands])
            if instr.op is ops.SELECT:
                at_zero = self.builder.select(args[0], operands[1].at_zero, operands[2].at_zero)
            if instr.op in PRODUCTS:
                found = [self._product(instr, args, operands)]
                if site & meeting:
                    results = [self._corrected(instr, args, results[0], found[0], operands)]
            elif instr.op in NONLINEAR:
                found = self._composed(instr, args, operands)
            else:
                found = [self._linear(instr, args, results[0], operands)]
            for result, terms in zip(instr.results, found, strict=True):
                kept = {k: terms[k] for k in self._powers(result, site) if k in terms}
                series = _Series(kept, at_zero, _is_pole(instr, operands))
                if len(results) == 1 and all(x.origin or not x.terms for x in operands):
                    series = self._with_origin(series, instr, args, operands, site)
                self.series[result, site] = series
        return results

    def _stored(self, original: Value, value: Value) -> Value:
        """Guards a rotation's axis as it is stored, so that differentiating it at no angle raises.

        A later kernel that multiplied the stored axis by the stored angle would get a wrong slope
        of 0.
        """
        for site in each_site(self.forms.parted.get(original, 0)):
            at_zero = self.series.get((original, site), _CONSTANT).at_zero
            (value,) = self.builder.call(guard(value.type, _PARTED), [value, at_zero])
        return value

    def _powers(self, value: Value, site: int) -> tuple[int, ...]:
        poles = _POLES if self.forms.poles[value] & site else ()
        return poles + (_RISING if self.forms.rising[value] & site else ())

    def _any(self, conditions: Sequence[Value]) -> Value:
        either = functools.partial(self.builder.apply, op.OR)
        return functools.reduce(either, dict.fromkeys([FALSE, *conditions]))

    def _source(self, call: Instr, args: list[Value], source: PolarCall) -> Sequence[Value]:
        builder, callee, type = self.builder, call.attr, call.results[0].type
        stretch: Value = Const(type, 1)
        for factor in self.values(source.factors):
            stretch = builder.apply(
                op.MUL, stretch, builder.apply(op.ABS, builder.convert(factor, type))
            )
        if source.is_length:
            (size,) = builder.call(callee, args)
            radius, origin = builder.apply(op.DIV, size, stretch), Const(type, 0)
            series = _Series({1: stretch}, radius=radius, origin=origin)
            self.series[call.results[0], source.site] = series
            return [size]
        vector = self.values(source.vector)
        is_nonzero = self._any([builder.apply(op.NE, x, Const(type, 0)) for x in vector])
        for result, x in zip(call.results, vector, strict=True):
            terms = {-1: builder.apply(op.DIV, x, stretch)}
            self.series[result, source.site] = _Series(terms, builder.negate(is_nonzero), True)
        # Under another name, so that the next run does not mend the same products again.
        if callee not in self._renamed:
            self._renamed[callee] = _renamed(callee)
        return builder.call(self._renamed[callee], args)

    def _product(
        self, instr: Instr, args: list[Value], operands: Sequence[_Series]
    ) -> dict[int, Value]:
        """The series of a product. At the power 0 it has the correction: what other powers add."""
        apply = self.builder.apply
        left, right = ({0: args[k], **operands[k].terms} for k in (0, 1))
        if instr.op is op.DIV:
            one = Const(args[1].type, 1)
            reciprocal = Instr(op.DIV, [one, args[1]], [one.type])
            (terms,) = self._composed(reciprocal, [one, args[1]], [_CONSTANT, operands[1]])
            right = {0: apply(op.DIV, one, args[1]), **terms}
        total = dict(operands[2].terms) if instr.op is op.FMA else {}
        for j, a in left.items():
            for k, b in right.items():
                if j or k:
                    term = apply(op.MUL, a, b)
                    total[j + k] = apply(op.ADD, total[j + k], term) if j + k in total else term
        return total

    def _corrected(
        self,
        instr: Instr,
        args: list[Value],
        value: Value,
        terms: dict[int, Value],
        operands: Sequence[_Series],
    ) -> Value:
        first = int(not operands[0].is_pole)
        pole, factor = operands[first], operands[1 - first]
        has_quotient = instr.op is not op.DIV and pole.is_pole and factor.origin is not None
        # The quotient covers zero itself, if the factor is sure to vanish there.
        if 0 in terms and not (has_quotient and factor.origin == Const(value.type, 0)):
            value = self._at_zero(value, terms[0], operands[:2])
        if has_quotient:
            value = self._near_zero(value, [args[first], args[1 - first], *args[2:]], pole, factor)
        return value

    def _at_zero(self, value: Value, correction: Value, factors: Sequence[_Series]) -> Value:
        """Adds the correction where the vector is zero.

        It is left out if a slope or curvature is infinite, as for `r ** 1.5`, since it would then
        be NaN.
        """
        apply, zero = self.builder.apply, Const(value.type, 0)
        applies = self._any([factor.at_zero for factor in factors])
        applies = apply(op.AND, applies, apply(op.EQ, correction, zero))
        for factor in factors:
            curvature = apply(op.ABS, factor.terms.get(2, zero))
            applies = apply(op.AND, applies, apply(op.LT, curvature, Const(value.type, math.inf)))
        return self.builder.select(applies, apply(op.ADD, value, correction), value)

    def _near_zero(self, value: Value, args: list[Value], pole: _Series, factor: _Series) -> Value:
        """Rewrites `n * g(r)` as `v * (g(r) / r)` close to zero, where `g(0) = 0`.

        The quotient comes from the parabola that fits `g` at `r`. Close means that this parabola
        passes through zero, to within rounding.
        """
        assert factor.radius and factor.origin
        (n, g, *addends), r = args, factor.radius
        apply, zero = self.builder.apply, Const(g.type, 0)
        slope, bend = factor.terms.get(1, zero), apply(op.MUL, r, factor.terms.get(2, zero))
        quotient = apply(op.SUB, slope, bend)
        residual, epsilon = apply(op.SUB, g, apply(op.MUL, r, quotient)), _EPSILON[g.type.bits]
        applies = apply(op.EQ, factor.origin, zero)
        # Either test alone holds by chance at some large `r`. Both fail for an infinite slope.
        for small, large, ratio in ((residual, g, 8 * epsilon), (bend, slope, epsilon**0.5)):
            bound = apply(op.MUL, apply(op.ABS, large), Const(g.type, ratio))
            applies = apply(op.AND, applies, apply(op.LE, apply(op.ABS, small), bound))
        if factor.origin != zero:
            # Zero here, but it may vary with other arguments, as a spring's rest length does.
            addends.append(apply(op.MUL, n, factor.origin))
        product = apply(op.MUL, pole.terms[-1], quotient)
        total = functools.reduce(functools.partial(apply, op.ADD), addends, product)
        return self.builder.select(applies, total, value)

    def _with_origin(
        self,
        series: _Series,
        instr: Instr,
        args: list[Value],
        operands: Sequence[_Series],
        site: int,
    ) -> _Series:
        builder, (result,) = self.builder, instr.results
        radius = next((each.radius for each in operands if each.radius), None)
        if radius is None:
            return series
        origins = [each.origin or arg for each, arg in zip(operands, args, strict=True)]
        origin: Value
        if self.forms.vanishing[result] & site:
            origin = Const(result.type, 0)
        elif instr.op in (op.MIN, op.MAX):
            # The operand that wins here, as the coefficients are its own too.
            origin = builder.select(first_wins(builder, instr.op is op.MIN, *args), *origins)
        else:
            (origin,) = builder.emit(instr.op, origins, [result.type], instr.attr)
        return series._replace(radius=builder.convert(radius, result.type), origin=origin)

    def _linear(
        self, instr: Instr, args: list[Value], result: Value, operands: Sequence[_Series]
    ) -> dict[int, Value]:
        builder = self.builder
        powers = sorted({power for each in operands for power in each.terms})
        columns = {power: [each.terms.get(power) for each in operands] for power in powers}
        rule = RULES[instr.op]
        if instr.op in (op.MIN, op.MAX):
            # `r` only grows, so at a tie, as in `max(r, 0)`, the slopes say which operand wins.
            slopes = [each.terms.get(1, Const(result.type, 0)) for each in operands]
            wins = [first_wins(builder, instr.op is op.MIN, *pair) for pair in (slopes, args)]
            rule, args = RULES[ops.SELECT], [builder.select(builder.apply(op.EQ, *args), *wins)]
            columns = {power: [None, *column] for power, column in columns.items()}
        return {k: or_zero(rule(builder, args, result, x), result) for k, x in columns.items()}

    def _composed(
        self, instr: Instr, args: list[Value], operands: Sequence[_Series]
    ) -> list[dict[int, Value]]:
        """The Taylor coefficients of each result, by differentiating the operation twice."""
        moving = [k for k, each in enumerate(operands) if not each.terms.keys().isdisjoint(_RISING)]
        if not moving:
            return [{} for _ in instr.results]
        inner, count, apply = Builder(fresh(args)), len(instr.results), self.builder.apply
        results = inner.emit(
            instr.op, inner.body.params, [y.type for y in instr.results], instr.attr
        )
        function = Function(instr.op.name, inner.finish(results))
        for _ in range(2):
            params = function.body.params
            active = [*[params[k] for k in moving], *params[len(args) :]]
            function = with_tangents(function, Activity(function, Aliases(function), active))
        slopes, halves = (
            [or_zero(operands[k].terms.get(power), args[k]) for k in moving] for power in _RISING
        )
        bends = [apply(op.ADD, half, half) for half in halves]
        found = Rewriter(self.builder).splice(function.body, [*args, *slopes, *slopes, *bends])
        return [
            {1: slope, 2: apply(op.MUL, bend, Const(bend.type, 0.5))}
            for slope, bend in zip(found[count : 2 * count], found[3 * count :], strict=True)
        ]

    def _control(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        """A branch also yields, and a loop also carries, the series that are needed later."""
        builder, count = self.builder, len(instr.results)
        if instr.op is ops.IF:
            holders, arms = instr.results, []
            for arm in instr.regions:
                with builder.region() as copy:
                    copy.yields = [*self.splice(arm), *self._packed(arm.yields, holders)]
                arms.append(copy)
            results = builder.branch(args[0], *arms)
        else:
            holders = instr.regions[0].params[1:]
            first = self._packed(instr.args[2:], holders)
            body = self._body(instr.regions[0], fresh(first))
            results = builder.loop(args[0], args[1], [*args[2:], *first], body)
        self._unpack(instr.results, holders, results[count:])
        return results[:count]

    def _body(self, body: Region, more: list[Value]) -> Region:
        own, holders = fresh(body.params), body.params[1:]
        self._unpack(holders, holders, more)
        with self.builder.region([*own, *more]) as copy:
            copy.yields = [*self.splice(body, own), *self._packed(body.yields[1:], holders)]
        return copy

    def _packed(self, values: Sequence[Value], holders: Sequence[Value]) -> list[Value]:
        """The series of `values`, laid out as those of the `holders` that they pass to."""
        packed = []
        for value, holder in zip(values, holders, strict=True):
            for site in each_site(self.forms.needed[holder]):
                terms, at_zero, *_ = self.series.get((value, site), _CONSTANT)
                packed += [or_zero(terms.get(k), holder) for k in self._powers(holder, site)]
                packed.append(at_zero)
        return packed

    def _unpack(
        self, values: Sequence[Value], holders: Sequence[Value], packed: Sequence[Value]
    ) -> None:
        rest = iter(packed)
        for value, holder in zip(values, holders, strict=True):
            for site in each_site(self.forms.needed[holder]):
                terms = {power: next(rest) for power in self._powers(holder, site)}
                self.series[value, site] = _Series(terms, next(rest))
