"""Works out, in kernels, what a periodic hash grid needs to know about its box.

Many boxes repeat space in the same way. The one with the shortest edges (Minkowski's reduced basis)
is the least skewed, so a query reads few cells in it, and the nearest image is never far off.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, no-untyped-def, operator, index, arg-type, assignment"

import math
from typing import Any

import numpy as np

from treadle._algorithms.operands import scalar_of
from treadle._arrays import array, moves
from treadle._arrays.memory import Memory
from treadle._devices import recording
from treadle._devices.devices import Device
from treadle._frontend import builtin
from treadle._kernel import kernel
from treadle._launch import launch_beside
from treadle._library.custom_gradients import stop_gradient
from treadle._library.factories import identity, matrix
from treadle._library.handles import raise_unless
from treadle._library.hash_grid import Integers
from treadle._library.matrices import determinant, diag, inverse, transpose
from treadle._library.nearest_image import DUALS, SURE
from treadle._library.primitives import abs, cast, floor, isfinite, max, min, rint, where
from treadle._library.vectors import argmin, cross, dot, length, length_sq, normalize
from treadle._runtime.deferred import Deferred
from treadle._types import FLOAT_TYPES, ArrayType, float64, int32, type_name, vector
from treadle._types.named import mat33d, vec3d, vec3i

MatrixWords: Any = vector(18, int32)  # A record is integers to JAX, so its floats travel as such.
Matrices: Any = ArrayType(mat33d, 1)

# The least volume of a box, as a share of that of a rectangular one with edges of the same lengths.
_FLATTEST = 1e-6
_SHORTEST_EDGE, _LONGEST_EDGE = 1e-15, 1e15  # Their squares are well within float32.
_MOST_UNEQUAL = 1e12  # Beyond this, rounding a long edge loses a short one.
_MOST_SWEEPS = 1000
_NOISE = 1e-14  # A smaller gain may be rounding, and undone by the next step.
_BAD_EDGE = "edge {0} of `box` is periodic, so its length must be from 1e-15 to 1e15, not {1}"
_UNEQUAL = "one periodic edge of `box` is over 1e12 times another; make the long one open instead"
_FLAT = "the periodic edges of `box` lie in one line or plane, or nearly; pass a box with a volume"
_SHAPES = "a length, three lengths, or a 3×3 matrix whose rows are the edges"
# An array's own shape, and its elements'.
_ARRAY_SHAPES: list[Any] = [((1,), each) for each in ((), (3,), (3, 3))]
_ARRAY_SHAPES += [((3,), ()), ((3,), (3,)), ((3, 3), ())]


def periodic_axes(periodic: Any) -> vec3i:
    flags = np.asarray(True if periodic is None else periodic)
    if flags.shape not in ((), (3,)) or flags.dtype.kind not in "biu" or (flags >> 1).any():
        raise TypeError(f"`periodic` must be a bool, or one for each axis, not {periodic!r}")
    return vec3i(*np.broadcast_to(flags, 3).astype(int).tolist())


def box_array(box: Any, device: Device) -> array:
    """The user's box as an array that `_edges_in` reads. Derivatives reach the original."""
    if isinstance(box, Deferred):
        box = box._cell
    elif not isinstance(box, array):
        box = _constant_box(box, device)
    if scalar_of(box.dtype) not in FLOAT_TYPES:
        raise TypeError(f"`box` must hold floats, not {type_name(box.dtype)}")
    if (box.shape, box.dtype._shape_) not in _ARRAY_SHAPES:
        raise ValueError(f"`box` must be {_SHAPES}, not an array of shape {box._memory.shape}")
    given: array = box
    return given


def _constant_box(box: Any, device: Device) -> array:
    try:
        numbers = np.array(box, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"`box` must be {_SHAPES}, not {box!r}") from None
    if numbers.shape not in ((), (3,), (3, 3)):
        raise ValueError(f"`box` must be {_SHAPES}, not an array of shape {numbers.shape}")
    made = array._allocate((1,), mat33d, zeroed=False, device=device)
    edges = numbers if numbers.ndim == 2 else np.diag(np.broadcast_to(numbers, 3))
    moves.fill(made._memory, edges)
    return made


@builtin
def _edges_in(box: Any) -> Any:
    edges = mat33d()
    if box.ndim == 2:
        for row in range(3):
            edges[row] = vec3d(float64(box[row, 0]), float64(box[row, 1]), float64(box[row, 2]))
    elif len(box.dtype._shape_) == 2:
        edges = mat33d(box[0])
    elif len(box.dtype._shape_) == 0:
        for row in range(3):
            edges[row, row] = float64(box[min(row, len(box) - 1)])
    elif len(box) == 1:
        edges = diag(vec3d(box[0]))
    else:
        for row in range(3):
            edges[row] = vec3d(box[row])
    return edges


@kernel
def _read_box(box: Any, periodic: vec3i, out: Matrices):
    edges = _edges_in(box)
    for axis in range(3):
        edges[axis] = where(periodic[axis] != 0, edges[axis], vec3d())
    out[0] = edges


