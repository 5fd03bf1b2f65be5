"""The tile operations, with a block's threads working together."""

import numpy as np
import pytest
from tiles import test_operations
from tiles.block_kernels import CASES, SIZE, launched, relaxation, rows, softmax, taped
from tiles.test_first_thread import in_blocks, summing, with_square
from tiles.test_operations import Launcher, blank

import treadle as wp

globals().update({name: x for name, x in vars(test_operations).items() if name.startswith("test_")})


@pytest.fixture(params=[5, 64])
def launch(request):
    return Launcher("cuda:0", request.param)


@wp.kernel
def fill(out: wp.array[float]):
    wp.tile_store(out, wp.tile_ones(4))


def test_a_block_shares_its_tiles():
    ptx = fill.ptx(block_dim=32)
    assert ".shared" in ptx and ("bar.sync" in ptx or "barrier" in ptx)


def test_the_first_thread_may_write_one_element_alone():
    kernel = summing(with_square)
    np.testing.assert_array_equal(in_blocks(kernel, "cuda:0"), in_blocks(kernel))


def test_blocks_must_be_whole():
    with pytest.raises(ValueError, match="40 threads do not divide into blocks of 32"):
        wp.launch(fill, 40, [wp.zeros(4, device="cuda:0")], block_dim=32, device="cuda:0")


def test_tiles_must_fit_in_shared_memory():
    @wp.kernel
    def large(out: wp.array2d[float]):
        wp.tile_store(out, wp.tile_ones((128, 128)))

    with pytest.raises(wp.CompileError, match=r"test_tiles.py:\d+:\d+: .* 49152 bytes"):
        Launcher("cuda:0", 32)(large, blank(2, 2))


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.key)
def test_a_block_s_own_threads_give_the_cpu_s_bits(kernel):
    np.testing.assert_array_equal(*[launched(kernel, rows(), x) for x in ("cuda:0", "cpu")])


@wp.kernel
def squares(x: wp.array2d[float], out: wp.array2d[float]):
    t = wp.tile_load(x[wp.tid()], SIZE)
    wp.tile_store(out[wp.tid()], t * t)


@wp.kernel
def solved(x: wp.array2d[float], out: wp.array2d[float]):
    row, _ = wp.tid()
    t = wp.tile_load(x[row], SIZE)
    factor = wp.tile_cholesky(wp.tile_diag_add(wp.tile_full((SIZE, SIZE), 0.5, float), t))
    wp.tile_store(out[row], wp.tile_cholesky_solve(factor, t) * wp.tile_max(t)[0])


@pytest.mark.parametrize("kernel", [softmax, relaxation, squares, solved], ids=lambda x: x.key)
def test_a_tape_gives_the_cpu_s_gradient(kernel):
    gradients = [taped(kernel, rows(), rows()[::-1], device) for device in ("cuda:0", "cpu")]
    np.testing.assert_array_equal(*gradients)
