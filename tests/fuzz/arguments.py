"""A program's arguments, which follow from its seed and its parameters' names."""

import ast
import functools
import zlib
from typing import NamedTuple

import numpy as np

from fuzz.cases import BOXES, TYPES, Name

# Here a cell's position says which thread may write to it, so an alias must keep positions.
_POSITIONAL = ("out", "end", "row", "next", "kept")


class Arguments(NamedTuple):
    """`given` has, for each parameter, NumPy's value or array. For the route `boxed` it has a list
    of arrays, for `shelf` the launch's shape, and for `address` an integer."""

    blocks: dict[str, np.ndarray]  # The allocations, with any gaps that the arrays skip.
    given: dict[str, object]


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
def _contents(seed, name, extents, is_tame, member):
    _, dtype, inner = TYPES[name.type]
    rng = np.random.default_rng([seed, zlib.crc32(name.base.encode()), member])
    contents = _random(rng, dtype, (*extents, *inner), is_tame)
    return contents * 0 if name.role == "next" else contents


@functools.lru_cache(maxsize=1)
def parameter_names(source):
    return [each.arg for each in ast.parse(source).body[-1].args.args]


def _allocate(case, name, shape, member):
    """A block of memory, the array in it, and a second array that overlaps the first."""
    draw = zlib.crc32(f"{case.seed}{name.base}".encode())
    layout, overlap = draw % 12, ["same", "reversed", "shifted"][draw // 12 % 3]
    if f"{name.base}.ptr" in case.source or f"{name.base}_address" in case.source:
        layout, overlap = None, "reversed"  # An address says nothing of strides.
    if name.role.startswith(_POSITIONAL) or f"{name.base}_" not in case.source:
        overlap = "same"
    *leading, last = name.extents(shape)
    extents = (*leading, last + (overlap == "shifted"))
    contents = _contents(case.seed, name, extents, case.dialect == "smooth", member)
    if layout == 0:
        whole = (block := np.repeat(contents, 2, axis=0))[::2]
    elif layout == 1:
        whole = (block := contents[::-1].copy())[::-1]
    else:
        whole = block = contents.copy()
    rows = (slice(None),) * len(leading)
    second = {"same": slice(None), "reversed": slice(None, None, -1), "shifted": slice(1, None)}
    return block, whole[*rows, :last], whole[*rows, second[overlap]]


def arguments(case, shape=None, member=0):
    """Fresh memory. Each `member` of a batch has other contents."""
    shape, blocks, pairs, given = shape or case.shape, {}, {}, {}
    for text in parameter_names(case.source):
        route, name = Name.of(text).route, Name.of(text)._replace(route="")
        if name.role == "u":
            given[text] = _contents(case.seed, name, (), case.dialect == "smooth", member).copy()[
                ()
            ]
            continue
        if name not in pairs:
            blocks[name.base], *pairs[name] = _allocate(case, name, shape, member)
        array, second = pairs[name]
        if route == "boxed" and name.role == "next":  # Two counters would hand out one slot twice.
            given[text] = [array] * BOXES
        elif route == "boxed":
            blocks[text], other, _ = _allocate(case, name, shape, member + 100)
            given[text] = [array, second, other]
        else:
            given[text] = {"": array, "shelf": shape, "address": array.ctypes.data}.get(
                route, second
            )
    return Arguments(blocks, given)
