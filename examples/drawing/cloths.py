"""Draws cloths on a ball: lit quadrilaterals, painted from the back to the front."""

from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from drawing.canvas import BACKGROUND, DYES, LINEN, STONE, save
from drawing.lighting import camera, lit


def draw_cloths(cloths: np.ndarray, radius: float, titles: list[str], path: Path) -> None:
    """`cloths` has the shape (count, n, n, 3). There is a column for each dye."""
    rows = -(-len(cloths) // len(DYES))
    figure = Figure(figsize=(4 * len(DYES), 3.6 * rows), facecolor=BACKGROUND)
    figure.subplots_adjust(left=0, right=1, bottom=0.04, top=1, wspace=0, hspace=0)
    view = camera(azimuth=np.radians(15), elevation=np.radians(18))
    # Smaller and farther back than it is, so that it never shows through the cloth.
    ball = quads(sphere(0.95 * radius)) - (0, 0, 0.05)
    for index, (cloth, title) in enumerate(zip(cloths, titles, strict=True)):
        colours = gingham(len(cloth) - 1, DYES[index % len(DYES)])
        colours = np.concatenate([colours, np.tile(to_rgb(STONE), (len(ball), 1))])
        axes = figure.add_subplot(rows, len(DYES), index + 1)
        axes.add_collection(paint(np.concatenate([quads(cloth @ view.T), ball]), colours))
        axes.set(xlim=(-0.48, 0.6), ylim=(-0.7, 0.3), aspect="equal")
        axes.set_title(title, color=LINEN, y=0, fontsize=11)
        axes.set_axis_off()
    save(figure, path)


def paint(faces: np.ndarray, colours: np.ndarray) -> PolyCollection:
    normals = np.cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])
    normals /= np.copysign(np.linalg.norm(normals, axis=1), normals[:, 2])[:, None]
    colours = lit(colours, normals)
    order = np.argsort(faces[..., 2].mean(axis=1))
    return PolyCollection(
        faces[order, :, :2], facecolors=colours[order], edgecolors="face", linewidths=0.4
    )


def quads(grid: np.ndarray) -> np.ndarray:
    corners = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.stack(corners, axis=2).reshape(-1, 4, 3)


def sphere(radius: float) -> np.ndarray:
    around, down = np.meshgrid(np.linspace(0, 2 * np.pi, 49), np.linspace(0, np.pi, 25))
    ring = np.sin(down)
    return radius * np.stack([ring * np.cos(around), ring * np.sin(around), np.cos(down)], axis=-1)


def gingham(n: int, dye: str) -> np.ndarray:
    stripes = np.arange(n) * 13 // n % 2
    linen = np.add.outer(stripes, stripes).reshape(-1, 1) / 2
    return (1 - linen) * to_rgb(dye) + linen * to_rgb(LINEN)
