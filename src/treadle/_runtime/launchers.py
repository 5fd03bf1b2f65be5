"""What stands between a kernel and its compiled code.

The native launcher takes scalars, composites and arrays. A generic kernel, or one with structs,
has another launcher in front of it, so that ordinary launches pay nothing for either.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Protocol

from treadle import _native
from treadle._kernel import Kernel
from treadle._pipeline import Parameter, Program, Variant, compile_program, short_row_limit
from treadle._runtime.arguments import (
    argument_list,
    blame,
    convert_argument,
    launch_extents,
)
from treadle._runtime.arrays import array, holdings
from treadle._runtime.arrays.memory import borrow
from treadle._runtime.inference import specialised_for
from treadle._types import ArrayType, bool_, is_generic, is_struct_type, leaves, type_of
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays


class Launcher(Protocol):
    def launch(self, dim: Any, inputs: Any, outputs: Any) -> bool:
        """Returns False, having done nothing, if the settings have changed."""


def run(kernel: Kernel, dim: object, inputs: object, outputs: object) -> None:
    launcher = kernel._launcher
    while launcher is None or not launcher.launch(dim, inputs, outputs):
        launcher = kernel._launcher = make_launcher(kernel)


def make_launcher(kernel: Kernel) -> Launcher:
    if kernel.is_generic:
        return _Specialising(kernel)
    # Read first: if a setting changes while the program is built, the launcher is born retired.
    epoch = _native.epoch()
    program = kernel._program()
    launcher: Launcher = _native_launcher(program, epoch)
    if _holders(program):
        launcher = _Holding(program, launcher)
    if any(is_struct_type(parameter.type) for parameter in kernel._parameters):
        launcher = _Flattening(kernel, launcher)
    return launcher


def _native_launcher(program: Program, epoch: int) -> _native.Launcher:
    parameters = [
        _native_parameter(parameter.type, index in program.written)
        for index, parameter in enumerate(program.parameters)
    ]
    return _native.Launcher(
        parameters, program.watched_pairs, short_row_limit(), epoch, _Fallback(program)
    )


_launcher_of = functools.lru_cache(maxsize=1024)(_native_launcher)


def run_program(program: Program, dim: object, arguments: Sequence[Any]) -> None:
    """For a program that is no kernel's own, such as a derivative."""
    while not _launcher_of(program, _native.epoch()).launch(dim, arguments, ()):
        pass


def record_program(
    program: Program, dim: object, arguments: Sequence[Any], graph: _native.Graph
) -> None:
    """Compiles the launch and adds it to `graph`. The caller keeps the arguments alive."""
    _launcher_of(program, _native.epoch()).record(dim, arguments, graph)


def arguments_for(
    kernel: str, parameters: Sequence[Parameter], inputs: Any, outputs: Any
) -> list[Any]:
    """A new list with one argument for each of the `parameters`."""
    if type(inputs) in (list, tuple) and type(outputs) in (list, tuple):
        if len(inputs) + len(outputs) == len(parameters):
            return [*inputs, *outputs]
    try:
        return argument_list([parameter.name for parameter in parameters], inputs, outputs)
    except COMPLAINTS as error:
        raise blame(kernel, error) from None


class _Specialising:
    """Launches a generic kernel with the types of the arguments."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._generic = [k for k, (_, type) in enumerate(kernel._parameters) if is_generic(type)]
        self._by_classes: dict[tuple[Any, ...], Kernel] = {}

    def launch(self, dim: Any, inputs: Any, outputs: Any) -> bool:
        kernel = self._kernel
        arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
        deciding = [arguments[k] for k in self._generic]
        classes = tuple([x._array_type_ if type(x) is array else type(x) for x in deciding])
        if (special := self._by_classes.get(classes)) is None:
            special = specialised_for(kernel, arguments)
            if all(map(_is_typed_by_class, deciding)):
                self._by_classes[classes] = special
        run(special, dim, arguments, ())
        return True


def _is_typed_by_class(value: object) -> bool:
    """The class of another library's array does not say what it holds."""
    known = type_of(value)
    return type(value) is array or (known is not None and not isinstance(known, ArrayType))


