"""The legacy `jax_kernel`, which calls a kernel from JAX 0.4.25 to 0.7.

With JAX 0.8 or later, use `treadle.jax_kernel` instead.
"""

# This module shares no code with `treadle._jax`, which needs a newer JAX, and nothing else in
# Treadle imports it. native/core/legacy_call.h describes the bytes that are written here, and the
# report through which a launch fails.

import functools
import importlib
import math
import operator
import struct
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from treadle import _native, _settings
from treadle._functional.guessed_launches import guessed_axes
from treadle._functional.launch import MAX_RANK
from treadle._gpu.linking import link
from treadle._kernel import Kernel
from treadle._pipeline import Program
from treadle._pipeline.compiling import (
    DenseLaunch,
    compiled_for_cpu,
    compiled_for_gpu,
)
from treadle._runtime.blocks import kernel_for_jax
from treadle._settings import Settings
from treadle._types import ArrayType, is_struct_type, type_name

__all__ = ["jax_kernel"]

_Shape = tuple[int, ...]
# Registers the plan for a launch, and returns its key.
_Compile = Callable[[Program, DenseLaunch, Settings], str]

_OLDEST, _DEPRECATED, _REMOVED = (0, 4, 25), (0, 5), (0, 8)
_TARGET = "treadle_legacy_launch"
_API_WITH_OPAQUE_BYTES = 3
_MAX_EXTENT = 2**31 - 1
_MAX_LAUNCH_AXES = 4


class _LegacyLaunch(NamedTuple):
    program: Program
    extents: _Shape  # Batch axes first.
    output_shapes: tuple[_Shape, ...]  # Likewise.
    settings: Settings


def jax_kernel(
    kernel: Kernel, launch_dims: int | Sequence[int] | None = None, quiet: bool = False
) -> Callable[..., list[Any]]:
    """Make a kernel into a function of JAX arrays, on a JAX too old for `treadle.jax_kernel`.

    The function takes the kernel's first parameters, by position. The others are outputs, which
    start at zero and are returned in a list. Their shape is `launch_dims` or the first argument's.

    Args:
        kernel: A kernel whose parameters are all arrays, the inputs before the outputs.
        launch_dims: The launch's shape. The default is the first argument's, cut to as many axes
            as `tid()` has names.
        quiet: Whether to leave out the warning of deprecation that JAX 0.5 and later get.
    """
    _check_version(quiet)
    _check_kernel(kernel)
    stated = None if launch_dims is None else _parse_launch_dims(kernel, launch_dims)
    primitive = _primitive()

    @functools.lru_cache(maxsize=256)
    def guessed(program: Program, shape: _Shape) -> _Shape:
        return shape[: guessed_axes(kernel, shape)]

    def call(*args: Any) -> list[Any]:
        program = kernel._program()
        _check_count(program, len(args))
        operands = [_to_operand(program, index, value) for index, value in enumerate(args)]
        if not (stated or operands):
            raise ValueError(
                f"kernel `{kernel.key}` has no input to take the launch's shape from; give "
                "`launch_dims`"
            )
        model = stated or operands[0].shape[: program.parameters[0].type.ndim]
        extents = stated or guessed(program, model)
        outputs = range(len(args), len(program.parameters))
        shapes = tuple(_output_shape(program, index, model, extents) for index in outputs)
        settings = _settings.in_force
        chosen, extents = kernel_for_jax(kernel, extents or (1,), None, None, settings)
        launch = _LegacyLaunch(chosen._program(settings), extents, shapes, settings)
        return list(primitive.bind(*operands, launch=launch))

    call.__name__ = call.__qualname__ = kernel.key
    return call


def _check_version(quiet: bool) -> None:
    subject = "`treadle.jax_experimental.custom_call.jax_kernel`"
    if not _OLDEST <= jax.__version_info__ < _REMOVED:
        remedy = "upgrade JAX" if jax.__version_info__ < _OLDEST else "use `treadle.jax_kernel`"
        raise RuntimeError(
            f"{subject} needs JAX 0.4.25 to 0.7, but {jax.__version__} is installed; {remedy}"
        )
    if jax.__version_info__ >= _DEPRECATED and not quiet:
        warnings.warn(
            f"{subject} is deprecated, and stops working with JAX 0.8, where `treadle.jax_kernel` "
            "replaces it; pass `quiet=True` to hide this warning",
            DeprecationWarning,
            stacklevel=3,
        )


