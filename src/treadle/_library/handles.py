"""How kernels reach the *resource*, such as a hash grid, that an id stands for.

A resource's *layout* is a struct of scalars and of arrays with one axis. `resource(id, layout)`
gives that struct. As compiled, it reads the id's record in the handle table. A tape or JAX instead
has the launch take the arrays as arguments, which `_runtime/resolving.py` arranges.

A layout's `SHARED` lists the arrays that users may also hold, which by default are those of floats.
For an array that is borrowed from the user, `LENGTHS` names the field with its length.

An id is a generation times `RECORDS`, plus an index into the table. The record there starts with
the id of its present owner, so an id that is stale or made up matches nothing.
"""

import functools
from typing import Any

from treadle._frontend import builtin, intrinsic, storage
from treadle._frontend.calls import Caller
from treadle._frontend.lowering import lower_call
from treadle._frontend.prelude import Prelude
from treadle._frontend.values import Typed, members, scalar, unknown
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO
from treadle._ir.handle_table import BUILT_AT, CLOCK
from treadle._ir.nodes import Const, Function, Rule
from treadle._ir.ops import Failure, Place
from treadle._ir.scalars import I64, U64
from treadle._library.arrays import internal_array
from treadle._library.primitives import max, min, where
from treadle._types import ArrayType, int32, int64, struct, uint64, vector
from treadle._types.brain_float import kind_of

