"""A launch with its arguments pinned down, so that it can be recorded and run later."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle import _settings
from treadle._arrays import array
from treadle._devices.devices import CPU, Device
from treadle._kernel import Kernel
from treadle._pipeline import Parameter, Program
from treadle._runtime.arguments import arguments_for, blame, convert_argument, launch_extents
from treadle._runtime.deferred import Deferred
from treadle._runtime.inference import specialised_for
from treadle._runtime.launchers import launcher_of
from treadle._types import ArrayType, Composite, is_struct_type, leaves
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import holds_arrays, leaf_getters


class Call(NamedTuple):
    """`values` has an entry for each of the program's parameters, and copies what may change."""

    program: Program
    extents: tuple[int, ...]
    values: Sequence[Any]
    device: Device
    settings: _settings.Settings
    kernel: Kernel | None = None  # With its `arguments`, if the user launched it.
    arguments: Sequence[Any] = ()
    input_count: int = 0  # How many of those were its `inputs`.

    @property
    def arrays(self) -> dict[int, array]:
        """By position, those that the program mentions and that have elements."""
        used, pairs = self.program.used, enumerate(self.values)
        return {k: x for k, x in pairs if isinstance(x, array) and k in used and x._memory.size}

    def run(self) -> None:
        stream = () if self.device is CPU else (self.device.stream._native,)
        launcher = launcher_of(self.program, self.settings, self.device)
        launcher.launch(self.extents, self.values, (), *stream)

    def submit(self) -> None:
        """Gives it to the capture, if there is one."""
        if capture := self.device._taker():
            capture.launch(self)
        else:
            self.run()


def pinned(kernel: Kernel, dim: object, inputs: Any, outputs: Any, device: Device = CPU) -> Call:
    name, settings = kernel.key, _settings.in_force
    try:
        extents = launch_extents(dim)
    except COMPLAINTS as error:
        raise blame(name, error) from None
    arguments = arguments_for(name, kernel._parameters, inputs, outputs)
    kernel = specialised_for(kernel, arguments)
    program = kernel._program(settings)
    values = [
        converted(name, program.parameters[k], value, k in program.written, device)
        for k, value in enumerate(flattened(name, kernel._parameters, arguments))
    ]
    return Call(program, extents, values, device, settings, kernel, arguments, len(inputs))


def flattened(name: str, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Any]:
    """The arguments with each struct replaced by its leaves. None stands for a struct of None."""
    flat = []
    for (parameter, declared), value in zip(parameters, arguments, strict=True):
        if not is_struct_type(declared):
            flat.append(value)
        elif value is None and not declared._is_optional_:
            flat += [None for _ in leaves(declared, "")]
        else:
            if type(value) is not declared:
                value = converted(name, Parameter(parameter, declared), value)
            flat += [get(value) for get in leaf_getters(declared)]
    return flat


def converted(
    name: str, parameter: Parameter, value: Any, written: bool = False, device: Device = CPU
) -> Any:
    if type(value) is array and value._array_type_ is parameter.type and value._writable:
        if value.device is device and not holds_arrays(value.dtype):
            return value
    if isinstance(parameter.type, ArrayType):
        if value is None:
            return None
        value = value._typical() if isinstance(value, Deferred) else value
    elif isinstance(value, Deferred):
        return value._as(parameter.type)
    try:
        result = convert_argument(value, parameter.type, written, device)
    except COMPLAINTS as error:
        raise blame(name, error, parameter.name) from None
    return copy.copy(result) if isinstance(result, Composite) else result
