"""Compiles a scalar expression of C, with C's own rules for types."""

import re
from collections.abc import Mapping

from treadle._frontend import operators
from treadle._frontend.calls import Caller
from treadle._frontend.values import scalar, typed
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import BOOL, F32, F64, I32, I64, U32, U64, Scalar, scalar_type

_TOKEN = re.compile(r"\.?\d(?:[eE][-+]|[\w.])*|[\w:]+|<<|>>|\+\+|--|&&|\|\||\S")
_INTEGER = re.compile(r"(0x[\da-f]+|0|[1-9]\d*)(u?(?:ll?)?|ll?u)")
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+)(f?)")

# From the loosest to the tightest.
_LEVELS = (("|",), ("^",), ("&",), ("<<", ">>"), ("+", "-"), ("*", "/", "%"))
_TYPES = {
    "bool": BOOL,
    "float": F32,
    "double": F64,
    "int": I32,
    "unsigned": U32,
    "unsigned int": U32,
    "long long": I64,
    "unsigned long long": U64,
    **{
        spelling.format(f"{name}{bits}"): scalar_type(name[0], bits)
        for spelling in ("{}_t", "wp::{}")
        for name in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
_TYPE_WORDS = {word for name in _TYPES for word in name.split()}


class Unsupported(Exception):
    """Its text names what cannot be compiled."""


def converted(builder: Builder, value: Value, type: Scalar) -> Value:
    return operators.truth(builder, scalar(value)) if type is BOOL else builder.convert(value, type)


def _promoted(type: Scalar) -> Scalar:
    return I32 if not type.is_float and type.size < 4 else type


def _common(a: Scalar, b: Scalar) -> Scalar:
    return max(_promoted(a), _promoted(b), key=lambda x: (x.is_float, x.size, x.kind == "u"))


def _literal(token: str) -> Const:
    if match := _FLOAT.fullmatch(token.lower()):
        return Const(F32 if match[2] else F64, float(match[1]))
    if match := _INTEGER.fullmatch(token.lower()):
        number, suffix = int(match[1], 0), match[2]
        kinds = "u" if "u" in suffix else "iu" if "x" in match[1] else "i"
        for type in (I64, U64) if "l" in suffix else (I32, U32, I64, U64):
            if type.kind in kinds and number <= type.highest:
                return Const(type, number)
    raise Unsupported(f"`{token}`")


class _Parser:
    def __init__(self, caller: Caller, text: str, variables: Mapping[str, Value]) -> None:
        self.caller, self.builder, self.variables = caller, caller.builder, variables
        self.tokens = ["the end", *_TOKEN.findall(text)[::-1]]

    def take(self, *expected: str) -> str:
        if len(self.tokens) == 1:
            raise Unsupported("an expression that ends too soon")
        if expected and self.tokens[-1] not in expected:
            raise Unsupported(f"`{self.tokens[-1]}`")
        return self.tokens.pop()

    def expression(self, level: int = 0) -> Value:
        if level == len(_LEVELS):
            return self.operand()
        value = self.expression(level + 1)
        while self.tokens[-1] in _LEVELS[level]:
            symbol, other = self.take(), self.expression(level + 1)
            value = self.binary(symbol, value, other)
        return value

    def binary(self, symbol: str, a: Value, b: Value) -> Value:
        first, second = a.type, b.type
        if symbol not in "+-*/" and (first.is_float or second.is_float):
            raise Unsupported(f"`{symbol}` on a float")
        type = _promoted(first) if symbol in ("<<", ">>") else _common(first, second)
        operands = [scalar(self.builder.convert(x, type)) for x in (a, b)]
        return operators.componentwise(self.builder, symbol, *operands).value

    def parenthesised(self) -> Value:
        self.take("(")
        value = self.expression()
        self.take(")")
        return value

    def type(self, closer: str) -> Scalar:
        words = []
        while (word := self.take()) != closer:
            words.append(word)
        if (name := " ".join(words)) not in _TYPES:
            raise Unsupported(f"the type `{name}`")
        return _TYPES[name]

    def operand(self) -> Value:
        if self.tokens[-1] == "(" and self.tokens[-2] not in _TYPE_WORDS:
            return self.parenthesised()
        token, builder = self.take(), self.builder
        if token in ("(", "static_cast"):
            if token != "(":
                self.take("<")
            type = self.type(")" if token == "(" else ">")
            return converted(builder, self.operand(), type)
        if token in _TYPES:
            return converted(builder, self.parenthesised(), _TYPES[token])
        if token in ("+", "-", "~"):
            value = self.operand()
            value = builder.convert(value, _promoted(value.type))
            return typed(operators.unary(builder, token, scalar(value))).value
        if token in ("__builtin_ctzll", "__builtin_clzll"):
            return self.zero_bits(builder.convert(self.parenthesised(), U64), "ctz" in token)
        return self.variables[token] if token in self.variables else _literal(token)

    def zero_bits(self, x: Value, are_trailing: bool) -> Value:
        """Zero has 64 of either kind. LLVM knows both idioms."""
        for shift in () if are_trailing else (1, 2, 4, 8, 16, 32):
            x = self.binary("|", x, self.binary(">>", x, Const(U64, shift)))
        zeros = self.binary("^", x, Const(U64, U64.highest))
        if are_trailing:
            zeros = self.binary("&", zeros, self.binary("-", x, Const(U64, 1)))
        return self.builder.convert(self.caller.library("bit_count", scalar(zeros)).value, I32)


def evaluate(caller: Caller, text: str, variables: Mapping[str, Value]) -> Value:
    parser = _Parser(caller, text, variables)
    value = parser.expression()
    if len(parser.tokens) > 1:
        raise Unsupported(f"`{parser.tokens[-1]}`")
    return value
