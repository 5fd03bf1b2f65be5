"""Compiles C's statements, and the bodies of functions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tree_sitter import Node

from treadle._compat.native.conversions import converted, promoted
from treadle._compat.native.counting import counted_loop
from treadle._compat.native.declarations import Declarations
from treadle._compat.native.flow import BROKE, EXITED, FLAGS
from treadle._compat.native.names import AUTO, Declared, Lambda, unsupported
from treadle._compat.native.snippet import Snippet, field
from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.expressions import Expressions
from treadle._frontend.frame import LEFT, STOPPED
from treadle._frontend.function import Definition
from treadle._frontend.values import Operand, Typed, is_array, is_tile, scalar
from treadle._ir import arithmetic as op
from treadle._ir import limits, ops
from treadle._ir.builder import FALSE, TRUE
from treadle._ir.nodes import Value
from treadle._ir.ops import Failure
from treadle._ir.scalars import BOOL
from treadle._types import canonical_type, is_generic

_NO_RESULT = Failure("RuntimeError", "a native function reached its end without a `return`")


class _Context(NamedTuple):
    """What `return`, `break` and `continue` mean."""

    result_type: Any = None
    result: str = ""
    depth: int = 0
    breaks: str | None = None  # The flag that `break` raises.
    in_loop: bool = False


class CStatements(Declarations):
    def __init__(self, caller: Caller, snippet: Snippet) -> None:
        super().__init__(caller, snippet)
        self._context = _Context()
        self._deduced: dict[str, Any] = {}  # The types of results that were not declared.

    def _within(self, context: _Context, statements: Sequence[Node]) -> None:
        outer, self._context = self._context, context
        self.block(statements)
        self._context = outer

    def block(self, statements: Sequence[Node]) -> None:
        with self.flow.scope():
            for position, statement in enumerate(statements):
                if self.flow.flag(LEFT) != FALSE:
                    rest = statements[position:]
                    self.flow.unless(LEFT, lambda: self.block(rest))  # noqa: B023
                    break
                self.visit(statement)

    def function(self, body: Node, result_type: Any) -> Operand:
        flow, key = self.flow, self.flow.new_key()
        if self._context.depth >= limits.CALL_DEPTH:
            raise CompileError(f"calls are nested past the limit of {limits.CALL_DEPTH}")
        self._within(_Context(result_type, key, self._context.depth + 1), body.named_children)
        has_exited, result = flow.flag(EXITED), flow.forget(key)
        flow.set_flags(FALSE, *FLAGS)
        if result is None and result_type not in (None, AUTO):
            raise CompileError("this function must return a value")
        if result is not None:
            self.builder.check(has_exited, _NO_RESULT)
        return result

    def invoke(self, function: Lambda, arguments: Sequence[Node]) -> Operand:
        """Each call compiles the body anew."""
        header = function.node.child_by_field_name("declarator")
        parameters = field(header, "parameters").named_children if header else []
        if len(parameters) != len(arguments):
            raise CompileError(f"this takes {len(parameters)} arguments, not {len(arguments)}")
        given = [self.visit(each) for each in arguments]
        with self.flow.scope(function.names):
            for parameter, argument in zip(parameters, given, strict=True):
                base = self.type(field(parameter, "type"))
                name, type = self.declarator(parameter.child_by_field_name("declarator"), base)
                is_constant = "const" in self.qualifiers(parameter)
                self.flow.names[name] = self.bound(type, argument, is_constant)
            result = Declared(AUTO)
            for part in header.named_children if header else ():
                if part.type == "trailing_return_type":
                    result = self.type(part.named_children[0])
            if not result.is_plain or result.is_reference:
                raise unsupported("a lambda that returns a pointer or a reference")
            return self.function(field(function.node, "body"), result.base)

    def visit_compound_statement(self, node: Node) -> None:
        self.block(node.named_children)

    def visit_expression_statement(self, node: Node) -> None:
        for expression in node.named_children:
            self.visit(expression)

    def visit_attributed_statement(self, node: Node) -> None:
        self.visit(node.named_children[-1])

    def visit_condition_clause(self, node: Node) -> Operand:
        value = field(node, "value")
        if node.child_by_field_name("initializer") or value.type == "declaration":
            raise unsupported("a declaration in a condition")
        return self.visit(value)

    def visit_if_statement(self, node: Node) -> None:
        otherwise = node.child_by_field_name("alternative")
        self.flow.branch(
            self.condition(field(node, "condition")),
            lambda: self.block([field(node, "consequence")]),
            lambda: self.block(otherwise.named_children if otherwise else []),
        )

    def visit_return_statement(self, node: Node) -> None:
        type, key = self._context.result_type, self._context.result
        result = None
        for value in node.named_children:
            is_list = value.type == "initializer_list" and type not in (None, AUTO)
            result = (
                self.declared("", Declared(type), value, True) if is_list else self.value(value)
            )
        if result is None and type not in (None, AUTO):
            raise CompileError("this function must return a value")
        if result is not None:
            if type is None:
                raise CompileError(
                    "this function returns nothing", hint="annotate its stub, as in `-> float`"
                )
            if not isinstance(result, Typed) or is_array(result) or is_tile(result):
                raise unsupported("a result that is not a number, a vector, a matrix or a struct")
            if type is AUTO:
                type = self._deduced.setdefault(key, result.type)
            self.flow.bind(key, converted(self.builder, result, type))
        self.flow.set_flags(TRUE, LEFT, STOPPED, EXITED)

    def visit_break_statement(self, node: Node) -> None:
        if self._context.breaks is None:
            raise CompileError("`break` must be in a loop or a `switch`")
        self.flow.set_flags(TRUE, LEFT, self._context.breaks)

    def visit_continue_statement(self, node: Node) -> None:
        if not self._context.in_loop:
            raise CompileError("`continue` must be in a loop")
        self.flow.set_flags(TRUE, LEFT)

    def _loop(self, node: Node, tests_first: bool) -> None:
        test, update = (node.child_by_field_name(name) for name in ("condition", "update"))
        context = self._context._replace(breaks=STOPPED, in_loop=True)

        def holds() -> Value:
            return self.condition(test) if test else TRUE

        def advance() -> Value:
            if update:
                self.visit(update)
            return holds()

        def body() -> None:
            self._within(context, [field(node, "body")])

        flow, enter = self.flow, holds() if tests_first else TRUE
        in_body: dict[str, Typed] = {}

        def rehearsal() -> None:
            before = dict(flow.variables)
            body()
            in_body.update({k: x for k, x in flow.variables.items() if x is not before.get(k)})
            flow.unless_stopped(advance)

        changes = flow.rehearse(rehearsal)[1]
        counted = test and update and counted_loop(self, test, update, in_body)

        def trip(number: Value) -> Value:
            if counted:
                counted.counter.write(counted.values.item(number))
            body()
            again = flow.unless_stopped(advance)
            return self.builder.negate(flow.flag(STOPPED)) if counted else again

        if counted:
            changes[counted.counter.key] = counted.counter.read()  # Even if every trip leaves.
            flow.repeat(changes, TRUE, trip, counted.values.count)
        else:
            flow.repeat(changes, enter, trip)

    def visit_while_statement(self, node: Node) -> None:
        self._loop(node, tests_first=True)

    def visit_do_statement(self, node: Node) -> None:
        self._loop(node, tests_first=False)

    def visit_for_statement(self, node: Node) -> None:
        with self.flow.scope():
            if start := node.child_by_field_name("initializer"):
                self.visit(start)
            self._loop(node, tests_first=True)

    def visit_switch_statement(self, node: Node) -> None:
        """Each case is an `if`, which is taken if it or one before it matches."""
        builder, flow = self.builder, self.flow
        subject = promoted(builder, self.value(field(node, "condition")))
        cases = field(node, "body").named_children
        if any(case.type != "case_statement" for case in cases):
            raise unsupported("a statement before the first `case`")
        matches: dict[Node, Value] = {}
        unmatched: Value = TRUE
        for case in cases:
            if label := case.child_by_field_name("value"):
                self.integer_constant(label)
                matches[case] = self.binary("==", subject, self.value(label)).value
                unmatched = builder.apply(op.AND, unmatched, builder.negate(matches[case]))
        context = self._context._replace(breaks=BROKE)

        def run(case: Node, is_entered: Value) -> None:
            statements = case.named_children[1:] if case in matches else case.named_children
            flow.branch(is_entered, lambda: self._within(context, statements), lambda: None)

        is_entered: Value = FALSE
        for case in cases:
            is_entered = builder.apply(op.OR, is_entered, matches.get(case, unmatched))
            run(case, is_entered)
        broke = flow.flag(BROKE)
        left = FALSE if flow.flag(LEFT) == broke else builder.negate(broke)
        flow.bind(LEFT, scalar(builder.apply(op.AND, flow.flag(LEFT), left)))
        flow.set_flags(FALSE, BROKE)


def compile_body(caller: Expressions, definition: Definition, snippet: Snippet) -> Operand:
    """`caller` is the function itself, with its parameters as variables."""
    compiler = CStatements(caller, snippet)
    if word := snippet.replaced_teamwork:
        (on_cpu,) = caller.builder.emit(ops.ON_CPU, (), [BOOL])
        text = f"on a GPU this snippet needs `{word}`, which Treadle cannot compile here"
        caller.builder.check(on_cpu, Failure("NotImplementedError", text))
    names = compiler.flow.names
    arguments = {
        name: x for name, x in caller.variables.items() if name not in compiler.flow.variables
    }
    for name, argument in arguments.items():
        names[name] = compiler.bound(Declared(AUTO), argument, is_constant=False)
    for name, referent in caller.referents.items():
        names[name] = referent.place(caller.builder, names.__getitem__)
    type = definition.patterns["return"]
    if "return" not in definition.source.function.__annotations__:
        type = None
    elif type is not None and (canonical_type(type) is None or is_generic(type)):
        type = AUTO
    result = compiler.function(snippet.body, type)
    for name in arguments:  # The front end knows which of these its caller sees.
        caller.bind(name, compiler.read(names[name]))
    return result
