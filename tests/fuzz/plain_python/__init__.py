"""Runs a kernel's source as Python on NumPy scalars, so that nothing is shared with the compiler.

Python's control flow and order of evaluation are used as they are, and arrays are real memory, so
whatever overlaps just does. Where the manual leaves the result open, this raises `Skip`.
"""

import types

import numpy as np

from fuzz.cases import HOLDER, STRUCTS, TYPES, Name
from fuzz.plain_python import draws, numbers, syntax, tiles
from fuzz.plain_python.memory import Array, Memory, Struct


def _atomic(combine):
    return lambda array, index, *operands: array.at(index).update(combine, *operands)


_LANGUAGE = {
    **{each.spelling.removeprefix("wp."): numbers.Constructor(each) for each in TYPES.values()},
    **numbers.BUILTINS,
    **{f"atomic_{name}": _atomic(combine) for name, combine in numbers.ATOMICS.items()},
    **draws.BUILTINS,
    **tiles.BUILTINS,
}


def _box(n=0, data=None):
    return Struct(n=np.int32(n), data=data)


def _boxes(shape, dtype=None):
    return Array.of_objects(shape, _box())


def _argument(text, given, memory):
    name = Name.of(text)
    inner = len(TYPES[name.type].shape)
    if name.role == "u":
        return given
    if name.route == "address":
        return np.uint64(given)
    if name.route == "shelf":
        return _boxes(given)
    if name.route == "boxed":
        boxes = _boxes(len(given))
        boxes.memory[:] = [_box(k, memory.array(each, inner)) for k, each in enumerate(given)]
        return boxes
    array = memory.array(given, inner)
    return Struct(n=np.int32(0), box=_box(0, array)) if name.route == "held" else array


def launch(source, shape, arguments):
    """Leaves float sums in the arguments as ordinary adds in thread order would.

    Gives a copy, with exact sums, of each block whose sums may be exact.
    """
    memory = Memory(arguments.blocks)

    def zeros(shape, dtype):
        return _boxes(shape) if dtype is _box else memory.local(shape, dtype.type)

    language = types.SimpleNamespace(**_LANGUAGE, zeros=zeros, array=memory.at_address)
    scope = {
        "wp": language,
        "int": language.int32,
        "range": lambda *bounds: map(np.int32, range(*bounds)),
        **{name: _LANGUAGE[name] for name in STRUCTS},
        **{found[0]: _box for found in HOLDER.finditer(source)},
    }
    syntax.define(source, scope)
    given = {name: _argument(name, x, memory) for name, x in arguments.given.items()}
    with np.errstate(all="ignore"):
        for thread in np.ndindex(shape):
            language.tid = lambda at=thread: np.array(at, np.int32).squeeze()[()]
            scope["kernel"](**given)
            memory.end_thread()
    return memory.with_exact_sums()
