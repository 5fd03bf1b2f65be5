"""Gives `zeros` and `array` their meanings inside kernels."""

from treadle import _arrays as arrays
from treadle._frontend.function import stands_for
from treadle._library import arrays as in_kernels

stands_for(arrays.zeros, in_kernels.zeros)
stands_for(arrays.array, in_kernels.array)
