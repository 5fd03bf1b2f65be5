"""Makes a launch plan from loaded code and its blueprint.

A blueprint is in JSON's types and refers to nothing in this process, so the cache can hold it.
"""

from typing import Any, Protocol

from treadle import _native
from treadle._llvm import abi

PLANNER = "treadle_planner"


def entry_of_step(number: int) -> str:
    return f"treadle_step{number}"


class Addresses(Protocol):
    """Those of some code's symbols. It keeps the code in memory."""

    def __getitem__(self, symbol: str) -> int: ...


def _is_whole(blueprint: Any) -> bool:
    return not (blueprint["halves"] and blueprint["halves"]["is_only_way"])


def symbols_of(blueprint: Any) -> list[str]:
    symbols = [abi.ENTRY] if _is_whole(blueprint) else []
    if blueprint["halves"]:
        symbols += [abi.HEADS_ENTRY, abi.TAILS_ENTRY]
    if blueprint["counters"]:
        symbols.append(abi.COUNT_ENTRY)
    if blueprint["lists_keys"]:
        symbols.append(abi.KEYS_ENTRY)
    if order := blueprint["reordering"]:
        symbols += [PLANNER, *map(entry_of_step, range(len(order["steps"])))]
    return symbols


def link(blueprint: Any, library: Addresses) -> _native.Plan:
    counters = [_native.Counter(*counter) for counter in blueprint["counters"]]
    order, reordering = blueprint["reordering"], None
    slots = _native.Slots(library[abi.COUNT_ENTRY], counters) if counters else None
    list_keys = library[abi.KEYS_ENTRY] if blueprint["lists_keys"] else 0
    entry, tails = library[abi.ENTRY] if _is_whole(blueprint) else 0, None
    if halves := blueprint["halves"]:
        heads = library[abi.HEADS_ENTRY], halves["lanes"]
        tails = _native.Tails(*heads, library[abi.TAILS_ENTRY], halves["width"])
    direct = _step(entry, blueprint, slots, list_keys, tails)
    if order:
        steps = [_step(library[entry_of_step(k)], each) for k, each in enumerate(order["steps"])]
        reordering = _native.Reordering(library[PLANNER], order["facts"], steps, order["fillable"])
    sites = [_native.Site(*site) for site in blueprint["sites"]]
    launch = blueprint["name"], blueprint["rank"], blueprint["batch_axes"]
    return _native.Plan(*launch, [direct], sites, library, blueprint["first_thread"], reordering)


def _step(
    entry: int,
    described: Any,
    slots: _native.Slots | None = None,
    list_keys: int = 0,
    tails: _native.Tails | None = None,
) -> _native.Step:
    sinks = [_native.Sink(*sink) for sink in described["sinks"]]
    pace = described["lanes"], described["cost"], described["serial_axes"]
    shape = described["axes"], described["rows"]
    return _native.Step(
        entry, *pace, sinks, described["has_loops"], slots, *shape, list_keys, tails
    )
