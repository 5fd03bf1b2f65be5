"""Draws a planar robot's runs as under a strobe light, and its speed at every iteration."""

from pathlib import Path

import matplotlib.style
import mujoco
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from drawing.canvas import BACKGROUND, DYES, EDGE, FLOOR, LINEN, STONE, save

HIND, _, FORE = DYES
BODY_COLOURS = None, LINEN, HIND, HIND, FORE, FORE  # The first body is the world.
GAP = 0.85  # The least distance between poses, in metres: about the robot's length.


@matplotlib.style.context(["dark_background", {"axes.edgecolor": EDGE, "axes.facecolor": FLOOR}])
def draw_gaits(
    robot: mujoco.MjModel,
    motions: np.ndarray,
    best: int,
    speeds: np.ndarray,
    target: float,
    frictions: np.ndarray,
    path: Path,
) -> None:
    """`motions` has the axes iteration, floor, step and place in `qpos`."""
    figure = Figure(figsize=(13, 5.7), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.08)
    panels = figure.subplot_mosaic("ap;bp;cp", width_ratios=(1.9, 1))
    distances, floor = motions[:, :, -1, 0], len(frictions) // 2
    seconds = motions.shape[2] * robot.opt.timestep
    shown = 0, np.abs(distances[: best + 1, floor] - distances[best, floor] / 2).argmin(), best
    for key, name, index in zip("abc", ("At first", "On the way", "Learnt"), shown, strict=True):
        axes = panels[key]
        strobe(axes, robot, motions[index, floor])
        title = f"{name} (iteration {index + 1}): {distances[index, floor]:z.2f} m in {seconds:g} s"
        limits = -0.55, max(distances[best, floor], 2.7) + 0.7
        axes.set(title=title, xlim=limits, ylim=(-0.05, 0.58), yticks=[], aspect="equal")
        axes.xaxis.set_major_formatter("{x:g} m")
        axes.tick_params(labelbottom=key == "c")
    plot, iterations = panels["p"], range(1, len(motions) + 1)
    colours = matplotlib.colormaps["YlOrBr"](np.linspace(0.1, 0.7, len(frictions)))
    for friction, curve, colour in zip(frictions, speeds.T, colours, strict=True):
        plot.plot(iterations, curve, color=colour, label=f"{friction:.1f}")
    plot.axhline(target, color=FORE, linestyle="--", linewidth=1, zorder=0)
    plot.legend(title="friction", loc="lower right", frameon=False)
    plot.set(title="Speed (m/s), with the target dashed", xlabel="iteration")
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    with matplotlib.rc_context({"savefig.facecolor": BACKGROUND}):
        save(figure, path)


def strobe(axes: Axes, robot: mujoco.MjModel, motion: np.ndarray) -> None:
    data, poses = mujoco.MjData(robot), []
    for data.qpos in motion:
        mujoco.mj_kinematics(robot, data)
        poses.append([ends(robot, data, geom) for geom in range(1, robot.ngeom)])
    capsules, travel = np.array(poses), motion[:, 0]
    places = np.linspace(travel[-1], 0, int(abs(travel[-1]) / GAP) + 1)[::-1]
    for count, place in enumerate(places, 1):
        index = np.abs(travel - place).argmin() if count < len(places) else -1
        for geom, (start, end) in enumerate(capsules[index], 1):
            colour = np.array(to_rgb(BODY_COLOURS[robot.geom_bodyid[geom]]))
            faded = to_rgb(FLOOR) + (colour - to_rgb(FLOOR)) * (0.3 + 0.7 * count / len(places))
            outline = capsule(start, end, robot.geom_size[geom, 0])
            axes.add_patch(Polygon(outline, facecolor=faded, edgecolor=FLOOR, zorder=2))
    for geom in range(1, robot.ngeom):
        if (body := robot.geom_bodyid[geom]) not in robot.body_parentid:
            tips = capsules[:, geom - 1]
            foot = tips[:, tips[0, :, 1].argmin()]
            axes.plot(*foot.T, color=BODY_COLOURS[body], linewidth=0.9, alpha=0.7, zorder=1)
    axes.axhspan(-1, 0, facecolor=EDGE, edgecolor=STONE, zorder=0)


def ends(robot: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    """Of a capsule's axis, seen from the side."""
    half = robot.geom_size[geom, 1] * data.geom_xmat[geom].reshape(3, 3)[:, 2]
    return (data.geom_xpos[geom] + [-half, half])[:, ::2]


def capsule(start: np.ndarray, end: np.ndarray, radius: float) -> np.ndarray:
    angles = np.arctan2(*(end - start)[::-1]) + np.linspace(-np.pi / 2, np.pi / 2, 16)
    cap = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([end + cap, start - cap])
