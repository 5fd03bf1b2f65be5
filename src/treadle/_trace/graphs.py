"""Graphs: work that is recorded once, and then replayed natively in one call."""

import contextlib
import enum
import functools
import threading
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from treadle._arrays import gpu_moves, holdings
from treadle._arrays.memory import Memory, address_of, bounds
from treadle._devices import loans, recording, streams
from treadle._devices.devices import Device, DeviceLike, Gpu, get_device
from treadle._devices.recording import Body
from treadle._devices.streams import Stream
from treadle._pipeline.program import INDIRECT
from treadle._runtime import read_only, sharing
from treadle._runtime.assumptions import Assumptions, assumptions_of
from treadle._runtime.calls import Call
from treadle._runtime.resources import Borrowings, Resource
from treadle._scopes import Scope, Undo
from treadle._trace import native
from treadle._trace.addresses import view_of
from treadle._trace.interpreter import bound_memory, interpret
from treadle._trace.nodes import Branch, Launch, Loop, Step, buffers_in, rewritten, walk, written_in
from treadle._trace.recorder import Recorder
from treadle._trace.verifier import inspected

__all__ = [
    "CaptureMode",
    "Graph",
    "ScopedCapture",
    "capture_begin",
    "capture_end",
    "capture_launch",
]


class CaptureMode(enum.IntEnum):
    """How strictly CUDA polices a capture. Treadle does that itself, so this has no effect."""

    GLOBAL = 0
    THREAD_LOCAL = 1
    RELAXED = 2


class Graph:
    """Captured work, as `capture_end` returns it. It keeps its arrays and its code alive."""

    def __init__(self, device: DeviceLike = None, capture_id: int = 0) -> None:
        self.device = get_device(device)
        self._steps: list[Step] = []
        self._kept: list[object] = []
        # For each launch that follows addresses.
        self._assumed: list[tuple[Call, Assumptions]] = []
        self._checked_at: tuple[int, int] | None = None
        self._resources: list[Resource] = []  # Those that it builds.
        self._borrowings: list[Borrowings] = []  # Of those that it takes as arguments.
        self._compiled: Any = None
        self._is_imaginary = False

    def _lower(self) -> None:
        """For the CPU. The driver has made a GPU's graph as it was recorded."""
        if self._is_imaginary:
            raise RuntimeError(
                "this graph was captured on the arrays of a function that was being traced for "
                "JAX, which hold no values; capture it again"
            )

        assumed = iter(self._assumed)

        def specialised(step: Step) -> list[Step]:
            if type(step) is not Launch or not step.program.indirection:
                return [step]
            program, extra = next(assumed)[1].applied(step.device)
            arguments = [*step.arguments, *[view_of(each._memory) for each in extra]]
            return [Launch(program, step.extents, arguments, step.device, step.settings)]

        layout = native.laid_out(rewritten(self._steps, specialised), (), pools_values=False)
        workspace = np.empty(layout.workspace.size, np.uint8)
        for buffer, memory in (
            (layout.workspace, workspace),
            (layout.pool, np.frombuffer(layout.constants, np.uint8)),
        ):
            buffer.address, buffer.owner = address_of(memory), memory
        self._kept.append(layout.steps)
        self._compiled = native.linked(layout.steps, {})
        self._compiled.written = self._written

    def _before_replay(self) -> None:
        # The arguments are fixed, so only what they can reach may have changed.
        if (versions := (holdings.version(), sharing.version())) != self._checked_at:
            for call, then in self._assumed:
                _check_assumptions(call, then)
            self._checked_at = versions
        for each in self._borrowings:
            each.check()
        if loans.active and (self._resources or self.device.is_cuda):  # Otherwise the runner does.
            loans.settle(self._written)
        for resource in self._resources:
            resource._entry.advance_clock()

    @functools.cached_property
    def _written(self) -> list[tuple[int, int]]:
        programs = [x.program for x in walk(self._steps) if type(x) is Launch]
        if any(x.indirection and INDIRECT in x.all_written for x in programs):
            return [(0, 2**64 - 1)]
        records = [bounds(resource._entry.on_host) for resource in self._resources]
        return [*records, *[bounds(bound_memory(x.whole())) for x in written_in(self._steps)]]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph holds addresses, so it cannot be copied or pickled; capture again")

    def __repr__(self) -> str:
        return f"<treadle graph of {len(self._steps)} steps on {self.device}>"


def _check_assumptions(call: Call, then: Assumptions) -> None:
    program = call.program
    now = assumptions_of(program, call.values, call.settings, call.device)
    if not read_only.is_within(now.read_only, then.read_only):
        raise ValueError(
            f"kernel `{program.name}` writes to arrays that structs hold, and they have been given "
            "a read-only one since the capture; give them a copy of it, or capture again"
        )
    for position in now.program.reach - then.program.reach:
        raise ValueError(
            f"kernel `{program.name}` takes structs that have been given its argument "
            f"`{program.parameters[position].name}` since the capture; capture again"
        )


