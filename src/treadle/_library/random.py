"""Random numbers from the PCG hash (Jarzynski and Olano, 2020), in the same streams as Warp's.

A state is a plain `uint32`. A draw in a kernel advances the caller's variable. Python's values
cannot change, so there a state gives the same number each time, as it does in Warp.
"""

import math

from treadle._frontend import InOut, builtin
from treadle._library.elementary import cos, exp, log
from treadle._library.primitives import abs, floor, max, sqrt
from treadle._library.signatures import overload
from treadle._types import float32, float64, int32, uint32

__all__ = ["poisson", "rand_init", "randf", "randi", "randn", "randu"]

_SPACING = 2.0**-24
_HALF_LOG_TAU = 0.5 * math.log(math.tau)


@builtin
def _hash(word: uint32) -> uint32:
    mixed = word * 747796405 + 2891336453
    mixed = ((mixed >> ((mixed >> 28) + 4)) ^ mixed) * 277803737
    return (mixed >> 22) ^ mixed


@overload
@builtin
def rand_init(seed: int32) -> uint32:
    """A random state made from `seed`. Give each thread its own `offset` for its own stream.

    In a kernel, each draw advances the variable that holds the state. A draw from Python leaves
    the state as it was.
    """
    return _hash(uint32(seed))


@overload
@builtin
def rand_init(seed: int32, offset: int32) -> uint32:
    return _hash(uint32(seed) + _hash(uint32(offset)))


@overload
@builtin
def randu(state: InOut[uint32]) -> uint32:
    """A random `uint32`: any at all, or from `low` up to but not including `high`."""
    state = _hash(state)
    return state


@overload
@builtin
def randu(state: InOut[uint32], low: uint32, high: uint32) -> uint32:
    assert low < high, "`randu` needs `high` to be greater than `low`"
    return low + randu(state) % (high - low)


@overload
@builtin
def randi(state: InOut[uint32]) -> int32:
    """A random `int32`: any at all, or from `low` up to but not including `high`."""
    return int32(randu(state))


@overload
@builtin
def randi(state: InOut[uint32], low: int32, high: int32) -> int32:
    assert low < high, "`randi` needs `high` to be greater than `low`"
    return low + int32(randu(state) % uint32(high - low))


@overload
@builtin
def randf(state: InOut[uint32]) -> float32:
    """A random multiple of 2**-24 in [0, 1), or that number stretched from `low` to `high`."""
    # SIMD units convert signed integers in one instruction.
    return float32(int32(randu(state) >> 8)) * _SPACING


@overload
@builtin
def randf(state: InOut[uint32], low: float32, high: float32) -> float32:
    return (high - low) * randf(state) + low


@builtin
def randn(state: InOut[uint32]) -> float32:
    """A normally distributed number, with mean 0 and variance 1. Takes two draws."""
    radius = sqrt(-2.0 * log(max(randf(state), _SPACING)))
    return radius * cos(math.tau * randf(state))


@builtin
def _poisson_by_products(state: InOut[uint32], lam: float32) -> uint32:
    """Knuth's method, which takes one draw more than the count."""
    count, product, limit = uint32(0), randf(state), exp(-lam)
    while product > limit:
        product *= randf(state)
        count += 1
    return count


@builtin
def _log_probability(count: float64, mean: float64) -> float64:
    """Of a count under Poisson's law, with Stirling's series for the factorial."""
    n = count + 1.0
    square = 1.0 / (n * n)
    series = (1.0 / 12.0 - (1.0 / 360.0 - square / 1260.0) * square) / n
    return count * log(mean / n) + (n - mean) - 0.5 * log(n) - _HALF_LOG_TAU - series


@builtin(inline=False)
def _poisson_by_rejection(state: uint32, mean: float64) -> tuple[uint32, uint32]:
    """Hörmann's transformed rejection with a squeeze (1993). Gives the count and the new state."""
    b = 0.931 + 2.53 * sqrt(mean)
    a = 0.02483 * b - 0.059
    hat, squeeze = 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2.0)
    count, accepted = float64(0.0), False
    while not accepted:
        u = float64(randf(state)) - 0.5
        v = float64(randf(state))
        margin = 0.5 - abs(u)
        count = floor((2.0 * a / margin + b) * u + mean + 0.43)
        accepted = margin >= 0.07 and v <= squeeze
        # A draw of zero would accept any count, however unlikely.
        if not accepted and count >= 0.0 and v > 0.0:
            height = v * hat / (a / (margin * margin) + b)
            accepted = log(height) <= _log_probability(count, mean)
    return uint32(count), state


@builtin
def poisson(state: InOut[uint32], lam: float32) -> uint32:
    """A count from the Poisson distribution with mean `lam`. A mean of zero takes no draw."""
    assert 0.0 <= lam <= 4.0e9, "`poisson` needs `lam` to be from 0 to 4e9"
    count = uint32(0)
    if lam >= 10.0:
        count, state = _poisson_by_rejection(state, float64(lam))
    elif lam > 0.0:
        count = _poisson_by_products(state, lam)
    return count
