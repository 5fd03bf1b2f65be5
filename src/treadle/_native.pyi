"""The native runtime. `native/core/worker.h` says what compiled code must look like."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, final

_T = TypeVar("_T")

MAX_THREADS: int
# The addresses of the functions of `native/core/races.h`.
REALLOC: int
FREE: int
NOTE_ACCESS: int
FORGET_ACCESSES: int
LEGACY_REPORT_BYTES: int

class UntypedBuffer:
    """A base for ctypes arrays, whose buffers then give bytes but no type."""

def available_cores(root: str = "") -> int:
    """What CPU affinity and cgroup quotas allow, with /proc and /sys looked up under `root`."""

def set_num_threads(count: int) -> None: ...
def scratch_bytes() -> tuple[int, int]:
    """The scratch memory held for sums and slots now, and its peak since `release_scratch`."""

def release_scratch() -> None: ...
def set_scratch_limit(bytes: int) -> None:
    """Makes a launch that needs more scratch raise MemoryError. Negative means no limit."""

def count_profiles(open: dict[int, list[tuple[str, float]]], /) -> None: ...
def addresses_of(array: object) -> tuple[int, int, int]:
    """Of its first element, its lowest byte, and one past its highest."""

def is_stack_short() -> bool: ...
def call_on_large_stack(function: Callable[[], _T]) -> _T: ...
def launch_totals() -> list[tuple[str, int, int, int]]:
    """Each kernel's name, GPU (or -1), launches and nanoseconds, over all profiles so far."""

@final
class Sink:
    """Deferred atomics on `width` consecutive cells. Types are named "i8", "u8" … "f64".

    `update` is "add", "min", "max", "and", "or" or "xor"; or, for float cells that one worker
    updates in order, "ordered_add" or "settle", which rounds the pending sum into the cell.
    With a `depth`, each record holds that many float32 terms for each of its cells.
    With a `word`, all cells are in the array whose descriptor starts there, and get a window.
    """

    def __init__(
        self,
        cell: str,
        value: str,
        update: str,
        width: int,
        depth: int = 0,
        word: int = -1,
        ndim: int = 0,
        element_size: int = 0,
    ) -> None: ...

@final
class Counter:
    """An array of wrapping integers of `cell_size` bytes, whose descriptor starts at `word`."""

    def __init__(self, word: int, ndim: int, element_size: int, cell_size: int) -> None: ...

@final
class Slots:
    """Lets a step that is serial only because it reserves slots run on many workers.

    `count_entry` adds to the counters what the step's entry would, and has no other effect.
    """

    def __init__(self, count_entry: int, counters: Sequence[Counter]) -> None: ...

@final
class Tails:
    """Lets a step whose axes are all serial run its `heads` on many workers: core/tails.h."""

    def __init__(self, heads: int, lanes: int, entry: int, width: int) -> None: ...

@final
class Step:
    """One pass of a compiled entry over a launch's threads.

    `granule` is the size of a SIMD group, and `cost` a first guess at nanoseconds for one thread.
    The last `serial_axes` launch axes run in order on one worker. Without `has_loops`, the time
    that a thread takes must not depend much on the arguments. With `list_keys`, all axes run
    in order unless the keys that it lists are distinct. With `tails` of one lane, `entry` may be 0.
    """

    def __init__(
        self,
        entry: int,
        granule: int,
        cost: float,
        serial_axes: int,
        sinks: Sequence[Sink],
        has_loops: bool = True,
        slots: Slots | None = None,
        axes: Sequence[int] = (),
        rows: int = 1,
        list_keys: int = 0,
        tails: Tails | None = None,
    ) -> None: ...

@final
class Site:
    """A check that raises the builtin `exception`, or a print if that is empty.

    In `text`, `{0}` stands for a value and `{thread}` for the thread. `formats` has a letter for
    each value: i, u, f (the bits of a double) or b.
    """

    def __init__(self, exception: str, text: str, formats: str) -> None: ...

@final
class Reordering:
    """Steps with extents of their own, which a compiled planner may choose instead of a plan's."""

    def __init__(
        self, planner: int, facts: int, steps: Sequence[Step], fillable: Sequence[int]
    ) -> None: ...

@final
class Plan:
    def __init__(
        self,
        name: str,
        rank: int,
        batch_axes: int,
        steps: Sequence[Step],
        sites: Sequence[Site],
        keep_alive: object,
        first_thread: Sequence[int] = (),
        reordering: Reordering | None = None,
    ) -> None: ...
    def run(self, words: bytes) -> None:
        """Runs on the launch's extents and then the parameters, all as 64-bit words."""

def register_plan(key: str, plan: Plan | CudaPlan) -> None:
    """Lets the XLA handler find `plan`. The first one given for a key stays for good."""

def register_call(call: bytes, plan: Plan | CudaPlan) -> None:
    """The same for a call that has a package, which the handler then need not load."""

