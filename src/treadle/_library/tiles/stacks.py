"""Stacks that a block shares. A push takes values in thread order, and a pop deals from the top.

A stack is a pair of tiles, its items and their count, so it passes through variables and calls as
any tuple of tiles does.
"""

from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend import intrinsic, operators
from treadle._frontend.calls import Caller
from treadle._frontend.prelude import means_in_kernels
from treadle._frontend.tiles import Tile, number
from treadle._frontend.values import Operand, Typed, coerce, describe, is_tile, scalar, zero
from treadle._ir import arithmetic as op
from treadle._ir import blocks
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Value
from treadle._library.tiles.arguments import constant, element_type
from treadle._library.tiles.making import tile
from treadle._types import int32

_NO_SLOT = number(-1)


class _Stack:
    def __init__(self, caller: Caller, s: Operand) -> None:
        is_pair = isinstance(s, tuple) and len(s) == 2 and all(map(is_tile, s))
        if not is_pair or (len(s[0].type.shape), s[1].type.shape, s[1].type.dtype) != (
            1,
            (1,),
            int32,
        ):
            raise CompileError(f"`s` must be a stack from `wp.tile_stack`, not {describe(s)}")
        self.items, self._count = (Tile(caller.builder, each) for each in s)
        self.team, self.capacity = self.items.team, number(self.items.shape[0])

    @property
    def count(self) -> Value:
        """Clamped, since a kernel could unpack the pair and write any number."""
        apply = self.team.builder.apply
        return apply(op.MAX, apply(op.MIN, self._count[0].value, self.capacity), ZERO)

    @count.setter
    def count(self, count: Value) -> None:
        self._count[0] = scalar(count)

    def dealt(self, value: Value) -> Value:
        return self.team.marked(blocks.DEALT, scalar(value)).value


@intrinsic
def _new_stack(caller: Caller, capacity: Any, dtype: Any) -> Any:
    if (size := constant(capacity, "`capacity`")) < 1:
        raise CompileError(f"a stack's `capacity` must be positive, not {size}")
    items = caller.team().new(element_type(dtype), (size,))
    return items.operand, caller.library("tile_zeros", 1, int32)


@means_in_kernels(_new_stack)
class tile_stack:
    """In a kernel, `tile_stack(capacity, dtype)` is an empty stack that the block's threads share.

    As an annotation it is `tile_stack[dtype, capacity]` or `tile_stack(dtype=…, capacity=…)`.
    """

    def __new__(cls, dtype: Any = Any, capacity: Any = Any) -> Any:
        return tuple.__class_getitem__((tile(dtype, (capacity,)), tile(int32, 1)))

    def __class_getitem__(cls, parameters: Any) -> Any:
        return cls(*parameters) if isinstance(parameters, tuple) else cls(parameters)


TileStack = tile_stack


@intrinsic
def tile_stack_push(caller: Caller, s: Any, value: Any, has_value: Any) -> int:
    """Each thread that `has_value` pushes it, in thread order. The result is its slot, or -1 if it
    had no value or the stack was full."""
    stack, builder = _Stack(caller, s), caller.builder
    team, item = stack.team, coerce(value, stack.items.dtype, "`value`")
    wants, slots = operators.truth(builder, has_value), team.new(int32, (team.size,))
    with team.each_thread() as thread:
        slots[thread] = scalar(builder.select(wants, ZERO, _NO_SLOT))

    def give_slot(thread: Value, count: Typed) -> Typed:
        has_room = team.less(count.value, stack.capacity)
        is_wanted = team.less(-1, slots[thread].value)
        takes = builder.apply(op.AND, has_room, is_wanted)
        slots[thread] = scalar(stack.dealt(builder.select(takes, count.value, _NO_SLOT)))
        return scalar(team.plus(count.value, builder.convert(takes, count.value.type)))

    with team.each(1):
        stack.count = stack.dealt(team.fold(team.size, scalar(stack.count), give_slot).value)
    with team.each_thread() as thread:
        slot = slots[thread]
        with builder.only_if(team.less(-1, slot.value)):
            stack.items[slot.value] = item
    return slot


@intrinsic
def tile_stack_pop(caller: Caller, s: Any) -> Any:
    """`(value, slot)`: the block's first thread takes the top item, the second the next, and so on.
    A thread for which none is left gets zeros and -1."""
    stack, builder = _Stack(caller, s), caller.builder
    team, count = stack.team, stack.count
    slot = stack.dealt(
        builder.apply(op.MAX, team.plus(team.plus(count, -1), team.rank(), -1), _NO_SLOT)
    )
    with builder.region() as taken:
        taken.yields = list(stack.items[slot].parts)
    with builder.region() as missed:
        missed.yields = list(zero(stack.items.dtype).parts)
    item = Typed(stack.items.dtype, builder.branch(team.less(-1, slot), taken, missed))
    with team.each(1):
        stack.count = stack.dealt(builder.apply(op.MAX, team.plus(count, -team.size), ZERO))
    return item, scalar(slot)


@intrinsic
def tile_stack_clear(caller: Caller, s: Any) -> None:
    """Empty a stack."""
    stack = _Stack(caller, s)
    with stack.team.each(1):
        stack.count = ZERO


@intrinsic
def tile_stack_count(caller: Caller, s: Any) -> int:
    """The number of items on a stack. Any one thread may ask."""
    return scalar(_Stack(caller, s).count)