class _GraphRecorder(Recorder):
    def __init__(self, graph: Graph, outer: Any = None) -> None:
        super().__init__(outer)
        self.graph = graph

    def launch(self, call: Call) -> None:
        if call.program.indirection:
            assumed = assumptions_of(call.program, call.values, call.settings, call.device)
            self.graph._assumed.append((call, assumed))
        super().launch(call)

    def host_access(self, what: str) -> NoReturn:
        raise RuntimeError(
            f"{what} cannot be captured in a graph: it needs Python, and a graph runs later, "
            "without it; move it outside the capture"
        )

    def check_may_end(self) -> None:
        if recording.tape() is not None:
            raise RuntimeError(
                "a capture cannot end while its tape is active; leave that `with` first"
            )
        if self.depth:
            raise RuntimeError("a capture cannot end inside `capture_if` or `capture_while`")

    def finished(self) -> Graph:
        graph = self.graph
        graph._steps, graph._kept = inspected("a capture", self.trace()), self.kept
        graph._resources = list({id(x): x for x in self.kept if isinstance(x, Resource)}.values())
        graph._borrowings = [x for x in self.kept if isinstance(x, Borrowings)]
        return graph


class _StreamRecorder(_GraphRecorder):
    """Also queues each step on the stream, so that the driver captures it beside whatever other
    streams and other libraries give it."""

    def __init__(self, stream: Stream, is_external: bool) -> None:
        super().__init__(Graph(stream.device))
        self.stream, self.is_external = stream, is_external

    def _unrecorded(self, work: Body) -> None:
        """The work's own temporaries are kept, but are no steps."""
        self.kept.append(self.nested(work))

    def launch(self, call: Call) -> None:
        self._unrecorded(call.run)
        super().launch(call)

    def copy(self, target: Memory, source: Memory) -> None:
        self._unrecorded(lambda: gpu_moves.copy(target, source))
        super().copy(target, source)

    def fill(self, target: Memory, values: Memory) -> None:
        self._unrecorded(lambda: gpu_moves.fill(target, values))
        super().fill(target, values)

    def branch(self, condition: Memory, on_true: Body, on_false: Body) -> None:
        arms = self._node(
            self.stream.device.stream._native.capture_if, condition, on_true, on_false
        )
        self.emit(Branch(self.view(condition), *arms))

    def loop(self, condition: Memory, body: Body) -> None:
        (steps,) = self._node(self.stream.device.stream._native.capture_while, condition, body)
        self.emit(Loop(self.view(condition), steps))

    def _node(self, add: Callable[..., None], flag: Memory, *bodies: Body) -> list[list[Step]]:
        blocks: list[list[Step]] = [[] for _ in bodies]

        def take(position: int) -> None:
            blocks[position] = self.nested(bodies[position])

        add(
            address_of(flag),
            flag.itemsize,
            *[functools.partial(take, k) for k in range(len(bodies))],
        )
        return blocks


def capture_begin(
    device: DeviceLike = None,
    stream: Stream | None = None,
    force_module_load: bool | None = None,
    external: bool = False,
    apic: bool = False,
    capture_mode: CaptureMode = CaptureMode.THREAD_LOCAL,
) -> None:
    """Record launches, copies and fills, instead of running them.

    On the CPU it takes this thread's work. On a GPU it takes that of `stream`, by default the
    current one, and of any stream that waits for it. With `external`, another library has begun
    the stream's capture, and will end it. The other arguments have no effect.
    """
    _refuse_tape()
    if queue := _stream_for(device, stream):
        recording.needs_host("`capture_begin` on a GPU")
        return _begin_on_gpu(queue, external)
    if isinstance(outer := recording.capture(), _GraphRecorder):
        raise RuntimeError("a capture is already active on this thread; call capture_end() first")
    recording.activate(_GraphRecorder(Graph("cpu"), outer), threading.get_ident())


def _begin_on_gpu(stream: Stream, is_external: bool) -> None:
    gpu = stream.device
    if gpu._capture is not None:
        raise RuntimeError(f"a capture is already active on {gpu}; call capture_end() first")
    if stream.is_capturing != bool(is_external):
        raise RuntimeError(
            "`external` is True, but nobody is capturing the stream; begin that capture first"
            if is_external
            else "another library is capturing the stream; pass external=True"
        )
    recorder = _StreamRecorder(stream, is_external)
    if not is_external:
        stream._native.begin_capture()
    gpu._capture = recorder


