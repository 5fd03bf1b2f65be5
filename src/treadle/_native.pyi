"""The native runtime. `native/core/worker.h` says what compiled code must look like."""

from collections.abc import Callable, Sequence
from typing import Protocol, final

MAX_THREADS: int
LEGACY_REPORT_BYTES: int

def available_cores(root: str = "") -> int:
    """What CPU affinity and cgroup quotas allow, with /proc and /sys looked up under `root`."""

def set_num_threads(count: int) -> None: ...
def scratch_bytes() -> tuple[int, int]:
    """The scratch memory held for sums and slots now, and its peak since `release_scratch`."""

def release_scratch() -> None: ...
def set_scratch_limit(bytes: int) -> None:
    """Makes a launch that needs more scratch raise MemoryError. Negative means no limit."""

@final
class Sink:
    """Deferred atomics on `width` consecutive cells. Types are named "i8", "u8" … "f64".

    `update` is "add", "min", "max", "and", "or" or "xor"; or, for float cells that one worker
    updates in order, "ordered_add" or "settle", which rounds the pending sum into the cell.
    With a `depth`, each record holds that many float32 terms for each of its cells.
    """

    def __init__(self, cell: str, value: str, update: str, width: int, depth: int = 0) -> None: ...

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
class Step:
    """One pass of a compiled entry over a launch's threads.

    `granule` is the size of a SIMD group, and `cost` a first guess at nanoseconds for one thread.
    The last `serial_axes` launch axes run in order on one worker. Without `has_loops`, the time
    that a thread takes must not depend much on the arguments.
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
    ) -> None: ...

@final
class Site:
    """A check that raises the builtin `exception`, or a print if that is empty.

    In `text`, `{0}` stands for a value and `{thread}` for the thread. `formats` has a letter for
    each value: i, u, f (the bits of a double) or b.
    """

    def __init__(self, exception: str, text: str, formats: str) -> None: ...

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
    ) -> None: ...
    def run(self, words: bytes) -> None:
        """Runs on the launch's extents and then the parameters, all as 64-bit words."""

def register_plan(key: str, plan: Plan) -> None:
    """Lets the XLA handler find `plan`. The first one given for a key stays for good."""

def legacy_call() -> object: ...
def set_package_loader(loader: Callable[[bytes, bytes], Plan | str]) -> None:
    """`loader(package, call)` gives the plan of an exported call, or says why it cannot."""

def xla_handler() -> object: ...
def epoch() -> int: ...
def bump_epoch() -> None:
    """Retires every `Launcher`, after a change to a setting that compiled code depends on."""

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
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> Plan: ...

@final
class Graph:
    """Work to replay. The caller keeps alive the memory at every address."""

    def __init__(self) -> None: ...
    def __len__(self) -> int: ...
    def add_copy(
        self, target: int, source: int, item_bytes: int, axes: Sequence[tuple[int, int, int]]
    ) -> None:
        """Each axis is an extent, the target's stride and the source's. They must not overlap."""
    def add_branch(self, flag: int, flag_bytes: int, on_true: Graph, on_false: Graph) -> None: ...
    def add_loop(self, flag: int, flag_bytes: int, body: Graph) -> None: ...
    def extend(self, other: Graph) -> None: ...
    def run(self) -> None: ...

class Launcher:
    """Packs arguments, picks the variant that suits them, and runs its plan."""

    def __init__(
        self,
        parameters: Sequence[ArrayParameter | ValueParameter],
        watched_pairs: Sequence[tuple[int, int]],
        short_row_limit: int,
        epoch: int,
        fallback: _Fallback,
    ) -> None: ...
    def launch(self, dim: object, inputs: object, outputs: object) -> bool:
        """Returns False, having done nothing, if the epoch has passed."""
    def record(self, dim: object, arguments: object, graph: Graph) -> None: ...
