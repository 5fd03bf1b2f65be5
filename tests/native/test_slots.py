"""Steps that reserve slots give the serial answer, however their parts are counted and shared."""

import functools

import numpy as np
import pytest

from support.native_code import make_plan, thread_entry, words
from support.records import THREAD_COUNTS
from support.threads import using_threads
from treadle import _native

SITES = [_native.Site("IndexError", "thread {thread}", ""), _native.Site("", "{0}\n", "i")]
NEVER = -1

# The words are the extent; two counters of three words each; the arrays `picks`, `amounts`,
# `slots`, `counted` and `total`; then `waits`, `fails_from` and `count_fails_at`.
_RESERVE = """
    %pick.at = getelementptr i64, ptr %p7, i64 %i
    %pick = load i64, ptr %pick.at
    %amount.at = getelementptr INT, ptr %p8, i64 %i
    %amount = load INT, ptr %amount.at
    %odd = trunc i64 %i to i1
    %base = select i1 %odd, ptr %p4, ptr %p1
    %stride = select i1 %odd, i64 %w6, i64 %w3
    %offset = mul i64 %pick, %stride
    %cell = getelementptr i8, ptr %base, i64 %offset
    %old = load INT, ptr %cell
    %new = add INT %old, %amount
    store INT %new, ptr %cell
"""
_FAIL = """
    br i1 %fails, label %fail, label %go
  fail:
    store i64 0, ptr %site
    store i64 %i, ptr %thread
    ret i32 1
  go:
"""
_COUNT = f"""
    %seen = atomicrmw add ptr %p10, i64 1 seq_cst
    %fails = icmp eq i64 %i, %w14
    {_FAIL} {_RESERVE}
"""
# Thread 0 waits up to twenty seconds for counting to start, so a busy machine cannot avoid it.
_RUN = f"""
    br label %poll
  poll:
    %polls = phi i64 [0, %each], [%polled, %nap]
    %seen = load atomic i64, ptr %p10 seq_cst, align 8
    %news = or i64 %seen, %i
    %quiet = icmp eq i64 %news, 0
    %patient = icmp slt i64 %polls, %w12
    %waits = and i1 %quiet, %patient
    br i1 %waits, label %nap, label %check
  nap:
    call i32 @usleep(i32 1000)
    %polled = add i64 %polls, 1
    br label %poll
  check:
    %fails = icmp uge i64 %i, %w13
    {_FAIL} {_RESERVE}
    %slot.at = getelementptr INT, ptr %p9, i64 %i
    %slot = atomicrmw add ptr %slot.at, INT %old monotonic
"""
_PRINT_AND_ADD_ONE = """
    store i64 %i, ptr %values
    %printer = load ptr, ptr %print
    call void %printer(ptr %worker, i64 1)
    %sink = load ptr, ptr %sinks
    %addresses.at = getelementptr ptr, ptr %sink, i64 1
    %addresses = load ptr, ptr %addresses.at
    %terms.at = getelementptr ptr, ptr %sink, i64 2
    %terms = load ptr, ptr %terms.at
    store i64 1, ptr %sink
    store i64 %w11, ptr %addresses
    store float 1.0, ptr %terms
    %drainer = load ptr, ptr %drain
    call void %drainer(ptr %worker, i64 0)
"""


@functools.cache
def entry(body, size):
    return thread_entry(body.replace("INT", f"i{8 * size}"), 15, "declare i32 @usleep(i32)")


def descriptor(array):
    return (0, 0, 0) if array is None else (array, len(array), array.strides[0])


class Launch:
    """Thread i reserves `amounts[i]` from cell `picks[i]` of the even or the odd counter."""

    def __init__(self, even, odd, size=3001, effects=False, granule=8, cost=1e4):
        rng = np.random.default_rng(size)
        self.counters, self.size, cell = (even, odd), size, even.itemsize
        self.picks = rng.integers(min(len(even), len(odd)), size=size)
        self.amounts = rng.integers(-3, 4, size).astype(even.dtype)
        self.total = np.zeros(1, np.float32)
        counters = [_native.Counter(word, 1, cell, cell) for word in (1, 4, 15)]
        self.plan = make_plan(
            entry(_RUN + _PRINT_AND_ADD_ONE * effects, cell),
            sites=SITES,
            granule=granule,
            cost=cost,
            serial_axes=1,
            sinks=[_native.Sink("f32", "f32", "add", 1)] * effects,
            slots=_native.Slots(entry(_COUNT, cell).address, counters),
        )

    def run(self, waits, fails_from=NEVER, count_fails_at=NEVER):
        """Returns how many threads were counted."""
        self.slots, counted = np.zeros_like(self.amounts), np.zeros(1, np.int64)
        even, odd = map(descriptor, self.counters)
        arrays = self.picks, self.amounts, self.slots, counted, self.total
        options = 20_000 * waits, fails_from, count_fails_at
        self.plan.run(words(self.size, *even, *odd, *arrays, *options, *descriptor(None)))
        return counted[0]

    def check(self, memory, waits, **options):
        """Compares a run with a serial one in NumPy. The counters are views of `memory`."""
        start, slots = memory.copy(), np.zeros_like(self.amounts)
        for i, pick in enumerate(self.picks):
            cell = self.counters[i % 2][pick : pick + 1]
            slots[i] = cell[0]
            cell += self.amounts[i]
        expected, memory[:] = memory.copy(), start
        counted = self.run(waits, **options)
        assert (self.slots == slots).all() and (memory == expected).all()
        return counted


