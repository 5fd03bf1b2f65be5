"""Tells users how a kernel is going to run, by source line."""

import functools
import linecache
import math

from treadle import _settings
from treadle._analysis.access.bounds import Sizes
from treadle._analysis.access.targets import is_float_sum
from treadle._analysis.strategies import LOCAL_ARRAY, OBSERVED
from treadle._diagnostics import Span
from treadle._frontend.lowering import room_to_recurse
from treadle._llvm.emitter import Unit
from treadle._passes.reorder.jobs import Gather
from treadle._pipeline.emission import emit
from treadle._pipeline.executable import code_options, compiled_variants
from treadle._pipeline.parts import reach_in, steering
from treadle._pipeline.program import Program, owners
from treadle._pipeline.schedule import Schedule, ScheduledStep
from treadle._pipeline.stages import scheduled
from treadle._pipeline.variant import usual_variant

_NO_LINE = ("", 0)
_USUAL_EXTENT = 4096


Notes = dict[tuple[str, int], dict[str, None]]


def explain(program: Program) -> str:
    variant = compiled_variants(program)[-1:] or [usual_variant(program)]
    with room_to_recurse():
        schedule = scheduled(program, variant[0], code_options(_settings.in_force))
        direct, reordered, _ = emit(schedule)
    lines = [_heading(schedule)]
    for number, (step, unit) in enumerate(zip(schedule.reordered, reordered, strict=True), 1):
        lines += [f"step {number}: {_purpose(schedule, step)}", *_step(schedule, step, unit)]
    if reordered:
        lines.append("or, if that order does not suit the arguments, in one step")
    return "\n".join([*lines, *_step(schedule, schedule.direct, direct)])


def _purpose(schedule: Schedule, step: ScheduledStep) -> str:
    if step.job is None:
        return f"each thread, with the lanes along axis {step.axes[-1]}"
    program = schedule.program
    names = [f"`{program.parameters[owners(program.parameters)[k]].name}`" for k in step.arrays]
    if isinstance(step.job, Gather):
        return f"each cell of {' and '.join(names)} gathers its terms"
    return f"the sums into {' and '.join(names)}, with their loops outside the threads"


def _step(schedule: Schedule, step: ScheduledStep, unit: Unit) -> list[str]:
    notes: Notes = {}
    note = functools.partial(_add_note, notes)
    exact = "exact " if schedule.program.exact else ""
    if isinstance(step.job, Gather):
        for site in (site for source in step.job.sources for site in source.sites):
            note(site.span, f"{exact}atomic add: summed in registers, by the cell's own thread")
    else:
        for atomic, strategy in step.strategies.of.items():
            is_exact = is_float_sum(atomic) and strategy.reason not in (OBSERVED, LOCAL_ARRAY)
            what = f"{exact if is_exact else ''}atomic {atomic.attr.value}"
            order = ", in thread order" if atomic in step.strategies.ordered else ""
            note(atomic.span, f"{what}{order}: {strategy.method.value}, because {strategy.reason}")
    if schedule.reordering and step is schedule.reordered[0]:
        for span in schedule.reordering.staged:
            note(span, "a value is kept in scratch memory for the later steps")
    for span, text in unit.remarks:
        if span:
            note(span, text)
    return [*_summary(step), *_by_line(notes)]


def _add_note(notes: Notes, span: Span | None, text: str) -> None:
    notes.setdefault((span.file, span.line) if span else _NO_LINE, {})[text] = None


def _by_line(notes: Notes) -> list[str]:
    lines = []
    for (file, line), texts in sorted(notes.items()):
        source = linecache.getline(file, line).strip()
        lines.append(f"{file}:{line}: {source}" if line else "added by the compiler:")
        lines += [f"    {text}" for text in texts]
    return lines


