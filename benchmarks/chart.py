"""A picture of how many times faster the first engine is than each peer, for the README."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.engines import Engine
from benchmarks.report import Results, ratio
from benchmarks.workloads import EIGHT, TWELVE

# The background is left clear, so every colour has to show on white and on black.
_INK = "#7d8590"
_PEERS = {
    "warp": ("Warp", "#2e9e5b", "o"),
    "numba": ("Numba", "#3987e5", "s"),
    "jax": ("jax.numpy", "#d9730d", "D"),
    "taichi": ("Taichi", "#c85aa8", "^"),
    "cupy": ("CuPy", "#3987e5", "s"),
}
_TICKS = [step * 10.0**power for power in range(-3, 5) for step in (1, 2, 5)]
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "treadle",  # Otherwise the ids in the file are random.
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_PANELS = {"Kernels": TWELVE, "Value and gradient": EIGHT}


class _Row(NamedTuple):
    label: str
    ratios: dict[str, float]
    """By the peer's package."""
    cost: float | None
    """Of a gradient, in forward passes."""


def write_chart(path: Path, results: Results, engines: Sequence[Engine]) -> None:
    """A panel for the kernels among the results, and one for the gradients, on one scale."""
    own, peers = engines[0], [engine for engine in engines[1:] if engine.is_peer]
    panels = {
        title: rows
        for title, names in _PANELS.items()
        if (rows := _rows({n: results[n] for n in names if n in results}, own, peers))
    }
    shown = [1.0, *(x for rows in panels.values() for row in rows for x in row.ratios.values())]
    heights = [len(rows) + 1 for rows in panels.values()]

    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(7, 1 + 0.25 * sum(heights)), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        markers = {}
        for axes, (title, rows) in zip(column.flat, panels.items(), strict=True):
            axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
            _draw_frame(axes, rows)
            markers |= _draw_ratios(axes, rows)
        axes.set_xlim(min(shown) / 1.3, max(shown) * 1.3)
        axes.set_xlabel(f"How many times as fast {own.package.title()} is as each peer")
        legend = {"ncols": len(markers), "frameon": False, "handletextpad": 0}
        figure.legend(markers.values(), markers, loc="outside upper right", **legend)
        figure.savefig(path, transparent=True, metadata={"Date": None})


def _rows(results: Results, own: Engine, peers: Sequence[Engine]) -> list[_Row]:
    """A row for each result that has a peer, best first, and one for their geometric mean."""
    rows = []
    for name, outcomes in results.items():
        ratios = {p.package: x for p in peers if (x := ratio(outcomes, own.name, [p.name]))}
        if ratios:
            rows.append(_Row(name, ratios, outcomes[own.name].cost))
    if not rows:
        return []
    rows.sort(key=lambda row: -min(row.ratios.values()))
    means = {peer: geometric_mean(row.ratios[peer] for row in rows) for peer in rows[0].ratios}
    cost = rows[0].cost and geometric_mean(row.cost for row in rows)
    return [*rows, _Row("geometric mean", means, cost)]


def _heights(rows: Sequence[_Row]) -> list[float]:
    """The mean stands a little apart."""
    return [*range(len(rows) - 1), len(rows) - 0.5]


def _draw_frame(axes: Axes, rows: Sequence[_Row]) -> None:
    heights = _heights(rows)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    axes.set_yticks(heights, [row.label for row in rows])
    axes.set_ylim(heights[-1] + 0.7, -0.7)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color=_INK, alpha=0.2, linewidth=0.7)
    for height in heights[::2]:
        axes.axhspan(height - 0.5, height + 0.5, color=_INK, alpha=0.1, linewidth=0)
    axes.axvline(1, color=_INK, linewidth=1.2)
    if rows[0].cost:
        axes.set_title("Times as long as the forward pass", loc="right", fontsize=10)
        for height, row in zip(heights, rows, strict=True):
            place = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
            axes.text(0.995, height, f"{row.cost:.1f}", **place)


def _draw_ratios(axes: Axes, rows: Sequence[_Row]) -> dict[str, Line2D]:
    """Gives each peer's markers, by its label."""
    markers, peers = {}, rows[0].ratios
    for k, peer in enumerate(peers):
        label, color, marker = _PEERS[peer]
        nudge = 0.12 * (k - (len(peers) - 1) / 2)  # So that a tie hides no one.
        ratios, nudged = [row.ratios[peer] for row in rows], [h + nudge for h in _heights(rows)]
        [markers[label]] = axes.plot(ratios, nudged, marker, color=color, markersize=5.5)
    return markers
