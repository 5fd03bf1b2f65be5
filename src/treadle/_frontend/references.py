"""Subscripts and attributes, as references that can be read, written or narrowed further.

Nothing is loaded until a reference is read, so `a[i].x` moves one component, not the vector.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from treadle._diagnostics import CompileError, suggest
from treadle._frontend import arrays, hints, indexed, storage, tiles
from treadle._frontend.prelude import Prelude
from treadle._frontend.values import (
    OUTSIDE_ARRAYS,
    Operand,
    Shape,
    Typed,
    constant_of,
    constant_slice,
    default_type,
    describe,
    flatten,
    is_array,
    is_kind,
    is_literal,
    is_scalar,
    is_tile,
    lift,
    machine_type,
    part_types,
    refill,
    scalar,
    unify,
)
from treadle._ir import arithmetic as op
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import Place, Subscript
from treadle._ir.scalars import I32
from treadle._types import (
    ArrayType,
    Composite,
    Matrix,
    Quaternion,
    Transformation,
    Vector,
    is_struct_type,
    matrix,
    quaternion,
    type_name,
    vector,
)
from treadle._types.indexed import is_indexed_type
from treadle._types.tiles import TileType


class Reference:
    type: Any

    def read(self) -> Typed:
        raise NotImplementedError

    def write(self, value: Typed) -> None:
        raise NotImplementedError

    @property
    def is_temporary(self) -> bool:
        """Whether this is a part of a value that no variable or array holds."""
        return False

    def cells(self) -> "list[Cell] | None":
        """The runs of array memory that make this up, in order; None if it is not in memory."""
        return None

    def pick(self, builder: Builder, type: Any, positions: Sequence[int]) -> "Reference":
        """Some of the components, as a value of `type`."""
        return Selection(builder, self, type, positions)

    def field(self, builder: Builder, name: str) -> "Reference":
        types = [field.type for field in self.type._fields_.values()]
        position = list(self.type._fields_).index(name)
        start = sum(len(part_types(type)) for type in types[:position])
        type = types[position]
        return self.pick(builder, type, range(start, start + len(part_types(type))))

    def choose(self, builder: Builder, type: Any, index: Value) -> "Reference":
        """One of the consecutive values of `type` that make this up."""
        if isinstance(index, Const):
            start = index.number * type._length_
            return self.pick(builder, type, range(start, start + type._length_))
        return Choice(builder, self, type, index)


class Variable(Reference):
    def __init__(
        self, get: Callable[[], Typed], set: Callable[[Typed], None] | None, name: str = ""
    ) -> None:
        self.type, self.name = get().type, name
        self._get, self._set = get, set

    def read(self) -> Typed:
        return self._get()

    @property
    def is_temporary(self) -> bool:
        return self._set is None

    def write(self, value: Typed) -> None:
        if self._set is None:
            raise CompileError(
                "this is part of a constant or of a temporary value, and cannot be assigned",
                hint="copy it to a variable first",
            )
        self._set(value)


class Argument(Reference):
    """A place as a call's argument: read at once, since a later argument may change it."""

    def __init__(self, place: Reference) -> None:
        self.type, self.place, self._value = place.type, place, place.read()

    def read(self) -> Typed:
        return self._value

    def write(self, value: Typed) -> None:
        # A draw from a temporary state still gives its number.
        if not (self.place.is_temporary and is_scalar(value)):
            self.place.write(value)


class TupleItem(Reference):
    def __init__(self, value: Typed, name: str) -> None:
        self.type, self._value, self._name = value.type, value, name

    def read(self) -> Typed:
        return self._value

    def write(self, value: Typed) -> None:
        raise CompileError(
            f"`{self._name}` is a tuple, so its items cannot be changed",
            hint="unpack it into variables first",
        )


