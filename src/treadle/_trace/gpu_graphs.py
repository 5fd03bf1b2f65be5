"""Graphs on a GPU, which the driver captures from a stream."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from treadle import _native
from treadle._arrays import moves
from treadle._devices import recording, streams
from treadle._devices.devices import Gpu
from treadle._devices.streams import Stream, StreamCapture, Work

_Body = Callable[[], object]


class GpuGraph:
    """`compiled` is None if another library holds the graph. `work` keeps its memory alive."""

    def __init__(self, compiled: _native.CudaGraph | None, work: Sequence[Work]) -> None:
        self._compiled, self._work = compiled, work

    def launch(self, stream: Stream) -> None:
        if self._compiled is None or stream.is_capturing:
            # The order in which the work was given also suits any streams that it was spread over.
            stream._submit(lambda queue: _repeat(self._work, queue))
        else:
            stream._native.launch_graph(self._compiled)


def _repeat(work: Sequence[Work], queue: _native.CudaStream) -> None:
    for step in work:
        step(queue)


def begin(stream: Stream, is_external: bool) -> None:
    gpu = stream.device
    if gpu._capture is not None:
        raise RuntimeError(f"a capture is already active on {gpu}; call capture_end() first")
    if stream.is_capturing != bool(is_external):
        raise RuntimeError(
            "`external` is True, but nobody is capturing the stream; begin that capture first"
            if is_external
            else "another library is capturing the stream; pass external=True"
        )
    if not is_external:
        stream._native.begin_capture()
    gpu._capture = StreamCapture(stream, is_external)


def end(gpu: Gpu) -> GpuGraph:
    if (capture := gpu._capture) is None:
        raise RuntimeError(f"no capture is active on {gpu}; call capture_begin() first")
    if recording.current() is not None:
        raise RuntimeError("a capture cannot end while its tape is active; leave that `with` first")
    if capture.depth:
        raise RuntimeError("a capture cannot end inside `capture_if` or `capture_while`")
    if capture.is_external:
        gpu._capture = None
        return GpuGraph(None, capture.work)
    try:
        compiled = capture.stream._native.end_capture()
    finally:
        gpu._capture = None
    gpu._catch_up()
    return GpuGraph(compiled, capture.work)


def abandon(gpu: Gpu) -> None:
    """After an exception, which matters more than the driver's complaint about what is left."""
    with contextlib.suppress(RuntimeError):
        end(gpu)


def conditional(stream: Stream, flag: Any, on_true: _Body, on_false: _Body) -> None:
    if (capture := _capture_of(stream)) is None:
        with streams.using(stream):
            (on_true if moves.on_host(flag, "`capture_if`")[0] else on_false)()
        return

    def add(queue: _native.CudaStream, *arms: _Body) -> None:
        queue.capture_if(flag.address, flag.itemsize, *arms)

    _add_node(capture, stream, add, on_true, on_false)


def loop(stream: Stream, flag: Any, body: _Body) -> None:
    if (capture := _capture_of(stream)) is None:
        with streams.using(stream):
            while moves.on_host(flag, "`capture_while`")[0]:
                body()
        return

    def add(queue: _native.CudaStream, repeated: _Body) -> None:
        queue.capture_while(flag.address, flag.itemsize, repeated)

    _add_node(capture, stream, add, body)


def _capture_of(stream: Stream) -> StreamCapture | None:
    capture = stream._capture()
    if capture and recording.current() is not None:
        raise RuntimeError("`capture_if` or `capture_while` on a tape cannot be captured")
    return capture


def _add_node(
    capture: StreamCapture, stream: Stream, add: Callable[..., None], *bodies: _Body
) -> None:
    """The bodies are called once. To repeat the node is to repeat the work that they gave."""
    outer, taken = capture.work, [list[Work]() for _ in bodies]

    def take(body: _Body, work: list[Work]) -> None:
        capture.work, capture.depth = work, capture.depth + 1
        try:
            with streams.using(stream):
                body()
        finally:
            capture.work, capture.depth = outer, capture.depth - 1

    def repeat(queue: _native.CudaStream) -> None:
        add(queue, *[functools.partial(_repeat, work, queue) for work in taken])

    outer.append(repeat)  # First, so that a body that raises leaves its memory held.
    pairs = zip(bodies, taken, strict=True)
    add(stream._native, *[functools.partial(take, *pair) for pair in pairs])
