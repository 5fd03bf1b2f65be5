"""Runs a function once on placeholders, and records its work without doing it.

Placeholders and temporaries are *imaginary*: real memory that is never touched, so that any view of
one, however it was made, is recognised by its address. Memory at any other address is from outside.
"""

import mmap
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from treadle._arrays import array, holdings, moves
from treadle._arrays.memory import Memory, address_of, at_address, on_gpu
from treadle._devices import recording
from treadle._fields.domains import Domain
from treadle._functional.callables.values import TracedValue
from treadle._functional.resources import Outline
from treadle._functional.signature import Role, Signature
from treadle._kernel import Kernel
from treadle._library.handles import RecordWords, arrays_of
from treadle._pipeline import Program
from treadle._pipeline.lookups import ids_looked_up
from treadle._runtime import resolving
from treadle._runtime.calls import Call
from treadle._runtime.deferred import Deferred
from treadle._runtime.resources import Members, Resource
from treadle._trace.interpreter import bound_memory
from treadle._trace.nodes import Allocate, Buffer, Step, View, reads, with_views, writes
from treadle._trace.recorder import Recorder
from treadle._types import ArrayType, uint64
from treadle._types.structs import holds_arrays


class NeedsHost(BaseException):
    """Tracing cannot go on. It is no `Exception`, so that the function does not catch it."""

    def __init__(
        self, reason: str, has_side_effect: bool = False, where: tuple[str, int] = ("", 0)
    ) -> None:
        self.reason, self.has_side_effect, self.where = reason, has_side_effect, where


class Placeholder(NamedTuple):
    """An argument that only the compiled program will know. A value has no `shape`."""

    shape: tuple[int, ...] | None
    domain: Domain | None = None  # With one, the function gets a field.


class Allocation(NamedTuple):
    """Imaginary memory, which this does not keep alive."""

    root: "weakref.ref[Memory]"
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def memory(self) -> Memory:
        return at_address(self.address, self.shape, self.dtype, None, None, self.root())


@dataclass
class Recording:
    """What one run of the function did. No buffer in it is bound."""

    steps: list[Step] = field(default_factory=list)
    refusal: NeedsHost | None = None
    parameters: list[list[Buffer]] = field(default_factory=list)  # The operands of each.
    outside: dict[Buffer, Memory] = field(default_factory=dict)
    clock: Buffer | None = None
    fixes_id: bool = False
    built: tuple[int, ...] = ()  # The ids of the resources that it builds.
    programs: dict[Kernel, Program] = field(default_factory=dict)
    imaginary: dict[Buffer, Allocation] = field(default_factory=dict)
    leftovers: set[Buffer] = field(default_factory=set)  # Those of them that an earlier run made.
    # Other libraries' arrays that it took as constants, and that did not change as it ran.
    steady: list["weakref.ref[Memory]"] = field(default_factory=list)


def record(
    function: Callable[..., object],
    signature: Signature,
    given: Sequence[Any],
    leftovers: Iterable[Allocation],
    read_at_each_call: Collection[Memory] = (),
) -> Recording:
    tracer = _Tracer(signature, leftovers, read_at_each_call)
    try:
        with recording.replaced_by(tracer):
            function(*[tracer.argument(index, each) for index, each in enumerate(given)])
    except NeedsHost:
        pass  # The tracer knows, even if a bare `except` has swallowed it.
    return tracer.finished()


class _Constant(NamedTuple):
    memory: Memory
    contents: bytes
    copy: Memory


