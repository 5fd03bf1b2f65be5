"""Runs the transpose of a kernel's derivative."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from treadle._arrays import array, clone, zeros
from treadle._devices import recording
from treadle._pipeline import Parameter, Program
from treadle._pipeline.memo import memoised
from treadle._profiling import compile_timer
from treadle._runtime import reach
from treadle._runtime.arguments import arguments_for, blame
from treadle._runtime.launchers import run_program
from treadle._stacks import on_large_stack
from treadle._trace.tape.calls import Call, converted, flattened
from treadle._trace.tape.cotangents import Cotangents, has_floats
from treadle._trace.tape.ranges import may_overlap, repeats_cells
from treadle._trace.tape.snapshots import Excursion
from treadle._types import ArrayType

if TYPE_CHECKING:
    from treadle._pipeline.derivatives import Pairs, Reverse
    from treadle._pipeline.ties import Ties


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
    """The adjoint of a call, for the cotangents of the `active` parameters.

    `shadowed` adds the parameters to which the kernel passes on their dependence.
    """

    def __init__(self, call: Call, active: Collection[int], replay: bool) -> None:
        self._call, self._replay = call, replay
        self._overlaps = tuple(
            (j, k)
            for (j, a), (k, b) in itertools.combinations(call.arrays.items(), 2)
            if not call.program.written.isdisjoint((j, k)) and may_overlap(a._memory, b._memory)
        )
        _refuse_hidden_overlaps(call)
        is_busy = tuple([extent > 1 for extent in call.extents])
        self.shadowed, self._reverse, self._ties = _derivative(
            call.program, frozenset(active), is_busy, self._overlaps, replay
        )
        for k in call.program.written.intersection(self.shadowed, call.arrays):
            if repeats_cells(call.arrays[k]._memory):
                problem = "its strides put several elements in one place, so writing to it has no "
                error = ValueError(problem + "derivative; pass a contiguous array")
                raise blame(call.kernel.key, error, call.program.parameters[k].name)

    def run(self, cotangent_of: Callable[[int], array | None]) -> None:
        """The arrays must hold their values from before the launch, and are left with them."""
        call, reverse = self._call, self._reverse
        cotangents = {k: cotangent_of(k) if k in call.arrays else None for k in self.shadowed}
        self._check_overlaps(cotangents)
        finals, shares = self._divide_among_ties(cotangents)
        # An array that has no elements has a shape all the same.
        values = [
            *call.values,
            *finals,
            *[call.values[k] if x is None else x for k, x in cotangents.items()],
        ]
        for k, (_, type) in zip(
            reverse.claimed, reverse.program.parameters[len(values) :], strict=True
        ):
            shape = None if values[k] is None else values[k].shape
            values.append(shape and zeros(shape, type.dtype, call.device))
        for program in filter(None, (reverse.claiming, reverse.program)):
            self._launch(program, values)
        for program, arrays in shares:
            self._run(program, arrays[0].shape, arrays)

    def _divide_among_ties(
        self, cotangents: dict[int, array | None]
    ) -> tuple[list[Any], list[tuple[Program, list[array]]]]:
        """Gives the final arrays, and the launches that leave their starts only their shares."""
        if not (ties := self._ties):
            return [], []
        from treadle._pipeline.ties import dividing, keeping

        call, shares = self._call, []
        starts = {k: call.arrays[k] for k in ties.arrays if k in call.arrays}
        finals = {k: clone(start, requires_grad=False) for k, start in starts.items()}
        counts = {k: zeros(x.shape, x.dtype, call.device) for k, x in starts.items()}
        values = dict(enumerate(call.values))
        all_finals = [finals.get(k, values[k]) for k in ties.arrays]
        self._launch(ties.reducing, [*(values | finals).values()], ties.arrays)
        self._launch(ties.counting, [*(values | counts).values(), *all_finals], ties.arrays)
        for k, start in starts.items():
            if (cotangent := cotangents[k]) is not None:
                type = call.program.parameters[k].type
                arrays = [cotangent, start, finals[k], counts[k]]
                self._run(dividing(type, not self._replay), start.shape, arrays)
                shares.append((keeping(type), [cotangent, counts[k]]))
        return all_finals, shares

    def _launch(self, program: Program, values: Sequence[Any], kept: Collection[int] = ()) -> None:
        with Excursion() as scratch:
            # What only a hand-written rule writes is that rule's business, and stays.
            for k in program.written & self._call.program.written & self._call.arrays.keys():
                if k not in kept:
                    scratch.protect(values[k]._memory)
            used = [
                x if k in program.used or not isinstance(x, array) else None
                for k, x in enumerate(values)
            ]
            self._run(program, self._call.extents, used)

    def _run(self, program: Program, dim: object, values: Sequence[Any]) -> None:
        if capture := recording.capture():
            capture.launch_program(program, dim, values)
        else:
            run_program(program, dim, values, self._call.device)

    def _check_overlaps(self, cotangents: dict[int, array | None]) -> None:
        for pair in self._overlaps:
            a, b = map(cotangents.get, pair)
            if a is not None and b is not None and not may_overlap(a._memory, b._memory):
                first, second = [self._call.program.parameters[k].name for k in pair]
                raise ValueError(
                    f"kernel `{self._call.kernel.key}`: `{first}` and `{second}` share memory, but "
                    "their gradients do not; make both as views of one array with requires_grad"
                )


def _refuse_hidden_overlaps(call: Call) -> None:
    """A derivative would not see integers pass from one name of an array to the other."""
    program, indirection = call.program, call.program.indirection
    if indirection is None or not (at_stake := reach.at_stake(program, for_races=True)):
        return
    integers = {k for k in at_stake & call.arrays.keys() if not has_floats(call.arrays[k].dtype)}
    hidden = frozenset(integers - indirection.pointers)
    for k in reach.overlapped(program, call.values, hidden, call.device):
        problem = "the kernel also reaches it by address, and writes it under one of the two names"
        error = ValueError(f"{problem}, which has no derivative; use one name for it")
        raise blame(call.kernel.key, error, program.parameters[k].name)


def _given_adjoints(
    call: Call, adj_inputs: Sequence[Any], adj_outputs: Sequence[Any]
) -> dict[int, array]:
    name, parameters = call.kernel.key, call.kernel._parameters
    if not len(adj_inputs) + len(adj_outputs):
        return {}
    if len(adj_inputs) + len(adj_outputs) != len(parameters):
        raise TypeError(
            f"kernel `{name}` takes {len(parameters)} arguments, but `adj_inputs` and "
            f"`adj_outputs` hold {len(adj_inputs) + len(adj_outputs)}; pass an adjoint or None for "
            "each"
        )
    adjoints = flattened(name, parameters, arguments_for(name, parameters, adj_inputs, adj_outputs))
    given = {}
    for k, value in call.arrays.items():
        parameter, type = call.program.parameters[k]
        assert isinstance(type, ArrayType)
        if adjoints[k] is not None and has_floats(type.dtype):
            given[k] = converted(
                name, Parameter(f"adj_{parameter}", type), adjoints[k], True, call.device
            )
            if given[k].shape != value.shape:
                problem = f"expected the shape {value.shape}, but got {given[k].shape}"
                raise blame(name, ValueError(problem), f"adj_{parameter}")
    return given


def launch_adjoint(call: Call, adj_inputs: Sequence[Any], adj_outputs: Sequence[Any]) -> None:
    """Differentiates at the values that the arrays hold now. An adjoint of None means `.grad`."""
    given = _given_adjoints(call, adj_inputs, adj_outputs)
    cotangents = Cotangents(call.arrays.values())
    active = {
        k: cotangents.of(x) for k, x in call.arrays.items() if cotangents.is_active(x)
    } | given
    if not active or 0 in call.extents:
        return
    name = f"the adjoint of `{call.kernel.key}`"
    with recording.operation(name, list(call.arrays.values()), list(active.values())):
        before = list(cotangents.retaining(call.written))
        Adjoint(call, active.keys(), replay=True).run(
            lambda k: active[k] if k in active else cotangents.of(call.arrays[k])
        )
        cotangents.retain(before)
        cotangents.finish()
