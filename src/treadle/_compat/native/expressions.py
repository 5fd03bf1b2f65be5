"""Compiles C's expressions, other than calls."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tree_sitter import Node

from treadle._compat.native import conversions
from treadle._compat.native.conversions import COMPARISONS, converted, is_number, promoted
from treadle._compat.native.memory import Elements, Pointer, Single, element_at
from treadle._compat.native.names import (
    AUTO,
    Declared,
    Names,
    PointerVariable,
    Union,
    unsupported,
)
from treadle._compat.native.snippet import field
from treadle._diagnostics import CompileError, suggest
from treadle._frontend import arrays, operators, references
from treadle._frontend.references import Reference, read
from treadle._frontend.values import (
    Operand,
    Shape,
    Typed,
    describe,
    is_array,
    is_composite,
    is_kind,
    is_tile,
    lift,
    materialised,
    scalar,
)
from treadle._ir import arithmetic as op
from treadle._ir.builder import FALSE, TRUE
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I8, I32, U64
from treadle._library import arrays as library_arrays
from treadle._types import ArrayType, Composite, bool_, int64, uint64
from treadle._types.tiles import TileType

_WORDS = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "xor": "^", "compl": "~"}
_WORDS |= {"bitand": "&", "bitor": "|", "and_eq": "&=", "or_eq": "|=", "xor_eq": "^="}


class Element(Reference):
    """A place that was reached through a pointer, so that its address is that pointer."""

    def __init__(self, place: Reference, address: Pointer) -> None:
        self.place, self.address, self.type = place, address, place.type

    def read(self) -> Typed:
        return self.place.read()

    def write(self, value: Typed) -> None:
        self.place.write(value)


def place_of(operand: Operand) -> Operand:
    return operand.place if isinstance(operand, Element) else operand


def unescaped(text: str) -> str:
    try:
        return text.encode().decode("unicode_escape").encode("latin-1").decode()
    except UnicodeError:
        raise CompileError(f"cannot read the escapes in `{text}`") from None


class _TernaryArm(NamedTuple):
    """One side of `?:`. Its number, or its pointer's index, is in the variable `key`."""

    node: Node
    key: str


