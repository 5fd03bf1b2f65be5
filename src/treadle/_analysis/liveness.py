"""How many values a function holds at once."""

import itertools
from collections import Counter

from treadle._ir.nodes import Const, Function, Region, Value

# With more, nearly all are in memory however hard LLVM tries, and trying takes it minutes.
MOST_OPTIMISED = 2048


def most_live_values(function: Function) -> int:
    """A value counts from its definition to its last use, in program order."""
    clock = itertools.count()
    born: dict[Value, int] = {}
    last_used: dict[Value, int] = {}

    def survey(region: Region) -> None:
        born.update(dict.fromkeys(region.params, next(clock)))
        for instr in region.instrs:
            last_used.update(dict.fromkeys(instr.args, next(clock)))
            for inner in instr.regions:
                survey(inner)
            born.update(dict.fromkeys(instr.results, next(clock)))
        last_used.update(dict.fromkeys(region.yields, next(clock)))

    survey(function.body)
    used = [value for value in last_used if not isinstance(value, Const)]
    changes = Counter(born[value] for value in used)
    changes.subtract(last_used[value] for value in used)
    return max(itertools.accumulate(changes[time] for time in sorted(changes)), default=0)


def is_too_crowded_to_optimise(function: Function) -> bool:
    results = sum(len(instr.results) for instr in function.body.walk())
    may_be = results + len(function.body.params) > MOST_OPTIMISED
    return may_be and most_live_values(function) > MOST_OPTIMISED
