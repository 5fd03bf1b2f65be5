"""The steps that run the transpose of one launch's derivative."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from treadle._arrays.memory import Shape
from treadle._pipeline import Program
from treadle._pipeline.footprint import written_indices
from treadle._pipeline.memo import memoised
from treadle._profiling import compile_timer
from treadle._runtime import reach
from treadle._runtime.arguments import blame
from treadle._stacks import on_large_stack
from treadle._trace.cotangents import Cotangents, has_floats
from treadle._trace.nodes import (
    Allocate,
    Buffer,
    Copy,
    Derivative,
    Launch,
    Restore,
    Save,
    Step,
    View,
)
from treadle._types import ArrayType

if TYPE_CHECKING:
    from treadle._pipeline.derivatives import Pairs, Reverse
    from treadle._pipeline.ties import Ties

# A launch that has this many more elements than threads is likely to leave most of them alone.
_SPARSE = 4


def temporary(like: View, steps: list[Step], zeroed: bool = False) -> View:
    steps.append(Allocate(buffer := Buffer(like.shape, like.dtype, like.buffer.device), zeroed))
    return buffer.whole()


def is_sparse(launch: Launch, view: View) -> bool:
    return view.size > _SPARSE * math.prod(launch.extents)


def written_part(launch: Launch, position: int) -> View:
    """A box within an argument that holds all that the launch writes there, such as one row."""
    view: View = launch.arguments[position]
    if not is_sparse(launch, view):
        return view
    box = [slice(None)] * len(view.shape)
    for axis, fixed in written_indices(launch.program, position).items():
        bases = [0 if k is None else launch.arguments[k] for k, _ in fixed]
        extent = view.shape[axis]
        if not any(isinstance(base, View) for base in bases):
            indices = [int(base) + step for base, (_, step) in zip(bases, fixed, strict=True)]
            if all(-extent <= index < extent for index in indices):
                indices = [index % extent for index in indices]
                box[axis] = slice(min(indices), max(indices) + 1)
    ranges = [range(extent)[cut] for extent, cut in zip(view.shape, box, strict=True)]
    offset = view.offset + sum(x.start * y for x, y in zip(ranges, view.strides, strict=True))
    memory = None if view.memory is None else view.memory[tuple(box)]
    return View(view.buffer, offset, tuple(map(len, ranges)), view.strides, view.dtype, memory)


@memoised
@on_large_stack
def _derivative(
    program: Program,
    active: frozenset[int],
    is_busy: tuple[bool, ...],
    overlaps: "Pairs",
    replay: bool,
) -> tuple[tuple[int, ...], "Reverse", "Ties | None"]:
    # Most programs never differentiate, and need not wait for this to load.
    from treadle._pipeline.derivatives import Setting, forward, reverse
    from treadle._pipeline.ties import ties_of

    with compile_timer(program.name):
        if ties := ties_of(program, active, Setting(is_busy, overlaps), replay):
            program = ties.summing
        tangent = forward(program, active, Setting(is_busy, overlaps), replay)
        shadowed, count = tangent.shadowed, len(program.parameters)
        linear = frozenset(range(count, count + len(shadowed)))
        wanted = frozenset(count + k for k, position in enumerate(shadowed) if position in active)
        return shadowed, reverse(tangent.program, linear, wanted, tangent.setting), ties


class Adjoint:
    """The adjoint of a launch, for the cotangents of the `active` parameters.

    `shadowed` adds the views to which the kernel passes on their dependence.
    """

    def __init__(self, launch: Launch, active: Collection[int]) -> None:
        self._launch, self._views, program = launch, launch.views, launch.program
        self._replay = launch.derivative is Derivative.REPLAYED
        self._overlaps = tuple(
            (j, k)
            for (j, a), (k, b) in itertools.combinations(self._views.items(), 2)
            if (j in program.written or k in program.written)
            and a.buffer is b.buffer
            and a.overlaps(b)
        )
        _refuse_hidden_overlaps(launch)
        is_busy = tuple([extent > 1 for extent in launch.extents])
        self._positions, self._reverse, self._ties = _derivative(
            program, frozenset(active), is_busy, self._overlaps, self._replay
        )
        self.shadowed = [self._views[k] for k in self._positions if k in self._views]
        for k in program.written.intersection(self._positions, self._views):
            if self._views[k].repeats_cells:
                problem = "its strides put several elements in one place, so writing to it has no "
                error = ValueError(problem + "derivative; pass a contiguous array")
                raise blame(program.name, error, program.parameters[k].name)

    def add_to(self, steps: list[Step], all_cotangents: Cotangents) -> None:
        """The arrays must hold their values from before the launch, and are left with them."""
        given, reverse = self._launch.arguments, self._reverse
        cotangents = {
            k: all_cotangents.of(self._views[k], steps) for k in self._positions if k in self._views
        }
        self._check_overlaps(cotangents)
        finals, afterwards = self._divide_among_ties(steps, cotangents)
        # An array that has no elements has a shape all the same.
        values = [*given, *finals, *[cotangents.get(k, given[k]) for k in self._positions]]
        for k, (_, type) in zip(
            reverse.claimed, reverse.program.parameters[len(values) :], strict=True
        ):
            values.append(values[k] and self._zeros(values[k].shape[: type.ndim], type, steps))
        for program in filter(None, (reverse.claiming, reverse.program)):
            self._run(program, values, steps)
        steps += afterwards

    def _zeros(self, shape: Shape, type: ArrayType, steps: list[Step]) -> View:
        buffer = Buffer(shape + type.dtype._shape_, type.dtype._numpy_, self._launch.device)
        steps.append(Allocate(buffer, zeroed=True))
        return buffer.whole()

    def _divide_among_ties(
        self, steps: list[Step], cotangents: dict[int, View]
    ) -> tuple[list[Any], list[Step]]:
        """Gives the final arrays, and the launches that leave their starts only their shares."""
        if not (ties := self._ties):
            return [], []
        from treadle._pipeline.ties import dividing_among_ties, keeping_start_share

        launch, afterwards = self._launch, list[Step]()
        starts = {k: self._views[k] for k in ties.arrays if k in self._views}
        finals = {k: temporary(start, steps) for k, start in starts.items()}
        steps += [Copy(finals[k], start) for k, start in starts.items()]
        counts = {k: temporary(start, steps, zeroed=True) for k, start in starts.items()}
        values = dict(enumerate(launch.arguments))
        all_finals = [finals.get(k, values[k]) for k in ties.arrays]
        self._run(ties.reducing, [*(values | finals).values()], steps, ties.arrays)
        self._run(ties.counting, [*(values | counts).values(), *all_finals], steps, ties.arrays)
        for k in starts.keys() & cotangents.keys():
            type, where = launch.program.parameters[k].type, (launch.device, launch.settings)
            shape = starts[k].shape[: type.ndim]
            views = [cotangents[k], starts[k], finals[k], counts[k]]
            steps.append(Launch(dividing_among_ties(type, not self._replay), shape, views, *where))
            afterwards.append(
                Launch(keeping_start_share(type), shape, [cotangents[k], counts[k]], *where)
            )
        return all_finals, afterwards

    def _run(
        self, program: Program, values: Sequence[Any], steps: list[Step], kept: Collection[int] = ()
    ) -> None:
        launch = self._launch
        # What only a hand-written rule writes is that rule's business, and stays.
        scratch = (program.written & launch.program.written & self._views.keys()) - set(kept)
        parts = [written_part(launch, k) for k in sorted(scratch)]
        saves = [Save(temporary(part, steps), part) for part in parts]
        used = [
            x if k in program.used or not isinstance(x, View) else _unused(program, k, x)
            for k, x in enumerate(values)
        ]
        steps += *saves, Launch(program, launch.extents, used, launch.device, launch.settings)
        steps += [Restore(save.source, save.target) for save in reversed(saves)]

    def _check_overlaps(self, cotangents: dict[int, View]) -> None:
        for pair in self._overlaps:
            a, b = map(cotangents.get, pair)
            if a is not None and b is not None and not a.overlaps(b):
                program = self._launch.program
                first, second = [program.parameters[k].name for k in pair]
                raise ValueError(
                    f"kernel `{program.name}`: `{first}` and `{second}` share memory, but "
                    "their gradients do not; make both as views of one array with requires_grad"
                )


def _unused(program: Program, position: int, view: View) -> View | None:
    return None if isinstance(program.parameters[position].type, ArrayType) else view


def _refuse_hidden_overlaps(launch: Launch) -> None:
    """A derivative would not see integers pass from one name of an array to the other."""
    program, indirection = launch.program, launch.program.indirection
    if indirection is None or not (candidates := reach.overlap_candidates(program, True)):
        return
    integers = {k for k, view in launch.views.items() if not has_floats(view.dtype)}
    hidden = candidates & integers - indirection.pointers
    values = [x.array if isinstance(x, View) else x for x in launch.arguments]
    for k in reach.overlapped(program, values, hidden, launch.device):
        problem = "the kernel also reaches it by address, and writes it under one of the two names"
        error = ValueError(f"{problem}, which has no derivative; use one name for it")
        raise blame(program.name, error, program.parameters[k].name)
