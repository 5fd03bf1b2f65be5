"""Joins accumulates into neighbouring elements, so that the runtime finds their cells once.

    accumulate(%a, 0, index(%k), %x) add            if index(%k + 1) - index(%k) == 1:
    accumulate(%a, 0, index(%k + 1), %y) add   ->     accumulate(%a, 0, index(%k), %x, %y) add
                                                    else: as before, since a lane has wrapped

The test also lets it join indices that are only likely to be neighbours, such as `k % n` and
`(k + 1) % n`.

It is only for arrays whose last axis is dense, and whose contributions are all put off until the
launch ends, so that moving them changes nothing.
"""

from collections.abc import Collection, Hashable, Sequence

from treadle._analysis.access.forms import Atom, Form, Forms, unchecked
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import TRUE
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import I32

_WIDEST = 16
# With a shorter one, some lane of nearly every group would wrap.
_SHORTEST_PERIOD = 32


def joined_sums(kernel: Function, candidates: Collection[Instr]) -> Function:
    regions = kernel.body.with_nested()
    forms = _LikelyForms()
    runs = [run for region in regions for run in _runs(region, candidates, forms)]
    return _JoinNeighbours(kernel, runs).function(kernel) if runs else kernel


class _LikelyForms:
    """What indices usually equal: a clamp or a remainder seldom changes one."""

    def __init__(self) -> None:
        self._forms = Forms()
        self._known: dict[Value, Form] = {}

    def of(self, value: Value) -> Form:
        if value not in self._known:
            form = self._forms.of(value)
            total = Form({}, form.constant)
            for atom, factor in form.terms.items():
                total = total.plus(self._of_atom(atom), factor)
            self._known[value] = total
        return self._known[value]

    def _of_atom(self, atom: Atom) -> Form:
        inner = (
            self._kept_in_range(atom.source) if isinstance(atom, Value) and atom.source else None
        )
        form = None if inner is None else self.of(inner)
        # An index that follows a launch axis loses its clamps in the interior, and gains nothing.
        if form is None or any(isinstance(each, int) for each in form.terms):
            return Form({atom: 1})
        return form

    def _kept_in_range(self, instr: Instr) -> Value | None:
        if instr.op not in (op.MIN, op.MAX, op.REM, op.AND):
            return None
        a, b = instr.args
        if instr.op is not op.REM and self._is_limit(a):
            a, b = b, a
        wraps = instr.op in (op.REM, op.AND)
        wraps_often = wraps and isinstance(b, Const) and b.number < _SHORTEST_PERIOD - 1
        return a if self._is_limit(b) and not self._is_limit(a) and not wraps_often else None

    def _is_limit(self, value: Value) -> bool:
        """Whether it is made of constants, parameters and extents."""
        return all(
            isinstance(atom, Value) and (atom.source is None or atom.source.op is ops.SHAPE)
            for atom in self._forms.of(value).terms
        )


def _runs(region: Region, candidates: Collection[Instr], forms: _LikelyForms) -> list[list[Instr]]:
    rows: dict[Hashable, dict[int, Instr]] = {}
    for instr in region.instrs:
        if instr in candidates and instr.args[0].type.ndim:
            array, _, (*leading, last) = ops.place_of(instr)
            if ops.writes_whole_element(instr) and last.source and last.source.op is ops.INDEX:
                terms, position = forms.of(unchecked(last))
                key = (array, *leading, frozenset(terms.items()), ops.moved_type(instr))
                rows.setdefault(key, {}).setdefault(position, instr)
    runs: list[list[Instr]] = []
    for row in rows.values():
        for position in sorted(row):
            width = len(ops.values_of(row[position]))
            if position - 1 not in row or (len(runs[-1]) + 1) * width > _WIDEST:
                runs.append([])
            runs[-1].append(row[position])
    return [run for run in runs if len(run) > 1]


class _JoinNeighbours(Rewriter):
    def __init__(self, kernel: Function, runs: Sequence[list[Instr]]) -> None:
        super().__init__(builder_like(kernel))
        self._run_of = {instr: run for run in runs for instr in run}
        self._held: dict[Instr, list[Value]] = {}

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr not in self._run_of:
            return super().instruction(instr, args)
        self._held[instr] = args
        builder, run = self.builder, self._run_of[instr]
        if all(member in self._held for member in run):
            each, start = [self._held[member] for member in run], 2 + args[0].type.ndim
            in_a_row: Value = TRUE
            for position, operands in enumerate(each[1:], 1):
                distance = builder.apply(op.SUB, operands[start - 1], each[0][start - 1])
                is_next = builder.apply(op.EQ, distance, Const(I32, position))
                in_a_row = builder.apply(op.AND, in_a_row, is_next)
            # Asked of the whole group, so that neither arm needs a mask.
            are_adjacent = builder.in_all_lanes(in_a_row)
            with builder.region() as together:
                values = [value for operands in each for value in operands[start:]]
                builder.emit(ops.ACCUMULATE, [*each[0][:start], *values], (), instr.attr)
            with builder.region() as apart:
                for operands in each:
                    builder.emit(ops.ACCUMULATE, operands, (), instr.attr)
            builder.branch(are_adjacent, together, apart)
        return []
