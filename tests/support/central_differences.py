import numpy as np


def central_differences(function, at, step=1e-6):
    """The gradient of a function of one array, in float64."""
    at = np.float64(at)
    nudges = step * np.eye(at.size).reshape(at.size, *at.shape)
    slopes = [(function(at + nudge) - function(at - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, at.shape)
