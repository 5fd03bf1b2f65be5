"""The field: an array and its domain."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from treadle._fields import indexing, labelling, layout, masks, pytrees, tables
from treadle._fields.domains import Dimension, Domain, DomainLike, Shift, domain, with_ticks
from treadle._fields.expressions import Expression
from treadle._fields.lazy import Lazy
from treadle._fields.masks import Masks
from treadle._types.composites import Composite
from treadle._types.jax_values import is_jax_array
from treadle._types.scalars import ScalarValue

# What stands in for a missing neighbour: a point where the function and its derivative are finite.
_STAND_INS = {"arcsin": 0, "arccos": 0, "arctanh": 0, "arccosh": 2}
# These are harmless anywhere, so their operands need none.
_HARMLESS = frozenset(("add", "subtract", "negative", "where"))
_NUMBERS = bool | int | float | complex
_POINT = Domain()
_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or".split()
_BINARY_OPERATORS = [*"lt le eq ne gt ge".split(), *_ARITHMETIC, *[f"r{x}" for x in _ARITHMETIC]]


class Field(NDArrayOperatorsMixin):
    """A NumPy or JAX array whose axes have names and absolute coordinates. See `as_field`."""

    domain: Domain
    ndarray: Any
    # The shape of the trailing axes, which have no labels.
    _components: tuple[int, ...]
    _mask: Any = None
    _mask_keys: tuple[Dimension | None, ...] = ()
    _is_labelled_: ClassVar[bool] = True  # For structs, which cannot import this.
    _static: ClassVar[tuple[str, ...]] = ("domain", "_components", "_mask_keys")

    def __init__(self, *arguments: Any, **named: Any) -> None:
        raise TypeError("Make a field with `as_field`, `as_connectivity`, `zeros` or `full`.")

    def __init_subclass__(cls) -> None:
        pytrees.register(cls)

    def __class_getitem__(cls, parameters: Any) -> type[Self]:
        """Annotations may name the dimensions and the type. Nothing checks them."""
        return cls

    @classmethod
    def _over(cls, domain: Domain, array: Any, components: tuple[int, ...] = ()) -> Self:
        field = object.__new__(cls)
        field.domain, field.ndarray, field._components = domain, array, components
        return field

    def _like(self, domain: Domain, array: Any, present: Masks) -> Self:
        """A field of the same class and components. The array and masks are broadcast to fit."""
        shape, xp = layout.stored_shape(domain), layout.namespace(array, *present.values())
        field = copy.copy(self)
        field.domain, field.ndarray = domain, layout.spread(array, shape + self._components)
        field._mask_keys, field._mask = masks.packed(present, shape, xp) if present else ((), None)
        return field

    def _labelled(self) -> Any:
        """The array to compute with. Every labelled operation starts here."""
        array = self._held()
        return np.asarray(array) if _treadle_dtype(array) else array

    def _held(self) -> Any:
        """The array, once it is seen to fit the domain. It may be one of Treadle's."""
        shape, array = layout.stored_shape(self.domain), self.ndarray
        found = None if isinstance(array, Field) else getattr(array, "shape", None)
        if found is not None and (element := _treadle_dtype(array)):
            found = (*found, *element._shape_)
        if found != shape + self._components:
            raise labelling.misfit(self.domain, shape + self._components, self._leaf(), "array")
        if layers := len(self._mask_keys):
            if layers > 1:
                shape += (layers,)
            if getattr(self._mask, "shape", None) != shape:
                raise labelling.misfit(self.domain, shape, self._mask, "mask")
            if self._mask.dtype != bool:
                raise TypeError(
                    f"This field's mask of missing neighbours has become {self._mask.dtype}, as "
                    "under `tree_map`. Compute with the field itself, or reduce it first."
                )
        return array

    def _leaf(self) -> Any:
        """A Jacobian of a field with respect to a field is one inside the other."""
        return self.ndarray._leaf() if isinstance(self.ndarray, Field) else self.ndarray

    def _masks(self, target: Domain | None = None) -> Masks:
        target = self.domain if target is None else target
        own = masks.unpacked(self._mask_keys, self._mask)
        return {key: layout.aligned(mask, self.domain, target) for key, mask in own.items()}

    def _aligned(self, target: Domain, components: tuple[int, ...]) -> Any:
        """The array, ready to broadcast against one on `target` with these components."""
        if self._components not in ((), components):
            raise ValueError(
                f"Elements of shape {self._components} do not go with elements of shape "
                f"{components}. Pick from them with `component()`."
            )
        array = layout.aligned(self._labelled(), self.domain, target)
        return array if self._components else layout.widened(array, components)

    def _on(self, target: Domain) -> Self:
        layout.check_covers(self.domain, target)
        target = Domain(dims=with_ticks(target.dims, self.domain.dims), ranges=target.ranges)
        return self._like(target, self._aligned(target, self._components), self._masks(target))

    def _gather(self, source: Field) -> Field:
        raise TypeError("Only a table gathers from a field. Make one with `as_connectivity`.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The domain's shape, without components."""
        self._held()
        return self.domain.shape

    @property
    def dtype(self) -> Any:
        leaf = self._leaf()
        return element._numpy_ if (element := _treadle_dtype(leaf)) else leaf.dtype

    @property
    def at(self) -> Update:
        """`f.at[key].set(value)` and `.add(value)` give an updated copy."""
        return Update(self, ...)

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """The values, with zero for a missing neighbour."""
        array = self._held()
        return np.asarray(array.numpy() if _treadle_dtype(array) else array)

    def as_scalar(self) -> Any:
        """The element of a field that has no dimension left."""
        array = self._labelled()
        if self.domain.ndim:
            raise ValueError(
                f"A field on {self.domain} is not one value. Index it, choose with `where`, or "
                "reduce its `.ndarray`."
            )
        if layout.is_concrete(self._mask) and not np.asarray(self._mask).all():
            raise ValueError("This neighbour is missing. Give it a value with `filled()`.")
        return array[()]

    def filled(self, value: Any) -> Field:
        """A field without missing neighbours, which has the number `value` in their place."""
        fill = operand(value)._aligned(_POINT, self._components) if _has_own_type(value) else value
        array = masks.filled(self._labelled(), self._masks(), self._components, fill)
        return self._like(self.domain, array, {})

    def component(self, *index: int) -> Field:
        """One component of each vector, or one row or entry of each matrix."""
        array, sizes = self._labelled(), self._components
        if len(index) > len(sizes) or any(
            not -n <= i < n for i, n in zip(index, sizes, strict=False)
        ):
            raise IndexError(f"Elements of shape {sizes} have no component {index}.")
        array = array[(slice(None),) * self.domain.ndim + index]
        return build(self.domain, array, sizes[len(index) :], self._masks())

    def label_axes(
        self, new: Dimension | Sequence[Dimension] | DomainLike, axis: int | None = None
    ) -> Self:
        """Names the adjacent axes that `vmap`, `scan` or a Jacobian has added.

        `axis` is where they start in the array, or -1 if they are last. It may be left out where
        the shapes leave no doubt. Dimensions count from 0, or as the input of a Jacobian did.
        """
        named: Any = [new] if isinstance(new, Dimension) else new
        array, own, inner = self._leaf(), list(self.domain), self.ndarray
        if isinstance(inner, Field) and axis is None:
            axis = -1
        expected = layout.stored_shape(self.domain) + self._components
        axis = labelling.new_axis(array.shape, expected, len(named), axis)
        if is_dimensions(named):
            extents = array.shape[axis : axis + len(named)]
            if isinstance(inner, Field) and inner.domain.shape == extents[: inner.domain.ndim]:
                extents = inner.domain.ranges + extents[inner.domain.ndim :]
            named = Domain(dims=named, ranges=extents)
        added, place = domain(named), min(axis, len(own))
        if place < axis:  # Components stay last.
            old, moved = (tuple(range(start, start + added.ndim)) for start in (axis, place))
            array = layout.namespace(array).moveaxis(array, old, moved)
        field = copy.copy(self)
        field.domain, field.ndarray = Domain(*own[:place], *added, *own[place:]), array
        field._labelled()
        return field

    def __call__(self, *steps: Shift | Field) -> Field:
        """Shifts, as in `f(I + 1)`, and gathers through tables, from left to right."""
        field = self
        for step in steps:
            field._held()
            if isinstance(step, Field):
                field = step._gather(field)
            elif isinstance(step, Shift):
                dim, extent = field.domain[step.dim]
                field = copy.copy(field)
                field.domain = field.domain._replacing(dim, (dim, extent - step.offset))
            else:
                raise TypeError(f"Call a field with a shift, `I + 1`, or a table, not {step!r}.")
        return field

    premap = __call__

    def __getitem__(self, key: Any) -> Self:
        region, dropped = indexing.select(self.domain, key)
        if _treadle_dtype(self._held()) and not dropped and self.ndarray.ndim >= region.ndim:
            view = copy.copy(self)
            view.domain, view.ndarray = region, self.ndarray[layout.window(self.domain, region)]
            return view
        array = self._labelled()
        cuts = zip(self.domain.dims, layout.window(self.domain, region), strict=True)
        where = (*((cut.start or 0) if dim in dropped else cut for dim, cut in cuts), ...)
        kept = Domain(*(axis for axis in region if axis.dim not in dropped))
        return self._like(kept, array[where], {k: m[where] for k, m in self._masks().items()})

    restrict = __getitem__

    def __setitem__(self, key: Any, value: Any) -> None:
        where, values, present = self.at[key]._prepare(value)
        if present or not isinstance(self._labelled(), np.ndarray):
            raise TypeError(
                "Only a NumPy field without missing neighbours can be written in place. Use "
                "`f = f.at[key].set(value)`."
            )
        np.copyto(self._labelled()[(*where, ...)], values)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's element-wise functions keep the labels, and the operators come this way too."""
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            self.__array__()
        if not all(map(_is_known, inputs)):
            return NotImplemented
        name = ufunc.__name__
        is_foreign = getattr(np, name, None) is not ufunc  # JAX has no namesake of SciPy's.
        return elementwise(name, *inputs, function=ufunc if is_foreign else None)

    def _rebind(self, other: Any) -> Any:
        """`f += g` may change the domain, so it makes a new field."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _rebind

    def __array__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(
            f"This would drop the labels of a field on {self.domain}. Use the functions of "
            "`treadle.fields`, or take the bare array with `.ndarray` or `.asnumpy()`."
        )

    __array_function__ = __iter__ = __array__

    def __bool__(self) -> bool:
        is_lazy = isinstance(self.ndarray, Expression) and not self._components
        return bool(self._labelled() if is_lazy else self.as_scalar())

    def __int__(self) -> int:
        return int(self.as_scalar())

    def __float__(self) -> float:
        return float(self.as_scalar())

    def __repr__(self) -> str:
        head, is_readable = self._heading()
        return f"{head}\n{self._block(())}" if is_readable else head

    def _repr_html_(self) -> str:
        head, is_readable = self._heading()
        if not is_readable or 0 in (shape := layout.stored_shape(self.domain)):
            return tables.as_html(head, None)
        pairs = zip(shape, self.domain, strict=True)
        axes = [tables.Axis(n, each.dim.value, each.unit_range.start) for n, each in pairs]
        return tables.as_html(head, tables.corners(axes, self._block))

    def _heading(self) -> tuple[str, bool]:
        """And whether its values can be read now."""
        facts = [str(self.domain), *self._facts()]
        try:
            array = self._held()
        except (TypeError, ValueError):
            leaf = self._leaf()
            held = f"shape {leaf.shape}" if hasattr(leaf, "shape") else repr(leaf)
            return f"{type(self).__name__}({', '.join(facts)}, does not fit: holds {held})", False
        facts.append(f"{_kind(array)} {self.dtype}")
        head = f"{type(self).__name__}({', '.join(facts)})"
        return head, all(map(layout.is_concrete, [array, *self._masks().values()]))

    def _block(self, key: tuple[slice, ...]) -> Any:
        """Some of its values, by position, with missing neighbours masked."""
        array = self._held()
        values = np.asarray(array[key] if key else array)
        if not self._mask_keys:
            return values
        missing = ~layout.widened(np.asarray(masks.presence(self._masks())), self._components)
        return np.ma.array(values, mask=np.broadcast_to(missing, array.shape)[key])

    def _facts(self) -> list[str]:
        return [f"components={self._components}"] if self._components else []


pytrees.register(Field)


@dataclasses.dataclass(frozen=True, eq=False)
class Update:
    """A part of a field to change. The value must cover it, and what is missing stays missing."""

    _field: Field
    _key: Any

    def __getitem__(self, key: Any) -> Update:
        return Update(self._field, key)

    def set(self, value: Any) -> Field:
        return self._apply("set", value)

    def add(self, value: Any) -> Field:
        return self._apply("add", value)

    def _apply(self, method: str, value: Any) -> Field:
        field, (where, values, present) = self._field, self._prepare(value)
        array = layout.updated(field._labelled(), where, method, values)
        return field._like(
            field.domain, masks.filled(array, present, field._components, 0), present
        )

    def _prepare(self, value: Any) -> tuple[tuple[slice, ...], Any, Masks]:
        field, own = self._field, self._field.domain
        field._labelled()
        if not own.is_finite():
            raise ValueError(f"A field on {own} is unbounded. Index it with a finite domain first.")
        region, _ = indexing.select(own, self._key)
        where = layout.window(own, region)
        if not _has_own_type(value):
            return where, value, field._masks()
        value = operand(value)
        layout.check_covers(value.domain, region)
        values = value._aligned(region, field._components)
        added = {
            key: layout.updated(np.ones(own.shape, bool), where, "set", mask)
            for key, mask in value._masks(region).items()
        }
        return where, values, masks.merged([field._masks(), added])


def _kind(array: Any) -> str:
    if isinstance(array, Expression) or _treadle_dtype(array):
        return "not yet computed" if isinstance(array, Expression) else "Treadle"
    return "NumPy" if isinstance(array, np.ndarray) else "JAX"


def _treadle_dtype(array: Any) -> Any:
    """None unless it is one of Treadle's arrays, which a field holds while work is recorded."""
    dtype = getattr(array, "dtype", None)
    return dtype if hasattr(dtype, "_numpy_") else None


def _is_known(value: Any) -> bool:
    """An array without labels is too, as it gets an error that says what to do."""
    known = Field | Composite | ScalarValue | Expression | np.ndarray | np.generic | _NUMBERS
    return isinstance(value, known) or is_jax_array(value)


def _giving_way(operator: Callable[[Field, Any], Any]) -> Callable[[Field, Any], Any]:
    """To an operand of another kind, whose own operator Python then tries."""
    return lambda field, other: operator(field, other) if _is_known(other) else NotImplemented


for _name in _BINARY_OPERATORS:
    setattr(Field, f"__{_name}__", _giving_way(getattr(NDArrayOperatorsMixin, f"__{_name}__")))


def is_dimensions(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(dim, Dimension) for dim in value)


def build(domain: Domain, array: Any, components: tuple[int, ...], present: Masks) -> Field:
    return Field._over(domain, array, components)._like(domain, array, present)


def _has_own_type(value: Any) -> bool:
    """Python's numbers are passed on as they are, so that they take the type of what they meet."""
    return not isinstance(value, _NUMBERS)


def operand(value: Any) -> Field:
    """A field, or one value as a field of no dimensions."""
    if isinstance(value, Field):
        value._held()
        return value
    if isinstance(value, Composite | ScalarValue | np.generic | _NUMBERS):
        array = np.asarray(value)
        return Field._over(_POINT, array, array.shape)
    if not isinstance(value, np.ndarray | Expression) and not is_jax_array(value):
        raise TypeError(f"Fields go with fields, numbers and vectors, not {type(value).__name__}.")
    if value.ndim:
        raise TypeError(
            f"An array of shape {value.shape} has no labels to align with a field's. Give it some "
            "with `as_field`."
        )
    return Field._over(_POINT, value)


def elementwise(name: str, *values: Any, function: Callable[..., Any] | None = None) -> Any:
    """`function`, or else NumPy's or JAX's function `name`, on the intersection of the domains."""
    if not any(isinstance(value, Field) for value in values):
        return (function or getattr(layout.namespace(*values), name))(*values)
    fields = {place: operand(value) for place, value in enumerate(values) if _has_own_type(value)}
    common = layout.intersection([field.domain for field in fields.values()])
    components = max((field._components for field in fields.values()), key=len)
    present = masks.merged(field._masks(common) for field in fields.values())
    arrays = list(values)
    for place, field in fields.items():
        arrays[place] = field._aligned(common, components)
        if name not in _HARMLESS:
            arrays[place] = masks.filled(
                arrays[place], present, components, _STAND_INS.get(name, 1)
            )
    xp = layout.namespace(*arrays)
    if function and isinstance(xp, Lazy) and name != "astype":
        function = functools.partial(xp.applied, function)
    result = (function or getattr(xp, name))(*arrays)
    return build(common, masks.filled(result, present, components, 0), components, present)
