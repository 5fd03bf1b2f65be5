"""The list of passes, and the choices between them and the back end."""

import dataclasses
import functools
import os
import sys
from typing import NamedTuple

from treadle._analysis.effects import OUTSIDE, effects_of
from treadle._analysis.local_arrays import check_lifetimes
from treadle._analysis.races import may_race
from treadle._analysis.strategies import (
    LaunchFacts,
    Method,
    Strategies,
    Strategy,
    carried_over,
    choose_strategies,
)
from treadle._analysis.targets import Group
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.ops import Update
from treadle._ir.printer import to_text
from treadle._ir.verifier import verify
from treadle._llvm import abi
from treadle._llvm.emitter import Unit
from treadle._llvm.entry import ArrayLayout, write_entry
from treadle._llvm.llvm import Module
from treadle._llvm.operands import piece_types
from treadle._llvm.target import Target
from treadle._passes.counting import counting_slice
from treadle._passes.dead_code import without_dead_code
from treadle._passes.finite import checked_for_finite
from treadle._passes.inline import inlined, with_accesses_inlined
from treadle._passes.outline import FOR_CPU, outlined
from treadle._passes.watch import Naming, watched
from treadle._passes.widen import widened
from treadle._pipeline.program import INDIRECT, Program, owners
from treadle._pipeline.variant import CONFORMS, SELF_OVERLAPPING, STRIDED, Variant
from treadle._pipeline.widths import Width, best_width, needs_one_lane, total_size

PASSES = (inlined, without_dead_code)


class CodeOptions(NamedTuple):
    """All besides the program and the variant that shapes the code."""

    target: Target
    lanes: int | None
    check_bounds: bool
    forced: str | None
    check_races: bool = False
    verify_fp: bool = False
    cache_bytes: int = 0


def dump(stage: str, text: "functools.partial[str]", asked_as: str = "") -> None:
    if (asked_as or stage) in os.environ.get("TREADLE_DUMP", "").split(","):
        print(f"; after {stage}\n{text()}", file=sys.stderr)


def _inspected(stage: str, function: Function) -> Function:
    dump(stage, functools.partial(to_text, function))
    if os.environ.get("TREADLE_VERIFY"):
        verify(function, stage)
    return function


@functools.lru_cache(maxsize=16)
def optimised(program: Program, verify_fp: bool = False) -> Function:
    function = _inspected("frontend", program.function)
    for instr in function.body.walk():
        if instr.op is ops.PULLBACK:
            raise CompileError("`func_grad` gives a derivative for reverse mode only", instr.span)
    if verify_fp:
        function = _inspected("checked", checked_for_finite(function, program.is_derivative))
    for run in PASSES:
        function = _inspected(run.__name__, run(function))
    check_lifetimes(function)
    return function


def sharing_groups(program: Program, variant: Variant, for_races: bool = False) -> list[Group]:
    """The written arrays, each joined with those that overlap it."""
    sets = {position: frozenset([position]) for position in sorted(program.all_written)}
    overlaps = {*variant.overlaps, *[(INDIRECT, position) for position in program.reach]}
    # Whatever overlaps an array whose address is followed can be reached through that address too.
    overlaps |= {
        (INDIRECT, x) for pair in variant.overlaps if program.reach & {*pair} for x in pair
    }
    for pair in (x for x in program.pairs_that_matter(for_races) if x in overlaps):
        joined = frozenset(pair).union(*[sets.get(position, ()) for position in pair])
        sets.update(dict.fromkeys(joined, joined))
    owner_of = owners(program.parameters)
    return [
        Group(
            sum(1 << position for position, owner in enumerate(owner_of) if owner in members)
            | (OUTSIDE if INDIRECT in members else 0),
            program.observes(members),
            len(members) > 1
            or any(k == INDIRECT or variant.layouts[k] & SELF_OVERLAPPING for k in members),
        )
        for members in dict.fromkeys(sets.values())
    ]


def array_layouts(program: Program, variant: Variant) -> list[ArrayLayout]:
    flags = [variant.layouts[owner] for owner in owners(program.parameters)]
    return [ArrayLayout(bool(each & STRIDED), bool(each & CONFORMS)) for each in flags]


def _outlined(
    kernel: Function, strategies: dict[Instr, Strategy]
) -> tuple[Function, dict[Instr, Strategy]]:
    """It comes last, since a call would hide from the analyses which cells a thread owns."""
    movable = {
        atomic
        for atomic, strategy in strategies.items()
        if atomic.op is ops.ACCUMULATE and strategy.method is not Method.PARTIALS
    }
    smaller, originals = outlined(kernel, FOR_CPU, movable)
    if smaller is kernel:
        return kernel, strategies
    return _inspected("outlined", smaller), carried_over(strategies, originals)


