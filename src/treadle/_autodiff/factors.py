"""How each value depends on the factors of decompositions such as the SVD.

Where two of a matrix's values coincide, their two vectors may be turned together by any angle. A
result that is the same for every such turn, as `U f(S) V^T` is, has a derivative there. One that
is not has none: it is *undetermined* at that pair. This finds the results that plainly are.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treadle._analysis.aliases import Aliases, flows, is_float
from treadle._autodiff.activity import Activity
from treadle._autodiff.rules import differentiable_operands
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._passes.retype import can_be_widened

# A set of pairs is a mask with a bit for each of these.
PAIRS = tuple(itertools.combinations(range(3), 2))


class Use(NamedTuple):
    """How a value depends on the vectors of one decomposition. By default it does not."""

    vectors: int = 0  # A mask of their positions.
    degree: int = 0  # As a polynomial in the vectors. 2 stands for any more.
    is_spoilt: bool = False  # Nothing that is computed from it can be trusted to be determined.

    @property
    def undetermined(self) -> int:
        """The pairs at which it is undetermined."""
        mask = 0
        for bit, pair in enumerate(PAIRS):
            used = sum(self.vectors >> k & 1 for k in pair)
            if used == 1 or (used and (self.degree == 1 or self.is_spoilt)):
                mask |= 1 << bit
        return mask


Uses = dict[Instr, Use]


def undetermined(uses: Uses) -> int:
    mask = 0
    for use in uses.values():
        mask |= use.undetermined
    return mask


def decomposition_of(instr: Instr) -> Sequence[int | None] | None:
    """For a call of a decomposition, the vector that each result is a part of."""
    rule = instr.attr.rule if instr.op is ops.CALL else None
    return rule.decomposition.vectors if rule and rule.decomposition else None


def differentiated_operands(instr: Instr) -> Sequence[Value]:
    """For an instruction without regions."""
    if instr.op is not ops.CALL:
        return list(filter(is_float, differentiable_operands(instr)))
    rule = instr.attr.rule
    operands = [x for positions, _ in rule.tangents for x in instr.args[positions]]
    return list(filter(is_float, instr.args if rule.adjoint else operands))


def ends_dependence(instr: Instr) -> bool:
    """Whether an instruction must take its floats in their own precision, and never in float64."""
    if instr.op is not ops.CALL:
        return instr.op in ops.ACCESSES
    rule = instr.attr.rule
    return bool(rule.keeps_precision or rule.is_own_transpose or not can_be_widened(instr.attr))


class Factors:
    """Follows the results of decompositions through a function.

    Attributes:
        decompositions: The active decompositions whose vectors are differentiated.
        uses: For each differentiated value that depends on those, how it does.
        settled: For each loop, the positions of the carried values that depend only on the loop's
            own decompositions, and are fully determined.
        lingering: The decompositions whose factors reach a later trip in any other way.
    """

    def __init__(self, function: Function, activity: Activity) -> None:
        self._needed = _differentiated_values(function)
        self.decompositions = {
            instr
            for instr in function.body.walk()
            if (vectors := decomposition_of(instr))
            and any(x in activity for x in differentiated_operands(instr))
            and any(
                k is not None and x in self._needed
                for k, x in zip(vectors, instr.results, strict=True)
            )
        }
        self.uses: dict[Value, Uses] = {}
        self.settled: dict[Instr, set[int]] = {}
        self.lingering: set[Instr] = set()
        self._aliases: Aliases = activity.aliases
        # The arrays that have been given a decomposition's values, and so their rounding.
        self._rounded: set[object] = set()
        self._spoilt: set[Value] = set()
        known = None
        while self.decompositions and known != len(self._rounded):
            known = len(self._rounded)
            self._survey(function.body)

    def of(self, value: Value) -> Uses:
        return self.uses.get(value, {})

    def _survey(self, region: Region) -> None:
        for instr in region.instrs:
            if instr.op is ops.IF:
                for arm in instr.regions:
                    self._survey(arm)
                for source, target in flows(instr):
                    self._pass_on(source, target)
            elif instr.op is ops.LOOP:
                self._loop(instr)
            elif instr in self.decompositions:
                for result, k in zip(instr.results, decomposition_of(instr) or (), strict=True):
                    self._set(result, {instr: Use() if k is None else Use(1 << k, 1)})
            elif instr.op in ops.ACCESSES:
                array = self._aliases.of(instr.args[0])
                if self._has_only_values(ops.values_of(instr)):
                    self._rounded.add(array)
                if array in self._rounded:
                    self._spoilt.update(instr.results)
            elif operands := differentiated_operands(instr):
                self._compute(instr, operands)

    def _has_only_values(self, operands: Iterable[Value]) -> bool:
        return any(
            x in self._spoilt or any(not use.degree for use in self.of(x).values())
            for x in operands
        )

    def _compute(self, instr: Instr, operands: Sequence[Value]) -> None:
        if not any(x in self.uses or x in self._spoilt for x in operands):
            return
        if ends_dependence(instr):
            if self._has_only_values(operands) and not decomposition_of(instr):
                self._spoilt.update(instr.results)
            return
        uses = [self.of(x) for x in operands]
        if instr.op in (op.MUL, op.FMA):
            is_zero = any(isinstance(x, Const) and not x.number for x in instr.args[:2])
            product = _product(*uses[:2])
            uses = [dict.fromkeys(product, Use()) if is_zero else product, *uses[2:]]
        elif instr.op is op.DIV:
            uses = [_product(uses[0], _nonlinear(uses[1]))]
        elif (
            instr.op is ops.CALL and len(operands) > 2 and all(map(_uses_one_vector_at_most, uses))
        ):
            uses = [_product(*[_joined(uses)] * 2)]  # Such as a factor's determinant.
        elif instr.op in (op.SQRT, ops.CALL):
            uses = list(map(_nonlinear, uses))
        joined = _joined(uses)
        if not self._spoilt.isdisjoint(operands):
            # Rounded values have lost their split, so they cannot stand beside the vectors.
            joined = {
                k: x._replace(is_spoilt=True) if x.undetermined else x for k, x in joined.items()
            }
            if not any(use.degree for use in joined.values()):
                self._spoilt.update(instr.results)
        for result in instr.results:
            self._set(result, joined)

    def _set(self, value: Value, uses: Uses) -> None:
        if uses and value in self._needed:
            self.uses[value] = uses

    def _pass_on(self, source: Value, target: Value) -> bool:
        """Says whether the target has changed."""
        before = self.of(target), target in self._spoilt
        self._set(target, _joined([self.of(target), self.of(source)]))
        if source in self._spoilt:
            self._spoilt.add(target)
        return before != (self.of(target), target in self._spoilt)

    def _loop(self, loop: Instr) -> None:
        """A simulation's state starts each step from the value that the kernel itself has."""
        (body,), changes = loop.regions, True
        own, carried = self.decompositions.intersection(body.walk()), body.params[1:]
        for first, param in zip(loop.args[2:], carried, strict=True):
            self._pass_on(first, param)
        while changes:
            self._survey(body)
            changes, self.settled[loop] = False, set()
            for position, (following, param) in enumerate(
                zip(body.yields[1:], carried, strict=True)
            ):
                uses = self.of(following)
                is_complete = all(use.degree == 2 and not use.undetermined for use in uses.values())
                if uses and is_complete and own.issuperset(uses):
                    self.settled[loop].add(position)
                else:
                    changes |= self._pass_on(following, param)
        for param, result in zip(carried, loop.results, strict=True):
            self.lingering |= own.intersection(self.of(param))
            self._pass_on(param, result)


