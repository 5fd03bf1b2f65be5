"""Allocators, timing, jets and Jacobians on a GPU."""

import numpy as np
import pytest

import treadle as wp

GPU = "cuda:0"
JETS = wp.JetSpace2(2)


class Counting:
    memory_kind = wp.MemoryKind.CUDA_DEVICE

    def __init__(self):
        self.inner, self.sizes = wp.get_device(GPU).default_allocator, {}

    def allocate(self, size_in_bytes):
        self.sizes[address := self.inner.allocate(size_in_bytes)] = size_in_bytes
        return address

    def deallocate(self, ptr, size_in_bytes):
        assert self.sizes.pop(ptr) == size_in_bytes
        self.inner.deallocate(ptr, size_in_bytes)


@wp.kernel
def curvature(x: wp.array[float], out: wp.array[float]):
    a, b = JETS.seed(x[wp.tid()], 0.5)
    out[wp.tid()] = (wp.sin(a * b) / (1.0 + a * a)).hess[0, 1]


def test_an_allocator_gets_its_memory_back_after_the_last_view_and_the_queued_work():
    with wp.ScopedAllocator(GPU, allocator := Counting()):
        assert wp.get_device_allocator(GPU) is allocator
        view = wp.ones(100, device=GPU)[50:]
    out = wp.zeros(50, device=GPU)
    assert (view.memory_kind, out.memory_kind) == (
        allocator.memory_kind,
        wp.MemoryKind.CUDA_MEMPOOL,
    )
    wp.synchronize()
    assert list(allocator.sizes.values()) == [400]
    wp.copy(out, view)
    del view
    assert allocator.sizes
    wp.synchronize()
    assert not allocator.sizes and out.list() == [1] * 50


def test_an_allocator_that_fails_gives_an_error():
    allocator = Counting()
    allocator.allocate = lambda size_in_bytes: 0
    with wp.ScopedAllocator(GPU, allocator), pytest.raises(MemoryError, match="40 bytes"):
        wp.zeros(10, device=GPU)
    with pytest.raises(TypeError, match="needs the methods"):
        wp.set_cuda_allocator(3)


def test_memory_is_tracked_by_device(capsys):
    with wp.ScopedMemoryTracker():
        view, pinned = wp.zeros(4, device=GPU)[1:], wp.zeros(2, pinned=True)
    assert "Live allocations: cuda:0 1 (16 B) pinned 1 (8 B)" in " ".join(
        capsys.readouterr().out.split()
    )
    assert pinned.memory_kind is wp.MemoryKind.PINNED and not wp.can_access("cpu", view)


def test_jets_and_jacobians_have_the_cpus_bits_and_only_the_gpu_is_timed(capsys):
    results = []
    wp.timing_begin()
    for device in "cpu", GPU:
        x = wp.array([0.3, -1.0], float, device=device, requires_grad=True)
        given = curvature, 2, [x], [wp.zeros_like(x)]
        found = [f(*given)[0, 0] for f in (wp.autograd.jacobian, wp.autograd.jacobian_fd)]
        assert all(each.device == device for each in found)
        results.append([each.numpy() for each in found])
    timed = wp.timing_end()
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(*results[0], atol=5e-3)
    assert "curvature" in [each.name for each in timed]
    assert all(each.device == GPU for each in timed)
    wp.timing_print(timed)
    assert "cuda:0  | curvature" in capsys.readouterr().out
