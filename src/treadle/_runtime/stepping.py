"""Steps through one thread of a kernel in `pdb`.

The reference interpreter runs the thread, so every value has the bits that it has in a launch. The
debugger is told of each statement, in frames that are made up to look like the source's own.
"""

import bdb
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from treadle._arrays import as_argument, holdings
from treadle._arrays.memory import at_address, may_overlap
from treadle._devices import recording
from treadle._frontend.host import to_python
from treadle._frontend.values import Operand, coerce, is_array, is_tile, lift, members
from treadle._ir import interpreter, ops
from treadle._ir.nodes import Instr, Value
from treadle._kernel import Kernel
from treadle._pipeline.program import owners
from treadle._runtime import read_only
from treadle._runtime.calls import Call, pinned
from treadle._types import ArrayType, is_struct_type


def debug_thread(
    kernel: Kernel,
    dim: int | Sequence[int],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    thread: int | Sequence[int] = 0,
    debugger: bdb.Bdb | None = None,
) -> None:
    """Run one thread of a launch on the CPU under `pdb`, stopped at its first line.

    The arguments are `launch`'s, and their arrays are put back afterwards. Other threads do not
    run, except that the earlier ones do if the kernel uses an atomic's result.

    Args:
        thread: Its `tid`.
        debugger: What to use in place of a new `pdb.Pdb()`.
    """
    import pdb

    if not isinstance(kernel, Kernel):
        raise TypeError(f"`kernel` must be a kernel, not {kernel!r}")
    recording.needs_host("`debug_thread`")
    call = pinned(kernel, dim, inputs, outputs)
    chosen = tuple(map(operator.index, thread if isinstance(thread, Sequence) else [thread]))
    if len(chosen) != len(call.extents) or not all(
        map(operator.contains, map(range, call.extents), chosen)
    ):
        raise ValueError(f"a launch of shape {call.extents} has no thread {thread}")
    exposed = [
        call.arrays[k] for k in read_only.exposed_parameters(call.program) if k in call.arrays
    ]
    if read_only.boundaries(exposed):
        raise ValueError(
            f"kernel `{kernel.key}` writes to arrays that structs hold, and one of those is "
            "read-only, which the debugger cannot guard; give the struct a copy of it"
        )
    assert call.kernel
    function = call.kernel._lower(marks=True)
    arguments, threads = list(_arguments(call)), [chosen]
    if ops.FETCH in call.program.function.ops:
        everyone = itertools.product(*map(range, call.extents))
        threads[:0] = itertools.takewhile(chosen.__ne__, everyone)
    machine = _Stepper(call, _observed(call, arguments), chosen, debugger or pdb.Pdb())
    reached = [each.allocation for each in holdings.reachable_from(x._memory for x in exposed)]
    changing = [
        *(x._memory for k, x in call.arrays.items() if k in call.program.written),
        *(x for x in reached if x.flags.writeable),
    ]
    before = [(memory, memory.copy()) for memory in changing]
    try:
        machine.launch(function, call.extents, arguments, threads)
    except bdb.BdbQuit:
        pass
    finally:
        for memory, contents in before:
            memory[...] = contents


def _observed(call: Call, arguments: Sequence[Any]) -> Callable[[int], bool]:
    """Whether sums into the array at an address must take effect at once."""
    program, arrays = call.program, call.arrays
    pairs = [x for x in program.pairs_that_matter(for_races=False) if arrays.keys() >= set(x)]
    if program.indirection or any(may_overlap(*[arrays[k]._memory for k in x]) for x in pairs):
        return lambda address: True
    return {
        argument.address
        for argument, owner in zip(arguments, owners(program.parameters), strict=True)
        if owner in program.written and program.observes(frozenset([owner]))
    }.__contains__


