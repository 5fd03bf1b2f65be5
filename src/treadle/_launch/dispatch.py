"""The way of any launch that is not a plain one on the CPU."""

from collections.abc import Sequence
from typing import Any

from treadle import _settings
from treadle._devices import recording, streams
from treadle._devices.devices import CPU, Device
from treadle._kernel import Kernel
from treadle._runtime import blocks
from treadle._runtime.calls import pinned
from treadle._runtime.labels import has_labels, without_labels
from treadle._runtime.launchers import launcher_for
from treadle._trace.adjoint_launches import launch_adjoint


def dispatch(
    kernel: Kernel,
    given: tuple[Any, Any, Any],
    stream: streams.Stream | None,
    block_dim: int | None,
    adjoints: tuple[Sequence[Any], Sequence[Any]] | None,
    record_tape: bool,
    is_claimable: bool = False,
) -> None:
    """`given` is `dim`, `inputs` and `outputs`. No `stream` stands for the CPU. With `adjoints`,
    for the inputs and for the outputs, it runs the backward pass."""
    device = CPU if stream is None else stream.device
    dim, inputs, outputs = given
    kernel, dim = blocks.kernel_for(kernel, dim, inputs, outputs, block_dim, device)
    is_recorded = recording.recorders or (stream is not None and stream.device._capture)
    if adjoints is None and not is_recorded:
        return _run(
            kernel, (dim, inputs, outputs), device, () if stream is None else (stream._native,)
        )
    if has_labels(dim, inputs, outputs):
        kernel, dim, inputs, outputs = without_labels(kernel, dim, inputs, outputs)
    call = pinned(kernel, dim, inputs, outputs, device)
    with recording.UNRECORDED if stream is None else streams.using(stream):
        tape: Any = recording.tape()
        if adjoints is not None:
            launch_adjoint(call, *adjoints)
        elif tape is not None:
            tape.record(call, record_tape, is_claimable)
        else:
            call.submit()


def _run(
    kernel: Kernel, given: tuple[Any, Any, Any], device: Device, stream: tuple[Any, ...]
) -> None:
    settings = _settings.in_force
    launcher = launcher_for(kernel, settings, device)
    if device is CPU and kernel._ready[0] is not settings:
        kernel._ready = settings, launcher.launch, not kernel._program(settings).block_size
    try:
        return launcher.launch(*given, *stream)
    except TypeError:  # Found this way, fields cost other launches nothing.
        if not has_labels(*given):
            raise
    run_with_labels(kernel, given, device, stream)


def run_with_labels(
    kernel: Kernel, given: tuple[Any, Any, Any], device: Device = CPU, stream: tuple[Any, ...] = ()
) -> None:
    placed, *plain = without_labels(kernel, *given)
    launcher_for(placed, _settings.in_force, device).launch(*plain, *stream)
