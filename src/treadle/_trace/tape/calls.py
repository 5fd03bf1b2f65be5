"""A launch with its arguments pinned down, and what its derivative may depend on."""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from treadle._analysis.effects import LOCAL, OUTSIDE, effects_of, positions
from treadle._arrays import array
from treadle._devices.devices import CPU, Device
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.ops import Update
from treadle._kernel import Kernel
from treadle._pipeline import Parameter, Program
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import owners
from treadle._runtime.arguments import arguments_for, blame, convert_argument, launch_extents
from treadle._runtime.inference import specialised_for
from treadle._runtime.launchers import run, run_on_gpu
from treadle._types import ArrayType, Composite, is_struct_type, leaves
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays


class Footprint(NamedTuple):
    read: frozenset[int]
    """The parameters whose contents a derivative may need. A sum does not need its target's."""
    has_handles: bool
    follows_addresses: bool
    holds_arrays: bool
    """Whether it reads arrays of structs through which it may reach any other array."""


def _instructions(function: Function, seen: set[Function]) -> Iterator[Instr]:
    seen.add(function)
    for instr in function.body.walk():
        yield instr
        if instr.op is ops.CALL and instr.attr not in seen:
            yield from _instructions(instr.attr, seen)


@memoised
def footprint(program: Program) -> Footprint:
    effects, instrs = effects_of(program.function), list(_instructions(program.function, set()))
    mask = effects.by(ops.LOAD, ops.FETCH)
    if any(x.op is ops.ACCUMULATE and x.attr in (Update.MIN, Update.MAX) for x in instrs):
        mask |= effects.by(ops.ACCUMULATE)
    owner_of = owners(program.parameters)
    read = {owner_of[position] for position in positions(mask & LOCAL - 1)}
    if any(x.op is ops.CALL and x.attr.rule and x.attr.rule.adjoint for x in instrs):
        read |= {k for k in program.used if isinstance(program.parameters[k].type, ArrayType)}
    has_handles = any(instr.op is ops.RECORD for instr in instrs)
    is_outside = bool(effects.by(*ops.ACCESSES) & OUTSIDE)
    holds = any(holds_arrays(program.parameters[k].type.dtype) for k in read)
    return Footprint(frozenset(read), has_handles, is_outside and not has_handles, holds)


def flattened(name: str, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
    """The arguments with each struct replaced by its leaves. None stands for a struct of None."""
    flat = []
    for (parameter, type), value in zip(parameters, arguments, strict=True):
        if not is_struct_type(type):
            flat.append(value)
        elif value is None:
            flat += [None for _ in leaves(type, "")]
        else:
            converted(name, Parameter(parameter, type), value)
            flat += [operator.attrgetter(path[1:])(value) for path, _ in leaves(type, "")]
    return flat


def converted(
    name: str, parameter: Parameter, value: Any, written: bool = False, device: Device = CPU
) -> Any:
    if type(value) is array and value._array_type_ is parameter.type and value._writable:
        if value.device is device and not holds_arrays(value.dtype):
            return value
    if value is None and isinstance(parameter.type, ArrayType):
        return None
    try:
        result = convert_argument(value, parameter.type, written, device)
    except COMPLAINTS as error:
        raise blame(name, error, parameter.name) from None
    return copy.copy(result) if isinstance(result, Composite) else result


class Call:
    """`values` has one entry for each of the program's parameters, and copies what may change.

    `arrays` holds, by position, those that the program mentions and that have elements.
    """

    def __init__(
        self, kernel: Kernel, dim: object, inputs: object, outputs: object, device: Device = CPU
    ) -> None:
        self.device = device
        try:
            self.extents = launch_extents(dim)
        except COMPLAINTS as error:
            raise blame(kernel.key, error) from None
        self.arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
        self.kernel = specialised_for(kernel, self.arguments) if kernel.is_generic else kernel
        self.program = program = self.kernel._program()
        self.given = flattened(kernel.key, self.kernel._parameters, self.arguments)
        self.values = [
            converted(kernel.key, program.parameters[k], value, k in program.written, device)
            for k, value in enumerate(self.given)
        ]
        self.arrays: dict[int, array] = {
            k: value
            for k, value in enumerate(self.values)
            if isinstance(value, array) and k in program.used and value._memory.size
        }
        self.footprint = footprint(program)
        self.read = [value for k, value in self.arrays.items() if k in self.footprint.read]
        self.written = [value for k, value in self.arrays.items() if k in program.written]

    def run(self) -> None:
        if self.device is CPU:
            run(self.kernel, self.extents, self.arguments, ())
        else:
            run_on_gpu(self.kernel, self.extents, self.arguments, (), self.device.stream)

    def repeats(self, other: "Call") -> bool:
        if (self.program, self.extents) != (other.program, other.extents):
            return False
        return all(
            k in other.arrays and value._words == other.arrays[k]._words
            for k, value in self.arrays.items()
        )
