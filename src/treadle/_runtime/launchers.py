"""What stands between a kernel and its compiled code.

The native launcher takes scalars, composites and arrays. A generic kernel, or one with structs,
has another launcher in front of it, so that ordinary launches pay nothing for either.
"""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from treadle import _native
from treadle._gpu import linking
from treadle._kernel import Kernel
from treadle._pipeline import Parameter, Program, Variant, short_row_limit
from treadle._runtime import read_only
from treadle._runtime.arguments import (
    argument_list,
    blame,
    convert_argument,
    launch_extents,
)
from treadle._runtime.arrays import array, holdings
from treadle._runtime.arrays.memory import borrow
from treadle._runtime.compiling import compiled_for_cpu, compiled_for_gpu
from treadle._runtime.devices import CPU, Device, gpu_at, gpus_in_use
from treadle._runtime.inference import specialised_for
from treadle._runtime.streams import Stream
from treadle._types import ArrayType, bool_, is_generic, is_struct_type, leaves, type_of
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays


class Launcher(Protocol):
    """A launcher for GPUs takes a stream last."""

    @property
    def launch(self) -> Callable[..., bool]:
        """Takes `dim`, `inputs` and `outputs`. Returns False, having done nothing, if the
        settings have changed."""


# A kernel's attribute for its launcher, along with the kernel, since a twin copies attributes.
_GPU_LAUNCHER = "_gpu_launcher"


def run(kernel: Kernel, dim: object, inputs: object, outputs: object) -> None:
    launcher = kernel._launcher
    while launcher is None or not launcher.launch(dim, inputs, outputs):
        launcher = kernel._launcher = make_launcher(kernel)


def run_on_gpu(
    kernel: Kernel, dim: object, inputs: object, outputs: object, stream: Stream
) -> None:
    owner, launcher = vars(kernel).get(_GPU_LAUNCHER, (None, None))
    while owner is not kernel or not launcher.launch(dim, inputs, outputs, stream):
        owner, launcher = vars(kernel)[_GPU_LAUNCHER] = kernel, make_launcher(kernel, for_gpu=True)


def make_launcher(kernel: Kernel, for_gpu: bool = False) -> Launcher:
    if kernel.is_generic:
        return _Specialising(kernel)
    # Read first: if a setting changes while the program is built, the launcher is born retired.
    epoch = _native.epoch()
    program = kernel._program()
    launcher: Launcher = (_OnGpu if for_gpu else _native_launcher)(program, epoch)
    if _nests(program) or read_only.exposed_parameters(program):
        launcher = _Holding(program, launcher, epoch)
    if any(is_struct_type(parameter.type) for parameter in kernel._parameters):
        launcher = _Flattening(kernel, launcher)
    return launcher


def _native_parameters(program: Program) -> list[Any]:
    return [
        _native_parameter(parameter.type, index in program.written)
        for index, parameter in enumerate(program.parameters)
    ]


def _native_launcher(program: Program, epoch: int) -> _native.Launcher:
    parameters, pairs = _native_parameters(program), program.watched_pairs
    return _native.Launcher(parameters, pairs, short_row_limit(), epoch, _CpuFallback(program))


class _OnGpu:
    """Queues a launch, and tells a capture how to repeat it."""

    def __init__(self, program: Program, epoch: int) -> None:
        self._program, self._fallback = program, _GpuFallback(program)
        self._launcher = _native.CudaLauncher(
            _native_parameters(program), program.watched_pairs, epoch, self._fallback
        )

    def launch(self, dim: Any, inputs: Any, outputs: Any, stream: Stream) -> bool:
        if stream.device._capture is None or (capture := stream._capture()) is None:
            return self._launcher.launch(dim, inputs, outputs, stream._native)
        program, fallback, ordinal = self._program, self._fallback, stream.device.ordinal
        given = enumerate(fallback.arguments(inputs, outputs))
        values = [copy.copy(fallback.convert(k, value, ordinal)) for k, value in given]
        extents = fallback.extents(dim)

        def repeat(queue: _native.CudaStream) -> None:
            while not _on_gpu(program, _native.epoch())._launcher.launch(
                extents, values, (), queue
            ):
                pass

        if is_current := self._launcher.launch(extents, values, (), stream._native):
            capture.work.append(repeat)
        return is_current


def _latest(make: Callable[[Program, int], Any]) -> Callable[[Program, int], Any]:
    """Keeps one launcher with each program: that of the last epoch."""

    def launcher_of(program: Program, epoch: int) -> Any:
        made_in, launcher = program.memo.get(make, (None, None))
        if made_in != epoch:
            _, launcher = program.memo[make] = epoch, make(program, epoch)
        return launcher

    return launcher_of


