"""Scans, sorts, reductions and graph colouring, with the same bits on any number of threads."""

from treadle._algorithms.colouring import (
    GraphColoringAlgorithm,
    graph_coloring_assign,
    graph_coloring_balance,
    graph_coloring_get_groups,
)
from treadle._algorithms.conversion import array_cast
from treadle._algorithms.reductions import array_inner, array_sum
from treadle._algorithms.run_lengths import runlength_encode
from treadle._algorithms.scan import array_scan, array_scan_temp_storage_size
from treadle._algorithms.sort import radix_sort_pairs, segmented_sort_pairs
from treadle._compat import missing as _missing
from treadle._compat.functions import create_warp_function

__all__ = [
    "GraphColoringAlgorithm",
    "array_cast",
    "array_inner",
    "array_scan",
    "array_scan_temp_storage_size",
    "array_sum",
    "create_warp_function",
    "graph_coloring_assign",
    "graph_coloring_balance",
    "graph_coloring_get_groups",
    "radix_sort_pairs",
    "runlength_encode",
    "segmented_sort_pairs",
]

__getattr__ = _missing.refuse_utils_attribute
