"""Defines what a trace means, by doing each step as host code would.

So if a capture is active, it takes the steps: that is how one trace becomes a part of another.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from treadle._arrays import array, holdings, moves
from treadle._arrays.memory import Memory, allocate, at_address, device_of, view_at
from treadle._devices import recording
from treadle._devices.recording import Body
from treadle._runtime.calls import Call
from treadle._runtime.deferred import Deferred
from treadle._scopes import Scope, Undo
from treadle._trace.nodes import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    Custom,
    Fill,
    HostCall,
    Launch,
    Loop,
    Restore,
    Save,
    Step,
    View,
)
from treadle._trace.planning import last_uses
from treadle._types import ArrayType


def interpret(steps: Sequence[Step], given: Mapping[Buffer, Memory] | None = None) -> None:
    """`given` has dense memory for any buffers that should get it in place of new memory."""
    with _Interpreter(given or {}) as interpreter:
        interpreter.block(steps)


def branch(flag: Memory, on_true: Body, on_false: Body) -> None:
    if capture := device_of(flag)._taker():
        capture.branch(flag, on_true, on_false)
    else:
        (on_true if moves.on_host(flag, "`capture_if`")[0] else on_false)()


def loop(flag: Memory, body: Body) -> None:
    if capture := device_of(flag)._taker():
        capture.loop(flag, body)
    else:
        while moves.on_host(flag, "`capture_while`")[0]:
            body()


def bound_memory(view: View) -> Memory:
    if view.memory is not None:
        return view.memory
    buffer = view.buffer
    assert buffer.address is not None
    layout = view.shape, view.dtype, view.strides
    return at_address(buffer.address + view.offset, *layout, None, buffer.owner, buffer.device)


class _Interpreter(Scope["_Interpreter"]):
    def __init__(self, given: Mapping[Buffer, Memory]) -> None:
        self._given, self._blocks = given, dict(given)
        self._to_restore: dict[Buffer, Copy] = {}

    def _begin(self) -> Self:
        return self

    def _undoing(self) -> Undo:
        return self._restore_the_rest

    def _restore_the_rest(self) -> None:
        # Last first: where two overlap, the later one was taken after changes had begun.
        for save in reversed(list(self._to_restore.values())):
            self._step(Restore(save.source, save.target))

    def block(self, steps: Sequence[Step]) -> None:
        for step, ending in zip(steps, last_uses(steps), strict=True):
            self._step(step)
            for buffer in ending:
                self._blocks.pop(buffer, None)

    def _step(self, step: Step) -> None:
        match step:
            case Launch(program, extents, arguments, device, settings):
                values = list(map(self._argument, arguments, program.parameters))
                Call(program, extents, values, device, settings).submit()
            case Copy(target, source):
                there, here = self._memory(target), self._memory(source)
                moves.copy(there, here if here.dtype == there.dtype else here.view(there.dtype))
                holdings.hold(there, sources=[here])
                if type(step) is Save:
                    self._to_restore[target.buffer] = step
                elif type(step) is Restore:
                    del self._to_restore[source.buffer]
            case Allocate(buffer, zeroed) if buffer.address is None and buffer not in self._given:
                self._blocks[buffer] = allocate(
                    buffer.shape, buffer.dtype, None, zeroed, buffer.device
                )
            case Allocate(buffer, True):
                moves.fill(self._memory(buffer.whole()), np.zeros((), buffer.dtype))
            case Fill(target, values):
                moves.fill(self._memory(target).view(values.dtype), values)
            case Branch(condition, on_true, on_false):
                arms = [functools.partial(self.block, arm) for arm in (on_true, on_false)]
                branch(self._memory(condition), *arms)
            case Loop(condition, body):
                loop(self._memory(condition), functools.partial(self.block, body))
            case Custom(body, rule, sources, targets, tangents) if capture := recording.capture():
                blocks = [functools.partial(self.block, block) for block in (body, rule)]
                arrays = [[view.array for view in each] for each in (sources, targets, tangents)]
                capture.custom(blocks[0], blocks[1], arrays[0], arrays[1], arrays[2])
            case Custom(body):
                self.block(body)
            case HostCall(_, sources, targets, function):
                assert function
                function(*map(self._memory, [*sources, *targets]))

    def _memory(self, view: View) -> Memory:
        if view.buffer.address is not None:
            return bound_memory(view)
        if not view.size:
            return allocate(view.shape, view.dtype, None, False, view.buffer.device)
        return view_at(self._blocks[view.buffer], view.offset, view)  # type: ignore[arg-type]

    def _argument(self, argument: Any, parameter: Any) -> Any:
        if type(argument) is not View:
            return argument
        if not isinstance(parameter.type, ArrayType):
            return Deferred(array._over(self._memory(argument)[None], parameter.type))
        if (given := argument.array) is not None and given._array_type_ is parameter.type:
            return given
        return array._over(self._memory(argument), parameter.type.dtype)
