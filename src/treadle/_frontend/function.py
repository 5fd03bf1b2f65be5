"""Functions that kernels call: the user's, the library's, and the compiler's own intrinsics."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any, ParamSpec, TypeVar, cast, overload

from treadle._diagnostics import CompileError
from treadle._frontend.ipython import join_shell
from treadle._frontend.readings import KeptSource
from treadle._frontend.source import Source, closure_of
from treadle._frontend.statics import Statics
from treadle._locks import cached_property
from treadle._types import canonical_type
from treadle._types.redefinitions import Name, Redefinable, origin_of
from treadle._types.ref import ref
from treadle._types.struct_versions import latest, watch_structs

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

InOut = Annotated[T, "in-out"]
"""Marks a library parameter whose changes reach the caller's variable."""


class Definition:
    """One `def`, with its annotations understood."""

    def __init__(
        self,
        function: Callable[..., Any],
        scope: Mapping[str, Any],
        *,
        in_library: bool = False,
        inline: bool | None = None,
        source_class: type[Source] = KeptSource,
        lines: Sequence[str] = (),
    ) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"expected a function written with `def`, not {function!r}")
        self.source = (Source if in_library else source_class)(function, scope, lines)
        self.statics = Statics(self.source)
        if isinstance(self.source, KeptSource):
            self.source.rules = lambda: (self.jvp, self.adjoint, self.replay)
            self.source.statics = self.statics
        self.is_replaced = False  # By a reload, in the function that had it.
        self.in_library = in_library
        self.inline = inline
        self.tangent_rules: dict[str, Definition] = {}
        # For a decomposition such as `svd3`: see `rules.decomposition`.
        self.vectors: Sequence[int | None] | None = None
        self.split_forms: tuple[Definition, Definition] | None = None
        self.jvp: Definition | None = None
        self.adjoint: Definition | None = None
        self.replay: Definition | None = None
        # The library depends on nothing that users can change, so its IR is kept for good. For a
        # user's function, this belongs to `sharing.py`.
        self.specialisations: dict[Hashable, Any] = {}

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.source.function)

    @cached_property
    def patterns(self) -> dict[str, Any]:
        """What each parameter, and "return", accepts."""
        bare = {name: _without_marks(each) for name, each in self._annotations.items()}
        bare = {name: each.dtype if isinstance(each, ref) else each for name, each in bare.items()}
        found = {name: latest(canonical_type(each) or each) for name, each in bare.items()}
        if not self.in_library:
            for pattern in found.values():
                watch_structs(pattern, self)
        return found

    def defined_again(self, name: Name) -> None:
        """For a struct that its annotations name."""
        vars(self).pop("patterns", None)
        self.specialisations.clear()
        cast(KeptSource, self.source).outdate_readers()

    @cached_property
    def _annotations(self) -> dict[str, Any]:
        names = [*self.signature.parameters, "return"]
        return {name: self.source.annotation(name, Any) for name in names}

    @cached_property
    def references(self) -> tuple[str, ...]:
        """The parameters that are a `wp.ref`."""
        names = self.signature.parameters
        return tuple(name for name in names if isinstance(self._annotations[name], ref))

    @property
    def takes_values(self) -> bool:
        """Whether its references must be copied in and out, as a rule needs them to be."""
        return bool(self.adjoint or self.replay)

    @cached_property
    def in_out(self) -> tuple[str, ...]:
        annotations = self.source.function.__annotations__.items()
        return tuple(name for name, each in annotations if _without_marks(each) is not each)


def _without_marks(annotation: Any) -> Any:
    marked = getattr(annotation, "__metadata__", None) == ("in-out",)
    return annotation.__origin__ if marked else annotation


class Function(Redefinable):
    """A function in the kernel language. Call it from a kernel, or from Python."""

    def __init__(self, definitions: tuple[Definition, ...]) -> None:
        self._definitions = definitions
        self.func = definitions[-1].source.function
        self.key = self.func.__name__
        self._hot_calls: dict[Hashable, Any] = {}  # It belongs to `_pipeline/hot_calls.py`.
        functions = [definition.source.function for definition in definitions]
        functools.update_wrapper(self, next((f for f in functions if f.__doc__), self.func))

    def _become(self, new: "Function") -> bool:
        replaced = [each for each in self._definitions if each not in new._definitions]
        vars(self).update(vars(new))
        for definition in replaced:
            definition.is_replaced = True
            cast(KeptSource, definition.source).outdate_readers(is_gone=True)
        return True

    @property
    def input_types(self) -> dict[str, Any]:
        """The type of each parameter, in the first overload."""
        first = self._definitions[0]
        return {name: first.patterns[name] for name in first.signature.parameters}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _call_from_python(self, args, keywords)

    def __deepcopy__(self, memo: object = None) -> "Function":
        """As with Python's functions, a copy is the function itself."""
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<treadle function {self.key}>"


