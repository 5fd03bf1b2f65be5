"""Writes a schedule as one LLVM module, and describes it for `linking.py`."""

import dataclasses
from typing import Any, NamedTuple

from treadle._analysis.effects import effects_of
from treadle._analysis.strategies import Method, Strategy
from treadle._ir import ops
from treadle._llvm import abi
from treadle._llvm.emitter import Unit
from treadle._llvm.entry import Traversal, write_entry, write_planner
from treadle._llvm.llvm import Module
from treadle._llvm.operands import piece_types
from treadle._pipeline.linking import PLANNER, entry_of_step
from treadle._pipeline.schedule import Schedule, ScheduledStep
from treadle._pipeline.stages import in_small_functions, width_of_counting
from treadle._pipeline.widths import total_size

# Only a first guess: the runtime times any launch that is not tiny.
_NANOSECONDS_PER_INSTRUCTION = 0.3


class Emitted(NamedTuple):
    """The steps' units share a module and its sites."""

    direct: Unit
    reordered: list[Unit]
    description: dict[str, Any]  # In JSON's types.


def emit(schedule: Schedule) -> Emitted:
    options, step = schedule.options, schedule.direct
    module = Module(0 if options.target.has_mask_registers else options.target.lanes)
    blank = Unit(options.target, 1, options.check_bounds, schedule.program.exact, {}, module)
    blank.cache_bytes = options.cache_bytes
    # One lane walks a tile's rows, which LLVM can do several elements at a time.
    module.has_plain_loops = bool(schedule.program.block_size) and step.width.lanes == 1
    direct, halves = _write_direct(blank, step), step.halves
    if step.counting:
        plain = Strategy(Method.IN_LANE_ORDER, "the counters are private")
        atomics = [instr for instr in step.counting.body.walk() if instr.op in ops.ATOMICS]
        counting = step._replace(
            kernel=step.counting,
            traversal=step.traversal._replace(rows_at_once=1),
            width=width_of_counting(schedule),
            strategies=dataclasses.replace(step.strategies, of=dict.fromkeys(atomics, plain)),
        )
        _write(dataclasses.replace(blank, check_bounds=True), abi.COUNT_ENTRY, counting)
    if step.listing:
        layouts = [layout._replace(conforms=False) for layout in step.traversal.layouts]
        unit = dataclasses.replace(blank, check_bounds=True, sinks={}, remarks={})
        write_entry(unit, abi.KEYS_ENTRY, step.listing, Traversal(1, True, layouts))
    units = [_write(blank, entry_of_step(k), x) for k, x in enumerate(schedule.reordered)]
    description = {**_described(step, direct), "counters": _counters(step), "reordering": None}
    description["halves"] = halves and {
        "lanes": halves.heads.width.lanes,
        "width": halves.record_words,
        "is_only_way": halves.is_only_way,
    }
    if reordering := schedule.reordering:
        write_planner(
            blank,
            PLANNER,
            reordering.planner,
            len(step.axes),
            schedule.reordered[0].traversal.layouts,
        )
        words = _first_words(step)
        description["reordering"] = {
            "steps": list(map(_described, schedule.reordered, units)),
            "facts": reordering.facts,
            "fillable": [words[k] for k in reordering.fillable],
        }
    return Emitted(direct, units, description)


def _write_direct(blank: Unit, step: ScheduledStep) -> Unit:
    if not (halves := step.halves):
        return _write(blank, abi.ENTRY, step)
    _write(blank, abi.HEADS_ENTRY, halves.heads)
    tails = _write(blank, abi.TAILS_ENTRY, halves.tails)
    # One launch may run both, so they number their sinks together.
    return tails if halves.is_only_way else _write(blank, abi.ENTRY, step, tails.sinks)


def _write(
    blank: Unit, name: str, step: ScheduledStep, sinks: dict[abi.Sink, int] | None = None
) -> Unit:
    kernel, strategies = in_small_functions(step.kernel, step.strategies.of)
    unit = dataclasses.replace(
        blank, lanes=step.width.lanes, strategies=strategies, sinks=sinks or {}, remarks={}
    )
    write_entry(unit, name, kernel, step.traversal)
    return unit


def _described(step: ScheduledStep, unit: Unit) -> dict[str, Any]:
    return {
        "axes": step.axes,
        "lanes": unit.lanes,
        "cost": _NANOSECONDS_PER_INSTRUCTION * total_size(step.kernel) / unit.lanes,
        "rows": step.traversal.rows_at_once,
        "serial_axes": step.strategies.serial_axes,
        "lists_keys": step.listing is not None,
        "has_loops": ops.LOOP in step.kernel.ops,
        "sinks": list(unit.sinks),
    }


def _first_words(step: ScheduledStep) -> list[int]:
    """Where each parameter starts among the launch's arguments."""
    words = [len(step.axes)]
    for param in step.kernel.body.params:
        words.append(words[-1] + len(piece_types(param.type)))
    return words[:-1]


def _counters(step: ScheduledStep) -> list[abi.Counter]:
    if not step.counting:
        return []
    effects, counters = effects_of(step.kernel), []
    for param, word in zip(step.kernel.body.params, _first_words(step), strict=True):
        for atomic in step.strategies.ordered:
            if effects.roots_of(atomic.args[0]) & effects.roots_of(param):
                size, ndim = param.type
                counters.append(abi.Counter(word, ndim, size, ops.moved_type(atomic).size))
                break
    return counters
