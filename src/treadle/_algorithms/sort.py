"""Stable sorts of pairs, by radix from the lowest digit up.

Keys and values are moved as raw bits, between the two halves of their arrays. A short range is
sorted by one thread. A long one is cut into blocks, and each pass counts every block's digits,
scans the counts, and lets every block move its pairs to the places that it was given.

Digits are taken from a key's distance above the lowest key, so keys that lie close need few passes.
"""

# Kernel bodies follow the kernel language's type rules.
# mypy: disable-error-code="arg-type, assignment, call-overload, operator, valid-type"

import numpy as np

from treadle._algorithms import operands
from treadle._algorithms.scan import scan
from treadle._algorithms.sort_kernels import WORDS, sort_kernels
from treadle._arrays import array, moves
from treadle._arrays.memory import Memory, device_of
from treadle._devices import recording
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.handles import raise_unless
from treadle._types import float32, float64, int32, int64, type_name, uint32, uint64

# A range is shared among threads if it is longer: one of many segments, or the only one.
LONGEST_SEGMENT, LONGEST_FOR_ONE_THREAD = 1 << 16, 1 << 15
_LONGEST_BLOCK, _FEWEST_BLOCKS = 1 << 15, 8
# Each value of a digit is a stream of stores. Many streams pay only while they fit in the cache.
_WIDEST_DIGIT, _WIDEST_SHARED_DIGIT = 11, 8
# A GPU wants many more threads, each with less memory. A stable sort has only one result.
_GPU_BLOCK, _WIDEST_GPU_DIGIT = 256, 6


class _Pairs:
    """Keys and values to sort. The `half` after the first `half` of each array is scratch."""

    def __init__(self, keys: array, values: array, half: int, bits: range) -> None:
        if min(keys.size, values.size) < 2 * half:
            raise RuntimeError(
                f"`keys` and `values` must have room for 2 * count = {2 * half} elements, "
                f"but they have {keys.size} and {values.size}"
            )
        operands.require_one_device(keys=keys, values=values)
        self.keys, self.values = _words("keys", keys, half), _words("values", values, half)
        if np.may_share_memory(self.keys, self.values):
            raise RuntimeError("`keys` and `values` overlap; give each its own memory")
        self.half, self.bits = half, bits
        self.is_on_gpu = keys.device.is_cuda
        widest = _WIDEST_GPU_DIGIT if self.is_on_gpu else _WIDEST_DIGIT
        self.kernels = sort_kernels(keys.dtype, values.dtype._size_, widest)

    def longest(self, on_cpu: int) -> int:
        """The most pairs that one thread should sort."""
        return 16 * _GPU_BLOCK if self.is_on_gpu else on_cpu

    def sort_short(self, starts: Memory, ends: Memory, longest: int) -> None:
        """Gives each range to one thread, but leaves out those that are longer than `longest`."""
        arguments = (self.keys, self.values, self.half, self.bits.start, self.bits.stop, longest)
        launch_beside(self.kernels.sort_segments, len(starts), (*arguments, starts, ends))

    def sort_long(self, begin: int, end: int) -> None:
        """The kernels skip needless passes themselves, so that a graph can sort any keys."""
        keys, values, bits, count = self.keys, self.values, self.bits, end - begin
        kernels, device = self.kernels, device_of(keys)
        if self.is_on_gpu:
            block, widest = _GPU_BLOCK, _WIDEST_GPU_DIGIT
        else:
            share = operands.block_count(count, _FEWEST_BLOCKS)
            block, widest = min(share, _LONGEST_BLOCK), _WIDEST_SHARED_DIGIT
        blocks = operands.block_count(count, block)
        step = operands.block_count(len(bits), operands.block_count(len(bits), widest))

        extremes = moves.scratch((4,), keys.dtype, device=device)
        moves.fill(extremes, np.array([np.iinfo(keys.dtype).max, 0, 0, 0], keys.dtype))
        launch_beside(
            kernels.find_extremes, count, (keys[begin:end], bits.start, len(bits), extremes)
        )
        source, target = begin, begin + self.half
        for shift in bits[::step]:
            width = min(step, bits.stop - shift)
            table = moves.scratch((1 << width, blocks), np.int32, device=device)
            digits = (count, block, extremes, shift, width, table)
            launch_beside(kernels.count_digits, blocks, (keys, source, *digits))
            scan(table.reshape(-1, 1), table.reshape(-1, 1), int32, inclusive=False)
            launch_beside(kernels.move_blocks, blocks, (keys, values, source, target, *digits))
            source, target = target, source
        passes = (extremes, bits.start, bits.stop, step)
        launch_beside(kernels.bring_back, count, (keys, values, begin, count, self.half, *passes))


def _words(name: str, elements: array, half: int) -> Memory:
    if not elements.is_contiguous:
        raise RuntimeError(f"`{name}` must be contiguous; sort its .contiguous() copy")
    words: Memory = elements._memory.reshape(-1).view(WORDS[elements.dtype._size_]._numpy_)
    return words[: 2 * half]


