"""A program to test, the types that it may use, and what its parameters' names mean.

A name is `role_type` or `role_type_route`. The roles:

    u             a value
    x, grid       arrays that are only read
    out, end…     a cell for each thread
    own, spare    `OWN` cells for each thread
    row…          `ROW` cells for each thread, which take a tile
    next, kept    a counter that starts at zero, and the cells that it hands out
    any other     `CELLS` cells for atomics

A route is another way to the memory of `role_type`:

    alias         an array that overlaps it
    held          a struct that holds such an array, in a nested struct
    boxed         an array of `BOXES` structs, which hold it, such an array, and other memory
    shelf         an array with a struct for each thread, in which to store a view of it
    address       its address, as an integer
"""

import functools
import linecache
import re
import types
import zlib
from typing import Any, NamedTuple

import numpy as np

import treadle as wp

CELLS, OWN, ROW, BOXES = 8, 3, 9, 3


class Skip(Exception):
    """A comparison does not apply to the program."""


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


@wp.struct
class Dice:
    n: int
    state: wp.uint32
    states: wp.vec3ui


STRUCTS = {"Item": Item, "Itemd": Itemd, "Dice": Dice}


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
    "v3u": Type("wp.vec3ui", np.dtype("u4"), (3,)),
    "m2": Type("wp.mat22", np.dtype("f4"), (2, 2)),
    "m2d": Type("wp.mat22d", np.dtype("f8"), (2, 2)),
    "quat": Type("wp.quat", np.dtype("f4"), (4,)),
    "quatd": Type("wp.quatd", np.dtype("f8"), (4,)),
    "pose": Type("wp.transform", np.dtype("f4"), (7,)),
    "posed": Type("wp.transformd", np.dtype("f8"), (7,)),
    **{name: Type(name, struct._numpy_) for name, struct in STRUCTS.items()},
}


class Case(NamedTuple):
    seed: int
    dialect: str
    shape: tuple[int, ...]
    source: str
    is_optimised: bool = True  # Whether LLVM optimises it, as it does for users.

    @property
    def is_indirect(self):
        """Whether it reaches memory that the compiler cannot trace to a parameter."""
        return bool(re.search(r"ptr=|_boxed|_shelf|dtype=Box", self.source))

    def has_exact_sums(self, block):
        """Whether it is sure to: nothing loads an array named `sum`, but if the kernel reaches it
        indirectly, or has an address that cannot be traced, any indirect load might."""
        doubt = rf"{block.removesuffix('_boxed')}(\.ptr|_boxed|_address)|seen\d"
        return block.startswith("sum_") and not re.search(doubt, self.source)


class Name(NamedTuple):
    role: str
    type: str
    route: str = ""

    @classmethod
    def of(cls, text):
        return cls(*text.split("_"))

    @property
    def base(self):
        return f"{self.role}_{self.type}"

    def extents(self, shape):
        """Those of the base array, in a launch of that shape."""
        long = 2 * max(shape) + 2 * CELLS
        private = {"out": (), "end": (), "own": (OWN,), "spare": (OWN,), "row": (ROW,)}
        shared = {"u": (), "x": (long,), "grid": (CELLS, long), "kept": (long,)}
        role = self.role.rstrip("0123456789")
        return (*shape, *private[role]) if role in private else shared.get(role, (CELLS,))


def element_type(type):
    return STRUCTS.get(type) or getattr(wp, TYPES[type].spelling.removeprefix("wp."))


def _array_of(spelling, ndim):
    return f"wp.array{f'{ndim}d' * (ndim > 1)}[{spelling}]"


def annotation(text, rank):
    name = Name.of(text)
    ndim, spelling = len(name.extents((1,) * rank)), TYPES[name.type].spelling
    routed = {
        "held": f"Crate{ndim}_{name.type}",
        "boxed": _array_of(f"Box{ndim}_{name.type}", 1),
        "shelf": _array_of(f"Box1_{name.type}", rank),
        "address": "wp.uint64",
    }
    return routed.get(name.route, _array_of(spelling, ndim) if ndim else spelling)


HOLDER = re.compile(r"\b(Box|Crate)(\d)_(\w+)")


@functools.cache
def holder(name):
    """`Box2_f32` has `n: int` and `data: wp.array2d[float]`. `Crate2_f32` has `n` and a `box`."""
    kind, ndim, element = HOLDER.fullmatch(name).groups()
    if kind == "Box":
        field = {"data": wp.array(dtype=element_type(element), ndim=int(ndim))}
    else:
        field = {"box": holder(f"Box{ndim}_{element}")}
    return wp.struct(type(name, (), {"__annotations__": {"n": int, **field}}))


def load(source):
    """Runs the source as a module. It needs no file, since `linecache` keeps the text."""
    path = f"fuzzed_{zlib.crc32(source.encode()):x}.py"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    holders = {found[0]: holder(found[0]) for found in HOLDER.finditer(source)}
    scope = {"wp": wp, **STRUCTS, **holders, "__name__": "fuzzed"}
    exec(compile(source, path, "exec"), scope)
    return types.SimpleNamespace(**scope)
