"""Runs a function on placeholders, and notes its work without doing it.

Placeholders and temporaries are real memory that is never touched, so any view of one, however it
was made, is recognised by its address. Memory at any other address is from outside.
"""

import bisect
import gc
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from treadle._arrays import array, moves
from treadle._arrays.memory import Memory, address_of
from treadle._devices import recording
from treadle._devices.capturing import Capture
from treadle._ir import ops
from treadle._jax.callables import steps
from treadle._jax.callables.outside import span
from treadle._jax.callables.programs import merged, taking_images
from treadle._jax.callables.steps import Block, Buffer, Formula, NeedsHost, Trace, View
from treadle._jax.callables.structs import without_traced
from treadle._jax.callables.values import TracedValue
from treadle._jax.operands import to_operand
from treadle._jax.shapes import MAX_EXTENT
from treadle._jax.signature import Role, Signature
from treadle._kernel import Kernel
from treadle._pipeline import Parameter, Program
from treadle._runtime.arguments import arguments_for
from treadle._trace.tape.calls import Call
from treadle._types import FLOAT_TYPES, INT_TYPES, SCALAR_TYPES, ArrayType

# Proving that two strided views are disjoint can take very long. Beyond this they may overlap.
_OVERLAP_EFFORT: Any = 100_000


class LeakError(RuntimeError):
    """A temporary has outlived the trace."""


class Placeholder(NamedTuple):
    """An argument that only the compiled program will know. A value has no `shape`."""

    shape: tuple[int, ...] | None


class _Region(NamedTuple):
    start: int
    end: int
    buffer: Buffer
    memory: Memory  # Held, so that no other array gets its addresses meanwhile.


def trace(function: Callable[..., object], signature: Signature, given: Sequence[Any]) -> Any:
    """A `Trace`, or the `NeedsHost` that says why there is none."""
    tracer = _Tracer(signature)
    outcome = tracer.run(function, given)
    if tracer.leaks():
        raise LeakError(
            f"`{signature.name}` keeps an array that it made while it was traced, when nothing "
            "runs, so that array holds no values; make it outside the function, or pass "
            "graph_mode=JaxCallableGraphMode.NONE"
        )
    return outcome


