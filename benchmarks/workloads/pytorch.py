"""The cost of a launch as a PyTorch operation. The kernels have too few threads to matter."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.language import ENGINE, wp
from benchmarks.workload import Trial, Workload

_THREADS, _GAIN = 16, 0.999


@wp.kernel
def damp(x: wp.array(dtype=float), gain: float, out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = gain * wp.sin(x[i])


def _steps(x: wp.array(dtype=float), count: int, out: wp.array(dtype=float)):
    for _ in range(count - 1):
        after = wp.empty_like(x)
        wp.launch(damp, _THREADS, [x, _GAIN, after])
        x = after
    wp.launch(damp, _THREADS, [x, _GAIN, out])


def _launch_by_hand() -> Callable:
    """The least that Warp needs: no array gets a gradient of its own, and there is no tape."""
    import torch

    def shared(tensor: Any) -> Any:
        return wp.from_torch(tensor, requires_grad=False)

    class Damp(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            out = torch.empty_like(x)
            context.arguments = [shared(x), _GAIN, shared(out)]
            wp.launch(damp, len(x), context.arguments)
            return out

        @staticmethod
        def backward(context: Any, slope: Any) -> Any:
            found = torch.zeros_like(slope)
            # Warp uses up the cotangent that it is given.
            adjoints = [shared(found), 0.0, shared(slope.clone())]
            wp.launch(damp, len(found), context.arguments, adj_inputs=adjoints, adjoint=True)
            return found

    return Damp.apply


def _steps_by_hand(count: int) -> Callable:
    import torch

    class Steps(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            out = torch.empty_like(x)
            context.ends = [wp.from_torch(each.detach(), requires_grad=True) for each in (x, out)]
            with wp.Tape() as context.tape:
                _steps(context.ends[0], count, context.ends[1])
            return out

        @staticmethod
        def backward(context: Any, slope: Any) -> Any:
            context.tape.backward(grads={context.ends[1]: wp.from_torch(slope)})
            return wp.to_torch(context.ends[0].grad)

    return Steps.apply


@dataclass(frozen=True, kw_only=True)
class EagerCall(Workload):
    """One of `size` calls on a tensor that requires a gradient."""

    packages: tuple[str, ...] = ("treadle", "warp")
    launches: int = 1
    has_backward: bool = False

    def _operation(self) -> Callable:
        if ENGINE.package != "treadle":
            return _launch_by_hand() if self.launches == 1 else _steps_by_hand(self.launches)
        if self.launches == 1:
            kernel = wp.torch_kernel(damp)
            return lambda x: kernel(x, _GAIN)[0]
        steps = wp.torch_callable(_steps)
        return lambda x: steps(x, self.launches)[0]

    def prepare(self, size: int) -> Trial:
        import torch

        wp.init()  # Warp's `from_torch` does not start it.
        operation, last = self._operation(), None
        x, seed = torch.linspace(0, 1, _THREADS, requires_grad=True), torch.ones(_THREADS)

        def run() -> Any:
            return torch.autograd.grad(operation(x), x, seed)[0]

        def measure() -> float:
            nonlocal last
            start = time.perf_counter()
            for _ in range(size):
                last = run() if self.has_backward else operation(x)
            return (time.perf_counter() - start) / size

        return Trial(measure, lambda: [last.detach().numpy()])

    def expected(self, size: int) -> Sequence[np.ndarray]:
        x, slope = np.linspace(0, 1, _THREADS), np.ones(_THREADS)
        for _ in range(self.launches):
            x, slope = _GAIN * np.sin(x), _GAIN * np.cos(x) * slope
        return [slope if self.has_backward else x]


WORKLOADS = [
    EagerCall(name="torch-call", description="an eager call from PyTorch", size=1000, small_size=2),
    EagerCall(
        name="torch-backward",
        description="the same, and its backward pass",
        size=500,
        small_size=2,
        has_backward=True,
    ),
    EagerCall(
        name="torch-steps",
        description="a callable of 50 launches, and its backward pass",
        size=50,
        small_size=2,
        launches=50,
        has_backward=True,
    ),
]
