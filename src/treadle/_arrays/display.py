"""How arrays look in IPython and in notebooks."""

from typing import Any

from treadle._arrays import moves
from treadle._devices import recording
from treadle._fields import tables


class Displayed:
    """Its `repr`, and the elements near its corners if they can be read now."""

    def __repr__(self) -> str:
        """IPython would prefer a subclass's own `__repr__` to `_repr_pretty_`."""
        return self._title()

    def _repr_html_(self) -> str:
        return tables.as_html(repr(self), self._corners())

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        # Inside a list or a dict, a table for each array would bury the structure.
        shown = None if printer.indentation else self._corners()
        printer.text(tables.as_text(repr(self), shown))

    def _corners(self) -> tables.Corners | None:
        array: Any = self
        if recording.capture() or not self._has_elements() or array.device.is_capturing:
            return None
        return tables.corners(list(map(tables.Axis, array.shape)), self._block)

    def _title(self) -> str:
        raise NotImplementedError

    def _has_elements(self) -> bool:
        raise NotImplementedError

    def _block(self, key: tuple[slice, ...]) -> Any:
        raise NotImplementedError


def fetched(memory: Any) -> Any:
    return moves.on_host(memory, "displaying an array")