class _Tracer(Recorder):
    is_symbolic = True

    def __init__(
        self, signature: Signature, leftovers: Iterable[Allocation], live_data: Collection[Memory]
    ) -> None:
        super().__init__()
        self._signature, self._result = signature, Recording()
        self._own: dict[Buffer, Allocation] = {}
        self._inputs: dict[Buffer, str] = {}
        self._expired: set[Buffer] = set()
        self._bound: dict[Resource, Members] = {}
        self._given: set[Resource] = set()
        self._in_table: set[int] = set()  # The ids that launches have looked up there.
        self._clock: array | None = None
        self._live_data = set(map(id, live_data))
        self._constants: dict[object, _Constant] = {}
        self._host_data: dict[int, Memory] = {}
        self._changing: set[int] = set()  # The keys of those that the function has changed.
        for allocation in leftovers:
            self._own[buffer := self._buffers.add(allocation.memory())] = allocation
            self._result.leftovers.add(buffer)

    def refuse(self, reason: str, has_side_effect: bool = False) -> NoReturn:
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (
            "treadle",
            "numpy",
        ):
            frame = frame.f_back
        where = frame.f_code.co_filename, frame.f_lineno
        self._result.refusal = self._result.refusal or NeedsHost(reason, has_side_effect, where)
        raise NeedsHost(reason)

    def host_access(self, what: str) -> NoReturn:
        self.refuse(f"{what} needs the host")

    def argument(self, index: int, given: Any) -> Any:
        name, type = self._signature.parameters[index]
        self._result.parameters.append([])
        if isinstance(given, Outline):
            return self._resource(given, name).id
        if not isinstance(given, Placeholder):
            return given
        if given.shape is None:
            return TracedValue(self._operand((1,), type, name), name, self)
        if (role := self._signature.roles[index]) is not Role.OUTPUT:
            return self._operand(given.shape, type.dtype, name if role is Role.INPUT else None)
        output = array._allocate(given.shape, type.dtype, zeroed=True)
        self._result.parameters[-1].append(self.view_of_array(output).buffer)
        return output

    def _unallocated(self, shape: tuple[int, ...], dtype: Any) -> array:
        count = len(self.steps)
        made = array._allocate(shape, dtype, zeroed=True)
        del self.steps[count:]
        return made

    def _operand(self, shape: tuple[int, ...], dtype: Any, input_name: str | None) -> array:
        made = self._unallocated(shape, dtype)
        self._result.parameters[-1].append(buffer := self.view_of_array(made).buffer)
        if input_name:
            self._inputs[buffer] = input_name
        return made

    def _resource(self, outline: Outline, name: str) -> Resource:
        resource = outline.type._blank(outline.constants)
        dtypes = RecordWords, *[type.dtype for type in arrays_of(resource.LAYOUT).values()]
        pairs = zip(outline.shapes, dtypes, strict=True)
        operands: list[Any] = [
            shape and self._operand(shape, dtype, name) for shape, dtype in pairs
        ]
        arrays = dict(zip(arrays_of(resource.LAYOUT), operands[1:], strict=True))
        self._bound[resource] = Members(operands[0], arrays)
        self._given.add(resource)
        return resource

    def reserve(self, size: int) -> Memory | None:
        """`malloc` may clear recycled pages, which would make thousands of temporaries real."""
        if size < mmap.PAGESIZE:
            return np.zeros(size, np.uint8)
        return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), np.uint8)

    def allocate(self, memory: Memory, zeroed: bool) -> None:
        buffer, root = self._buffers.add(memory), weakref.ref(holdings.allocation_of(memory))
        assert buffer.address
        self._own[buffer] = Allocation(root, buffer.address, buffer.shape, buffer.dtype)
        self.emit(Allocate(buffer, zeroed=True))  # Even an `empty` has the same bits on every run.

    def is_imaginary(self, memory: Memory) -> bool:
        return self._buffers.ranges.meets(memory) and self._buffers.add(memory) in self._own

    def view(self, memory: Memory) -> View:
        if on_gpu(memory):
            library, module = self._signature.framework.name, self._signature.framework.module
            raise NotImplementedError(
                f"a `{module}_callable` cannot use an array on a GPU from outside, as {library} "
                f"would not wait for its stream; pass it as an argument, with `to_{module}`"
            )
        return super().view(memory)

    def emit(self, step: Step) -> None:
        for view in writes(step):
            if name := self._inputs.get(view.buffer):
                raise TypeError(
                    f"`{self._signature.name}` writes to its input `{name}`, but "
                    f"{self._signature.on_writing(name)}"
                )
            if view.buffer not in self._own:
                self.refuse("it writes an array from outside", has_side_effect=True)
        if self._expired and any(x.buffer in self._expired for x in (*reads(step), *writes(step))):
            self.refuse("it uses an array after the branch or loop that made it")
        super().emit(step)

    def nested(self, body: Callable[[], object]) -> list[Step]:
        steps = super().nested(body)
        self._expired.update(step.buffer for step in steps if type(step) is Allocate)
        return steps

    def copy(self, target: Memory, source: Memory) -> None:
        super().copy(target, self._as_it_is_now(source, is_foreign=False))

    def with_host_data(self, call: Call) -> Call:
        values = list(call.values)
        for position, given in call.arrays.items():
            if position not in call.program.written:
                memory = self._as_it_is_now(given._memory, given._is_foreign)
                values[position] = (
                    given if memory is given._memory else array._over(memory, given.dtype)
                )
        # NumPy's own way to forbid a write covers only the very object that it is asked of.
        for given in call.arguments:
            if (
                isinstance(given, np.ndarray)
                and id(holdings.allocation_of(given)) in self._host_data
            ):
                self._host_data[id(given)] = given
        return call._replace(values=values)

    def _as_it_is_now(self, memory: Memory, is_foreign: bool) -> Memory:
        """Another library's array may change before the program runs, so it becomes a constant."""
        if on_gpu(memory) or not memory.flags.writeable or self.is_imaginary(memory):
            return memory
        root = holdings.allocation_of(memory)
        is_ours = root.dtype == np.uint8 and not is_foreign
        if is_ours or id(root) in self._live_data:
            return memory
        self._host_data[id(root)] = root
        place, contents = (
            (address_of(memory), memory.shape, memory.strides, memory.dtype),
            memory.tobytes(),
        )
        known = self._constants.get(place)
        if known and known.contents != contents:
            self._changing.add(id(root))
        elif known and self.view(known.copy).buffer not in self._expired:
            return known.copy
        with recording.replaced_by(self):
            copy = moves.scratch(memory.shape, memory.dtype)
            moves.fill(copy, memory)
        self._constants[place] = _Constant(memory, contents, copy)
        return copy

    @property
    def bound(self) -> Mapping[Resource, Members]:
        return {x: members for x, members in self._bound.items() if self._holds(x)}

    def _holds(self, resource: Resource) -> bool:
        members = self._bound.get(resource)
        return bool(members and self.view_of_array(members.record).buffer not in self._expired)

    def room_for(
        self, resource: Resource, lengths: Mapping[str, int], borrowed: Mapping[str, array]
    ) -> Members:
        name, members = resource.LAYOUT.NAME, self._bound.get(resource)
        if members is None and resource.id in self._in_table:
            self.refuse(f"it uses a `{name}` before it builds it", has_side_effect=True)
        if members is not None and self._holds(resource):
            held = {key: -1 if x is None else len(x) for key, x in members.arrays.items()}
            if all(length <= held[key] for key, length in lengths.items()):
                if self.depth and any(members.arrays[k] is not x for k, x in borrowed.items()):
                    self.refuse(f"a branch or a loop gives a `{name}` another array")
                self._bound[resource] = members._replace(arrays={**members.arrays, **borrowed})
                return self._bound[resource]
            if self.depth:
                self.refuse(f"a branch or a loop makes a `{name}` larger")
        with recording.replaced_by(self):
            types = arrays_of(resource.LAYOUT).items()
            arrays = {
                k: array._allocate((lengths[k],), x.dtype, False) if k in lengths else None
                for k, x in types
            }
            arrays |= borrowed
            self._bound[resource] = Members(array._allocate((1,), RecordWords, True), arrays)
        return self._bound[resource]

    def launch(self, call: Call) -> None:
        if call.kernel:
            self._result.programs[call.kernel] = call.kernel._program(call.settings)
        if 0 in call.extents:
            return
        call = self.with_host_data(call)
        call = self._with_resources(call) if ids_looked_up(call.program) else call
        if _follows_foreign_addresses(call.program):
            self.refuse(f"kernel `{call.program.name}` follows addresses that only Python knows")
        self.emit(self.step_for(call))

    def _with_resources(self, call: Call) -> Call:
        named, others, in_table = resolving.named_by(call)
        others = [x for x in others if self._holds(x)]
        for resource in (x for x in named if x not in self._bound):
            in_table.add(resource.LAYOUT)
            self._in_table.add(resource.id)
            self._result.fixes_id = True
        call = resolving.resolved(
            call, {x: self._bound[x] for x in (*named, *others) if x in self._bound}, in_table
        )
        if not ids_looked_up(call.program):
            return call
        for layout in resolving.written_layouts(call.program):
            self.refuse(f"it writes a `{layout.NAME}` from outside", has_side_effect=True)
        if self._clock is None:
            self._clock = self._unallocated((1,), uint64)
        program, values = (
            resolving.refusing_later_builds(call.program),
            [*call.values, Deferred(self._clock)],
        )
        return call._replace(program=program, values=values)

    def finished(self) -> Recording:
        """It then holds no memory, so that only the function can keep any alive."""
        result, new = self._result, dict[Buffer, Buffer]()

        def unbound(buffer: Buffer) -> Buffer:
            if buffer not in new and buffer.size and buffer not in self._own:
                word = np.dtype(
                    np.uint8 if (buffer.size | (buffer.address or 0)) % 4 else np.uint32
                )
                new[buffer] = Buffer((buffer.size // word.itemsize,), word)
                result.outside[new[buffer]] = bound_memory(new[buffer].whole().moved(buffer))
            return new.setdefault(buffer, Buffer(buffer.shape, buffer.dtype))

        result.steps = with_views(self.trace(), lambda view: view.moved(unbound(view.buffer)))
        result.parameters = [list(map(unbound, each)) for each in result.parameters]
        result.imaginary = {unbound(buffer): each for buffer, each in self._own.items()}
        result.leftovers = set(map(unbound, result.leftovers))
        if self._clock is not None:
            result.clock = unbound(self.view_of_array(self._clock).buffer)
        result.built = tuple(x.id for x in self._bound if x not in self._given)
        if result.refusal and result.built:
            result.refusal.has_side_effect = True
        for memory, contents, _ in self._constants.values():
            if memory.tobytes() != contents:
                self._changing.add(id(holdings.allocation_of(memory)))
        steady = [
            x
            for x in self._host_data.values()
            if id(holdings.allocation_of(x)) not in self._changing
        ]
        result.steady = list(map(weakref.ref, steady))
        vars(self).clear()
        self._result = Recording()
        return result


def _follows_foreign_addresses(program: Program) -> bool:
    """Any but those that it takes from its own arguments."""
    types = [parameter.type for parameter in program.parameters]
    arrays = {k for k, type in enumerate(types) if isinstance(type, ArrayType)}
    if any(holds_arrays(types[k].dtype) for k in arrays & program.used):
        return True
    indirection = program.indirection
    return indirection is not None and (indirection.anywhere or not indirection.pointers <= arrays)
