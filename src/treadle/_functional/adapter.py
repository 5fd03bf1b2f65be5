"""Chooses the wrapper for a kernel.

One that is generic or takes structs gets an adapter, which chooses the types and takes the structs
apart, and leaves the rest to an ordinary wrapper.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from treadle import _settings
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._functional.shapes import freeze_output_dims, parse_launch_dims, parse_output_dims
from treadle._functional.signature import Role, Signature, assign_roles, in_opaque_structs
from treadle._functional.structs import leaves_of, results_from
from treadle._functional.wrapper import CALL_OPTIONS, Function, KernelFunction, Options
from treadle._kernel import Kernel
from treadle._pipeline import Parameter
from treadle._runtime.blocks import kernel_to_inspect
from treadle._runtime.resources import Resource
from treadle._types import (
    ArrayType,
    canonical_type,
    is_generic,
    is_struct_type,
    leaves,
    type_name,
    uint64,
)
from treadle._types.conversion import COMPLAINTS, restated


class AdaptedKernel:
    """Launches a kernel, and returns a list of its in-out arguments and outputs."""

    def __init__(
        self, plain: type[KernelFunction], kernel: Kernel, signature: Signature, options: Options
    ) -> None:
        self._plain, self.kernel, self._signature, self._options = plain, kernel, signature, options
        self._wrapper_for = functools.lru_cache(maxsize=256)(self._make_wrapper)
        self.__name__ = self.__qualname__ = signature.name

    @property
    def __signature__(self) -> inspect.Signature:
        return self._signature.for_python(*CALL_OPTIONS)

    def __call__(
        self,
        /,
        *args: Any,
        output_dims: Any = None,
        launch_dims: Any = None,
        vmap_method: str | None = None,
        **kwargs: Any,
    ) -> list[Any]:
        signature, kernel = self._signature, self.kernel
        arguments = signature.arrange(args, kwargs)
        if kernel.is_generic:
            kernel = kernel._specialised(_types_for(signature, arguments))
        values = leaves_of(signature, kernel._parameters, arguments)
        absent = frozenset(name for name, value in values.items() if value is None)
        wrapper, names = self._wrapper_for(
            kernel, absent, (_settings.in_force, registrations.count)
        )
        arrays = wrapper(
            *values.values(),
            output_dims=output_dims,
            launch_dims=launch_dims,
            vmap_method=vmap_method,
        )
        returned = dict(zip(names, arrays, strict=True))
        return results_from(signature, kernel._parameters, arguments, returned)

    def _make_wrapper(
        self, kernel: Kernel, absent: frozenset[str], key: object
    ) -> tuple[Function, tuple[str, ...]]:
        """A wrapper that takes the leaves, and the names of those that it returns."""
        declared, options = self._signature, self._options
        program = kernel_to_inspect(kernel, options.block_dim)._program()
        written = {program.parameters[index].name for index in program.written} - absent
        roles = []
        for (name, type), role in zip(kernel._parameters, declared.roles, strict=True):
            if not is_struct_type(type):
                roles.append(role)
                continue
            # The members of an in-out struct that the kernel cannot change need no copy.
            changing = written if role is Role.IN_OUT else declared.in_out_members
            roles += [Role.IN_OUT if x in changing else Role.INPUT for x, _ in leaves(type, name)]
        if set(roles) <= {Role.INPUT}:
            roles[_any_result(declared, program.parameters, absent)] = Role.IN_OUT
        shapeless = in_opaque_structs(kernel._parameters)
        flat = Signature(
            declared.framework, declared.name, program.parameters, tuple(roles), shapeless=shapeless
        )
        flat.check_elements()
        stated = parse_output_dims(flat, dict(options.output_dims))
        return _shared(
            self._plain, kernel, flat, options._replace(output_dims=stated)
        ), flat.results

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._plain, self.kernel, self._signature, self._options)

    def __repr__(self) -> str:
        return f"<{self._signature.framework.module}_kernel {self.__name__}>"


def wrapped(
    plain: type[KernelFunction],
    adapter: type[AdaptedKernel],
    kernel: Kernel,
    num_outputs: Any,
    in_out_argnames: Any,
    launch_dims: Any,
    output_dims: Any,
    has_side_effect: bool,
    block_dim: int | None,
) -> Function:
    """Raises if the options do not fit the kernel."""
    parameters = kernel._parameters
    signature = assign_roles(plain.framework, kernel.key, parameters, num_outputs, in_out_argnames)
    extents = None if launch_dims is None else parse_launch_dims(signature, launch_dims)
    options = Options(extents, (), bool(has_side_effect), block_dim)
    if kernel.is_generic or any(is_struct_type(type) for _, type in parameters):
        options = options._replace(output_dims=freeze_output_dims(signature, output_dims))
        return _shared(adapter, plain, kernel, signature, options)
    if output_dims is not None:
        options = options._replace(output_dims=parse_output_dims(signature, output_dims))
    return _shared(plain, kernel, signature, options)


def _shared(wrapper_class: Any, *arguments: Any) -> Function:
    """`jit` caches by the function's identity, so equal options under equal settings give one."""
    return _made_once((_settings.in_force, registrations.count), wrapper_class, *arguments)


@functools.lru_cache(maxsize=1024)
def _made_once(key: object, wrapper_class: Callable[..., Function], *arguments: Any) -> Function:
    return wrapper_class(*arguments)


def _any_result(signature: Signature, flat: Sequence[Parameter], absent: frozenset[str]) -> int:
    """A call needs a result even if it changes nothing: any member of an in-out struct will do."""
    for index, (name, _) in enumerate(flat):
        if name.partition(".")[0] in signature.results and name not in absent:
            return index
    raise TypeError(
        f"kernel `{signature.name}` has no result, as its in-out structs hold nothing; give them "
        "arrays, or add an output"
    )


def _types_for(signature: Signature, arguments: Sequence[Any]) -> tuple[Any, ...]:
    types = []
    chosen: dict[Any, Any] = {}  # The first element type that each pattern has stood for.
    for parameter, value in zip(signature.passed, arguments, strict=True):
        pattern = parameter.type
        try:
            types.append(_inferred(signature, pattern, value) if is_generic(pattern) else pattern)
        except COMPLAINTS as error:
            raise restated(error, signature.blame(parameter)) from None
    pairs = zip(signature.passed, types, strict=True)
    for (_, pattern), type in sorted(pairs, key=lambda x: not isinstance(x[0].type, ArrayType)):
        chosen.setdefault(_element(pattern), canonical_type(_element(type)))
    for parameter in signature.outputs:
        element, ndim = parameter.type.dtype, parameter.type.ndim
        if ndim is None or (is_generic(element) and element not in chosen):
            raise TypeError(
                f"{signature.blame(parameter)}: no input says which type to use for "
                f"{type_name(parameter.type)}; choose the types with overload()"
            )
        types.append(ArrayType(chosen[element] if is_generic(element) else element, ndim))
    return tuple(types)


def _element(type: Any) -> Any:
    return type.dtype if isinstance(type, ArrayType) else type


def _inferred(signature: Signature, pattern: Any, value: Any) -> Any:
    if isinstance(value, Resource):
        return uint64
    plain = value._labelled() if isinstance(value, Field) else value
    return signature.framework.inferred_type(pattern, plain)
