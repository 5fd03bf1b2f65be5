"""Makes a launch plan from object code and its blueprint.

A blueprint is in JSON's types and refers to nothing in this process, so the cache can hold it.
"""

from typing import Any

from treadle import _native
from treadle._llvm import abi, jit

PLANNER = "treadle_planner"


def entry_of_step(number: int) -> str:
    return f"treadle_step{number}"


def link(blueprint: Any, code: bytes) -> _native.Plan:
    counters = [_native.Counter(*counter) for counter in blueprint["counters"]]
    symbols = [abi.ENTRY, abi.COUNT_ENTRY] if counters else [abi.ENTRY]
    if order := blueprint["reordering"]:
        symbols += [PLANNER, *map(entry_of_step, range(len(order["steps"])))]
    library, reordering = jit.load(code, symbols), None
    slots = _native.Slots(library[abi.COUNT_ENTRY], counters) if counters else None
    direct = _step(library[abi.ENTRY], blueprint, slots)
    if order:
        steps = [_step(library[entry_of_step(k)], each) for k, each in enumerate(order["steps"])]
        reordering = _native.Reordering(library[PLANNER], order["facts"], steps, order["fillable"])
    sites = [_native.Site(*site) for site in blueprint["sites"]]
    launch = blueprint["name"], blueprint["rank"], blueprint["batch_axes"]
    return _native.Plan(*launch, [direct], sites, library, blueprint["first_thread"], reordering)


def _step(entry: int, described: Any, slots: _native.Slots | None = None) -> _native.Step:
    sinks = [_native.Sink(*sink) for sink in described["sinks"]]
    pace = described["lanes"], described["cost"], described["serial_axes"]
    return _native.Step(
        entry, *pace, sinks, described["has_loops"], slots, described["axes"], described["rows"]
    )
