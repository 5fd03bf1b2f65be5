"""The camera and the light of the scenes in three dimensions."""

import numpy as np

LIGHT = np.array([-0.48, 0.64, 0.6])  # In the camera's frame: right, up, towards the viewer.


def camera(azimuth: float, elevation: float) -> np.ndarray:
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0])
    towards = np.array([np.sin(azimuth), -np.cos(azimuth), np.tan(elevation)]) * np.cos(elevation)
    return np.array([right, np.cross(towards, right), towards])


def lit(colours: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return colours * (0.3 + 0.7 * (0.5 + 0.5 * normals @ LIGHT) ** 1.5)[:, None]
