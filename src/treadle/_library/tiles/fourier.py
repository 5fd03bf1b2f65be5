"""Fourier transforms along a tile's last axis, by mixed-radix decimation in time.

A row passes through one stage for each radix. The first reads it in digit-reversed order, into a
work row, and the last writes it back. The loops are linear, so they need no derivative rule.
"""

import math
from collections.abc import Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.tiles import Index, Tile, as_tile, number
from treadle._frontend.values import Operand, Typed
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Value
from treadle._library.tiles.roots import Complex, Roots, plus, times, turned
from treadle._types.named import vec2d, vec2f

# A butterfly of up to this many points is straight code. A larger prime's is a loop.
_LARGEST_UNROLLED = 8

# A prime factor `p` costs `p` products for each element.
_LARGEST_PRIME = 4096


def _radices(n: int) -> list[int]:
    """Largest first, since the first stage has no twiddle factors."""
    twos = (n & -n).bit_length() - 1
    found, n = [8] * (twos // 3) + [[], [2], [4]][twos % 3], n >> twos
    for factor in range(3, n + 1, 2):
        while n % factor == 0:
            found.append(factor)
            n //= factor
    return sorted(found, reverse=True)


def _butterfly(builder: Builder, points: Sequence[Complex], sign: int) -> Sequence[Complex]:
    """The transform of a few points."""
    n = len(points)
    if n % 2:
        sums = [points[0]] * n
        for j in range(1, n):
            terms = (turned(builder, points[j], sign * j * k, n) for k in range(n))
            sums = [plus(builder, *pair) for pair in zip(sums, terms, strict=True)]
        return sums
    evens, odds = (_butterfly(builder, points[k::2], sign) for k in (0, 1))
    pairs = [(evens[k], turned(builder, odds[k], sign * k, n)) for k in range(n // 2)]
    return [plus(builder, *pair, kind) for kind in (op.ADD, op.SUB) for pair in pairs]


class _Transform:
    """Of rows like those of `tile`. A stage joins `radix` transforms of `span` points each."""

    def __init__(self, tile: Tile, sign: int) -> None:
        self._builder, self._team, self._dtype = tile.builder, tile.team, tile.dtype
        self._size, self._sign = tile.shape[-1], sign
        self._radices = _radices(self._size)
        if len(self._radices) > 1 or self._size > _LARGEST_UNROLLED:
            self._roots = Roots(self._team, self._dtype, self._size, sign)
            self._work = self._team.new(self._dtype, (self._size,))

    def run(self, row: Tile) -> None:
        source, span = row, 1
        for radix in self._radices:
            is_unrolled, is_last = radix <= _LARGEST_UNROLLED, span * radix == self._size
            if is_unrolled and is_last:
                target = row
            elif is_unrolled and span > 1:
                target = source
            else:
                target = self._work if source is row else row
            stage = self._by_butterflies if is_unrolled else self._by_sums
            stage(source, target, radix, span)
            source, span = target, span * radix
        if source is not row:
            row.assign(source)

    def _inputs(self, radix: int, span: int, group: Value, k: Value) -> tuple[Value, int]:
        """Where the first input of a group's `k`th butterfly is, and the step to the next."""
        team, apply = self._team, self._builder.apply
        if span > 1:
            return team.plus(k, group, radix * span), span
        first = ZERO
        for digits in self._radices[1:]:
            first = team.plus(apply(op.REM, group, number(digits)), first, digits)
            group = apply(op.DIV, group, number(digits))
        return first, self._size // radix

    def _by_butterflies(self, source: Tile, target: Tile, radix: int, span: int) -> None:
        team, builder, groups = self._team, self._builder, self._size // (radix * span)
        # A lone thread finds each twiddle factor once, for all the groups.
        divided, repeated = (1, groups) if team.size == 1 else (groups, 1)
        with team.each(divided, span) as (own, k):
            powers = range(groups, groups * radix, groups) if span > 1 else ()
            twiddles = [self._roots[team.plus(0, k, power)] for power in powers]
            with team.loop(repeated) as trip:
                group = team.plus(own, trip)
                first, step = self._inputs(radix, span, group, k)
                points = [source[team.plus(first, j * step)].parts for j in range(radix)]
                for j, twiddle in enumerate(twiddles, 1):
                    points[j] = times(builder, twiddle, points[j])
                start = team.plus(k, group, radix * span)
                for j, result in enumerate(_butterfly(builder, points, self._sign)):
                    target[team.plus(start, j * span)] = Typed(self._dtype, result)

    def _by_sums(self, source: Tile, target: Tile, radix: int, span: int) -> None:
        team, builder, length = self._team, self._builder, radix * span
        groups = self._size // length
        with team.each(groups, radix, span) as (group, output, k):
            first, step = self._inputs(radix, span, group, k)
            frequency = team.plus(k, output, span)

            def add_term(trip: Value, total: Typed) -> Typed:
                j = team.plus(trip, 1)
                turn = builder.apply(op.REM, builder.apply(op.MUL, j, frequency), number(length))
                root, point = self._roots[team.plus(0, turn, groups)], team.plus(first, j, step)
                return Typed(self._dtype, times(builder, root, source[point].parts, total.parts))

            total = team.fold(radix - 1, source[first], add_term)
            target[team.plus(frequency, group, length)] = total


def _transform(caller: Caller, name: str, inout: Operand, sign: int) -> None:
    tile = as_tile(caller.builder, inout, "`inout`")
    if tile.dtype not in (vec2f, vec2d):
        problem = f"`{name}` needs a tile of vec2f or vec2d, not {tile.type}"
        raise CompileError(problem, hint="each element is a real part and an imaginary part")
    *batch, size = tile.shape
    if any(
        stride == 0 < extent - 1 for stride, extent in zip(tile.strides, tile.shape, strict=True)
    ):
        problem = f"`{name}` works in place, so it cannot take a broadcast"
        raise CompileError(problem, hint="copy it with `wp.tile_assign`")
    if (prime := max(_radices(size), default=1)) > _LARGEST_PRIME:
        raise CompileError(
            f"`{name}` takes rows whose length has no prime factor over {_LARGEST_PRIME}, "
            f"and {size} has {prime}",
            hint="pad the rows to a power of two",
        )
    transform = _Transform(tile, sign)
    with tile.team.loop(math.prod(batch)) as row:
        origin: Sequence[Index] = tile.team.unravel(row, batch) if batch else ()
        transform.run(tile.view(origin, (size,), tile.strides[-1:]))


@intrinsic
def tile_fft(caller: Caller, inout: Any) -> None:
    """Replace each row of a tile of `vec2f` or `vec2d`, as complex numbers, with its discrete
    Fourier transform. It is not scaled."""
    _transform(caller, "tile_fft", inout, -1)


@intrinsic
def tile_ifft(caller: Caller, inout: Any) -> None:
    """The inverse of `tile_fft`, times the length of a row."""
    _transform(caller, "tile_ifft", inout, 1)
