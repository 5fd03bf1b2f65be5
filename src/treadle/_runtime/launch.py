"""Running a kernel from Python."""

from collections.abc import Sequence
from typing import Any

from treadle import _native
from treadle._kernel import Kernel
from treadle._pipeline import Program, Variant, compile_program, short_row_limit
from treadle._runtime.arguments import (
    COMPLAINTS,
    argument_list,
    convert_argument,
    launch_extents,
)
from treadle._runtime.devices import DeviceLike, get_device
from treadle._types import ArrayType, bool_


def launch(
    kernel: Kernel,
    dim: int | Sequence[int],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    adj_inputs: Sequence[Any] = (),
    adj_outputs: Sequence[Any] = (),
    device: DeviceLike = None,
    stream: object = None,
    adjoint: bool = False,
    record_tape: bool = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int | None = None,
) -> None:
    """Run `kernel` once for each point of a grid, and return when it has finished.

    Args:
        kernel: A function decorated with `@kernel`. Its first launch compiles it.
        dim: The number of threads, or the extents of up to four axes.
        inputs: The kernel's arguments, in order.
        outputs: More arguments, which follow `inputs`. Where the split falls makes no difference.
        device: Where to run. The only device is "cpu".

    `stream`, `max_blocks` and `block_dim` concern GPUs, and `adj_inputs`, `adj_outputs` and
    `record_tape` concern derivatives; they have no effect. `adjoint` and `record_cmd` raise
    NotImplementedError.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"`kernel` must be a kernel, not {kernel!r}; decorate a function with @treadle.kernel"
        )
    if adjoint:
        raise NotImplementedError("Treadle cannot differentiate kernels yet; drop adjoint=True")
    if record_cmd:
        raise NotImplementedError("Treadle cannot record launches yet; drop record_cmd=True")
    if device is not None and device != "cpu":
        get_device(device)

    launcher = kernel._launcher
    while launcher is None or not launcher.launch(dim, inputs, outputs):
        launcher = kernel._launcher = _make_launcher(kernel)


def _make_launcher(kernel: Kernel) -> _native.Launcher:
    # Read first: if a setting changes while the program is built, the launcher is born retired.
    epoch = _native.epoch()
    program = kernel._program()
    parameters = [
        _native_parameter(parameter.type, index in program.written)
        for index, parameter in enumerate(program.parameters)
    ]
    fallback = _Fallback(program)
    return _native.Launcher(parameters, program.watched_pairs, short_row_limit(), epoch, fallback)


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
            raise self._blame(error) from None

    def arguments(self, inputs: object, outputs: object) -> list[object]:
        names = [parameter.name for parameter in self._program.parameters]
        try:
            return argument_list(names, inputs, outputs)
        except COMPLAINTS as error:
            raise self._blame(error) from None

    def convert(self, index: int, argument: object) -> object:
        parameter = self._program.parameters[index]
        try:
            return convert_argument(argument, parameter.type, index in self._program.written)
        except COMPLAINTS as error:
            raise self._blame(error, f", parameter `{parameter.name}`") from None

    def plan(
        self,
        rank: int,
        short_rows: bool,
        layouts: tuple[int, ...],
        overlaps: tuple[tuple[int, int], ...],
    ) -> _native.Plan:
        return compile_program(self._program, Variant(rank, short_rows, layouts, overlaps)).plan

    def _blame(self, error: Exception, where: str = "") -> Exception:
        kind = next(kind for kind in COMPLAINTS if isinstance(error, kind))
        return kind(f"kernel `{self._program.name}`{where}: {error}")
