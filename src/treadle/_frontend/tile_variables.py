"""Variables that hold tiles, across loops and branches.

An operation's result lasts until that operation runs again. So a variable that takes a tile from
one iteration into the next has a *home*, into which the end of each iteration copies it.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from treadle._diagnostics import CompileError
from treadle._frontend.expressions import Expressions
from treadle._frontend.frame import Unusable
from treadle._frontend.lingering import lingering
from treadle._frontend.tiles import Tile, as_tile, is_allocation, require_like
from treadle._frontend.values import Operand, flatten, is_tile
from treadle._ir.nodes import Buffer, Value
from treadle._locks import cached_property


class Changes(NamedTuple):
    """The variables that a loop may change, and those among them that it binds anew."""

    assigned: list[str]
    rebound: set[str]


class _Home:
    """It has no tile until its variable turns out to hold one. Nested loops may share it."""

    def __init__(self, tile: Tile | None = None) -> None:
        self.tile = tile


_Homes = dict[str, _Home]


class TileVariables(Expressions):
    _homes: tuple[_Homes, ...] = ()  # Of the open loops.

    @cached_property
    def _lingering(self) -> set[str]:
        return lingering(self.source.tree)

    def _built(self, home: _Home, type: Any) -> Tile:
        """The home's tile. One that has none yet gets zeros like `type`."""
        if home.tile is None:
            with self.builder.outermost():
                home.tile = Tile(self.builder, self.library("tile_zeros", type.shape, type.dtype))
        return home.tile

    def _open_home(self, name: str) -> _Home:
        """The innermost open loop's home for a variable, or else a new one."""
        return self._homes[-1].get(name, _Home()) if self._homes else _Home()

    def _unassigned(self, name: str, like: Operand, depth: int | None = None) -> Operand:
        if _holds_tile(like) and name.isidentifier():
            if name not in self._lingering:
                return Unusable("it is not assigned on every path")
            if not is_tile(like) or not like.type.is_packed:
                raise CompileError(f"`{name}` must be assigned on every path that leads to its use")
            return self._built(self._open_home(name), like.type).operand
        return super()._unassigned(name, like, depth)

    def at_home(self, name: str, value: Operand) -> Operand:
        """Takes a new tile home at once if nothing could tell. That spares a copy in the
        iterations that leave the variable alone."""
        if not (is_tile(value) and self._homes and name in self._homes[-1]):
            return value
        tile = Tile(self.builder, value)
        if name not in self._lingering or tile.is_view or not is_allocation(tile.buffer):
            return value
        home = self._built(self._open_home(name), tile.type)
        others = [x for key, x in self.variables.items() if key != name and _holds_tile(x)]
        for buffer in (x for x in flatten(tuple(others)) if isinstance(x.type, Buffer)):
            is_known = is_allocation(buffer) or buffer in self.builder.body.params
            if not is_known or buffer in (tile.buffer, home.buffer):
                return value
        if home.type is not tile.type:
            return value
        home.assign(tile)
        return home.operand

    def run_time_loop(
        self, count: Value, enter: Value, changes: Changes, body: Callable[[Value], Value]
    ) -> None:
        homes = self._homes_for(changes.rebound)

        def coming_home(trip: Value) -> Value:
            self._homes += (homes,)
            again = body(trip)
            self._come_home(homes)
            return again

        carried = [name for name in changes.assigned if not is_tile(self.variables.get(name))]
        outer = self._homes
        self.loop(count, enter, carried, coming_home)
        self._homes = outer

    def _homes_for(self, rebound: set[str]) -> _Homes:
        homes: _Homes = {}
        for name in sorted(rebound):
            value = self.variables.get(name)
            if is_tile(value) and name in self._lingering:
                homes[name] = _Home(copy := _whole(Tile(self.builder, value), name).copy())
                self.bind(name, copy.operand)
            elif is_tile(value):
                self.bind(name, Unusable("a loop has replaced its tile"))
            elif value is None or isinstance(value, Unusable):
                homes[name] = self._open_home(name)
        return homes

    def _come_home(self, homes: _Homes) -> None:
        """All at once, since one variable's tile may be another's home."""
        moved, targets = {}, {}
        for name, home in homes.items():
            value = self.variables.get(name)
            if value is None or not (home.tile or (is_tile(value) and name in self._lingering)):
                continue
            if isinstance(value, Unusable):
                raise CompileError(f"`{name}` has no one type in this loop: {value.reason}")
            latest = _whole(as_tile(self.builder, value, f"in this loop, `{name}`"), name)
            target = self._built(home, latest.type)
            require_like(f"in this loop, `{name}`", target, latest)
            if latest.buffer is not target.buffer:
                moved[name], targets[name] = latest, target
        for name, other in itertools.permutations(moved, 2):
            moved[name] = moved[name].apart_from(targets[other])
        for name, target in targets.items():
            target.assign(moved[name])
            self.bind(name, target.operand)


def _holds_tile(operand: Operand) -> bool:
    return any(map(_holds_tile, operand)) if isinstance(operand, tuple) else is_tile(operand)


def _whole(tile: Tile, name: str) -> Tile:
    if tile.is_view:
        raise CompileError(
            f"`{name}` is a view, and cannot be kept from one iteration of a loop to another",
            hint="make the view where it is used",
        )
    return tile