def _joined(operands: Iterable[Uses]) -> Uses:
    joined: Uses = {}
    for uses in operands:
        for call, use in uses.items():
            other = joined.get(call, use)
            degree, is_spoilt = max(use.degree, other.degree), use.is_spoilt or other.is_spoilt
            joined[call] = Use(use.vectors | other.vectors, degree, is_spoilt)
    return joined


def _product(a: Uses, b: Uses) -> Uses:
    product = _joined([a, b])
    for call in a.keys() & b.keys():
        product[call] = product[call]._replace(degree=min(a[call].degree + b[call].degree, 2))
    return product


def _uses_one_vector_at_most(uses: Uses) -> bool:
    return all(use.vectors.bit_count() <= 1 for use in uses.values())


def _nonlinear(uses: Uses) -> Uses:
    """An angle or a quaternion that is taken from one factor is as arbitrary as the factor."""
    return {call: x._replace(is_spoilt=x.is_spoilt or x.degree == 1) for call, x in uses.items()}


def _differentiated_values(function: Function) -> set[Value]:
    """Those whose tangents reach memory or the function's results."""
    sources: dict[Value, list[Value]] = {}
    pending = list(function.body.yields)
    for instr in function.body.walk():
        for source, target in flows(instr):
            sources.setdefault(target, []).append(source)
        if instr.op in ops.ACCESSES:
            pending += ops.values_of(instr)
        elif not instr.regions:
            sources.update(dict.fromkeys(instr.results, list(differentiated_operands(instr))))
    found = set()
    while pending:
        if (value := pending.pop()) not in found and is_float(value):
            found.add(value)
            pending += sources.get(value, ())
    return found
