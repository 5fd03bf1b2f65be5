"""Earlier contents of memory, and putting them back for a while."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from treadle._arrays import holdings, moves
from treadle._arrays.memory import Memory, address_of
from treadle._scopes import Scope, Undo


class Snapshot(NamedTuple):
    memory: Memory
    contents: Memory

    @classmethod
    def of(cls, memory: Memory) -> Self:
        contents = moves.copied(memory)
        holdings.hold(contents, sources=[memory])
        return cls(memory, contents)

    def restore(self) -> None:
        moves.copy(self.memory, self.contents)

    def changed_rows(self) -> Memory:
        """The indices along the first axis at which some bits have changed since."""
        bits = f"u{self.memory.itemsize}" if self.memory.dtype.kind == "f" else self.memory.dtype
        differs = self.memory.view(bits) != self.contents.view(bits)
        return np.flatnonzero(differs.reshape(len(differs), -1).any(axis=1))

    def trimmed(self) -> "Snapshot":
        """Without the unchanged rows at either end, as when a launch adds to a trajectory."""
        if self.memory.dtype.names:
            return self
        changed = self.changed_rows()
        rows = slice(changed[0], changed[-1] + 1) if changed.size else slice(0)
        return Snapshot(self.memory[rows], self.contents[rows].copy())


def place_of(memory: Memory) -> object:
    return address_of(memory), memory.shape, memory.strides, memory.itemsize


class Excursion(Scope["Excursion"]):
    """On leaving it, the memory that it was told of holds what it held before."""

    def __init__(self) -> None:
        self._before: dict[object, Snapshot] = {}

    def protect(self, memory: Memory) -> None:
        if (place := place_of(memory)) not in self._before:
            self._before[place] = Snapshot.of(memory)

    def rewind(self, snapshots: Iterable[Snapshot]) -> None:
        for snapshot in snapshots:
            self.protect(snapshot.memory)
            snapshot.restore()

    def _undoing(self) -> Undo:
        return self._restore

    def _begin(self) -> Self:
        return self

    def _restore(self) -> None:
        # Last first: where two overlap, the later one was taken after changes had begun.
        for snapshot in reversed(self._before.values()):
            snapshot.restore()