class Cell(Reference):
    def __init__(self, builder: Builder, type: Any, place: Place) -> None:
        self.builder, self.type, self.place = builder, type, place

    def read(self) -> Typed:
        return storage.load(self.builder, self.type, self.place)

    def write(self, value: Typed) -> None:
        storage.store(self.builder, value, self.place)

    def cells(self) -> "list[Cell]":
        return [self]

    def _moved(self, type: Any, distance: Value | int) -> "Cell":
        return Cell(self.builder, type, storage.moved(self.builder, self.place, distance))

    def field(self, builder: Builder, name: str) -> Reference:
        return self._moved(*self.type._fields_[name])

    def pick(self, builder: Builder, type: Any, positions: Sequence[int]) -> Reference:
        if not positions or list(positions) != list(
            range(positions[0], positions[0] + len(positions))
        ):
            return super().pick(builder, type, positions)
        return self._moved(type, Const(I32, positions[0] * machine_type(type).size))

    def choose(self, builder: Builder, type: Any, index: Value) -> Reference:
        return self._moved(type, builder.apply(op.MUL, index, Const(I32, type._size_)))


class _Part(Reference):
    whole: Reference

    @property
    def is_temporary(self) -> bool:
        return self.whole.is_temporary


class Selection(_Part):
    def __init__(
        self, builder: Builder, whole: Reference, type: Any, positions: Sequence[int]
    ) -> None:
        self.builder, self.whole, self.type, self.positions = builder, whole, type, positions

    def read(self) -> Typed:
        parts = self.whole.read().parts
        return Typed(self.type, [parts[position] for position in self.positions])

    def write(self, value: Typed) -> None:
        # Other threads may be writing the components in between.
        if (cells := self.cells()) is not None:
            for cell, part in zip(cells, value.parts, strict=True):
                cell.write(scalar(part))
            return
        parts = list(self.whole.read().parts)
        for position, part in zip(self.positions, value.parts, strict=True):
            parts[position] = part
        self.whole.write(Typed(self.whole.type, parts))

    def cells(self) -> list[Cell] | None:
        if not isinstance(self.whole, Cell):
            return None
        component = self.type._wp_scalar_type_
        picked = [self.whole.pick(self.builder, component, [k]) for k in self.positions]
        return [cell for cell in picked if isinstance(cell, Cell)]

    def pick(self, builder: Builder, type: Any, positions: Sequence[int]) -> Reference:
        return self.whole.pick(builder, type, [self.positions[k] for k in positions])

    def choose(self, builder: Builder, type: Any, index: Value) -> Reference:
        if isinstance(self.whole, Cell) and not isinstance(index, Const):
            raise CompileError("index the array's element itself here, not a strided slice of it")
        return super().choose(builder, type, index)


