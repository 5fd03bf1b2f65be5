"""Makes a launch plan from object code and its blueprint.

A blueprint is in JSON's types and refers to nothing in this process, so the cache can hold it.
"""

from typing import Any

from treadle import _native
from treadle._llvm import abi, jit


def link(blueprint: Any, code: bytes) -> _native.Plan:
    counters = [_native.Counter(*counter) for counter in blueprint["counters"]]
    library = jit.load(code, [abi.ENTRY, abi.COUNT_ENTRY] if counters else [abi.ENTRY])
    step = _native.Step(
        library[abi.ENTRY],
        blueprint["lanes"],
        blueprint["cost"],
        blueprint["serial_axes"],
        [_native.Sink(*sink) for sink in blueprint["sinks"]],
        blueprint["has_loops"],
        _native.Slots(library[abi.COUNT_ENTRY], counters) if counters else None,
    )
    sites = [_native.Site(*site) for site in blueprint["sites"]]
    launch = blueprint["name"], blueprint["rank"], blueprint["batch_axes"]
    return _native.Plan(*launch, [step], sites, library, blueprint["first_thread"])
