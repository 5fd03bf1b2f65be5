"""The function that `jax_kernel` returns."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle import _settings
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._jax import primitive, resources
from treadle._jax.guessed_launches import guessed_axes
from treadle._jax.labels import Labels, labels_of
from treadle._jax.launch import JaxLaunch
from treadle._jax.operands import check_x64, to_operand
from treadle._jax.partition import rule
from treadle._jax.shapes import (
    Shape,
    ShapesByName,
    Stated,
    extents_of,
    infer_shapes,
    parse_launch_dims,
    parse_output_dims,
)
from treadle._jax.signature import Role, Signature
from treadle._kernel import Kernel
from treadle._pipeline import Program
from treadle._pipeline.footprint import footprint
from treadle._pipeline.placement import array_of
from treadle._runtime.blocks import kernel_for_jax, kernel_to_inspect
from treadle._runtime.resources import Resource
from treadle._settings import Settings
from treadle._stacks import on_large_stack
from treadle._types import ArrayType

Function = Callable[..., list[Any]]

_VMAP_METHODS = (
    None,
    "broadcast_all",
    "expand_dims",
    "legacy_vectorized",
    "sequential",
    "sequential_unrolled",
)
_CALL_OPTIONS = ("output_dims", "launch_dims", "vmap_method")


class JaxKernel:
    """Launches a kernel on JAX arrays, and returns a list of its in-out arguments and outputs."""

    def __init__(
        self,
        kernel: Kernel,
        signature: Signature,
        launch_dims: Stated,
        output_dims: ShapesByName,
        has_side_effect: bool,
        block_dim: int | None,
    ) -> None:
        self._block_dim = block_dim
        self.kernel = kernel
        self._signature = signature
        self._launch_dims = launch_dims
        self._output_dims = output_dims
        self._has_side_effect = has_side_effect
        self._passed = [(p.type, signature.blame(p)) for p in signature.passed]
        self._wide_outputs = [
            (p.type.dtype._numpy_, signature.blame(p))
            for p in signature.outputs
            if p.type.dtype._numpy_.itemsize == 8
        ]
        self._integers = [
            k for k, p in enumerate(signature.passed) if rule.is_small_integer(p.type)
        ]
        self._launch_for = functools.lru_cache(maxsize=256)(self._make_launch)
        # `jit` names its programs by these, and finds `donate_argnames` and the like in them.
        self.__name__ = self.__qualname__ = signature.name

    @property
    def __signature__(self) -> inspect.Signature:
        return python_signature(self._signature)

    def __call__(
        self,
        /,
        *args: Any,
        output_dims: Any = None,
        launch_dims: Any = None,
        vmap_method: str | None = None,
        **kwargs: Any,
    ) -> list[Any]:
        signature = self._signature
        check_vmap_method(vmap_method)
        for dtype, blame in self._wide_outputs:
            check_x64(dtype, blame)
        values = list(signature.arrange(args, kwargs))
        domains = tuple([value.domain if isinstance(value, Field) else None for value in values])
        plain, outlines, more = list(values), dict[int, Any](), list[Any]()
        for k, value in enumerate(values):
            if isinstance(value, Field):
                plain[k] = array_of(value, signature.passed[k], self._passed[k][1])
            elif isinstance(value, Resource):
                leaves, outlines[k] = resources.taken_apart(value, *self._passed[k])
                plain[k] = resources.stand_in_id(k)
                more += to_operand(plain[k], *self._passed[k]), *leaves
        passed = [
            None
            if value is None and isinstance(declared, ArrayType)
            else to_operand(value, declared, blame)
            for value, (declared, blame) in zip(plain, self._passed, strict=True)
        ]
        launch, labels, in_table = self._launch_for(
            tuple([None if operand is None else operand.shape for operand in passed]),
            domains,
            tuple([domain._ticks for domain in domains if domain is not None]),
            tuple(outlines.items()),
            self._launch_dims if launch_dims is None else parse_launch_dims(signature, launch_dims),
            () if output_dims is None else parse_output_dims(signature, output_dims),
            _settings.in_force,
            registrations.count,
        )
        operands = [operand for operand in (*passed, *more) if operand is not None]
        if in_table:
            operands.append(resources.clock_for(in_table, values, operands))
        if any(map(rule.may_be_sharded, operands)):
            integers = [(k, x.item()) for k in self._integers if type(x := passed[k]) is np.ndarray]
            launch = launch._replace(integers=rule.steering_only(launch.program, integers))
            sizes = rule.sizes_of(launch, [getattr(x, "shape", ()) for x in operands])
            self.kernel._last_in_jax = launch.program, sizes
        pairs = zip(launch.results, primitive.bind(launch, operands), strict=True)
        results = [result for index, result in pairs if signature.roles[index] is not Role.INPUT]
        return labels.attached(results) if labels else results

    @on_large_stack
    def _make_launch(
        self,
        operand_shapes: tuple[Shape | None, ...],
        domains: tuple[Domain | None, ...],
        ticks: object,  # Only a key.
        outlines: tuple[tuple[int, resources.Outline], ...],
        launch_dims: Stated,
        output_dims: ShapesByName,
        settings: Settings,
        rules: int,  # Only a key: a new `func_grad` may give the kernel a new program.
    ) -> tuple[JaxLaunch, Labels | None, Program | None]:
        """The last is the kernel's program, if the launch looks in the handle table."""
        inspected = kernel_to_inspect(self.kernel, self._block_dim)
        signature, program = self._signature, inspected._program(settings)
        roles = list(signature.roles)
        for index, shape in enumerate(operand_shapes):
            if shape is None and roles[index] is Role.IN_OUT:
                raise TypeError(
                    f"{signature.blame(signature.parameters[index])}: an in-out argument cannot "
                    "be None; pass an array, or take it out of `in_out_argnames`"
                )
            if shape is None:
                roles[index] = Role.ABSENT
            elif 0 in shape and index in program.written:
                # A placeholder for a result that is switched off. It has no element to change.
                roles[index] = Role.IN_OUT
        signature.check_writes(program.written, roles)
        if not footprint(program).follows_addresses:
            signature.check_outputs(program.used - program.written)
        stated = self._output_dims + output_dims
        extents, output_shapes = infer_shapes(
            signature,
            operand_shapes,
            None if launch_dims is None else extents_of(launch_dims),
            tuple((name, extents_of(dims)) for name, dims in stated),
            functools.partial(guessed_axes, inspected),
        )
        labels = labels_of(signature, operand_shapes, domains, launch_dims, stated, len(extents))
        placement = labels.placement if labels else None
        kernel, extents = kernel_for_jax(
            self.kernel, extents or (1,), self._block_dim, placement, settings
        )
        program = kernel._program(settings)
        launch = JaxLaunch(
            program.with_values_as_arrays(),
            tuple(roles),
            extents,
            output_shapes,
            has_side_effect=self._has_side_effect or program.prints,
            overwrites_outputs=self.kernel._overwrites_outputs,
            settings=settings,
        )
        launch, uses_table = resources.taking_resources(launch, program, dict(outlines))
        return launch, labels, program if uses_table else None

    def __repr__(self) -> str:
        return f"<jax_kernel {self.__name__}>"


def shared(wrapper_class: Any, *options: Any) -> Function:
    """`jit` caches by the function's identity, so equal options under equal settings give one."""
    return _shared((_settings.in_force, registrations.count), wrapper_class, *options)


@functools.lru_cache(maxsize=1024)
def _shared(key: object, wrapper_class: Callable[..., Function], *options: Any) -> Function:
    return wrapper_class(*options)


def check_vmap_method(method: Any) -> None:
    if method not in _VMAP_METHODS:
        known = ", ".join(map(repr, _VMAP_METHODS))
        raise ValueError(f"`vmap_method` must be one of {known}, not {method!r}")


def python_signature(signature: Signature) -> inspect.Signature:
    names = [parameter.name for parameter in signature.passed]
    Parameter = inspect.Parameter
    return inspect.Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        + [
            Parameter(option, Parameter.KEYWORD_ONLY, default=None)
            for option in _CALL_OPTIONS
            if option not in names
        ]
    )