class Choice(_Part):
    """A run-time index into a value that is held in registers: a chain of selects."""

    def __init__(self, builder: Builder, whole: Reference, type: Any, index: Value) -> None:
        self.builder, self.whole, self.type, self.index = builder, whole, type, index

    def _is_chosen(self, position: int) -> Value:
        return self.builder.apply(op.EQ, self.index, Const(I32, position // self.type._length_))

    def read(self) -> Typed:
        parts, length = self.whole.read().parts, self.type._length_
        chosen = list(parts[:length])
        for k in range(length, len(parts)):
            chosen[k % length] = self.builder.select(
                self._is_chosen(k), parts[k], chosen[k % length]
            )
        return Typed(self.type, chosen)

    def write(self, value: Typed) -> None:
        parts = [
            self.builder.select(self._is_chosen(k), value.parts[k % len(value.parts)], old)
            for k, old in enumerate(self.whole.read().parts)
        ]
        self.whole.write(Typed(self.whole.type, parts))


def read(operand: Operand) -> Operand:
    return operand.read() if isinstance(operand, Reference) else operand


def _referenced(operand: Operand) -> Reference:
    return operand if isinstance(operand, Reference) else Variable(lambda: operand, None)


def _type_of(operand: Operand) -> Any:
    return operand.type if isinstance(operand, Reference | Typed) else None


def element(builder: Builder, array: Typed, indices: Sequence[Operand], name: str) -> Operand:
    """A cell of an array, or a view of it."""
    if indexed.is_indexed(array):
        if len(indices) < array.type.ndim:
            return indexed.view(builder, array, indices, name)
        array, indices = indexed.in_source(builder, array, indices, name)
    if len(indices) < array.type.ndim or any(isinstance(index, slice) for index in indices):
        return arrays.view(builder, array, indices, name)
    place = Place(array.value, ZERO, arrays.positions(builder, array, indices, name))
    return Cell(builder, array.type.dtype, place)


def nth(builder: Builder, array: Typed, count: Value, name: str) -> Operand:
    """The element or row that has `count` others before it."""
    dtype, shape = array.type.dtype, arrays.extents(builder, array)
    position = [builder.index(count, shape, Subscript(0, name, counts=True))]
    if len(shape) == 1:
        return Cell(builder, dtype, Place(array.value, ZERO, position))
    return Typed(ArrayType(dtype, len(shape) - 1), [builder.view(array.value, position)])


def subscript(builder: Builder, base: Operand, indices: Sequence[Operand], name: str) -> Operand:
    type = _type_of(base)
    if isinstance(type, TileType):
        ndim = len(type.shape)
        found = tiles.subscript(tiles.Tile(builder, read(base)), indices[:ndim], name)
        if isinstance(found, tiles.Tile):
            if len(indices) > ndim:
                raise CompileError(f"`{name}` is {type}, which takes {ndim} indices with a slice")
            return found.operand
        cell = Cell(builder, type.dtype, found)
        return subscript(builder, cell, indices[ndim:], name) if len(indices) > ndim else cell
    has_axes = isinstance(type, ArrayType) or is_indexed_type(type)
    rank = type.ndim if has_axes else len(getattr(type, "_shape_", ()))
    if rank and len(indices) > rank:
        raise CompileError(
            f"`{name}` is {type_name(type)}, which takes {rank} "
            f"{'index' if rank == 1 else 'indices'}, not {len(indices)}"
        )
    if has_axes:
        return element(builder, read(base), indices, name)
    if is_kind(type, Composite):
        return _components(builder, _referenced(base), indices, name)
    if type is not None or is_literal(base):
        raise CompileError(f"`{name}` is {describe(read(base))}, which cannot be indexed")
    if isinstance(base, tuple) and len(indices) == 1:
        item = _item(builder, base, indices[0], name)
        is_plain = isinstance(item, Typed) and not (is_tile(item) or is_array(item))
        return TupleItem(item, name) if is_plain else item
    return _static_item(base, indices, name)


def _static_slice(index: slice, name: str) -> slice:
    if (constant := constant_slice(index)) is None:
        raise CompileError(f"a slice of `{name}` needs constant integer bounds, and a step not 0")
    return constant


def _position(builder: Builder, index: Operand, shape: Sequence[int], at: Subscript) -> Value:
    extent = shape[at.axis]
    # Only a literal is sure to be a mistake: an unrolled loop's counter may sit behind a test.
    if isinstance(index, int) and not -extent <= index < extent:
        raise CompileError(f"index {index} is out of range for `{at.name}`, of size {extent}")
    return builder.index(arrays.integer_index(builder, index), [Const(I32, n) for n in shape], at)


class _Axis(NamedTuple):
    """What one index does to an axis: keeps a range of it, or takes one position."""

    kept: range | None
    position: Value | None


def _components(
    builder: Builder, whole: Reference, indices: Sequence[Operand], name: str
) -> Reference:
    shape, component = whole.type._shape_, whole.type._wp_scalar_type_
    axes = []
    for axis, extent in enumerate(shape):
        index = indices[axis] if axis < len(indices) else slice(None)
        if not isinstance(index, slice):
            axes.append(_Axis(None, _position(builder, index, shape, Subscript(axis, name))))
        else:
            axes.append(_Axis(range(extent)[_static_slice(index, name)], None))
    last = axes[-1]
    if len(axes) == 2 and (row := axes[0].position):
        whole = whole.choose(builder, vector(shape[1], component), row)
    elif len(axes) == 2 and (rows := axes[0].kept) is not None:
        if last.kept is not None:
            positions = [r * shape[1] + c for r in rows for c in last.kept]
            return whole.pick(builder, matrix((len(rows), len(last.kept)), component), positions)
        by_column = [r * shape[1] + c for c in range(shape[1]) for r in rows]
        whole = whole.pick(builder, matrix((shape[1], len(rows)), component), by_column)
        return whole.choose(builder, vector(len(rows), component), last.position or ZERO)
    if last.position:
        return whole.choose(builder, component, last.position)
    return whole.pick(builder, vector(len(last.kept or ()), component), last.kept or ())


def _item(builder: Builder, items: tuple[Operand, ...], index: Operand, name: str) -> Operand:
    if isinstance(index, slice):
        return items[_static_slice(index, name)]
    if isinstance(items, Shape) and (constant_of(index) or 0) >= 0:
        items = (*items, *[scalar(ZERO)] * (4 - len(items)))
    position = _position(builder, index, [len(items)], Subscript(0, name))
    if isinstance(position, Const):
        return items[position.number]
    chosen = items[0] if items else None
    for k, item in enumerate(items):
        pair = unify(item, chosen)
        if pair is None:
            raise CompileError(
                f"the items of `{name}` differ in type, so the index must be constant"
            )
        is_chosen = builder.apply(op.EQ, position, Const(I32, k))
        parts = zip(*map(flatten, pair), strict=True)
        chosen = refill(pair[0], (builder.select(is_chosen, *each) for each in parts))
    return chosen


def _static_item(base: Operand, indices: Sequence[Operand], name: str) -> Operand:
    if any(is_one(base) for is_one in OUTSIDE_ARRAYS.values()):
        raise CompileError(f"`{name}` is an array from outside the kernel")
    keys = [constant_of(index) if isinstance(index, Typed) else index for index in indices]
    if any(key is None for key in keys):
        raise CompileError(f"`{name}` is {describe(base)}, so its index must be constant")
    try:
        return lift(base[keys[0] if len(keys) == 1 else tuple(keys)])
    except (LookupError, TypeError, ValueError) as error:
        raise CompileError(f"cannot index `{name}`: {error!r}") from None


def _members(type: Any) -> dict[str, tuple[Any, range]]:
    component = type._wp_scalar_type_
    if type._family_ is Transformation:
        return {"p": (vector(3, component), range(3)), "q": (quaternion(component), range(3, 7))}
    if type._family_ in (Vector, Quaternion):
        return {"xyzw"[k]: (component, range(k, k + 1)) for k in range(min(type._length_, 4))}
    assert type._family_ is Matrix
    return {}


def attribute(builder: Builder, base: Operand, name: str, prelude: Prelude) -> Operand:
    type = _type_of(base)
    known: dict[str, Any] = {}
    if isinstance(type, ArrayType):
        return arrays.attribute(builder, read(base), name, prelude)
    if is_indexed_type(type):
        return indexed.attribute(builder, read(base), name)
    if isinstance(type, TileType):
        known = {
            "dtype": type.dtype,
            "shape": type.shape,
            "size": type.size,
            "ndim": len(type.shape),
        }
    elif is_struct_type(type):
        if name in type._fields_:
            return _referenced(base).field(builder, name)
        known = dict(type._fields_)
    elif is_kind(type, Composite):
        members = _members(type)
        if name in members:
            return _referenced(base).pick(builder, *members[name])
        known = {**members, "dtype": type._wp_scalar_type_}
    elif is_scalar(read(base)) and name == "dtype":
        return default_type(read(base))
    elif type is None and not is_literal(base):
        try:
            return lift(getattr(base, name))
        except AttributeError as error:
            is_treadle = getattr(base, "__name__", "") == "treadle"
            hint = hints.counterpart(name, prelude) if is_treadle else None
            raise CompileError(str(error), hint=hint or suggest(name, dir(base))) from None
    if name not in known:
        owner = type_name(type) if type else describe(base)
        of_tile = isinstance(type, TileType)
        hint = None if is_struct_type(type) else hints.counterpart(name, prelude, of_tile)
        raise CompileError(f"{owner} has no attribute `{name}`", hint=hint or suggest(name, known))
    return known[name]
