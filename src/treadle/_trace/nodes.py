"""The whole trace IR: buffers, views of them, and steps that name the views they read and write."""

from __future__ import annotations

import dataclasses
import enum
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treadle._arrays.constructor import AnyArray
from treadle._arrays.layout import is_packed, packed_strides
from treadle._arrays.memory import (
    Memory,
    Shape,
    at_address,
    byte_range,
    may_overlap,
    repeats_cells,
)
from treadle._devices.devices import CPU, Device
from treadle._pipeline import Program
from treadle._settings import Settings

BYTE = np.dtype(np.uint8)
_SOME_ADDRESS = 1 << 32


@dataclass(eq=False, slots=True)
class Buffer:
    """Bytes that no other buffer of the trace shares. `shape` and `dtype` are their usual reading.

    A *bound* buffer is memory that exists, at `address`. Any other is an argument of the trace, or
    gets its memory from an `Allocate`.
    """

    shape: Shape
    dtype: np.dtype[Any]
    device: Device = CPU
    address: int | None = None
    owner: object = None  # Keeps the memory alive.

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def whole(self) -> View:
        return View(
            self, 0, self.shape, packed_strides(self.shape, self.dtype.itemsize), self.dtype
        )


@dataclass(eq=False, slots=True)
class View:
    """Numbers or structs in a buffer, as NumPy would describe them: distances count bytes.

    One that was recorded also has its `memory`. It may have the user's `array` too, for the sake of
    its `grad`, and then `select` takes either one's memory to the part that is meant.
    """

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    memory: Memory | None = None
    array: AnyArray | None = None
    select: Callable[[Memory], Memory] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def place(self) -> tuple[Any, ...]:
        """Equal for views of the same cells."""
        return self.buffer, self.offset, self.shape, self.strides, self.dtype.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The offset of its lowest byte, and one past that of its highest."""
        low, high = byte_range(self.shape, self.strides, self.dtype.itemsize)
        return self.offset + low, self.offset + high

    @property
    def is_packed(self) -> bool:
        return is_packed(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_whole(self) -> bool:
        return self.size * self.dtype.itemsize == self.buffer.size and self.is_packed

    @property
    def repeats_cells(self) -> bool:
        return repeats_cells(self.shape, self.strides, self.dtype.itemsize)

    def moved(self, buffer: Buffer, distance: int = 0) -> View:
        """The same layout in other memory."""
        return View(buffer, self.offset + distance, self.shape, self.strides, self.dtype)

    def overlaps(self, other: View) -> bool:
        """It may say yes wrongly, where that would take too long to decide."""
        starts = self.buffer.address, other.buffer.address
        if self.buffer is other.buffer:
            starts = _SOME_ADDRESS, _SOME_ADDRESS
        if starts[0] is None or starts[1] is None or not (self.size and other.size):
            return False
        (low, high), (first, last), apart = self.span, other.span, starts[1] - starts[0]
        if high <= first + apart or last + apart <= low:
            return False
        return may_overlap(self._at(starts[0]), other._at(starts[1]))

    def _at(self, start: int) -> Memory:
        return at_address(start + self.offset, self.shape, self.dtype, self.strides, None)


@dataclass(eq=False, slots=True)
class Allocate:
    """Starts a buffer's life. Unless it is `zeroed`, the contents do not matter."""

    buffer: Buffer
    zeroed: bool


@dataclass(eq=False, slots=True)
class Fill:
    """`values` are constants of the target's item size, which broadcast to it."""

    target: View
    values: Memory


@dataclass(eq=False, slots=True)
class Copy:
    """The views have one shape and item size, and may overlap."""

    target: View
    source: View


class Save(Copy):
    """A copy of what is about to be changed for a while."""

    __slots__ = ()


