"""The list of passes, and the choices between them and the back end."""

import functools
import os
import sys
from typing import NamedTuple

from treadle._analysis.strategies import Group, Strategies, choose_strategies
from treadle._backend.emitter import Unit
from treadle._backend.entry import ArrayLayout, write_entry
from treadle._backend.target import Target
from treadle._ir import ops
from treadle._ir.nodes import Function
from treadle._ir.printer import to_text
from treadle._ir.verifier import verify
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import inlined
from treadle._pipeline.program import Program, owners
from treadle._pipeline.variant import CONFORMS, SELF_OVERLAPPING, STRIDED, Variant

PASSES = (inlined, without_dead_code)

# Past this many instructions, SIMD code takes too long to compile for what it gains.
_LARGEST_VECTORISED = 6000
# Below this, a kernel has registers to spare for a second group, which hides latency.
_LARGEST_DOUBLED = 150


class Settings(NamedTuple):
    """All besides the program and the variant that shapes the code."""

    target: Target
    lanes: int | None
    check_bounds: bool


def dump(stage: str, text: "functools.partial[str]") -> None:
    if stage in os.environ.get("TREADLE_DUMP", "").split(","):
        print(f"; after {stage}\n{text()}", file=sys.stderr)


def _inspected(stage: str, function: Function) -> Function:
    dump(stage, functools.partial(to_text, function))
    if os.environ.get("TREADLE_VERIFY"):
        verify(function, stage)
    return function


@functools.lru_cache(maxsize=16)
def optimised(program: Program) -> Function:
    function = _inspected("frontend", program.function)
    for run in PASSES:
        function = _inspected(run.__name__, run(function))
    return function


def sharing_groups(program: Program, variant: Variant) -> list[Group]:
    """The written parameters, each joined with those that overlap it."""
    sets = {position: frozenset([position]) for position in sorted(program.written)}
    for pair in variant.overlaps:
        joined = frozenset(pair).union(*[sets.get(position, ()) for position in pair])
        sets.update(dict.fromkeys(joined, joined))
    owner_of = owners(program.parameters)
    return [
        Group(
            sum(1 << position for position, owner in enumerate(owner_of) if owner in members),
            program.observes(members),
            len(members) > 1 or any(variant.layouts[k] & SELF_OVERLAPPING for k in members),
        )
        for members in dict.fromkeys(sets.values())
    ]


class Schedule:
    """How one variant of a program is going to run."""

    def __init__(self, program: Program, variant: Variant, settings: Settings) -> None:
        self.program, self.variant, self.settings = program, variant, settings
        self.kernel = optimised(program)
        self.size = sum(function.size for function in self.kernel.reachable())
        self.has_loops = ops.LOOP in self.kernel.ops
        self.strategies: Strategies = choose_strategies(
            self.kernel,
            sharing_groups(program, variant),
            variant.rank,
            program.batch_axes,
            in_rows=not variant.short_rows,
        )
        self.lanes, self.why_these_lanes = self._choose_lanes()

    def _choose_lanes(self) -> tuple[int, str]:
        native = self.settings.target.lanes
        if self.strategies.serial_axes:
            return 1, "its threads run in order"
        if self.settings.lanes:
            return self.settings.lanes, "`config.lanes` says so"
        if self.size > _LARGEST_VECTORISED:
            return 1, f"it has {self.size} instructions, which would be slow to compile as SIMD"
        if self.has_loops and self.size <= _LARGEST_DOUBLED and not self.variant.short_rows:
            return 2 * native, "two registers' worth keeps its loops busy"
        return native, "that fills a register"

    def emit(self) -> Unit:
        variant, settings = self.variant, self.settings
        unit = Unit(settings.target, self.lanes, settings.check_bounds, self.strategies.of)
        flags = [variant.layouts[owner] for owner in owners(self.program.parameters)]
        layouts = [ArrayLayout(bool(each & STRIDED), bool(each & CONFORMS)) for each in flags]
        write_entry(unit, self.kernel, variant.rank, not variant.short_rows, layouts)
        return unit
