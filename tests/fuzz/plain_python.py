"""Runs a kernel's source as Python on NumPy scalars, so that nothing is shared with the compiler.

Python's control flow, scoping and order of evaluation are used as they are. Only division, shifts,
atomic updates and assignment, which copies, are rewritten to have the language's meaning.
"""

import ast
import copy
import functools
import math
import operator
import types

import numpy as np

from fuzz.cases import TYPES
from support.exact import exact_sum


def _convert(type, x):
    if type.kind not in "iu":
        return np.array(x).astype(type)[()]
    info = np.iinfo(type)
    if isinstance(x, np.floating):
        return type.type(0 if x != x else int(max(info.min, min(info.max, float(x)))))
    return type.type((int(x) - info.min) % 2**info.bits + info.min)


def _operate(name, a, b):
    if a.dtype.kind == "f":
        return a / b
    x, y, bits = int(a), int(b), 8 * a.itemsize
    if name in ("LShift", "RShift"):
        return _convert(a.dtype, x << y % bits if name == "LShift" else x >> y % bits)
    quotient = abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)
    return _convert(a.dtype, {"Div": quotient, "FloorDiv": x // y, "Mod": x - quotient * y}[name])


_ATOMIC = {ast.Add: "iadd", ast.Sub: "isub", ast.BitOr: "ior", ast.BitXor: "ixor"}


def _update(name, array, index, value):
    """Unlike Python's, an atomic `+=` reads the cell after its right side has run."""
    array[index] = getattr(operator, name)(array[index], value)


def _value(x):
    return copy.deepcopy(x) if isinstance(x, _Vector | _Struct | tuple) else x


class _Vector(np.ndarray):
    def __iadd__(self, other):
        return self + other

    def __isub__(self, other):
        return self - other


class _Struct:
    def __init__(self, real, n=0, w=0, v=(0, 0, 0)):
        self.n, self.w, self.v = np.int32(n), real(w), _vector(real, *v)


def _vector(real, *parts):
    return np.array(parts * (3 // len(parts)), real).view(_Vector)


class _Array:
    """An array or a view of one, whose elements are scalars or vectors."""

    def __init__(self, memory, inner):
        self.memory, self.inner = memory, inner
        self.shape = tuple(map(np.int32, memory.shape[: memory.ndim - inner]))

    def __getitem__(self, index):
        part = self.memory[index]
        if part.ndim > self.inner:
            return _Array(part, self.inner)
        return part.view(_Vector) if self.inner else part

    def __setitem__(self, index, value):
        self.memory[index] = value

    def __iter__(self):
        return (_value(self[k]) for k in range(self.shape[0]))


class _Terms:
    """A float cell, or an array of them, that keeps what is added and rounds at the end."""

    def __init__(self, cells):
        self.cells = cells

    @classmethod
    def of(cls, memory):
        return cls(np.frompyfunc(lambda start: [start], 1, 1)(memory))

    def __getitem__(self, index):
        return _Terms(self.cells[index, ...])

    def __setitem__(self, index, value):
        assert isinstance(value, _Terms)

    def __iadd__(self, value):
        for index in np.ndindex(self.cells.shape):
            self.cells[index].append(np.asarray(value)[index])
        return self

    def __isub__(self, value):
        return self.__iadd__(-value)

    def round_into(self, memory):
        for index in np.ndindex(memory.shape):
            memory[index] = exact_sum(self.cells[index], memory.dtype.type)


def _atomic(combine):
    def update(array, index, *operands):
        old = array[index]
        array[index] = combine(old, *operands)
        return old

    return update


def _extreme(choose):
    """NaN is ignored, and -0.0 is below 0.0."""

    def extreme(*pair):
        numbers = [x for x in pair if x == x] or pair
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)))

    return extreme


def _min(a, b):
    return a if a < b or b != b else type(a)(b)


def _max(a, b):
    return a if a > b or b != b else type(a)(b)


def _zeros(shape, dtype):
    element = dtype(0)
    return _Array(np.zeros((shape, *element.shape), element.dtype), element.ndim)


_LANGUAGE = {
    **{
        each.spelling.removeprefix("wp."): functools.partial(_convert, each.dtype)
        for each in TYPES.values()
        if not each.shape
    },
    **{name: getattr(np, name) for name in "abs ceil floor inf nan rint sqrt trunc".split()},
    "vec3": functools.partial(_vector, np.float32),
    "vec3d": functools.partial(_vector, np.float64),
    "cw_mul": np.multiply,
    "min": _min,
    "max": _max,
    "clamp": lambda x, low, high: _min(_max(x, low), high),
    "where": lambda test, a, b: a if test else b,
    "zeros": _zeros,
    "atomic_add": _atomic(lambda old, x: old.__iadd__(x) if type(old) is _Terms else old + x),
    "atomic_sub": _atomic(lambda old, x: old.__isub__(x) if type(old) is _Terms else old - x),
    "atomic_min": _atomic(_extreme(min)),
    "atomic_max": _atomic(_extreme(max)),
    "atomic_and": _atomic(np.bitwise_and),
    "atomic_or": _atomic(np.bitwise_or),
    "atomic_xor": _atomic(np.bitwise_xor),
    "atomic_exch": _atomic(lambda old, x: x),
    "atomic_cas": _atomic(lambda old, expected, x: x if old == expected else old),
}


def _call(name, *args):
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


class _Meaning(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        node.decorator_list = []
        for argument in node.args.args:
            argument.annotation = None
        node.body[:0] = [ast.parse(f"{x.arg} = {x.arg}").body[0] for x in node.args.args]
        return self.generic_visit(node)

    def visit_Assign(self, node):
        node.value = _call("_value", node.value)
        return self.generic_visit(node)

    def visit_AugAssign(self, node):
        target, name = self.generic_visit(node).target, _ATOMIC.get(type(node.op))
        if not (name and isinstance(target, ast.Subscript)):
            return node
        return ast.Expr(
            _call("_update", ast.Constant(name), target.value, target.slice, node.value)
        )

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod | ast.LShift | ast.RShift):
            return _call("_operate", ast.Constant(type(node.op).__name__), node.left, node.right)
        return node


def launch(source, shape, arguments):
    language = types.SimpleNamespace(**_LANGUAGE)
    scope = {
        "wp": language,
        "int": language.int32,
        "range": lambda *bounds: map(np.int32, range(*bounds)),
        "Item": functools.partial(_Struct, np.float32),
        "Itemd": functools.partial(_Struct, np.float64),
        "_value": _value,
        "_update": _update,
        "_operate": _operate,
    }
    tree = ast.fix_missing_locations(_Meaning().visit(ast.parse(source)))
    exec(compile(tree, "plain", "exec"), scope)
    given = {}
    for name, x in arguments.items():
        inner = len(TYPES[name.split("_")[1]].shape)
        if name.startswith("u_"):
            given[name] = x.view(_Vector) if inner else x
        else:
            is_exact = name.startswith("sum_") and x.dtype.kind == "f"
            given[name] = _Terms.of(x) if is_exact else _Array(x, inner)
    with np.errstate(all="ignore"):
        for thread in np.ndindex(shape):
            language.tid = lambda at=thread: np.array(at, np.int32).squeeze()[()]
            scope["kernel"](**given)
    for name, each in given.items():
        if isinstance(each, _Terms):
            each.round_into(arguments[name])
