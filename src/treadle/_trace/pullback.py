"""The pullback of a pure trace, as another: it runs the steps again, as a tape would, and reverses.

    launch `square` over [8] (&%0)          %2 = allocate float32[8]
                                       ->   copy %2 <- %0
                                            launch `the transpose…` over [8] (%2, &%1)

So nothing but the arguments is kept between the two passes, and the backward one is one call.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from treadle._autodiff.pruning import pruned as pruned_function
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.values import part_types
from treadle._passes.batch import with_values_in_arrays
from treadle._passes.inline import flattened
from treadle._pipeline import Parameter, Program
from treadle._pipeline.footprint import footprint
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import owners
from treadle._stacks import on_large_stack
from treadle._trace.adjoints import temporary, written_part
from treadle._trace.cotangents import Cotangents, has_floats
from treadle._trace.nodes import (
    Allocate,
    Buffer,
    Copy,
    Fill,
    Launch,
    Rewind,
    Step,
    buffers_in,
    reads,
    rewritten,
    writes,
)
from treadle._trace.prune import pruned
from treadle._trace.reverse import reverse
from treadle._types import ArrayType


def can_pull_back(steps: Sequence[Step]) -> bool:
    """Not through branches, loops and rules, or where floats might travel under another type."""
    for step in steps:
        if not isinstance(step, Allocate | Fill | Copy | Launch):
            return False
        if type(step) is Launch and step.program.indirection:
            return False
        for view in (*reads(step), *writes(step)):
            if view.dtype != view.buffer.dtype:
                is_constant = type(step) is Fill
                if has_floats(view.buffer.dtype) or (has_floats(view.dtype) and not is_constant):
                    return False
    return True


def pullback(
    steps: Sequence[Step], seeds: Mapping[Buffer, Buffer], wanted: Sequence[Buffer]
) -> tuple[list[Step], list[Buffer]]:
    """`seeds` has a buffer for the cotangent of each result that has one. The steps take those as
    further arguments, and leave the cotangents of the `wanted` arguments in the buffers given."""
    taped, cotangents = _with_rewinds(_needed_for(steps, seeds.keys())), Cotangents()
    for result, cotangent in seeds.items():
        cotangents.seed(result, cotangent)
    cotangents.activate([buffer.whole() for buffer in wanted])
    forward = [step for step in taped if type(step) is not Rewind]
    backward = reverse(
        taped, cotangents, unbound={*seeds.values()}.union(*map(buffers_in, forward))
    )
    found = [cotangents.of(buffer.whole(), backward).buffer for buffer in wanted]
    return pruned([*forward, *backward], found)[0], found


def without_prints(steps: Sequence[Step]) -> list[Step]:
    """For steps that run a second time."""

    def silenced(step: Step) -> list[Step]:
        if type(step) is Launch and step.program.prints:
            return _only_writing(step, step.program.written)
        return [step]

    return rewritten(steps, silenced)


def _needed_for(steps: Sequence[Step], results: Collection[Buffer]) -> list[Step]:
    """Launches lose their unused results too, as zero times an infinite slope would be NaN."""
    live, kept = set(results), list[Step]()
    for step in reversed(without_prints(pruned(steps, results)[0])):
        if type(step) is Launch:
            step = _with_computed_values_as_arrays(step)
            buffers = [view.buffer for view in step.views.values()]
            live.update(buffer for buffer in buffers if buffers.count(buffer) > 1)
            unused = {k for k, view in step.views.items() if view.buffer not in live}
            is_whole = step.program.written.isdisjoint(unused) and step.program.written
            kept += [step] if is_whole else _only_writing(step, step.program.written - unused)
        else:
            # Nothing can fail between a save and its restore and still be seen.
            kept.append(Copy(step.target, step.source) if isinstance(step, Copy) else step)
        live.update(view.buffer for view in reads(step))
    return kept[::-1]


def _with_computed_values_as_arrays(launch: Launch) -> Launch:
    """Only an array can have a cotangent. Constants stay, since they say which rows it writes."""
    parameters = launch.program.parameters
    computed = frozenset(k for k in launch.views if not isinstance(parameters[k].type, ArrayType))
    return (
        dataclasses.replace(launch, program=_taking_arrays(launch.program, computed))
        if computed
        else launch
    )


@memoised
@on_large_stack
def _taking_arrays(program: Program, positions: frozenset[int]) -> Program:
    parameters = [
        Parameter(name, ArrayType(type, 0) if k in positions else type)
        for k, (name, type) in enumerate(program.parameters)
    ]
    lengths = [len(part_types(type)) for _, type in program.parameters]
    kept = set(range(len(lengths))) - positions
    with room_to_recurse():
        return program.remade(parameters, with_values_in_arrays(program.function, lengths, kept))


def _only_writing(launch: Launch, positions: frozenset[int]) -> list[Step]:
    if not positions:
        return []
    program = _only_for(launch.program, positions)
    return [Launch(program, launch.extents, launch.arguments, launch.device, launch.settings)]


@memoised
@on_large_stack
def _only_for(program: Program, positions: frozenset[int]) -> Program:
    """It also drops prints and asserts."""
    with room_to_recurse():
        in_ir = map(owners(program.parameters).index, sorted(positions))
        return program.remade(
            program.parameters, pruned_function(flattened(program.function), in_ir)
        )


def _with_rewinds(steps: Sequence[Step]) -> list[Step]:
    """Saves what each step overwrites, in the buffers that a derivative may read."""
    taped, read = list[Step](), set[Buffer]()
    for step in steps:
        if type(step) is Launch:
            read.update(
                x.buffer for k, x in step.views.items() if k in footprint(step.program).read
            )
            parts = [written_part(step, k) for k in step.program.written if k in step.views]
        else:
            parts = list(writes(step))
        rewinds = [Rewind(x, temporary(x, taped)) for x in parts if x.size and x.buffer in read]
        taped += [Copy(each.earlier, each.target) for each in rewinds]
        taped += step, *rewinds
    return taped
