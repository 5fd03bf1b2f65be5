"""Finds, from syntax alone, the variables whose values may linger from one iteration to another."""

import ast
import functools
from collections.abc import Iterable, Sequence

from treadle._frontend.source import walk


def rebound(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that are assigned to other than in place. Parents must come before children."""
    names, in_place = set(), set()
    for node in nodes:
        if isinstance(node, ast.AugAssign):
            in_place.add(node.target)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            if node not in in_place:
                names.add(node.id)
    return names


@functools.lru_cache(maxsize=64)
def lingering(function: ast.FunctionDef) -> set[str]:
    """The names that may be read unassigned, or as an earlier iteration or loop left them."""
    found: set[str] = set()

    def reads(node: ast.AST, fresh: set[str]) -> None:
        found.update(x.id for x in walk([node]) if isinstance(x, ast.Name) and x.id not in fresh)

    def block(statements: Sequence[ast.stmt], fresh: set[str]) -> set[str]:
        for node in statements:
            if isinstance(node, ast.If):
                reads(node.test, fresh)
                fresh = block(node.body, fresh) & block(node.orelse, fresh)
            elif isinstance(node, ast.For | ast.While):
                fresh = fresh - rebound(walk([node]))
                reads(node.iter if isinstance(node, ast.For) else node.test, fresh)
                block(node.body, fresh)
                block(node.orelse, fresh)
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                for part in (node.value, *node.targets[1:]):
                    reads(part, fresh)
                fresh = fresh | {node.targets[0].id}
            else:
                reads(node, fresh)
        return fresh

    block(function.body, {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)})
    return found
