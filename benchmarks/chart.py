"""A picture of how many times faster the first engine is than each peer, for the README."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import matplotlib.style
from matplotlib.figure import Figure

from benchmarks.engines import Engine
from benchmarks.report import Results, ratio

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


def write_chart(path: Path, results: Results, engines: Sequence[Engine]) -> None:
    """A row for each result, best first, and one for their geometric mean."""
    own, peers = engines[0], [engine for engine in engines[1:] if engine.is_peer]
    rows = {
        name: [ratio(outcomes, own.name, [peer.name]) for peer in peers]
        for name, outcomes in results.items()
    }
    rows = dict(sorted(rows.items(), key=lambda row: -min(row[1])))
    rows["geometric mean"] = [geometric_mean(each) for each in zip(*rows.values(), strict=True)]
    heights = [*range(len(rows) - 1), len(rows) - 0.5]
    shown = [1.0, *(each for row in rows.values() for each in row)]

    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(7, 1 + 0.25 * len(rows)), layout="constrained")
        axes = figure.subplots()
        axes.set_xscale("log")
        axes.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
        axes.set_yticks(heights, rows)
        axes.set(xlim=(min(shown) / 1.3, max(shown) * 1.3), ylim=(heights[-1] + 0.7, -0.7))
        axes.get_yticklabels()[-1].set_fontweight("bold")
        axes.set_xlabel(f"How many times as fast {own.package.title()} is as each peer")
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.grid(axis="x", color=_INK, alpha=0.2, linewidth=0.7)
        for height in heights[::2]:
            axes.axhspan(height - 0.5, height + 0.5, color=_INK, alpha=0.1, linewidth=0)
        axes.axvline(1, color=_INK, linewidth=1.2)
        for k, (peer, ratios) in enumerate(
            zip(peers, zip(*rows.values(), strict=True), strict=True)
        ):
            label, color, marker = _PEERS[peer.package]
            nudge = 0.12 * (k - (len(peers) - 1) / 2)  # So that a tie hides no one.
            nudged = [height + nudge for height in heights]
            axes.plot(ratios, nudged, marker, color=color, markersize=5.5, label=label)
        figure.legend(loc="outside upper right", ncols=len(peers), frameon=False, handletextpad=0)
        figure.savefig(path, transparent=True, metadata={"Date": None})
