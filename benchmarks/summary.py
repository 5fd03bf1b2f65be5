"""The twelve kinds of kernel in a few figures."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks.engines import Engine
from benchmarks.report import Results, line, ratio, times
from benchmarks.workloads import COMPUTE_BOUND, TWELVE


def summary(results: Results, engines: Sequence[Engine]) -> str | None:
    """None unless all twelve were run and every answer was right."""
    if not all(name in results for name in TWELVE):
        return None
    if any(outcome.fault for name in TWELVE for outcome in results[name].values()):
        return None
    rows = list(_rows(results, engines))
    return "\n".join([line("THE TWELVE", ["geo. mean", "worst"]), *rows]) if rows else None


def _rows(results: Results, engines: Sequence[Engine]) -> Iterator[str]:
    own, *others = (engine.name for engine in engines)
    peers = [engine.name for engine in engines[1:] if engine.is_peer]

    def against(rivals: Sequence[str], names: Sequence[str] = TWELVE) -> dict[str, float]:
        return {name: ratio(results[name], own, rivals) for name in names}

    rivalries = {f"vs {peer}": [peer] for peer in peers}
    if {"warp", "numba"} < set(peers):
        rivalries["vs warp or numba"] = ["warp", "numba"]
    if len(peers) > 1:
        rivalries["vs the fastest peer"] = peers
    for label, rivals in rivalries.items():
        ratios = against(rivals)
        worst = min(ratios, key=ratios.get)
        yield line(label, [times(geometric_mean(ratios.values())), times(ratios[worst])], worst)

    if own == "treadle" and "unsafe" in others:
        slowdowns = {name: 1 / speed for name, speed in against(["unsafe"]).items()}
        worst = max(slowdowns, key=slowdowns.get)
        figures = geometric_mean(slowdowns.values()), slowdowns[worst]
        yield line("bounds checks cost", [f"{each - 1:+.0%}" for each in figures], worst)

    if own == "treadle" and "1-core" in others:
        gains = against(["1-core"], COMPUTE_BOUND)
        figures = geometric_mean(gains.values()), min(gains.values())
        each_gain = ", ".join(f"{name} {times(gain)}" for name, gain in gains.items())
        yield line("all cores gain", map(times, figures), f"the compute-bound rows: {each_gain}")
