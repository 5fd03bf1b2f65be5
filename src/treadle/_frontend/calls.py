"""Calls of functions, intrinsics and types, and the operators that become calls."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from treadle._diagnostics import CompileError
from treadle._frontend import hints, operators, python_floats
from treadle._frontend.by_reference import changed_names, pass_references
from treadle._frontend.constructors import construct
from treadle._frontend.frame import Frame
from treadle._frontend.function import Definition, Function, Intrinsic
from treadle._frontend.overloads import Mismatch, bind, refusal, resolve
from treadle._frontend.prelude import Prelude
from treadle._frontend.references import Argument, Reference, read
from treadle._frontend.source import BINARY_NAMES as BINARY_NAMES
from treadle._frontend.source import UNARY_NAMES, text_of
from treadle._frontend.tiles import Team, ThreadBlock
from treadle._frontend.values import (
    Operand,
    Quotient,
    Transient,
    Typed,
    describe,
    flatten,
    is_composite,
    is_scalar,
    is_tile,
    machine_type,
    made_tuple,
    refill,
    scalar,
)
from treadle._ir import nodes
from treadle._ir.builder import Builder
from treadle._types import (
    SCALAR_TYPES,
    ArrayType,
    Quaternion,
    Transformation,
    canonical_type,
    is_generic,
    is_struct_type,
)

P = ParamSpec("P")
R = TypeVar("R")


class Specialisation(NamedTuple):
    """A definition compiled for some argument types.

    `result` has the form of what it yields: the value, then each in-out parameter.
    """

    code: nodes.Function
    result: tuple[Operand, ...]


Specialiser = Callable[[Definition, dict[str, Operand]], Specialisation]


class Caller(Frame):
    """What an intrinsic sees of the function that calls it."""

    def __init__(
        self, builder: Builder, prelude: Prelude, specialise: Specialiser, in_kernel: bool = False
    ) -> None:
        super().__init__(builder)
        self.prelude = prelude
        self.in_kernel = in_kernel
        self._specialise = specialise
        self.first_argument: ast.expr | None = None  # Of the current call.
        # Whether that call is a whole statement, so that nothing uses its result.
        self.is_discarded = False
        self.block_of_threads = ThreadBlock()
        # Whether it has learnt nothing from Python but what its dotted names mean: `sharing.py`.
        self.is_repeatable = True

    @property
    def subject(self) -> str:
        """What messages call that argument."""
        return text_of(self.first_argument) if self.first_argument else "the array"

    def team(self) -> Team:
        self.block_of_threads.matters = True
        return Team(self.builder, self.block_of_threads.threads)

    def has_warps(self) -> bool:
        self.block_of_threads.matters = True
        return self.block_of_threads.has_warps

    def apart(self, builder: Builder) -> "Caller":
        """A caller for another function that is part of the same compilation."""
        builder.span, self.is_repeatable = self.builder.span, False
        return Caller(builder, self.prelude, self._specialise)

    def call(
        self, callee: Operand, args: Sequence[Operand], keywords: Mapping[str, Operand] = {}
    ) -> Operand:
        """Arguments may be references, through which in-out parameters are written."""
        callee = self.prelude.meaning(callee)
        try:
            return self._call(callee, args, keywords)
        except CompileError:
            operands, count, names = [*args, *keywords.values()], len(args), tuple(keywords)
            if not (is_builtin(callee) and (lifted := lifting_for(operands))):
                raise

        def plain(inner: Caller, *given: Operand) -> Operand:
            return inner._call(callee, given[:count], dict(zip(names, given[count:], strict=True)))

        return lifted(self, (callee, names), plain, list(map(read, operands)))

    def _call(
        self, callee: Operand, args: Sequence[Operand], keywords: Mapping[str, Operand]
    ) -> Operand:
        values = [read(arg) for arg in args]
        named = {name: read(arg) for name, arg in keywords.items()}
        if isinstance(callee, Function):
            definition, arguments = resolve(callee, values, named)
            arguments = python_floats.for_call(
                definition,
                arguments,
                values,
                named,
                lambda trial: self._specialise(definition, trial).code,
                self.builder.span,
            )
            if not (definition.in_out or definition.references):
                return self._invoke(definition, arguments)[0]
            targets = bind(definition.signature, args, keywords)
            for name in definition.in_out:
                if isinstance(target := targets[name], Argument):
                    arguments[name] = target.place.read()  # A later argument may have changed it.
            targets |= pass_references(definition, targets, arguments)
            result, *changed = self._invoke(definition, arguments)
            for name, value in zip(changed_names(definition, arguments), changed, strict=True):
                if isinstance(target := targets[name], Reference):
                    target.write(value)
            return result
        if isinstance(callee, Intrinsic):
            try:
                bind(callee.__signature__, values, named)
            except Mismatch as failure:
                raise refusal(callee.key, failure) from None
            return callee._emit(self, *values, **named)
        type = canonical_type(callee)
        if type and not is_generic(type) and not isinstance(type, ArrayType):
            if type in SCALAR_TYPES:  # As in Warp, `float(7 / 2)` converts the integer 3.
                values = [int(x) if isinstance(x, Quotient) else x for x in values]
            if is_struct_type(type):  # Its defaults may come from factories.
                self.is_repeatable = False
            return construct(self.builder, type, values, named)
        if callable(callee) and hasattr(callee, "__name__"):
            raise CompileError(
                f"`{callee.__name__}` is not a function of the kernel language",
                hint=hints.for_python_function(callee, self.prelude),
            )
        raise CompileError(f"{describe(callee)} cannot be called from a kernel")

    def _invoke(self, definition: Definition, arguments: dict[str, Operand]) -> tuple[Any, ...]:
        for name, operand in arguments.items():
            if isinstance(operand, Transient):
                raise CompileError(f"`{name}` cannot be an iterator; pass its bounds instead")
        try:
            code, template = self._specialise(definition, arguments)
        except CompileError as error:
            if not definition.in_library and self.builder.span:
                error._add_caller(definition.source.name, self.builder.span)
            raise
        results = self.builder.call(code, flatten(tuple(arguments.values())))
        refilled: tuple[Any, ...] = refill(template, iter(results))
        return refilled

    def library(self, name: str, *args: Operand) -> Operand:
        return self.call(self.prelude.names[name], args)

    def overloaded(self, name: str, *operands: Operand) -> Operand:
        """What a user's function called `add`, `mul` or the like makes of operands that the
        operator itself refuses; None if there is no such function for them."""
        return None

    def unary(self, symbol: str, operand: Operand) -> Operand:
        if is_tile(operand):
            return self.library("tile_operator", symbol, operand)
        try:
            return operators.unary(self.builder, symbol, operand)
        except CompileError:
            if result := self.overloaded(UNARY_NAMES[symbol], operand):
                return result
            if not (lifted := lifting_for([operand])):
                raise
        return lifted(self, symbol, lambda inner, x: inner.unary(symbol, read(x)), [operand])

    def binary(self, symbol: str, a: Operand, b: Operand) -> Operand:
        try:
            return self._binary(symbol, a, b)
        except CompileError:
            if result := self.overloaded(BINARY_NAMES[symbol], a, b):
                return result
            if not (lifted := lifting_for([a, b])):
                raise
        return lifted(self, symbol, lambda inner, *x: inner._binary(symbol, *map(read, x)), [a, b])

    def _binary(self, symbol: str, a: Operand, b: Operand) -> Operand:
        if (folded := operators.fold(symbol, a, b)) is not None:
            return folded
        if is_tile(a) or is_tile(b):
            return self.library("tile_operator", symbol, a, b)
        if isinstance(a, tuple) and isinstance(b, tuple) and symbol == "+":
            return made_tuple((*a, *b))
        if symbol == "**" and is_scalar(a) and is_scalar(b):
            return self.library("power", a, b)
        if operators.is_componentwise(symbol, a, b):
            type, parts = operators.align(symbol, a, b)
            if symbol != "%" or not machine_type(type).is_float:
                return operators.componentwise(self.builder, symbol, a, b)
            pairs = zip(*[map(scalar, each) for each in parts], strict=True)
            return Typed(type, [self.library("float_remainder", *pair).value for pair in pairs])
        if symbol in ("*", "@") and is_composite(a) and is_composite(b):
            if product := operators.matrix_product(self.builder, a, b):
                return product
            if symbol == "*" and a.type is b.type and a.type._family_ is Quaternion:
                return self.library("quaternion_product", a, b)
            if symbol == "*" and a.type is b.type and a.type._family_ is Transformation:
                return self.library("transform_multiply", a, b)
        raise operators.mismatch(symbol, a, b)


def is_builtin(callee: Operand) -> bool:
    is_library = isinstance(callee, Function) and callee._definitions[0].in_library
    return is_library or isinstance(callee, Intrinsic)


def lifting_for(operands: Sequence[Operand]) -> Any:
    """If there is a jet among them, what extends an operation on plain values to such jets."""
    types = [x.type for x in operands if isinstance(x, Typed | Reference)]
    return next((type._lifted_ for type in types if hasattr(type, "_lifted_")), None)


def intrinsic(emit: Callable[Concatenate[Caller, P], R]) -> Callable[P, R]:
    """Define a builtin that writes its own IR."""
    return cast(Callable[P, R], Intrinsic(emit))
