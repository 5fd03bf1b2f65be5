"""Compiles `=`, `+=`, `++` and their kin."""

from tree_sitter import Node

from treadle._compat.native.conversions import converted, is_number
from treadle._compat.native.expressions import CExpressions, place_of
from treadle._compat.native.names import PointerVariable, unsupported
from treadle._compat.native.snippet import field
from treadle._diagnostics import CompileError
from treadle._frontend import atomics
from treadle._frontend.references import Cell, Reference
from treadle._frontend.tiles import is_allocation
from treadle._frontend.values import Operand, is_composite, scalar
from treadle._ir.nodes import Const
from treadle._ir.ops import Update
from treadle._ir.scalars import I32
from treadle._types import INT_TYPES, bool_

_ATOMIC = {"+": Update.ADD, "-": Update.ADD, "&": Update.AND, "|": Update.OR, "^": Update.XOR}
_ONE = scalar(Const(I32, 1))


class Assignments(CExpressions):
    def visit_assignment_expression(self, node: Node) -> Operand:
        symbol, right = self.symbol(node)[:-1], field(node, "right")
        if right.type == "initializer_list":
            raise unsupported("braces on the right of an assignment")
        value, target = self.value(right), self.visit(field(node, "left"))
        if symbol:
            return self._update(target, symbol, value)[1]
        return self.assign(target, value)

    def visit_update_expression(self, node: Node) -> Operand:
        argument = field(node, "argument")
        old, new = self._update(self.visit(argument), self.symbol(node)[0], _ONE)
        return old if argument.start_byte == node.start_byte else new

    def _shared_cell(self, target: Operand) -> Cell | None:
        place = place_of(target)
        is_shared = isinstance(place, Cell) and not is_allocation(place.place.array)
        return place if is_shared and hasattr(place.type, "_wp_scalar_type_") else None

    def _update(self, target: Operand, symbol: str, amount: Operand) -> tuple[Operand, Operand]:
        """The old value and the new. As in a kernel, `+=` and its kin are atomic on arrays."""
        cell = None if self.snippet.is_serial else self._shared_cell(target)
        if cell and symbol in _ATOMIC and self._keeps_type(cell, amount):
            step = converted(self.builder, amount, cell.type)
            signed = self.caller.unary("-", step) if symbol == "-" else step
            old = atomics.update(self.builder, cell, _ATOMIC[symbol], signed)
            return old, converted(self.builder, self.binary(symbol, old, step), cell.type)
        old = self.read(target)
        return old, self.assign(target, self.binary(symbol, old, amount))

    def _keeps_type(self, cell: Cell, amount: Operand) -> bool:
        """Whether converting `amount` first gives the same result as converting the result."""
        if not (is_number(amount) and not cell.type._shape_):
            return is_composite(amount) and amount.type is cell.type
        if amount.value.type.is_float:
            return cell.type not in (bool_, *INT_TYPES) and amount.type._size_ <= cell.type._size_
        return cell.type is not bool_

    def assign(self, target: Operand, value: Operand) -> Operand:
        if isinstance(target, PointerVariable):
            self.same_object(target.first, pointer := self.pointer(value))
            target.index.write(scalar(pointer.index))
            return pointer
        if not isinstance(target, Reference):
            raise CompileError("this is constant, or is not a place, so it cannot be assigned")
        value = converted(self.builder, value, target.type)
        if self.snippet.is_serial and (cell := self._shared_cell(target)):
            # A compare-and-swap puts threads in order on the CPU, and a GPU refuses it.
            component = cell.type._wp_scalar_type_
            for k, part in enumerate(value.parts):
                place = cell.pick(self.builder, component, [k])
                atomics.update(self.builder, place, Update.CAS, place.read(), scalar(part))
        else:
            target.write(value)
        return value
