"""The operations that are not arithmetic: control, arrays and checks.

Each comment gives `results = op(operands) {attr}`. A *place* is the operands
`array, offset, *indices`: the cell at those indices, `offset` bytes into it. The indices are
already in range, as they come from `index`. An access moves one or more consecutive scalars of
one type, so that a `vec3` stays whole.
"""

import enum
from collections.abc import Collection, Sequence
from typing import NamedTuple

from treadle._ir.nodes import Const, Effect, Instr, Op, Value
from treadle._ir.scalars import I32, Scalar

# value = select(condition, a, b), for arrays too
SELECT = Op("select", Effect.PURE)

# condition = usually(condition): itself, and a bet that it holds away from a launch's edges
USUALLY = Op("usually", Effect.PURE)

# *values = if(condition), with two regions
IF = Op("if", Effect.PURE)

# *last = loop(count, enter, *first), with the region `(trip, *carried) -> (again, *next)`.
# Runs while trip < count, compared as unsigned, and `enter`, then `again`, is true.
LOOP = Op("loop", Effect.PURE)

# *values = call(*arguments) {Function}
CALL = Op("call", Effect.PURE)

# coordinate = tid() {axis}, zero past the launch's last axis. In kernels only.
TID = Op("tid", Effect.PURE)

# extent = extent() {axis}: the launch's. In kernels only.
EXTENT = Op("extent", Effect.PURE)

# condition = on_cpu(): false on a GPU. It may steer a refusal, but no result.
ON_CPU = Op("on_cpu", Effect.PURE)

# *tangents = pull_back(*arguments, *their tangents) {Function}: a linear map of which only the
# transpose is known, from a rule's `adjoint`. It cannot be run.
PULLBACK = Op("pull_back", Effect.WRITES)

# extent = shape(array) {axis}
SHAPE = Op("shape", Effect.PURE)

# array = view(array, *indices): the leading axes fixed
VIEW = Op("view", Effect.PURE)

# array = slice(array, *(start, step, count) for each axis) {the axes that are kept}. In range.
SLICE = Op("slice", Effect.PURE)

# array = window(array, start, *shape, *steps): any view of a dense array with one axis, perhaps of
# larger elements. `start` and `steps` count that array's elements. In range.
WINDOW = Op("window", Effect.PURE)

# array = allocate() {shape}: zeros, for this thread alone, until the same instruction runs again
ALLOCATE = Op("allocate", Effect.WRITES)

# array = wrap(address, *shape, *strides) {Source}: memory that is known only by its address
WRAP = Op("wrap", Effect.PURE)

# address, *strides = unwrap(array)
UNWRAP = Op("unwrap", Effect.PURE)

# address = record(id): the entry of the handle table that would belong to this id
RECORD = Op("record", Effect.PURE)

# least = lane_min(i32): the least value among the threads that happen to run together, which may be
# this one alone. It may steer the order of their work, but no result. Not pure, so it never moves.
LANE_MIN = Op("lane_min", Effect.READS)

# index = prefetch(array, index): a hint that this element of an array with one axis may be loaded
# soon. The index need not be in range. It is handed back so that the hint dies with its last use.
PREFETCH = Op("prefetch", Effect.READS)

# *results = device(*operands) {name}: one of a GPU's own, such as a shuffle, or one of those in
# `blocks.py`. It has no meaning for threads that run one after another, so only a GPU runs it.
DEVICE = Op("device", Effect.WRITES)

# other = watch(place, access, changes) {bytes, shift}: tells the race checker of an access, and
# gives the one that it races with, as in native/core/races.h. For scalar code that runs in order.
WATCH = Op("watch", Effect.WRITES)

# defer(*u32): leaves a record for a later kernel, as in `_passes/tails.py`. On the CPU only.
DEFER = Op("defer", Effect.WRITES)

# mark(*values) {Any}: a statement begins. Only for the interpreter, under a debugger.
MARK = Op("mark", Effect.WRITES)

# opaque(array) {name}: does nothing, but refuses by that name a derivative of the array
OPAQUE = Op("opaque", Effect.RAISES)

# print(*values) {text}, in which `{0}` or `{0:%5.2f}` stands for a value
PRINT = Op("print", Effect.WRITES)

# position = index(i, *shape) {Subscript}: wraps a negative `i` once, and raises if out of range.
# Along a field's dimension nothing wraps, and two more operands serve only the message: the
# coordinate as the source has it, and the end of its range.
INDEX = Op("index", Effect.RAISES)

# check(condition, *values) {Failure}: raises unless the condition holds
CHECK = Op("check", Effect.RAISES)

# *values = load(place)
LOAD = Op("load", Effect.READS)

# store(place, *values)
STORE = Op("store", Effect.WRITES)

# accumulate(place, *values) {Update}: an atomic whose result nothing uses
ACCUMULATE = Op("accumulate", Effect.WRITES)

