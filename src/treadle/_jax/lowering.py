"""Compiles a launch, and lowers it to a call of the native handler."""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np
from jax.extend.mlir import ir

from treadle import _native
from treadle._jax import attribute, lending, package, platforms, sharding
from treadle._jax.launch import JaxLaunch
from treadle._jax.partition import rule
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._jax.targets import SHARDED_TARGET, TARGET, TRACEABLE_TARGET
from treadle._llvm.cache import compiler_fingerprint
from treadle._pipeline.stages import check_can_run

_BYTE = np.dtype(np.uint8)


class Platform(NamedTuple):
    name: str
    compile: Callable[[JaxLaunch, Mapping[int, Shape]], platforms.Code]
    target: str = TARGET
    sharded_target: str = SHARDED_TARGET
    traceable_target: str = TRACEABLE_TARGET


CPU, CUDA = Platform("cpu", platforms.code_for_cpu), Platform("cuda", platforms.code_for_cuda)


def lower(platform: Platform, context: Any, *operands: Any, launch: JaxLaunch) -> Any:
    has_devices = sharding.count_devices(context) > 1
    if launch.has_side_effect and has_devices:
        again = functools.partial(context.primitive.bind, launch=launch)
        return sharding.lower_on_every_device(again, context, operands)
    is_exported = context.module_context.lowering_parameters.for_export
    if not is_exported and (loan := lending.table_loan([launch.program])):
        context.module_context.add_keepalive(loan)
    shapes = _shapes(context, launch)
    # A race may be between the threads of two devices, so its checker needs them all.
    may_divide = has_devices and not launch.settings.check_races
    if may_divide and (reach := rule.divisible(launch, context.avals_in)):
        check_can_run(launch.program)
        encoded = _with_package(platform, launch, shapes, is_exported)
        hints = {"sdy.sharding_rule": rule.sharding_rule(launch, reach, context)}
        return _call(platform.sharded_target, context, operands, launch, encoded, hints=hints)
    code = platform.compile(launch, shapes)
    if is_exported:
        encoded = _with_package(platform, launch, shapes, is_exported)
    else:
        _native.register_plan(code.key, code.plan)
        encoded = attribute.of_launch(launch, code.key, _buffers(launch, shapes), b"")
    # An exported call runs Python when it is first met.
    is_traceable = code.only_enqueues and not is_exported
    target = platform.traceable_target if is_traceable else platform.target
    return _call(target, context, operands, launch, encoded, code.workspace)


def lower_part(
    platform: Platform,
    context: Any,
    operands: Sequence[Any],
    launch: JaxLaunch,
    reports: bool,
    is_rare: bool,
) -> Any:
    """For a device's part of a launch. It carries its package, since a process that finds the
    program in JAX's persistent cache does not divide it again."""
    shapes, workspace = _shapes(context, launch), 0
    encoded = _with_package(platform, launch, shapes, is_exported=False)
    if not is_rare or platform.name == "cuda":
        code = platform.compile(launch, shapes)
        _native.register_call(attribute.call_in(encoded), code.plan)
        workspace = code.workspace
    if reports:
        encoded = attribute.reporting(encoded)
    return _call(platform.sharded_target, context, operands, launch, encoded, workspace)


def _shapes(context: Any, launch: JaxLaunch) -> dict[int, Shape]:
    avals = dict(zip(launch.operands, context.avals_in, strict=True))
    avals.update(zip(launch.results, context.avals_out, strict=False))
    parameters = launch.program.parameters
    return {index: aval.shape[: parameters[index].type.ndim] for index, aval in avals.items()}


def _buffers(launch: JaxLaunch, shapes: Mapping[int, Shape]) -> list[Shape]:
    return [shapes[index] for index in launch.operands + launch.results]


def _with_package(
    platform: Platform, launch: JaxLaunch, shapes: Mapping[int, Shape], is_exported: bool
) -> bytes:
    dense = platforms.dense_launch(launch, shapes)
    content = package.content_of(launch.program, dense, platform.name, launch.integers)
    # What is made of the package must not be found under other settings, or by another release.
    shaping = () if is_exported else (launch.settings.shaping_machine_code, compiler_fingerprint())
    key = hashlib.sha256(content + "".join(map(repr, shaping)).encode()).hexdigest()
    return attribute.of_launch(launch, key, _buffers(launch, shapes), content)


def _call(
    target: str,
    context: Any,
    operands: Sequence[Any],
    launch: JaxLaunch,
    encoded: bytes,
    workspace: int = 0,
    hints: dict[str, Any] | None = None,
) -> Any:
    avals = list(context.avals_out)
    if workspace:
        context = context.replace(avals_out=[*avals, jax.core.ShapedArray((workspace,), _BYTE)])
    aliases = {
        launch.operands.index(index): launch.results.index(index)
        for index in launch.indices(Role.IN_OUT)
    }
    emit = jax.ffi.ffi_lowering(
        target,
        operand_output_aliases=aliases,
        has_side_effect=launch.has_side_effect,
        extra_attributes=hints,
    )
    # XLA names the instruction after its location, and JAX's profiler shows that name.
    with ir.Location.name(label(launch.program.name)):
        results: Any = emit(context, *operands, launch=encoded)
    return list(results)[: len(avals)]


def label(kernel: str) -> str:
    return re.sub(r"\W", "_", kernel, flags=re.ASCII)


def refuse_platform(context: Any, *operands: Any, launch: JaxLaunch) -> NoReturn:
    refuse(f"kernel `{launch.program.name}`", context)


def refuse(subject: str, context: Any) -> NoReturn:
    names = context.platforms or context.module_context.platforms
    raise NotImplementedError(
        f"{subject} runs only on the CPU and on CUDA, but JAX is compiling it "
        f"for {' and '.join(name for name in names if name not in ('cpu', 'cuda'))}; put its "
        "arguments on `jax.devices('cpu')[0]`, or set JAX_PLATFORMS=cpu"
    )
