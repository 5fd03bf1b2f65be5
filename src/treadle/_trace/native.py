"""Lowers a trace to the plan runner's graph, for a CPU's `Graph` or for one call from XLA.

`laid_out` leaves only what the runner has: launches, copies that do not overlap, dense clears,
branches and loops. It moves temporaries into a workspace and constants into a pool. `linked` then
compiles each launch for the very layout of its arguments, as an eager launch would. On the
CPU it first fuses what it can.
"""

import math
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle import _native, _settings
from treadle._arrays import elementwise
from treadle._arrays.memory import ALIGNMENT, Memory
from treadle._frontend.values import part_types
from treadle._pipeline import Program
from treadle._runtime.fallbacks import start_compiling
from treadle._runtime.launchers import native_launcher_of
from treadle._trace.building import for_each_number
from treadle._trace.fuse import fused
from treadle._trace.nodes import (
    BYTE,
    Allocate,
    Branch,
    Buffer,
    Copy,
    Fill,
    Launch,
    Loop,
    Step,
    View,
    rewritten,
    with_views,
)
from treadle._trace.planning import planned
from treadle._types import ArrayType

_ABSOLUTE = -1
# Buffers that have no address yet are given ones this far apart, to find which arguments overlap.
_APART = 1 << 44


class Layout(NamedTuple):
    steps: list[Step]
    workspace: Buffer
    pool: Buffer
    constants: bytes  # The pool's contents.


def laid_out(steps: Sequence[Step], placed: Collection[Buffer], pools_values: bool) -> Layout:
    """`placed` are the buffers that the caller will supply. With `pools_values`, kernels take their
    by-value arguments from memory too, as they do in any call from XLA."""
    pool, workspace = _Pool(), Buffer((0,), BYTE)

    def simplified(step: Step) -> list[Step]:
        if type(step) is Allocate and step.zeroed:
            return [step, Fill(step.buffer.whole(), np.zeros((), step.buffer.dtype))]
        if type(step) is Fill and (any(step.values.tobytes()) or not step.target.is_packed):
            return [Copy(step.target, pool.view_of(step.values, step.target.shape))]
        if isinstance(step, Copy) and step.target.overlaps(step.source):
            between = Buffer(step.source.shape, step.source.dtype)
            way = Copy(between.whole(), step.source), Copy(step.target, between.whole())
            return [Allocate(between, zeroed=False), *way]
        if type(step) is Launch and pools_values:
            pairs = zip(step.arguments, step.program.parameters, strict=True)
            arguments = [
                x if x is None or type(x) is View else pool.value(x, p.type) for x, p in pairs
            ]
            program = step.program.with_values_as_arrays().on_private_buffers()
            return [Launch(program, step.extents, arguments, step.device, step.settings)]
        return [step]

    simple = rewritten(steps, simplified)
    offsets, size = planned(simple, placed)

    def located(view: View) -> View:
        if (
            view.buffer.address is None
            and view.buffer not in placed
            and view.buffer is not pool.buffer
        ):
            return view.moved(workspace, offsets[view.buffer] if view.size else -view.offset)
        return view

    simple = rewritten(simple, lambda step: [] if type(step) is Allocate else [step])
    workspace.shape, pool.buffer.shape = (size,), (len(pool.contents),)
    return Layout(with_views(simple, located), workspace, pool.buffer, bytes(pool.contents))


class _Pool:
    def __init__(self) -> None:
        self.buffer, self.contents = Buffer((0,), BYTE), bytearray()
        self._offsets: dict[bytes, int] = {}

    def view_of(self, values: Memory, shape: tuple[int, ...]) -> View:
        if (data := values.tobytes()) not in self._offsets:
            self.contents += bytes(
                -len(self.contents) % (8 if len(data) < ALIGNMENT else ALIGNMENT)
            )
            self._offsets[data] = len(self.contents)
            self.contents += data
        strides = np.broadcast_to(np.array(values, order="C"), shape).strides
        return View(self.buffer, self._offsets[data], shape, strides, values.dtype)

    def value(self, value: Any, type: Any) -> View:
        return self.view_of(np.array(value, type._numpy_), type._shape_)


def linked(
    steps: Sequence[Step], bases: Mapping[Buffer, int], for_gpu: bool = False
) -> _native.Graph:
    """`bases` has, for each buffer that is not bound, which of a call's words is its address."""
    linker = _Linker(bases, for_gpu)
    return linker.block(steps if for_gpu else linker.started(steps))


