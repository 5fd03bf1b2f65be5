"""An integer as a function of one launch axis: linear in pieces, give or take a bounded amount.

With 100 threads, `(t + 1) % 100` is `t + 1` from thread 0 to 98, and `t - 99` in thread 99. Pieces
may overlap, and then the value is in either. They never leave out a value that can occur.
"""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

Rational = int | Fraction

_ENDLESS = 1 << 80
# More become one, so that the work is linear in the kernel.
_MOST_PIECES = 12
_MOST_PERIODS = 5


class Piece(NamedTuple):
    """In threads `first` to `last`, the value is `slope * t` plus something from `low` to `high`.

    It is also from `least` to `most`. Each range includes both ends.
    """

    first: int
    last: int
    slope: Rational
    low: Rational
    high: Rational
    least: int
    most: int

    @property
    def threads(self) -> tuple[int, int]:
        return self.first, self.last

    @property
    def line(self) -> tuple[Rational, Rational, Rational]:
        return self.slope, self.low, self.high

    @property
    def values(self) -> tuple[int, int]:
        return self.least, self.most

    def offsets(self, slope: Rational) -> tuple[Rational, Rational]:
        """Bounds on the value less `slope * t`."""
        own = [(self.slope - slope) * t for t in (self.first, self.last)]
        plain = [-slope * t for t in (self.first, self.last)]
        low = max(self.low + min(own), self.least + min(plain))
        return low, min(self.high + max(own), self.most + max(plain))


Pieces = tuple[Piece, ...]
# The first and last of each run of threads.
Threads = list[tuple[int, int]]