def _arguments(call: Call) -> Iterator[Any]:
    for (_, type), value in zip(call.program.parameters, call.values, strict=True):
        if isinstance(type, ArrayType):
            address, *words = memoryview(as_argument(value, type)._words_for_host()).cast("q")
            ndim = len(words) // 2
            yield interpreter.Memory(address, tuple(words[:ndim]), tuple(words[ndim:]))
        else:
            yield from (part.number for part in coerce(lift(value), type).parts)  # type: ignore[attr-defined]


def _shown(operand: Operand, values: Iterator[Any], owner: object) -> Any:
    """`owner` keeps the memory of arrays alive."""
    if isinstance(operand, tuple):
        return tuple(_shown(item, values, owner) for item in operand)
    if is_array(operand):
        memory = next(values)
        return _as_numpy(memory, operand.type.dtype, owner) if memory.address else None
    if is_tile(operand):
        buffer, start, type = next(values), next(values), operand.type
        (pitch,) = buffer.strides
        strides = tuple(pitch * stride for stride in type.strides)
        memory = interpreter.Memory(buffer.address + pitch * start, type.shape, strides)
        return _as_numpy(memory, type.dtype, owner)
    if is_struct_type(getattr(operand, "type", None)):
        return types.SimpleNamespace(
            **{k: _shown(x, values, owner) for k, x in members(operand).items()}
        )
    return to_python(operand, values)


def _as_numpy(memory: interpreter.Memory, dtype: Any, owner: object) -> Any:
    inner = [dtype._numpy_.itemsize] * len(dtype._shape_)
    inner[:-1] = [inner[-1] * extent for extent in dtype._shape_[1:]]
    layout = memory.shape + dtype._shape_, dtype._numpy_, (*memory.strides, *inner)
    view = at_address(memory.address, *layout, None, owner)
    view.flags.writeable = False
    return view


class _Frame(types.SimpleNamespace):
    __class__ = types.FrameType  # type: ignore[assignment]  # For `inspect`, which lists its source.
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__


class _Stepper(interpreter.Machine):
    def __init__(
        self,
        call: Call,
        observed: Callable[[int], bool],
        chosen: tuple[int, ...],
        debugger: bdb.Bdb,
    ):
        super().__init__(f"kernel `{call.program.name}`", observed)
        self._call, self._chosen, self._debugger = call, chosen, debugger
        # The user's own, then one for each function, which is None until its first statement.
        self._frames: list[Any] = [sys._getframe(2), None]
        debugger.reset()

    def step(self, instr: Instr, args: list[Any], frame: dict[Value, Any]) -> Sequence[Any]:
        if instr.op is ops.MARK:
            if self.thread == self._chosen:
                self._at(instr.attr, iter(args))
            return []
        if instr.op is not ops.CALL:
            return super().step(instr, args, frame)
        self._frames.append(None)
        results = super().step(instr, args, frame)
        if ended := self._frames.pop():
            self._tell(ended, "return", results[0] if len(results) == 1 else tuple(results) or None)
        return results

    def _at(self, mark: Any, values: Iterator[Any]) -> None:
        owner = self._call, *self.locals
        variables = {
            name: _shown(operand, values, owner) for name, operand in mark.variables.items()
        }
        if self._frames[-1] is None:
            function = mark.function
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            self._frames[-1] = _Frame(
                f_code=function.__code__,
                f_globals=function.__globals__ | {name: x.cell_contents for name, x in cells},
                f_builtins=function.__builtins__,
                f_back=next(filter(None, reversed(self._frames))),
                f_locals=variables,
                f_lineno=function.__code__.co_firstlineno,
                f_lasti=0,
                f_trace=None,
                f_trace_lines=True,
                f_trace_opcodes=False,
            )
            self._tell(self._frames[-1], "call")
        self._frames[-1].f_locals, self._frames[-1].f_lineno = variables, mark.line
        self._tell(self._frames[-1], "line")

    def _tell(self, frame: Any, event: str, argument: object = None) -> None:
        self._debugger.trace_dispatch(frame, event, argument)
