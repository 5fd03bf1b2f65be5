"""Integers as affine forms: a constant, plus a multiple of each of a few *atoms*.

    %a = add(tid() 0, %trip)
    %b = sub(%a, i32 2)          ->     1 * axis 0 + 1 * %trip - 2

An atom is a launch axis, or any value that is not itself a sum or a constant multiple: a loop's
counter, an extent, a clamp. A form equals its value exactly, if both wrap in the value's type.
"""

from typing import NamedTuple

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.nodes import Const, Instr, Value

Atom = int | Value

# A longer sum is an atom itself, so that the work is linear in the kernel.
_MOST_TERMS = 8


class Form(NamedTuple):
    terms: dict[Atom, int]
    constant: int = 0

    def plus(self, other: "Form", times: int = 1) -> "Form":
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + times * factor
        nonzero = {atom: factor for atom, factor in terms.items() if factor}
        return Form(nonzero, self.constant + times * other.constant)

    @property
    def lone_atom(self) -> Atom | None:
        """The atom, if the form is that plus a constant."""
        return next(iter(self.terms)) if list(self.terms.values()) == [1] else None


NOTHING = Form({})


def factors_of(instr: Instr) -> tuple[int, ...] | None:
    """What an instruction on integers multiplies each operand by, if its result is their sum."""
    kind = instr.op
    if kind in (op.ADD, op.SUB, op.NEG):
        return (1, 1) if kind is op.ADD else (1, -1) if kind is op.SUB else (-1,)
    if kind in (op.MUL, op.SHL):
        a, b = instr.args
        if isinstance(b, Const):
            return (b.number if kind is op.MUL else 1 << b.number % b.type.bits), 0
        if isinstance(a, Const) and kind is op.MUL:
            return 0, a.number
    return None


class Forms:
    """Remembers the forms that it has worked out."""

    def __init__(self) -> None:
        self._known: dict[Value, Form] = {}

    def of(self, value: Value) -> Form:
        if isinstance(value, Const):
            return Form({}, value.number)
        if value not in self._known:
            self._known[value] = self._infer(value)
        return self._known[value]

    def _infer(self, value: Value) -> Form:
        instr, opaque = value.source, Form({value: 1})
        if instr and instr.op is ops.TID:
            return Form({instr.attr: 1})
        if instr is None or not (factors := factors_of(instr)) or not value.type.is_integer:
            return opaque
        total = NOTHING
        for operand, factor in zip(instr.args, factors, strict=True):
            total = total.plus(self.of(operand), factor)
        terms = {atom: value.type.cast(factor) for atom, factor in total.terms.items()}
        wrapped = NOTHING.plus(Form(terms, value.type.cast(total.constant)))
        return wrapped if len(terms) <= _MOST_TERMS else opaque


def form_of(value: Value) -> Form:
    return Forms().of(value)


def unchecked(index: Value) -> Value:
    """A subscript as the source has it, before it is checked and wrapped."""
    return index.source.args[0] if index.source and index.source.op is ops.INDEX else index


def as_sum(value: Value) -> tuple[Value, int]:
    """An integer as a value that the kernel already has, and a constant to add."""
    constant = 0
    while (source := value.source) and source.op in (op.ADD, op.SUB):
        a, b = source.args
        if isinstance(b, Const):
            value, constant = a, constant + (b.number if source.op is op.ADD else -b.number)
        elif isinstance(a, Const) and source.op is op.ADD:
            value, constant = b, constant + a.number
        else:
            break
    return value, value.type.cast(constant)
