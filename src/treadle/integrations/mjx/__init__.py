"""MJX's step on its Warp back end, with derivatives. Importing this calls `treadle.as_warp()`."""

from treadle.integrations.mjx._step import step

__all__ = ["step"]
