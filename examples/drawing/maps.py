"""Draws signed quantities over a grid or a mesh: red above zero, and blue below."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from drawing.canvas import save
from treadle.fields import Field

Point = tuple[float, float]


def shades(values: np.ndarray) -> dict[str, Any]:
    limit = np.quantile(np.abs(values), 0.995)  # So that a few peaks do not wash out the rest.
    return {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}


def draw_waves(
    panels: dict[str, np.ndarray], bands: int, source: Point, microphone: Point, path: Path
) -> None:
    figure = Figure(figsize=(13, 4.65), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(values, extent=(0, 1, 1, 0), interpolation="nearest", **shades(values))
        axes.hlines(np.arange(1, bands) / bands, 0, 1, "grey", "dashed", linewidth=0.7)
        axes.plot(*source[::-1], "k*", *microphone[::-1], "ko", fillstyle="none", markersize=13)
        axes.set(title=title, xticks=[], yticks=[])
    save(figure, path)


def draw_fields(groups: list[dict[str, Field]], path: Path) -> None:
    """Each field is drawn at its own coordinates. Those of a group share a scale of colours."""
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    unused = iter(figure.subplots(1, sum(map(len, groups))))
    for panels in groups:
        scale = shades(np.concatenate([field.asnumpy().ravel() for field in panels.values()]))
        for title, field in panels.items():
            (rows, columns), (up, across) = field.domain.ranges, field.domain.dims
            extent = np.array([columns.start, columns.stop, rows.start, rows.stop]) - 0.5
            axes = next(unused)
            image = axes.imshow(
                field.asnumpy(), origin="lower", extent=extent, interpolation="nearest", **scale
            )
            axes.set(title=title, xlabel=across.value, ylabel=up.value)
        figure.colorbar(image, shrink=0.8)
    save(figure, path)


def draw_winds(
    mesh: Triangulation, divergence: Field, panels: dict[str, tuple[Field, Field]], path: Path
) -> None:
    figure = Figure(figsize=(12, 5.0), layout="constrained")
    values = divergence.asnumpy()
    for axes, (title, arrows) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        shading = axes.tripcolor(mesh, values, **shades(values))
        axes.triplot(mesh, color="#c8c8c8", linewidth=0.3, antialiased=False)
        u, v = (each.asnumpy() for each in arrows)
        scale = 9 * np.hypot(u, v).max()  # The longest arrow is a ninth of the radius.
        axes.quiver(mesh.x, mesh.y, u, v, scale=scale, scale_units="x")
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
    figure.colorbar(shading, ax=figure.axes, label="Divergence", shrink=0.7)
    save(figure, path)
