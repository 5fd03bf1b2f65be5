"""The kernels of the radix sort, for each type of key. `sort.py` has the method, and runs them."""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="arg-type, assignment, call-overload, operator, valid-type"

import functools
from typing import Any, NamedTuple

from treadle import _library as wp
from treadle._arrays import array, array2d
from treadle._frontend import func
from treadle._kernel import Kernel, kernel
from treadle._library.arrays import zeros
from treadle._types import float32, float64, uint32, uint64, vector

LONGEST_FOR_INSERTION = 48
# Pairs are loaded this many at a time, or each load would wait to learn where the last store went.
_BATCH = 4
WORDS: dict[int, Any] = {4: uint32, 8: uint64}


class SortKernels(NamedTuple):
    sort_segments: Kernel
    find_extremes: Kernel
    count_digits: Kernel
    move_blocks: Kernel
    bring_back: Kernel


@func
def _take(counters: Any, digit: int) -> Any:
    old = counters[digit]
    counters[digit] = old + 1
    return uint32(old)


@functools.cache
def sort_kernels(key_type: Any, value_size: int, widest: int) -> SortKernels:
    most_digits = 1 << widest
    Key, Value = WORDS[key_type._size_], WORDS[value_size]
    Keys, Values, Places = (vector(_BATCH, each) for each in (Key, Value, uint32))
    top = 8 * key_type._size_ - 1
    # Flipping these bits makes unsigned order agree with the order of the key's own type.
    flipped_always = 0 if key_type is Key else 1 << top
    flipped_if_negative = (1 << top) - 1 if key_type in (float32, float64) else 0

    @func
    def field(key: Key, base: Key, shift: int, width: int) -> Any:
        ordered = key ^ flipped_always ^ ((key >> top) * flipped_if_negative)
        return ((ordered - base) >> Key(shift)) & (~Key(0) >> Key(top + 1 - width))

    @func
    def digit_of(key: Key, which: Any) -> Any:
        # The second mask changes nothing, but proves that a table's index is in bounds.
        return int(field(key, *which)) & (most_digits - 1)

    @func
    def tally(keys: Any, begin: int, count: int, which: Any, counts: Any) -> None:
        batch = Keys()
        for i in range(begin, begin + count - _BATCH + 1, _BATCH):
            for k in range(_BATCH):
                batch[k] = keys[uint32(i + k)]
            for k in range(_BATCH):
                _take(counts, digit_of(batch[k], which))
        for i in range(begin + count - count % _BATCH, begin + count):
            _take(counts, digit_of(keys[i], which))

    @func
    def move(keys: Any, values: Any, begin: int, count: int, which: Any, places: Any) -> None:
        batch, carried, targets = Keys(), Values(), Places()
        for i in range(begin, begin + count - _BATCH + 1, _BATCH):
            for k in range(_BATCH):
                batch[k], carried[k] = keys[uint32(i + k)], values[uint32(i + k)]
            for k in range(_BATCH):
                targets[k] = _take(places, digit_of(batch[k], which))
            for k in range(_BATCH):
                keys[targets[k]], values[targets[k]] = batch[k], carried[k]
        for i in range(begin + count - count % _BATCH, begin + count):
            place = _take(places, digit_of(keys[i], which))
            keys[place], values[place] = keys[i], values[i]

    @func
    def insertion_sort(keys: Any, values: Any, begin: int, count: int, which: Any) -> None:
        for i in range(begin + 1, begin + count):
            key, value, place = keys[i], values[i], i
            while place > begin and field(keys[place - 1], *which) > field(key, *which):
                keys[place], values[place] = keys[place - 1], values[place - 1]
                place -= 1
            keys[place], values[place] = key, value

    @func
    def before_padding(keys: Any, begin: int, count: int, which: Any) -> int:
        """A last run of the highest key is in place. Buffers that are partly full end with one."""
        last, used = field(keys[begin + count - 1], *which), count
        while used > 0 and field(keys[uint32(begin + used - 1)], *which) == last:
            used -= 1
        for i in range(begin, begin + used):
            if field(keys[uint32(i)], *which) > last:
                return count
        return used

    @kernel
    def sort_segments(
        keys: array[Key],
        values: array[Value],
        half: int,
        begin_bit: int,
        end_bit: int,
        longest: int,
        starts: array[int],
        ends: array[int],
    ) -> None:
        begin = starts[wp.tid()]
        count = ends[wp.tid()] - begin
        places, whole = zeros(most_digits, int), (Key(0), begin_bit, end_bit - begin_bit)
        if LONGEST_FOR_INSERTION < count <= longest:
            count = before_padding(keys, begin, count, whole)
        if count <= LONGEST_FOR_INSERTION:
            insertion_sort(keys, values, begin, count, whole)
        elif count <= longest:
            lowest, highest = ~Key(0), Key(0)
            for i in range(begin, begin + count):
                number = field(keys[uint32(i)], *whole)
                lowest, highest = min(lowest, number), max(highest, number)
            source, target = begin, begin + half
            step, shift = wp.where(count > most_digits, widest, min(widest, 8)), begin_bit
            left = highest - lowest
            while left != 0:
                width = min(step, end_bit - shift)
                which = (lowest << Key(begin_bit), shift, width)
                for digit in range(1 << width):
                    places[digit] = 0
                tally(keys, source, count, which, places)
                place = target
                for digit in range(1 << width):
                    places[digit], place = place, place + places[digit]
                move(keys, values, source, count, which, places)
                source, target, shift, left = target, source, shift + step, left >> Key(step)
            if source != begin:
                for k in range(count):
                    keys[begin + k], values[begin + k] = keys[source + k], values[source + k]

    @kernel
    def find_extremes(keys: array[Key], shift: int, width: int, extremes: array[Key]) -> None:
        """Also the last key, and where the run of it that ends the range starts."""
        i = wp.tid()
        number = field(keys[i], Key(0), shift, width) << Key(shift)
        last = field(keys[len(keys) - 1], Key(0), shift, width) << Key(shift)
        wp.atomic_min(extremes, 0, number)
        wp.atomic_max(extremes, 1, number)
        if i == 0:
            wp.atomic_max(extremes, 2, last)
        if number != last:
            wp.atomic_max(extremes, 3, Key(i + 1))

    @func
    def without_padding(extremes: Any, count: int) -> Any:
        return wp.where(extremes[2] == extremes[1], int(extremes[3]), count)

    @func
    def is_needed(extremes: Any, shift: int) -> Any:
        """Whether the pass at this shift can change the order."""
        return (extremes[1] - extremes[0]) >> Key(shift) != 0

    @kernel
    def count_digits(
        keys: array[Key],
        source: int,
        count: int,
        block_size: int,
        extremes: array[Key],
        shift: int,
        width: int,
        table: array2d[int],
    ) -> None:
        block = wp.tid()
        counts, skipped = zeros(most_digits, int), block * block_size
        if is_needed(extremes, shift):
            length = wp.clamp(without_padding(extremes, count) - skipped, 0, block_size)
            tally(keys, source + skipped, length, (extremes[0], shift, width), counts)
        for digit in range(1 << width):
            table[digit, block] = counts[digit]

    @kernel
    def move_blocks(
        keys: array[Key],
        values: array[Value],
        source: int,
        target: int,
        count: int,
        block_size: int,
        extremes: array[Key],
        shift: int,
        width: int,
        table: array2d[int],
    ) -> None:
        block = wp.tid()
        places, skipped = zeros(most_digits, int), block * block_size
        length = min(without_padding(extremes, count) - skipped, block_size)
        if length > 0 and is_needed(extremes, shift):
            for digit in range(1 << width):
                places[digit] = target + table[digit, block]
            move(keys, values, source + skipped, length, (extremes[0], shift, width), places)

    @kernel
    def bring_back(
        keys: array[Key],
        values: array[Value],
        begin: int,
        count: int,
        half: int,
        extremes: array[Key],
        begin_bit: int,
        end_bit: int,
        step: int,
    ) -> None:
        """An odd number of passes leaves the pairs in the scratch."""
        if wp.tid() >= without_padding(extremes, count):
            return
        i, passes = begin + wp.tid(), int(0)
        for shift in range(begin_bit, end_bit, step):
            passes += int(is_needed(extremes, shift))
        if passes % 2 == 1:
            keys[i], values[i] = keys[half + i], values[half + i]

    return SortKernels(sort_segments, find_extremes, count_digits, move_blocks, bring_back)
