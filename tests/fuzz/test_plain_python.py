"""The oracle gives answers that are known, and declines where the manual leaves one open."""

import textwrap

import numpy as np
import pytest

from fuzz import plain_python
from fuzz.arguments import arguments
from fuzz.cases import Case, Skip


def launched(parameters, body, **contents):
    """One thread's blocks with ordinary sums, and those that have exact ones."""
    body = textwrap.indent(textwrap.dedent(body), "    ")
    case = Case(0, "plain", (1,), f"def kernel({parameters}):{body}")
    memory = arguments(case)
    for name, values in contents.items():
        memory.given[name][...] = values
    exact = plain_python.launch(case.source, case.shape, memory)
    return memory.given, exact


def test_an_array_in_an_array_of_structs_is_the_argument_s_memory():
    body = """
        own_f32_boxed[0].data[0, 1] += wp.float32(2.0)
        out_f32[0] = own_f32[0, 1]"""
    given, _ = launched("own_f32, own_f32_boxed, out_f32", body, own_f32=7)
    assert given["out_f32"] == 9


def test_an_address_shows_a_local_array_with_another_shape_and_type():
    body = """
        local = wp.zeros(4, wp.float32)
        local[3] = wp.float32(2.0)
        out_u32[0] = wp.array(ptr=local.ptr, shape=(2, 2), dtype=wp.uint32)[1, 1]"""
    assert launched("out_u32", body)[0]["out_u32"] == 0x40000000


def test_a_draw_advances_the_state_where_it_is_kept():
    body = """
        dice = Dice()
        wp.randf(dice.states[1])
        own_u32[0, 0] = dice.states[1]
        wp.randu(own_u32[0, 1])"""
    given, _ = launched("own_u32", body, own_u32=[5, 1, 5])
    assert given["own_u32"].tolist() == [[129708002, 2831084092, 5]]  # PCG's hashes of 0 and 1.


def test_a_tuple_keeps_the_tile_that_its_variable_had():
    body = """
        tile = wp.tile_full(3, wp.float32(1.0))
        for k in range(3):
            kept = (tile, k)
            tile = tile + tile
        wp.tile_store(own_f32[0], kept[0])"""
    assert launched("own_f32", body)[0]["own_f32"].tolist() == [[4, 4, 4]]


def test_a_tile_is_read_before_it_is_written():
    body = """
        tile = wp.tile_load(own_f32[0], 3)
        tile[1:] += tile[:-1]
        wp.tile_store(own_f32[0], tile)"""
    assert launched("own_f32", body, own_f32=[1, 2, 4])[0]["own_f32"].tolist() == [[1, 3, 6]]


def test_a_sum_is_given_both_ordinary_and_exact():
    body = """
        for term in (1e30, 1.0, -1e30):
            out_f32[0] += wp.float32(term)"""
    given, exact = launched("out_f32", body, out_f32=0)
    assert (given["out_f32"].item(), np.max(exact["out_f32"])) == (0, 1)


def test_it_declines_where_a_loop_may_have_copied_a_shared_tile():
    body = """
        first = wp.tile_load(own_f32[0], 3)
        second = first
        for k in range(1):
            second = first
        first += first
        wp.tile_store(own_f32[0], second)"""
    with pytest.raises(Skip, match="whether a loop has copied a tile"):
        launched("own_f32", body)
