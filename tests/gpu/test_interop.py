import subprocess
import sys

import numpy as np
import pytest

import treadle as wp
from support import standin
from treadle import fields

GPU = "cuda:0"
X = fields.Dimension("X")


@wp.kernel
def double(x: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = 2.0 * x[wp.tid()]


def test_a_program_that_names_only_the_cpu_never_loads_the_driver(tmp_path):
    script = tmp_path / "program.py"
    script.write_text(
        """
import treadle as wp

@wp.kernel
def one(x: wp.array(dtype=float)):
    x[wp.tid()] = 1.0

def is_loaded():
    maps = open("/proc/self/maps").read()
    return "libcuda" in maps or "libstandin" in maps

x = wp.zeros(4, device="cpu")
wp.launch(one, 4, [x], device="cpu")
wp.synchronize()
assert wp.utils.array_sum(x + wp.clone(x)) == 8 and not is_loaded()
assert wp.zeros(1).device == "cuda:0" and is_loaded()
"""
    )
    subprocess.run([sys.executable, script], check=True)


def test_a_launch_over_a_domain_takes_fields_on_the_gpu():
    x, out = [wp.array(np.arange(6.0), float, device=GPU) for _ in "ab"]
    labelled = [fields.Field._over(fields.domain({X: (-2, 4)}), each._memory) for each in (x, out)]
    wp.launch(double, fields.domain({X: (-1, 2)}), labelled, device=GPU)
    assert out.list() == [0, 2, 4, 6, 4, 5]
    with pytest.raises(RuntimeError, match=r"parameter `x`.*on cuda:0"):
        wp.launch(double, fields.domain({X: (-1, 2)}), labelled, device="cpu")


@pytest.mark.skipif(not standin.IS_REAL, reason="JAX needs a real GPU")
def test_jax_shares_memory_on_the_gpu():
    jax = pytest.importorskip("jax")
    try:
        theirs = wp.device_to_jax(GPU)
    except RuntimeError:
        pytest.skip("JAX has no CUDA back end")
    x = jax.device_put(np.arange(8, dtype=np.float32), theirs) + 1
    out = wp.zeros(8, device=wp.device_from_jax(theirs))
    wp.launch(double, 8, [x, out], device=GPU)
    assert wp.from_jax(x).ptr == x.unsafe_buffer_pointer()
    assert wp.to_jax(out).unsafe_buffer_pointer() == out.ptr
    assert wp.to_jax(out[::-2]).tolist() == [16, 12, 8, 4]


@pytest.mark.skipif(not standin.IS_REAL, reason="PyTorch needs a real GPU")
def test_pytorch_shares_memory_and_streams_on_the_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA back end")
    x = torch.arange(8.0, device=GPU)
    with wp.ScopedStream(wp.stream_from_torch(GPU)):
        out = wp.zeros(8)
        wp.launch(double, 8, [wp.from_torch(x), out])
    with torch.cuda.stream(wp.stream_to_torch(GPU)):
        assert wp.to_torch(out).data_ptr() == out.ptr and wp.to_torch(out).sum().item() == 56


@pytest.mark.skipif(not standin.IS_REAL, reason="PyTorch needs a real GPU")
def test_pytorch_operations_give_on_the_gpu_what_they_do_on_the_cpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA back end")
    from support.torch_kernels import CASES

    def value_and_slopes(f, args):
        results = f(*(args := [x.requires_grad_() for x in args]))
        return results, torch.autograd.grad(sum(x.square().sum() for x in results), args)

    for case in CASES.values():
        with torch.cuda.stream(torch.cuda.Stream()):
            found = value_and_slopes(case.ours, [x.to(GPU) for x in case.arguments()])
            expected = value_and_slopes(case.ours, case.arguments())
            torch.testing.assert_close(found, expected, check_device=False)
