"""Decides how many threads a launch's blocks have, and what runs them. docs/tiles.md has the rules.

A GPU runs a block on its own threads if it can. Otherwise one thread does a whole block's work,
in a *folded* kernel that is launched over the blocks.
"""

import math
from collections.abc import Sequence
from typing import Any

from treadle import _logs, _settings
from treadle._analysis.block_size import Dependence
from treadle._analysis.block_use import BlockUse
from treadle._analysis.private_tiles import Privacy
from treadle._devices.devices import CPU, Device
from treadle._diagnostics import CompileError
from treadle._fields.domains import Domain
from treadle._ir import ops
from treadle._ir.blocks import WARP, first_shuffle
from treadle._kernel import Kernel, threads_in_block
from treadle._passes.fold import Folding
from treadle._pipeline.compiling import can_cooperate_on_gpu
from treadle._pipeline.placement import Placement
from treadle._runtime.arguments import blame, launch_extents
from treadle._runtime.calls import Call
from treadle._runtime.inference import specialised
from treadle._settings import Settings
from treadle._types.conversion import COMPLAINTS

Extents = tuple[int, ...]


def kernel_for(
    kernel: Kernel, dim: Any, inputs: Any, outputs: Any, block_dim: int | None, device: Device
) -> tuple[Kernel, Any]:
    """The kernel to launch, which is not generic, and its `dim`."""
    settings, kernel = _settings.in_force, specialised(kernel, inputs, outputs)
    if type(block_dim) is int and block_dim == 1:
        return kernel, dim
    if device is not CPU:
        threads_in_block(block_dim)  # A GPU refuses a bad one for any kernel.
    if not kernel._block_use(settings).matters or (size := threads_in_block(block_dim)) == 1:
        return kernel, dim
    try:
        extents = dim.shape if isinstance(dim, Domain) else launch_extents(dim)
    except COMPLAINTS as error:
        raise blame(kernel.key, error) from None
    if device is not CPU:
        chosen, blocks = _on_gpu(kernel, extents, size, settings)
    else:
        chosen, blocks = _on_lone_threads(
            kernel, extents, block_dim, settings, isinstance(dim, Domain)
        )
    if not isinstance(dim, Domain):
        return chosen, blocks
    start = Placement(tuple(each.start for each in dim.ranges), ())
    return (chosen._placed(start), blocks) if chosen._unfolded else (chosen, dim)


def tiled(
    kernel: Kernel,
    blocks: Extents,
    inputs: Any,
    outputs: Any,
    block_dim: int | None,
    device: Device,
) -> tuple[Extents, int]:
    """The `dim` and `block_dim` of the `launch` that a `launch_tiled` of `blocks` stands for."""
    settings, size = _settings.in_force, threads_in_block(block_dim)
    if device is not CPU:
        return (*blocks, size), size
    if size == 1:
        return blocks, 1
    use = specialised(kernel, inputs, outputs)._block_use(settings)
    dependence = use.dependence(len(blocks))
    if dependence is Dependence.NONE:
        return blocks, 1
    if not settings.enable_cpu_blocks:
        if dependence is Dependence.ADAPTS or (not _is_given(block_dim) and use.only_asks_size):
            return blocks, 1
    return (*blocks, size), size


def kernel_for_jax(
    kernel: Kernel,
    extents: Sequence[int],
    block_dim: int | None,
    placement: Placement | None,
    settings: Settings,
) -> tuple[Kernel, Extents]:
    """As `kernel_for`, for any platform, which JAX learns only later. The kernel is not generic."""
    blocks = tuple(extents)
    if kernel._block_use(settings).matters:
        is_placed = bool(placement and any(placement.first_thread))
        kernel, blocks = _on_lone_threads(kernel, blocks, block_dim, settings, is_placed)
    return kernel._placed(placement) if placement else kernel, blocks


def kernel_to_inspect(kernel: Kernel, block_dim: int | None) -> Kernel:
    """One that compiles, for whoever needs a program's signature ahead of a launch."""
    if kernel.is_generic or kernel._block_use(_settings.in_force).runs_alone:
        return kernel
    return kernel._in_blocks(threads_in_block(block_dim))


