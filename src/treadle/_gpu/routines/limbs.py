"""Exact float sums, as integers.

A cell's sum is kept in units of its type's smallest subnormal, as int64 *limbs* of which each
weighs 2**32 times the one below. A term goes to one limb, or for a float64 to two, by an integer
atomic, so the order makes no difference. A limb that overflows carries to the next but one. The
limbs of one weight lie together in a *plane*, and a mask says which planes were touched.

A cell's *slot* is its place in the planes: its position in the arrays, or in a hash table of the
cells that were hit.
"""

from dataclasses import dataclass
from typing import Any

from treadle._frontend import builtin
from treadle._gpu.routines.cells import address_of, position_of
from treadle._gpu.routines.machine import (
    WHOLE_WARP,
    active_lanes,
    atomic,
    ballot,
    from_lane,
    lane,
    leading_zeros,
    lowest_lane,
    peek,
    read,
    reinterpret,
    share_of,
    write,
)
from treadle._types import bfloat16, float16, float32, float64, int32, int64, uint16, uint32, uint64

_DIGIT = 2**32 - 1
_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class FloatFormat:
    dtype: Any
    bits: Any
    size: int
    fraction: int  # Stored bits of the significand.
    infinite: int  # The exponent field of infinity.
    unit: int  # The smallest subnormal is 2**-unit.
    planes: int  # Enough for a float64 that holds 2**40 of the largest terms, and for carries.


FORMATS = {
    "f16": FloatFormat(float16, uint16, 2, 10, 31, 24, 4),
    "bf16": FloatFormat(bfloat16, uint16, 2, 7, 255, 133, 12),
    "f32": FloatFormat(float32, uint32, 4, 23, 255, 149, 12),
    "f64": FloatFormat(float64, uint64, 8, 52, 2047, 1074, 67),
}


@builtin
def _find_slot(keys: int64, capacity: int64, cell: int64) -> int64:
    """Where a cell stands in the hash table, which it enters if need be. -1 if that is full."""
    mixed = uint64(cell) * uint64(_GOLDEN)
    slot = int64((mixed >> 32) * uint64(capacity) >> 32)
    for _ in range(capacity):
        found = peek(keys + 8 * slot)
        if found == 0:
            found = atomic("cas", keys + 8 * slot, int64(0), cell)
        if found == 0 or found == cell:
            return slot
        slot = int64(0) if slot + 1 == capacity else slot + 1
    return int64(-1)


@builtin
def _limbs_of(address: int64, table: Any, cell: Any) -> Any:
    """A cell's first limb and the distance to its next, and whether there was room for it."""
    planes, slots, keys, stretches = table
    if keys == 0:
        slot = position_of(address, stretches, cell.size)
    else:
        slot = _find_slot(keys, slots, address)
    return planes + 8 * slot, 8 * slots, keys == 0 or slot >= 0


@builtin
def is_finite(value: Any, form: Any) -> bool:
    return int64(reinterpret(value, form.bits) >> form.fraction) & form.infinite != form.infinite


@builtin
def pieces_of(value: Any, form: Any, cell: Any) -> Any:
    """A finite multiple of `cell`'s unit as a plane, and what goes to that and to the next."""
    bits = int64(reinterpret(value, form.bits))
    exponent = bits >> form.fraction & form.infinite
    significand = bits & (1 << form.fraction) - 1 | int64(exponent != 0) << form.fraction
    position = exponent - int64(exponent != 0) + (cell.unit - form.unit)
    if form.unit != cell.unit and position < 0:
        significand, position = significand >> -position, int64(0)
    low, high, shift = significand << (position & 31), int64(0), position & 31
    if form.size == 8:
        low, high = low & _DIGIT, significand >> 32 - shift
    is_negative = bits >> 8 * form.size - 1 != 0
    return int32(position >> 5), -low if is_negative else low, -high if is_negative else high


@builtin
def _note_cancellation(address: int64, cell: Any) -> None:
    """A sum of zero is -0.0 only if all its terms are. Limbs of zero leave their cell alone."""
    negative_zero = cell.bits(1 << 8 * cell.size - 1)
    if read(address, cell.bits) == negative_zero:
        atomic("cas", address, negative_zero, cell.bits(0))  # An infinity may have come meanwhile.


@builtin
def _deposit(limbs: int64, spacing: int64, plane: int32, amount: int64) -> Any:
    """Gives the planes that it touched, and whether it left a limb at zero."""
    touched, is_zero = int64(0), amount == 0
    while amount != 0:
        old = atomic("add", limbs + int64(plane) * spacing, amount)
        new = old + amount
        touched, is_zero = touched | int64(1) << int64(plane), is_zero or new == 0
        overflows = (old ^ new) & (amount ^ new) < 0
        amount, plane = (amount >> 63 | 1) * int64(overflows), plane + 2
    return touched, is_zero


@builtin
def _warp_total(amount: int64) -> int64:
    for distance in (16, 8, 4, 2, 1):
        amount += from_lane(amount, lane() ^ distance)
    return amount


