"""What a user declared of a kernel: its function, parameters and options, and how those are pickled
and replaced. `Kernel` adds what is compiled from them."""

import functools
import sys
import weakref
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self, cast

from treadle._diagnostics import CompileError
from treadle._frontend import changed_globals
from treadle._frontend.function import Definition, registrations
from treadle._frontend.ipython import join_shell
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.pickling import packed, unpacked
from treadle._frontend.readings import KeptSource, Readings
from treadle._locks import cached_property
from treadle._options import _by_module, checked, module_name
from treadle._pipeline.program import Parameter
from treadle._types import canonical_type, is_generic, type_name
from treadle._types.redefinitions import Redefinable, origin_of


class DeclaredKernel(Redefinable):
    # Whoever generates a kernel may promise that it stores every element of its pure outputs.
    _overwrites_outputs = False
    # Whether its module was reloaded, and gave it other parameters.
    _is_withdrawn = False
    # In a kernel that is derived from a generic one, the types of the generic parameters.
    _argument_types: Mapping[str, Any] = MappingProxyType({})
    _weak_floats: frozenset[str] = frozenset()

    def __init__(
        self,
        func: Callable[..., None],
        key: str | None = None,
        module: object = None,
        options: Mapping[str, Any] | None = None,
        *,
        _scope: Mapping[str, Any] | None = None,
    ) -> None:
        scope = sys._getframe(1).f_locals if _scope is None else _scope
        definition = Definition(func, scope)
        module = func.__module__ if module in (None, "unique") else module_name(module)
        self._set_up(definition, key or _name_of(func), module, checked(options or {}))
        origin = origin_of(func, scope)
        if origin and origin.is_top_level:
            changed_globals.stop_watching(self._full_name)
            # One function may be made into several kernels.
            name = func.__module__, f"{func.__qualname__} as {self.key}"
            self._note_definition(origin._replace(name=name))
        join_shell()

    def _set_up(
        self, definition: Definition, key: str, module: str, options: dict[str, Any]
    ) -> None:
        # The kernels that are derived from this one share these two.
        self._readings, self._family = Readings(), weakref.WeakSet[DeclaredKernel]()
        self._declare(definition, key, module, options)
        self._join_family()

    def _declare(
        self, definition: Definition, key: str, module: str, options: dict[str, Any]
    ) -> None:
        self._definition, self.func = definition, definition.source.function
        self.key, self._module, self._options = key, module, options
        functools.update_wrapper(cast(Any, self), self.func)
        cast(KeptSource, definition.source).readers.add(self._readings)

    def _join_family(self) -> None:
        self._empty_caches()
        self._family.add(self)
        self._readings.add_listener(self._look_again)

    def _derived(self, **changes: Any) -> Self:
        """This kernel with some attributes changed, and nothing compiled."""
        derived = object.__new__(type(self))
        vars(derived).update(vars(self), **changes)
        derived._join_family()
        return derived

    def _empty_caches(self) -> None:
        raise NotImplementedError

    def _look_again(self) -> None:
        """Something that it uses may have been defined again, which its next use finds out."""
        vars(self).pop("_parameters", None)
        registrations.count += 1

    def _become(self, new: "DeclaredKernel") -> bool:
        """Not with other parameters, since whatever wraps it has relied on the old ones."""
        old_parameters = self._parameters_or_none()
        fits = old_parameters is None or old_parameters == new._parameters_or_none()
        for kernel in list(self._family):
            kernel._is_withdrawn = not fits
            if fits:
                kernel._declare(new._definition, new.key, new._module, new._options)
        if old_parameters is None:
            vars(self).pop("is_generic", None)
        self._readings.outdate(self._readings.kept())
        return fits

    def _parameters_or_none(self) -> tuple[Parameter, ...] | None:
        try:
            return self._parameters
        except CompileError:
            return None

    def _check_not_withdrawn(self) -> None:
        if self._is_withdrawn:
            raise RuntimeError(
                f"kernel `{self.key}` has other parameters since its module was reloaded; import "
                "it again, and make again whatever was made from it"
            )

    def __deepcopy__(self, memo: object = None) -> Self:
        """As with Python's functions, a copy is the kernel itself."""
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, with its globals as it read them and with its module's options."""
        self._check_not_withdrawn()
        with room_to_recurse():
            definition = self._readings.looking(lambda: packed(self._definition))
        options = {**_by_module.get(self._module, {}), **self._options}
        chosen = "_argument_types", "_weak_floats", "_overwrites_outputs"
        state = {name: value for name, value in vars(self).items() if name in chosen}
        return _unpickled, (type(self), definition, self.key, self._module, options), state

    @property
    def _full_name(self) -> changed_globals.KernelName:
        return self.func.__module__, self.func.__qualname__, self.key

    @property
    def options(self) -> Mapping[str, Any]:
        """The options that were given for this kernel alone."""
        return MappingProxyType(self._options)

    @cached_property
    def _parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(self._parameter, self._definition.signature.parameters))

    def _parameter(self, name: str) -> Parameter:
        definition = self._definition
        type = definition.patterns[name]
        if name in self._argument_types:
            return Parameter(name, self._argument_types[name])
        declared = definition.signature.parameters[name]
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            problem = f"a kernel cannot take `{declared}`"
        elif declared.annotation is declared.empty:
            problem = f"the parameter `{name}` has no type"
        elif name in definition.references:
            problem = f"the parameter `{name}` of a kernel cannot be a `wp.ref`"
        elif canonical_type(type) is None:
            problem = f"the parameter `{name}` cannot have the type {type_name(type)}"
        else:
            return Parameter(name, type)
        hint = f"annotate it as in `{name}: float` or `{name}: wp.array(dtype=wp.vec3)`"
        raise CompileError(problem, definition.source.argument_span(name), hint)

    @cached_property
    def is_generic(self) -> bool:
        """Whether some parameters take their types from each launch's arguments."""
        return any(is_generic(parameter.type) for parameter in self._parameters)

    @cached_property
    def _generic_positions(self) -> list[int]:
        return [k for k, parameter in enumerate(self._parameters) if is_generic(parameter.type)]


def _name_of(func: Callable[..., None]) -> str:
    """Factories often call their products just `kernel`, so those are known by the factory too."""
    scopes = func.__qualname__.split(".<locals>.")
    return ".".join(scopes[-2:]) if func.__name__ == scopes[-1] == "kernel" else func.__name__


def _unpickled(kind: type[DeclaredKernel], definition: Any, *declared: Any) -> DeclaredKernel:
    made = object.__new__(kind)
    with room_to_recurse():
        made._set_up(unpacked(definition), *declared)
    return made