def explain_division(program: Program, sizes: Sizes | None) -> str:
    """Without `sizes`, all extents and integers are taken to be one large number."""
    program = program.with_values_as_arrays()
    reach = reach_in(program, sizes := sizes or _usual_sizes(program))
    names = [f"`{parameter.name}`" for parameter in program.parameters]
    axes = f"{'axes' if len(reach.axes) > 1 else 'axis'} {' and '.join(map(str, reach.axes))}"
    lines = [f"across devices: {f'divided along {axes}' if reach.axes else 'not divided'}"]
    for name, array in zip(names, reach.arrays, strict=True):
        for k, each in array.following.items():
            if not each.is_private:
                offsets = f"{math.ceil(each.low):+} to {math.floor(each.high):+}"
                periodic = ", periodic" if each.wraps else ""
                lines.append(f"  {name} needs a halo along axis {k}: {offsets}{periodic}")
    notes: Notes = {}
    for instr, reason, position, array_axis, launch_axis in reach.obstacles:
        if position is not None and array_axis is not None:
            effect = f"{names[position]} is gathered if it is sharded along axis {array_axis}"
        else:
            effect = "every array is gathered"
            effect += "" if launch_axis is None else f" along launch axis {launch_axis}"
            effect += "" if position is None else f", for the write to {names[position]}"
        _add_note(notes, instr.span, f"{effect}: {reason}")
    if notes and (traced := steering(program) - dict(sizes.integers).keys()):
        unknown = " and ".join(names[position] for position in sorted(traced))
        lines.append(f"  the reach may depend on {unknown}, which it would help not to trace")
    return "\n".join([*lines, *_by_line(notes)])


def _usual_sizes(program: Program) -> Sizes:
    shapes = tuple((_USUAL_EXTENT,) * parameter.type.ndim for parameter in program.parameters)
    integers = tuple((position, _USUAL_EXTENT) for position in sorted(steering(program)))
    return Sizes((_USUAL_EXTENT,) * usual_variant(program).rank, shapes, integers)


def _heading(schedule: Schedule) -> str:
    variant = schedule.variant
    facts = [f"{variant.rank} launch {'axis' if variant.rank == 1 else 'axes'}"]
    if variant.short_rows:
        facts.append("short rows")
    names = [parameter.name for parameter in schedule.program.parameters]
    facts += [f"`{names[a]}` overlapping `{names[b]}`" for a, b in variant.overlaps]
    mode = "deterministic" if schedule.program.exact else "determinism not guaranteed"
    return f"kernel `{schedule.program.name}` ({mode}), with {', '.join(facts)}"


def _summary(step: ScheduledStep) -> list[str]:
    strategies, lanes = step.strategies, step.width.lanes
    simd = "not vectorised" if lanes == 1 else f"vectorised, {lanes} lanes"
    culprits = sorted({atomic.span.line for atomic in strategies.ordered if atomic.span})
    where = f"{'lines' if len(culprits) > 1 else 'line'} {', '.join(map(str, culprits))}"
    if step.listing:
        sharing = "runs in parallel if the indices that its threads load differ, and else in order"
    elif not strategies.serial_axes:
        sharing = "runs in parallel"
    elif step.counting:
        sharing = f"runs in parallel: the slots of {where} are counted first"
    elif step.halves and step.halves.is_only_way:
        sharing = f"runs in parallel, but for its writes, which take turns because of {where}"
    else:
        whole = strategies.serial_axes == len(step.axes)
        extent = "on one core" if whole else f"along its last {strategies.serial_axes} of the axes"
        sharing = f"runs in order {extent}, for {where}: {strategies.why_uncounted}"
    lines = [f"  {simd}: {step.width.reason}", f"  {sharing}"]
    if step.halves and not step.halves.is_only_way:
        lanes = step.halves.heads.width.lanes
        simd = f", {lanes} lanes at a time" if lanes > 1 else ""
        lines.append(f"  or, if that is faster, all but its writes runs ahead in parallel{simd}")
    if (rows := step.traversal.rows_at_once) > 1:
        lines.append(f"  {rows} rows at once, whose loops share loads")
    return lines