class Restore(Copy):
    """Puts back a `Save`. It is done even if a step in between fails."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Rewind:
    """Does nothing, but a backward pass that gets here copies `earlier` back to `target`."""

    target: View
    earlier: View


class Derivative(enum.Enum):
    SAVED = "saved"  # What the launch overwrites has been saved.
    REPLAYED = "replayed"  # It has not, so functions run their `func_replay` forms.
    DISABLED = "disabled"  # It is skipped, with a warning.


@dataclass(eq=False, slots=True)
class Launch:
    """An argument is a view, a constant, or None for an array that is absent or unused. A view for
    a by-value parameter holds a scalar that an earlier step computes."""

    program: Program
    extents: Shape
    arguments: Sequence[Any]
    device: Device
    settings: Settings
    derivative: Derivative = Derivative.SAVED
    views: dict[int, View] = dataclasses.field(init=False)  # By position, those that have elements.

    def __post_init__(self) -> None:
        pairs = enumerate(self.arguments)
        self.views = {k: x for k, x in pairs if type(x) is View and 0 not in x.shape}


@dataclass(eq=False, slots=True)
class Branch:
    """The `condition` is one integer."""

    condition: View
    on_true: list[Step]
    on_false: list[Step]


@dataclass(eq=False, slots=True)
class Loop:
    """Repeats the body for as long as `condition`, which is read first, is not zero."""

    condition: View
    body: list[Step]


@dataclass(eq=False, slots=True)
class Custom:
    """Runs the body, whose forward derivative is the `rule`. That would run after the body.

    There is one of `tangents` for each source and then each target, and each starts as zeros. The
    rule writes only those and its own temporaries. The body allocates nothing that outlives it.
    """

    body: list[Step]
    rule: list[Step]
    sources: Sequence[View]
    targets: Sequence[View]
    tangents: Sequence[View]


@dataclass(eq=False, slots=True)
class HostCall:
    """Python's work on whole arrays. `function` takes the memory of `sources` and then `targets`.

    On a tape it has run already, and has a `pullback` instead. That takes their cotangents as
    arrays, with None for a source that needs none, and updates them in place. Without one, the
    targets must have been set to constants. One with no targets is always called.
    """

    name: str
    sources: Sequence[View]
    targets: Sequence[View]
    function: Callable[..., object] | None = None
    pullback: Callable[..., object] | None = None


Step = Allocate | Fill | Copy | Launch | Branch | Loop | Custom | HostCall | Rewind


def blocks_of(step: Step) -> Sequence[list[Step]]:
    if type(step) is Branch:
        return step.on_true, step.on_false
    if type(step) is Custom:
        return step.body, step.rule
    return (step.body,) if type(step) is Loop else ()


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Every step in order, each before those of its own blocks."""
    for step in steps:
        yield step
        for block in blocks_of(step):
            yield from walk(block)


def reads(step: Step) -> Sequence[View]:
    """Leaving its blocks aside. A launch is taken to read what it writes, too."""
    if type(step) is Launch:
        return list(step.views.values())
    if isinstance(step, Copy):
        return (step.source,)
    if isinstance(step, Branch | Loop):
        return (step.condition,)
    if type(step) is Custom:
        return *step.sources, *step.targets, *step.tangents
    return step.sources if type(step) is HostCall else ()


def writes(step: Step) -> Sequence[View]:
    """Leaving its blocks aside."""
    if type(step) is Launch:
        return [step.views[k] for k in step.program.written if k in step.views]
    if isinstance(step, Copy | Fill):
        return (step.target,)
    return step.targets if isinstance(step, Custom | HostCall) else ()


def buffers_in(step: Step) -> set[Buffer]:
    """All that it or its blocks read or write."""
    return {view.buffer for each in walk([step]) for view in (*reads(each), *writes(each))}


def written_in(steps: Iterable[Step]) -> dict[Buffer, None]:
    """In order."""
    return {view.buffer: None for step in walk(steps) for view in writes(step)}


def allocated_in(steps: Iterable[Step]) -> set[Buffer]:
    return {step.buffer for step in walk(steps) if type(step) is Allocate}


def rewritten(steps: Iterable[Step], rewrite: Callable[[Step], Iterable[Step]]) -> list[Step]:
    """Replaces each step, after those of its blocks."""
    made: list[Step] = []
    for step in steps:
        if type(step) is Branch:
            step = Branch(step.condition, *[rewritten(arm, rewrite) for arm in blocks_of(step)])
        elif type(step) is Loop:
            step = Loop(step.condition, rewritten(step.body, rewrite))
        elif type(step) is Custom:
            body, rule = [rewritten(block, rewrite) for block in blocks_of(step)]
            step = dataclasses.replace(step, body=body, rule=rule)
        made += rewrite(step)
    return made


def with_views(steps: Iterable[Step], new: Callable[[View], View]) -> list[Step]:
    """An `Allocate` follows its buffer."""

    def rewrite(step: Step) -> list[Step]:
        if isinstance(step, Copy):
            return [type(step)(new(step.target), new(step.source))]
        if type(step) is Launch:
            arguments = [new(x) if type(x) is View else x for x in step.arguments]
            return [
                Launch(
                    step.program,
                    step.extents,
                    arguments,
                    step.device,
                    step.settings,
                    step.derivative,
                )
            ]
        if type(step) is Allocate:
            return [Allocate(new(step.buffer.whole()).buffer, step.zeroed)]
        if type(step) is Fill:
            return [Fill(new(step.target), step.values)]
        if type(step) is Rewind:
            return [Rewind(new(step.target), new(step.earlier))]
        if type(step) is HostCall:
            sources, targets = list(map(new, step.sources)), list(map(new, step.targets))
            return [dataclasses.replace(step, sources=sources, targets=targets)]
        if type(step) is Custom:
            views = [list(map(new, each)) for each in (step.sources, step.targets, step.tangents)]
            return [Custom(step.body, step.rule, *views)]
        assert isinstance(step, Branch | Loop)
        return [dataclasses.replace(step, condition=new(step.condition))]

    return rewritten(steps, rewrite)
