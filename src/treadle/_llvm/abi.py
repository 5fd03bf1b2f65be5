"""What compiled code and the native runner agree on. The other half is native/core/worker.h."""

from typing import NamedTuple

from treadle._diagnostics import Span
from treadle._ir.ops import Failure

ENTRY = "treadle_entry"
COUNT_ENTRY = "treadle_count"
KEYS_ENTRY = "treadle_keys"
HEADS_ENTRY, TAILS_ENTRY = "treadle_heads", "treadle_tails"
HANDLES = "treadle_handles"
NOTE_ACCESS, FORGET_ACCESSES = "treadle_note_access", "treadle_forget_accesses"

# Byte offsets in a `Worker`.
SITE = 0
THREAD = 8
VALUES = 16
VALUES_SIZE = 40 * 8
SINKS = 42 * 8
DRAIN = 43 * 8
PRINT = 44 * 8
DEFER = 45 * 8

# A `Sink` is a count, pointers to its addresses and its values, and a `Window`.
SINK_SIZE = 56
SINK_CAPACITY = 1040
SINK_SLACK = 64
BUNDLED_VALUES = 4096
WINDOW_START, WINDOW_SIZE, QUEUED, PATIENCE, QUEUE_OFFSETS, QUEUE_VALUES = 24, 28, 32, 36, 40, 48
WIDEST_IN_WINDOW = 16
LONGEST_QUEUE = 16 * 44
PLANE_PITCH = 4 * LONGEST_QUEUE + 16

# Updates for sums that meet other atomics. Their records are drained one by one, to keep order.
ORDERED_ADD = "ordered_add"
SETTLE = "settle"
IMMEDIATE = (ORDERED_ADD, SETTLE)


def queue_length(width: int) -> int:
    return {1: 256, 3: LONGEST_QUEUE, 4: LONGEST_QUEUE}.get(width, 512)


class Sink(NamedTuple):
    """A stream of records, each of which updates `width` consecutive cells.

    With a `depth`, a record is a bundle: that many values for each cell, all lying together.
    With a `word`, the cells are in the array whose descriptor starts there, and get a window.
    """

    cell: str
    value: str
    update: str
    width: int
    depth: int = 0
    word: int = -1
    ndim: int = 0
    element_size: int = 0


class Counter(NamedTuple):
    """An array of slot counters, whose descriptor starts at an argument word."""

    word: int
    ndim: int
    element_size: int
    cell_size: int


class Site(NamedTuple):
    """A check that can fail. `formats` has a letter for each value in its text."""

    failure: Failure
    formats: str
    span: Span | None