def radix_sort_pairs(
    keys: array, values: array, count: int, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sort the first `count` keys in place, and their values with them. Equal keys keep order.

    Both arrays must be contiguous and hold `2 * count` elements: the second half is scratch.

    Args:
        keys: Integers or floats of 32 or 64 bits. -0.0 sorts before 0.0, and a NaN to the end
            that its sign bit says.
        values: Elements of any type that takes 4 or 8 bytes.
        count: The number of pairs.
        begin_bit: The lowest bit of the keys that counts.
        end_bit: One past the highest; by default, all. Fewer bits take fewer passes.
    """
    operands.require_writable(keys=keys, values=values)
    if not (count := operands.count_within_int32(count)):
        return
    operands.require_type("keys", keys.dtype, (int32, uint32, float32, int64, uint64, float64))
    if values.dtype._size_ not in WORDS:
        raise RuntimeError(
            f"Unsupported data type: `values` holds {type_name(values.dtype)}, which does not take "
            "4 or 8 bytes; sort indices instead"
        )
    width = 8 * keys.dtype._size_
    end = width if end_bit is None else operands.integer("end_bit", end_bit)
    bits = range(operands.integer("begin_bit", begin_bit), end)
    if not 0 <= bits.start <= end <= width:
        raise RuntimeError(
            f"the bit range must have 0 <= begin_bit <= end_bit <= {width}, "
            f"but it is {begin_bit} to {end}"
        )
    pairs = _Pairs(keys, values, count, bits)
    with recording.operation("`radix_sort_pairs`", (keys, values), (keys, values)):
        if bits and count > pairs.longest(LONGEST_FOR_ONE_THREAD):
            pairs.sort_long(0, count)
        elif bits:
            ends = moves.scratch((2,), np.int32, device=keys.device)
            moves.fill(ends, [0, count])
            pairs.sort_short(ends[:1], ends[1:], count)


def segmented_sort_pairs(
    keys: array,
    values: array,
    count: int,
    segment_start_indices: array,
    segment_end_indices: array | None = None,
) -> None:
    """Sort each segment of the pairs as `radix_sort_pairs` would. Other pairs stay as they are.

    Args:
        keys: int32 or float32, with room for `2 * count` elements.
        values: int32, with room for `2 * count` elements.
        count: The number of pairs.
        segment_start_indices: Where each segment starts, as int32. Segments must not overlap.
        segment_end_indices: One past where each ends. Without them, a segment ends at the next
            start, so n + 1 starts make n segments.
    """
    operands.require_writable(keys=keys, values=values)
    if not (count := operands.count_within_int32(count)):
        return
    operands.require_type("keys", keys.dtype, (int32, float32))
    operands.require_type("values", values.dtype, (int32,))
    pairs = _Pairs(keys, values, count, range(32))
    operands.require_arrays(segment_start_indices=segment_start_indices)
    operands.require_one_device(keys=keys, segment_start_indices=segment_start_indices)
    starts = _indices("segment_start_indices", segment_start_indices)
    if segment_end_indices is None:
        starts, ends = starts[:-1], starts[1:]
    else:
        ends = _indices("segment_end_indices", segment_end_indices)
        operands.require_one_device(keys=keys, segment_end_indices=segment_end_indices)
    if len(starts) != len(ends):
        raise RuntimeError(
            "`segment_start_indices` and `segment_end_indices` must have one length, "
            f"not {len(starts)} and {len(ends)}"
        )
    with recording.operation("`segmented_sort_pairs`", (keys,), (keys, values)):
        if keys.device.is_capturing:
            # The segments are not known yet, so a kernel checks them, and each gets one thread.
            is_taken = moves.scratch((count,), np.bool_, True, keys.device)
            launch_beside(_claim_segments, 1, (starts, ends, is_taken))
            return pairs.sort_short(starts, ends, count)
        firsts, lasts = [moves.on_host(each, "`segmented_sort_pairs`") for each in (starts, ends)]
        _check_segments(firsts, lasts, count)
        longest = pairs.longest(LONGEST_SEGMENT)
        pairs.sort_short(starts, ends, longest)
        for segment in np.flatnonzero(lasts - firsts > longest):
            pairs.sort_long(int(firsts[segment]), int(lasts[segment]))


def _indices(name: str, indices: array) -> Memory:
    """A copy, so that they stay as they were checked even if they share memory with the pairs."""
    operands.require_arrays(**{name: indices})
    operands.require_type(name, indices.dtype, (int32,))
    if indices.ndim != 1:
        raise RuntimeError(f"`{name}` must have one axis, but its shape is {indices.shape}")
    return moves.copied(indices._memory)


_MISPLACED = "segment {0} runs from {1} to {2}, but must have 0 <= start <= end <= count"


@kernel
def _claim_segments(starts: array[int], ends: array[int], is_taken: array[bool]) -> None:
    for segment in range(len(starts)):
        start, end = starts[segment], ends[segment]
        is_inside = start >= 0 and start <= end and end <= len(is_taken)
        raise_unless(is_inside, "ValueError", _MISPLACED, segment, start, end)
        for k in range(start, end):
            raise_unless(not is_taken[k], "ValueError", "segment {0} overlaps another", segment)
            is_taken[k] = True


def _check_segments(starts: Memory, ends: Memory, count: int) -> None:
    if (wrong := (starts < 0) | (ends < starts) | (ends > count)).any():
        first = wrong.argmax()
        raise ValueError(
            f"segment {first} runs from {starts[first]} to {ends[first]}, "
            f"but must have 0 <= start <= end <= count = {count}"
        )
    if (starts[1:] < ends[:-1]).any():
        occupied = np.flatnonzero(starts < ends)
        order = occupied[np.argsort(starts[occupied], kind="stable")]
        if (clashes := starts[order[1:]] < ends[order[:-1]]).any():
            first = clashes.argmax()
            raise ValueError(f"segments {order[first]} and {order[first + 1]} overlap")
