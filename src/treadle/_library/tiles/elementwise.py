"""Operations on each element of some tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic
from treadle._frontend.calls import BINARY_NAMES, Caller
from treadle._frontend.tile_structs import sum_of_fields
from treadle._frontend.tiles import Tile, as_tile, require_like
from treadle._frontend.values import (
    Operand,
    Typed,
    default_type,
    describe,
    flatten,
    is_tile,
    refill,
    typed,
)
from treadle._ir.builder import Builder
from treadle._ir.nodes import Value
from treadle._library.tiles.arguments import element_type, require_scalars
from treadle._types import ArrayType, is_struct_type

Function = Callable[[Caller, list[Operand]], Operand]


def _result_type(caller: Caller, function: Function, operands: Sequence[Operand]) -> Any:
    """The type that `function` gives for one element, found by compiling a call and dropping it."""
    trial = caller.apart(Builder())
    copies = [refill(x, (Value(part.type) for part in flatten(x))) for x in operands]
    result = function(trial, [Tile(trial.builder, x)[()] if is_tile(x) else x for x in copies])
    if result is None or isinstance(result, tuple) or is_tile(result):
        raise CompileError(f"each element's result must be one value, not {describe(result)}")
    if isinstance(typed(result).type, ArrayType):
        raise CompileError("a tile cannot hold arrays")
    return typed(result).type


def _mapped(
    caller: Caller,
    name: str,
    function: Function,
    operands: Sequence[Operand],
    into: Tile | None = None,
) -> Typed:
    tiles = {k: Tile(caller.builder, x) for k, x in enumerate(operands) if is_tile(x)}
    shapes = list(dict.fromkeys(tile.shape for tile in (*tiles.values(), into) if tile))
    if len(shapes) > 1:
        problem = f"{name} needs tiles of one shape, not {shapes[0]} and {shapes[1]}"
        raise CompileError(problem, hint="`wp.tile_broadcast` repeats a tile")
    if into:
        tiles = {
            k: x if x.operand is into.operand else x.apart_from(into) for k, x in tiles.items()
        }
    else:
        into = next(iter(tiles.values())).team.new(
            _result_type(caller, function, operands), shapes[0]
        )
    with into.team.each(*into.shape) as at:
        into[at] = function(
            caller, [tiles[k][at] if k in tiles else x for k, x in enumerate(operands)]
        )
    return into.operand


def combined(caller: Caller, symbol: str, a: Operand, b: Operand) -> Operand:
    """`a symbol b` for two elements. Structs add field by field, unless the user says how."""
    type = default_type(a)
    if symbol not in ("+", "-") or not is_struct_type(type) or default_type(b) is not type:
        return caller.binary(symbol, a, b)
    own = caller.overloaded(BINARY_NAMES[symbol], a, b)
    return own or sum_of_fields(caller.builder, symbol, a, b)


def _operator(symbol: str) -> Function:
    def apply(caller: Caller, operands: list[Operand]) -> Operand:
        if not symbol:
            return operands[-1]
        if len(operands) == 1:
            return caller.unary(symbol, *operands)
        return combined(caller, symbol, *operands)

    return apply


@intrinsic
def tile_operator(caller: Caller, symbol: str, *operands: Any) -> Any:
    if symbol == "@":
        return caller.library("tile_matmul", *operands)
    return _mapped(caller, f"`{symbol}`", _operator(symbol), operands)


@intrinsic
def tile_update(caller: Caller, symbol: str, target: Any, value: Any) -> None:
    """`target symbol= value`, in place."""
    into = Tile(caller.builder, target)
    if symbol == "@":
        symbol, value = "", caller.library("tile_matmul", target, value)
    _mapped(caller, f"`{symbol}=`", _operator(symbol), (target, value), into)


@intrinsic
def tile_map(caller: Caller, op: Any, a: Any, *args: Any) -> Any:
    """A tile of `op`'s results for each element. Arguments that are no tiles go to every call."""
    as_tile(caller.builder, a, "`a`")
    return _mapped(caller, "`tile_map`", lambda caller, each: caller.call(op, each), (a, *args))


@intrinsic
def tile_astype(caller: Caller, t: Any, dtype: Any) -> Any:
    """A tile of scalars, converted to another type."""
    require_scalars("tile_astype", as_tile(caller.builder, t, "`t`"))
    return caller.library("tile_map", element_type(dtype), t)


@intrinsic
def tile_axpy(caller: Caller, alpha: Any, src: Any, dest: Any) -> None:
    """`dest += alpha * src`."""
    into = as_tile(caller.builder, dest, "`dest`")
    require_like("`tile_axpy`", as_tile(caller.builder, src, "`src`"), into)

    def apply(caller: Caller, operands: list[Operand]) -> Operand:
        return caller.binary("+", operands[0], caller.binary("*", *operands[1:]))

    _mapped(caller, "`tile_axpy`", apply, (dest, alpha, src), into)


@intrinsic
def tile_diag_add(caller: Caller, a: Any, d: Any) -> Any:
    """A copy of a square tile, with the tile `d` added to its diagonal."""
    square, terms = as_tile(caller.builder, a, "`a`"), as_tile(caller.builder, d, "`d`")
    if square.shape != terms.shape * 2 or len(terms.shape) != 1:
        raise CompileError(
            f"`tile_diag_add` needs shapes (n, n) and (n,), not {square.shape} and {terms.shape}"
        )
    made = square.copy()
    tile_update._emit(caller, "+", made.view((), terms.shape, [sum(made.strides)]).operand, d)
    return made.operand
