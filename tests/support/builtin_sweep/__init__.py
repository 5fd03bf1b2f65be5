"""Compares values, and first and second derivatives in both modes, with mpmath.

The oracle differences a reference function at hundreds of bits, so it shares no derivative rule
with the compiler. `builtins.py` and `compositions.py` list what is swept, and where.
"""

import itertools
import os
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import mpmath as mp
import numpy as np

import treadle as wp
from support.builtin_cases import Case
from support.builtin_derivatives import Batch
from support.builtin_runs import as_tuple
from support.oracle import settings

# Otherwise `make test` takes a sample of the entries and types.
IS_FULL = bool(os.environ.get("TREADLE_FULL_SWEEP"))

_ORDERS = {"value": 0, "forward": 1, "reverse": 1}
_STEP = mp.mpf(2) ** -100


@dataclass
class Entry:
    """A case whose reference takes arrays of `mpf`, and where to try it besides at random.

    `points` are tuples of the float arguments. At `kinks` only first derivatives are compared,
    with the mean of the two sides. `guesses` are points that are left out unless the reference is
    smooth there. The arguments at the positions `scaled` are also made huge and tiny, in the first
    random point and in `scaled_points`, as far as a result of that `degree` in them fits.
    Derivatives of the orders in `halved_digits` may be off by a few square roots of epsilon.
    """

    name: str
    case: Case
    points: tuple = ()
    kinks: tuple = ()
    guesses: tuple = ()
    scaled: tuple = ()
    degree: int = 1
    scaled_points: tuple = ()
    ulps: int = 64
    halved_digits: tuple = ()


class _Row(NamedTuple):
    """One thread. Its seeds are of size 1 or, if `relative`, in proportion to the `scale`."""

    arguments: list
    orders: int = 2
    scale: float = 1.0
    relative: bool = False
    is_guess: bool = False


def _exact(values):
    return np.array([mp.mpf(float(x)) for x in values.flat], object).reshape(values.shape)


def _joined(arrays):
    return np.concatenate([np.ravel(each) for each in arrays])


class _Oracle:
    """A reference as a function from all its float components to all its results' components."""

    def __init__(self, case, dtype, arguments):
        self.case, self.dtype, self.arguments = case, dtype, arguments
        self.x = _exact(_joined([each for each in arguments if each.dtype.kind == "f"]))
        sizes = [abs(each) for each in self.x if each] + [mp.mpf(1)]
        self.least, self.step = min(sizes), _STEP * min(sizes)
        self.precision = 400 + 3 * int(mp.log(max(sizes) / min(sizes), 2))

    def __call__(self, x):
        rest = iter(x)
        given = [
            np.array(list(itertools.islice(rest, each.size)), object).reshape(each.shape)[()]
            if each.dtype.kind == "f"
            else each
            for each in self.arguments
        ]
        results = _joined(as_tuple(self.case.reference(*self.case.filled(self.dtype, given))))
        return np.array([mp.mpmathify(each) for each in results.tolist()], object)

    def jacobian(self, x, side=1):
        here, step = self(x), side * self.step
        return np.array([(self(x + h) - here) / step for h in np.eye(len(x), dtype=int) * step]).T

    def jacobian_rate(self, jacobian, direction):
        # Far longer than the Jacobian's own step, whose error would otherwise be as large.
        h = self.step / max(abs(direction)) * 2**30
        return (self.jacobian(self.x + direction * h) - jacobian) / h

    def is_smooth(self):
        """Whether second differences are a bounded quadratic form of the direction."""

        def bend(direction):
            # Lopsided, so that it sees both a kink and a jump in curvature.
            h = direction * self.step
            return (self(self.x + 2 * h) - 3 * self(self.x) + 2 * self(self.x - h)) / self.step**2

        for a, b in _exact(np.random.default_rng(0).normal(size=(4, 2, len(self.x)))):
            try:
                bends = [bend(each) for each in (a, -a, b, a + b, a - b)]
            except (ArithmeticError, ValueError):
                return False
            if not all(isinstance(x, mp.mpf) and abs(x) < 2**40 for x in _joined(bends)):
                return False
            if max(abs(np.dot([1, 1, 2, -1, -1], bends))) + max(abs(bends[0] - bends[1])) > 1e-9:
                return False
        return True


def _rows(entry, dtype):
    limits = np.finfo(wp.dtype_to_numpy(dtype))
    drawn = [np.asarray(each[0]) for each in entry.case.samples(dtype, 1)]
    floats = [k for k, each in enumerate(drawn) if each.dtype.kind == "f"]

    def placed(point, scale=1.0):
        arguments = list(drawn)
        for position, (k, value) in enumerate(zip(floats, point, strict=True)):
            value = np.multiply(value, scale if position in entry.scaled else 1.0, dtype=float)
            arguments[k] = np.broadcast_to(value, drawn[k].shape).astype(limits.dtype)
        return arguments

    yield _Row(drawn)
    yield from (_Row(placed(point)) for point in entry.points)
    yield from (_Row(placed(point), orders=1) for point in entry.kinks)
    yield from (_Row(placed(point), is_guess=True) for point in entry.guesses)
    bases = [[drawn[k] for k in floats], *entry.scaled_points] if entry.scaled else []
    shares = (-0.7, 0.7) if dtype is wp.float16 else (-0.85, -0.4, 0.4, 0.85)
    for base, share, relative in itertools.product(bases, shares, (True, False)):
        scale = 2.0 ** int(share * limits.minexp / entry.degree)
        yield _Row(placed(base, scale), 2, scale, relative)


