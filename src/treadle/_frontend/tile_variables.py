"""Variables that hold tiles, across loops and branches.

An operation's result lasts until that operation runs again. So a variable that takes a tile from
one iteration into the next has a *home*, into which the end of each iteration copies it.
"""

import ast
from collections.abc import Callable, Iterable
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.expressions import Expressions
from treadle._frontend.frame import Unusable
from treadle._frontend.lingering import lingering, rebound
from treadle._frontend.tiles import Tile, as_tile, is_allocation, require_like
from treadle._frontend.values import Operand, flatten, is_tile
from treadle._ir.nodes import Buffer, Value
from treadle._locks import cached_property

# A home that is needed only if the variable turns out to hold a tile is an empty list till then.
_Homes = dict[str, list[Tile]]


class TileVariables(Expressions):
    _homes: tuple[_Homes, ...] = ()  # Of the open loops.

    @cached_property
    def _lingering(self) -> set[str]:
        return lingering(self.source.tree)

    def _built(self, home: list[Tile], type: Any) -> Tile:
        """The home's tile. One that has none yet gets zeros like `type`."""
        if not home:
            with self.builder.outermost():
                home.append(Tile(self.builder, self.library("tile_zeros", type.shape, type.dtype)))
        return home[0]

    def _open_home(self, name: str) -> list[Tile]:
        """The innermost open loop's home for a variable, or else a new one."""
        return self._homes[-1].get(name, []) if self._homes else []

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
        self,
        node: ast.For | ast.While,
        count: Value,
        enter: Value,
        assigned: Iterable[str],
        body: Callable[[Value], Value],
    ) -> None:
        homes, names = self._homes_for(node), list(assigned)

        def coming_home(trip: Value) -> Value:
            self._homes += (homes,)
            again = body(trip)
            self._come_home(homes)
            return again

        carried = [name for name in names if not is_tile(self.variables.get(name))]
        outer = self._homes
        self.loop(count, enter, carried, coming_home)
        self._homes = outer

    def _homes_for(self, loop: ast.For | ast.While) -> _Homes:
        homes: _Homes = {}
        for name in sorted(rebound(loop)):
            value = self.variables.get(name)
            if is_tile(value) and name in self._lingering:
                homes[name] = [_whole(Tile(self.builder, value), name).copy()]
                self.bind(name, homes[name][0].operand)
            elif is_tile(value):
                self.bind(name, Unusable("a loop has replaced its tile"))
            elif value is None or isinstance(value, Unusable):
                homes[name] = self._open_home(name)
        return homes

    def _come_home(self, homes: _Homes) -> None:
        """All at once, since one variable's tile may be another's home."""
        latest = {}
        for name, home in homes.items():
            value = self.variables.get(name)
            if home or (is_tile(value) and name in self._lingering):
                if isinstance(value, Unusable):
                    raise CompileError(f"`{name}` has no one type in this loop: {value.reason}")
                if value is None:
                    continue
                latest[name] = _whole(as_tile(self.builder, value, f"in this loop, `{name}`"), name)
                built = self._built(home, latest[name].type)
                require_like(f"in this loop, `{name}`", built, latest[name])
        moved = {name: x for name, x in latest.items() if x.buffer is not homes[name][0].buffer}
        for name in moved:
            for other in (other for other in moved if other != name):
                moved[name] = moved[name].apart_from(homes[other][0])
        for name, tile in moved.items():
            homes[name][0].assign(tile)
            self.bind(name, homes[name][0].operand)


def _holds_tile(operand: Operand) -> bool:
    return any(map(_holds_tile, operand)) if isinstance(operand, tuple) else is_tile(operand)


def _whole(tile: Tile, name: str) -> Tile:
    if tile.is_view:
        raise CompileError(
            f"`{name}` is a view, and cannot be kept from one iteration of a loop to another",
            hint="make the view where it is used",
        )
    return tile