# *old = fetch(place, *values) {Update}. CAS takes the expected value, then the new one.
FETCH = Op("fetch", Effect.WRITES)

OF_THE_LAUNCH = frozenset((TID, EXTENT))
ATOMICS = frozenset((ACCUMULATE, FETCH))
ACCESSES = frozenset((LOAD, STORE, *ATOMICS))

# The shape of a local array that grows as it is used. Only accesses may take it as an operand.
UNBOUNDED = (2**31 - 1,)

NO_TRIP_LIMIT = 2**64 - 1
_NO_OFFSET = Const(I32, 0)


class Shared(tuple[int, ...]):
    """The shape of a local array that the threads of a block share. It starts undefined."""

    def __repr__(self) -> str:
        return f"shared {tuple(self)}"


class Elastic(tuple[int, ...]):
    """The shape of a local array of one axis that may be made longer, as only `shape` will tell.

    Each of its elements is stored before it is loaded.
    """

    def __repr__(self) -> str:
        return f"elastic {tuple(self)}"


class Uncleared(tuple[int, ...]):
    """The shape of a local array that starts undefined."""

    def __repr__(self) -> str:
        return f"uncleared {tuple(self)}"


class Source(enum.Enum):
    """Where the address of a `wrap` comes from. None is Treadle's own memory, such as a grid's."""

    HELD = "held"  # An array that an element of another array holds.
    INTEGER = "integer"
    HOLDER = "holder"  # An integer too, but the elements hold arrays.
    RESOURCE = "resource"  # An array that a resource shares with its user, as a mesh does points.

    def __repr__(self) -> str:
        return self.value


class Update(enum.Enum):
    ADD = "add"
    MIN = "min"
    MAX = "max"
    AND = "and"
    OR = "or"
    XOR = "xor"
    EXCHANGE = "exchange"
    CAS = "cas"

    def __repr__(self) -> str:
        return self.value


class Axis(NamedTuple):
    """An axis of a field: its dimension's name, and the coordinate of its first element."""

    dimension: str
    start: int


class Subscript(NamedTuple):
    """One that `counts` is a position even in a field, as in a `for` loop over its elements."""

    axis: int
    name: str
    counts: bool = False
    along: Axis | None = None
    from_zero: bool = False  # What computed it takes the array to start at zero.

    def __repr__(self) -> str:
        unusual = ", counts" if self.counts else ""
        unusual += f", along={self.along}" if self.along else ""
        unusual += ", from zero" if self.from_zero else ""
        return f"Subscript(axis={self.axis}, name={self.name!r}{unusual})"


class Failure(NamedTuple):
    """`exception` names a Python class; `{0}`, `{1}` in `text` stand for the check's values."""

    exception: str
    text: str


class Place(NamedTuple):
    array: Value
    offset: Value
    indices: Sequence[Value]

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.array, self.offset, *self.indices)


def place_of(access: Instr) -> Place:
    array, offset, *rest = access.args
    return Place(array, offset, rest[: array.type.ndim])


def values_of(access: Instr) -> Sequence[Value]:
    """What an access writes."""
    return access.args[2 + access.args[0].type.ndim :]


def place_length(access: Instr) -> int:
    """How many of an access's operands are its place. The values that it writes follow them."""
    ndim: int = access.args[0].type.ndim
    return 2 + ndim


def moved_type(access: Instr) -> Scalar:
    type: Scalar = (access.results or access.args)[-1].type
    return type


def moved_count(access: Instr) -> int:
    """How many consecutive scalars an access reads or writes."""
    return len(access.results) or len(values_of(access))


def writes_whole_element(access: Instr) -> bool:
    array, offset = access.args[:2]
    size = len(values_of(access)) * moved_type(access).size
    return offset == _NO_OFFSET and size == array.type.element_size


def own_ops(instr: Instr) -> Collection[Op]:
    """The instruction's operation, or for a call all those of its callee. Regions don't count."""
    return instr.attr.ops if instr.op is CALL else (instr.op,)


def escaped(text: str) -> str:
    """Text that stands for itself in a failure or a print."""
    return text.replace("{", "{{").replace("}", "}}")


def subscript_failure(index: Instr) -> Failure:
    """What `index` raises; the values are its operands."""
    subscript, ndim = index.attr, len(index.args) - 1
    name = escaped(subscript.name)
    if along := subscript.along:
        dimension, (coordinate, stop) = escaped(along.dimension), (ndim - 1, ndim)
        text = f"{dimension} = {{{coordinate}}} is outside `{name}`, whose {dimension} has"
        return Failure("IndexError", f"{text} the range [{along.start}, {{{stop}}})")
    extents = ", ".join(f"{{{axis + 1}}}" for axis in range(ndim)) + ("," if ndim == 1 else "")
    axis = f"axis {subscript.axis} of " if ndim > 1 else ""
    text = f"index {{0}} is out of bounds for {axis}`{name}` with shape ({extents})"
    return Failure("IndexError", text)
