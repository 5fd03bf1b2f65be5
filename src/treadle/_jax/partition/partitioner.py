"""Answers XLA when it asks how to divide a call, given the shardings that it has chosen."""

import functools
import io
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.mlir import ir as _ir
from jax.interpreters import mlir

from treadle import _settings
from treadle._analysis.access.reach import Reach
from treadle._functional.launch import PureLaunch
from treadle._jax import attribute, platforms
from treadle._jax.partition import rule
from treadle._jax.partition.calls import Manner, PartCaller, Zeros
from treadle._jax.partition.device_program import DeviceProgram
from treadle._jax.partition.grid import Blocks, DeviceGrid, blocks_in, xla
from treadle._pipeline.parts import part_of
from treadle._profiling import compile_timer
from treadle._settings import Settings
from treadle._stacks import on_large_stack

ir: Any = _ir

_PLATFORMS = {platform.name: platform for platform in (platforms.CPU, platforms.CUDA)}


class _Array(NamedTuple):
    """An operand or a result."""

    shape: Any  # XLA's.
    sharding: Any

    @property
    def whole(self) -> Zeros:
        return Zeros(tuple(self.shape.dimensions()), self.shape.numpy_dtype())

    @property
    def tile(self) -> Zeros:
        return self.whole._replace(shape=tuple(self.sharding.tile(self.shape).dimensions()))


def partition(
    platform: platforms.Platform | None,
    operand_shapes: Sequence[Any],
    operand_shardings: Sequence[Any],
    result_shape: Any,
    result_sharding: Any,
    configuration: bytes,
) -> tuple[bytes, list[Any], Any]:
    """A module for each device to run, and the shardings of its operands and its result."""
    operands = tuple(map(_Array, operand_shapes, operand_shardings))
    results = _elements(result_shape, result_sharding)
    module, wanted = _divided(platform, configuration, operands, results, _settings.in_force)
    return module, wanted[: len(operands)], _packed(result_shape, wanted[len(operands) :])


def infer_sharding(
    platform: platforms.Platform | None,
    operand_shapes: Sequence[Any],
    operand_shardings: Sequence[Any],
    result_shape: Any,
    configuration: bytes,
) -> Any:
    """The result's. XLA asks only if Shardy is turned off."""
    operands = tuple(map(_Array, operand_shapes, operand_shardings))
    results = _elements(result_shape, None)
    launch, _ = _launch_in(configuration, results, _settings.in_force)
    arrays = _layout(launch, operands, results)[-1]
    return _packed(result_shape, [array.sharding for array in arrays[len(operands) :]])


def _elements(shape: Any, sharding: Any) -> tuple[_Array, ...]:
    shapes = shape.tuple_shapes() if shape.is_tuple() else [shape]
    if sharding is None:
        return tuple(_Array(each, xla.HloSharding.replicate()) for each in shapes)
    shardings = sharding.tuple_elements() or [sharding] * len(shapes)
    return tuple(map(_Array, shapes, shardings))


def _packed(shape: Any, shardings: Sequence[Any]) -> Any:
    return xla.HloSharding.tuple_sharding(shape, shardings) if shape.is_tuple() else shardings[0]


def _launch_in(
    configuration: bytes, results: Sequence[_Array], settings: Settings
) -> tuple[PureLaunch, str]:
    with ir.Context():
        attributes = ir.DictAttr(ir.Attribute.parse(configuration.decode()))
        encoded = ir.StringAttr(attributes["launch"]).value_bytes
    return attribute.launch_in(encoded, [each.whole.shape for each in results], settings)


def _layout(
    launch: PureLaunch, operands: Sequence[_Array], results: Sequence[_Array]
) -> tuple[Reach | None, DeviceGrid, list[_Array]]:
    """The last has the operands and then the results, as they are to be sharded."""
    reach = rule.divisible(launch, [each.whole for each in operands])
    given = [
        *zip(launch.operands, operands, strict=True),
        *zip(launch.results, results, strict=False),
    ]

    def wishes() -> Iterator[tuple[int, Blocks]]:
        """The largest arrays come first, since they cost most to move."""
        for index, array in sorted(given, key=lambda pair: -math.prod(pair[1].whole.shape)):
            following = reach.arrays[index].following if reach else {}
            blocks = blocks_in(array.sharding) if array.sharding else {}
            yield from ((following[k].axis, blocks[k]) for k in blocks if k in following)

    grid, wanted = DeviceGrid(wishes()), []
    for index, (shape, sharding) in given:
        sharding = sharding or xla.HloSharding.replicate()
        if reach and grid.blocks and not reach.arrays[index].is_touched:
            if index in launch.operands:  # A result that nothing touches stays as it came.
                sharding = operands[launch.operands.index(index)].sharding or sharding
        else:
            following = reach.arrays[index].following if reach else {}
            axes = {k: each.axis for k, each in following.items() if each.axis in grid.blocks}
            sharding = grid.sharding(axes, sharding, len(shape.dimensions()))
        wanted.append(_Array(shape, sharding))
    # The first release gave a call for CUDA a workspace as one more result.
    return reach, grid, [*wanted, *results[len(launch.results) :]]


@functools.lru_cache(maxsize=256)
@on_large_stack
def _divided(
    platform: platforms.Platform | None,
    configuration: bytes,
    operands: tuple[_Array, ...],
    results: tuple[_Array, ...],
    settings: Settings,
) -> tuple[bytes, list[Any]]:
    launch, name = _launch_in(configuration, results, settings)
    caller = PartCaller(platform or _PLATFORMS[name], settings)
    with compile_timer(launch.program.name):
        reach, grid, arrays = _layout(launch, operands, results)
        tiles = dict(zip(launch.operands + launch.results, [x.tile for x in arrays], strict=False))
        run: Callable[..., list[Any]] = functools.partial(_whole, launch, caller, tiles)
        if reach and grid.blocks:
            part = part_of(launch.program, reach.sizes, grid.counts)
            run = DeviceProgram(launch, part, grid, caller, tiles)
    spare = [each.tile for each in arrays[len(operands) + len(launch.results) :]]

    def on_a_device(*values: Any) -> list[Any]:
        return [*run(*values), *[jnp.zeros(*each) for each in spare]]

    module = _module_of(on_a_device, [each.tile for each in arrays[: len(operands)]])
    return module, [each.sharding for each in arrays]


def _whole(
    launch: PureLaunch, caller: PartCaller, arrays: dict[int, Zeros], *operands: Any
) -> list[Any]:
    given = arrays | dict(zip(launch.operands, operands, strict=True))
    contents = [given.get(index) for index in range(len(launch.roles))]
    after = caller.run(launch, contents, Manner.PLAIN)
    return [after[index] for index in launch.results]


def _module_of(function: Callable[..., list[Any]], operands: Sequence[Zeros]) -> bytes:
    sharding: Any = jax.sharding
    with jax.enable_x64(True), sharding.use_abstract_mesh(sharding.AbstractMesh((), ())):
        traced = jax.jit(function, keep_unused=True).trace(
            *[jax.core.ShapedArray(*x) for x in operands]
        )
        # XLA would crash on a module that takes its constants as further parameters.
        inline = mlir.LoweringParameters(hoist_constants_as_args=False)
        # Nothing in it depends on the platform but our own calls, which are told theirs.
        lowered = traced.lower(lowering_platforms=("cpu",), _private_parameters=inline)
        module: Any = lowered.compiler_ir()
    module.operation.write_bytecode(buffer := io.BytesIO())
    return buffer.getvalue()