class Intrinsic(Redefinable):
    """A builtin that writes its own IR. `emit` takes the calling function, then operands."""

    def __init__(self, emit: Callable[..., Any]) -> None:
        self._emit = emit
        self.key = emit.__name__
        functools.update_wrapper(self, emit)
        # One that is made from a user's function, as by `grad`, is as new as that function.
        made_from = [x for x in self._captured().values() if is_users(x)]
        self._is_users = bool(made_from)
        self._origin = made_from[0]._origin if made_from else None
        self._hot_calls: dict[Hashable, Any] = {}

    def _captured(self) -> dict[str, Any]:
        """The variables that it has from the function that made it."""
        return closure_of(self._emit)

    @cached_property
    def __signature__(self) -> inspect.Signature:
        signature = inspect.signature(self._emit)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _call_from_python(self, args, keywords)

    def __repr__(self) -> str:
        return f"<treadle builtin {self.key}>"


def is_users(function: object) -> bool:
    """Whether it is a function of the kernel language that depends on a user's code."""
    if isinstance(function, Function):
        return not function._definitions[0].in_library
    return isinstance(function, Intrinsic) and function._is_users


def _call_from_python(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    # A plain Python call needs the whole compiler and the library, and has no way to pass them.
    from treadle._pipeline.from_python import call

    return call(function, args, keywords)


# It goes up whenever a kernel may have a new program under the same settings: when a derivative is
# declared, and when a function or a struct that some kernel uses is defined again.
registrations = types.SimpleNamespace(count=0)


def _define(
    function: Callable[..., Any], scope: Mapping[str, Any], in_library: bool, inline: bool | None
) -> Function:
    """A second `def` of a name in one scope adds an overload, or replaces an equal one. In a later
    cell, or when its module is reloaded, it replaces them all."""
    new = Definition(function, scope, in_library=in_library, inline=inline)
    origin = None if in_library else origin_of(function, scope)
    previous, kept = scope.get(function.__name__), []
    if isinstance(previous, Function) and previous.func.__module__ == function.__module__:
        before = previous._origin
        if not (origin and before and origin.is_top_level and origin.is_in_later_run(before)):
            kept = [x for x in previous._definitions if in_library or not _same_parameters(x, new)]
    made = Function((*kept, new))
    made._note_definition(origin)
    return made


def _same_parameters(a: Definition, b: Definition) -> bool:
    try:
        return list(a.patterns.values())[:-1] == list(b.patterns.values())[:-1]
    except CompileError:
        return False


@overload
def func(f: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def func(
    f: None = None, /, *, name: str | None = None, module: object = None, inline: bool | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def func(
    f: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    module: object = None,
    inline: bool | None = None,
) -> Any:
    """Make a function callable from kernels.

    Parameters that are unannotated or `Any` are generic. Defining a name again with other
    parameter types, in the same module or notebook cell, adds an overload. `inline` overrides the
    choice that size would make. `name` is what messages call it. `module` has no effect, since each
    kernel is compiled alone.
    """

    def define(f: Callable[..., Any], depth: int = 1) -> Function:
        function = _define(f, sys._getframe(depth).f_locals, False, inline)
        function.key = name or function.key
        join_shell()
        return function

    return define if f is None else define(f, 2)


@overload
def builtin(f: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def builtin(*, inline: bool) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def builtin(f: Callable[..., Any] | None = None, /, *, inline: bool = True) -> Any:
    """Define a library function.

    Unlike a user's, its errors point at the call, its constant loops always unroll, a type
    variable means one type throughout, and a literal passed as `Any` stays a literal.
    """
    if f is None:
        return lambda f: _define(f, sys._getframe(1).f_locals, True, inline)
    return _define(f, sys._getframe(1).f_locals, True, inline)
