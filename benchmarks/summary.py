"""The twelve kinds of kernel, and the eight kinds of gradient, in a few figures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, geometric_mean

from benchmarks.engines import Engine
from benchmarks.report import Results, line, ratio, times
from benchmarks.workloads import COMPUTE_BOUND, EIGHT, TWELVE


def summary(results: Results, engines: Sequence[Engine]) -> str | None:
    """Leaves out a group unless all of it was run and every answer was right."""
    tables = []
    for title, names, rows_of in [
        ("THE TWELVE", TWELVE, _kernel_rows),
        ("THE EIGHT GRADIENTS", EIGHT, _gradient_rows),
    ]:
        if not all(engines[0].name in results.get(name, ()) for name in names):
            continue
        if any(outcome.fault for name in names for outcome in results[name].values()):
            continue
        if rows := list(rows_of(results, engines)):
            tables.append("\n".join([line(title, ["geo. mean", "worst"]), *rows]))
    return "\n\n".join(tables) or None


def _mean_and_worst(label: str, figures: Mapping[str, float], worst_of: Callable = min) -> str:
    worst = worst_of(figures, key=figures.get)
    return line(label, [times(geometric_mean(figures.values())), times(figures[worst])], worst)


def _gradient_rows(results: Results, engines: Sequence[Engine]) -> Iterator[str]:
    own, *others = (engine.name for engine in engines)
    if "jax" in others:
        yield _mean_and_worst("vs jax", {n: ratio(results[n], own, ["jax"]) for n in EIGHT})
    costs = {name: results[name][own].cost for name in EIGHT}
    arithmetic = f"; the arithmetic mean is {times(fmean(costs.values()))}"
    yield _mean_and_worst("times the forward", costs, max) + arithmetic


def _kernel_rows(results: Results, engines: Sequence[Engine]) -> Iterator[str]:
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
        yield _mean_and_worst(label, against(rivals))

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
