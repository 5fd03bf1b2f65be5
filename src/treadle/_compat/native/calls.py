"""Compiles calls: of types, lambdas, C's library and the builtins in `wp::`."""

import re
from collections.abc import Sequence
from typing import Any

from tree_sitter import Node

from treadle import _types
from treadle._compat.native import c_library
from treadle._compat.native.assignments import Assignments
from treadle._compat.native.conversions import converted, in_common_type, is_number, promoted
from treadle._compat.native.expressions import Element, place_of
from treadle._compat.native.memory import Elements, Pointer, element_at, regrouped
from treadle._compat.native.names import (
    IN_THE_LANGUAGE,
    Declared,
    Lambda,
    bare,
    innermost,
    unsupported,
)
from treadle._compat.native.shuffles import SHUFFLES, shuffled
from treadle._compat.native.snippet import field
from treadle._diagnostics import CompileError, suggest
from treadle._frontend import arrays, atomics
from treadle._frontend.references import Reference
from treadle._frontend.values import (
    Operand,
    Typed,
    constant_of,
    is_array,
    is_tile,
    lift,
    machine_type,
    materialised,
    zero,
)
from treadle._ir import arithmetic as op
from treadle._ir.builder import TRUE, ZERO
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Failure, Update
from treadle._ir.scalars import I32, U64
from treadle._types import float32, float64, int32, int64, uint8, uint32, uint64

_ON_BITS = re.compile(rf"__(?:builtin_)?({'|'.join(c_library.ON_BITS)})(l{{0,2}})")
_SAME_BITS = {
    "__float_as_int": (float32, int32),
    "__float_as_uint": (float32, uint32),
    "__int_as_float": (int32, float32),
    "__uint_as_float": (uint32, float32),
    "__double_as_longlong": (float64, int64),
    "__longlong_as_double": (int64, float64),
}
_ATOMICS = {
    "atomicAdd": Update.ADD,
    "atomicSub": Update.ADD,
    "atomicMin": Update.MIN,
    "atomicMax": Update.MAX,
    "atomicAnd": Update.AND,
    "atomicOr": Update.OR,
    "atomicXor": Update.XOR,
    "atomicExch": Update.EXCHANGE,
    "atomicCAS": Update.CAS,
}
_UNROLLED_COPY = 16


def _counted(name: str, arguments: Sequence[Any], count: int) -> Sequence[Any]:
    if len(arguments) != count:
        raise CompileError(f"`{name}` takes {count} arguments, not {len(arguments)}")
    return arguments