class _Flattening:
    """Replaces each struct among the arguments with its leaves."""

    def __init__(self, kernel: Kernel, launcher: Launcher) -> None:
        self._name, self._parameters, self._launcher = kernel.key, kernel._parameters, launcher
        # Last first, so that replacing one does not move the next.
        self._structs = [
            (position, type, [operator.attrgetter(path[1:]) for path, _ in leaves(type, "")])
            for position, (_, type) in reversed(list(enumerate(self._parameters)))
            if is_struct_type(type)
        ]

    def launch(self, dim: Any, inputs: Any, outputs: Any) -> bool:
        arguments = arguments_for(self._name, self._parameters, inputs, outputs)
        for position, expected, getters in self._structs:
            value = arguments[position]
            if type(value) is not expected:
                try:
                    convert_argument(value, expected, written=False)
                except TypeError as error:
                    raise blame(self._name, error, self._parameters[position].name) from None
            arguments[position : position + 1] = [get(value) for get in getters]
        return self._launcher.launch(dim, arguments, ())


class _Holding:
    """Keeps alive any array that the kernel may have stored in an array of structs."""

    def __init__(self, program: Program, launcher: Launcher) -> None:
        self._program, self._launcher = program, launcher

    def launch(self, dim: Any, inputs: Any, outputs: Any) -> bool:
        arguments = arguments_for(self._program.name, self._program.parameters, inputs, outputs)
        try:
            return self._launcher.launch(dim, arguments, ())
        finally:
            hold_arguments(self._program, arguments)


def _holders(program: Program) -> list[int]:
    return [k for k in program.written if holds_arrays(program.parameters[k].type.dtype)]


def hold_arguments(program: Program, arguments: Sequence[Any]) -> None:
    if not (holders := _holders(program)):
        return
    arrays = [k for k in program.used if isinstance(program.parameters[k].type, ArrayType)]
    given = {k: arguments[k] for k in arrays}
    shared = {k: x._memory if isinstance(x, array) else borrow(x) for k, x in given.items()}
    memories = {k: memory for k, memory in shared.items() if memory is not None}
    for k in holders:
        if k in memories:
            holdings.hold(memories[k], memories.values(), sources=memories.values())


def _native_parameter(kind: Any, written: bool) -> _native.ArrayParameter | _native.ValueParameter:
    if isinstance(kind, ArrayType):
        assert kind.ndim is not None
        return _native.ArrayParameter(
            kind, kind.ndim, written, kind.dtype._numpy_, kind.dtype._shape_
        )
    scalar = kind._wp_scalar_type_
    storage = "bool" if scalar is bool_ else f"{scalar._numpy_.kind}{8 * scalar._size_}"
    return _native.ValueParameter(kind, scalar, scalar._numpy_.type, storage, kind._length_)


class _Fallback:
    """What the native launcher turns to for a new variant, a conversion or an error."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def extents(self, dim: object) -> tuple[int, ...]:
        try:
            return launch_extents(dim)
        except COMPLAINTS as error:
            raise blame(self._program.name, error) from None

    def arguments(self, inputs: object, outputs: object) -> list[object]:
        return arguments_for(self._program.name, self._program.parameters, inputs, outputs)

    def convert(self, index: int, argument: object) -> object:
        parameter = self._program.parameters[index]
        try:
            return convert_argument(argument, parameter.type, index in self._program.written)
        except COMPLAINTS as error:
            raise blame(self._program.name, error, parameter.name) from None

    def plan(
        self,
        rank: int,
        short_rows: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> _native.Plan:
        return compile_program(self._program, Variant(rank, short_rows, layouts, overlaps)).plan