class _Argument:
    """What a native launcher reads of an array."""

    _cuda_ordinal, _writable = 0, True

    def __init__(self, type: ArrayType, words: bytes) -> None:
        self._array_type_, self._descriptor, self._cuda_descriptor = type, words, words


class _Linker:
    def __init__(self, bases: Mapping[Buffer, int], for_gpu: bool) -> None:
        self._bases, self._for_gpu = bases, for_gpu
        self._starts = {buffer: (k + 1) * _APART for k, buffer in enumerate(bases)}
        # A long trace repeats its launches. Any other variant among those compiles as it is linked.
        self._met: set[tuple[Program, tuple[int, ...]]] = set()

    def started(self, steps: Sequence[Step]) -> list[Step]:
        """The steps as a CPU runs them. LLVM works on each launch while Python writes the next."""
        joined: list[Step] = []
        # What a call from XLA has written is thrown away if it fails.
        for step in fused(steps, bool(self._bases)):
            match step:
                case Launch() if (like := (step.program, tuple(step.extents))) not in self._met:
                    self._met.add(like)
                    launcher = native_launcher_of(step.program, step.settings, False)
                    start_compiling(launcher, step.extents, self._arguments(step)[0])
                case Branch(flag, on_true, on_false):
                    step = Branch(flag, self.started(on_true), self.started(on_false))
                case Loop(flag, body):
                    step = Loop(flag, self.started(body))
            joined.append(step)
        return joined

    def block(self, steps: Sequence[Step]) -> _native.Graph:
        graph = _native.Graph()
        for step in steps:
            match step:
                case Launch():
                    self._launch(step, graph)
                case Copy(target, source) if self._for_gpu and not (
                    target.is_packed and source.is_packed
                ):
                    for launch in _copy_kernels(target, source):
                        self._launch(launch, graph)
                case Copy(target, source):
                    axes = list(zip(target.shape, target.strides, source.strides, strict=True))
                    graph.add_copy(self._at(target), self._at(source), target.dtype.itemsize, axes)
                case Fill(target):
                    graph.add_clear(self._at(target), target.size * target.dtype.itemsize)
                case Branch(flag, on_true, on_false):
                    arms = self.block(on_true), self.block(on_false)
                    graph.add_branch(self._at(flag), flag.dtype.itemsize, *arms)
                case Loop(flag, body):
                    graph.add_loop(self._at(flag), flag.dtype.itemsize, self.block(body))
        return graph

    def _at(self, view: View) -> tuple[int, int]:
        if (address := view.buffer.address) is not None:
            return _ABSOLUTE, address + view.offset
        return self._bases[view.buffer], view.offset

    def _arguments(self, step: Launch) -> tuple[list[Any], dict[int, tuple[int, int]]]:
        """And, for each word that is an address which a call supplies, its base and offset."""
        word, values, places = len(step.extents), [], {}
        for argument, (_, type) in zip(step.arguments, step.program.parameters, strict=True):
            if isinstance(argument, View):
                start = self._starts.get(argument.buffer) or argument.buffer.address or 0
                layout = *argument.shape[: type.ndim], *argument.strides[: type.ndim]
                if argument.buffer in self._starts:
                    places[word] = self._at(argument)
                packed = struct.pack(f"=Q{len(layout)}q", start + argument.offset, *layout)
                argument = _Argument(type, packed)
            values.append(argument)
            word += (
                1 + 2 * (type.ndim or 0) if isinstance(type, ArrayType) else len(part_types(type))
            )
        return values, places

    def _launch(self, step: Launch, graph: _native.Graph) -> None:
        values, places = self._arguments(step)
        launcher = native_launcher_of(step.program, step.settings, self._for_gpu)
        plan, packed = launcher.prepare(step.extents, values)
        words = memoryview(bytearray(packed)).cast("Q")
        for word, (_, offset) in places.items():
            words[word] = offset
        graph.add_launch(
            plan, words.tobytes(), [(word, base) for word, (base, _) in places.items()]
        )


def _copy_kernels(target: View, source: View) -> Iterator[Launch]:
    places = target.offset, source.offset, *target.strides, *source.strides
    word = np.dtype(f"u{math.gcd(8, target.dtype.itemsize, *places)}")
    return for_each_number(elementwise.copy_words, _settings.in_force, target, source, dtype=word)
