"""`JetSpace` and `JetSpace2`: the jet types for some inputs, and the functions that make jets."""

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.calls import Caller
from treadle._frontend.function import Intrinsic
from treadle._frontend.values import Operand, Typed, coerce, machine_type, zero
from treadle._ir.nodes import Const, Value
from treadle._library.jets import helpers
from treadle._library.jets.types import Component, JetTypes, plain_types
from treadle._types import FLOAT_TYPES, canonical_type, float32, type_name
from treadle._types.struct_classes import pickle_as_call

__all__ = ["JetSpace", "JetSpace2"]

# By order. The largest field must fit in a matrix, and code grows with the number of derivatives.
_WIDEST = {1: 256, 2: 32}

_HELPERS = ("make_vec2", "make_vec3", "make_quat", "perp", "cross2", "exp_map")
_MATRIX_HELPERS = ("make_mat22", "make_mat32", "make_mat33")


def JetSpace(slots: Any, dtype: Any = None, *, width: int | None = None) -> Any:
    """Types and functions for first derivatives by some inputs, in one forward pass.

    Args:
        slots: The inputs: a number of scalars, a type, or a sequence of types. Each is a float, a
            vector of two or three, a quaternion, or a matrix of two or three rows and columns.
        dtype: The precision, if `slots` does not give it. The default is float32.
        width: How many directions a jet carries. The default is one for each scalar of the inputs,
            which `seed` needs. Otherwise use `directional`.
    """
    return _space(1, *_understood(1, slots, dtype, width))


def JetSpace2(slots: Any, dtype: Any = None) -> Any:
    """As `JetSpace`, but a scalar jet also has the Hessian, `hess`, and there are no matrices."""
    return _space(2, *_understood(2, slots, dtype, None))


def _checked_width(order: int, width: int) -> int:
    if not 0 < (width := operator.index(width)) <= _WIDEST[order]:
        raise ValueError(
            f"the width of these jets must be positive and at most {_WIDEST[order]}, not {width}; "
            "for more inputs, use a tape or JAX"
        )
    return width


def _understood(order: int, slots: Any, dtype: Any, width: Any) -> tuple[tuple[Any, ...], int]:
    if hasattr(type(slots), "__index__") and not isinstance(slots, bool):
        slots = [float] * _checked_width(order, slots)
    slots = list(slots) if isinstance(slots, tuple | list) else [slots]
    if not slots:
        raise ValueError("a jet space needs at least one slot")
    if dtype is not None and (dtype is float or dtype not in FLOAT_TYPES):
        raise TypeError(f"`dtype` must be a floating-point type such as wp.float64, not {dtype!r}")
    typed = [_checked_slot(order, slot) for slot in slots if slot is not float]
    precisions = {slot._wp_scalar_type_ for slot in typed} | ({dtype} - {None})
    if len(precisions) > 1:
        names = " and ".join(sorted(map(type_name, precisions)))
        raise TypeError(f"the slots and `dtype` must share one precision, but they mix {names}")
    dtype = precisions.pop() if precisions else float32
    types = tuple(dtype if slot is float else canonical_type(slot) for slot in slots)
    return types, _checked_width(order, _component_count(types) if width is None else width)


def _checked_slot(order: int, slot: Any) -> Any:
    type = canonical_type(slot)
    dtype = getattr(type, "_wp_scalar_type_", None)
    if dtype in FLOAT_TYPES and type in plain_types(dtype, order).values():
        return type
    raise TypeError(
        f"{'a second' if order == 2 else 'a first'}-order jet cannot have the slot "
        f"{type_name(slot)}; it takes {', '.join(plain_types(float32, order))}, in any precision"
    )


def _component_count(slots: Sequence[Any]) -> int:
    return sum(slot._length_ for slot in slots)


@functools.cache
def _types(order: int, width: int, dtype: Any) -> JetTypes:
    types = JetTypes(order, width, dtype)

    def lift(caller: Caller, key: Hashable, operation: Any, operands: Sequence[Operand]) -> Operand:
        from treadle._library.jets.lifting import lifted  # Slow to import, and seldom needed.

        return lifted(types, caller, key, operation, operands)

    for jet, plain in types.plain_of.items():
        jet._lifted_ = lift
        pickle_as_call(jet, _jet_type, order, width, dtype, plain)
    return types


def _jet_type(order: int, width: int, dtype: Any, plain: Any) -> Any:
    return _types(order, width, dtype).jet_of[plain]


