"""Gives a tile operation a derivative rule for the whole tile.

The derivative of the operation's own loops would need each value that they overwrite. A rule reads
only what the operation leaves behind, so reverse mode keeps no log for it.
"""

import functools
from collections.abc import Callable, Sequence

from treadle._frontend.tiles import Tile
from treadle._frontend.values import Typed, part_types
from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Rule, Value
from treadle._types.tiles import TileType

Action = Callable[..., None]


def with_rule(name: str, run: Action, tangent: Action, *tiles: Tile) -> None:
    """`run` takes the tiles and updates some in place.

    `tangent` takes the tiles as `run` leaves them, then their tangents as they were before it, and
    updates those. Both get tiles of their own builder, and must capture no value of the caller's.
    """
    team = tiles[0].team
    if team.is_probe:
        return run(*tiles)
    own = [tile.type for tile in tiles]
    lone = [TileType(x.dtype, x.shape, x.strides, 1) for x in own]

    def on_tangents(*given: Tile) -> None:
        # A tangent has the layout of its tile, and so its start.
        pairs = zip(given[: len(own)], given[len(own) :], strict=True)
        moved = [Typed(x.type, (dx.buffer, x.operand.parts[1])) for x, dx in pairs]
        tangent(*given[: len(own)], *[Tile(given[0].builder, each) for each in moved])

    linear = functools.cache(lambda: _function(f"the tangent of {name}", on_tangents, lone * 2))
    function = alone = _function(name, run, lone, Rule([(slice(None), linear)]))

    def by_first_thread(*given: Tile) -> None:
        with given[0].team.each(1):
            _call(alone, given)

    if team.size > 1:
        rule = Rule(folded=_function(name, by_first_thread, own))
        function = _function(name, run, own, rule)
    _call(function, tiles)


def _function(
    name: str, action: Action, types: Sequence[TileType], rule: Rule | None = None
) -> Function:
    operands = [Typed(type, [Value(part) for part in part_types(type)]) for type in types]
    builder = Builder([part for operand in operands for part in operand.parts])
    action(*[Tile(builder, operand) for operand in operands])
    return Function(name, builder.finish(), True, rule)


def _call(function: Function, tiles: Sequence[Tile]) -> None:
    tiles[0].builder.call(function, [part for tile in tiles for part in tile.operand.parts])
