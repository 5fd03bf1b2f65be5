"""Running a kernel from Python."""

import inspect
from collections.abc import Sequence
from typing import Any

from treadle import _settings
from treadle._arrays import array
from treadle._arrays.memory import device_of
from treadle._devices import streams
from treadle._devices.devices import CPU, DeviceLike, get_device, may_be_on_gpu
from treadle._devices.recording import recorders
from treadle._fields.domains import Domain
from treadle._kernel import Kernel, threads_in_block
from treadle._launch.dispatch import dispatch, run_with_labels
from treadle._launch.recorded import Launch
from treadle._runtime import blocks
from treadle._runtime.arguments import arguments_for, blame, launch_extents
from treadle._runtime.inference import specialised, specialised_for
from treadle._runtime.labels import has_labels
from treadle._types.conversion import COMPLAINTS

_NOTHING = ()


def launch(
    kernel: Kernel,
    dim: int | Sequence[int] | Domain,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    adj_inputs: Sequence[Any] = (),
    adj_outputs: Sequence[Any] = (),
    device: DeviceLike = None,
    stream: streams.Stream | None = None,
    adjoint: bool = False,
    record_tape: bool = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int | None = None,
) -> Any:
    """Run `kernel` once for each point of a grid.

    On the CPU it has finished on return. On a GPU it is queued, and a check that fails in it
    raises at the next synchronisation.

    Args:
        kernel: A function decorated with `@kernel`. Its first launch compiles it.
        dim: The number of threads, the extents of up to four axes, or a `fields.Domain`.
        inputs: The kernel's arguments, in order.
        outputs: More arguments, which follow `inputs`. Where the split falls makes no difference.
        adj_inputs, adj_outputs: For `adjoint`, what stands in for each argument's `grad`, or None.
        device: Where to run, by default on the current device. The arrays must be there.
        stream: A GPU's stream to run on, in place of its current one.
        adjoint: Whether to run the kernel's backward pass instead, at the arrays' present values.
        record_tape: Whether an active `Tape` differentiates this launch.
        record_cmd: Whether to run nothing now, and return a `Launch` that can run later.

    Tiles and `block_dim()` see blocks of `block_dim` consecutive threads on every device. The
    default is 256, but on the CPU a kernel that is written for blocks of one keeps those: see the
    manual's page on tiles. `max_blocks` has no effect.
    """
    try:
        settings, run, ignores_block = kernel._ready
    except AttributeError:
        raise TypeError(
            f"`kernel` must be a kernel, not {kernel!r}; decorate a function with @treadle.kernel"
        ) from None
    if inputs is _NOTHING and isinstance(dim, list | tuple):
        try:  # The arguments may be in the place of `dim`; some paths would just call them missing.
            launch_extents(dim)
        except COMPLAINTS as error:
            raise blame(kernel.key, error) from None
    if record_cmd:
        where = device if stream is None else streams.stream_on(None, stream).device
        recorded = _record(kernel, dim, inputs, outputs, where, adjoint, block_dim)
        recorded._record_tape = record_tape
        for index, value in enumerate([*adj_inputs, *adj_outputs] if adjoint else ()):
            recorded.set_param_at_index(index, value, adjoint=True)
        return recorded
    queue = None
    if stream is not None or (may_be_on_gpu if device is None else device != "cpu"):
        if stream is not None or (device := get_device(device)) is not CPU:
            queue = streams.stream_on(device if stream is None else None, stream)
    if not (queue or adjoint or recorders):
        if run is None and kernel.is_generic:
            settings, run, ignores_block = (kernel := specialised(kernel, inputs, outputs))._ready
        if settings is _settings.in_force and (ignores_block or block_dim == 1):
            try:
                return run(dim, inputs, outputs)
            except TypeError:  # Found this way, fields cost other launches nothing.
                if not has_labels(dim, inputs, outputs):
                    raise
            return run_with_labels(kernel, (dim, inputs, outputs))
    adjoints = (adj_inputs, adj_outputs) if adjoint else None
    return dispatch(kernel, (dim, inputs, outputs), queue, block_dim, adjoints, record_tape)


_BLOCKS_ON_EACH_PROCESSOR = 4
_SIGNATURE = inspect.signature(launch)
_OPTIONS = list(_SIGNATURE.parameters)[4:]


def launch_tiled(
    kernel: Kernel,
    dim: int | Sequence[int],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *args: Any,
    **options: Any,
) -> Any:
    """As `launch`, but `dim` counts blocks. Each has `block_dim` threads, which are one more axis
    of `tid()`. On the CPU, a kernel that cannot tell, or that adapts to `block_dim()`, runs one
    thread a block."""
    if args:
        _SIGNATURE.bind(kernel, dim, inputs, outputs, *args, **options)  # Raises, as Python would.
        options.update(zip(_OPTIONS, args, strict=False))
    if len(counts := launch_extents(dim)) > 3:
        raise ValueError(
            f"`dim` has {len(counts)} axes, but a tiled launch has at most 3; merge some"
        )
    stream, device = options.get("stream"), options.get("device")
    if stream is not None:
        device = streams.stream_on(None, stream).device
    else:
        device = get_device(device) if may_be_on_gpu or device is not None else CPU
    if isinstance(kernel, Kernel):
        dim, options["block_dim"] = blocks.tiled(
            kernel, counts, inputs, outputs, options.get("block_dim"), device
        )
    return launch(kernel, dim, inputs, outputs, **options)


def get_suggested_block_size(kernel: Kernel, device: DeviceLike = None) -> tuple[int, int]:
    """A `block_dim` for the kernel, and how many such blocks fill the device: (1, 1) on the CPU."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"`kernel` must be a kernel, not {type(kernel).__name__}")
    if (where := get_device(device)) is CPU:
        return 1, 1
    return threads_in_block(None), _BLOCKS_ON_EACH_PROCESSOR * where.sm_count


def launch_beside(kernel: Kernel, dim: Any, arguments: Sequence[Any]) -> None:
    """Launches where the first argument is, which is an array or its memory."""
    first = arguments[0]
    device = first.device if isinstance(first, array) else device_of(first)
    launch(kernel, dim, arguments, device="cpu" if device is CPU else device)


def _record(
    kernel: Kernel,
    dim: Any,
    inputs: Any,
    outputs: Any,
    device: DeviceLike,
    adjoint: bool,
    block_dim: int | None,
) -> Launch:
    arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
    special = specialised_for(kernel, arguments)
    recorded = Launch(special, device, block_dim=block_dim, adjoint=adjoint)
    recorded.set_dim(dim)
    recorded.set_params(arguments)
    return recorded
