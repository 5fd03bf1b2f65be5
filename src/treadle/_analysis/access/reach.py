"""Along which axes a launch can be divided among devices, and how far its threads reach.

An axis of an array *follows* a launch axis if every index along it is that coordinate, perhaps
scaled, plus a bounded offset, perhaps counted round the array's end. A device then needs only its
own part of the array, and a halo. Along any other axis it needs all of it.

A launch axis can be divided if each written array follows it, or only gets one kind of atomic,
whose results the devices can combine.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from treadle._analysis.access.bounds import Bounds, Sizes, subscripts_of
from treadle._analysis.access.pieces import Pieces, Rational, main_piece
from treadle._analysis.effects import OUTSIDE, effects_of
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.ops import Update
from treadle._ir.scalars import BOOL, Scalar

_COMBINABLE = (Update.ADD, Update.MIN, Update.MAX)


class Following(NamedTuple):
    """Indices are `slope` times the coordinate along launch axis `axis`, plus `low` to `high`."""

    axis: int
    slope: Rational
    low: Rational
    high: Rational
    wraps: bool
    indices: dict[Instr, Pieces]

    @property
    def is_private(self) -> bool:
        """Whether threads that differ along the axis never meet in a cell."""
        return self.high - self.low < self.slope and not self.wraps


@dataclass
class ArrayReach:
    """How a kernel uses one parameter."""

    sites: list[Instr] = field(default_factory=list)  # Accesses and views.
    # What takes the array, or a view of it, in any other way, and how many axes are fixed by then.
    escapes: dict[Instr, int] = field(default_factory=dict)
    is_written: bool = False
    following: dict[int, Following] = field(default_factory=dict)  # By the array's axis.

    @property
    def accesses(self) -> list[Instr]:
        return [site for site in self.sites if site.op is not ops.VIEW]

    @property
    def is_touched(self) -> bool:
        return bool(self.sites or self.escapes)

    @property
    def is_read(self) -> bool:
        return bool(self.escapes) or any(x.op in (ops.LOAD, ops.FETCH) for x in self.sites)

    @property
    def only_atomic(self) -> tuple[Update, Scalar] | None:
        """The one kind of atomic that it gets, if nothing else reaches it and no result is used."""
        if self.escapes or {x.op for x in self.accesses} != {ops.ACCUMULATE}:
            return None
        kind, *others = {(x.attr, ops.moved_type(x)) for x in self.accesses}
        return None if others else kind

    def along(self, axis: int) -> int | None:
        """Which of its axes follows this one of the launch."""
        return next((k for k, each in self.following.items() if each.axis == axis), None)


class Obstacle(NamedTuple):
    """Why `instr` makes each device hold a whole axis of an array, or run one of the launch."""

    instr: Instr
    reason: str
    position: int | None = None  # Of the parameter.
    array_axis: int | None = None
    launch_axis: int | None = None


class Reach(NamedTuple):
    kernel: Function
    sizes: Sizes
    arrays: list[ArrayReach]
    axes: list[int]  # Those that can be divided.
    obstacles: list[Obstacle]
    safe: set[Instr]  # As in `Bounds`.


def reach_of(kernel: Function, sizes: Sizes) -> Reach:
    """An array that a helper takes counts as needed whole, so inline those first."""
    arrays, safe = _uses(kernel), set[Instr]()
    reach = Reach(kernel, sizes, arrays, [], list(_effects_on_the_world(kernel)), safe)
    if reach.obstacles or 0 in sizes.extents:
        return reach
    strays: dict[tuple[int, int], Instr] = {}
    for axis in (axis for axis, extent in enumerate(sizes.extents) if extent > 1):
        bounds = Bounds(kernel, sizes, axis)
        safe |= bounds.safe
        found = {}
        for position, array in enumerate(arrays):
            for k in range(len(sizes.shapes[position])):
                if k not in array.following and position not in found:
                    outcome = _follow(array, k, sizes.shapes[position][k], bounds, axis, sizes)
                    if isinstance(outcome, Following):
                        found[position] = k, outcome
                    elif outcome:
                        strays.setdefault((position, k), outcome)
        writes = [
            Obstacle(*why, position, launch_axis=axis)
            for position, array in enumerate(arrays)
            if 0 not in sizes.shapes[position]
            for why in _why_not_divided(array, found[position][1] if position in found else None)
        ]
        reach.obstacles.extend(writes)
        if found and not writes:
            reach.axes.append(axis)
            for position, (k, following) in found.items():
                arrays[position].following[k] = following
    if reach.axes:
        reach.obstacles.extend(_whole_axes(reach, strays))
    return reach


def _uses(kernel: Function) -> list[ArrayReach]:
    effects, params = effects_of(kernel), kernel.body.params
    written = effects.by(ops.STORE, *ops.ATOMICS)
    arrays = {x: ArrayReach(is_written=bool(effects.roots_of(x) & written)) for x in params}
    views: dict[Value, tuple[Value, int]] = {x: (x, 0) for x in params}
    for instr in kernel.body.walk():
        if (instr.op is ops.VIEW or instr.op in ops.ACCESSES) and instr.args[0] in arrays:
            arrays[instr.args[0]].sites.append(instr)
            if instr.op is ops.VIEW:
                views[instr.results[0]] = instr.args[0], len(subscripts_of(instr))
    for instr in kernel.body.walk():
        is_site = (instr.op is ops.VIEW or instr.op in ops.ACCESSES) and instr.args[0] in arrays
        if not is_site and instr.op not in (ops.SHAPE, ops.OPAQUE):
            for value in (*instr.args, *[x for arm in instr.regions for x in arm.yields]):
                if isinstance(value.type, Buffer) and value in views:
                    array, fixed = views[value]
                    escapes = arrays[array].escapes
                    escapes[instr] = min(fixed, escapes.get(instr, fixed))
    return list(arrays.values())


def _effects_on_the_world(kernel: Function) -> Iterator[Obstacle]:
    effects = effects_of(kernel)
    writes_anywhere = effects.by(ops.STORE, *ops.ATOMICS) & effects.pointers & OUTSIDE
    for instr in (x for function in kernel.reachable() for x in function.body.walk()):
        if instr.op is ops.PRINT:
            yield Obstacle(instr, "it prints")
        elif writes_anywhere and instr.op is ops.WRAP and instr.attr:
            yield Obstacle(instr, "it may write through an address")


def _follow(
    array: ArrayReach, k: int, extent: int, bounds: Bounds, axis: int, sizes: Sizes
) -> Following | Instr | None:
    """How axis `k` of an array follows a launch axis, or None if no index along it does.

    If some indices follow the launch axis and others do not, it gives the first access of the
    latter.
    """
    indices = {x: bounds.indices[x][k] for x in array.sites if k < len(bounds.indices[x])}
    everything = [piece for each in indices.values() for piece in each]
    if not everything or not (main := main_piece(everything)).slope:
        return None
    if escapes := [instr for instr, fixed in array.escapes.items() if fixed <= k]:
        return escapes[0]
    rising = [piece for piece in everything if piece.slope > 0]
    main = min(rising, key=lambda x: (x.first - x.last, x.high - x.low), default=main)
    low, high, wraps, room = main.low, main.high, False, main.slope * (sizes.extents[axis] - 1)
    for site, pieces in indices.items():
        for below, above in (piece.offsets(main.slope) for piece in pieces):
            turn = min(
                (0, -extent, extent), key=lambda n: max(main.low - below - n, above + n - main.high)
            )
            low, high, wraps = min(low, below + turn), max(high, above + turn), wraps or turn != 0
            if high - low >= room:
                return site
    return Following(axis, main.slope, low, high, wraps, indices)


def _why_not_divided(array: ArrayReach, following: Following | None) -> Iterator[tuple[Instr, str]]:
    writes = [*[x for x in array.accesses if x.op is not ops.LOAD], *array.escapes]
    if not array.is_written or not writes or (following and following.is_private):
        return
    if kind := array.only_atomic:
        update, type = kind
        fits = type is not BOOL and not writes[0].args[0].type.element_size % type.size
        if not (following or (update in _COMBINABLE and fits)):
            yield writes[0], "devices can combine only sums, minima and maxima"
    elif atomics := [x for x in writes if x.op in ops.ATOMICS]:
        yield atomics[0], "threads take turns at its cells"
    elif array.escapes:
        yield next(iter(array.escapes)), "the cells that are written through it are not known"
    elif not following:
        yield writes[0], "its index does not stay near the thread's"


def _whole_axes(reach: Reach, strays: dict[tuple[int, int], Instr]) -> Iterator[Obstacle]:
    """The obstacles for the axes of arrays that every device must hold whole.

    It leaves out the axes that a thread only loops over, in an array that is divided along another.
    """
    for position, array in enumerate(reach.arrays):
        for k in range(len(reach.sizes.shapes[position])):
            culprit = strays.get((position, k))
            if not (culprit or array.following):
                culprit = next(iter([*array.accesses, *array.escapes]), None)
            if culprit and k not in array.following and not array.only_atomic:
                is_site = culprit in array.sites
                reason = (
                    "its index does not stay near the thread's" if is_site else "it is used whole"
                )
                yield Obstacle(culprit, reason, position, array_axis=k)
