"""Finds the `for` loops that are ranges, which later stages can analyse, unroll and reverse.

for (int i = a; i < b; i += 2)   →   for i in range(a, b, 2)
"""

from collections.abc import Container
from typing import NamedTuple

from tree_sitter import Node

from treadle._compat.native.conversions import converted, in_common_type, is_number
from treadle._compat.native.expressions import CExpressions
from treadle._compat.native.flow import Local
from treadle._compat.native.snippet import field
from treadle._frontend.iteration import Iteration, over_range
from treadle._frontend.values import Typed, constant_of
from treadle._types import int32, int64


class CountedLoop(NamedTuple):
    counter: Local
    values: Iteration


def _is_fixed(compiler: CExpressions, node: Node, changed: Container[str]) -> bool:
    """Whether every trip would find the same value, and change nothing by finding it."""
    if node.type in ("binary_expression", "unary_expression", "parenthesized_expression"):
        return all(_is_fixed(compiler, part, changed) for part in node.named_children)
    if node.type == "subscript_expression":
        shape, indices = field(node, "argument"), field(node, "indices").named_children
        if shape.type != "field_expression" or compiler.text(field(shape, "field")) != "shape":
            return False
        return all(_is_fixed(compiler, x, changed) for x in (field(shape, "argument"), *indices))
    if compiler.snippet.kind(node) == "identifier":
        meaning = compiler.flow.names.get(compiler.text(node))
        return meaning.key not in changed if type(meaning) is Local else isinstance(meaning, Typed)
    return node.type == "number_literal"


def _step(compiler: CExpressions, update: Node, name: str) -> int | None:
    """The constant that `update` adds to a variable."""
    if update.type not in ("update_expression", "assignment_expression"):
        return None
    target, *amount = update.named_children
    symbol = compiler.symbol(update)
    if compiler.text(target) != name or symbol not in ("++", "--", "+=", "-="):
        return None
    size = 1
    if amount:
        # Only what is declared constant: a variable that holds a constant now may change.
        if not _is_fixed(compiler, amount[0], compiler.flow.variables):
            return None
        size = constant_of(compiler.value(amount[0]))
    if type(size) is not int or not 0 < size < 2**31:
        return None
    return size if symbol[0] == "+" else -size


def counted_loop(
    compiler: CExpressions, test: Node, update: Node, changed: Container[str]
) -> CountedLoop | None:
    """`changed` has the keys of the variables that the body assigns."""
    if test.type != "binary_expression":
        return None
    name, limit = compiler.text(field(test, "left")), field(test, "right")
    counter, symbol = compiler.flow.names.get(name), compiler.symbol(test)
    if not isinstance(counter, Local) or counter.type not in (int32, int64):
        return None
    step, moving = _step(compiler, update, name), {counter.key}
    if step is None or symbol not in (("<", "<=") if step > 0 else (">", ">=")):
        return None
    if counter.key in changed or not all(_is_fixed(compiler, limit, x) for x in (changed, moving)):
        return None
    builder, stop = compiler.builder, compiler.value(limit)
    if (
        not is_number(stop)
        or in_common_type(builder, counter.read(), stop)[0].type is not counter.type
    ):
        return None
    stop = converted(builder, stop, counter.type)
    if symbol.endswith("="):
        stop = compiler.caller.binary("+", stop, 1 if step > 0 else -1)
    return CountedLoop(counter, over_range(builder, (counter.read(), stop, step)))