def to_differentiate(call: Call) -> Call:
    """For a kernel that `kernel_for` gave. A derivative has no barriers, on a GPU either."""
    kernel, extents, size = call.kernel, call.extents, call.program.block_size
    if kernel is None or not size or ops.DEVICE not in call.program.function.ops:
        return call
    if first_shuffle(call.program.function):
        return call  # To be refused: a folded block would run the snippet's other side.
    if not kernel._unplaced and _is_one_thread_enough(
        kernel._in_blocks(1), extents, size, call.settings
    ):
        kernel, extents = kernel._in_blocks(1), extents[:-1] or (1,)
    else:
        folding, extents = Folding.of(extents, size)
        kernel = kernel._folded(folding)
    return call._replace(kernel=kernel, program=kernel._program(call.settings), extents=extents)


def _on_lone_threads(
    kernel: Kernel,
    extents: Extents,
    block_dim: int | None,
    settings: Settings,
    is_placed: bool = False,
) -> tuple[Kernel, Extents]:
    """With `is_placed`, coordinates need not start at zero."""
    use, size = kernel._block_use(settings), threads_in_block(block_dim)
    if size == 1 or 0 in extents:
        return kernel_to_inspect(kernel, block_dim), extents
    if use.runs_alone and not settings.enable_cpu_blocks:
        if _is_written_for_blocks_of_one(kernel.key, use, extents, size, _is_given(block_dim)):
            return kernel, extents
    if not is_placed and _is_one_thread_enough(kernel, extents, size, settings):
        return kernel, extents[:-1] or (1,)
    if ops.DEVICE not in kernel._in_blocks(size)._program(settings).function.ops:
        return kernel._in_blocks(size), extents
    folding, blocks = Folding.of(extents, size)
    if folding.remainder:
        try:
            kernel._in_blocks(size, folding.remainder)._program(settings)
        except CompileError as error:
            raise _not_whole(
                kernel, "has tiles that fit only a whole block", extents, size
            ) from error
    return kernel._folded(folding), blocks


def _is_given(block_dim: Any) -> bool:
    return block_dim is not None and block_dim > 0


def _is_written_for_blocks_of_one(
    name: str, use: BlockUse, extents: Extents, size: int, is_given: bool
) -> bool:
    """Whether the launch has no meaning on a GPU to keep, but has one on Warp's CPU."""
    within = [k for k, n in enumerate(extents) if n > 1 and math.prod(extents[k + 1 :]) % size]
    privacy, is_whole = use.privacy(frozenset(within), size), math.prod(extents) % size == 0
    if is_given:
        return privacy is Privacy.PRIVATE and not use.exchanges
    if use.exchanges:
        return privacy is Privacy.PRIVATE or (use.strides and not is_whole)
    if privacy is Privacy.UNCLEAR and is_whole:
        message = (
            f"kernel `{name}` runs in blocks of one thread, since its threads may disagree about a "
            f"tile operation, but a GPU would give it {size}; say which is meant with `block_dim`"
        )
        _logs.warn(message, RuntimeWarning, stacklevel=1)
    return privacy is not Privacy.SHARED or use.only_asks_size or not is_whole


def _is_one_thread_enough(kernel: Kernel, extents: Extents, size: int, settings: Settings) -> bool:
    """Whether each row is a block, and a single thread would give the same bits for it."""
    use = kernel._block_use(settings)
    return extents[-1] == size and use.dependence(len(extents) - 1) is Dependence.NONE


def _on_gpu(
    kernel: Kernel, extents: Extents, size: int, settings: Settings
) -> tuple[Kernel, Extents]:
    """Threads that wait for each other cannot take turns, so then their block is folded."""
    is_whole = math.prod(extents) % size == 0
    in_blocks = kernel._in_blocks(size, has_warps=is_whole and size % WARP == 0)
    if ops.DEVICE not in (program := in_blocks._program(settings)).function.ops:
        return in_blocks, extents
    if not is_whole:
        raise _not_whole(kernel, "uses tiles, so its blocks must be whole", extents, size)
    if 0 in extents or can_cooperate_on_gpu(program, len(extents)):
        return in_blocks, extents
    folding, blocks = Folding.of(extents, size)
    return kernel._folded(folding), blocks


def _not_whole(kernel: Kernel, reason: str, extents: Extents, size: int) -> ValueError:
    return ValueError(
        f"kernel `{kernel.key}` {reason}, but {math.prod(extents)} threads do not divide into "
        f"blocks of {size}; round `dim` up, or use `launch_tiled`"
    )
