"""Tells users how a kernel is going to run, by source line."""

import linecache

from treadle import _settings
from treadle._analysis.strategies import LOCAL_ARRAY, OBSERVED
from treadle._analysis.targets import is_float_sum
from treadle._diagnostics import Span
from treadle._frontend.lowering import room_to_recurse
from treadle._pipeline.executable import code_options, compiled_variants
from treadle._pipeline.program import Program
from treadle._pipeline.stages import Schedule
from treadle._pipeline.variant import usual_variant

_NO_LINE = ("", 0)


def explain(program: Program) -> str:
    variant = compiled_variants(program)[-1:] or [usual_variant(program)]
    with room_to_recurse():
        schedule = Schedule(program, variant[0], code_options(_settings.in_force))
        remarks = schedule.emit().remarks
    lines = [_heading(schedule), *_summary(schedule)]
    notes: dict[tuple[str, int], dict[str, None]] = {}

    def note(span: Span | None, text: str) -> None:
        notes.setdefault(span[:2] if span else _NO_LINE, {})[text] = None

    for atomic, strategy in schedule.strategies.of.items():
        is_exact = (
            is_float_sum(atomic)
            and program.exact
            and strategy.reason not in (OBSERVED, LOCAL_ARRAY)
        )
        what = f"{'exact ' if is_exact else ''}atomic {atomic.attr.value}"
        order = ", in thread order" if atomic in schedule.strategies.ordered else ""
        note(atomic.span, f"{what}{order}: {strategy.method.value}, because {strategy.reason}")
    for span, text in remarks:
        if span:
            note(span, text)
    for (file, line), texts in sorted(notes.items()):
        source = linecache.getline(file, line).strip()
        lines.append(f"{file}:{line}: {source}" if line else "added by the compiler:")
        lines += [f"    {text}" for text in texts]
    return "\n".join(lines)


def _heading(schedule: Schedule) -> str:
    variant = schedule.variant
    facts = [f"{variant.rank} launch {'axis' if variant.rank == 1 else 'axes'}"]
    if variant.short_rows:
        facts.append("short rows")
    names = [parameter.name for parameter in schedule.program.parameters]
    facts += [f"`{names[a]}` overlapping `{names[b]}`" for a, b in variant.overlaps]
    mode = "deterministic" if schedule.program.exact else "determinism not guaranteed"
    return f"kernel `{schedule.program.name}` ({mode}), with {', '.join(facts)}"


def _summary(schedule: Schedule) -> list[str]:
    strategies, lanes = schedule.strategies, schedule.lanes
    simd = "not vectorised" if lanes == 1 else f"vectorised, {lanes} lanes"
    culprits = sorted({atomic.span.line for atomic in strategies.ordered if atomic.span})
    where = f"{'lines' if len(culprits) > 1 else 'line'} {', '.join(map(str, culprits))}"
    if not strategies.serial_axes:
        sharing = "runs in parallel"
    elif schedule.counting:
        sharing = f"runs in parallel: the slots of {where} are counted first"
    else:
        whole = strategies.serial_axes == schedule.variant.rank
        extent = "on one core" if whole else f"along its last {strategies.serial_axes} of the axes"
        sharing = f"runs in order {extent}, for {where}: {schedule.why_uncounted}"
    return [f"  {simd}: {schedule.why_these_lanes}", f"  {sharing}"]
