"""Complex arithmetic on pairs of IR values, and roots of unity."""

import decimal
import functools
import math
from typing import Any

from treadle._frontend.operators import multiply_add
from treadle._frontend.tiles import Team, number
from treadle._frontend.values import Typed, machine_type
from treadle._ir import arithmetic as op
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value

Complex = tuple[Value, ...]

_TAU = decimal.Decimal("6.283185307179586476925286766559005768394")


@functools.cache
def _root(k: int, n: int, less: int = 0) -> tuple[float, float]:
    """`exp(2πik/n) - less`. The host's `cos` is not used, since its bits differ between hosts."""
    with decimal.localcontext(decimal.Context(prec=45)):
        angle, term = _TAU * (k % n) / n, decimal.Decimal(1)
        sums = [decimal.Decimal(0)] * 4  # Of the series' terms in 1, i, -1 and -i.
        for power in range(64):
            sums[power % 4] += term
            term = term * angle / (power + 1)
        return float(round(sums[0] - sums[2] - less, 35)), float(round(sums[1] - sums[3], 35))


def plus(builder: Builder, a: Complex, b: Complex, kind: op.Arithmetic = op.ADD) -> Complex:
    return tuple(builder.apply(kind, x, y) for x, y in zip(a, b, strict=True))


def times(builder: Builder, a: Complex, b: Complex, addend: Complex | None = None) -> Complex:
    crossed = builder.apply(op.NEG, a[1]), a[1]
    if addend is None:
        addend = tuple(builder.apply(op.MUL, x, y) for x, y in zip(crossed, b[::-1], strict=True))
    else:
        addend = tuple(
            multiply_add(builder, *x) for x in zip(crossed, b[::-1], addend, strict=True)
        )
    return tuple(multiply_add(builder, a[0], *pair) for pair in zip(b, addend, strict=True))


def turned(builder: Builder, a: Complex, k: int, n: int) -> Complex:
    """`a * exp(2πik/n)`."""
    if 4 * k % n:
        return times(builder, tuple(Const(a[0].type, x) for x in _root(k, n)), a)
    for _ in range(4 * k // n % 4):
        a = builder.apply(op.NEG, a[1]), a[0]
    return a


class Roots:
    """`exp(sign * 2πik/n)` for a run-time `k` below `n`, from two tables of about √n constants.

    It is `coarse + coarse * fine`, where `fine` is a small turn less one, so the error is that of
    two roundings.
    """

    def __init__(self, team: Team, dtype: Any, n: int, sign: int) -> None:
        self._team, self._bits = team, n.bit_length() // 2
        width, type = 1 << self._bits, machine_type(dtype)
        coarse = [_root(sign * k * width, n) for k in range(math.ceil(n / width))]
        fine = [_root(sign * k, n, less=1) for k in range(width)]
        self._table = team.new(dtype, (len(fine) + len(coarse),))
        with team.each(1):
            for k, root in enumerate((*fine, *coarse)):
                self._table[k] = Typed(dtype, [Const(type, x) for x in root])

    def __getitem__(self, k: Value) -> Complex:
        team, builder, width = self._team, self._team.builder, 1 << self._bits
        fine = self._table[builder.apply(op.AND, k, number(width - 1))].parts
        coarse = self._table[team.plus(width, builder.apply(op.SHR, k, number(self._bits)))].parts
        return times(builder, coarse, fine, coarse)
