"""What names and declarators mean in a snippet: types, and the things that are not plain values."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tree_sitter import Node

from treadle import _types
from treadle._compat.native import mesh_internals
from treadle._compat.native.conversions import is_number
from treadle._compat.native.flow import Flow, Local
from treadle._compat.native.memory import Pointer
from treadle._compat.native.snippet import Snippet, field
from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.values import Operand, constant_of
from treadle._ir import limits
from treadle._types import SCALAR_TYPES, canonical_type, is_generic
from treadle._types.composites import TooManyComponents

T = TypeVar("T")

AUTO = "auto"
IN_THE_LANGUAGE = "write this function in the kernel language, with `@wp.func`"

_NAMESPACE = re.compile(r"^(?:::)?(?:(?:wp|std)::)?")
_INTEGERS = {"char": "int8", "short": "int16", "int": "int32", "long": "int64"}
_SCALARS = {
    **{type.__name__: type for type in SCALAR_TYPES},
    **{f"{type.__name__}_t": type for type in _types.INT_TYPES},
    "bool": _types.bool_,
    "half": _types.float16,
    "float": _types.float32,
    "double": _types.float64,
    **dict.fromkeys(("size_t", "uintptr_t"), _types.uint64),
    **dict.fromkeys(("ptrdiff_t", "intptr_t"), _types.int64),
}
_CUDA_VECTOR = re.compile(r"(float|double|int|uint)([234])")
_TEMPLATES: dict[tuple[str, int], Callable[..., Any]] = {
    ("vec_t", 2): _types.vector,
    ("mat_t", 3): lambda rows, columns, dtype: _types.matrix((rows, columns), dtype),
    ("quat_t", 1): _types.quaternion,
    ("transform_t", 1): _types.transformation,
}


class Declared(NamedTuple):
    """A type, with what a declarator adds to it. A `base` of None is `void`."""

    base: Any
    is_pointer: bool = False
    is_reference: bool = False
    shape: tuple[int | None, ...] = ()

    @property
    def is_plain(self) -> bool:
        return not (self.is_pointer or self.shape)


@dataclass(frozen=True)
class Union:
    """Its bytes are a `Pointer` to its largest member. The type itself has none."""

    members: Mapping[str, Declared]
    bytes: Pointer | None = None


@dataclass(frozen=True)
class PointerVariable:
    """Only its index can change."""

    first: Pointer
    index: Local


@dataclass(frozen=True)
class Lambda:
    node: Node
    names: ChainMap[str, Any]


def bare(name: str) -> str:
    return _NAMESPACE.sub("", "".join(name.split()))


def innermost(node: Node) -> Node:
    while node.type == "qualified_identifier":
        node = field(node, "name")
    return node


def unsupported(what: str) -> CompileError:
    return CompileError(f"a native snippet cannot use {what}", hint=IN_THE_LANGUAGE)


class Names:
    def __init__(self, caller: Caller, snippet: Snippet) -> None:
        self.caller, self.builder, self.snippet = caller, caller.builder, snippet
        self.flow, self.text = Flow(caller.builder), snippet.text
        self.builtins = {**caller.prelude.names, **mesh_internals.NAMES}
        self._visits = 0

    def at(self, node: Node, compile: Callable[[], T]) -> T:
        """So that instructions and errors point at `node`."""
        outer, span = self.builder.span, self.snippet.span(node)
        self.builder.span = span
        self._visits += 1
        try:
            if self._visits > limits.INLINED_INSTRUCTIONS:
                raise limits.too_many_instructions(limits.INLINED_INSTRUCTIONS, span)
            return compile()
        except CompileError as error:
            error._locate(span)
            raise
        except TooManyComponents as error:
            raise CompileError(str(error), span) from None
        finally:
            self.builder.span = outer

    def visit(self, node: Node) -> Any:
        """Compiles any node. An expression that names a place gives a reference to it."""

        def compile() -> Any:
            if method := getattr(self, f"visit_{self.snippet.kind(node)}", None):
                return method(node)
            raise unsupported(f"this {node.type.replace('_', ' ')}")

        return self.at(node, compile)

    def value(self, node: Node) -> Operand:
        raise NotImplementedError

    def integer_constant(self, node: Node) -> int:
        value = self.value(node)
        if not is_number(value) or not isinstance(number := constant_of(value), int):
            raise CompileError("this must be a constant integer", self.snippet.span(node))
        return int(number)

    def named_type(self, node: Node) -> Declared | None:
        """None if `node` does not name a type."""
        text, last = self.text(node), innermost(node)
        if last.type in ("template_type", "template_function"):
            return self._instance(last)
        if text in self.flow.names:
            meaning = self.flow.names[text]
            return meaning if isinstance(meaning, Declared) else None
        words = set(text.split())
        if words <= {"signed", "unsigned", *_INTEGERS}:
            size = next((word for word in ("char", "short", "long") if word in words), "int")
            return Declared(_SCALARS[("u" if "unsigned" in words else "") + _INTEGERS[size]])
        if (name := bare(text)) in ("void", AUTO):
            return Declared(AUTO if name == AUTO else None)
        if match := _CUDA_VECTOR.fullmatch(name):
            component = _SCALARS.get(match[1]) or _SCALARS[f"{match[1]}32"]
            return Declared(_types.vector(int(match[2]), component))
        type = _SCALARS.get(name) or self.builtins.get(name)
        is_type = type is not None and canonical_type(type) is type and not is_generic(type)
        return Declared(type) if is_type else None

    def _instance(self, node: Node) -> Declared | None:
        arguments = field(node, "arguments").named_children
        make = _TEMPLATES.get((self.text(field(node, "name")), len(arguments)))
        if make is None:
            return None
        # The parser takes a constant's name for a type's.
        sizes = [x.child_by_field_name("type") or x for x in arguments[:-1]]
        try:
            return Declared(make(*map(self.integer_constant, sizes), self.type(arguments[-1]).base))
        except (TypeError, ValueError) as error:
            raise CompileError(str(error)) from None

    def type(self, node: Node) -> Declared:
        if node.type == "type_descriptor":
            base = self.type(field(node, "type"))
            return self.declarator(node.child_by_field_name("declarator"), base)[1]
        if node.type == "union_specifier":
            return self.at(node, lambda: self._union(node))
        if found := self.at(node, lambda: self.named_type(node)):
            return found
        what = "a struct" if node.type == "struct_specifier" else f"the type `{self.text(node)}`"
        error = unsupported(what)
        error._locate(self.snippet.span(node))
        raise error

    def _union(self, node: Node) -> Declared:
        tag = node.child_by_field_name("name")
        if tag and not node.child_by_field_name("body"):
            return self.type(tag)
        members = {}
        for line in field(node, "body").named_children:
            base = self.type(field(line, "type"))
            for each in line.children_by_field_name("declarator"):
                name, member = self.declarator(each, base)
                is_numeric = hasattr(member.base, "_wp_scalar_type_") and None not in member.shape
                is_bits = any(part.type == "bitfield_clause" for part in line.children)
                if member.is_pointer or member.is_reference or is_bits or not is_numeric:
                    raise unsupported(f"a union with a member such as `{name}`")
                members[name] = member
        if not members:
            raise unsupported("an empty union")
        if tag:
            self.flow.names[self.text(tag)] = Declared(Union(members))
        return Declared(Union(members))

    def declarator(self, node: Node | None, type: Declared) -> tuple[str, Declared]:
        """The name that it declares, if any, and that name's type."""
        while node is not None and not node.type.endswith(("identifier", "primitive_type")):
            kind = node.type.removeprefix("abstract_")
            inner = node.child_by_field_name("declarator")
            if kind == "pointer_declarator" and type.is_plain:
                type = type._replace(is_pointer=True)
            elif kind == "reference_declarator":
                type = type._replace(is_reference=True)
                inner = next(iter(node.named_children), None)
            elif kind == "array_declarator" and not type.is_pointer:
                size = node.child_by_field_name("size")
                length = self.integer_constant(size) if size else None
                if length is not None and length < 1:
                    raise CompileError(f"an array cannot have {length} elements")
                type = type._replace(shape=(length, *type.shape))
            else:
                raise unsupported(f"a declarator such as `{self.text(node)}`")
            node = inner
        return (self.text(node) if node else ""), type
