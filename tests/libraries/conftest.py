"""Treadle stands in for Warp in this whole process."""

import treadle

treadle.as_warp()