class Schedule:
    """How one variant of a program is going to run."""

    def __init__(self, program: Program, variant: Variant, settings: CodeOptions) -> None:
        self.program, self.variant, self.settings = program, variant, settings
        self.kernel = optimised(program, settings.verify_fp)
        self.size = total_size(self.kernel)
        self.has_loops = ops.LOOP in self.kernel.ops
        groups = sharing_groups(program, variant)
        launch = LaunchFacts(
            variant.rank, program.batch_axes, not variant.short_rows, program.exact, settings.forced
        )
        if settings.check_races and not program.is_derivative:
            self.kernel = _inspected("watched", self._watched())
        strategies = choose_strategies(self.kernel, groups, launch)
        if (wider := widened(self.kernel, self._dense_records(strategies))) is not self.kernel:
            self.kernel = _inspected("widened", wider)
            strategies = choose_strategies(self.kernel, groups, launch)
        if ops.WATCH in self.kernel.ops:
            strategies.serial_axes = variant.rank
            strategies.why_scalar = strategies.why_uncounted = "it is checked for races"
        self.strategies = strategies
        self.lanes, self.why_these_lanes = self._choose_lanes(self.kernel, strategies.why_scalar)
        self.counting: Function | None = None
        if strategies.serial_axes and not strategies.why_uncounted:
            written = sum(group.arrays for group in groups)
            self.counting = counting_slice(self.kernel, strategies.ordered, written)
        self.why_uncounted = (
            strategies.why_uncounted
            or "what a thread takes depends on an atomic's result, or on what the launch writes"
        )

    def _watched(self) -> Function:
        program, rank = self.program, self.variant.rank
        kernel = with_accesses_inlined(self.kernel)
        names = [program.parameters[owner].name for owner in owners(program.parameters)]
        accesses = may_race(kernel, sharing_groups(program, self.variant, for_races=True), rank)
        return (
            watched(kernel, accesses, Naming(names, rank, program.first_thread))
            if accesses
            else self.kernel
        )

    def _dense_records(self, strategies: Strategies) -> set[Instr]:
        """The atomics on dense parameters that get no other kind."""
        pairs = zip(self.kernel.body.params, owners(self.program.parameters), strict=True)
        dense = {param for param, owner in pairs if not self.variant.layouts[owner] & STRIDED}
        kinds: dict[object, set[object]] = {}
        for atomic, strategy in strategies.of.items():
            kinds.setdefault(atomic.args[0], set()).add((atomic.attr, strategy.method))
        uniform = {array for array, each in kinds.items() if each == {(Update.ADD, Method.RECORDS)}}
        return {atomic for atomic in strategies.of if atomic.args[0] in dense & uniform}

    def _choose_lanes(self, kernel: Function, why_scalar: str | None) -> Width:
        has_tiles, settings = bool(self.program.block_size), self.settings
        if reason := why_scalar or needs_one_lane(kernel, has_tiles):
            return Width(1, reason)
        if settings.lanes:
            return Width(settings.lanes, "`config.lanes` says so")
        methods = {strategy.method for strategy in self.strategies.of.values()}
        return best_width(kernel, self.variant, settings.target.lanes, has_tiles, methods)

    def counters(self) -> list[abi.Counter]:
        effects, counters, word = effects_of(self.kernel), [], self.variant.rank
        for param in self.kernel.body.params:
            for atomic in self.strategies.ordered if self.counting else ():
                if effects.roots_of(atomic.args[0]) & effects.roots_of(param):
                    size, ndim = param.type
                    counters.append(abi.Counter(word, ndim, size, ops.moved_type(atomic).size))
                    break
            word += len(piece_types(param.type))
        return counters

    def emit(self) -> Unit:
        variant, settings = self.variant, self.settings
        shape = (variant.rank, not variant.short_rows, array_layouts(self.program, variant))
        kernel, strategies = _outlined(self.kernel, self.strategies.of)
        unit = Unit(
            settings.target,
            self.lanes,
            settings.check_bounds,
            self.program.exact,
            strategies,
            Module(0 if settings.target.has_mask_registers else settings.target.lanes),
            settings.cache_bytes,
        )
        write_entry(unit, abi.ENTRY, kernel, *shape)
        if self.counting:
            plain = Strategy(Method.IN_LANE_ORDER, "the counters are private")
            atomics = [instr for instr in self.counting.body.walk() if instr.op in ops.ATOMICS]
            kernel, strategies = _outlined(self.counting, dict.fromkeys(atomics, plain))
            counting = dataclasses.replace(
                unit,
                lanes=self._choose_lanes(self.counting, None).lanes,
                strategies=strategies,
                remarks={},
                check_bounds=True,
            )
            write_entry(counting, abi.COUNT_ENTRY, kernel, *shape)
        return unit