class Calls(Assignments):
    def invoke(self, function: Lambda, arguments: Sequence[Node]) -> Operand:
        raise NotImplementedError

    def visit_compound_literal_expression(self, node: Node) -> Operand:
        type = self.type(field(node, "type"))
        return self.construct(type, field(node, "value").named_children)

    def construct(self, type: Declared, arguments: Sequence[Node]) -> Operand:
        if not type.is_plain or not hasattr(type.base, "_size_"):
            raise unsupported("a temporary of this type")
        if type.base in _types.SCALAR_TYPES and len(arguments) == 1:
            return self.cast(type, arguments[0])
        if len(arguments) == 1 and arguments[0].type == "initializer_list":
            arguments = arguments[0].named_children
        values = [self.value(each) for each in arguments]
        return self.caller.call(type.base, values) if values else zero(type.base)

    def visit_call_expression(self, node: Node) -> Operand:
        callee, arguments = field(node, "function"), field(node, "arguments").named_children
        while callee.type == "parenthesized_expression":
            callee = callee.named_children[0]
        if callee.type in ("field_expression", "lambda_expression"):
            return self._call_value(self.value(callee), arguments)
        if type := self.named_type(callee):
            return self.construct(type, arguments)
        if self.text(callee) in self.flow.names:
            return self._call_value(self.value(callee), arguments)
        if (template := innermost(callee)).type == "template_function":
            return self._named_cast(template, arguments)
        return self._call_named(bare(self.text(callee)), arguments)

    def _call_value(self, callee: Operand, arguments: Sequence[Node]) -> Operand:
        if isinstance(callee, Lambda):
            return self.invoke(callee, arguments)
        memory = callee.memory if isinstance(callee, Pointer) else None
        if not (isinstance(memory, Elements) and is_tile(memory.whole)):
            raise CompileError("this cannot be called")
        (position,) = map(self.value, _counted("data", arguments, 1))
        if not isinstance(position, tuple):
            return self.target(Pointer(memory).moved(self.builder, position))
        return self._element(memory, position)

    def _element(self, memory: Elements, indices: Sequence[Operand]) -> Any:
        builder, shape = self.builder, memory.shape(self.builder)
        if len(indices) != len(shape):
            raise CompileError(f"`{memory.name}` takes {len(shape)} indices, not {len(indices)}")
        positions = [arrays.integer_index(builder, promoted(builder, each)) for each in indices]
        place = element_at(builder, memory.whole, positions, memory.name)
        flat: Value = ZERO
        for position, extent in zip(positions, shape, strict=True):
            flat = builder.apply(op.MUL, flat, extent)
            flat = builder.apply(op.ADD, flat, builder.convert(position, I32))
        return Element(place, Pointer(memory, flat))

    def _named_cast(self, template: Node, arguments: Sequence[Node]) -> Operand:
        name = self.text(field(template, "name"))
        if name not in ("static_cast", "reinterpret_cast", "const_cast", "bit_cast"):
            raise unsupported(f"the template `{name}`")
        (argument,) = _counted(name, arguments, 1)
        (target,) = _counted(f"{name}<>", field(template, "arguments").named_children, 1)
        type = self.type(target)
        if name != "bit_cast":
            return self.cast(type, argument)
        return self.caller.library("cast", self.value(argument), type.base)

    def _call_named(self, name: str, arguments: Sequence[Node]) -> Operand:
        if name in ("address", "index") and arguments:
            array, *indices = map(self.value, arguments)
            if is_array(array):
                element = self._element(Elements.of(array, self.text(arguments[0])), indices)
                return element.address if name == "address" else element
        plain = name.removeprefix("__builtin_")
        if plain in ("memcpy", "memmove"):
            return self._copy(plain, *map(self.value, _counted(name, arguments, 3)))
        # A builtin may update its arguments, as those that draw random numbers do.
        places = [place_of(self.visit(each)) for each in arguments]
        values = [self.read(place) for place in places]
        if (found := self._of_c(name, values)) is not NotImplemented:
            return found
        if (function := self.builtins.get(name)) is None:
            known = [*self.builtins, *[f"{each}f" for each in c_library.ON_FLOATS]]
            raise CompileError(
                f"`{name}` is not a function that a native snippet can call",
                hint=suggest(name, known) or IN_THE_LANGUAGE,
            )
        if name in ("min", "max", "clamp", "abs") and values and all(map(is_number, values)):
            places = list(in_common_type(self.builder, *values))
        given = [x if isinstance(x, Reference) else self.read(x) for x in places]
        return materialised(lift(self.caller.call(function, given)))

    def _of_c(self, name: str, values: list[Operand]) -> Operand:
        """`NotImplemented` if C and its compilers have no such function."""
        builder, plain = self.builder, name.removeprefix("__builtin_")
        if name in ("WP_TILE_SYNC", "__syncthreads", "__syncwarp"):
            return self.caller.team().wait()
        if name in SHUFFLES and self.caller.has_warps():
            return shuffled(self.caller, name, values)
        if name in ("__threadfence", "__threadfence_block"):
            return None  # Threads that pass data to each other through atomics run in order.
        if name == "tile_coord":
            return tuple(values)
        if name == "assert":
            (holds,) = _counted(name, values, 1)
            failure = Failure("AssertionError", "assertion failed")
            return builder.check(converted(builder, holds, _types.bool_).value, failure)
        if name == "__builtin_expect":
            return _counted(name, values, 2)[0]
        if plain in ("labs", "llabs"):
            return self.caller.library(
                "abs", converted(builder, _counted(name, values, 1)[0], int64)
            )
        if match := re.fullmatch(r"make_(float|double|int|uint)([234])", name):
            component = {"float": float32, "double": float64, "int": int32, "uint": uint32}
            return self.caller.call(_types.vector(int(match[2]), component[match[1]]), values)
        if name in _SAME_BITS:
            source, target = _SAME_BITS[name]
            value = converted(builder, _counted(name, values, 1)[0], source)
            return Typed(target, regrouped(builder, value.parts, machine_type(target)))
        if match := _ON_BITS.fullmatch(name):
            value = converted(builder, _counted(name, values, 1)[0], uint64 if match[2] else uint32)
            return self.caller.call(c_library.ON_BITS[match[1]], [value])
        if name in _ATOMICS:
            return self._atomic(name, values)
        if not values or not all(map(is_number, values)):
            return NotImplemented
        if plain in c_library.ON_FLOATS:
            return self._on_floats(plain, values, None)
        if plain.endswith("f") and plain[:-1] in c_library.ON_FLOATS:
            return self._on_floats(plain[:-1], values, float32)
        return NotImplemented

    def _on_floats(self, name: str, values: list[Typed], type: Any) -> Operand:
        """Without a suffix it is overloaded, as in C++, where an integer counts as a double."""
        function, whole = c_library.ON_FLOATS[name], []
        if function is c_library.ldexp:
            values, whole = values[:1], [converted(self.builder, x, int32) for x in values[1:]]
        types = [x.type if x.value.type.is_float else float64 for x in values]
        type = type or max(types, key=lambda each: each._size_)
        floats = [converted(self.builder, value, type) for value in values]
        if isinstance(function, str):
            function = self.builtins[function]
        return self.caller.call(function, [*floats, *whole])

    def _atomic(self, name: str, values: list[Operand]) -> Operand:
        pointer, *operands = _counted(name, values, 3 if name == "atomicCAS" else 2)
        place = self.pointer(pointer).target(self.builder)
        if not isinstance(place, Reference) or not place.cells():
            raise CompileError(f"`{name}` needs the address of an array's element, of its own type")
        operands = [converted(self.builder, each, place.type) for each in operands]
        if name == "atomicSub":
            operands = [self.caller.unary("-", operands[0])]
        return atomics.update(self.builder, place, _ATOMICS[name], *operands)

    def _copy(self, name: str, to: Operand, source: Operand, size: Operand) -> Operand:
        builder, to, source = self.builder, self.pointer(to), self.pointer(source)
        size = converted(builder, size, uint64)
        known, unit = constant_of(size), to.memory.dtype
        if known is None or known % unit._size_ or source.memory.dtype._size_ % unit._size_:
            unit = source.memory.dtype if known == source.memory.dtype._size_ else uint8
        targets, sources = to.as_pointer_to(unit), source.as_pointer_to(unit)
        count = builder.apply(op.DIV, size.value, Const(U64, unit._size_))
        if isinstance(count, Const) and count.number <= _UNROLLED_COPY:
            positions = [Const(I32, k) for k in range(count.number)]
            values = [sources.element(builder, k).read() for k in positions]
            for k, value in zip(positions, values, strict=True):
                targets.element(builder, k).write(value)
            return to
        if name == "memmove":
            raise unsupported(f"`memmove` of more than {_UNROLLED_COPY} elements")

        def trip(number: Value) -> Value:
            k = builder.convert(number, I32)
            targets.element(builder, k).write(sources.element(builder, k).read())
            return TRUE

        self.flow.repeat(self.flow.rehearse(lambda: trip(Value(U64)))[1], TRUE, trip, count)
        return to
