"""hypot, as the length of a vector, which has the scaling and the derivatives that it needs."""

import math

from treadle._frontend import builtin
from treadle._library.factories import vector
from treadle._library.primitives import abs, isinf, where
from treadle._library.vectors import length
from treadle._types import Float


@builtin
def hypot(x: Float, y: Float) -> Float:
    """sqrt(x^2 + y^2), with no overflow or underflow on the way. Its derivative at zero is zero."""
    is_flat = abs(x) < abs(y)  # Ordered, so that swapping the arguments changes no rounding.
    is_infinite = isinf(x) | isinf(y)
    sides = where(is_flat, vector(x, y), vector(y, x))
    return where(is_infinite, math.inf, length(where(is_infinite, type(sides)(), sides)))
