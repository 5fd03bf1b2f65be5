"""Decides how many threads a launch's blocks have."""

import math
from collections.abc import Sequence
from typing import Any

from treadle._devices.devices import CPU, Device
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._ir import ops
from treadle._kernel import Kernel, threads_in_block
from treadle._runtime.arguments import arguments_for, launch_extents
from treadle._runtime.inference import specialised_for


def kernel_for(
    kernel: Kernel, dim: Any, inputs: Any, outputs: Any, block_dim: int | None, device: Device
) -> Kernel:
    """The kernel to launch over `dim`. On the CPU, with no `block_dim` and with
    `config.enable_cpu_blocks` off, that is `kernel` itself, and a launch need not ask."""
    if device is CPU:
        return kernel
    size = threads_in_block(block_dim)
    if (in_blocks := kernel._in_blocks(size)) is not kernel:
        _check_whole_blocks(in_blocks, dim, inputs, outputs, size)
    return in_blocks


def tiled(
    kernel: Kernel,
    blocks: tuple[int, ...],
    inputs: Any,
    outputs: Any,
    block_dim: int | None,
    device: Device,
) -> tuple[tuple[int, ...], int | None]:
    """The `dim` and `block_dim` of the `launch` that a `launch_tiled` of `blocks` stands for."""
    size = threads_in_block(block_dim)
    return (blocks, None) if device is CPU else ((*blocks, size), size)


def kernel_for_jax(kernel: Kernel, extents: Sequence[int], block_dim: int | None) -> Kernel:
    """For `jax_kernel`, which learns its platform only later. The kernel is not generic."""
    return kernel


def _check_whole_blocks(kernel: Kernel, dim: Any, inputs: Any, outputs: Any, size: int) -> None:
    threads = math.prod(dim.shape if isinstance(dim, Domain) else launch_extents(dim))
    if threads % size and kernel.is_generic:
        arguments = arguments_for(kernel.key, kernel._parameters, inputs, outputs)
        kernel = specialised_for(
            kernel, [x.ndarray if isinstance(x, Field) else x for x in arguments]
        )
    if threads % size and ops.DEVICE in kernel._program().function.ops:
        raise ValueError(
            f"kernel `{kernel.key}` uses tiles, so its blocks must be whole, but {threads} threads "
            f"do not divide into blocks of {size}; round `dim` up, or use `launch_tiled`"
        )
