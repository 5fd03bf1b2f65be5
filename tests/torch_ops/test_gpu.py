"""What can be shown of PyTorch on a GPU with its build for the CPU, and the simulated driver.

That build has no CUDA tensors and no streams, so the tests supply the few parts that are needed.
"""

import contextlib
import ctypes
import types

import pytest
import torch

import treadle as wp
from support import raw_driver, standin
from treadle import _settings
from treadle._devices import devices
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._torch.code import DenseCode

GPU = "cuda:0"


@pytest.fixture(autouse=True)
def _on_the_stand_in(request):
    with standin.driver_visible():
        devices._census.cache_clear()
        with standin.in_use(request.node.nodeid):
            yield


@wp.kernel
def pick(x: wp.array[int], out: wp.array[int]):
    out[wp.tid()] = 2 * x[x[wp.tid()]]


def test_a_launch_runs_on_another_librarys_stream_and_raises_its_own_failure():
    launch = PureLaunch(
        pick._program(), (Role.INPUT, Role.OUTPUT), (3,), ((3,),), _settings.in_force
    )
    code, driver = DenseCode(launch, {0: (3,), 1: (3,)}, [0, 1]), raw_driver.Driver()
    good, bad = (wp.array(each, int, device=GPU) for each in ([2, 0, 1], [2, 7, 1]))
    out, stream = wp.zeros(3, int, GPU), driver.new_stream().value
    wp.synchronize()
    code.run_on_gpu([good.ptr, out.ptr], 0, stream)
    assert out.list() == [2, 4, 0]
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        code.run_on_gpu([bad.ptr, out.ptr], 0, stream)
    driver.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def test_a_tensor_need_not_be_on_pytorchs_current_device(monkeypatch):
    x, out, current = wp.zeros(4, int, "cuda:1"), wp.ones(4, int, "cuda:1"), [0]

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    class OnTheSecondGpu(torch.Tensor):
        def __dlpack_device__(self):
            return x.__dlpack_device__()

        def __dlpack__(self, **options):
            if current[-1] != 1:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return x.__dlpack__(**options)

    monkeypatch.setattr(torch.cuda, "device", device)
    wp.launch(pick, 4, [torch.zeros(4).as_subclass(OnTheSecondGpu), out], device="cuda:1")
    assert out.list() == [0] * 4 and current == [0]


@pytest.mark.parametrize("handle", [0, 1])
def test_the_default_stream_is_pytorchs_default_stream(monkeypatch, handle):
    def external_stream(handle, device):
        return types.SimpleNamespace(cuda_stream=handle or "a new one from the pool")

    monkeypatch.setattr(torch.cuda, "ExternalStream", external_stream)
    monkeypatch.setattr(
        torch.cuda, "default_stream", lambda _: types.SimpleNamespace(cuda_stream=0)
    )
    assert wp.stream_to_torch(wp.Stream(GPU, cuda_stream=handle)).cuda_stream == 0
    assert wp.stream_to_torch(GPU).cuda_stream == wp.get_stream(GPU).cuda_stream
