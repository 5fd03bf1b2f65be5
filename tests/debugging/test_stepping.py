"""`debug_thread` shows one thread to `pdb`."""

import io
import pdb

import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints
from support.oracle import floats, ints


@wp.func
def half(n: int):
    result = n / 2
    return result


@wp.kernel
def k(x: Floats, count: Ints, out: wp.array[wp.vec2]):
    i = wp.tid()
    n = half(-7)
    slot = wp.atomic_add(count, 0, 2)
    v = wp.vec2()
    for j in range(i):
        v.x += x[j] * 0.1
    out[i] = v * float(n + slot)


FIRST = k.func.__code__.co_firstlineno


def session(*commands, thread=2):
    arrays = floats(1, 2, 4), ints(10), wp.zeros(3, dtype=wp.vec2)
    output = io.StringIO()
    debugger = pdb.Pdb(
        stdin=io.StringIO("\n".join(commands)), stdout=output, nosigint=True, readrc=False
    )
    try:
        wp.debug_thread(k, 3, arrays, thread=thread, debugger=debugger)
    finally:
        debugger.clear_all_breaks()
    assert arrays[1][0] == 10 and not arrays[2].numpy().any()
    return output.getvalue()


def test_lines_and_variables_are_the_source_s_and_values_are_the_kernel_s():
    text = session("n", "n", "n", "p i, n, slot, x.tolist()", "ll", "q")
    assert "-> i = wp.tid()" in text and "-> v = wp.vec2()" in text and "result" not in text
    assert "(2, -3, 14, [1.0, 2.0, 4.0])" in text and "out[i] = v" in text


def test_stepping_into_a_function_and_up_again():
    text = session("n", "s", "n", "n", "p result", "u", "p i", "q")
    assert "-> return result" in text and "(Pdb) -3\n" in text and "(Pdb) 2\n" in text


def test_a_breakpoint_in_a_loop():
    text = session(f"b {FIRST + 7}, j == 1", "c", "p v[0]", "c")
    assert "0.10000000149" in text


def test_a_thread_outside_the_launch_is_refused():
    with pytest.raises(ValueError, match=r"shape \(3,\) has no thread 3"):
        session(thread=3)


def test_a_tile_is_shown_as_an_array():
    @wp.kernel
    def tiled(x: wp.array2d[float], out: wp.array[wp.vec2]):
        whole = wp.tile_load(x, (2, 3))
        turned = wp.tile_transpose(whole)
        row = whole[1]
        pairs = wp.tile_full(2, wp.vec2(turned[0, 1], row[2]), dtype=wp.vec2)
        wp.tile_store(out, pairs)

    commands = "n\nn\nn\nn\np turned.tolist(), row.tolist(), pairs.tolist()\nq"
    output = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=output, nosigint=True, readrc=False)
    arrays = wp.array([[1, 2, 3], [4, 5, 6]], dtype=float), wp.zeros(2, dtype=wp.vec2)
    wp.debug_thread(tiled, 1, arrays, debugger=debugger)
    shown = "[[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]], [4.0, 5.0, 6.0], [[4.0, 6.0], [4.0, 6.0]]"
    assert shown in output.getvalue()
