"""A program to test, and its arguments, which follow from its parameters' names.

A name is `role_type`, and `role_type_alias` shares that parameter's memory. The roles:

    u             a value
    x, grid       arrays that are only read
    out, end…     a cell for each thread
    own, spare    `OWN` cells for each thread
    next, kept    a counter that starts at zero, and the cells that it hands out
    any other     `CELLS` cells for atomics
"""

import functools
import linecache
import types
import zlib
from typing import Any, NamedTuple

import numpy as np

import treadle as wp

CELLS, OWN = 8, 3


@wp.struct
class Item:
    n: int
    w: float
    v: wp.vec3


@wp.struct
class Itemd:
    n: int
    w: wp.float64
    v: wp.vec3d


class Type(NamedTuple):
    spelling: str
    dtype: Any
    shape: tuple[int, ...] = ()


def _numbers(kind, *sizes):
    return {f"{kind[0]}{n}": Type(f"wp.{kind}{n}", np.dtype(f"{kind}{n}")) for n in sizes}


_INTEGERS = _numbers("int", 8, 16, 32, 64) | _numbers("uint", 8, 16, 32, 64)
_FLOATS = _numbers("float", 16, 32, 64)
INTEGERS, FLOATS = list(_INTEGERS), list(_FLOATS)
SCALARS = [*INTEGERS, *FLOATS, "b"]
TYPES = {
    **_INTEGERS,
    **_FLOATS,
    "b": Type("wp.bool", np.dtype(bool)),
    "v3": Type("wp.vec3", np.dtype("f4"), (3,)),
    "v3d": Type("wp.vec3d", np.dtype("f8"), (3,)),
    "m2": Type("wp.mat22", np.dtype("f4"), (2, 2)),
    "m2d": Type("wp.mat22d", np.dtype("f8"), (2, 2)),
    "Item": Type("Item", Item._numpy_),
    "Itemd": Type("Itemd", Itemd._numpy_),
}


class Case(NamedTuple):
    seed: int
    dialect: str
    shape: tuple[int, ...]
    source: str
    is_optimised: bool = True  # Whether LLVM optimises it, as it does for users.


def _extents(role, shape):
    if role in ("own", "spare"):
        return (*shape, OWN)
    if role == "out" or role.startswith("end"):
        return shape
    long = 2 * max(shape) + 2 * CELLS
    return {"u": (), "x": (long,), "grid": (CELLS, long), "kept": (long,)}.get(role, (CELLS,))


def annotation(name, rank):
    role, type = name.split("_")[:2]
    ndim, spelling = len(_extents(role, (1,) * rank)), TYPES[type].spelling
    return f"wp.array{f'{ndim}d' * (ndim > 1)}[{spelling}]" if ndim else spelling


def load(source):
    """Runs the source as a module. It needs no file, since `linecache` keeps the text."""
    path = f"fuzzed_{zlib.crc32(source.encode()):x}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    scope = {"wp": wp, "Item": Item, "Itemd": Itemd, "__name__": "fuzzed"}
    exec(compile(source, path, "exec"), scope)
    return types.SimpleNamespace(**scope)


def _random(rng, dtype, shape, is_tame):
    if dtype.names:
        records = np.zeros(shape, dtype)
        for name in dtype.names:
            records[name] = _random(rng, records[name].dtype, records[name].shape, is_tame)
        return records
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        usual, info = rng.normal(size=shape) * (1 if is_tame else 4), np.finfo(dtype)
        edges = [0.0, -0.0, 1.0, 0.5, -2.5, info.max, -info.max, info.smallest_subnormal, 3e4, -3e4]
        edges += [np.inf, -np.inf, np.nan] * (rng.random() < 0.3)
    else:
        usual, info = rng.integers(-4 * (dtype.kind == "i"), 12, shape), np.iinfo(dtype)
        edges = [info.min, info.max, info.max - 3, info.max // 2 + 1, info.min // 3, 64, 100]
    is_edge = rng.random(shape) < (0 if is_tame else rng.choice([0, 0.05, 0.3]))
    return np.where(is_edge, rng.choice(np.array(edges, dtype), shape), np.array(usual, dtype))


@functools.lru_cache(maxsize=64)
def _contents(seed, name, shape, is_tame, member):
    role, type = name.split("_")
    _, dtype, inner = TYPES[type]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode()), member])
    contents = _random(rng, dtype, (*_extents(role, shape), *inner), is_tame)
    return contents * 0 if role == "next" else contents


def arguments(case, names, shape=None, member=0):
    """Fresh arrays, by name. Each `member` of a batch has other contents."""
    made = {}
    for name in dict.fromkeys(each.removesuffix("_alias") for each in names):
        array = _contents(case.seed, name, shape or case.shape, case.dialect == "smooth", member)
        layout = zlib.crc32(f"{case.seed}{name}".encode()) % 12
        if name.startswith("u_"):
            made[name] = array.copy()[()]
        elif layout == 0:
            made[name] = np.repeat(array, 2, axis=0)[::2]
        else:
            made[name] = array[::-1].copy()[::-1] if layout == 1 else array.copy()
    return {name: _alias(name, made) if name.endswith("_alias") else made[name] for name in names}


def _alias(name, made):
    array = made[name.removesuffix("_alias")]
    return array[::-1] if name.startswith(("x_", "sum_", "mixed_", "count_")) else array
