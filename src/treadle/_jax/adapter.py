"""The function that `jax_kernel` returns for a kernel that is generic or takes structs.

It chooses the types and takes the structs apart, and leaves the rest to an ordinary wrapper.
"""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from treadle import _settings
from treadle._fields.field import Field
from treadle._frontend.function import registrations
from treadle._jax.shapes import Shape, ShapesByName, parse_output_dims
from treadle._jax.signature import Role, Signature, in_opaque_structs
from treadle._jax.wrapper import Function, JaxKernel, python_signature, shared
from treadle._kernel import Kernel
from treadle._pipeline import Parameter
from treadle._runtime.blocks import kernel_to_inspect
from treadle._runtime.inference import inferred_type, type_of_numbers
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
from treadle._types.conversion import COMPLAINTS, as_value, restated
from treadle._types.pytrees import has_x64


class AdaptedKernel:
    """Launches a kernel on JAX arrays, and returns a list of its in-out arguments and outputs."""

    def __init__(
        self,
        kernel: Kernel,
        signature: Signature,
        launch_dims: Shape | None,
        output_dims: ShapesByName,
        has_side_effect: bool,
        block_dim: int | None,
    ) -> None:
        self._block_dim = block_dim
        self.kernel, self._signature = kernel, signature
        self._launch_dims, self._has_side_effect = launch_dims, has_side_effect
        self._output_dims = output_dims
        self._wrapper_for = functools.lru_cache(maxsize=256)(self._make_wrapper)
        self.__name__ = self.__qualname__ = signature.name
        self.__signature__ = python_signature(signature)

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
        passed = list(zip(kernel._parameters, arguments, strict=False))
        values = dict(leaf for each in passed for leaf in taken_apart(signature, *each))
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
        structs = {p.name: value for p, value in passed if is_struct_type(p.type)}
        return [
            updated(structs[name], name, returned) if name in structs else returned[name]
            for name in signature.results
        ]

    def _make_wrapper(
        self, kernel: Kernel, absent: frozenset[str], key: object
    ) -> tuple[Function, tuple[str, ...]]:
        """A wrapper that takes the leaves, and the names of those that it returns."""
        declared, program = self._signature, kernel_to_inspect(kernel, self._block_dim)._program()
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
        flat = Signature(declared.name, program.parameters, tuple(roles), shapeless=shapeless)
        flat.check_elements()
        stated = parse_output_dims(flat, dict(self._output_dims))
        wrapper = shared(
            JaxKernel,
            kernel,
            flat,
            self._launch_dims,
            stated,
            self._has_side_effect,
            self._block_dim,
        )
        return wrapper, flat.results

    def __repr__(self) -> str:
        return f"<jax_kernel {self.__name__}>"


def _any_result(signature: Signature, flat: Sequence[Parameter], absent: frozenset[str]) -> int:
    """A call needs a result even if it changes nothing: any member of an in-out struct will do."""
    for index, (name, _) in enumerate(flat):
        if name.partition(".")[0] in signature.results and name not in absent:
            return index
    raise TypeError(
        f"kernel `{signature.name}` has no result, as its in-out structs hold nothing; give them "
        "arrays, or add an output"
    )


def taken_apart(signature: Signature, at: Parameter, value: Any) -> Iterator[tuple[str, Any]]:
    if not is_struct_type(at.type):
        yield at.name, value
        return
    try:
        members = vars(as_value(value, at.type))
    except TypeError as error:
        raise restated(error, signature.blame(at)) from None
    for name, field in at.type._fields_.items():
        yield from taken_apart(signature, Parameter(f"{at.name}.{name}", field.type), members[name])


def updated(instance: Any, path: str, arrays: Mapping[str, Any]) -> Any:
    """A copy of a struct, with those of its members replaced that are in `arrays`."""
    made = copy.copy(instance)
    for name, field in instance._fields_.items():
        member = f"{path}.{name}"
        if is_struct_type(field.type):
            vars(made)[name] = updated(vars(instance)[name], member, arrays)
        elif member in arrays and isinstance(field.type, ArrayType):
            vars(made)[name] = arrays[member]
    return made


def _types_for(signature: Signature, arguments: Sequence[Any]) -> tuple[Any, ...]:
    types = []
    chosen: dict[Any, Any] = {}  # The first element type that each pattern has stood for.
    for parameter, value in zip(signature.passed, arguments, strict=True):
        pattern = parameter.type
        try:
            types.append(_inferred(pattern, value) if is_generic(pattern) else pattern)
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


def _inferred(pattern: Any, value: Any) -> Any:
    """The same type whether or not `jit` has traced the value."""
    if isinstance(value, Resource):
        return uint64
    if isinstance(value, Field):
        value = value._labelled()
    if isinstance(value, jax.Array) and not value.shape and jax.typeof(value).weak_type:
        value = np.zeros((), value.dtype).item()
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return type_of_numbers(pattern, value.shape, jax.dtypes.canonicalize_dtype(value.dtype))
    type = inferred_type(pattern, value)
    # Without 64-bit types, `jit` would have rounded a Python float before we saw it.
    return type if has_x64() else canonical_type(type)
