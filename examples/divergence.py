"""The divergence of a wind on an unstructured mesh of triangles, and a gradient through it.

The wind is known at the vertices. Gauss's theorem gives each cell's divergence from the fluxes
through its edges, and a vertex takes the mean of the cells around it. Vertices on the boundary have
fewer cells than the table has columns, and the missing ones count for nothing. `jax.grad` then
finds the change of wind that removes divergence fastest.
"""

from typing import NamedTuple

import jax
import numpy as np
from common.flags import Flag, parse
from common.progress import stage
from drawing.maps import draw_winds
from matplotlib.tri import Triangulation

from treadle import fields
from treadle.fields import Field

Vertex, Edge, Cell = map(fields.Dimension, ("Vertex", "Edge", "Cell"))
End, Side, Around = (
    fields.Dimension(name, fields.DimensionKind.LOCAL) for name in ("End", "Side", "Around")
)
MISSING = -1
SPRINGS = [(-0.4, 0.25, 1.0), (0.45, -0.3, -1.0)]  # x, y and strength: a source and a sink.
WIDTH = 0.35


class Mesh(NamedTuple):
    """A pytree, so it can be an argument of a jitted function."""

    edge_ends: Field
    cell_sides: Field
    cells_around: Field
    normal_x: Field  # An edge's normal is as long as the edge.
    normal_y: Field
    outward: Field  # 1 where a side's normal points out of the cell, and -1 otherwise.
    area: Field


def divergence(mesh: Mesh, u: Field, v: Field) -> Field:
    u_edge, v_edge = (0.5 * fields.neighbor_sum(w(mesh.edge_ends), axis=End) for w in (u, v))
    flux = u_edge * mesh.normal_x + v_edge * mesh.normal_y
    outflow = fields.neighbor_sum(flux(mesh.cell_sides) * mesh.outward, axis=Side)
    area_around = fields.neighbor_sum(mesh.area(mesh.cells_around), axis=Around)
    return fields.neighbor_sum(outflow(mesh.cells_around), axis=Around) / area_around


def mean_square_divergence(mesh: Mesh, u: Field, v: Field) -> jax.Array:
    return (divergence(mesh, u, v) ** 2).ndarray.mean()


def disc(rings: int) -> Triangulation:
    """Triangles between rings of slightly scattered points."""
    random, points = np.random.default_rng(0), [np.zeros(1)]
    for ring in range(1, rings + 1):
        turns = (np.arange(6 * ring) + random.uniform(-0.2, 0.2, 6 * ring)) / (6 * ring)
        jitter = random.uniform(-0.2, 0.2, 6 * ring)
        radii = ring + jitter if ring < rings else ring  # The rim stays a circle.
        points.append(radii / rings * np.exp(2j * np.pi * (turns + random.uniform())))
    points = np.concatenate(points)
    return Triangulation(points.real, points.imag)


def mesh_of(triangulation: Triangulation) -> Mesh:
    x, y, corners = triangulation.x, triangulation.y, triangulation.triangles  # Anticlockwise.
    following = np.roll(corners, -1, axis=1)
    pairs = np.sort(np.stack([corners, following], axis=-1).reshape(-1, 2))
    ends, sides = np.unique(pairs, axis=0, return_inverse=True)

    around = [[] for _ in x]
    for (cell, _), vertex in np.ndenumerate(corners):
        around[vertex].append(cell)
    most = max(map(len, around))
    around = np.array([cells + [MISSING] * (most - len(cells)) for cells in around])

    area = 0.5 * (x[corners] * y[following] - x[following] * y[corners]).sum(axis=1)
    return Mesh(
        edge_ends=fields.as_connectivity([Edge, End], Vertex, ends),
        cell_sides=fields.as_connectivity([Cell, Side], Edge, sides.reshape(-1, 3)),
        cells_around=fields.as_connectivity([Vertex, Around], Cell, around, skip_value=MISSING),
        normal_x=fields.as_field([Edge], y[ends[:, 1]] - y[ends[:, 0]]),
        normal_y=fields.as_field([Edge], x[ends[:, 0]] - x[ends[:, 1]]),
        outward=fields.as_field([Cell, Side], np.where(corners < following, 1.0, -1.0)),
        area=fields.as_field([Cell], area),
    )


def wind(x: np.ndarray, y: np.ndarray) -> list[Field]:
    """Two components and their true divergence, to which the swirl adds nothing."""
    u, v, exact = -0.15 * y, 0.15 * x, 0.0
    for centre_x, centre_y, strength in SPRINGS:
        squares = ((x - centre_x) ** 2 + (y - centre_y) ** 2) / WIDTH**2
        bump = strength * np.exp(-squares)
        u, v = u + bump * (x - centre_x), v + bump * (y - centre_y)
        exact = exact + 2 * bump * (1 - squares)
    return [fields.as_field([Vertex], each) for each in (u, v, exact)]


def main() -> None:
    rings = Flag("rings of vertices around the centre", default=18, quick=8, least=2, alias="rings")
    options = parse(__doc__, resolution=rings)
    jax.config.update("jax_platforms", "cpu")

    triangulation = disc(options.resolution)
    mesh, (u, v, exact) = mesh_of(triangulation), wind(triangulation.x, triangulation.y)
    print(f"{len(triangulation.x)} vertices, {len(triangulation.triangles)} cells")
    with stage("Finding the divergence"):
        found = jax.jit(divergence)(mesh, u, v)
    gap = abs(found - exact).asnumpy().max() / abs(exact).asnumpy().max()
    print(f"The divergence is within {gap:.1%} of the true one, relative to its largest value.")

    with stage("Differentiating"):
        by_u, by_v = jax.jit(jax.grad(mean_square_divergence, argnums=(1, 2)))(mesh, u, v)
    panels = {"The wind": (u, v), "The change that removes divergence fastest": (-by_u, -by_v)}
    draw_winds(triangulation, found, panels, options.output)


if __name__ == "__main__":
    main()