_launcher_of, _on_gpu = _latest(_native_launcher), _latest(_OnGpu)


def run_program(
    program: Program, dim: object, arguments: Sequence[Any], device: Device = CPU
) -> None:
    """For a program that is no kernel's own, such as a derivative."""
    make: Any = _launcher_of if device is CPU else _on_gpu
    stream = () if device is CPU else (device.stream,)
    while not make(program, _native.epoch()).launch(dim, arguments, (), *stream):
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

    def launch(self, dim: Any, inputs: Any, outputs: Any, stream: Stream | None = None) -> bool:
        kernel = self._kernel
        arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
        deciding = [arguments[k] for k in self._generic]
        classes = tuple([x._array_type_ if type(x) is array else type(x) for x in deciding])
        if (special := self._by_classes.get(classes)) is None:
            special = specialised_for(kernel, arguments)
            if all(map(_is_typed_by_class, deciding)):
                self._by_classes[classes] = special
        if stream is None:
            run(special, dim, arguments, ())
        else:
            run_on_gpu(special, dim, arguments, (), stream)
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

    def launch(self, dim: Any, inputs: Any, outputs: Any, *stream: Stream) -> bool:
        arguments = arguments_for(self._name, self._parameters, inputs, outputs)
        for position, expected, getters in self._structs:
            value = arguments[position]
            if type(value) is not expected:
                try:
                    convert_argument(value, expected, written=False)
                except TypeError as error:
                    raise blame(self._name, error, self._parameters[position].name) from None
            arguments[position : position + 1] = [get(value) for get in getters]
        return self._launcher.launch(dim, arguments, (), *stream)


class _Holding:
    """For a kernel that reaches arrays by address. It checks those that are inside arrays of
    structs, and keeps alive any that the kernel may have stored there."""

    def __init__(self, program: Program, launcher: Launcher, epoch: int) -> None:
        self._program, self._launcher, self._epoch = program, launcher, epoch
        self._nests, self._exposed = _nests(program), read_only.exposed_parameters(program)
        self._stores_arrays = bool(_holders(program))

    def launch(self, dim: Any, inputs: Any, outputs: Any, *stream: Stream) -> bool:
        program, device = self._program, stream[0].device if stream else CPU
        arguments = arguments_for(program.name, program.parameters, inputs, outputs)
        for k in self._nests:
            if type(arguments[k]) is not array or gpus_in_use():
                self._check(k, arguments[k], device)
        launcher, extra = self._launcher, []
        if self._exposed and (edges := read_only.boundaries([arguments[k] for k in self._exposed])):
            make: Any = _on_gpu if stream else _launcher_of
            launcher = make(read_only.guarded(program), self._epoch)
            extra.append(read_only.table_of(edges, device))
        try:
            return launcher.launch(dim, arguments, extra, *stream)
        finally:
            if self._stores_arrays:
                hold_arguments(program, arguments)

    def _check(self, position: int, argument: Any, device: Device) -> None:
        name, type = self._program.parameters[position]
        try:
            convert_argument(argument, type, False, device)
        except COMPLAINTS as error:
            raise blame(self._program.name, error, name) from None


def _nests(program: Program) -> list[int]:
    """The parameters that are arrays of structs that hold arrays."""
    types = enumerate(parameter.type for parameter in program.parameters)
    return [k for k, type in types if isinstance(type, ArrayType) and holds_arrays(type.dtype)]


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

    def convert(self, index: int, argument: object, ordinal: int | None = None) -> object:
        parameter = self._program.parameters[index]
        device = CPU if ordinal is None else gpu_at(ordinal)
        try:
            return convert_argument(
                argument, parameter.type, index in self._program.written, device
            )
        except COMPLAINTS as error:
            raise blame(self._program.name, error, parameter.name) from None


class _CpuFallback(_Fallback):
    def plan(
        self,
        rank: int,
        short_rows: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> _native.Plan:
        return compiled_for_cpu(self._program, Variant(rank, short_rows, layouts, overlaps)).plan


class _GpuFallback(_Fallback):
    def plan(
        self, rank: int, lone: bool, layouts: tuple[int, ...], overlaps: tuple[tuple[int, int], ...]
    ) -> _native.CudaPlan:
        variant = Variant(rank, False, layouts, overlaps, lone)
        return linking.link(compiled_for_gpu(self._program, variant))