@builtin
def _add_one(
    address: int64, limbs: int64, spacing: int64, value: Any, form: Any, cell: Any
) -> int64:
    """Adds to the cell at `address`, whose limbs start at `limbs`. Gives the planes touched."""
    plane, low, high = pieces_of(value, form, cell)
    counts = reinterpret(value, form.bits) != form.bits(1 << 8 * form.size - 1)
    if not is_finite(value, form):
        # Then no finite term matters, and infinities and NaN combine alike in any order.
        atomic("add", address, cell.dtype(value))
        low, high, counts = int64(0), int64(0), False
    if active_lanes() == WHOLE_WARP and ballot(limbs == from_lane(limbs, 0)) == WHOLE_WARP:
        waiting = ballot(low | high != 0)
        while waiting != 0:
            leader = lowest_lane(waiting)
            joins = (plane == from_lane(plane, leader)) & (low | high != 0)
            waiting &= ~ballot(joins)
            total, upper = _warp_total(low if joins else 0), int64(0)
            if form.size == 8:
                upper = _warp_total(high if joins else 0)
            if joins:
                counts = lane() == leader
                low, high = total if counts else 0, upper if counts else 0
    touched = int64(0)
    if counts:
        touched, is_zero = _deposit(limbs, spacing, plane, low)
        if form.size == 8:
            also, is_also_zero = _deposit(limbs, spacing, plane + 1, high)
            touched, is_zero = touched | also, is_zero or is_also_zero
        if is_zero:
            _note_cancellation(address, cell)
    return touched


@builtin
def add(address: int64, values: Any, table: Any, form: Any, cell: Any) -> Any:
    """To consecutive cells. Gives the planes touched, and whether there was room for all."""
    touched, all_fit = int64(0), True
    for k, value in enumerate(values):
        own = address + int64(k) * cell.size
        limbs, spacing, fits = _limbs_of(own, table, cell)
        if fits:
            touched |= _add_one(own, limbs, spacing, value, form, cell)
        all_fit &= fits
    return touched, all_fit


@builtin
def note_touched(mask: int64, touched: int64) -> None:
    if touched != 0 and touched & ~peek(mask) != 0:
        atomic("or", mask, touched)


@builtin
def _limb(limbs: int64, spacing: int64, touched: int64, plane: int32, cell: Any) -> int64:
    """Planes that are 64 apart share a bit of the mask."""
    exists = plane < cell.planes and touched >> int64(plane) & 1 != 0
    return read(limbs + int64(plane) * spacing, int64) if exists else int64(0)


@builtin
def _rounded(top: Any, cell: Any) -> int64:
    """The bits of a magnitude, from its plane, its highest three digits, and any that are lower."""
    plane, first, second, third, rest = top
    shift = leading_zeros(uint32(first))
    window = uint64(first << 32 | second) << uint64(shift) | uint64(third >> 32 - shift)
    highest = 32 * int64(plane) + 31 - shift
    exponent = highest - cell.fraction if highest > cell.fraction else int64(0)
    kept = uint64(highest - exponent + 1)
    significand = window >> 64 - kept
    dropped = window << kept | uint64(rest | third << shift & _DIGIT != 0) | significand & 1
    bits = uint64(exponent << cell.fraction) + significand + uint64(dropped > 1 << 63)
    infinity = uint64(cell.infinite << cell.fraction)
    return int64(bits if bits < infinity else infinity)


@builtin
def settle(address: int64, limbs: int64, spacing: int64, touched: int64, cell: Any) -> None:
    """Adds a cell's limbs to it. One that does not change is not written."""
    start = read(address, cell.dtype)
    total = total_of(start, limbs, spacing, touched, cell)
    if reinterpret(total, cell.bits) != reinterpret(start, cell.bits):
        write(address, total)


@builtin
def total_of(start: Any, limbs: int64, spacing: int64, touched: int64, cell: Any) -> Any:
    """`start` plus the limbs, with one rounding."""
    lowest, highest = int32(cell.planes), int32(-1)
    for plane in range(cell.planes):
        if _limb(limbs, spacing, touched, plane, cell) != 0:
            lowest, highest = plane if highest < 0 else lowest, plane
    if highest < 0 or not is_finite(start, cell):
        return start
    own, low, high = pieces_of(start, cell, cell)
    if low | high != 0:
        lowest, highest = own if own < lowest else lowest, own + 1 if own >= highest else highest

    # The digits come from the bottom up. If the sum proves negative, go again with its negation.
    sign, carry, zero = int64(-1), int64(-1), int64(0)
    top = (int32(0), zero, zero, zero, zero)
    while carry < 0:
        sign, carry, second, third, rest = -sign, zero, zero, zero, zero
        for plane in range(lowest, highest + 3):
            limb = _limb(limbs, spacing, touched, plane, cell)
            piece = low if plane == own else high if plane == own + 1 else zero
            carry += sign * ((limb & _DIGIT) + (piece & _DIGIT))
            digit, carry = carry & _DIGIT, (carry >> 32) + sign * ((limb >> 32) + (piece >> 32))
            if digit != 0:
                top = (plane, digit, second, third, rest)
            second, third, rest = digit, second, rest | third
    bits = _rounded(top, cell) | int64(sign < 0) << 8 * cell.size - 1 if top[1] != 0 else zero
    return reinterpret(cell.bits(bits), cell.dtype)


@builtin
def settle_early(address: int64, table: Any, cell: Any) -> bool:
    """For a thread's own cell, which another kind of atomic is about to reach."""
    limbs, spacing, fits = _limbs_of(address, table, cell)
    if fits:
        settle(address, limbs, spacing, int64(-1), cell)
        for plane in range(int64(cell.planes)):
            write(limbs + plane * spacing, int64(0))
    return fits


@builtin
def settle_all(table: Any, mask: int64, cell: Any) -> None:
    planes, slots, keys, stretches = table
    touched = read(mask, int64)
    for slot in range(*share_of(slots)):
        if keys == 0:
            address = address_of(slot, stretches, cell.size)
        else:
            address = read(keys + 8 * slot, int64)
        if address != 0:
            settle(address, planes + 8 * slot, 8 * slots, touched, cell)
