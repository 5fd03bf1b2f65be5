"""Compiles statements: assignments and control flow."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from treadle._diagnostics import CompileError
from treadle._frontend import hints, operators
from treadle._frontend.addresses import has_address, new_cell
from treadle._frontend.atomics import update
from treadle._frontend.by_reference import Referent, changed_names, names_passed_by_reference
from treadle._frontend.expressions import SYMBOLS
from treadle._frontend.frame import LEFT, RESULT, RETURNED, STOPPED, Unusable
from treadle._frontend.function import Function
from treadle._frontend.iteration import Iteration, iterate, over_range
from treadle._frontend.lingering import rebound
from treadle._frontend.overloads import matches
from treadle._frontend.python_floats import as_variables
from treadle._frontend.references import Reference, Variable, read
from treadle._frontend.source import BINARY_NAMES, dotted_name, text_of, walk
from treadle._frontend.statics import is_static_call, names_in
from treadle._frontend.tile_structs import update_fields
from treadle._frontend.tile_variables import Changes, TileVariables
from treadle._frontend.values import (
    Defaulted,
    Operand,
    ThreadId,
    Transient,
    Typed,
    coerce,
    default_type,
    describe,
    fits,
    flatten,
    is_array,
    is_literal,
    is_tile,
    scalar,
    typed,
)
from treadle._ir import limits, ops
from treadle._ir.builder import FALSE, TRUE
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import NO_TRIP_LIMIT, Failure, Update, escaped
from treadle._ir.scalars import U64
from treadle._locks import cached_property
from treadle._types import canonical_type, int32, is_generic, is_struct_type, type_name
from treadle._types.tiles import TileType

_ATOMIC = {"+": Update.ADD, "-": Update.ADD, "&": Update.AND, "|": Update.OR, "^": Update.XOR}

# Syntax nodes that nested loops may unroll into. Past it, code grows faster than it speeds up.
_UNROLL_BUDGET = 6000


class Mark(NamedTuple):
    """The operands of a `mark` are the parts of its `variables`."""

    function: Any
    line: int
    variables: dict[str, Operand]


class Statements(TileVariables):
    _unrolled_copies = 1
    _declared: Mapping[str, Any] = {}  # The types of the names that are annotated with no value.

    _changed: Sequence[str] = ()  # The arguments whose last values it returns.
    _reference_types: Mapping[str, Any] = {}  # Of those that are references.

    def receive(self, arguments: Mapping[str, Operand]) -> None:
        self._changed = changed_names(self.definition, arguments)
        references = set(self.definition.references).intersection(self._changed)
        self._reference_types = {name: arguments[name].type for name in references}
        for name, value in as_variables(self.builder, arguments).items():
            if isinstance(value, Referent):
                self.referents[name] = value
            elif name in self._addressed:
                self._assign_name(name, value)
            else:
                self.variables[name] = value

    @cached_property
    def _addressed(self) -> set[str]:
        """The variables that need an address, and so live in memory."""
        if self.definition.in_library:
            return set()
        calls = [each for each in self.source.nodes_of(ast.Call) if len(each.args) == 1]
        return {
            name
            for call in calls
            if dotted_name(call.func)[-1:] == ("address_of",) and (name := _base_name(call.args[0]))
        }

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if self.flag(LEFT) != FALSE:
                rest = statements[position:]
                return self.unless(LEFT, lambda: self.block(rest))  # noqa: B023
            if self.dialect.marks:
                self._mark(statement)
            self.visit(statement)

    def _mark(self, statement: ast.stmt) -> None:
        shown = {
            name: value
            for name, value in self.variables.items()
            if name.isidentifier() and not isinstance(value, Unusable | Transient)
        }
        mark = Mark(self.source.function, self.source.span(statement).line, shown)
        self.builder.emit(ops.MARK, flatten(tuple(shown.values())), (), mark)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self._statement = node.value
        self.evaluate(node.value)

    def visit_Assert(self, node: ast.Assert) -> None:
        text = f"assertion failed: {ast.unparse(node.test)}"
        if node.msg is not None:
            message = self.evaluate(node.msg)
            text += f": {message if isinstance(message, str) else ast.unparse(node.msg)}"
        self.builder.check(self.condition(node.test), Failure("AssertionError", escaped(text)))

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self._next_value(node.targets[0], lambda: self.evaluate(node.value))
        match node.targets:
            case [ast.Name(name)]:
                value = self.at_home(name, value)
        for target in node.targets:
            self.assign(target, value)

    def _next_value(self, target: ast.expr, compile: Callable[[], Operand]) -> Operand:
        """If `s += x` fails for the type that `s = 0` gave it, the remedy is on that other line."""
        try:
            return compile()
        except CompileError as error:
            if isinstance(target, ast.Name) and (name := target.id) in self.starts:
                parts, start = flatten(self.variables.get(name)), self.starts[name]
                others = [default_type(x) for x in error._clashing if flatten(x) != parts]
                if len(others) == 1 and hints.is_wider(others[0], default_type(start)):
                    error._hint = hints.for_start(name, start, others[0])
            raise

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is None and isinstance(node.target, ast.Name):
            self._declared = {**self._declared, node.target.id: self._annotation(node.annotation)}
        elif node.value is not None:
            value, type = self.evaluate(node.value), self._annotation(node.annotation)
            self.assign(node.target, conform(value, type, f"`{ast.unparse(node.target)}`"))

    def _annotation(self, node: ast.expr) -> Any:
        self.is_repeatable = False
        try:
            return canonical_type(self.definition.statics.evaluate(node, {}))
        except CompileError:
            return canonical_type(self.evaluate(node))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Operand:
        self.assign(node.target, self.evaluate(node.value))
        return self.visit(node.target)

    def assign(self, target: ast.expr, value: Operand) -> None:
        if isinstance(target, ast.Name):
            self.at(target, lambda _: self._assign_name(target.id, value))
        elif isinstance(target, ast.Tuple | ast.List):
            items = self.at(target, lambda _: self._unpack(value, len(target.elts)))
            for inner, item in zip(target.elts, items, strict=True):
                self.assign(inner, item)
        else:
            self.at(target, lambda _: self._write(self._target(target), target, value))

    def _assign_name(self, name: str, value: Operand) -> None:
        if name in self._declared:
            value = conform(value, self._declared[name], f"`{name}`")
        if isinstance(value, ThreadId):
            value = scalar(value.value)
        if name in self._reference_types:
            value = coerce(value, self._reference_types[name], f"a value for `{name}`")
        if name in self._addressed and name not in self.referents and has_address(value):
            self.referents[name] = Referent.of(new_cell(self.builder, default_type(value)))
        if name in self.referents:
            place = self._place_of(name)
            return place.write(coerce(value, place.type, f"a value for `{name}`"))
        if is_literal(value) and self.source.assignments[name] > 1:
            before = self.variables.get(name)
            if type(before) is Typed and fits(value, before.type):
                value = coerce(value, before.type)
            elif fits(value, default_type(value)):
                self.starts[name] = value
                value = Defaulted(value)
        self.bind(name, value)

    def _unpack(self, value: Operand, count: int) -> Sequence[Operand]:
        if isinstance(value, ThreadId):
            return [scalar(self.builder.tid(axis)) for axis in range(count)]
        items = self.items(value)
        if len(items) != count:
            raise CompileError(f"cannot unpack {len(items)} values into {count} names")
        return items

    def _target(self, node: ast.expr) -> Reference:
        place = self.visit(node)
        if isinstance(place, Reference):
            return place
        if is_tile(place):
            return Variable(lambda: place, None)
        hint = "give an index for each axis" if is_array(place) else None
        raise CompileError(f"cannot assign to `{ast.unparse(node)}`", hint=hint)

    def _write(self, place: Reference, node: ast.expr, value: Operand) -> None:
        if isinstance(place.type, TileType):
            self.library("tile_update", "", place.read(), value)
            return
        if is_literal(value) and fits(value, place.type):  # With no message to prepare.
            value = coerce(value, place.type)
        elif not isinstance(value, Typed) or value.type is not place.type:
            value = coerce(value, place.type, f"a value for `{ast.unparse(node)}`")
        place.write(value)
        if self._is_in_tile(node):
            self.team().wait()  # So that the block's other threads see the element.

    def _is_in_tile(self, node: ast.expr) -> bool:
        return any(is_tile(self.variables[name]) for name in self._holder(node))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        symbol, target = SYMBOLS[type(node.op)], node.target
        if isinstance(target, ast.Name) and not is_tile(self.variables.get(target.id)):
            before = self.evaluate(target)
            after = self._next_value(target, lambda: self.operate(symbol, before, node.value))
            return self.assign(target, after)
        place = self.at(target, self._target)
        if isinstance(place.type, TileType):
            self.library("tile_update", symbol, place.read(), self.evaluate(node.value))
            return
        if symbol in ("+", "-") and is_struct_type(place.type) and self._is_in_tile(target):
            amount = self.evaluate(node.value)
            if own := self.overloaded(BINARY_NAMES[symbol], read(place), amount):
                return self._write(place, target, own)
            amount = coerce(amount, place.type, f"the right side of `{symbol}=`")
            update_fields(self.builder, symbol, place, amount)
            return
        if symbol not in _ATOMIC or not place.cells() or is_struct_type(place.type):
            return self._write(place, target, self.operate(symbol, read(place), node.value))
        amount = coerce(self.evaluate(node.value), place.type, f"the right side of `{symbol}=`")
        if symbol == "-":
            amount = operators.unary(self.builder, "-", amount)
        update(self.builder, place, _ATOMIC[symbol], amount)

    def visit_If(self, node: ast.If) -> None:
        self.branch(
            self.condition(node.test),
            lambda: self.block(node.body),
            lambda: self.block(node.orelse),
        )

    def visit_Break(self, node: ast.Break) -> None:
        self.set_flags(TRUE, LEFT, STOPPED)

    def visit_Continue(self, node: ast.Continue) -> None:
        self.set_flags(TRUE, LEFT)

    def visit_Return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else None
        if self.in_kernel and value is not None:
            raise CompileError("a kernel cannot return a value", hint="store it in an array")
        value = conform(value, self.definition.patterns["return"], "the result")
        value = self.safe_to_return(value)
        self.bind(RESULT, (value, *map(self._last_value, self._changed)))
        self.set_flags(TRUE, LEFT, STOPPED, RETURNED)

    def _last_value(self, name: str) -> Operand:
        return self._place_of(name).read() if name in self.referents else self.variables[name]

    def visit_While(self, node: ast.While) -> None:
        if isinstance(node.test, ast.Call) and self._is_query_loop(node):
            query, item = node.test.args
            return self._over_query(node, ast.unparse(query), item)
        endless = False

        def body(_: Value) -> Value:
            nonlocal endless
            self.block(node.body)
            again = self.branch(
                self.flag(STOPPED), lambda: scalar(FALSE), lambda: scalar(self._retest(node.test))
            )
            endless = self.flag(STOPPED) == self.flag(RETURNED) and _is_true(node.test)
            return typed(again).value

        if (enter := self.condition(node.test)) != FALSE:
            self.run_time_loop(Const(U64, NO_TRIP_LIMIT), enter, self._changes(node), body)
        if endless:
            self.set_flags(TRUE, STOPPED, RETURNED)
        self._after_loop(node.orelse)

    def _retest(self, test: ast.expr) -> Value:
        self.set_flags(FALSE, LEFT)
        return self.condition(test)

    def visit_For(self, node: ast.For) -> None:
        items = self.evaluate(node.iter)
        if isinstance(items, Typed) and hasattr(items.type, "_next_"):
            self.bind(state := f"<query {id(node)}>", items)
            return self._over_query(node, state, node.target)
        name = text_of(node.iter)
        iteration: Iteration = self.at(node.iter, lambda _: iterate(self.builder, items, name))
        count = iteration.known_count

        def body(trip: Value) -> Value:
            self.assign(node.target, iteration.item(trip))
            self.block([] if count == 0 else node.body)
            return self.builder.negate(self.flag(STOPPED))

        is_new = isinstance(node.target, ast.Name) and node.target.id not in self.variables
        if count == 0 and is_new and not iteration.unrolled:
            # The counter outlives the loop as zero, as it does when the bounds are not constant.
            self.loop(iteration.count, TRUE, dict.fromkeys(names_in(node.target)), body)
        elif count is not None and self._unrolls(node, iteration, count):
            copies = self._unrolled_copies
            self._unrolled_copies *= count
            if self._unrolled_copies > limits.UNROLLED_COPIES:
                raise CompileError(
                    f"this loop unrolls into {self._unrolled_copies:,} copies, past the limit of "
                    f"{limits.UNROLLED_COPIES:,}",
                    hint="a loop must unroll if it runs over a tuple or if `wp.static` uses its "
                    "counter; read the values from an array instead",
                )
            open_tuples = self._open_tuples
            if iteration.unrolled:
                self._open_tuples += 1
            self._unroll(lambda trip: body(Const(iteration.count.type, trip)), range(count))
            self._open_tuples, self._unrolled_copies = open_tuples, copies
        else:
            self.run_time_loop(iteration.count, TRUE, self._changes(node), body)
        self._after_loop(node.orelse)

    def _is_query_loop(self, node: ast.While) -> bool:
        """Whether this is `while next(query, item)`, and its body leaves the query alone."""
        match node.test:
            case ast.Call(function, [ast.Name(query), ast.Name(item)], []):
                state, advance = self.variables.get(query), self._peek(function)
                return (
                    isinstance(state, Typed)
                    and getattr(state.type, "_next_", state) is advance
                    and getattr(self.variables.get(item), "type", None) is int32
                    and not any(query in names_in(statement) for statement in node.body)
                )
        return False

    def _over_query(self, node: ast.For | ast.While, state: str, target: ast.expr) -> None:
        """A loop over the library struct in the variable `state`, which yields runs of positions.

        Its `_has_more_` says whether any may be left. `_share_` gives a range of them, and whether
        that is this thread's to take now. `_take_` consumes one position, and gives its item.
        """
        place = Variable(lambda: self.variables[state], lambda value: self.bind(state, value))
        query, changes = place.type, self._changes(node, state)

        def has_more() -> Operand:
            return self.call(query._has_more_, [place])

        def stretch(_: Value) -> Value:
            is_mine, *bounds = self.call(query._share_, [place])
            positions = over_range(self.builder, bounds)

            def body(trip: Value) -> Value:
                self.assign(target, self.call(query._take_, [place, positions.item(trip)]))
                self.block(node.body)
                return self.builder.negate(self.flag(STOPPED))

            self.branch(
                is_mine.value,
                lambda: self.run_time_loop(positions.count, TRUE, changes, body),
                lambda: None,
            )
            return typed(self.branch(self.flag(STOPPED), lambda: scalar(FALSE), has_more)).value

        self.run_time_loop(Const(U64, NO_TRIP_LIMIT), has_more().value, changes, stretch)
        self._after_loop(node.orelse)

    def _unrolls(self, node: ast.For, iteration: Iteration, count: int) -> bool:
        if iteration.unrolled or count <= 1 or (self.definition.in_library and count <= 256):
            return True
        nodes, counters = walk(node.body), names_in(node.target)
        if any(is_static_call(each) and names_in(each) & counters for each in nodes):
            return True
        if any(isinstance(each, ast.Break | ast.Return) for each in nodes):
            return False
        size = self._unrolled_copies * count * len(nodes)
        return count <= self.dialect.max_unroll and size <= _UNROLL_BUDGET

    def _unroll(self, body: Callable[[int], object], trips: range) -> None:
        for position, trip in enumerate(trips):
            if self.flag(STOPPED) != FALSE:
                rest = trips[position:]
                return self.unless(STOPPED, lambda: self._unroll(body, rest))  # noqa: B023
            self.set_flags(FALSE, LEFT)
            body(trip)

    def _after_loop(self, orelse: Sequence[ast.stmt]) -> None:
        stopped = self.flag(STOPPED)
        self.set_flags(self.flag(RETURNED), LEFT, STOPPED)

        def finish() -> None:
            self.set_flags(FALSE, LEFT, STOPPED, RETURNED)
            self.block(orelse)

        if orelse:
            self.branch(stopped, lambda: None, finish)

    def _changes(self, loop: ast.For | ast.While, *hidden: str) -> Changes:
        """`hidden` are variables that the loop changes though its source does not show it."""
        names: dict[str, None] = dict.fromkeys(hidden)
        header = loop.target if isinstance(loop, ast.For) else loop.test
        nodes = walk([header, *loop.body])
        for node in nodes:
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    names[self._variable_behind(node.id)] = None
            elif type(getattr(node, "ctx", None)) is ast.Store:
                names.update(dict.fromkeys(self._holder(node)))
            elif isinstance(node, ast.Call) and self._may_write_arguments(node.func):
                for argument in (*node.args, *[keyword.value for keyword in node.keywords]):
                    names.update(dict.fromkeys(self._holder(argument)))
                passed = names_passed_by_reference(self._peek(node.func), node)
                names.update({x: None for x in passed if is_literal(self.variables.get(x))})
        return Changes(list(names), rebound(nodes))

    def _holder(self, node: ast.AST) -> list[str]:
        """The variable that assigning to `node` changes, if any."""
        name = self._variable_behind(_base_name(node))
        value = self.variables.get(name)
        return [name] if isinstance(value, Typed) and not is_array(value) else []

    def _variable_behind(self, name: str) -> str:
        return (name in self.referents and self.referents[name].variable) or name

    def _may_write_arguments(self, node: ast.expr) -> bool:
        callee = self._peek(node)
        definitions = callee._definitions if isinstance(callee, Function) else ()
        return any(each.in_out or each.references for each in definitions)


def _base_name(node: ast.AST) -> str:
    """The `a` of `a[i].x`. It is empty if the expression starts with no name."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_true(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and bool(node.value)


def conform(value: Operand, annotation: Any, what: str) -> Operand:
    """`value`, checked against an annotation, which may also give a literal its type."""
    items = getattr(annotation, "__args__", ())
    if getattr(annotation, "__origin__", None) is tuple and ... not in items:
        if not isinstance(value, tuple) or len(value) != len(items):
            raise CompileError(f"{what} must be a tuple of {len(items)}, not {describe(value)}")
        return tuple(conform(x, item, what) for x, item in zip(value, items, strict=True))
    type = canonical_type(annotation)
    if type is not None and not is_generic(type):
        return coerce(value, type, what)
    if type is not None and isinstance(value, Typed) and not matches(type, value.type, None):
        raise CompileError(f"{what} must be {type_name(type)}, not {describe(value)}")
    return scalar(value.value) if isinstance(value, ThreadId) else value