class CExpressions(Names):
    def value(self, node: Node) -> Operand:
        found = self.visit(node)
        return self.at(node, lambda: self.read(found))

    def read(self, operand: Operand) -> Operand:
        if isinstance(operand, PointerVariable):
            return dataclasses.replace(operand.first, index=operand.index.read().value)
        return read(operand)

    def condition(self, node: Node) -> Value:
        return self.at(node, lambda: self._truth(self.value(node)))

    def _truth(self, operand: Operand) -> Value:
        if isinstance(operand, Pointer):  # Only that of an absent array is null.
            whole = operand.memory.whole if isinstance(operand.memory, Elements) else None
            return operators.truth(self.builder, whole) if is_array(whole) else TRUE
        if not isinstance(operand, Typed):
            raise CompileError("this is neither true nor false")
        return operators.truth(self.builder, operand)

    def symbol(self, node: Node) -> str:
        text = self.text(field(node, "operator"))
        return _WORDS.get(text, text)

    def visit_number_literal(self, node: Node) -> Operand:
        text = self.text(node)
        number = conversions.literal(text.lstrip("+-"))
        return self.caller.unary("-", number) if text[0] == "-" else number

    def visit_char_literal(self, node: Node) -> Operand:
        character = unescaped(self.text(node)[1:-1]).encode()
        if len(character) != 1:
            raise unsupported(f"the character {self.text(node)}")
        return scalar(Const(I8, character[0]))

    def visit_string_literal(self, node: Node) -> str:
        return unescaped(self.text(node).partition('"')[2][:-1])

    def visit_concatenated_string(self, node: Node) -> str:
        pieces = [self.visit(each) for each in node.named_children]
        if not all(isinstance(piece, str) for piece in pieces):
            raise CompileError("only strings can be joined")
        return "".join(pieces)

    def visit_null(self, node: Node) -> None:
        return None

    def visit_true(self, node: Node) -> Operand:
        return scalar(TRUE)

    def visit_false(self, node: Node) -> Operand:
        return scalar(FALSE)

    def visit_identifier(self, node: Node) -> Operand:
        name, names = self.text(node), self.flow.names
        if name in names and not isinstance(names[name], Declared):
            return names[name]
        if name in ("threadIdx", "blockIdx", "blockDim", "gridDim"):
            raise CompileError(
                f"`{name}` exists only in CUDA", hint="pass in the thread's position as an argument"
            )
        raise CompileError(f"`{name}` is not a variable here", hint=suggest(name, names))

    visit_type_identifier = visit_qualified_identifier = visit_identifier

    def visit_parenthesized_expression(self, node: Node) -> Operand:
        inner = node.named_children[0]
        if inner.type == "compound_statement":
            raise unsupported("statements inside an expression")
        return self.visit(inner)

    def visit_comma_expression(self, node: Node) -> Operand:
        self.visit(field(node, "left"))
        return self.visit(field(node, "right"))

    def visit_unary_expression(self, node: Node) -> Operand:
        symbol, argument = self.symbol(node), field(node, "argument")
        if symbol == "!":
            return scalar(self.builder.negate(self.condition(argument)))
        return self.caller.unary(symbol, promoted(self.builder, self.value(argument)))

    def visit_binary_expression(self, node: Node) -> Operand:
        symbol, left, right = self.symbol(node), field(node, "left"), field(node, "right")
        if symbol not in ("&&", "||"):
            return self.binary(symbol, self.value(left), self.value(right))

        def second() -> Typed:
            return scalar(self.condition(right))

        if symbol == "&&":
            return self.flow.branch(self.condition(left), second, lambda: scalar(FALSE))
        return self.flow.branch(self.condition(left), lambda: scalar(TRUE), second)

    def binary(self, symbol: str, a: Operand, b: Operand) -> Operand:
        if symbol == "<=>":
            raise unsupported("`<=>`")
        if symbol == "+" and is_number(a):
            a, b = (b, a) if isinstance(b, Pointer) or is_array(b) else (a, b)
        if not (isinstance(a, Pointer) or is_array(a)):
            return conversions.binary(self.caller, symbol, a, b)
        start = self.pointer(a)
        if symbol in ("+", "-") and is_number(b):
            count = promoted(self.builder, b)
            if symbol == "-":
                wide = scalar(arrays.integer_index(self.builder, count))
                count = self.caller.unary("-", wide)
            return start.moved(self.builder, count)
        if symbol not in ("-", *COMPARISONS) or self.pointer(b).memory != start.memory:
            raise CompileError(f"`{symbol}` cannot take this pointer and its other operand")
        result = self.binary(symbol, scalar(start.index), scalar(self.pointer(b).index))
        if symbol != "-":
            return result
        items = self.binary("/", result, scalar(Const(I32, math.prod(start.rows))))
        return converted(self.builder, items, int64)

    def visit_conditional_expression(self, node: Node) -> Operand:
        """The sides' types are known only once they are compiled, so each fills a variable."""
        flow, condition = self.flow, self.condition(field(node, "condition"))
        arms = [
            _TernaryArm(field(node, side), flow.new_key())
            for side in ("consequence", "alternative")
        ]
        found: dict[str, Operand] = {}

        def compiler(arm: _TernaryArm) -> Callable[[], None]:
            def compile() -> None:
                found[arm.key] = value = self.value(arm.node)
                if is_array(value):
                    found[arm.key] = value = self.pointer(value)
                if isinstance(value, Pointer | Typed):
                    flow.bind(arm.key, scalar(value.index) if isinstance(value, Pointer) else value)

            return compile

        # Both are compiled even if the condition is constant, since both decide the type.
        is_constant = isinstance(condition, Const)
        flow.branch(condition, *map(compiler, arms))
        held = {arm.key: flow.forget(arm.key) for arm in arms}
        for arm in (arm for arm in arms if is_constant and arm.key not in found):
            like = flow.rehearse(compiler(arm))[1].get(arm.key)
            held[arm.key] = like and Typed(like.type, [Const(x.type, 0) for x in like.parts])
        (a, b), (first, second) = held.values(), (found[arm.key] for arm in arms)
        if first is None and second is None:
            return None
        if isinstance(first, Pointer) or isinstance(second, Pointer):
            start = self.same_object(self.pointer(first), self.pointer(second))
            return dataclasses.replace(
                start, index=self.builder.select(condition, a.value, b.value)
            )
        if is_number(a) and is_number(b) and a.type is not b.type:
            a, b = conversions.in_common_type(self.builder, a, b)
        return self.caller.library("where", scalar(condition), a, b)

    def same_object(self, a: Pointer, b: Pointer) -> Pointer:
        if (a.memory, a.rows) != (b.memory, b.rows):
            raise CompileError(
                "a pointer must keep to one array or variable, so that its accesses can be checked",
                hint="use a pointer for each",
            )
        return Pointer(a.memory, a.index, a.rows)

    def pointer(self, operand: Operand, name: str = "the array") -> Pointer:
        """An array stands for the address of its first element, as in Warp."""
        if is_array(operand):
            return Pointer(Elements.of(operand, name))
        if is_composite(operand):  # Its components, to be read.
            return self.address(operand).as_pointer_to(operand.type._wp_scalar_type_)
        if not isinstance(operand, Pointer):
            raise CompileError(
                f"expected a pointer or an array, not {describe(operand)}",
                hint="cast the address to a pointer that has a type"
                if is_number(operand) and operand.type is uint64
                else None,
            )
        return operand

    def target(self, pointer: Pointer) -> Operand:
        found = pointer.target(self.builder)
        return Element(found, pointer) if isinstance(found, Reference) else found

    def address(self, operand: Operand) -> Pointer:
        if isinstance(operand, Element):
            return operand.address
        if isinstance(operand, Union) and operand.bytes:
            return operand.bytes
        if isinstance(operand, Pointer) and operand.length:
            return Pointer(operand.memory, operand.index, (operand.length, *operand.rows))
        if isinstance(operand, Typed) and not (is_array(operand) or is_tile(operand)):
            return Pointer(Single(references.Variable(lambda: operand, None), operand.type))
        if not isinstance(operand, Reference):
            raise CompileError("this has no address")
        return Pointer(Single(operand, operand.type))

    def visit_pointer_expression(self, node: Node) -> Operand:
        argument = field(node, "argument")
        if self.symbol(node) == "*":
            return self.target(self.pointer(self.value(argument), self.text(argument)))
        if argument.type == "subscript_expression":  # It may be one past the end.
            return self._subscript(argument, self.address, lambda pointer: pointer)
        return self.address(self.visit(argument))

    def visit_subscript_expression(self, node: Node) -> Operand:
        return self._subscript(node, lambda place: place, self.target)

    def _subscript(
        self, node: Node, of_place: Callable[[Any], Any], of_pointer: Callable[[Pointer], Any]
    ) -> Operand:
        argument, indices = field(node, "argument"), field(node, "indices").named_children
        if len(indices) != 1:
            raise CompileError("a subscript takes one index")
        name = self.text(argument).removesuffix(".data")
        base = self.visit(argument)
        index = promoted(self.builder, self.value(indices[0]))
        if isinstance(base, Shape) or is_kind(getattr(base, "type", None), Composite):
            position = arrays.integer_index(self.builder, index)
            found = element_at(self.builder, place_of(base), [position], name)
            if isinstance(base, Shape) or is_composite(base) or found.type._shape_:
                return of_place(read(found) if isinstance(base, Shape) else found)
            components = self.address(base).as_pointer_to(found.type)
            return of_place(Element(found, components.moved(self.builder, index)))
        return of_pointer(self.pointer(self.read(base), name).moved(self.builder, index))

    def visit_field_expression(self, node: Node) -> Operand:
        argument, name = field(node, "argument"), self.text(field(node, "field"))
        base = self.visit(argument)
        if self.symbol(node) == "->":
            base = self.target(self.pointer(self.read(base)))
        type: Any = getattr(base, "type", None)
        if isinstance(base, Union) and base.bytes and name in base.members:
            return self.member(base.bytes, base.members[name])
        if isinstance(base, Pointer) and name == "ptr":
            return base
        if isinstance(type, ArrayType | TileType) and name == "data":
            return Pointer(Elements.of(read(base), self.text(argument)))
        if isinstance(type, ArrayType) and name == "strides":
            return self._dense_strides(read(base))
        if is_kind(type, Composite) and name == ("data" if len(type._shape_) == 2 else "c"):
            return base
        if type is None or name == "dtype":
            raise CompileError(f"`{self.text(argument)}` has no member `{name}`")
        found = references.attribute(self.builder, place_of(base), name, self.caller.prelude)
        return found if isinstance(found, Shape | Reference) else materialised(lift(found))

    def member(self, bytes: Pointer, type: Declared) -> Operand:
        start, shape = bytes.as_pointer_to(type.base), tuple(filter(None, type.shape))
        return self.target(Pointer(start.memory, start.index, shape))

    def _dense_strides(self, array: Typed) -> Shape:
        """They describe `data`, which has no gaps."""
        strides: list[Value] = [Const(I32, array.type.dtype._size_)]
        for extent in arrays.extents(self.builder, array)[:0:-1]:
            strides.insert(0, self.builder.apply(op.MUL, strides[0], extent))
        return Shape(map(scalar, strides))

    def visit_cast_expression(self, node: Node) -> Operand:
        return self.cast(self.type(field(node, "type")), field(node, "value"))

    def cast(self, type: Declared, node: Node) -> Operand:
        if type.shape or type.base is AUTO or isinstance(type.base, Union):
            raise unsupported("a cast to this type")
        if type.is_pointer:
            value = self.value(node)
            if is_number(value) and value.type in (int64, uint64) and type.base:
                # As with `array(ptr=...)`, nothing can check what is there.
                start = converted(self.builder, value, uint64)
                value = self.caller.call(library_arrays.array, [start, I32.highest, type.base])
            return self.pointer(value, self.text(node)).as_pointer_to(type.base)
        if type.is_reference:
            return self.target(self.address(self.visit(node)).as_pointer_to(type.base))
        value = self.value(node)
        if type.base is None:
            return None
        if isinstance(value, Pointer):
            value = scalar(self._truth(value)) if type.base is bool_ else self._as_integer(value)
        return converted(self.builder, value, type.base)

    def _as_integer(self, pointer: Pointer) -> Operand:
        memory = pointer.memory
        if not (isinstance(memory, Elements) and is_array(memory.whole)):
            raise unsupported("the address of anything but an array as an integer")
        start = arrays.attribute(self.builder, memory.whole, "ptr", self.caller.prelude)
        size = scalar(Const(U64, memory.dtype._size_))
        return self.binary("+", start, self.binary("*", scalar(pointer.index), size))

    def visit_sizeof_expression(self, node: Node) -> Operand:
        inner = node.child_by_field_name("type") or field(node, "value")
        while inner.type == "parenthesized_expression":
            inner = inner.named_children[0]
        if inner.type == "type_descriptor" and self.text(inner) in self.flow.names:
            inner = field(inner, "type")
        if type := self.type(inner) if inner.type == "type_descriptor" else self.named_type(inner):
            return scalar(Const(U64, size_of(type)))
        found = self.flow.rehearse(lambda: self.visit(inner))[0]
        if isinstance(found, Pointer) and found.length:
            return scalar(Const(U64, found.length * found.item_size))
        is_pointer = isinstance(found, Pointer | PointerVariable)
        base = found if isinstance(found, Union) else getattr(found, "type", None)
        return scalar(Const(U64, size_of(Declared(base, is_pointer))))


def size_of(type: Declared) -> int:
    if type.is_pointer:
        return 8
    if isinstance(type.base, Union):
        members = type.base.members.values()
        alignment = max(each.base._wp_scalar_type_._size_ for each in members)
        size: int = -(-max(map(size_of, members)) // alignment) * alignment
    elif hasattr(type.base, "_size_") and None not in type.shape:
        size = type.base._size_
    else:
        raise CompileError("this has no size")
    return size * math.prod(filter(None, type.shape))