class Space:
    """What `JetSpace` and `JetSpace2` return. The manual's page on jets lists its attributes."""

    def __init__(self, order: int, slots: tuple[Any, ...], width: int) -> None:
        self.slots, self.slot_components = slots, _component_count(slots)
        self.width, self.dtype = width, slots[0]._wp_scalar_type_
        self._types = types = _types(order, width, self.dtype)
        names = vars(self)
        for name, plain in types.plain_by_name.items():
            names[name] = jet = types.jet_of[plain]
            suffix = "" if name == "scalar" else f"_{name}"
            names[f"constant{suffix}"] = self._constant(f"constant{suffix}", plain)
            if suffix:
                names[f"native{suffix}"] = plain
            for field in jet._fields_.keys() & {"grad", "hess"}:
                names[f"{field}_type_{name}"] = jet._fields_[field].type
        names.update({x: getattr(helpers, x) for x in _HELPERS})
        self.variable = Intrinsic(self._variable)
        if width == self.slot_components:
            self.seed = Intrinsic(self._seed)
        if order == 1:
            names.update({x: getattr(helpers, x) for x in _MATRIX_HELPERS})
            self.with_grad = Intrinsic(self._with_grad)
            self.directional = Intrinsic(self._directional)
            self.grad_type = lambda t: self.jet_type(t)._fields_["grad"].type
        for name, each in names.items():
            if isinstance(each, Intrinsic):
                each.key = name

    def __getattr__(self, name: str) -> Any:
        if name == "seed":
            raise AttributeError(
                f"`seed` needs a direction for each of the {self.slot_components} components, but "
                f"the width is {self.width}; give the directions to `directional`"
            )
        raise AttributeError(f"this jet space has no attribute `{name}`")

    def __reduce__(self) -> tuple[Any, ...]:
        return _space_again, (self._types.order, self.slots, self.width)

    def __repr__(self) -> str:
        slots = ", ".join(map(type_name, self.slots))
        return f"<treadle jets of order {self._types.order} and width {self.width}, over {slots}>"

    def jet_type(self, t: Any) -> Any:
        """The jet whose value has the type `t`."""
        jet_of = self._types.jet_of
        if (jet := jet_of.get(self.dtype if t is float else canonical_type(t))) is None:
            known = ", ".join(map(type_name, jet_of))
            raise TypeError(f"this space has no jet for {type_name(t)}; it has those for {known}")
        return jet

    def _jet(self, plain: Typed, grads: Sequence[Sequence[Value]]) -> Typed:
        """`grads` has a row for each component."""
        types = self._types
        hess = [self._number(0)] * (self.width**2 if types.order == 2 else 0)
        components = [Component(*pair, hess) for pair in zip(plain.parts, grads, strict=True)]
        return Typed(types.jet_of[plain.type], types.parts(components))

    def _number(self, number: float) -> Value:
        return Const(machine_type(self.dtype), number)

    def _constant(self, name: str, plain: Any) -> Intrinsic:
        def constant(caller: Caller, x: Any) -> Any:
            """A jet whose derivatives are zero."""
            grads = [[self._number(0)] * self.width] * plain._length_
            return self._jet(coerce(x, plain, f"the argument of `{name}`"), grads)

        return Intrinsic(constant)

    def _with_grad(self, caller: Caller, x: Any, grad: Any) -> Any:
        """A scalar jet with these derivatives."""
        row = coerce(grad, self.grad_type_scalar, "`grad`").parts
        return self._jet(coerce(x, self.dtype, "`x`"), [row])

    def _variable(self, caller: Caller, x: Any, direction: Any) -> Any:
        """A scalar jet whose derivative is 1 along one direction, and 0 along the others."""
        unit = caller.call(helpers.unit_vector, [zero(self.grad_type_scalar), direction])
        return self._with_grad(caller, x, unit)

    def _seed(self, caller: Caller, *values: Any) -> Any:
        """A jet for each slot. Each component of each has the next direction to itself."""
        plain, directions = self._as_slots("seed", values, 1), range(self.width)
        rows = iter([[self._number(i == k) for i in directions] for k in directions])
        jets = tuple(self._jet(x, [next(rows) for _ in x.parts]) for x in plain)
        return jets if len(jets) > 1 else jets[0]

    def _directional(self, caller: Caller, *values: Any) -> Any:
        """A jet for each slot, from a value for each and then, for each direction, as many more."""
        plain, count = self._as_slots("directional", values, 1 + self.width), len(self.slots)
        jets = tuple(
            self._jet(
                plain[k], list(zip(*[x.parts for x in plain[k + count :: count]], strict=True))
            )
            for k in range(count)
        )
        return jets if len(jets) > 1 else jets[0]

    def _as_slots(self, name: str, values: Sequence[Operand], repeats: int) -> list[Typed]:
        types = self.slots * repeats
        if len(values) != len(types):
            raise CompileError(
                f"`{name}` takes {len(types)} arguments in this jet space, not {len(values)}",
                hint=f"its slots are ({', '.join(map(type_name, self.slots))})",
            )
        pairs = enumerate(zip(values, types, strict=True), 1)
        return [coerce(*pair, f"argument {k} of `{name}`") for k, pair in pairs]


_space = functools.cache(Space)


def _space_again(order: int, slots: tuple[Any, ...], width: int) -> Space:
    return _space(order, slots, width)
