"""Chooses among a function's definitions, and gives each literal argument its type."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from treadle._diagnostics import CompileError, suggest
from treadle._frontend.function import Definition, Function
from treadle._frontend.values import (
    Operand,
    Typed,
    coerce,
    default_type,
    describe,
    fits,
    is_kind,
    is_literal,
    lift,
    materialised,
)
from treadle._types import (
    FLOAT_TYPES,
    INT_TYPES,
    SCALAR_TYPES,
    ArrayType,
    Composite,
    CompositePattern,
    Float,
    Int,
    Scalar,
    canonical_type,
    float32,
    is_generic,
    type_name,
)
from treadle._types.indexed import IndexedPattern, is_indexed_type
from treadle._types.tiles import TileType

_SCALARS_OF: dict[Any, Sequence[Any]] = {Scalar: SCALAR_TYPES, Float: FLOAT_TYPES, Int: INT_TYPES}


def matches(pattern: Any, type: Any, bound: dict[Any, Any] | None) -> bool:
    """Whether `type` fits `pattern`. With `bound`, a type variable must keep to one type."""
    if pattern is type or pattern is Any:
        return True
    if isinstance(pattern, TypeVar):
        options = pattern.__constraints__ or (pattern.__bound__ or Any,)
        if not any(matches(canonical_type(option), type, None) for option in options):
            return False
        if type not in _SCALARS_OF.get(pattern, (type,)):
            return False
        return bound is None or bound.setdefault(pattern, type) is type
    if isinstance(pattern, ArrayType):
        same_rank = isinstance(type, ArrayType) and pattern.ndim in (None, type.ndim)
        return same_rank and matches(pattern.dtype, type.dtype, bound)
    if isinstance(pattern, IndexedPattern):
        return is_indexed_type(type) and matches(pattern._source_, type._source_, bound)
    if isinstance(pattern, TileType):
        if not isinstance(type, TileType) or not matches(pattern.dtype, type.dtype, bound):
            return False
        shape = pattern.shape or type.shape
        pairs = zip(shape, type.shape, strict=False)
        return len(shape) == len(type.shape) and all(a in (None, b) for a, b in pairs)
    if isinstance(pattern, CompositePattern):
        if not is_kind(type, pattern.family):
            return False
        shapes = zip(pattern.shape, type._shape_, strict=True)
        same_shape = all(wanted in (None, extent) for wanted, extent in shapes)
        return same_shape and matches(pattern.dtype, type._wp_scalar_type_, bound)
    return is_kind(pattern, Composite) and is_generic(pattern) and is_kind(type, pattern)


class Mismatch(Exception):
    """A definition cannot take the arguments."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        self.reason, self.hint = reason, hint


def bind(
    signature: inspect.Signature, args: Sequence[Operand], keywords: Mapping[str, Operand]
) -> dict[str, Operand]:
    parameters = signature.parameters
    if not keywords and len(args) == len(parameters):
        if all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters.values()):
            return dict(zip(parameters, args, strict=True))
    try:
        given = signature.bind(*args, **keywords)
    except TypeError as error:
        unknown = [name for name in keywords if name not in parameters]
        if unknown:
            reason = f"it has no parameter `{unknown[0]}`"
            raise Mismatch(reason, suggest(unknown[0], parameters)) from None
        raise Mismatch(f"{error}; its parameters are ({', '.join(parameters)})") from None
    passed = set(given.arguments)
    given.apply_defaults()
    return {name: x if name in passed else lift(x) for name, x in given.arguments.items()}


class _Attempt:
    """Fits arguments to one definition. `cost` grows with each generic match or retyped literal."""

    def __init__(self, definition: Definition, arguments: dict[str, Operand]) -> None:
        self.definition = definition
        self.cost = 0
        self._bound: dict[Any, Any] = {}
        self._neighbours = [x.type for x in arguments.values() if isinstance(x, Typed)]
        # Literals go last, and floats before integers, to take the types that the others set.
        order = sorted(arguments, key=lambda name: _rank(arguments[name]))
        fitted = {
            name: self.fit(name, definition.patterns[name], arguments[name]) for name in order
        }
        self.arguments = {name: fitted[name] for name in arguments}

    def fit(self, name: str, pattern: Any, operand: Operand) -> Operand:
        in_library = self.definition.in_library
        if typing.get_origin(pattern) is tuple and isinstance(operand, tuple):
            items = [canonical_type(item) or item for item in typing.get_args(pattern)]
            if len(items) == len(operand) and ... not in items:
                return tuple(self.fit(name, *pair) for pair in zip(items, operand, strict=True))
        if pattern is Any or canonical_type(pattern) is None:
            self.cost += 2
            return (
                operand if in_library and not isinstance(operand, Typed) else materialised(operand)
            )
        if is_generic(pattern):
            self.cost += 1
        type = default_type(operand)
        if is_literal(operand):
            chosen = self._literal_type(pattern, operand)
            if chosen is not type:
                self.cost += 4 if _is_float(chosen) == _is_float(type) else 8
            type = chosen
        elif operand is None and isinstance(pattern, ArrayType) and not is_generic(pattern):
            type = pattern
        if type is None or not matches(pattern, type, self._bound if in_library else None):
            wanted = self._bound.get(pattern, pattern) if in_library else pattern
            raise Mismatch(f"`{name}` must be {type_name(wanted)}, not {describe(operand)}")
        self._bound.setdefault(pattern, type)
        return coerce(operand, type)

    def _literal_type(self, pattern: Any, literal: int | float) -> Any:
        nearby = [getattr(type, "dtype", type) for type in self._neighbours]
        candidates = [
            self._bound.get(pattern),
            pattern,
            *[getattr(type, "_wp_scalar_type_", None) for type in nearby],
            default_type(literal),
            float32,
        ]
        suitable = (type for type in candidates if type and fits(literal, type))
        return next((type for type in suitable if matches(pattern, type, None)), None)


def _is_float(type: Any) -> bool:
    return type in FLOAT_TYPES


def _rank(operand: Operand) -> int:
    if not is_literal(operand):
        return 0
    return 2 if isinstance(operand, int) else 1


def resolve(
    function: Function, args: Sequence[Operand], keywords: Mapping[str, Operand]
) -> tuple[Definition, dict[str, Operand]]:
    attempts, failures = [], []
    for definition in function._definitions:
        try:
            attempts.append(_Attempt(definition, bind(definition.signature, args, keywords)))
        except Mismatch as failure:
            failures.append(failure)
    if attempts:
        best = min(attempts, key=lambda attempt: attempt.cost)
        return best.definition, best.arguments
    if len(failures) == 1:
        raise refusal(function.key, failures[0])
    given = [*map(describe, args), *[f"{name}={describe(x)}" for name, x in keywords.items()]]
    accepted = " or ".join(map(_spelt, function._definitions))
    raise CompileError(
        f"`{function.key}` cannot take ({', '.join(given)})", hint=f"it takes {accepted}"
    )


def refusal(name: str, failure: Mismatch) -> CompileError:
    return CompileError(f"cannot call `{name}`: {failure.reason}", hint=failure.hint)


def _spelt(definition: Definition) -> str:
    patterns = [(name, definition.patterns[name]) for name in definition.signature.parameters]
    return f"({', '.join(f'{name}: {type_name(pattern)}' for name, pattern in patterns)})"
