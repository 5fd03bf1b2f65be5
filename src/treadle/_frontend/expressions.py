"""Compiles expressions to operands."""

import ast
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from treadle._diagnostics import CompileError, suggest
from treadle._frontend import hints, operators, references
from treadle._frontend.addresses import address, address_of
from treadle._frontend.by_reference import Referent, names_passed_by_reference
from treadle._frontend.calls import Caller, Specialiser, lifting_for
from treadle._frontend.frame import Unusable
from treadle._frontend.function import Definition, Function
from treadle._frontend.host import to_python
from treadle._frontend.overloads import resolve
from treadle._frontend.prelude import Prelude
from treadle._frontend.python_floats import as_read
from treadle._frontend.references import Argument, Reference, Variable, read
from treadle._frontend.source import dotted_name, text_of
from treadle._frontend.statics import names_in, static
from treadle._frontend.values import (
    Operand,
    Typed,
    constant_of,
    describe,
    flatten,
    is_array,
    is_literal,
    is_tile,
    lift,
    made_tuple,
    scalar,
    typed,
)
from treadle._ir import arithmetic as op
from treadle._ir import limits
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.scalars import I32
from treadle._types.composites import TooManyComponents

Node = TypeVar("Node", bound=ast.AST)

SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.Invert: "~",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
}

_UNSUPPORTED = {
    "AsyncFunctionDef": "a nested function",
    "ClassDef": "a class",
    "Delete": "`del`",
    "Dict": "a dict",
    "DictComp": "a comprehension",
    "FunctionDef": "a nested function",
    "GeneratorExp": "a generator expression",
    "ImportFrom": "`import`",
    "JoinedStr": "an f-string",
    "ListComp": "a comprehension",
    "Set": "a set",
    "SetComp": "a comprehension",
    "Starred": "`*` unpacking here",
    "YieldFrom": "`yield`",
}


_UNDEFINED = object()
_VISITORS = {kind: f"visit_{kind.__name__}" for kind in vars(ast).values() if type(kind) is type}


class Dialect(NamedTuple):
    """The options that shape the IR of a user's functions."""

    max_unroll: int = 16
    fuse_fp: bool = True
    marks: bool = False  # Whether each statement shows its variables to a debugger.


class _Product(NamedTuple):
    """A multiplication that is held back, in case an addition can be fused with it."""

    a: Operand
    b: Operand