def _check_kernel(kernel: Kernel) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"jax_kernel takes a function decorated with @kernel, not {kernel!r}")
    if kernel.is_generic:
        raise TypeError(
            f"kernel `{kernel.key}` is generic; pass the kernel that `overload` gives for its types"
        )
    for name, type in kernel._parameters:
        if not isinstance(type, ArrayType) or is_struct_type(type.dtype):
            raise TypeError(
                f"kernel `{kernel.key}`, parameter `{name}`: the legacy wrapper passes only arrays "
                f"of numbers, vectors or matrices, not {type_name(type)}; declare such an array"
            )


def _parse_launch_dims(kernel: Kernel, dims: Any) -> _Shape:
    subject = f"kernel `{kernel.key}`: `launch_dims`"
    try:
        shape = tuple(map(operator.index, dims if np.ndim(dims) else [dims]))
    except TypeError:
        raise TypeError(f"{subject} must be an integer or a tuple of them, not {dims!r}") from None
    if not 1 <= len(shape) <= _MAX_LAUNCH_AXES or min(shape) < 0 or max(shape) > _MAX_EXTENT:
        raise ValueError(
            f"{subject} is {shape}, but a launch has 1 to {_MAX_LAUNCH_AXES} axes, each of 0 to "
            f"{_MAX_EXTENT} threads"
        )
    return shape


def _blame(program: Program, index: int) -> str:
    return f"kernel `{program.name}`, parameter `{program.parameters[index].name}`"


def _check_count(program: Program, count: int) -> None:
    if count >= len(program.parameters):
        raise TypeError(
            f"kernel `{program.name}` has {len(program.parameters)} parameters and got {count} "
            "arguments, which leaves no output; pass only the inputs"
        )
    if (first := min(program.written, default=count)) < count:
        raise TypeError(
            f"{_blame(program, first)}: the kernel writes to this input, but JAX arrays cannot "
            "change; put the outputs after all inputs, and pass only the inputs"
        )
    # A forgotten input would be taken for an output, and read as zeros.
    if unwritten := [k for k in program.used - program.written if k >= count]:
        raise TypeError(
            f"{_blame(program, min(unwritten))}: the kernel only reads this array, so it is no "
            "output; put it before the outputs, and pass it"
        )


def _to_operand(program: Program, index: int, value: Any) -> Any:
    blame, declared = _blame(program, index), program.parameters[index].type
    if not isinstance(value, jax.Array | np.ndarray):
        raise TypeError(f"{blame}: expected an {declared}, but got {value!r}; pass a JAX array")
    dtype = _checked_dtype(program, index)
    if jax.dtypes.canonicalize_dtype(value.dtype) != dtype:
        raise TypeError(
            f"{blame}: expected dtype {dtype}, but got {value.dtype}; convert it with "
            f"`.astype('{dtype}')`, or change the parameter's type"
        )
    if value.dtype != dtype and dtype.kind != "f" and (value.astype(dtype) != value).any():
        raise OverflowError(f"{blame}: a value does not fit in {dtype}; pass smaller values")
    if value.ndim < declared.ndim or value.shape[declared.ndim :] != declared.dtype._shape_:
        expected = ", ".join([*"ijkl"[: declared.ndim], *map(str, declared.dtype._shape_)])
        raise TypeError(
            f"{blame}: an {declared} is a JAX array of shape ({expected}), but got shape "
            f"{value.shape}; reshape it"
        )
    return value.astype(dtype) if value.dtype != dtype else value