class _Tracer(Capture):
    holds_images = True

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._regions: list[_Region] = []  # By address.
        self._temporaries: list[weakref.ref[Any]] = []
        self._inputs: dict[Buffer, Parameter] = {}
        self._outside: dict[Buffer, Memory] = {}
        self._spans: dict[tuple[Any, ...], Buffer] = {}
        self._expired: set[Buffer] = set()
        self._read: set[Buffer] = set()
        self._programs: dict[Kernel, Program] = {}
        self._images: dict[int, Memory] = {}
        self._looked_up: set[int] = set()  # Numbers that kernels may have used as ids.
        self._block = self._outermost = Block([], {})
        self._refusal: tuple[str, bool] | None = None

    def run(self, function: Callable[..., object], given: Sequence[Any]) -> Trace | NeedsHost:
        made = [self._argument(index, each) for index, each in enumerate(given)]
        try:
            with recording.replaced_by(self):
                function(*[argument for argument, _ in made])
        except NeedsHost as refusal:
            self._refusal = self._refusal or (refusal.reason, refusal.has_side_effect)
        if self._refusal:  # Even if a bare `except` has swallowed it.
            return NeedsHost(self._refusal[0], self._refusal[1] or bool(self._images))
        buffers, built = [buffer for _, buffer in made], tuple(self._images)
        return Trace(self._block, buffers, self._outside, built, self._read, self._programs)

    def leaks(self) -> bool:
        """Whether anything but this tracer holds a temporary."""
        self._regions.clear()
        self._images.clear()
        if any(each() is not None for each in self._temporaries):
            gc.collect()
        return any(each() is not None for each in self._temporaries)

    def _argument(self, index: int, given: Any) -> tuple[Any, Buffer | None]:
        parameter = name, type = self._signature.parameters[index]
        if not isinstance(given, Placeholder):
            return given, None
        if given.shape is None:
            return TracedValue(name, type, operator.itemgetter(index), self._refuse), None
        with recording.replaced_by(None):
            placeholder = array._allocate(given.shape, type.dtype, zeroed=True)
        buffer = self._add(placeholder._memory)
        if self._signature.roles[index] is Role.INPUT:
            self._inputs[buffer] = parameter
        return placeholder, buffer

    def _refuse(self, reason: str, has_side_effect: bool = False) -> NoReturn:
        self._refusal = self._refusal or (reason, has_side_effect)
        raise NeedsHost(reason, has_side_effect)

    def _add(self, memory: Memory) -> Buffer:
        start, end = span(memory)
        shape = memory.shape if memory.flags.c_contiguous else ((end - start) // memory.itemsize,)
        buffer = Buffer(shape, memory.dtype)
        if memory.size:
            region = _Region(start, end, buffer, memory)
            bisect.insort(self._regions, region, key=operator.attrgetter("start"))
        return buffer

    def _check_dtype(self, dtype: np.dtype[Any]) -> None:
        if dtype.kind == "V":
            self._refuse("it uses an array of structs")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            self._refuse(f"it uses {dtype} while JAX's 64-bit types are off")

    def _view(self, memory: Memory, written: bool = False) -> View:
        if not isinstance(memory, np.ndarray):
            raise NotImplementedError(
                "a `jax_callable` cannot use an array on a GPU from outside, as JAX would not wait "
                "for its stream; pass it as an argument, with `to_jax`"
            )
        self._check_dtype(memory.dtype)
        (start, end), size = span(memory), memory.itemsize
        if self._regions and (near := self._region_at(start)).start <= start and end <= near.end:
            start, end, buffer, _ = near
        elif written:
            self._refuse("it writes an array from outside", has_side_effect=True)
        else:
            fresh = Buffer(((end - start) // size,), memory.dtype)
            buffer = self._spans.setdefault((start, end, memory.dtype), fresh)
            self._outside.setdefault(buffer, memory)
        distances = address_of(memory) - start, *memory.strides
        kinds = {memory.dtype.kind, buffer.dtype.kind}
        if (
            size != buffer.dtype.itemsize
            or any(distance % size for distance in distances)
            or (len(kinds) > 1 and not kinds <= set("iuf"))
        ):
            self._refuse(f"it views {buffer.dtype} as {memory.dtype}")
        if buffer in self._expired:
            self._refuse("it uses an array after the branch or loop that made it")
        if (end - start) // size > MAX_EXTENT and not (start, end) == span(memory):
            self._refuse("it uses part of an array of 2**31 numbers or more")
        if written:
            self._note_write(buffer, memory)
        else:
            self._read.add(buffer)
        offset, *strides = (distance // size for distance in distances)
        return View(buffer, offset, memory.shape, tuple(strides), memory.dtype)

    def _note_write(self, buffer: Buffer, memory: Memory) -> None:
        if parameter := self._inputs.get(buffer):
            raise TypeError(
                f"`{self._signature.name}` writes to its input `{parameter.name}`, but JAX arrays "
                f"cannot change; add {parameter.name!r} to `in_out_argnames` to get a changed "
                "copy or make it a pure output, and count it in `num_outputs`"
            )
        if _may_overlap_itself(memory):
            self._refuse("it writes an array whose elements overlap")
        self._block.changed[buffer] = None

    def allocate(self, memory: Memory, zeroed: bool) -> None:
        self._check_dtype(memory.dtype)
        owner: Any = memory
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        self._temporaries.append(weakref.ref(owner))
        self._block.steps.append(steps.Allocate(self._add(memory)))

    def image_for(self, id: int, length: int) -> Memory:
        held = self._images.get(id)
        if held is None and id in self._looked_up:
            self._refuse("it uses a `HashGrid` before it builds it", has_side_effect=True)
        is_usable = (
            held is not None and self._region_at(address_of(held)).buffer not in self._expired
        )
        if held is not None and is_usable and len(held) == length:
            return held
        if is_usable and self._block is not self._outermost:
            self._refuse("a branch or a loop changes the number of points in a `HashGrid`")
        self._images[id] = moves.scratch((length,), np.int32)
        return self._images[id]

    def _region_at(self, address: int) -> _Region:
        """The last one that starts no later, or else the last of all."""
        after = bisect.bisect_right(self._regions, address, key=operator.attrgetter("start"))
        return self._regions[after - 1]

    def copy(self, target: Memory, source: Memory) -> None:
        self._block.steps.append(steps.Copy(self._view(target, written=True), self._view(source)))

    def fill(self, target: Memory, values: Memory) -> None:
        self._block.steps.append(steps.Fill(self._view(target, written=True), np.array(values)))

    def conditional(
        self, condition: Memory, on_true: Callable[[], object], on_false: Callable[[], object]
    ) -> None:
        step = steps.Branch(self._view(condition), self._nested(on_true), self._nested(on_false))
        self._block.steps.append(step)

    def loop(self, condition: Memory, body: Callable[[], object]) -> None:
        step = steps.Loop(self._view(condition), self._nested(body))
        self._block.steps.append(step)

    def _nested(self, body: Callable[[], object]) -> Block:
        outer, inner = self._block, Block([], {})
        self._block = inner
        try:
            body()
        finally:
            self._block = outer
        for step in inner.steps:
            if isinstance(step, steps.Allocate):
                self._expired.add(step.buffer)
                inner.changed.pop(step.buffer, None)
        outer.changed.update(inner.changed)
        return inner

    def host_access(self, what: str) -> None:
        self._refuse(f"{what} needs the host")

    def launch(self, kernel: Kernel, dim: object, inputs: object, outputs: object) -> None:
        given = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
        traced: dict[str, TracedValue] = {}
        pairs = zip(kernel._parameters, given, strict=True)
        stand_ins = [without_traced(value, parameter.name, traced) for parameter, value in pairs]
        call = Call(kernel, dim, stand_ins, ())
        self._programs[call.kernel] = call.program
        if 0 in call.extents:
            return
        if call.footprint.follows_addresses or call.footprint.holds_arrays:
            self._refuse(f"kernel `{kernel.key}` makes arrays from addresses")
        program = self._without_overlaps(call)
        arguments: list[Any] = []
        for index, ((name, type), value) in enumerate(
            zip(program.parameters, call.values, strict=True)
        ):
            if value is None or index not in program.used:
                arguments.append(None)
            elif isinstance(type, ArrayType) and value._memory.size:
                arguments.append(self._view(value._memory, index in program.written))
            elif isinstance(type, ArrayType):
                self._check_dtype(value._memory.dtype)
                arguments.append(np.zeros(value._memory.shape, value._memory.dtype))
            else:
                if type._numpy_.kind == "f":
                    self._check_dtype(type._numpy_)
                is_traced = name in traced
                arguments.append(
                    self._converted(traced[name], type)
                    if is_traced
                    else to_operand(value, type, name)
                )
        if all(argument is None for argument in arguments):
            self._refuse(f"kernel `{kernel.key}` uses none of its arguments")
        if call.footprint.has_handles:
            typed = zip(program.parameters, call.values, strict=True)
            self._looked_up.update(int(x) for parameter, x in typed if parameter.type in INT_TYPES)
            program = self._with_images(program)
            arguments += map(self._view, self._images.values())
        self._block.steps.append(steps.Run(program, call.extents, tuple(arguments)))

    def _with_images(self, program: Program) -> Program:
        if not self._images:
            return program
        for function in program.function.reachable():
            if function.rule and ops.RECORD in function.ops:
                self._refuse(f"`{function.name}` has a derivative rule, and uses a `HashGrid`")
        return taking_images(program, len(self._images))

    def _converted(self, value: TracedValue, type: Any) -> Formula:
        formula, source = value._formula, value._type
        if source is type:
            return formula
        if type in FLOAT_TYPES and source in SCALAR_TYPES:
            if source in FLOAT_TYPES or source._size_ < 8:
                return lambda operands: formula(operands).astype(type._numpy_)
        value._needs_value()

    def _without_overlaps(self, call: Call) -> Program:
        """JAX values cannot overlap, so a kernel that gets one array twice takes it once."""
        program, same = call.program, {}
        for index, value in call.arrays.items():
            for earlier, other in call.arrays.items():
                if earlier >= index or earlier in same or index in same:
                    continue
                if value._array_type_ is other._array_type_:
                    if value._descriptor == other._descriptor:
                        same[index] = earlier
        targets = {same.get(index, index) for index in program.written} & call.arrays.keys()
        for target in targets:
            for index, other in call.arrays.items():
                if same.get(index, index) != target and _may_overlap(call.arrays[target], other):
                    self._refuse(f"kernel `{program.name}` writes an array that overlaps another")
        pairs = tuple((index, first) for index, first in same.items() if first in targets)
        return merged(program, pairs) if pairs else program


def _may_overlap(first: array, second: array) -> bool:
    try:
        return bool(np.shares_memory(first._memory, second._memory, _OVERLAP_EFFORT))
    except np.exceptions.TooHardError:
        return True


def _may_overlap_itself(memory: Memory) -> bool:
    reach = memory.itemsize
    for stride, extent in sorted(zip(map(abs, memory.strides), memory.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += (extent - 1) * stride
    return False
