import numpy as np
from scipy.optimize import linprog, lsq_linear

import treadle as wp
from support.builtin_cases import Case, vec

PRECISE = (wp.float64, wp.float32)


def nearest(p1, q1, p2, q2, _):
    directions = np.stack([q1 - p1, p2 - q2], 1)
    weights = lsq_linear(directions, p2 - p1, (0, 1), method="bvls").x
    return np.r_[weights, np.linalg.norm(directions @ weights + p1 - p2)]


def share_a_point(*corners):
    """Whether some barycentric weights name the same point on both triangles."""
    same_point = np.transpose(corners) * np.repeat([1, -1], 3)
    equations = np.vstack([same_point, np.repeat(np.eye(2), 3, axis=1)])
    return int(linprog(np.zeros(6), A_eq=equations, b_eq=[0, 0, 0, 1, 1]).success)


CASES = [
    Case(wp.closest_point_edge_edge, nearest, *[vec(3)] * 4, 1e-6, dtypes=PRECISE),
    Case(wp.intersect_tri_tri, share_a_point, *[vec(3)] * 6, dtypes=PRECISE, differentiable=False),
]