def _output_shape(program: Program, index: int, model: _Shape, extents: _Shape) -> _Shape:
    _checked_dtype(program, index)
    declared = program.parameters[index].type
    for shape in model, extents:
        if len(shape) == declared.ndim:
            return shape
    raise TypeError(
        f"{_blame(program, index)}: an output has the launch's shape, {extents or model}, but this "
        f"is an {declared}; change its type or `launch_dims`"
    )


def _checked_dtype(program: Program, index: int) -> Any:
    dtype = program.parameters[index].type.dtype._numpy_
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"{_blame(program, index)}: JAX has no {dtype} while its 64-bit types are off; call "
            "`jax.config.update('jax_enable_x64', True)` first, or declare a 32-bit type"
        )
    return dtype


def _jax_module(name: str) -> Any:
    """For names that only some versions have."""
    return importlib.import_module(f"jax.{name}")


@functools.cache
def _primitive() -> Any:
    """Two primitives, so that `vmap` never sees the check and turns its branch into a select."""
    is_old = jax.__version_info__ < (0, 5)
    for platform, target in ("cpu", _native.legacy_call()), ("CUDA", _native.cuda_legacy_call()):
        if is_old:
            _jax_module("lib").xla_client.register_custom_call_target(_TARGET, target, platform)
        else:
            jax.ffi.register_ffi_target(_TARGET, target, platform=platform, api_version=0)
    core = _jax_module("core" if is_old else "extend.core")
    ad, batching, mlir, xla = (
        _jax_module(f"interpreters.{name}") for name in ("ad", "batching", "mlir", "xla")
    )
    checked, unchecked = core.Primitive(_TARGET), core.Primitive(f"{_TARGET}_unchecked")
    checked.multiple_results = unchecked.multiple_results = True

    unchecked.def_abstract_eval(_output_and_report_avals)
    for platform, compile in ("cpu", _compile_for_cpu), ("cuda", _compile_for_cuda):
        mlir.register_lowering(unchecked, functools.partial(_lower, compile), platform=platform)

    checked.def_impl(functools.partial(xla.apply_primitive, checked))
    checked.def_abstract_eval(_output_avals)
    batching.primitive_batchers[checked] = _batch
    ad.primitive_jvps[checked] = _refuse_derivative
    rule = mlir.lower_fun(functools.partial(_launch_and_check, unchecked), multiple_results=True)
    mlir.register_lowering(checked, rule)
    return checked


def _aval(shape: _Shape, dtype: Any, operands: Sequence[Any]) -> Any:
    """Under `shard_map`, a result varies over every mesh axis that an operand does."""
    for operand in operands:
        if getattr(operand, "vma", None):
            varying = frozenset().union(*(each.vma for each in operands))
            sharding = operand.sharding.update(spec=())
            return _jax_module("core").ShapedArray(shape, dtype, sharding=sharding, vma=varying)
    return jax.core.ShapedArray(shape, dtype)


def _output_avals(*operands: Any, launch: _LegacyLaunch) -> list[Any]:
    elements = [parameter.type.dtype for parameter in launch.program.parameters[len(operands) :]]
    pairs = zip(launch.output_shapes, elements, strict=True)
    return [_aval(shape + each._shape_, each._numpy_, operands) for shape, each in pairs]


def _output_and_report_avals(*operands: Any, launch: _LegacyLaunch) -> list[Any]:
    report = _aval((_native.LEGACY_REPORT_BYTES,), np.dtype(np.uint8), operands)
    return [*_output_avals(*operands, launch=launch), report]


def _launch_and_check(unchecked: Any, *operands: Any, launch: _LegacyLaunch) -> Any:
    """Only a failed launch calls Python, whose exception fails the whole JAX program."""
    *outputs, report = unchecked.bind(*operands, launch=launch)
    jax.lax.cond(report[0] != 0, lambda: jax.debug.callback(_raise_report, report), lambda: None)
    return outputs


def _raise_report(report: Any) -> NoReturn:
    message = np.asarray(report).tobytes().partition(b"\0")[0].decode(errors="replace")
    if jax.__version_info__ < (0, 5):  # It can garble the text of a callback's exception.
        print(message, file=sys.stderr)
    raise RuntimeError(message)


