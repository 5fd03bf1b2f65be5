"""Compiles a launch, and lowers it to a call of the native handler."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from jax.extend.core import Primitive
from jax.interpreters import mlir

from treadle import _native
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._functional.signature import Role
from treadle._jax import attribute, custom_calls, deferral, lending, package, platforms, sharding
from treadle._jax.custom_calls import CustomCall, Route
from treadle._jax.partition import rule
from treadle._jax.platforms import Platform
from treadle._llvm.cache import compiler_fingerprint
from treadle._pipeline.stages import check_can_run


def lower(platform: Platform, context: Any, *operands: Any, launch: PureLaunch) -> Any:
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
        return _call(Route(platform.sharded_target), context, operands, launch, encoded, hints)
    code = platform.compile(launch, shapes)
    if is_exported:
        encoded = _with_package(platform, launch, shapes, is_exported)
    else:
        _native.register_plan(code.key, code.plan)
        encoded = attribute.of_launch(launch, code.key, _buffers(launch, shapes), b"")
    route = custom_calls.route_for(platform, context, code.needs)
    return _call(route, context, operands, launch, encoded)


def lower_part(
    platform: Platform,
    context: Any,
    operands: Sequence[Any],
    launch: PureLaunch,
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
        workspace = code.needs.workspace if code.needs else 0
    if reports:
        encoded = attribute.with_format(attribute.REPORTING_FORMAT, encoded)
    return _call(Route(platform.sharded_target, workspace), context, operands, launch, encoded)


def _shapes(context: Any, launch: PureLaunch) -> dict[int, Shape]:
    avals = dict(zip(launch.operands, context.avals_in, strict=True))
    avals.update(zip(launch.results, context.avals_out, strict=False))
    parameters = launch.program.parameters
    return {index: aval.shape[: parameters[index].type.ndim] for index, aval in avals.items()}


def _buffers(launch: PureLaunch, shapes: Mapping[int, Shape]) -> list[Shape]:
    return [shapes[index] for index in launch.operands + launch.results]


def _with_package(
    platform: Platform, launch: PureLaunch, shapes: Mapping[int, Shape], is_exported: bool
) -> bytes:
    dense = launch.dense(shapes)
    content = package.content_of(launch.program, dense, platform.name, launch.integers)
    # What is made of the package must not be found under other settings, or by another release.
    shaping = () if is_exported else (launch.settings.shaping_machine_code, compiler_fingerprint())
    key = hashlib.sha256(content + "".join(map(repr, shaping)).encode()).hexdigest()
    return attribute.of_launch(launch, key, _buffers(launch, shapes), content)


def _call(
    route: Route,
    context: Any,
    operands: Sequence[Any],
    launch: PureLaunch,
    encoded: bytes,
    hints: dict[str, Any] | None = None,
) -> Any:
    aliases = {
        launch.operands.index(index): launch.results.index(index)
        for index in launch.indices(Role.IN_OUT)
    }
    call = CustomCall(launch.program.name, encoded, aliases, launch.has_side_effect, hints)
    return custom_calls.emit(call, route, context, operands)


def register(
    primitive: Any,
    rule: Callable[..., Any],
    refusal: Callable[..., Any],
    cpu: Platform = platforms.CPU,
) -> None:
    """`rule` takes a platform first.

    JAX lowers a cacheable primitive in a function of its own, where calls could share no status.
    Where they cannot anyway, a cacheable twin takes over: its code is written once, and JAX can
    lower it for several platforms at once.
    """
    rules = {"cpu": functools.partial(rule, cpu), "cuda": functools.partial(rule, platforms.CUDA)}
    twin: Any = Primitive(f"{primitive.name}_for_each_platform")
    twin.multiple_results, twin.abstract_eval = True, primitive.abstract_eval
    mlir.register_lowering(twin, refusal)
    for name, each in rules.items():
        mlir.register_lowering(twin, each, platform=name)

    def choose(context: Any, *operands: Any, **parameters: Any) -> Any:
        name, *others = context.platforms or context.module_context.platforms
        if others or not deferral.is_possible(context):
            return mlir.lower_fun(functools.partial(twin.bind, **parameters))(context, *operands)
        return rules.get(name, refusal)(context, *operands, **parameters)

    mlir.register_lowering(primitive, choose, cacheable=False)


def refuse_platform(context: Any, *operands: Any, launch: PureLaunch) -> NoReturn:
    refuse(f"kernel `{launch.program.name}`", context)


def refuse(subject: str, context: Any) -> NoReturn:
    names = context.platforms or context.module_context.platforms
    raise NotImplementedError(
        f"{subject} runs only on the CPU and on CUDA, but JAX is compiling it "
        f"for {' and '.join(name for name in names if name not in ('cpu', 'cuda'))}; put its "
        "arguments on `jax.devices('cpu')[0]`, or set JAX_PLATFORMS=cpu"
    )