@builtin
def _completed(edges: Any, periodic: Any) -> Any:
    """Puts unit vectors in place of the open edges, at right angles to all the others."""
    if periodic == vec3i():
        return identity(3, float64)
    for axis in range(3):
        if periodic[axis] == 0:
            after, before = edges[axis - 2], edges[axis - 1]
            if after != vec3d() and before != vec3d():
                edges[axis] = normalize(cross(after, before))
            else:
                # Keep to this axis where possible, as the table's shape was chosen for it.
                known, guess = normalize(after + before), vec3d()
                guess[where(abs(known[axis]) < 0.9, axis, int32(argmin(abs(known))))] = 1.0
                edges[axis] = normalize(guess - known * dot(guess, known))
    return edges


@builtin
def _multiple_in(edge: Any, other: Any) -> Any:
    return where(other == vec3d(), 0.0, rint(dot(edge, other) / length_sq(other)))


@builtin
def _shortening(edges: Any) -> Any:
    """A matrix of integers that turns the edges into the shortest ones of the same lattice.

    In three dimensions, those are the ones that no sum or difference with the others shortens.
    """
    steps, tries, failures = identity(3, float64), int32(0), int32(0)
    while failures < 18:
        raise_unless(tries < 18 * _MOST_SWEEPS, "ValueError", _FLAT)
        own, move = tries // 6 % 3, tries % 6
        edge, first, second = edges[own], (own + 1) % 3, (own + 2) % 3
        # The best multiple of either other edge, and then both of them with each pair of signs.
        a, b = float64(1 - 2 * (move & 1)), float64(1 - (move & 2))
        if move < 2:
            a = where(move == 0, _multiple_in(edge, edges[first]), 0.0)
            b = where(move == 1, _multiple_in(edge, edges[second]), 0.0)
        shift = edges[first] * a + edges[second] * b
        tries, failures = tries + 1, failures + 1
        if 2.0 * dot(edge, shift) - length_sq(shift) > _NOISE * length(edge) * length(shift):
            edges[own], failures = edge - shift, 0
            steps[own] -= steps[first] * a + steps[second] * b
    return steps


@kernel
def _survey(
    box: Matrices,
    periodic: vec3i,
    shape: vec3i,
    width: float64,
    findings: Matrices,
    axes: Integers,
    cells: Integers,
):
    """Finds the shortening and the shortened edges' duals, and lays out the record's cells."""
    edges, volume = stop_gradient(box[0]), float64(1.0)
    shortest, longest = float64(_LONGEST_EDGE), float64(0.0)
    for axis in range(3):
        if periodic[axis] != 0:
            size = length(edges[axis])
            is_usable = isfinite(edges[axis]) and _SHORTEST_EDGE <= size <= _LONGEST_EDGE
            raise_unless(is_usable, "ValueError", _BAD_EDGE, axis, size)
            volume, shortest, longest = volume * size, min(shortest, size), max(longest, size)
    raise_unless(longest <= _MOST_UNEQUAL * shortest, "ValueError", _UNEQUAL)
    has_volume = abs(determinant(_completed(edges, periodic))) >= _FLATTEST * volume
    raise_unless(has_volume, "ValueError", _FLAT)

    steps = _shortening(edges)
    duals = transpose(inverse(_completed(steps * edges, periodic)))
    cell_width = min(max(stop_gradient(width), 2.0**-126), 2.0**126)
    scaled = duals * (1.0 / cell_width)
    for axis in range(3):
        count = shape[axis]
        if periodic[axis] != 0:
            thickness = 1.0 / length(duals[axis])
            count = int32(min(max(floor(thickness / cell_width), 1.0), float64(count)))
            scaled[axis] = duals[axis] * float64(count)
        else:
            duals[axis] = vec3d()
        cells[axis] = count
    findings[0], findings[1] = steps, duals
    words = cast(scaled, MatrixWords)
    for k in range(len(words)):
        axes[k] = words[k]


@kernel
def _describe(box: Matrices, findings: Matrices, lattice: ArrayType(Any, 1)):
    edges, duals = findings[0] * box[0], findings[1]
    rows = matrix(shape=(7, 3), dtype=float64)
    closest, is_rectangular = float64(0.0), True
    for axis in range(3):
        rows[axis], rows[DUALS + axis] = edges[axis], duals[axis]
        closest = max(closest, length_sq(duals[axis]))
        is_rectangular &= dot(duals[axis], duals[axis - 1]) == 0.0
    rows[SURE, 0] = float64(math.inf) if is_rectangular else 0.25 / closest
    lattice[0] = lattice.dtype(rows)


class PeriodicBox:
    """One build's box. Derivatives pass from `describe` back to the array or value it came from."""

    def __init__(self, box: array, periodic: vec3i) -> None:
        self._periodic = periodic
        with recording.paused():
            self._edges = array._allocate((1,), mat33d, zeroed=False, device=box.device)
            self._findings = array._allocate((2,), mat33d, zeroed=False, device=box.device)
        launch_beside(_read_box, 1, [box, periodic, self._edges])

    def lay_out_cells(self, shape: vec3i, width: Any, axes: Memory, cells: Memory) -> None:
        """Fills in a record's `axes` and `cells`, as words. Hide this from a tape."""
        given = [self._edges, self._periodic, shape, width]
        launch_beside(_survey, 1, [*given, self._findings, axes, cells])

    def describe(self, lattice: array) -> None:
        """Fills in what `hash_grid_displacement` reads, once the cells are laid out."""
        launch_beside(_describe, 1, [self._edges, self._findings, lattice])
