"""What `Bvh` and `Mesh` have in common: a tree of boxes that can be built and refitted."""

import operator
from collections.abc import Mapping
from typing import Any, Self

from treadle._arrays import array, moves
from treadle._devices import recording
from treadle._devices.devices import Device, get_device
from treadle._geometry import fitting, trees
from treadle._library.meshes.layout import (
    MOST_ITEMS,
    Tree,
)
from treadle._runtime.resources import Members, Resource
from treadle._types import int32, type_name
from treadle._types.named import vec3

_CONSTRUCTORS = ("sah", "median", "lbvh", "cubql")


def _lengths_for(count: int) -> dict[str, int]:
    return {"slots": max(2 * count, 2), "nodes": count, "starts": sum(fitting.tiers(count)) + 1}


class Hierarchy(Resource):
    """A tree over `_count` items. A subclass says how to find their boxes."""

    LAYOUT = Tree
    _count, _is_half_built = 0, False
    groups: array | None = None

    def _start(self, device: Device, is_mesh: bool) -> None:
        super().__init__(device, (is_mesh,), is_mesh=is_mesh)
        self._is_from_trace = recording.is_symbolic()
        if self._is_from_trace:
            self._entry.mark_moved()

    @classmethod
    def _blank(cls, constants: tuple[Any, ...]) -> Self:
        made = object.__new__(cls)
        made._start(get_device(), *constants)
        return made

    def _write_centres(self, centres: array) -> None:
        raise NotImplementedError

    def _fit(self, members: Members) -> None:
        raise NotImplementedError

    def _lengths(self) -> dict[str, int]:
        lengths = _lengths_for(self._count)
        return lengths if self.groups is None else lengths | {"groups": self._count}

    def _lengths_in_use(self, record: Any) -> Mapping[str, int]:
        count, points = int(record["count"]), int(record["point_count"])
        of_mesh = {"points": points, "velocities": points, "indices": 3 * count}
        return _lengths_for(count) | of_mesh | {"groups": count, "moments": max(2 * count, 2)}

    def _contents(self) -> tuple[dict[str, array], dict[str, int]]:
        """The arrays that a new record borrows, and its numbers."""
        return {}, {}

    def _update(self, rebuilds: bool, **borrowed: array) -> None:
        """Refits or rebuilds. It leaves alone what is not `borrowed`, which a graph may rely on."""
        with self._changing("build" if rebuilds else "refit"):
            if self._is_new_to_trace() or self._current().arrays["slots"] is None:
                (arrays, numbers), lengths, rebuilds = self._contents(), self._lengths(), True
                members = self._room_for(lengths, **(arrays | borrowed))
                self._publish(members, lengths | arrays | borrowed, **numbers)
            else:
                members = self._room_for({}, **borrowed)
                self._name_arrays(members, borrowed)
            # It is empty until it is whole, in case the work is interrupted or fails.
            self._set(members, kind=Tree.KIND, count=0)
            if self._count and (rebuilds or self._is_half_built):
                self._link(members)
            if self._count:
                self._fit(members)
            self._set(members, count=self._count)

    def _link(self, members: Members) -> None:
        memory = moves.scratch((self._count, 3), "float32", device=self.device)
        self._write_centres(centres := array._over(memory, vec3))
        was_half_built, self._is_half_built = self._is_half_built, True
        trees.link(centres, self.groups, members.arrays)
        self._is_half_built = was_half_built and self.device.is_capturing

    def _changing(self, what: str) -> Any:
        """A tape sees the work inside as one step, which passes on no derivative."""
        self._refuse_if_jax_value()
        if self._is_from_trace and not recording.is_symbolic():
            raise RuntimeError(
                f"{self!r} was made inside a `jax_callable`, whose arrays hold no values outside "
                "it; make another"
            )
        own = self._current()
        changed = [own.record, *[own.arrays[k] for k in self._lengths()]]
        name = f"a {what} of a `{type(self).__name__}`"
        return recording.operation(name, (), [x for x in changed if x is not None])

    def _is_new_to_trace(self) -> bool:
        """A trace cannot change arrays from outside, so it builds a tree of its own."""
        capture: Any = recording.capture()
        return recording.is_symbolic() and self not in capture.bound

    def _checked(self, name: str, value: Any, dtype: Any, length: int | None = None) -> array:
        """Errors about arrays are RuntimeErrors, as Warp's are."""
        name = f"the `{name}` of a {type(self).__name__}"
        if not isinstance(value, array):
            raise TypeError(f"{name} must be a `wp.array`, not {type(value).__name__}")
        if value.dtype is not dtype or value.ndim != 1 or not value.is_contiguous:
            raise RuntimeError(
                f"{name} should be a contiguous array of {type_name(dtype)} with one axis, not one "
                f"of {type_name(value.dtype)} with the shape {value.shape} and the strides "
                f"{value.strides}"
            )
        if length is not None and len(value) != length:
            raise RuntimeError(f"{name} must have the shape ({length},), not {value.shape}")
        if hasattr(self, "device") and value.device is not self.device:
            raise RuntimeError(
                f"{name} must be on the same device as its other arrays; move it from "
                f'{value.device} with .to("{self.device}")'
            )
        return value

    def _take_items(self, count: int, groups: Any) -> None:
        if count > MOST_ITEMS:
            raise ValueError(f"a tree can have {MOST_ITEMS:,} items, not {count:,}; split it")
        self._count = count
        self.groups = None if groups is None else self._checked("groups", groups, int32, count)


def check_options(constructor: Any, leaf_size: Any, **unsupported_by_cubql: bool) -> None:
    """There is one builder, so these change nothing. What Warp refuses is refused here too, so that
    a program which runs here also runs there."""
    if constructor is not None and constructor not in _CONSTRUCTORS:
        known = ", ".join(_CONSTRUCTORS)
        raise ValueError(f"Unknown BVH constructor {constructor!r}; use None, or one of {known}")
    if leaf_size is not None and operator.index(leaf_size) < 1:
        raise ValueError(f"the leaf_size must be greater than or equal to 1, not {leaf_size}")
    for name, is_given in unsupported_by_cubql.items():
        if is_given and constructor == "cubql":
            raise RuntimeError(f'`{name}` is not supported with the constructor "cubql"; use None')
