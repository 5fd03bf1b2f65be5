"""What the GPU's compiler accepts and refuses, and the scratch that it asks for. No driver runs."""

import re
import struct

import pytest

import treadle as wp
from support.oracle import settings
from treadle import _settings
from treadle._gpu import linking, words
from treadle._pipeline.gpu import compile_for_gpu
from treadle._pipeline.variant import usual_variant

Floats, Ints = wp.array[float], wp.array[int]


@wp.kernel
def scatter(cells: Ints, x: Floats, out: Floats):
    out[cells[wp.tid()]] += x[wp.tid()]


def scratch(kernel, threads, *lengths):
    program = kernel._program()
    plan = linking.link(compile_for_gpu(program, usual_variant(program), _settings.in_force))
    words = [threads, *(word for length in lengths for word in (0, length, 4))]
    return plan.needs(struct.pack(f"{len(words)}q", *words)).workspace


def test_ptx_is_for_the_architecture_asked_for_and_nothing_in_it_can_fuse():
    @wp.kernel
    def k(x: Floats, out: Floats):
        product = x[wp.tid()] * x[0]
        out[wp.tid()] = wp.sqrt(product + 1.0) / x[1]

    ptx = k.ptx(arch=90)
    assert ".target sm_90" in ptx and ".entry treadle_k(" in ptx
    found = set(re.findall(r"\b(?:mul|add|fma|div|sqrt)\S*\.f32", ptx))
    assert found == {"mul.rn.f32", "add.rn.f32", "sqrt.rn.f32", "div.rn.f32"}
    for arch, error in (70, ValueError), ("sm_90", TypeError):
        with pytest.raises(error, match="`arch` must be one of 75, "):
            k.ptx(arch=arch)


def test_a_thread_s_own_cells_need_no_atomics():
    @wp.kernel
    def own(n: Ints, x: Floats, out: Ints):
        i = wp.tid()
        out[i] = wp.atomic_cas(n, i, 0, i)
        x[i] += 1.0
        x[i] *= 2.0

    with settings(check_bounds=False):
        assert "atom." not in own.ptx()


def test_opting_out_gives_one_kernel_with_native_atomics_and_no_scratch():
    assert "atom.global.add.u64" in scatter.ptx()
    with settings(deterministic=False, check_bounds=False):
        ptx = scatter.ptx()
        assert scratch(scatter, 1000, 1000, 1000, 1000) == 0
    assert (ptx.count(".entry"), ptx.count("atom."), ptx.count("atom.global.add.f32")) == (1, 1, 1)


def test_scratch_follows_the_cells_or_the_contributions_whichever_are_fewer():
    few_cells = scratch(scatter, 10**9, 10**9, 10**9, 1000)
    few_threads = scratch(scatter, 1000, 1000, 1000, 10**9)
    assert 96_000 <= few_cells < 100_000 and 200_000 <= few_threads < 210_000


def test_sizes_saturate():
    large = words.Words(0).of(2**40)
    sizes = large * large, large * large + large, (large * large).as_int32()
    assert [size.constant for size in sizes] == [2**63 - 1, 2**63 - 1, -1]


def test_any_name_makes_a_valid_entry():
    odd = wp.Kernel(scatter.func, key='größe "x"\n')
    assert re.search(r"\.entry treadle_[A-Za-z_]+\(", odd.ptx())
