"""The struct types of one order, width and precision, and where their numbers lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle._ir.nodes import Value
from treadle._types import matrix, quaternion, struct, vector

MATRIX_SHAPES = {"mat22": (2, 2), "mat33": (3, 3), "mat32": (3, 2), "mat23": (2, 3)}


class Component(NamedTuple):
    """One scalar of a jet. `hess` is in row-major order, and empty in a first-order jet."""

    value: Value
    grad: Sequence[Value]
    hess: Sequence[Value]


def plain_types(dtype: Any, order: int) -> dict[str, Any]:
    """The types that have jets, by the names of those."""
    flat = {"vec2": vector(2, dtype), "vec3": vector(3, dtype), "quat": quaternion(dtype)}
    shapes = MATRIX_SHAPES if order == 1 else {}
    return {"scalar": dtype, **flat, **{name: matrix(x, dtype) for name, x in shapes.items()}}


class JetTypes:
    """A first-order jet has a `value`, and a `grad` with a row for each component. A second-order
    scalar has a `hess` too, and a second-order vector is a scalar jet for each component."""

    def __init__(self, order: int, width: int, dtype: Any) -> None:
        self.order, self.width, self.dtype = order, width, dtype
        self.plain_by_name = plain_types(dtype, order)
        self.jet_of: dict[Any, Any] = {}
        for name, plain in self.plain_by_name.items():
            title = f"{'jet' if order == 1 else 'jet2'}_{name}_{width}_{dtype.__name__}"
            namespace = {"__annotations__": self._fields(plain), "__module__": "treadle"}
            self.jet_of[plain] = struct(type(title, (), namespace))
        self.plain_of = {jet: plain for plain, jet in self.jet_of.items()}

    def _fields(self, plain: Any) -> dict[str, Any]:
        width, dtype = self.width, self.dtype
        if plain is dtype:
            fields = {"value": dtype, "grad": vector(width, dtype)}
            return fields | ({"hess": matrix((width, width), dtype)} if self.order == 2 else {})
        if self.order == 1:
            return {"value": plain, "grad": matrix((plain._length_, width), dtype)}
        return dict.fromkeys("xyzw"[: plain._length_], self.jet_of[dtype])

    def components(self, parts: Sequence[Value]) -> list[Component]:
        """Takes apart the IR values of a jet."""
        width = self.width
        if self.order == 1:
            count = len(parts) // (1 + width)
            return [
                Component(parts[k], parts[count + k * width :][:width], ()) for k in range(count)
            ]
        size = 1 + width + width**2
        scalars = [parts[start : start + size] for start in range(0, len(parts), size)]
        return [Component(x[0], x[1 : 1 + width], x[1 + width :]) for x in scalars]

    def parts(self, components: Sequence[Component]) -> list[Value]:
        if self.order == 1:
            return [x.value for x in components] + [part for x in components for part in x.grad]
        return [part for x in components for part in (x.value, *x.grad, *x.hess)]