def _tightened(piece: Piece) -> Iterator[Piece]:
    """With each range as narrow as the others allow, or nothing if one is empty."""
    first, last, slope, low, high, least, most = piece
    if slope:
        below, above = (least - high, most - low) if slope > 0 else (most - low, least - high)
        first, last = max(first, -(-below // slope)), min(last, above // slope)
    lowest, highest = sorted((slope * first, slope * last))
    least, most = max(least, -(-(lowest + low) // 1)), min(most, (highest + high) // 1)
    if first <= last and least <= most:
        low, high = max(low, least - highest), min(high, most - lowest)
        yield Piece(first, last, slope, low, high, least, most)


def united(pieces: Iterable[Piece]) -> Pieces:
    """The same values in normal form: a bounded number of tight pieces, with neighbours joined."""
    joined: list[Piece] = []
    tight = (each for piece in pieces for each in _tightened(piece))
    for piece in sorted(tight, key=lambda x: (x.slope, x.low, x.high, x.first)):
        if joined and joined[-1].line == piece.line and piece.first <= joined[-1].last + 1:
            piece = _hull([joined.pop(), piece], piece.slope)
        joined.append(piece)
    if len(joined) > _MOST_PIECES:
        return (_hull(joined, main_piece(joined).slope),)
    return tuple(joined)


def _hull(pieces: list[Piece], slope: Rational) -> Piece:
    """One piece of the given slope that covers all of these."""
    firsts, lasts, *_, leasts, mosts = zip(*pieces, strict=True)
    lows, highs = zip(*[piece.offsets(slope) for piece in pieces], strict=True)
    return Piece(min(firsts), max(lasts), slope, min(lows), max(highs), min(leasts), max(mosts))


def main_piece(pieces: Iterable[Piece]) -> Piece:
    """The longest one that has a slope, if any has."""
    return max(pieces, key=lambda piece: (piece.slope != 0, piece.last - piece.first))


def between(least: int, most: int, threads: int) -> Pieces:
    """An integer of which only a range is known, in a launch of that many threads."""
    return (Piece(0, threads - 1, 0, least, most, least, most),)


def coordinate(threads: int) -> Pieces:
    return (Piece(0, threads - 1, 1, 0, 0, 0, threads - 1),)


def extremes(pieces: Pieces) -> tuple[int, int]:
    """The least is above the most if there are no pieces."""
    return min((x.least for x in pieces), default=0), max((x.most for x in pieces), default=-1)


def clipped(pieces: Iterable[Piece], least: int = -_ENDLESS, most: int = _ENDLESS) -> Pieces:
    """What is left if the value is known to be in this range."""
    return united(x._replace(least=max(x.least, least), most=min(x.most, most)) for x in pieces)


def restricted(pieces: Iterable[Piece], threads: Threads) -> Pieces:
    """What is left in just these threads."""
    return united(
        piece._replace(first=max(piece.first, first), last=min(piece.last, last))
        for piece in pieces
        for first, last in threads
    )


def threads_of(pieces: Iterable[Piece]) -> Threads:
    runs: Threads = []
    for first, last in sorted(piece.threads for piece in pieces):
        if runs and first <= runs[-1][1] + 1:
            first, last = runs[-1][0], max(last, runs.pop()[1])
        runs.append((first, last))
    return runs


def wrapped(pieces: Pieces, lowest: int, highest: int) -> Pieces:
    """As a type holds it: a piece that may overflow may be anything."""
    anything = 0, lowest, highest, lowest, highest
    return tuple(
        x if lowest <= x.least and x.most <= highest else Piece(x.first, x.last, *anything)
        for x in pieces
    )


def _pairs(a: Pieces, b: Pieces) -> Iterator[tuple[Piece, Piece]]:
    """Each piece of one with each of the other, on the threads that they share."""
    for x, y in itertools.product(a, b):
        if x.threads == y.threads:
            yield x, y
        else:
            yield from itertools.product(restricted([x], [y.threads]), restricted([y], [x.threads]))


def _plus(x: Piece, y: Piece) -> Piece:
    linear = x.slope + y.slope, x.low + y.low, x.high + y.high
    return Piece(x.first, x.last, *linear, x.least + y.least, x.most + y.most)


def _times(x: Piece, factor: int) -> Piece:
    low, high = sorted((x.low * factor, x.high * factor))
    least, most = sorted((x.least * factor, x.most * factor))
    return Piece(x.first, x.last, x.slope * factor, low, high, least, most)


def _flat(x: Piece, least: int, most: int) -> Piece:
    return Piece(x.first, x.last, 0, least, most, least, most)


def shifted(pieces: Iterable[Piece], amount: int) -> Pieces:
    return tuple(_plus(x, _flat(x, amount, amount)) for x in pieces)


def negated(pieces: Pieces) -> Pieces:
    return tuple(_times(x, -1) for x in pieces)


def added(a: Pieces, b: Pieces) -> Pieces:
    return united(itertools.starmap(_plus, _pairs(a, b)))


def multiplied(a: Pieces, b: Pieces) -> Pieces:
    def product(x: Piece, y: Piece) -> Piece:
        for factor, other in (y, x), (x, y):
            if factor.least == factor.most and not factor.slope:
                return _times(other, factor.least)
        corners = [p * q for p in x.values for q in y.values]
        return _flat(x, min(corners), max(corners))

    return united(itertools.starmap(product, _pairs(a, b)))


def floor_divided(pieces: Pieces, divisor: int) -> Pieces:
    """`divisor` is positive."""

    def quotient(x: Piece) -> Piece:
        if not x.slope:
            return _flat(x, x.least // divisor, x.most // divisor)
        slope, low, high = (Fraction(n) / divisor for n in (x.slope, x.low - divisor + 1, x.high))
        return Piece(x.first, x.last, slope, low, high, x.least // divisor, x.most // divisor)

    return united(map(quotient, pieces))


def modulo(pieces: Pieces, period: int) -> Pieces:
    """As Python's `%`, for a positive period."""
    parts: list[Piece] = []
    for x in pieces:
        turns = range(x.least // period, x.most // period + 1)
        if turns.stop - turns.start > _MOST_PERIODS:
            parts.append(_flat(x, 0, period - 1))
        else:
            parts += [y for n in turns for y in clipped(shifted([x], -n * period), 0, period - 1)]
    return united(parts)


def smaller(a: Pieces, b: Pieces) -> Pieces:
    parts: list[Piece] = []
    for pair in _pairs(a, b):
        for x, y in pair, pair[::-1]:
            # An unknown number that is clamped near the thread's coordinate follows that.
            is_vague = not x.slope and x.most - x.least > x.last - x.first
            slope = y.slope if is_vague else x.slope
            low, high = x.offsets(slope)
            bounds = low, min(high, y.offsets(slope)[1]), x.least, min(x.most, y.most)
            wins = threads_of(clipped([_plus(x, _times(y, -1))], most=0))
            parts += restricted([Piece(x.first, x.last, slope, *bounds)], wins)
    return united(parts)


def larger(a: Pieces, b: Pieces) -> Pieces:
    return negated(smaller(negated(a), negated(b)))


def truth(if_false: Iterable[Piece], if_true: Iterable[Piece]) -> Pieces:
    """A condition, as 0 or 1, given the threads in which it may be false and may be true."""
    return united([*(_flat(x, 0, 0) for x in if_false), *(_flat(x, 1, 1) for x in if_true)])


def counting_to(count: Pieces) -> Pieces:
    """From zero up to, but without, a count that is not negative."""
    return united(
        x._replace(low=-_ENDLESS, high=x.high - 1, least=0, most=x.most - 1) for x in count
    )