def capture_end(device: DeviceLike = None, stream: Stream | None = None) -> Graph:
    """End the capture, and return what it recorded."""
    recorder = recording.capture()
    if (recorder is None or device is not None) and (queue := _stream_for(device, stream)):
        return _end_on_gpu(queue.device)
    if not isinstance(recorder, _GraphRecorder):
        raise RuntimeError("no capture is active on this thread; call capture_begin() first")
    recorder.check_may_end()
    recording.activate(outer := recorder.outer, threading.get_ident())
    graph = recorder.finished()
    if outer is None:
        graph._lower()
    else:
        buffers = {buffer for step in graph._steps for buffer in buffers_in(step)}
        graph._is_imaginary = any(outer.is_imaginary(bound_memory(x.whole())) for x in buffers)
    return graph


def _end_on_gpu(gpu: Gpu) -> Graph:
    if not isinstance(recorder := gpu._capture, _StreamRecorder):
        raise RuntimeError(f"no capture is active on {gpu}; call capture_begin() first")
    recorder.check_may_end()
    try:
        if not recorder.is_external:
            recorder.graph._compiled = recorder.stream._native.end_capture()
    finally:
        gpu._capture = None
    if not recorder.is_external:
        gpu._catch_up()
    return recorder.finished()


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Run a graph. In a capture, add it to the new graph.

    On the CPU it has finished on return: a failed check raises its exception from here, and the
    rest of the graph does not run. On a GPU it is queued, like a launch.
    """
    if not isinstance(graph, Graph):
        raise TypeError(
            f"`graph` must be a Graph, not {graph!r}; pass the result of capture_end(), or the "
            "`graph` of a ScopedCapture that has ended"
        )
    if graph.device.is_cuda:
        return _launch_on_gpu(graph, streams.stream_on(graph.device, stream))
    if recording.recorders:
        _refuse_tape()
        if capture := recording.capture():
            return _include(graph, capture)
    if graph._compiled is None:
        graph._lower()
    if graph._assumed or graph._resources or graph._borrowings:
        graph._before_replay()
        sharing.run(graph._compiled.run)
    else:
        graph._compiled.run()


def _launch_on_gpu(graph: Graph, stream: Stream) -> None:
    _refuse_tape()
    recording.needs_host(f"`capture_launch` of a graph for {graph.device}")
    with streams.using(stream):
        if capture := stream.device._taker():
            return _include(graph, capture)
        graph._before_replay()
        if graph._compiled is None or stream.is_capturing:
            # The order in which the work was given also suits any streams that it was spread over.
            interpret(graph._steps)
        else:
            stream._native.launch_graph(graph._compiled)


def _include(graph: Graph, capture: recording.Capture) -> None:
    for owner in graph._kept:
        capture.keep(owner)
    interpret(graph._steps)


def _stream_for(device: DeviceLike, stream: Stream | None) -> Stream | None:
    """None stands for the CPU."""
    if stream is None and get_device(device).is_cpu:
        return None
    return streams.stream_on(device, stream)


def _refuse_tape() -> None:
    if recording.tape() is not None:
        raise RuntimeError("a tape cannot differentiate a graph; begin the tape inside the capture")


class ScopedCapture(Scope["ScopedCapture"]):
    """`capture_begin` and `capture_end` as a `with` block, which leaves the result in `graph`.

    If the block raises, the capture ends and `graph` is None.
    """

    def __init__(
        self,
        device: DeviceLike = None,
        stream: Stream | None = None,
        force_module_load: bool | None = None,
        external: bool = False,
        apic: bool = False,
        capture_mode: CaptureMode = CaptureMode.THREAD_LOCAL,
    ) -> None:
        self.device: Device = (
            get_device(device) if stream is None else streams.stream_on(device, stream).device
        )
        self.stream, self.external = stream, external
        # None until the block ends, which a type checker should not make its users test.
        self.graph: Graph | Any = None
        self.active = False

    def _undoing(self) -> Undo:
        device, thread = self.device, threading.get_ident()
        before = device._capture if isinstance(device, Gpu) else recording.recorders.get(thread)

        def undo() -> None:
            # A capture that was active before is another's, and has made this one refuse to begin.
            if before is None and isinstance(device, Gpu):
                # The exception matters more than the driver's complaint about what is left.
                with contextlib.suppress(RuntimeError):
                    _end_on_gpu(device)
            elif not isinstance(device, Gpu) and not isinstance(before, _GraphRecorder):
                if isinstance(recording.recorders.get(thread), _GraphRecorder):
                    recording.activate(before, thread)
            self.active = False

        return undo

    def _begin(self) -> Self:
        capture_begin(self.device, self.stream, external=self.external)
        self.graph, self.active = None, True
        return self

    def _end(self, has_failed: bool) -> None:
        if not has_failed:
            self.graph = capture_end(self.device)
