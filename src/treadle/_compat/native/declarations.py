"""Compiles declarations: of variables, references, pointers, local arrays, unions and types."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from treadle._compat.native.calls import Calls
from treadle._compat.native.conversions import converted
from treadle._compat.native.expressions import size_of
from treadle._compat.native.memory import Elements, Pointer, Single
from treadle._compat.native.names import AUTO, Declared, Lambda, PointerVariable, Union, unsupported
from treadle._compat.native.snippet import field
from treadle._diagnostics import CompileError
from treadle._frontend.references import Reference
from treadle._frontend.values import Operand, Typed, constant_of, is_array, is_tile, scalar, zero
from treadle._ir.nodes import Const
from treadle._ir.scalars import I32
from treadle._library.arrays import zeros

_LISTS = ("initializer_list", "argument_list")


class Declarations(Calls):
    def qualifiers(self, node: Node) -> set[str]:
        kinds = ("type_qualifier", "storage_class_specifier")
        return {self.text(child) for child in node.children if child.type in kinds}

    def visit_declaration(self, node: Node) -> None:
        base, qualifiers = self.type(field(node, "type")), self.qualifiers(node)
        is_constant = bool(qualifiers & {"const", "constexpr"})
        if not is_constant and (lasting := qualifiers & {"static", "extern", "thread_local"}):
            raise unsupported(f"a variable that is `{lasting.pop()}`")
        for each in node.children_by_field_name("declarator"):
            first = each.child_by_field_name("value") if each.type == "init_declarator" else None
            name, type = self.declarator(field(each, "declarator") if first else each, base)
            self.flow.names[name] = self.declared(name, type, first, is_constant)

    def visit_type_definition(self, node: Node) -> None:
        base = self.type(field(node, "type"))
        for each in node.children_by_field_name("declarator"):
            name, type = self.declarator(each, base)
            self.flow.names[name] = type

    def visit_alias_declaration(self, node: Node) -> None:
        self.flow.names[self.text(field(node, "name"))] = self.type(field(node, "type"))

    def visit_union_specifier(self, node: Node) -> None:
        if not node.child_by_field_name("name"):
            raise unsupported("a union without a name")
        self.type(node)

    def visit_static_assert_declaration(self, node: Node) -> None:
        if not constant_of(scalar(self.condition(field(node, "condition")))):
            raise CompileError("this static assertion fails")

    def declared(self, name: str, type: Declared, first: Node | None, is_constant: bool) -> Operand:
        """What a new name means. Where C would leave a variable undefined, it starts as zero."""
        if isinstance(type.base, Union) and type.is_plain and not type.is_reference:
            return self._union_variable(type.base, first)
        if type.shape:
            return self._array(name, type, first)
        if first is None:
            if type.is_pointer or type.is_reference or type.base is AUTO:
                raise CompileError(f"`{name}` must be given a value where it is declared")
            return self.flow.local(self.construct(type, []))
        if first.type in _LISTS:
            if type.is_plain and type.base is not AUTO:
                made = self.construct(type, first.named_children)
                return self.bound(type, made, is_constant)
            if len(first.named_children) != 1:
                raise CompileError(f"`{name}` takes one value")
            first = first.named_children[0]
        found = self.visit(first)
        if type.is_pointer and not type.is_reference:
            found = self.pointer(self.read(found), self.text(first))
        return self.bound(type, found, is_constant)

    def bound(self, type: Declared, first: Operand, is_constant: bool) -> Operand:
        if type.is_reference and isinstance(first, Reference | PointerVariable | Union):
            if not isinstance(first, Reference) or type.base in (AUTO, first.type):
                return first
        value = self.read(first)
        if type.is_pointer or type.shape or (type.base is AUTO and isinstance(value, Pointer)):
            start = self.pointer(value)
            if type.base is not AUTO and len(type.shape) < 2:
                start = start.as_pointer_to(type.base)
            start = Pointer(start.memory, start.index, start.rows)
            return PointerVariable(start, self.flow.local(scalar(start.index)))
        if type.base is not AUTO:
            value = converted(self.builder, value, type.base)
        if isinstance(value, Union):
            raise CompileError("this cannot be the value of a variable")
        is_fixed = is_constant or is_array(value) or is_tile(value)
        return value if is_fixed or not isinstance(value, Typed) else self.flow.local(value)

    def _array(self, name: str, type: Declared, first: Node | None) -> Pointer:
        if first is not None and first.type != "initializer_list":
            raise CompileError(f"the array `{name}` takes its values in braces")
        length, *inner = type.shape
        rows = tuple(filter(None, inner))
        if len(rows) != len(inner) or not (length or first) or not hasattr(type.base, "_size_"):
            raise CompileError(f"the array `{name}` needs a constant size, and numbers as elements")
        items = list(self._items(first.named_children, rows, 0)) if first else []
        used = max((position + 1 for position, _ in items), default=0)
        length = length or -(-used // math.prod(rows))
        if not 0 < length * math.prod(rows) >= used:
            raise CompileError(f"these values do not fit in `{name}`")
        memory = Elements.of(self.caller.call(zeros, [length * math.prod(rows), type.base]), name)
        for position, node in items:
            value = self.declared(name, Declared(type.base), node, True)
            memory.element(self.builder, Const(I32, position)).write(value)
        return Pointer(memory, rows=rows, length=length)

    def _items(
        self, nodes: Sequence[Node], rows: tuple[int, ...], position: int
    ) -> Iterator[tuple[int, Node]]:
        """Each value of an initialiser, and its position in the whole array."""
        for node in nodes:
            if node.type != "initializer_list" or not rows:
                yield position, node
                position += 1
                continue
            size = math.prod(rows)
            inner = list(self._items(node.named_children, rows[1:], position))
            if position % size or any(at >= position + size for at, _ in inner):
                raise CompileError("these braces do not fit a row", self.snippet.span(node))
            yield from inner
            position += size

    def _union_variable(self, type: Union, first: Node | None) -> Union:
        largest = max(type.members.values(), key=size_of)
        if largest.shape:
            whole = self._array("the union", largest, None)
        else:
            whole = Pointer(Single(self.flow.local(zero(largest.base)), largest.base))
        bytes = Pointer(whole.memory)
        if first is not None and (first.type not in _LISTS or first.named_child_count > 1):
            raise unsupported("a union that starts as anything but one value in braces")
        for item in first.named_children if first else ():
            name = next(iter(type.members))
            if item.type == "initializer_pair":
                name, item = self.text(field(item, "designator")).lstrip("."), field(item, "value")
            if name not in type.members:
                raise CompileError(f"the union has no member `{name}`")
            self.assign(self.member(bytes, type.members[name]), self.value(item))
        return Union(type.members, bytes)

    def visit_lambda_expression(self, node: Node) -> Lambda:
        """Whatever it does not capture by reference, it sees as it is now."""
        captures = "".join(self.text(field(node, "captures")).split())[1:-1].split(",")
        if any("=" in capture and capture != "=" for capture in captures):
            raise unsupported("a capture that has an initialiser")
        names: ChainMap[str, Operand] = ChainMap()
        for name, meaning in self.flow.names.items():
            if f"&{name}" in captures or ("&" in captures and name not in captures):
                names[name] = meaning
            elif not isinstance(meaning, Pointer | Union):  # Those would have to be copied.
                names[name] = self.read(meaning)
        return Lambda(node, names)