RecordWords: Any = vector(CLOCK // 4, int32)

# A record names an array by one word, so that no kernel can see one array's address with another's
# size. This many low bits hold the logarithm of its capacity, and the others where it lies.
_LOG_BITS = 6
_LONGEST_ARRAY = 2**31 - 1
_MOVED = (
    "the object with the id {0} was last built inside a `jax_callable`, which keeps that build to "
    "itself; use it in that function, or build it again"
)
_OUTGROWN = (
    "the object with the id {0} has moved to larger arrays since this launch was recorded; call "
    "its `reserve` first, or record the launch again"
)
_REBUILT = (
    "the object with the id {0} has been built again since JAX was called with it, or its arrays "
    "may have changed; pass the object itself in place of its id, or build it inside a "
    "`jax_callable`"
)


@functools.cache
def record_type(layout: Any) -> Any:
    """Exported kernels read a record at fixed offsets, so a released layout never changes."""
    fields = {n: uint64 if n in arrays_of(layout) else f.type for n, f in layout._fields_.items()}
    annotations = {"id": uint64, "kind": int32, **fields}
    return struct(type(f"{layout.__name__}Record", (), {"__annotations__": annotations}))


@functools.cache
def arrays_of(layout: Any) -> dict[str, ArrayType]:
    return {name: f.type for name, f in layout._fields_.items() if isinstance(f.type, ArrayType)}


@functools.cache
def shared_arrays(layout: Any) -> list[str]:
    floats = [
        name for name, type in arrays_of(layout).items() if kind_of(type.dtype._numpy_) == "f"
    ]
    return list(getattr(layout, "SHARED", floats))


def array_word(distance: int, length: int) -> int:
    """Names at least `length` elements that start `distance` bytes after their record."""
    return (distance << _LOG_BITS) % 2**64 + (length - 1 if length > 1 else 1).bit_length()


def not_alive(layout: Any) -> str:
    return f"{{0}} is not the id of a live {layout.NAME}; pass its `.id`, and keep it alive"


@intrinsic
def raise_unless(caller: Caller, holds: Any, exception: str, text: str, *values: Any) -> None:
    """Fail the launch with a builtin exception. In `text`, `{0}` stands for the first value."""
    caller.builder.check(holds.value, Failure(exception, text), *[each.value for each in values])


@intrinsic
def resource(caller: Caller, id: Any, layout: Any) -> Any:
    """The struct behind a `uint64` id. Its arrays may be longer than what was stored in them."""
    return Typed(layout, caller.builder.call(_from_table(caller.prelude, layout), [id.value]))


@intrinsic
def _address_of_record(caller: Caller, id: Any) -> Any:
    return scalar(caller.builder.emit(ops.RECORD, (id.value,), (U64,))[0])


@intrinsic
def _record_in(caller: Caller, words: Any, layout: Any) -> Any:
    return storage.load(caller.builder, record_type(layout), Place(words.value, ZERO, (ZERO,)))


@builtin
def _capacity(word: Any) -> Any:
    """The most elements that a record's word for an array allows. A word of zero means no array.

    The word's low bits are the capacity's logarithm, and a shift ignores the others.
    """
    return where(word == 0, 0, int64(min(uint64(1) << word, _LONGEST_ARRAY)))


@intrinsic
def _assembled(caller: Caller, layout: Any, record: Any, array_for: Any, *given: Any) -> Any:
    """A resource as a struct: the record's scalars, and an array for each of its array fields.

    Each array is `array_for(layout, name, record, x)`, where `x` is that array's entry in `given`.
    If there is just one entry, it serves them all.
    """
    fields, arrays, parts = members(record), arrays_of(layout), list[Any]()
    sources = dict(zip(arrays, given if len(given) > 1 else given * len(arrays), strict=True))
    for name in layout._fields_:
        value = fields[name]
        if name in arrays:
            value = caller.call(array_for, (layout, name, record, sources[name]))
        parts += value.parts
    return Typed(layout, parts)


@intrinsic
def _array_at(caller: Caller, layout: Any, name: str, record: Any, record_address: Any) -> Any:
    builder, shift = caller.builder, Const(I64, _LOG_BITS)
    word, type = members(record)[name], arrays_of(layout)[name]
    distance = builder.apply(op.SHR, builder.convert(word.value, I64), shift)
    address = builder.apply(op.ADD, builder.convert(record_address.value, I64), distance)
    length = caller.call(_capacity, (word,)).value
    if field := getattr(layout, "LENGTHS", {}).get(name):
        length = builder.apply(op.MIN, length, builder.convert(members(record)[field].value, I64))
    words = [address, length, Const(I64, type.dtype._size_)]
    source = ops.Source.RESOURCE if name in shared_arrays(layout) else None
    return Typed(type, [storage.array_at(builder, type, words, source)])


@intrinsic
def _array_given(caller: Caller, layout: Any, name: str, record: Any, given: Any) -> Any:
    word, (id, array) = members(record)[name], given
    is_there = caller.call(_fits, (word, scalar(caller.builder.shape(array.value, 0)), id)).value
    absent = Const(array.value.type, 0)
    return Typed(array.type, [caller.builder.select(is_there, array.value, absent)])


@builtin
def _fits(word: Any, length: Any, id: Any) -> Any:
    """Whether the record names an array at all. If so, it must be the one of this length."""
    is_same = (int64(length) <= _capacity(word)) & (_capacity(word) < max(2 * int64(length), 3))
    raise_unless((word == 0) | is_same, "RuntimeError", _OUTGROWN, id)
    return word != 0


@builtin
def _read_table(id: Any, layout: Any, complaint: Any) -> Any:
    address = _address_of_record(id)
    record = _record_in(internal_array(address, 1, RecordWords), layout)
    raise_unless((record.id != id) | (record.kind != -layout.KIND), "RuntimeError", _MOVED, id)
    raise_unless((record.id == id) & (record.kind == layout.KIND), "ValueError", complaint, id)
    return _assembled(layout, record, _array_at, address)


@intrinsic
def _read_arguments(caller: Caller, layout: Any, id: Any, words: Any, *arrays: Any) -> Any:
    record = caller.call(_record_in, (words, layout))
    is_here = caller.builder.apply(op.LT, ZERO, members(record)["kind"].value)
    caller.builder.check(is_here, Failure("RuntimeError", _MOVED), id.value)
    return caller.call(_assembled, (layout, record, _array_given, *[(id, x) for x in arrays]))


def _from_table(prelude: Prelude, layout: Any) -> Function:
    code = lower_call(prelude, _read_table, (unknown(uint64), layout, not_alive(layout)))
    return Function(f"{layout.NAME} in the table", code.body, True, Rule(resource=layout))


def from_arguments(prelude: Prelude, layout: Any) -> Function:
    """Takes the id, an array that holds the record's words, and each of the layout's arrays."""
    types = uint64, ArrayType(RecordWords, 1), *arrays_of(layout).values()
    return lower_call(prelude, _read_arguments, (layout, *map(unknown, types)))


@builtin
def _word_of(id: Any, offset: Any) -> Any:
    return internal_array(_address_of_record(id) + uint64(offset), 1, uint64)[0]


@builtin
def builds_so_far() -> uint64:
    """The table's clock, which each build of any resource advances."""
    return _word_of(uint64(0), CLOCK)


@builtin
def check_not_rebuilt(id: uint64, as_of: uint64) -> None:
    is_stranger = _word_of(id, 0) != id
    raise_unless(is_stranger | (_word_of(id, BUILT_AT) <= as_of), "RuntimeError", _REBUILT, id)