class Expressions(Caller):
    _statement: ast.expr | None = None  # The last expression to stand as a statement.

    def __init__(
        self,
        builder: Builder,
        prelude: Prelude,
        specialise: Specialiser,
        definition: Definition,
        dialect: Dialect,
        in_kernel: bool,
    ) -> None:
        super().__init__(builder, prelude, specialise, in_kernel)
        self.definition = definition
        self.dialect = Dialect() if definition.in_library else dialect
        self.source = definition.source
        # The lengths of slices with constant bounds, so that they can be unpacked. If the array
        # turns out shorter, the bounds check raises.
        self._slice_lengths: dict[Value, int] = {}
        self.free_names = self.source.free_names()
        self._meanings: dict[str, object] = {}  # Of the free names that have been looked up.
        # The literals that gave variables their types, for messages.
        self.starts: dict[str, int | float] = {}
        # The names that stand for places elsewhere. They are not among the variables.
        self.referents: dict[str, Referent] = {}

    def at(self, node: Node, compile: Callable[[Node], Any]) -> Any:
        """Compile `node`, so that its instructions and its errors point at it."""
        if self.definition.in_library:
            return compile(node)
        outer, span = self.builder.span, self.source.span(node)
        self.builder.span = span
        try:
            return compile(node)
        except CompileError as error:
            if error._span is None:
                error._hint = hints.for_outside_array(error._message) or error._hint
            error._locate(span)
            raise
        except TooManyComponents as error:
            raise CompileError(str(error), span) from None
        finally:
            self.builder.span = outer

    def visit(self, node: ast.AST) -> Operand:
        """Compile any node. An expression that names a place gives a reference to it."""
        return self.at(node, self._dispatch)

    def _dispatch(self, node: ast.AST) -> Operand:
        if method := getattr(self, _VISITORS.get(type(node), ""), None):
            return method(node)
        kind = type(node).__name__
        raise CompileError(f"kernels cannot use {_UNSUPPORTED.get(kind, f'`{kind.lower()}`')}")

    def evaluate(self, node: ast.expr) -> Operand:
        # A third of all nodes are variables, which neither make instructions nor fail.
        if type(node) is ast.Name and type(variable := self.variables.get(node.id)) is Typed:
            return variable
        return self.at(node, self._read)

    def _read(self, node: ast.AST) -> Operand:
        return read(self._dispatch(node))

    def condition(self, node: ast.expr) -> Value:
        value: Value = self.at(node, lambda n: operators.truth(self.builder, self.evaluate(n)))
        return value

    def visit_Constant(self, node: ast.Constant) -> Operand:
        return lift(node.value)

    def visit_Name(self, node: ast.Name) -> Operand:
        name = node.id
        if name in self.variables:
            operand = self.variables[name]
            if isinstance(operand, Unusable):
                raise CompileError(f"`{name}` cannot be used here: {operand.reason}")
            if isinstance(operand, Typed):
                return self._variable(name)
            return operand
        if name in self.referents:
            return self._place_of(name)
        if name in self.source.assignments:
            raise CompileError(
                f"`{name}` is used before it is assigned",
                hint="give it a value first; code that a constant rules out assigns nothing",
            )
        if (meaning := self._free(name)) is not _UNDEFINED:
            return lift(meaning)
        known = [*self.source.assignments, *self.free_names]
        raise CompileError(f"`{name}` is not defined", hint=suggest(name, known))

    def _free(self, name: str) -> object:
        if name not in self._meanings:
            scope = self.free_names if name in self.free_names else self.prelude.names
            self._meanings[name] = scope.get(name, _UNDEFINED)
        return self._meanings[name]

    def _place_of(self, name: str) -> Reference:
        return self.referents[name].place(self.builder, self._variable)

    def _variable(self, name: str) -> Variable:
        return Variable(
            lambda: as_read(self.variables[name]), lambda value: self.bind(name, value), name
        )

    def _peek(self, node: ast.expr) -> object:
        """What a dotted name means, found without compiling anything."""
        if isinstance(node, ast.Attribute):
            return getattr(self._peek(node.value), node.attr, None)
        if not isinstance(node, ast.Name):
            return None
        found = self.variables[node.id] if node.id in self.variables else self._free(node.id)
        return None if found is _UNDEFINED or isinstance(found, Unusable) else found

    def visit_Attribute(self, node: ast.Attribute) -> Operand:
        base = self._peek(node.value)
        if not isinstance(base, enum.Enum):  # As an operand it is a number.
            base = self.visit(node.value)
        if not isinstance(base, Reference | Typed):
            path = dotted_name(node)
            self.is_repeatable &= bool(path) and path[0] not in self.source.assignments
        return references.attribute(self.builder, base, node.attr, self.prelude)

    def visit_Subscript(self, node: ast.Subscript) -> Operand:
        base, index = self.visit(node.value), self.evaluate(node.slice)
        self.is_repeatable &= isinstance(base, (Reference, Typed, tuple))
        indices = index if isinstance(index, tuple) else (index,)
        if any(map(is_tile, indices)):
            return self.library("tile_slice_indexed", base, indices)
        name = text_of(node.value)
        if lifted := lifting_for([base]):

            def plain(inner: Caller, *given: Operand) -> Operand:
                whole, *positions = map(read, given)
                return read(references.subscript(inner.builder, whole, positions, name))

            return lifted(self, ("[]", name), plain, [read(base), *indices])
        result = references.subscript(self.builder, base, indices, name)
        if is_array(result) and (kept := [each for each in indices if isinstance(each, slice)]):
            start, stop, step = (
                constant_of(x or 0) for x in (kept[0].start, kept[0].stop, kept[0].step)
            )
            if None not in (start, stop, step, kept[0].stop) and min(start, stop) >= 0:
                self._slice_lengths[result.value] = len(range(start, stop, step or 1))
        return result

    def visit_Slice(self, node: ast.Slice) -> Operand:
        return slice(
            *[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        )

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Operand:
        return made_tuple(self._spread(node.elts, self.evaluate))

    visit_List = visit_Tuple

    def _spread(self, nodes: Sequence[ast.expr], each: Callable[[ast.expr], Any]) -> list[Operand]:
        operands: list[Operand] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                operands += self.at(node.value, lambda inner: self.items(self.evaluate(inner)))
            else:
                operands.append(each(node))
        return operands

    def items(self, operand: Operand) -> Sequence[Operand]:
        """What a tuple, a vector or a matrix unpacks into."""
        if isinstance(operand, tuple):
            return operand
        if is_array(operand):
            if not isinstance(count := self.builder.shape(operand.value, 0), Const):
                count = self._constant_slice_length(operand)
            if count.number > limits.TUPLE_ITEMS:
                raise limits.too_many_items()
            name = "the unpacked array"
            return [
                read(references.element(self.builder, operand, (k,), name))
                for k in range(count.number)
            ]
        if not isinstance(operand, Typed) or not getattr(operand.type, "_shape_", None):
            raise CompileError(f"{describe(operand)} cannot be unpacked")
        count = operand.type._shape_[0]
        return [read(references.subscript(self.builder, operand, (k,), "")) for k in range(count)]

    def _constant_slice_length(self, array: Typed) -> Const:
        if array.value not in self._slice_lengths:
            raise CompileError(
                "only a slice with constant bounds that are not negative can be unpacked, "
                "as in `*a[0:3]`"
            )
        return Const(I32, self._slice_lengths[array.value])

    def visit_Call(self, node: ast.Call) -> Operand:
        callee = self.evaluate(node.func)
        if callee is static and len(node.args) == 1 and not node.keywords:
            return self._static(node.args[0])
        if callee is address_of and len(node.args) == 1 and not node.keywords:
            return self.at(node.args[0], lambda inner: address(self.builder, self._dispatch(inner)))
        for name in names_passed_by_reference(callee, node):
            if is_literal(value := self.variables.get(name)):  # From here on it can change.
                self.bind(name, typed(value))
        args = self._spread(node.args, self._argument)
        if any(keyword.arg is None for keyword in node.keywords):
            raise CompileError("kernels cannot use `**` unpacking")
        keywords = {str(keyword.arg): self._argument(keyword.value) for keyword in node.keywords}
        self.first_argument = node.args[0] if node.args else None
        self.is_discarded = node is self._statement
        return self.call(callee, args, keywords)

    def _argument(self, node: ast.expr) -> Operand:
        def compile(node: ast.expr) -> Operand:
            place = self._dispatch(node)
            return Argument(place) if isinstance(place, Reference) else place

        return self.at(node, compile)

    def _static(self, expression: ast.expr) -> Operand:
        self.is_repeatable &= self.definition.statics.has_result(expression)
        constants = {}
        for name in names_in(expression) & self.referents.keys():
            if _only_its_type_is_used(name, expression):
                constants[name] = _placeholder(self._place_of(name).read())
        for name in names_in(expression) & self.variables.keys():
            operand = self.variables[name]
            if all(isinstance(part, Const) for part in flatten(operand)):
                constants[name] = to_python(operand, (part.number for part in _constants(operand)))
            elif _only_its_type_is_used(name, expression):
                constants[name] = _placeholder(operand)
        return lift(self.definition.statics.evaluate(expression, constants))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Operand:
        if isinstance(node.op, ast.Not):
            return scalar(self.builder.negate(self.condition(node.operand)))
        return self.unary(SYMBOLS[type(node.op)], self.evaluate(node.operand))

    def overloaded(self, name: str, *operands: Operand) -> Operand:
        function, self.is_repeatable = self.free_names.get(name), False
        if self.definition.in_library or not isinstance(function, Function):
            return None
        try:
            resolve(function, operands, {})
        except CompileError:
            return None
        return self.call(function, operands)

    def visit_BinOp(self, node: ast.BinOp) -> Operand:
        symbol = SYMBOLS[type(node.op)]
        return self.operate(symbol, self._term(symbol, node.left), node.right)

    def _term(self, symbol: str, node: ast.expr) -> Operand:
        if symbol not in "+-" or not (
            isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        ):
            return self.evaluate(node)
        a, b = self.evaluate(node.left), self.evaluate(node.right)
        if not (self.dialect.fuse_fp and operators.can_fuse(a, b)):
            return self.at(node, lambda _: self.binary("*", a, b))
        return _Product(a, b)

    def operate(self, symbol: str, left: Operand, right_node: ast.expr) -> Operand:
        """`left symbol right`. A sum is fused with one product: the left, if both sides are."""
        right = self._term(symbol, right_node)

        def signed(operand: Operand) -> Operand:
            return operators.unary(self.builder, symbol, operand)

        def whole(term: Operand) -> Operand:
            return self.binary("*", *term) if isinstance(term, _Product) else term

        if isinstance(left, _Product):
            if operators.can_add(*left, right := whole(right)):
                # A literal becomes a float, so that `- 0` subtracts a positive zero.
                addend = float(right) if is_literal(right) else right
                return operators.fused(self.builder, left.a, left.b, signed(addend))
        elif isinstance(right, _Product) and operators.can_add(*right, left):
            factor = float(right.a) if is_literal(right.a) else right.a
            return operators.fused(self.builder, signed(factor), right.b, left)
        return self.binary(symbol, whole(left), whole(right))

    def visit_BoolOp(self, node: ast.BoolOp) -> Operand:
        def extend(so_far: Value, operand: ast.expr) -> Value:
            def test() -> Typed:
                return scalar(self.condition(operand))

            if isinstance(node.op, ast.Or):
                return typed(self.branch(so_far, lambda: scalar(TRUE), test)).value
            return typed(self.branch(so_far, test, lambda: scalar(FALSE))).value

        return scalar(functools.reduce(extend, node.values[1:], self.condition(node.values[0])))

    def visit_Compare(self, node: ast.Compare) -> Operand:
        def chain(left: Operand, position: int) -> Typed:
            right = self.evaluate(node.comparators[position])
            holds = self._compare(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return scalar(holds)
            rest: Typed = self.branch(
                holds, lambda: chain(right, position + 1), lambda: scalar(FALSE)
            )
            return rest

        return chain(self.evaluate(node.left), 0)

    def _compare(self, comparison: ast.cmpop, a: Operand, b: Operand) -> Value:
        if not isinstance(comparison, ast.In | ast.NotIn):
            return operators.compare(self.builder, SYMBOLS[type(comparison)], a, b)
        found: Value = FALSE
        for item in self.items(b):
            found = self.builder.apply(op.OR, found, operators.compare(self.builder, "==", a, item))
        return found if isinstance(comparison, ast.In) else self.builder.negate(found)

    def visit_IfExp(self, node: ast.IfExp) -> Operand:
        return self.branch(
            self.condition(node.test),
            lambda: self.evaluate(node.body),
            lambda: self.evaluate(node.orelse),
        )


def _constants(operand: Operand) -> list[Const]:
    return [part for part in flatten(operand) if isinstance(part, Const)]


def _only_its_type_is_used(name: str, expression: ast.expr) -> bool:
    """Whether each use of a variable is `len(name)`, `type(name)` or `name.dtype`."""
    uses = harmless = 0
    for node in ast.walk(expression):
        match node:
            case ast.Name(used) if used == name:
                uses += 1
            case ast.Call(ast.Name("len" | "type"), [ast.Name(used)]) if used == name:
                harmless += 1
            case ast.Attribute(ast.Name(used), "dtype" | "ndim") if used == name:
                harmless += 1
    return uses == harmless


def _placeholder(operand: Operand) -> Any:
    """A Python object with the type of a run-time value."""
    if isinstance(operand, tuple):
        return tuple(map(_placeholder, operand))
    if not isinstance(operand, Typed):
        return operand
    return operand.type() if isinstance(operand.type, type) else operand.type