def legacy_call() -> object: ...
def set_package_loader(loader: Callable[[bytes, bytes], Plan | CudaPlan | str]) -> None:
    """`loader(package, call)` gives the plan of an exported call, or says why it cannot."""

def xla_handler() -> object: ...
def cuda_xla_handler(traceable: bool) -> object: ...
def cuda_xla_initializer() -> object: ...
def cuda_legacy_call() -> object: ...

@final
class ArrayParameter:
    def __init__(
        self,
        type: object,
        axes: int,
        written: bool,
        numpy_dtype: object,
        element_shape: Sequence[int],
    ) -> None: ...

@final
class ValueParameter:
    """`storage` names a component's type as for `Sink`, or is "bool"."""

    def __init__(
        self, type: type, scalar_type: type, numpy_type: type, storage: str, components: int
    ) -> None: ...

class _Fallback(Protocol):
    def extents(self, dim: object) -> tuple[int, ...]: ...
    def arguments(self, inputs: object, outputs: object) -> list[object]: ...
    def convert(self, index: int, argument: object) -> object: ...
    def plan(
        self,
        rank: int,
        short_rows: bool,
        lone: bool,
        large: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> Plan: ...

@final
class Graph:
    """Work to replay. The caller keeps alive the memory at every address.

    An address is a base and an offset. The base is -1, or one of the words that a call gives.
    """

    def __init__(self) -> None: ...
    def add_launch(
        self, plan: Plan | CudaPlan, words: bytes, relocations: Sequence[tuple[int, int]]
    ) -> None:
        """Each relocation is the position of a word, and the base to add to it."""
    def add_copy(
        self,
        target: tuple[int, int],
        source: tuple[int, int],
        item_bytes: int,
        axes: Sequence[tuple[int, int, int]],
    ) -> None:
        """Each axis is an extent, the target's stride and the source's. They must not overlap."""
    def add_clear(self, target: tuple[int, int], bytes: int) -> None: ...
    def add_branch(
        self, flag: tuple[int, int], flag_bytes: int, on_true: Graph, on_false: Graph
    ) -> None: ...
    def add_loop(self, flag: tuple[int, int], flag_bytes: int, body: Graph) -> None: ...
    written: list[tuple[int, int]]
    def as_plan(self, name: str, for_gpu: bool) -> Plan:
        """For XLA's handlers alone. On a GPU, every copy must be dense."""
    def run(self) -> None: ...
    def run_at(self, bases: Sequence[int]) -> None:
        """For a graph whose addresses have bases. There must be one for each."""

def copy_bytes(target: int, source: int, size: int, /) -> None:
    """Between addresses, on all cores. The two must not overlap."""

def are_same_bytes(first: int, second: int, size: int, /) -> bool: ...
def set_loans(
    ranges: Sequence[tuple[int, int]], wait: Callable[[Sequence[tuple[int, int]]], object]
) -> None:
    """Before a launch or a graph writes in a range, it calls `wait` with all that it writes."""

def settle_loans(written: Sequence[tuple[int, int]]) -> None: ...

class Launcher:
    """Packs arguments, picks the variant that suits them, and runs its plan."""

    def __init__(
        self,
        parameters: Sequence[ArrayParameter | ValueParameter],
        watched_pairs: Sequence[tuple[int, int]],
        short_row_limit: int,
        large_launch: int,
        fallback: _Fallback,
    ) -> None: ...
    def launch(self, dim: object, inputs: object, outputs: object) -> None: ...
    def prepare(self, dim: object, arguments: object) -> tuple[Plan, bytes]: ...

# CUDA. Nothing touches the driver before one of these is called. What fails raises RuntimeError, or
# MemoryError for want of memory. Whatever waits for a device then writes what its kernels have
# printed, and raises its first failed check.

def cuda_driver_version() -> int:
    """12040 for CUDA 12.4. Raises, saying why, if there is no driver that can be used."""

def cuda_device_count() -> int:
    """Raises as `cuda_driver_version` does."""

def cuda_device(ordinal: int) -> CudaDevice: ...

@final
class CudaDevice:
    """Its attributes need no context. Using a device older than sm_75 raises."""

    ordinal: int
    name: str
    arch: int
    sm_count: int
    total_memory: int
    pci_bus_id: str
    def context(self) -> int: ...
    def free_memory(self) -> int: ...
    def synchronize(self) -> None:
        """Waits for every `CudaStream` of the device, and so for the legacy default stream too."""
    def try_to_drain_context(self) -> bool:
        """Waits for every library's work, unless a `CudaStream` is being captured. It breaks the
        capture of any other stream."""
    def owner_of(self, address: int) -> int | None:
        """The ordinal of a device, -1 for pinned memory, or None for pageable memory."""
    def handle_table(self) -> int:
        """The address of the device's copy of `_ir.handle_table`, which starts as zeros."""

@final
class CudaMemory:
    """Freed when dropped, after all the work that any `CudaStream` has been given so far."""

    address: int

def cuda_pinned(device: CudaDevice, bytes: int) -> CudaMemory:
    """Page-locked host memory, for copies to and from any device."""

@final
class CudaEvent:
    def __init__(self, device: CudaDevice, timing: bool = False) -> None: ...
    handle: int
    def is_complete(self) -> bool: ...
    def synchronize(self) -> None: ...
    def record_after_all_streams(self) -> None:
        """It leaves out those that are being captured."""
    def milliseconds_since(self, start: CudaEvent) -> float: ...

@final
class CudaStream:
    """A new stream, which is ordered with CUDA's legacy default stream, or another library's.

    A foreign `handle` (0 is the legacy default stream) must stay valid while `owner` lives.
    """

    def __init__(
        self, device: CudaDevice, priority: int = 0, handle: int | None = None, owner: object = None
    ) -> None: ...
    handle: int
    def allocate(self, bytes: int) -> CudaMemory:
        """Aligned to 256 bytes. During a capture it is made at once, and the graph shares it."""
    def copy(self, target: int, source: int, bytes: int) -> None:
        """Within the device, or to or from the host. Only pinned memory is used after the return,
        except in a capture."""
    def copy_between(
        self,
        target: int,
        target_device: CudaDevice,
        source: int,
        source_device: CudaDevice,
        bytes: int,
    ) -> None: ...
    def memset(self, target: int, byte: int, bytes: int) -> None: ...
    def record(self, event: CudaEvent) -> None: ...
    def wait(self, event: CudaEvent) -> None: ...
    def is_complete(self) -> bool: ...
    def synchronize(self) -> None: ...
    def is_capturing(self) -> bool:
        """Also true of a capture that another library began."""
    def begin_capture(self) -> None: ...
    def end_capture(self) -> CudaGraph:
        """The capture is over even if this raises. The caller keeps alive what the graph names."""
    def capture_if(
        self, flag: int, flag_bytes: int, on_true: _Body | None, on_false: _Body | None
    ) -> None:
        """Calls each body once, and captures what it gives this stream. The flag is read once."""
    def capture_while(self, flag: int, flag_bytes: int, body: _Body) -> None:
        """The loop also ends once a check has failed."""
    def launch_graph(self, graph: CudaGraph) -> None:
        """During a capture this raises: capture the graph's work again instead."""

class _Body(Protocol):
    def __call__(self) -> object: ...

@final
class CudaGraph: ...

@final
class CudaPlan:
    """Made by `treadle._gpu.linking.link`. One plan serves every device."""

    def __init__(
        self,
        name: str,
        rank: int,
        batch_axes: int,
        first_thread: Sequence[int],
        sites: Sequence[Site],
        ptx: bytes,
        arguments: int,
        words: Sequence[tuple[str, int, int]],
        scratch: int,
        steps: Sequence[tuple[str, int, int, Sequence[int]]],
        handles: bool,
    ) -> None:
        """A step is an entry, blocks, threads and parameters; or "", bytes, 0 and [address]."""
    def run(self, words: bytes, stream: CudaStream) -> None:
        """Enqueues a launch, on the same words as `Plan.run`."""
    def needs(self, words: bytes) -> CudaNeeds:
        """The addresses among the words do not matter."""
    def load(self, device: CudaDevice) -> None:
        """Has the driver compile the code now, and not at the first launch."""

@final
class CudaNeeds:
    """What a call from XLA must be given."""

    status: int  # Bytes, and so 0 if nothing can fail or print.
    workspace: int  # Bytes.
    handles: bool  # Whether it looks in the table of ids.
    enqueues: bool

def cuda_needs(graph: Graph) -> CudaNeeds: ...

class _CudaFallback(Protocol):
    def extents(self, dim: object) -> tuple[int, ...]: ...
    def arguments(self, inputs: object, outputs: object) -> list[object]: ...
    def convert(self, index: int, argument: object, ordinal: int) -> object: ...
    def plan(
        self,
        rank: int,
        short_rows: bool,
        lone: bool,
        large: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> CudaPlan: ...

@final
class CudaLauncher:
    """A `Launcher` for every GPU.

    It takes an array only if its `_cuda_ordinal` is the stream's device, and reads its words from
    `_cuda_descriptor`. An array on a GPU has None for `_descriptor`, so a `Launcher` hands it to
    its fallback; on the host it has no `_cuda_ordinal`, or None.
    """

    def __init__(
        self,
        parameters: Sequence[ArrayParameter | ValueParameter],
        watched_pairs: Sequence[tuple[int, int]],
        fallback: _CudaFallback,
    ) -> None: ...
    def launch(self, dim: object, inputs: object, outputs: object, stream: CudaStream) -> None:
        """Enqueues the launch, or captures it."""
    def prepare(self, dim: object, arguments: object) -> tuple[CudaPlan, bytes]:
        """For arrays on the first GPU."""
