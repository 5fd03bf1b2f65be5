"""Faults to plant in a worker, to show that the fuzzer would find them."""

import os
import signal
import time
from unittest import mock

from fuzz import runner
from treadle._analysis.access import lanes
from treadle._autodiff import transpose
from treadle._frontend import operators, references, tiles
from treadle._llvm import partials
from treadle._pipeline import program


def in_vectoriser(comparison, case):
    """A clamped index is trusted to be consecutive."""
    blend = lanes._blend

    def trusting(a, b):
        spread = blend(a, b)
        return spread._replace(exact=spread.step is not None)

    with mock.patch.object(lanes, "_blend", trusting):
        return runner.compare(comparison, case)


def in_transposer(comparison, case):
    """A cell that is overwritten keeps its cotangent."""
    with mock.patch.object(transpose, "is_store", lambda instr: False):
        return runner.compare(comparison, case)


def in_exact_sum(comparison, case):
    """Partial sums of float64 drop their rounding errors."""
    with mock.patch.object(
        partials, "_rounding_error", lambda w, *_: w.constant(partials.F64, 0.0)
    ):
        return runner.compare(comparison, case)


def in_front_end(comparison, case):
    """`<=` means `<`, for the interpreter and all compiled code alike."""
    with mock.patch.dict(operators._COMPARISONS, {"<=": operators._COMPARISONS["<"]}):
        return runner.compare(comparison, case)


def in_updated_argument(comparison, case):
    """A builtin updates a copy of its argument."""
    with mock.patch.object(references.Argument, "write", lambda self, value: None):
        return runner.compare(comparison, case)


def in_tile_overlap(comparison, case):
    """A tile is read while an operation writes to it."""
    with mock.patch.object(tiles.Tile, "apart_from", lambda self, target: self):
        return runner.compare(comparison, case)


def in_alias_analysis(comparison, case):
    """An array that is reached by address is taken to overlap no argument."""
    pairs = program.Program.pairs_that_matter

    def direct(self, for_races):
        return [pair for pair in pairs(self, for_races) if program.INDIRECT not in pair]

    with mock.patch.object(program.Program, "pairs_that_matter", direct):
        return runner.compare(comparison, case)


def death_or_hang(comparison, case):
    if case.seed == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600 * (case.seed == 2))
    return runner.Outcome(runner.PASSED)