VIEWS = {
    "single": (slice(0, 1), slice(1, 2)),
    "apart": (slice(0, 50), slice(100, 150)),
    "same": (slice(0, 50), slice(0, 50)),
    "overlapping": (slice(20, 70), slice(0, 50)),
    "interleaved": (slice(0, 200, 4), slice(1, 200, 4)),
    "reversed": (slice(60, 10, -1), slice(0, 100, 2)),
    "large": (slice(0, 30_000), slice(30_000, None)),
}


@pytest.mark.parametrize("threads", THREAD_COUNTS)
@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
@pytest.mark.parametrize("views", VIEWS.values(), ids=VIEWS)
def test_slots_come_in_thread_order_from_the_present_values(views, dtype, threads):
    memory = np.iinfo(dtype).max - np.arange(60_000, dtype=dtype) % 5  # Most cells will wrap.
    launch = Launch(*(memory[view] for view in views))
    with using_threads(threads):
        counted = launch.check(memory, waits=threads > 1)
    assert (counted > 0) == (threads > 1) and counted < launch.size


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize(("size", "granule"), [(3, 1), (4, 1), (9, 1), (25, 8), (100, 16)])
def test_a_few_slow_threads_are_shared(size, granule, threads):
    memory = np.zeros(2, np.int32)
    with using_threads(threads):
        assert Launch(memory, memory, size, granule=granule, cost=1e6).check(memory, waits=True)


def test_repeated_launches_agree_whichever_way_they_run():
    memory = np.zeros(8, np.int64)
    launch = Launch(memory, memory, size=300_000)
    with using_threads(1):
        launch.run(waits=False)
    slots, totals = launch.slots, memory.copy()
    with using_threads(3):
        for _ in range(40):
            memory[:] = 0
            launch.run(waits=False)
            assert (launch.slots == slots).all() and (memory == totals).all()


@pytest.mark.parametrize("threads", THREAD_COUNTS)
def test_prints_and_sums_happen_once_each(threads, capfd):
    memory = np.zeros(4, np.int32)
    launch = Launch(memory, memory, effects=True)
    with using_threads(threads):
        assert (launch.check(memory, waits=threads > 1) > 0) == (threads > 1)
    assert launch.total[0] == launch.size
    assert capfd.readouterr().out.split() == [str(i) for i in range(launch.size)]


@pytest.mark.parametrize("threads", THREAD_COUNTS)
@pytest.mark.parametrize("first", [0, 5, 1900, 2900])
def test_the_lowest_failure_is_reported_after_the_prints_before_it(first, threads, capfd):
    memory = np.zeros(4, np.int32)
    with using_threads(threads), pytest.raises(IndexError, match=f"^thread {first}$"):
        Launch(memory, memory, effects=True).run(waits=threads > 1, fails_from=first)
    assert capfd.readouterr().out.split() == [str(i) for i in range(first)]


def test_a_failed_count_is_forgotten():
    memory = np.zeros(4, np.int32)
    launch = Launch(memory, memory, size=3000, granule=1)
    with using_threads(2):
        # The tail is the last third, so this thread is in the first part to be counted.
        assert launch.check(memory, waits=True, count_fails_at=1999) > 0


def test_counters_that_dwarf_the_launch_are_not_copied():
    memory = np.zeros(4_000_000, np.int32)
    _native.release_scratch()
    with using_threads(7):
        assert Launch(memory, memory, cost=100).check(memory, waits=False) == 0
    assert _native.scratch_bytes() == (0, 0)


def test_copies_are_reused_and_can_be_released():
    memory = np.zeros(10_000, np.int32)
    _native.release_scratch()
    held = []
    with using_threads(2):
        for _ in range(3):
            assert Launch(memory, memory).run(waits=True) > 0
            held.append(_native.scratch_bytes())
    assert held[0][0] >= memory.nbytes and held[0] == held[1] == held[2]
    _native.release_scratch()
    assert _native.scratch_bytes() == (0, 0)


def test_a_launch_without_memory_for_copies_runs_in_order():
    memory = np.zeros(4, np.int32)
    _native.release_scratch()
    _native.set_scratch_limit(0)
    try:
        with using_threads(2):
            assert Launch(memory, memory).check(memory, waits=False) == 0
    finally:
        _native.set_scratch_limit(-1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [((-1, 1, 4, 4), "`word`"), ((1, 1, 2, 2), "`cell_size`"), ((1, 1, 12, 8), "`element_size`")],
)
def test_a_malformed_counter_is_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        _native.Counter(*arguments)


def test_words_without_a_counters_descriptor_are_refused():
    memory = np.zeros(1, np.int32)
    with pytest.raises(ValueError, match="descriptor of every counter"):
        Launch(memory, memory).plan.run(words(1))
