"""Turns what host code asks for into steps. Graphs, tapes and `jax_callable` add their policies."""

from collections.abc import Mapping, Sequence
from typing import Any

from treadle._arrays import array
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._devices.recording import Body
from treadle._runtime.calls import Call
from treadle._runtime.deferred import Deferred
from treadle._runtime.launchers import hold_arguments
from treadle._runtime.resources import Members, Resource
from treadle._trace.addresses import AddressMap, view_of
from treadle._trace.nodes import Allocate, Branch, Copy, Custom, Fill, Launch, Loop, Step, View
from treadle._trace.rule_checks import check_rule


class Recorder:
    """It is a `recording.Capture`. `outer` is the capture that it began in, if any."""

    is_tape = False

    def __init__(self, outer: "Recorder | None" = None) -> None:
        self.outer = outer
        self.steps: list[Step] = []  # Of the arm or the body that is being recorded, if one is.
        self.depth = 0
        self.kept: list[object] = []
        self._buffers = AddressMap()
        self._views: dict[int, View] = {}  # By the id of the array, which the view holds.

    def trace(self) -> list[Step]:
        return self._buffers.settled(self.steps)

    def view(self, memory: Memory) -> View:
        return view_of(memory, self._buffers.add(memory))

    def view_of_array(self, given: array) -> View:
        if (view := self._views.get(id(given))) is None:
            view = self._views[id(given)] = self.view(given._memory)
            view.array = given
        return view

    def emit(self, step: Step) -> None:
        self.steps.append(step)

    def step_for(self, call: Call) -> Launch:
        arguments, used = [], call.program.used
        for position, value in enumerate(call.values):
            if isinstance(value, array):
                value = self.view_of_array(value) if position in used else None
            elif isinstance(value, Deferred):
                value = self.view(value._cell._memory[0, ...])
            arguments.append(value)
        return Launch(call.program, call.extents, arguments, call.device, call.settings)

    def launch(self, call: Call) -> None:
        hold_arguments(call.program, call.values)
        self.emit(self.step_for(call))

    def allocate(self, memory: Memory, zeroed: bool) -> None:
        if self.outer:
            self.outer.allocate(memory, zeroed)
        self.emit(Allocate(self._buffers.add(memory), zeroed))

    def copy(self, target: Memory, source: Memory) -> None:
        self.emit(Copy(self.view(target), self.view(source)))

    def fill(self, target: Memory, values: Memory) -> None:
        self.emit(Fill(self.view(target), values))

    def branch(self, condition: Memory, on_true: Body, on_false: Body) -> None:
        self.emit(Branch(self.view(condition), self.nested(on_true), self.nested(on_false)))

    def loop(self, condition: Memory, body: Body) -> None:
        self.emit(Loop(self.view(condition), self.nested(body)))

    def custom(
        self,
        work: Body,
        rule: Body,
        sources: Sequence[array],
        targets: Sequence[array],
        tangents: Sequence[array],
    ) -> None:
        start = len(self.steps)
        work()
        body = [step for step in self.steps[start:] if type(step) is not Allocate]
        self.steps[start:] = [step for step in self.steps[start:] if type(step) is Allocate]
        with recording.paused():
            derivative = self.nested(rule)
        views = [list(map(self.view_of_array, each)) for each in (sources, targets, tangents)]
        check_rule(derivative, views[2])
        self.emit(Custom(body, derivative, *views))

    def nested(self, body: Body) -> list[Step]:
        enclosing, self.steps, self.depth = self.steps, [], self.depth + 1
        try:
            body()
            return self.steps
        finally:
            self.steps, self.depth = enclosing, self.depth - 1

    def keep(self, owner: object) -> None:
        self.kept.append(owner)

    def host_access(self, what: str) -> None:
        raise NotImplementedError

    # The rest concern a trace for JAX, which other recorders may be inside.

    @property
    def is_symbolic(self) -> bool:
        return self.outer is not None and self.outer.is_symbolic

    @property
    def bound(self) -> Mapping[Resource, Members]:
        """The resources whose contents are values of the trace."""
        return self.outer.bound if self.outer else {}

    def reserve(self, size: int) -> Memory | None:
        return self.outer.reserve(size) if self.outer else None

    def room_for(
        self, resource: Resource, lengths: Mapping[str, int], borrowed: Mapping[str, array]
    ) -> Members:
        assert self.outer
        return self.outer.room_for(resource, lengths, borrowed)

    def with_host_data(self, call: Call) -> Call:
        """The launch as it must be recorded, if it takes other libraries' arrays."""
        return self.outer.with_host_data(call) if self.outer else call

    def is_imaginary(self, memory: Any) -> bool:
        """Whether the memory only stands for some that the compiled program will have."""
        return self.outer is not None and self.outer.is_imaginary(memory)
