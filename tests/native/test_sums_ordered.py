"""Float sums that are rounded into their cells on demand."""

import functools

import numpy as np
import pytest

from support.exact import exact_sum
from support.native_code import make_plan, thread_entry, words
from support.oracle import assert_same_bits
from support.records import THREAD_COUNTS
from support.threads import using_threads
from treadle import _native

ADD, SETTLE = 0, 1


@functools.cache
def entry(bits, width):
    """Thread i sends a record to the sink `kinds[i]`, and then notes what its first cell holds."""
    copies = "".join(
        f"""
        %from{c} = getelementptr [{width} x i{bits}], ptr %p4, i64 %i, i64 {c}
        %value{c} = load i{bits}, ptr %from{c}
        %to{c} = getelementptr [1040 x i{bits}], ptr %terms, i64 {c}
        store i{bits} %value{c}, ptr %to{c}"""
        for c in range(width)
    )
    body = f"""
        %kind.at = getelementptr i64, ptr %p2, i64 %i
        %kind = load i64, ptr %kind.at
        %cell.at = getelementptr ptr, ptr %p3, i64 %i
        %cell = load ptr, ptr %cell.at
        %all = load ptr, ptr %sinks
        %sink = getelementptr [7 x i64], ptr %all, i64 %kind
        %addresses.at = getelementptr ptr, ptr %sink, i64 1
        %addresses = load ptr, ptr %addresses.at
        %terms.at = getelementptr ptr, ptr %sink, i64 2
        %terms = load ptr, ptr %terms.at
        store i64 1, ptr %sink
        store ptr %cell, ptr %addresses
        {copies}
        %drainer = load ptr, ptr %drain
        call void %drainer(ptr %worker, i64 %kind)
        %held = load i{bits}, ptr %cell
        %seen.at = getelementptr i{bits}, ptr %p5, i64 %i
        store i{bits} %held, ptr %seen.at
    """
    return thread_entry(body, 6)


def replay(cells, kinds, index, values, members=1):
    """Returns what each record saw. Each member's records must keep to cells of its own."""
    bits, width = 8 * cells.itemsize, values.shape[1]
    sinks = [
        _native.Sink(f"f{bits}", f"f{bits}", kind, width) for kind in ("ordered_add", "settle")
    ]
    plan = make_plan(entry(bits, width), rank=2, cost=1e4, serial_axes=1, sinks=sinks)
    addresses, seen = cells.ctypes.data + index * cells.itemsize, np.zeros(len(kinds), cells.dtype)
    plan.run(words(members, len(kinds) // members, kinds, addresses, values, seen))
    return seen


def reference(cells, kinds, index, values):
    pending, seen = {}, []

    def settle(cell):
        if cell in pending:
            cells[cell] = exact_sum([float(cells[cell]), *pending.pop(cell)], cells.dtype)

    for kind, first, row in zip(kinds, index.tolist(), values.tolist(), strict=True):
        for cell, value in enumerate(row, first):
            settle(cell) if kind == SETTLE else pending.setdefault(cell, []).append(value)
        seen.append(cells[first])
    for cell in list(pending):
        settle(cell)
    return np.array(seen, cells.dtype)


def awkward_values(rng, dtype, shape):
    """A few values from the whole range with their negations, so that sums often cancel."""
    info = np.finfo(dtype)
    wide = np.ldexp(rng.uniform(0.5, 0.99, 6), rng.integers(info.minexp, info.maxexp, 6))
    pool = np.array([0, 1, 0.1, info.max, info.smallest_subnormal, *wide], dtype)
    values = rng.choice(np.concatenate([pool, -pool]), shape)
    values.flat[rng.integers(values.size, size=6)] = [np.inf, -np.inf, np.nan] * 2
    return values


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_settled_cell_holds_the_exact_sum_so_far(dtype, width):
    rng = np.random.default_rng(width)
    members, each, span = 8, 400, 60
    kinds = rng.choice([ADD, ADD, ADD, SETTLE], members * each)
    index = (rng.integers(span - 2, size=(members, each)) + span * np.c_[:members]).ravel()
    values = awkward_values(rng, dtype, (len(kinds), width))
    start = awkward_values(rng, dtype, members * span)
    expected = start.copy()
    expected_seen = reference(expected, kinds, index, values)
    for threads in THREAD_COUNTS:
        cells = start.copy()
        with using_threads(threads):
            assert_same_bits(replay(cells, kinds, index, values, members), expected_seen)
        assert_same_bits(cells, expected)


def test_a_long_run_of_huge_terms_cancels_exactly():
    terms = np.random.default_rng(0).uniform(-1e307, 1e308, 100_000)
    values = np.c_[np.concatenate([terms, [5e-324], -terms[::-1]])]
    cells, zeros = np.zeros(1), np.zeros(len(values), np.int64)
    replay(cells, zeros, zeros, values)
    assert cells[0] == 5e-324


def test_memory_follows_the_cells_hit():
    cells, index = np.zeros(50_000_000, np.float32), np.arange(100) * 500_000
    _native.release_scratch()
    replay(cells, np.full(100, ADD), index, np.ones((100, 1), np.float32))
    assert (cells[index] == 1).all() and _native.scratch_bytes()[1] < 2**20


@pytest.mark.parametrize("update", ["ordered_add", "settle"])
@pytest.mark.parametrize("types", [("i32", "i32"), ("f32", "f64")])
def test_ordered_sinks_need_one_float_type(types, update):
    with pytest.raises(ValueError, match="need a float cell"):
        _native.Sink(*types, update, 1)
