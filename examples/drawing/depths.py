"""Draws a mesh as it is fitted, above some of the depth images and the falling error."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from drawing.canvas import BACKGROUND, DYES, LINEN, STONE, save


def _lit(depths: np.ndarray, far: float, colour: str) -> np.ndarray:
    """Light from the upper left, on the slopes of a depth image."""
    down, right = np.gradient(depths * len(depths) / 2.2)
    light = (0.4 * right + 0.5 * down + 0.77) / np.sqrt(1 + right**2 + down**2)
    shaded = (0.25 + 0.75 * np.clip(light, 0, 1))[..., None] * to_rgb(colour)
    return np.where((depths < far)[..., None], shaded, to_rgb(BACKGROUND))


def draw_depths(
    views: Mapping[str, np.ndarray],
    observed: np.ndarray,
    errors: Sequence[float],
    far: float,
    path: Path,
) -> None:
    """`views` are depth images by their titles, and the last is of the target."""
    figure = Figure(figsize=(11, 4.6), layout="constrained", facecolor=BACKGROUND)
    grid = figure.add_gridspec(2, len(views))
    for column, (title, depths) in enumerate(views.items()):
        axes = figure.add_subplot(grid[0, column])
        axes.imshow(_lit(np.asarray(depths), far, DYES[2 if column == len(views) - 1 else 1]))
        axes.set_title(title, color=LINEN)
        axes.set_axis_off()
    axes = figure.add_subplot(grid[1, :3])
    sheet = np.block([list(observed[:6]), list(observed[6:12])])
    axes.imshow(np.ma.masked_greater_equal(sheet, far), cmap="magma_r")
    axes.set_title("Some of the depth images", color=LINEN)
    axes.set_axis_off()
    axes = figure.add_subplot(grid[1, 3:], facecolor=BACKGROUND)
    axes.semilogy(errors, color=DYES[1])
    axes.set_title("Mean error in depth, by step", color=LINEN)
    axes.tick_params(colors=STONE, which="both")
    axes.spines[:].set_color(STONE)
    save(figure, path)
