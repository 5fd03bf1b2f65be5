"""sin, cos and tan: take out whole quarter turns, then use a polynomial on [-pi/4, pi/4].

sin and cos of one angle differ only in their last few instructions, and share the rest.
"""

from typing import Any

from treadle._frontend import builtin
from treadle._library.elementary.coefficients import (
    CHUNK_BITS,
    COS,
    COT,
    HALF_PI_HEAD,
    HALF_PI_REST,
    HALF_PI_TAIL,
    SIN,
    TWO_OVER_PI,
    TWO_OVER_PI_CHUNKS,
)
from treadle._library.elementary.error_free import _exact_product, _exact_sum
from treadle._library.elementary.formats import (
    ROUNDER,
    _as_sign,
    _bits,
    _constant,
    _from_bits,
    _polynomial,
    _widened,
)
from treadle._library.primitives import abs, fma, rint, where
from treadle._types import Float, float64

# Up to here, three parts of pi/2 give even the smallest remainders in full.
HUGE_ANGLE = (2.0**18, 2.0**40)

# No float32 is within 2^-30 of a quarter turn, and no float64 within 2^-62.
NEGLIGIBLE_QUARTERS = (2.0**-60, 2.0**-120)
CHUNK_SCALE = (2.0 ** -CHUNK_BITS[0], 2.0 ** -CHUNK_BITS[1])


@builtin
def _entry(table: Any, index: Any) -> float64:
    entry = float64(0.0)
    for position, value in enumerate(table):
        entry = where(index == position, value, entry)
    return entry


@builtin
def _without_whole_turns(quarters: float64) -> float64:
    return fma(rint(quarters * 0.25), -4.0, quarters)


@builtin
def _add_quarters(
    whole: float64, head: float64, tail: float64, term: float64
) -> tuple[float64, float64, float64]:
    """Adds modulo 4 to a count of quarter turns, whose fraction is head + tail."""
    total, error = _exact_sum(head, _without_whole_turns(term))
    carry = rint(total)
    new_head, new_tail = _exact_sum(total - carry, error + tail)
    return whole + carry, new_head, new_tail


@builtin(inline=False)
def _reduce_huge(x: Float) -> tuple[Float, Float]:
    """Payne and Hanek's method: multiply by 2/pi exactly, chunk by chunk, dropping whole turns."""
    head = float64(x - x)  # NaN for an infinite angle, which then skips the loop.
    tail = float64(0.0)
    whole = float64(0.0)
    scaled = float64(x) + head
    index = int(0)
    while abs(scaled) > float64(_constant(x, NEGLIGIBLE_QUARTERS)):
        if type(x) == float64:
            scaled = scaled * CHUNK_SCALE[1]
            product, error = _exact_product(scaled, _entry(TWO_OVER_PI_CHUNKS[1], index))
            whole, head, tail = _add_quarters(whole, head, tail, product)
            whole, head, tail = _add_quarters(whole, head, tail, error)
        else:
            # The sum is exact for as long as later chunks can still cancel it, so needs no tail.
            scaled = scaled * CHUNK_SCALE[0]
            total = head + _without_whole_turns(scaled * _entry(TWO_OVER_PI_CHUNKS[0], index))
            whole = whole + rint(total)
            head = total - rint(total)
        index += 1
    angle = fma(head, HALF_PI_HEAD[1], fma(head, HALF_PI_TAIL[1], tail * HALF_PI_HEAD[1]))
    return type(x)(angle), type(x)(whole) + _constant(x, ROUNDER)


@builtin
def _reduce(x: Float) -> tuple[Float, Any]:
    """The angle less its nearest whole number of quarter turns, and that number's low bits."""
    rounder = _constant(x, ROUNDER)
    rounded = fma(x, _constant(x, TWO_OVER_PI), rounder)
    quarters = rounded - rounder
    angle = fma(quarters, -_constant(x, HALF_PI_HEAD), x)
    angle = fma(quarters, -_constant(x, HALF_PI_TAIL), angle)
    angle = fma(quarters, -_constant(x, HALF_PI_REST), angle)
    if abs(x) > _constant(x, HUGE_ANGLE):
        angle, rounded = _reduce_huge(x)
    return angle, _bits(rounded)


@builtin
def _sine(angle: Float, quarters: Any) -> Float:
    square = angle * angle
    cube = fma(angle, square, 0.0)  # Never -0.0 at zero, which makes sin(-0.0) keep its sign.
    sine = fma(cube, _polynomial(square, SIN), angle)
    cosine = fma(square, _polynomial(square, COS), 1.0)
    value = where((quarters & 1) != 0, cosine, sine)
    return _from_bits(_bits(value) ^ _as_sign(quarters >> 1))


@builtin
def sin(x: Float) -> Float:
    """The sine of an angle in radians."""
    angle, quarters = _reduce(_widened(x))
    return type(x)(_sine(angle, quarters))


@builtin
def cos(x: Float) -> Float:
    """The cosine of an angle in radians."""
    angle, quarters = _reduce(_widened(x))
    return type(x)(_sine(angle, quarters + 1))


@builtin
def tan(x: Float) -> Float:
    """The tangent of an angle in radians."""
    angle, quarters = _reduce(_widened(x))
    square = angle * angle
    # angle / tan(angle) has its first pole twice as far out as tan, so half the terms will do.
    ratio = fma(square, _polynomial(square, COT), 1.0)
    odd = (quarters & 1) != 0
    return type(x)(where(odd, -ratio, angle) / where(odd, angle, ratio))
