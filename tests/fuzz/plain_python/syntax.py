"""Rewrites source where Python's meaning is not the language's.

Variables move into a frame, and whatever is assigned to or updated becomes a place:

    a.v[k] += wp.randf(state)

    _update(_Variable(_frame, "a").field("v").item(_frame.k), "Add",
            lambda: wp.randf(_Variable(_frame, "state")))
"""

import ast
import functools
import operator
import types

from fuzz.plain_python import draws, numbers, tiles
from fuzz.plain_python.memory import Cell, Temporary, Variable

_ATOMIC = {"Add": operator.add, "Sub": operator.sub, "BitOr": operator.or_, "BitXor": operator.xor}
_OPERATORS = {**_ATOMIC, "Mult": operator.mul}


class _Frame(types.SimpleNamespace):
    def __getattr__(self, name):
        """A tile that was never assigned is zeros. All of a program's tile variables are alike."""
        if not name.startswith("late"):
            raise NameError(name)
        like = next(x for key, x in vars(self).items() if key.startswith("tile"))
        setattr(self, name, tiles.zeros_like(like))
        return getattr(self, name)


def _update(place, name, operand):
    """Unlike Python's, an atomic `+=` reads the cell after its right side has run."""
    if isinstance(place, Cell) and name in _ATOMIC:
        place.update(_ATOMIC[name], operand())
    elif isinstance(old := place.value, tiles.Tile):
        old.write(_OPERATORS[name](old, operand()).read())
    else:
        place.value = _OPERATORS[name](old, operand())


def _at_edge_of_iteration(frame, names):
    for name in vars(frame).keys() & names:
        setattr(frame, name, tiles.maybe_copied(getattr(frame, name)))


_SUPPORT = {
    "_Frame": _Frame,
    "_Variable": Variable,
    "_Temporary": Temporary,
    "_update": _update,
    "_operate": numbers.operate,
    "_at_edge_of_iteration": _at_edge_of_iteration,
}


def _call(function, *args):
    is_name = isinstance(function, str)
    return ast.Call(ast.Name(function, ast.Load()) if is_name else function, list(args), [])


def _assigned(node):
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and type(x.ctx) is ast.Store}


def _rebound(loop):
    """The names that it assigns to other than in place."""
    return {name for x in ast.walk(loop) if isinstance(x, ast.Assign) for name in _assigned(x)}


class _Meaning(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        parameters = [each.arg for each in node.args.args]
        self._variables = {*parameters, *_assigned(node)}
        node.decorator_list, node.args.args = [], [ast.arg(name) for name in parameters]
        self.generic_visit(node)
        frame = f"_frame = _Frame({', '.join(f'{name}={name}' for name in parameters)})"
        node.body[:0] = ast.parse(frame).body
        return node

    def _place(self, node):
        if isinstance(node, ast.Name):
            return _call("_Variable", ast.Name("_frame", ast.Load()), ast.Constant(node.id))
        if isinstance(node, ast.Attribute) and node.attr in ("x", "y", "z"):
            method, key = "item", ast.Constant("xyz".index(node.attr))
        elif isinstance(node, ast.Attribute):
            method, key = "field", ast.Constant(node.attr)
        elif isinstance(node, ast.Subscript):
            method, key = "item", self.visit(node.slice)
        else:
            return _call("_Temporary", self.visit(node))
        return _call(ast.Attribute(self._place(node.value), method, ast.Load()), key)

    def visit_Name(self, node):
        if node.id not in self._variables:
            return node
        return ast.Attribute(ast.Name("_frame", ast.Load()), node.id, node.ctx)

    def visit_Subscript(self, node):
        if isinstance(node.ctx, ast.Store):
            return ast.Attribute(self._place(node), "value", node.ctx)
        return self.generic_visit(node)

    visit_Attribute = visit_Subscript

    def visit_AugAssign(self, node):
        operand = ast.Lambda(ast.arguments([], [], None, [], [], None, []), self.visit(node.value))
        name = ast.Constant(type(node.op).__name__)
        return ast.Expr(_call("_update", self._place(node.target), name, operand))

    def visit_Call(self, node):
        updated = draws.UPDATED.get(getattr(node.func, "attr", None))
        if not updated:
            return self.generic_visit(node)
        node.args = [
            self._place(x) if k in updated else self.visit(x) for k, x in enumerate(node.args)
        ]
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod | ast.LShift | ast.RShift):
            return _call("_operate", ast.Constant(type(node.op).__name__), node.left, node.right)
        return node

    def visit_For(self, node):
        edge = ast.parse(f"_at_edge_of_iteration(_frame, {sorted(_rebound(node))})").body
        self.generic_visit(node)
        node.body[:0], node.orelse[:0] = edge, edge
        return [*edge, node, *edge]

    visit_While = visit_For


@functools.lru_cache(maxsize=1)
def _code(source):
    return compile(ast.fix_missing_locations(_Meaning().visit(ast.parse(source))), "plain", "exec")


def define(source, scope):
    """Adds the module's functions to `scope`."""
    scope.update(_SUPPORT)
    exec(_code(source), scope)
