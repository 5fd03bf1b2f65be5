"""Draws a ball's first and last throws as under a strobe light, and the miss of every throw."""

from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from drawing.canvas import BACKGROUND, DYES, EDGE, FLOOR, LINEN, save

BALL, TRAIL, MARK = DYES


@matplotlib.style.context(["dark_background", {"axes.edgecolor": EDGE, "axes.facecolor": FLOOR}])
def draw_throws(
    velocities: np.ndarray,
    misses: np.ndarray,
    flights: np.ndarray,
    target: tuple[float, float],
    path: Path,
) -> None:
    """`flights` has the axes throw, frame, particle and coordinate."""
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    *boxes, plot = figure.subplots(1, 3)
    for axes, name, index in zip(boxes, ("First guess", "Learnt"), (0, -1), strict=True):
        strobe(axes, flights[index], target)
        title = "{}: ({:.2f}, {:.2f}) m/s".format(name, *velocities[index])
        axes.set(title=title, xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal")
    plot.semilogy(range(1, len(misses) + 1), 1000 * misses, color=TRAIL, marker=".")
    plot.set(title="Distance from the target (mm)", xlabel="iteration")
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    with matplotlib.rc_context({"savefig.facecolor": BACKGROUND}):
        save(figure, path)


def strobe(axes: Axes, frames: np.ndarray, target: tuple[float, float]) -> None:
    centres = frames.mean(axis=1)
    offsets = frames[0] - centres[0]
    radius = np.linalg.norm(offsets, axis=1).max()
    dot = 2.2 * radius / np.sqrt(len(offsets))
    # The quarters have two colours, to show the ball's spin and strain.
    colours = np.where(offsets.prod(axis=1, keepdims=True) > 0, to_rgb(BALL), to_rgb(LINEN))
    for index in moments_apart(centres, 2.1 * radius):
        faded = to_rgb(FLOOR) + (colours - to_rgb(FLOOR)) * (0.4 + 0.6 * index / len(frames))
        place = {"offsets": frames[index], "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(dot, dot, 0, units="xy", facecolors=faded, **place))
    axes.plot(*centres.T, color=TRAIL, linewidth=1, zorder=0)
    axes.add_patch(Circle(target, 1.25 * radius, fill=False, color=MARK, linewidth=2.5))


def moments_apart(centres: np.ndarray, gap: float) -> list[int]:
    """Frames in which the ball is clear of itself: first the ends and the bounces, then others."""
    chosen: list[int] = []
    last = len(centres) - 1
    for index in (last, 0, centres[:, 1].argmin(), centres[:, 0].argmax(), *range(last)):
        if np.all(np.linalg.norm(centres[chosen] - centres[index], axis=1) > gap):
            chosen.append(index)
    return chosen
