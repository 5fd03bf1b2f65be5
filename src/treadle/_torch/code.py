"""A launch's compiled code for dense arrays of known shapes, which needs only their addresses."""

import array
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from treadle import _native
from treadle._devices.devices import get_gpu
from treadle._devices.streams import Stream
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._gpu import linking
from treadle._pipeline.compiling import compiled_for_cpu, compiled_for_gpu
from treadle._runtime import sharing


class DenseCode:
    """Its methods take the address of each of the `parameters`. No written array overlaps any."""

    def __init__(
        self, launch: PureLaunch, shapes: Mapping[int, Shape], parameters: Sequence[int]
    ) -> None:
        self._program, self._settings = launch.program.on_private_buffers(), launch.settings
        self._dense, self._words = launch.dense(shapes), array.array("Q", launch.words(shapes))
        sizes = (1 + 2 * parameter.type.ndim for parameter in launch.program.parameters)
        starts = list(itertools.accumulate(sizes, initial=self._dense.rank))
        self._places = [starts[index] for index in parameters]

    def _with(self, addresses: Sequence[int]) -> bytes:
        words = self._words[:]
        for place, address in zip(self._places, addresses, strict=False):
            words[place] = address
        return words.tobytes()

    @functools.cached_property
    def _on_cpu(self) -> Callable[[bytes], None]:
        variant = self._dense.cpu_variant(self._settings)
        run = compiled_for_cpu(self._program, variant, self._settings).plan.run
        return functools.partial(sharing.run, run) if self._program.indirection else run

    def run_on_cpu(self, addresses: Sequence[int]) -> None:
        self._on_cpu(self._with(addresses))

    @functools.cached_property
    def _gpu_plan(self) -> _native.CudaPlan:
        return linking.link(
            compiled_for_gpu(self._program, self._dense.gpu_variant(), self._settings)
        )

    def run_on_gpu(self, addresses: Sequence[int], ordinal: int, stream_handle: int) -> None:
        stream, words = _stream(ordinal, stream_handle), self._with(addresses)
        needs = self._gpu_plan.needs(words)
        if needs.handles:  # Resources are built on Treadle's own streams.
            stream.device._native.synchronize()
        self._gpu_plan.run(words, stream._native)
        if needs.status:  # PyTorch's own waits would not raise a failed check.
            stream._native.synchronize()


@functools.cache
def _stream(ordinal: int, handle: int) -> Stream:
    """PyTorch never destroys its streams."""
    return Stream(get_gpu(f"cuda:{ordinal}"), cuda_stream=handle)
