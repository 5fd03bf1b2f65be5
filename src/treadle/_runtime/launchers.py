"""What stands between a kernel and its compiled code.

The native launcher takes scalars, composites and arrays. A kernel with structs has another launcher
in front of it, so that ordinary launches pay nothing for them.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from treadle import _native
from treadle._arrays import array, holdings
from treadle._arrays.memory import borrow
from treadle._devices import loans
from treadle._devices.devices import CPU, Device, gpus_in_use
from treadle._frontend.values import machine_type
from treadle._kernel import Kernel
from treadle._pipeline import LARGE_LAUNCH, Program, short_row_limit
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import INDIRECT
from treadle._runtime import sharing
from treadle._runtime.arguments import (
    arguments_for,
    blame,
    convert_argument,
)
from treadle._runtime.assumptions import assumptions_of
from treadle._runtime.fallbacks import CpuFallback, GpuFallback
from treadle._settings import Settings
from treadle._types import ArrayType, is_struct_type
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays, leaf_getters


class Launcher(Protocol):
    @property
    def launch(self) -> Callable[..., None]:
        """Takes `dim`, `inputs` and `outputs`, and on a GPU a native stream."""


def launcher_for(kernel: Kernel, settings: Settings, device: Device = CPU) -> Launcher:
    """The kernel must not be generic."""
    launchers: dict[Any, Launcher] = kernel._launchers if device is CPU else kernel._gpu_launchers
    key = settings if device is CPU else (settings, device.ordinal)
    if key not in launchers:
        launchers[key] = _for_kernel(kernel, settings, device)
    return launchers[key]


def _for_kernel(kernel: Kernel, settings: Settings, device: Device) -> Launcher:
    launcher = _for_program(kernel._program(settings), settings, device)
    if any(is_struct_type(parameter.type) for parameter in kernel._parameters):
        return _StructLauncher(kernel, launcher)
    return launcher


def _for_program(program: Program, settings: Settings, device: Device) -> Launcher:
    if _holders(program) or program.indirection:
        return _IndirectLauncher(program, settings, device)
    launcher: Launcher = _native_launcher(program, settings, device.is_cuda)
    return launcher


def _native_parameters(program: Program) -> list[Any]:
    return [
        _native_parameter(parameter.type, index in program.written)
        for index, parameter in enumerate(program.parameters)
    ]


def _native_launcher(program: Program, settings: Settings, for_gpu: bool) -> Any:
    parameters, pairs = _native_parameters(program), program.watched_pairs(settings.check_races)
    if for_gpu:
        return _native.CudaLauncher(parameters, pairs, GpuFallback(program, settings))
    fallback = CpuFallback(program, settings)
    return _native.Launcher(parameters, pairs, short_row_limit(settings), LARGE_LAUNCH, fallback)


# For a program that is no kernel's own, such as a derivative, or that was recorded.
launcher_of, native_launcher_of = memoised(_for_program), memoised(_native_launcher)


class _StructLauncher:
    """Replaces each struct among the arguments with its leaves."""

    def __init__(self, kernel: Kernel, launcher: Launcher) -> None:
        self._name, self._parameters, self._launcher = kernel.key, kernel._parameters, launcher
        # Last first, so that replacing one does not move the next.
        self._structs = [
            (position, type, list(leaf_getters(type)))
            for position, (_, type) in reversed(list(enumerate(self._parameters)))
            if is_struct_type(type)
        ]

    def launch(self, dim: Any, inputs: Any, outputs: Any, *stream: Any) -> None:
        arguments = arguments_for(self._name, self._parameters, inputs, outputs)
        for position, expected, getters in self._structs:
            value = arguments[position]
            if type(value) is not expected:
                try:
                    value = convert_argument(value, expected, written=False)
                except TypeError as error:
                    raise blame(self._name, error, self._parameters[position].name) from None
            arguments[position : position + 1] = [get(value) for get in getters]
        return self._launcher.launch(dim, arguments, (), *stream)


class _IndirectLauncher:
    """For a kernel that reaches arrays by address. It checks those that are inside arrays of
    structs, and keeps alive any that the kernel may have stored there."""

    def __init__(self, program: Program, settings: Settings, device: Device) -> None:
        self._program, self._settings, self._device = program, settings, device
        self._holders, self._stores_arrays = _holders(program), bool(_written_holders(program))
        self._launcher = _native_launcher(program, settings, device.is_cuda)

    def launch(self, dim: Any, inputs: Any, outputs: Any, *stream: Any) -> None:
        program, device, launcher = self._program, self._device, self._launcher
        arguments = arguments_for(program.name, program.parameters, inputs, outputs)
        for k in self._holders:
            if type(arguments[k]) is not array or gpus_in_use():
                self._check(k, arguments[k], device)
        special, extra = assumptions_of(program, arguments, self._settings, device).applied(device)
        if special is not program:
            launcher = native_launcher_of(special, self._settings, device.is_cuda)
        if loans.active and INDIRECT in program.all_written:
            loans.settle_all()
        try:
            sharing.run(launcher.launch, dim, arguments, extra, *stream)
        finally:
            if self._stores_arrays:
                hold_arguments(program, arguments)

    def _check(self, position: int, argument: Any, device: Device) -> None:
        name, type = self._program.parameters[position]
        try:
            convert_argument(argument, type, False, device)
        except COMPLAINTS as error:
            raise blame(self._program.name, error, name) from None


def _holders(program: Program) -> list[int]:
    """The parameters that are arrays of structs that hold arrays."""
    types = enumerate(parameter.type for parameter in program.parameters)
    return [k for k, type in types if isinstance(type, ArrayType) and holds_arrays(type.dtype)]


def _written_holders(program: Program) -> list[int]:
    return [k for k in program.written if holds_arrays(program.parameters[k].type.dtype)]


def hold_arguments(program: Program, arguments: Sequence[Any]) -> None:
    """Keeps alive the arrays that a launch may have stored in its arrays of structs."""
    if not (holders := _written_holders(program)):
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
    storage = machine_type(scalar).name
    return _native.ValueParameter(kind, scalar, scalar._numpy_.type, storage, kind._length_)
