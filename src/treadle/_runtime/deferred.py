"""By-value arguments whose values recorded work will compute."""

from typing import Any

from treadle._arrays import array
from treadle._types import SCALAR_TYPES, float32
from treadle._types.jax_values import StandIn


class Deferred(StandIn):
    """A number, vector or matrix that only the recorded work will know. A launch can take it."""

    def __init__(self, cell: array) -> None:
        self._cell = cell  # Its one element will hold the value.

    def _in_python(self) -> Any:
        """Some value of the kind that Python would have in its place."""
        type = self._cell.dtype
        return type._numpy_.type(0).item() if type in SCALAR_TYPES else type()

    def _typical(self) -> Any:
        """For a generic kernel to choose by. A float32 has no more digits for it to keep."""
        return float32() if self._cell.dtype is float32 else self._in_python()

    def _as(self, type: Any) -> "Deferred":
        return self