def _refuse_derivative(primals: Any, tangents: Any, *, launch: _LegacyLaunch) -> NoReturn:
    raise NotImplementedError(
        f"kernel `{launch.program.name}`: the legacy wrapper has no derivatives; use "
        "`treadle.jax_kernel`, on JAX 0.8 or later"
    )


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, launch: _LegacyLaunch
) -> tuple[list[Any], list[int]]:
    """The batch becomes an outer axis of the launch. Inputs without it are shared, not copied."""
    if len(launch.extents) == MAX_RANK:
        raise ValueError(
            f"kernel `{launch.program.name}`: a launch has at most {MAX_RANK} axes, counting one "
            "for each `vmap`; reshape the arguments to merge some batch axes"
        )
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    count = len(launch.program.parameters) - len(operands)
    program = launch.program.batched((*(axis is not None for axis in axes), *[True] * count))
    arranged = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    shapes = tuple((size, *shape) for shape in launch.output_shapes)
    outer = _LegacyLaunch(program, (size, *launch.extents), shapes, launch.settings)
    return _primitive().bind(*arranged, launch=outer), [0] * count


def _lower(compile: _Compile, context: Any, *operands: Any, launch: _LegacyLaunch) -> Any:
    mlir = _jax_module("interpreters.mlir")
    stablehlo = importlib.import_module("jaxlib.mlir.dialects.stablehlo")
    ir = mlir.ir

    def row_major(avals: Sequence[Any]) -> Any:
        orders = [np.arange(aval.ndim, dtype=np.int64)[::-1].copy() for aval in avals]
        index = ir.IndexType.get()
        return ir.ArrayAttr.get([ir.DenseIntElementsAttr.get(each, type=index) for each in orders])

    return stablehlo.CustomCallOp(
        [mlir.aval_to_ir_type(aval) for aval in context.avals_out],
        list(operands),
        call_target_name=ir.StringAttr.get(_TARGET),
        backend_config=ir.StringAttr.get(_opaque(compile, launch, context.avals_in)),
        api_version=ir.IntegerAttr.get(ir.IntegerType.get_signless(32), _API_WITH_OPAQUE_BYTES),
        operand_layouts=row_major(context.avals_in),
        result_layouts=row_major(context.avals_out),
    ).results


def _compile_for_cpu(program: Program, launch: DenseLaunch, settings: Settings) -> str:
    executable = compiled_for_cpu(
        program.on_private_buffers(), launch.cpu_variant(settings), settings
    )
    _native.register_plan(executable.key, executable.plan)
    return executable.key


def _compile_for_cuda(program: Program, launch: DenseLaunch, settings: Settings) -> str:
    executable = compiled_for_gpu(program.on_private_buffers(), launch.gpu_variant(), settings)
    _native.register_plan(executable.key, link(executable))
    return executable.key


def _opaque(compile: _Compile, launch: _LegacyLaunch, operands: Sequence[Any]) -> bytes:
    program, extents = launch.program, launch.extents
    types = [parameter.type for parameter in program.parameters]
    shapes = [aval.shape[: type.ndim] for aval, type in zip(operands, types, strict=False)]
    shapes += launch.output_shapes
    if (longest := max(map(max, shapes))) > _MAX_EXTENT:
        raise ValueError(
            f"kernel `{program.name}`: an axis has {longest} elements; the limit is {_MAX_EXTENT}"
        )
    key = compile(program, DenseLaunch.of(program, extents, shapes), launch.settings)

    table, words = [], list(extents)
    for index, (type, shape) in enumerate(zip(types, shapes, strict=True)):
        size, *strides = (type.dtype._size_ * math.prod(shape[k:]) for k in range(len(shape) + 1))
        table.append(len(words))
        if index >= len(operands):
            table.append(0 if index in program.filled and shape == extents else size)
        words += 0, *shape, *strides
    numbers = [len(operands), len(types) - len(operands), len(words), *table, *words]
    return struct.pack(f"={len(numbers)}Q", *numbers) + key.encode()
