"""Graphs: work that is recorded once, and then replayed natively in one call."""

import enum
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from treadle import _native, config
from treadle._arrays import array, moves
from treadle._arrays.contents import check_array
from treadle._arrays.gpu_kernels import add_terms
from treadle._arrays.memory import Memory, address_of, device_of, on_gpu
from treadle._devices import recording, streams
from treadle._devices.capturing import Capture
from treadle._devices.devices import (
    CPU,
    Device,
    DeviceLike,
    Gpu,
    get_cuda_driver_version,
    get_device,
    gpus_in_use,
    is_cuda_available,
)
from treadle._devices.streams import Stream
from treadle._kernel import Kernel
from treadle._pipeline import Program
from treadle._runtime import reach, read_only
from treadle._runtime.launchers import hold_arguments, record_program
from treadle._scopes import Scope, Undo
from treadle._trace import gpu_graphs, swaps
from treadle._trace.tape.calls import Call
from treadle._types import INT_TYPES, bool_, type_name

__all__ = [
    "CaptureMode",
    "Graph",
    "ScopedCapture",
    "capture_begin",
    "capture_end",
    "capture_if",
    "capture_launch",
    "capture_while",
    "is_conditional_graph_supported",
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
        self._nodes = _native.Graph()
        self._kept: list[object] = []
        # For each launch that writes by address: its arrays, and the read-only memory it guards.
        self._guards: list[tuple[str, list[Any], list[int]]] = []
        # For each launch that relies on what its structs do not hold: how to find that again.
        self._reaches: list[tuple[Program, Callable[[], frozenset[int]]]] = []
        self._on_gpu: gpu_graphs.GpuGraph | None = None

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph holds addresses, so it cannot be copied or pickled; capture again")

    def __repr__(self) -> str:
        if self._on_gpu:
            return f"<treadle graph on {self.device}>"
        return f"<treadle graph of {len(self._nodes)} nodes>"


class _GraphCapture(Capture):
    chooses_device = False

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = graph._nodes  # Or those of the arm or body that is being captured.

    def keep(self, owner: object) -> None:
        self.graph._kept.append(owner)

    def launch(self, kernel: Kernel, dim: object, inputs: object, outputs: object) -> None:
        call = Call(kernel, dim, inputs, outputs)
        hold_arguments(call.program, call.values)
        self.launch_program(call.program, call.extents, call.values)

    def launch_program(self, program: Program, dim: object, values: Sequence[Any]) -> None:
        if at_stake := reach.at_stake(program, config.check_races):
            find = functools.partial(reach.overlapped, program, values, at_stake, CPU)
            program = program.reaching(find())
            self.graph._reaches.append((program, find))
        if exposed := [values[k] for k in read_only.exposed_parameters(program)]:
            boundaries = read_only.boundaries(exposed)
            self.graph._guards.append((program.name, exposed, boundaries))
            if boundaries:
                with recording.replaced_by(None):
                    values = [*values, read_only.table_of(boundaries, CPU)]
                program = read_only.guarded(program)
        self.keep(values)
        record_program(program, dim, values, self.nodes)

    def add(self, target: Memory, terms: Memory) -> None:
        self.launch(add_terms, len(terms), (target, terms), ())

    def admit_tape(self) -> None:
        if self.nodes is not self.graph._nodes:
            self.host_access("a `Tape` inside `capture_if` or `capture_while`")

    def allocate(self, memory: Memory, zeroed: bool) -> None:
        if zeroed:
            self.fill(memory, np.zeros((), memory.dtype))

    def copy(self, target: Memory, source: Memory) -> None:
        if np.may_share_memory(target, source):
            between = np.empty(source.shape, source.dtype)
            self.copy(between, source)
            source = between
        self.keep((target, source))
        axes = list(zip(target.shape, target.strides, source.strides, strict=True))
        self.nodes.add_copy(address_of(target), address_of(source), target.itemsize, axes)

    def fill(self, target: Memory, values: Memory) -> None:
        self.copy(target, np.broadcast_to(values, target.shape))

    def conditional(
        self, condition: Memory, on_true: Callable[[], object], on_false: Callable[[], object]
    ) -> None:
        self.keep(condition)
        arms = self._captured(on_true), self._captured(on_false)
        self.nodes.add_branch(address_of(condition), condition.itemsize, *arms)

    def loop(self, condition: Memory, body: Callable[[], object]) -> None:
        self.keep(condition)
        self.nodes.add_loop(address_of(condition), condition.itemsize, self._captured(body))

    def include(self, graph: Graph) -> None:
        self.keep(graph)
        self.graph._guards += graph._guards
        self.graph._reaches += graph._reaches
        self.nodes.extend(graph._nodes)

    def host_access(self, what: str) -> NoReturn:
        raise RuntimeError(
            f"{what} cannot be captured in a graph: it needs Python, and a graph runs later, "
            "without it; move it outside the capture"
        )

    def _captured(self, work: Callable[[], object]) -> _native.Graph:
        if recording.current() is not None:
            self.host_access("`capture_if` or `capture_while` on a tape")
        outer, self.nodes = self.nodes, _native.Graph()
        try:
            work()
            return self.nodes
        finally:
            self.nodes = outer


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
    if queue := _stream_for(device, stream):
        recording.needs_host("`capture_begin` on a GPU")
        _refuse_tape()
        return gpu_graphs.begin(queue, external)
    graph = Graph("cpu")
    if isinstance(recording.capture(), _GraphCapture):
        raise RuntimeError("a capture is already active on this thread; call capture_end() first")
    recording.needs_host("`capture_begin`")
    _refuse_tape()
    recording.recorders[threading.get_ident()] = _GraphCapture(graph)


def capture_end(device: DeviceLike = None, stream: Stream | None = None) -> Graph:
    """End the capture, and return what it recorded."""
    capture = recording.capture()
    if (capture is None or device is not None) and (queue := _stream_for(device, stream)):
        graph = Graph(queue.device)
        graph._on_gpu = gpu_graphs.end(queue.device)
        return graph
    if not isinstance(capture, _GraphCapture):
        raise RuntimeError("no capture is active on this thread; call capture_begin() first")
    if recording.current() is not None:
        raise RuntimeError("a capture cannot end while its tape is active; leave that `with` first")
    if capture.nodes is not capture.graph._nodes:
        raise RuntimeError("a capture cannot end inside `capture_if` or `capture_while`")
    del recording.recorders[threading.get_ident()]
    return capture.graph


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
    if graph._on_gpu:
        _refuse_tape()
        recording.needs_host(f"`capture_launch` of a graph for {graph.device}")
        return graph._on_gpu.launch(streams.stream_on(graph.device, stream))
    if recording.recorders:
        _refuse_tape()
        if isinstance(capture := recording.capture(), _GraphCapture):
            return capture.include(graph)
        recording.needs_host("`capture_launch`")
    for name, exposed, guarded in graph._guards:
        if not read_only.is_within(read_only.boundaries(exposed), guarded):
            raise ValueError(
                f"kernel `{name}` writes to arrays that structs hold, and they have been given a "
                "read-only one since the capture; give them a copy of it, or capture again"
            )
    for program, find in graph._reaches:
        for position in find() - program.reach:
            raise ValueError(
                f"kernel `{program.name}` takes structs that have been given its argument "
                f"`{program.parameters[position].name}` since the capture; capture again"
            )
    graph._nodes.run()


def _stream_for(device: DeviceLike, stream: Stream | None) -> Stream | None:
    """None stands for the CPU."""
    if stream is None and get_device(device).is_cpu:
        return None
    return streams.stream_on(device, stream)


def _refuse_tape() -> None:
    if recording.current() is not None:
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
                gpu_graphs.abandon(device)
            elif before is None and isinstance(recording.recorders.get(thread), _GraphCapture):
                recording.activate(None, thread)
            self.active = False

        return undo

    def _begin(self) -> Self:
        capture_begin(self.device, self.stream, external=self.external)
        self.graph, self.active = None, True
        return self

    def _end(self, has_failed: bool) -> None:
        if not has_failed:
            self.graph = capture_end(self.device)


def capture_if(
    condition: array,
    on_true: Callable[..., object] | Graph | None = None,
    on_false: Callable[..., object] | Graph | None = None,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Do `on_true` if the first element of `condition` is not zero, and otherwise `on_false`.

    Each is a graph, or a function that is called with `kwargs`. A capture calls both functions
    once, and its graph chooses whenever it runs. Outside a capture the choice is made now.
    """
    flag = _flag(condition)
    arms = [
        (lambda: None) if work is None else _as_function(name, work, kwargs, flag)
        for name, work in (("on_true", on_true), ("on_false", on_false))
    ]
    if capture := recording.capture():
        capture.conditional(flag, *arms)
    elif condition.device.is_cpu:
        arms[0 if flag[0] else 1]()
    else:
        gpu_graphs.conditional(streams.stream_on(condition.device, stream), flag, *arms)


def capture_while(
    condition: array,
    while_body: Callable[..., object] | Graph,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Repeat `while_body` for as long as the first element of `condition` is not zero.

    The body is a graph, or a function that is called with `kwargs`. A capture calls it once, and
    its graph loops whenever it runs. Outside a capture the loop runs now.
    """
    flag = _flag(condition)
    body = _as_function("while_body", while_body, kwargs, flag)
    if capture := recording.capture():
        capture.loop(flag, body)
    elif condition.device.is_cpu:
        while flag[0]:
            body()
    else:
        gpu_graphs.loop(streams.stream_on(condition.device, stream), flag, body)


def is_conditional_graph_supported() -> bool:
    """Whether graphs may hold `capture_if` and `capture_while`. A GPU needs CUDA 12.4 for that."""
    return not is_cuda_available() or (get_cuda_driver_version() or ()) >= (12, 4)


def _flag(condition: array) -> Memory:
    check_array("condition", condition)
    if condition.dtype not in (*INT_TYPES, bool_):
        raise TypeError(
            f"`condition` must hold integers or bools, not {type_name(condition.dtype)}"
        )
    if not condition.size:
        raise ValueError("`condition` is empty; it needs one element")
    if condition.device.is_cuda:
        recording.needs_host(f"a `condition` on {condition.device}")
    elif not recording.capture() and any(gpu._capture for gpu in gpus_in_use()):
        raise RuntimeError("`condition` is on the CPU, where a GPU's graph cannot read it; move it")
    first: Memory = condition._memory[(0,) * (condition.ndim - 1)][:1]
    return first


def _as_function(
    name: str, work: object, keywords: dict[str, Any], flag: Memory
) -> Callable[[], object]:
    if isinstance(work, Graph):
        return functools.partial(capture_launch, work)
    if not callable(work) or isinstance(work, Kernel):
        raise TypeError(f"`{name}` must be a Python function or a Graph, not {work!r}")
    function = functools.partial(work, **keywords)
    if not (recording.capture() or (on_gpu(flag) and device_of(flag).is_capturing)):
        return function
    what = f"swapping arrays in `{name}`, where `copy` would serve,"
    return swaps.watched(function, lambda: moves.needs_host(flag, what))
