"""Variables that hold tiles, alone or in tuples, across loops and branches.

An operation's result lasts until that operation runs again. So a tile that a variable takes from
one iteration into the next has a *home*, into which the end of each iteration copies it.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from treadle._diagnostics import CompileError
from treadle._frontend.expressions import Expressions
from treadle._frontend.frame import RETURNED, Unusable
from treadle._frontend.lingering import lingering
from treadle._frontend.tiles import Tile, is_allocation, require_like
from treadle._frontend.values import Operand, Transient, describe, is_tile, tiles_in, with_tiles
from treadle._ir.nodes import Value
from treadle._locks import cached_property


class Changes(NamedTuple):
    """The variables that a loop may change, and those among them that it binds anew."""

    assigned: list[str]
    rebound: set[str]


# One variable's homes, in the order of its tiles. It is empty until the variable turns out to hold
# any, and nested loops may share it.
_Homes = list[Tile]


class TileVariables(Expressions):
    _homes: tuple[dict[str, _Homes], ...] = ()  # Of the open loops.
    _open_tuples = 0  # That `for` loops are running over. They hold tiles as variables do.

    @cached_property
    def _lingering(self) -> set[str]:
        return lingering(self.source.tree)

    def _lasting_tile(self, type: Any) -> Tile:
        """Zeros, which no iteration makes again."""
        with self.builder.outermost():
            return Tile(self.builder, self.library("tile_zeros", type.shape, type.dtype))

    def _built(self, homes: _Homes, like: Operand) -> _Homes:
        if not homes:
            homes += [self._lasting_tile(tile.type) for tile in tiles_in(like)]
        return homes

    def _open_homes(self, name: str) -> _Homes:
        """The innermost open loop's homes for a variable, or else new ones."""
        return self._homes[-1].get(name, []) if self._homes else []

    def _unassigned(self, name: str, like: Operand, depth: int | None = None) -> Operand:
        tiles = tiles_in(like)
        if not (tiles and name.isidentifier()):
            return super()._unassigned(name, like, depth)
        if name not in self._lingering:
            return Unusable("it is not assigned on every path")
        homes = self._built(self._open_homes(name), like)
        if len(homes) != len(tiles) or not all(tile.type.is_packed for tile in tiles):
            raise CompileError(f"`{name}` must be assigned on every path that leads to its use")
        others = like if is_tile(like) else super()._unassigned(name, like, depth)
        return with_tiles(others, (home.operand for home in homes))

    def at_home(self, name: str, value: Operand) -> Operand:
        """Takes a new tile home at once if nothing could tell. That spares a copy in the
        iterations that leave the variable alone."""
        if not (is_tile(value) and self._homes and name in self._homes[-1]) or self._open_tuples:
            return value
        tile = Tile(self.builder, value)
        if name not in self._lingering or tile.is_view or not is_allocation(tile.buffer):
            return value
        home, *more = self._built(self._open_homes(name), value)
        others = tuple(x for key, x in self.variables.items() if key != name)
        if more or home.type is not tile.type or any(isinstance(x, Transient) for x in others):
            return value
        for buffer in (other.value for other in tiles_in(others)):
            is_known = is_allocation(buffer) or buffer in self.builder.body.params
            if not is_known or buffer in (tile.buffer, home.buffer):
                return value
        home.assign(tile)
        return home.operand

    def safe_to_return(self, value: Operand) -> Operand:
        """The rest of a loop, in this thread or its neighbours, may overwrite the loop's tiles."""
        if not self._homes:
            return value

        def kept(operand: Operand) -> Operand:
            if operand.value in self.builder.body.params:
                return operand
            copy = self._lasting_tile(operand.type)
            copy.assign(Tile(self.builder, operand))
            return copy.operand

        return with_tiles(value, map(kept, tiles_in(value)))

    def run_time_loop(
        self, count: Value, enter: Value, changes: Changes, body: Callable[[Value], Value]
    ) -> None:
        homes = self._homes_for(changes.rebound)

        def coming_home(trip: Value) -> Value:
            self._homes += (homes,)
            again = body(trip)
            self._come_home(homes)
            return again

        outer = self._homes
        self.loop(count, enter, changes.assigned, coming_home)
        self._homes = outer

    def _homes_for(self, rebound: set[str]) -> dict[str, _Homes]:
        homes = {}
        for name in sorted(rebound):
            value = self.variables.get(name)
            if value is None or isinstance(value, Unusable):
                homes[name] = self._open_homes(name)
            elif tiles_in(value) and name in self._lingering:
                homes[name] = [tile.copy() for tile in self._whole_tiles(name)]
                self.bind(name, with_tiles(value, (home.operand for home in homes[name])))
            elif tiles_in(value):
                self.bind(name, Unusable("a loop has replaced its tile"))
        return homes

    def _come_home(self, homes: dict[str, _Homes]) -> None:
        """All at once, since one variable's tile may be another's home."""
        sources, targets = [], []
        for name, own in homes.items():
            value = self.variables.get(name)
            if value is None or not (own or (tiles_in(value) and name in self._lingering)):
                continue
            if isinstance(value, Unusable):
                raise CompileError(f"`{name}` has no one type in this loop: {value.reason}")
            latest = self._whole_tiles(name)
            if len(latest) != len(self._built(own, value)):
                raise CompileError(
                    f"`{name}` has no one type in this loop: it holds {own[0].type} at one time, "
                    f"and is {describe(value)} at another"
                )
            for tile, home in zip(latest, own, strict=True):
                require_like(f"in this loop, `{name}`", home, tile)
                if tile.buffer is not home.buffer:
                    sources.append(tile)
                    targets.append(home)
            self.bind(name, with_tiles(value, (home.operand for home in own)))

        def move() -> None:
            for own_move, other_move in itertools.permutations(range(len(sources)), 2):
                sources[own_move] = sources[own_move].apart_from(targets[other_move])
            for source, target in zip(sources, targets, strict=True):
                target.assign(source)

        # In a thread that has returned, variables hold no tiles at all.
        self.branch(self.flag(RETURNED), lambda: None, move)

    def _whole_tiles(self, name: str) -> list[Tile]:
        tiles = [Tile(self.builder, operand) for operand in tiles_in(self.variables[name])]
        if any(tile.is_view for tile in tiles):
            raise CompileError(
                f"`{name}` is a view, and cannot be kept from one iteration of a loop to another",
                hint="make the view where it is used",
            )
        return tiles