def _split(flat, like):
    ends = np.cumsum([each.size for each in like])[:-1]
    return np.split(flat, ends)


class _Expectation:
    """A row's seeds, and for each mode the right results and the sizes that their errors have."""

    def __init__(self, entry, row, oracle, blanks, rng):
        inputs = [each for each in row.arguments if each.dtype.kind == "f"]
        dtype, value = inputs[0].dtype, oracle(oracle.x)
        assert len(value) == sum(each.size for each in blanks)
        one, scale, tiny = mp.mpf(1), mp.mpf(row.scale), mp.mpf(float(np.finfo(dtype).tiny))
        ins = np.array([scale if k in entry.scaled else one for k in range(len(inputs))])
        outs = np.array([max(abs(each)) for each in _split(value, blanks)])
        outs = np.array([max(each, tiny) if each and scale != 1 else one for each in outs])
        pace = one if row.relative else 1 / scale
        weights = 1 / outs if row.relative else outs * 0 + one

        def seeds(like, sizes):
            pairs = zip(like, sizes, strict=True)
            return [(rng.uniform(-1, 1, x.shape) * float(size)).astype(dtype) for x, size in pairs]

        self.u, self.v = seeds(inputs, ins * pace), seeds(inputs, ins * pace)
        self.w = seeds(blanks, weights)
        u, v, w = (_exact(_joined(each)) for each in (self.u, self.v, self.w))
        slopes, pull = oracle.jacobian(oracle.x), max(outs * weights) / ins
        if row.orders == 1:
            slopes = (slopes + oracle.jacobian(oracle.x, side=-1)) / 2
        self.modes = {
            "value": (_split(value, blanks), outs),
            "forward": (_split(slopes @ u, blanks), outs * pace),
            "reverse": (_split(w @ slopes, inputs), pull),
        }
        # With seeds of size 1, a function's own intermediates have curvatures of `pace` squared.
        if row.orders == 2 and tiny < pace**2 < 1 / tiny:
            bends = oracle.jacobian_rate(slopes, v)
            self.modes["forward twice"] = _split(bends @ u, blanks), outs * pace**2
            self.modes["forward over reverse"] = _split(w @ bends, inputs), pull * pace
            self.modes["reverse over forward"] = _split(w @ bends, inputs), pull * pace


def _computed(batch, expectations):
    u, v, w = (
        [np.stack(column) for column in zip(*[getattr(x, name) for x in expectations], strict=True)]
        for name in "uvw"
    )
    x, forward, reverse = batch.point, batch.mapping.jvp(), batch.mapping.vjp()
    return {
        "value": batch.mapping(*x),
        "forward": forward(*x, *u),
        "reverse": reverse(*x, *w),
        "forward twice": forward.jvp()(*x, *u, *v, *[0] * len(u)),
        "forward over reverse": reverse.jvp()(*x, *w, *v, *[0] * len(w)),
        "reverse over forward": forward.vjp()(*x, *v, *w)[: len(x)],
    }


def faults(entry, dtype, folder, lanes=1):
    """A line for each point and mode at which a result is wrong, unless it is out of range."""
    limits = np.finfo(wp.dtype_to_numpy(dtype))
    least, tolerance = mp.mpf(float(limits.tiny)) * 16, entry.ulps * float(limits.eps)
    loose = max(tolerance, 8 * float(limits.eps) ** 0.5)
    rng, rows, oracles = np.random.default_rng(zlib.crc32(entry.name.encode())), [], []
    for row in _rows(entry, dtype):
        oracle = _Oracle(entry.case, dtype, row.arguments)
        with mp.workprec(oracle.precision):
            # Within 1 / 128 of a kink, the curvature of a float16 intermediate is out of range.
            is_cramped = dtype is wp.float16 and row.scale == 1 and oracle.least < 2**-7
            if not is_cramped and (not row.is_guess or oracle.is_smooth()):
                rows.append(row)
                oracles.append(oracle)
    columns = [np.stack(each) for each in zip(*[row.arguments for row in rows], strict=True)]
    with settings(lanes=lanes):
        batch, expectations = Batch(folder, [entry.case], dtype, [columns]), []
        blanks = [np.zeros(type.dtype._shape_) for type in batch.output_types]
        for row, oracle in zip(rows, oracles, strict=True):
            with mp.workprec(oracle.precision):
                expectations.append(_Expectation(entry, row, oracle, blanks, rng))
        computed = _computed(batch, expectations)
    found = []
    for thread, (row, expectation) in enumerate(zip(rows, expectations, strict=True)):
        for mode, (wanted, sizes) in expectation.modes.items():
            for results, right, size in zip(computed[mode], wanted, sizes, strict=True):
                bound = loose if _ORDERS.get(mode, 2) in entry.halved_digits else tolerance
                size = max(size, *abs(right))
                errors = abs(_exact(results[thread].ravel()) - right)
                if least < size < 1 / least and not all(x <= bound * size for x in errors):
                    where = [each.tolist() for each in row.arguments]
                    seeds = "" if row.scale == 1 or row.relative else ", with seeds of size 1"
                    got, right = results[thread].ravel().tolist(), right.astype(float).tolist()
                    found.append(f"{mode} at {where}{seeds}: {got}, not {right}")
    return found
