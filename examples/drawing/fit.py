"""Plots a fit: each cloth's loss, and the path of its guesses towards the truth."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from drawing.canvas import save


def draw_fit(losses: np.ndarray, guesses: np.ndarray, truth: np.ndarray, path: Path) -> None:
    """`losses` and `guesses` have a row for each iteration, and a column for each cloth."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(range(1, len(losses) + 1), losses)
    left.set(title="Loss", xlabel="iteration", ylabel="root mean square distance (m)")
    right.loglog(guesses[..., 0], guesses[..., 1], marker=".", markersize=4, linewidth=1)
    right.scatter(*truth.T, s=140, facecolors="none", edgecolors="black", zorder=3)
    right.set(title="Guesses, with the truth circled", xlabel="stiffness", ylabel="damping")
    for axis, values in zip((right.xaxis, right.yaxis), truth.T, strict=True):
        axis.set_ticks(np.unique(values), [f"{value:g}" for value in np.unique(values)])
    right.minorticks_off()
    save(figure, path)
