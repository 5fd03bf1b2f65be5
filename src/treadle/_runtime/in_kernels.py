"""Gives `zeros` and `array` their meanings inside kernels."""

from treadle._frontend.function import stands_for
from treadle._library import arrays as in_kernels
from treadle._runtime import arrays

stands_for(arrays.zeros, in_kernels.zeros)
stands_for(arrays.array, in_kernels.array)
