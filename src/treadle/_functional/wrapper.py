"""A kernel as a function of a framework's arrays."""

import abc
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from treadle import _settings
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._functional import resources
from treadle._functional.framework import Framework
from treadle._functional.guessed_launches import guessed_axes
from treadle._functional.labels import Labels, labels_of
from treadle._functional.launch import PureLaunch
from treadle._functional.options import check_vmap_method
from treadle._functional.shapes import (
    Shape,
    ShapesByName,
    Stated,
    extents_of,
    infer_shapes,
    parse_launch_dims,
    parse_output_dims,
)
from treadle._functional.signature import Role, Signature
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

CALL_OPTIONS = "output_dims", "launch_dims", "vmap_method"


class Options(NamedTuple):
    launch_dims: Stated
    output_dims: ShapesByName
    has_side_effect: bool
    block_dim: int | None


class Prepared(NamedTuple):
    """What serves every call with the same shapes."""

    launch: PureLaunch
    labels: Labels | None
    using_table: Program | None  # The kernel's program, if the launch looks in the handle table.


class Call(NamedTuple):
    prepared: Prepared
    operands: list[Any]  # The launch's.
    passed: list[Any]  # The operand, or None, for each passed parameter.


class KernelFunction(abc.ABC):
    """Launches a kernel, and returns a list of its in-out arguments and outputs."""

    framework: ClassVar[Framework]

    def __init__(self, kernel: Kernel, signature: Signature, options: Options) -> None:
        self.kernel, self._signature, self._options = kernel, signature, options
        self._passed = [(p.type, signature.blame(p)) for p in signature.passed]
        self._outputs = [(p.type.dtype._numpy_, signature.blame(p)) for p in signature.outputs]
        self._prepare_once = functools.lru_cache(maxsize=256)(self._prepare)
        # `jit` names its programs by these, and finds `donate_argnames` and the like in them.
        self.__name__ = self.__qualname__ = signature.name

    @property
    def __signature__(self) -> inspect.Signature:
        return self._signature.for_python(*CALL_OPTIONS)

    @abc.abstractmethod
    def _bind(self, call: Call) -> list[Any]:
        """The launch's results."""

    def _prepared(self, *key: Any) -> Prepared:
        return self._prepare_once(*key)

    def __call__(
        self,
        /,
        *args: Any,
        output_dims: Any = None,
        launch_dims: Any = None,
        vmap_method: str | None = None,
        **kwargs: Any,
    ) -> list[Any]:
        check_vmap_method(vmap_method)
        arguments = self._signature.arrange(args, kwargs)
        return self._results(self._checked(arguments, launch_dims, output_dims))

    def _checked(self, values: Sequence[Any], launch_dims: Any, output_dims: Any) -> Call:
        signature, framework, options = self._signature, self.framework, self._options
        for dtype, blame in self._outputs:
            framework.check_element(dtype, blame)
        domains = tuple([value.domain if isinstance(value, Field) else None for value in values])
        plain, outlines, more = list(values), dict[int, Any](), list[Any]()
        for k, value in enumerate(values):
            if isinstance(value, Field):
                framework.check_fields(self._passed[k][1])
                plain[k] = array_of(value, signature.passed[k], self._passed[k][1])
            elif isinstance(value, Resource):
                leaves, outlines[k] = resources.taken_apart(framework, value, *self._passed[k])
                plain[k] = resources.stand_in_id(k)
                more += framework.to_operand(plain[k], *self._passed[k]), *leaves
        passed = [
            None
            if value is None and isinstance(declared, ArrayType)
            else framework.to_operand(value, declared, blame)
            for value, (declared, blame) in zip(plain, self._passed, strict=True)
        ]
        prepared = self._prepared(
            tuple([None if operand is None else tuple(operand.shape) for operand in passed]),
            domains,
            tuple([domain._ticks for domain in domains if domain is not None]),
            tuple(outlines.items()),
            options.launch_dims
            if launch_dims is None
            else parse_launch_dims(signature, launch_dims),
            () if output_dims is None else parse_output_dims(signature, output_dims),
            _settings.in_force,
            registrations.count,
        )
        operands = [operand for operand in (*passed, *more) if operand is not None]
        if prepared.using_table:
            operands.append(framework.clock_for(prepared.using_table, values, operands))
        return Call(prepared, operands, passed)

    def _results(self, call: Call) -> list[Any]:
        (launch, labels, _), roles = call.prepared, self._signature.roles
        pairs = zip(launch.results, self._bind(call), strict=True)
        results = [result for index, result in pairs if roles[index] is not Role.INPUT]
        return labels.attached(results) if labels else results

    @on_large_stack
    def _prepare(
        self,
        operand_shapes: tuple[Shape | None, ...],
        domains: tuple[Domain | None, ...],
        ticks: object,  # Only a key.
        outlines: tuple[tuple[int, resources.Outline], ...],
        launch_dims: Stated,
        output_dims: ShapesByName,
        settings: Settings,
        rules: int,  # Only a key: a new `func_grad` may give the kernel a new program.
    ) -> Prepared:
        inspected = kernel_to_inspect(self.kernel, self._options.block_dim)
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
        stated = self._options.output_dims + output_dims
        extents, output_shapes = infer_shapes(
            signature,
            operand_shapes,
            None if launch_dims is None else extents_of(launch_dims),
            tuple((name, extents_of(dims)) for name, dims in stated),
            functools.partial(guessed_axes, inspected),
        )
        labels = labels_of(signature, operand_shapes, domains, launch_dims, stated, len(extents))
        placement = labels.placement if labels else None
        if self.kernel._block_use(settings).matters:
            extents = tuple(map(int, extents))  # They decide its code, so cannot stay symbols.
        kernel, extents = kernel_for_jax(
            self.kernel, extents or (1,), self._options.block_dim, placement, settings
        )
        program = kernel._program(settings)
        launch = PureLaunch(
            program.with_values_as_arrays(),
            tuple(roles),
            extents,
            output_shapes,
            has_side_effect=self._options.has_side_effect or program.prints,
            overwrites_outputs=self.kernel._overwrites_outputs,
            settings=settings,
        )
        launch, uses_table = resources.taking_resources(
            self.framework, launch, program, dict(outlines)
        )
        return Prepared(launch, labels, program if uses_table else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kernel, self._signature, self._options)

    def __repr__(self) -> str:
        return f"<{self.framework.module}_kernel {self.__name__}>"
