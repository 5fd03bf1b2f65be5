"""Draws particles in a tank as lit spheres, with a depth buffer."""

import itertools
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure

from drawing.canvas import BACKGROUND, EDGE, FLOOR, LINEN, STONE, save
from drawing.lighting import camera, lit

WATER = LinearSegmentedColormap.from_list("water", ["#1450b4", "#1f9bd8", "#7fe0ee", "#ffffff"])
FASTEST = 3.5  # The speed that is drawn white.
PIXELS = 360  # To the metre.
VIEW = camera(azimuth=np.radians(-20), elevation=np.radians(24))


def draw_water(
    moments: list[tuple[str, np.ndarray, np.ndarray]],
    spacing: float,
    tank: list[float],
    pillar: tuple[float, float, float],
    path: Path,
) -> None:
    """There is a panel for each moment: a title, positions and speeds."""
    figure = Figure(figsize=(15, 4.2 * -(-len(moments) // 3)), facecolor=BACKGROUND)
    figure.subplots_adjust(left=0, right=1, bottom=0.04, top=1, wspace=0, hspace=0.03)
    corners = np.array(list(itertools.product(*[(0, side) for side in tank]))) @ VIEW.T
    low, high = corners.min(axis=0)[:2] - 0.05, corners.max(axis=0)[:2] + 0.05
    surface, normals = cylinder(*pillar, height=0.6)
    for index, (title, x, speed) in enumerate(moments):
        water = spheres(x @ VIEW.T, 0.65 * spacing, WATER(speed / FASTEST)[:, :3])
        stone = surface, lit(np.array(to_rgb(STONE)), normals)
        points, colours = map(np.concatenate, zip(water, stone, strict=True))
        axes = figure.add_subplot(-(-len(moments) // 3), 3, index + 1)
        axes.fill(*corners[[0, 2, 6, 4], :2].T, color=FLOOR, zorder=0)
        for edge in ([1, 0], [3, 2], [7, 6], [1, 3, 7]):
            axes.plot(*corners[edge, :2].T, color=EDGE, linewidth=1, zorder=0)
        extent = low[0], high[0], low[1], high[1]
        axes.imshow(nearest(points, colours, low, high), origin="lower", extent=extent, zorder=1)
        axes.set_title(title, color=LINEN, y=0, fontsize=13)
        axes.set_axis_off()
    save(figure, path)


def spheres(centres: np.ndarray, radius: float, colours: np.ndarray) -> tuple[np.ndarray, ...]:
    """A point and a colour for each pixel of each sphere."""
    across = np.arange(-1, 1, 1 / (radius * PIXELS))
    u, v = (axis.ravel() for axis in np.meshgrid(across, across))
    normals = np.stack([u, v, np.sqrt(np.abs(1 - u * u - v * v))], axis=1)[u * u + v * v < 1]
    points = centres[:, None] + radius * normals
    return points.reshape(-1, 3), lit(colours[:, None], normals).reshape(-1, 3)


def cylinder(x: float, y: float, radius: float, height: float) -> tuple[np.ndarray, ...]:
    """Points on its side and top, closer than pixels, and their normals."""
    along, angle = np.mgrid[0 : height + radius : 0.5 / PIXELS, 0 : 2 * np.pi : 0.02].reshape(2, -1)
    outwards = np.stack([np.cos(angle), np.sin(angle), np.zeros_like(angle)], axis=1)
    points = outwards * np.minimum(radius, height + radius - along)[:, None] + (x, y, 0)
    points[:, 2] = np.minimum(along, height)
    return points @ VIEW.T, np.where((along > height)[:, None], (0, 0, 1), outwards) @ VIEW.T


def nearest(
    points: np.ndarray, colours: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """An RGBA image of the point that is nearest the viewer in each pixel."""
    width, height = ((high - low) * PIXELS).astype(int)
    column, row = ((points[:, :2] - low) * PIXELS).astype(int).clip(0, (width - 1, height - 1)).T
    pixel, depth = row * width + column, np.full(width * height, -np.inf)
    np.maximum.at(depth, pixel, points[:, 2])
    seen = points[:, 2] == depth[pixel]
    image = np.zeros((width * height, 4))
    image[pixel[seen], :3], image[pixel[seen], 3] = colours[seen], 1
    return image.reshape(height, width, 4)
