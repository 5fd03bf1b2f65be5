"""Operations on tiles, which have tests of their own."""

_FILE = "tiles/test_operations.py"
_TESTS = {
    "test_a_load_pads_with_zeros_and_a_store_clips": ["load", "store"],
    "test_indexed_loads_stores_and_sums": ["load_indexed", "store_indexed", "atomic_add_indexed"],
    "test_atomic_sums_of_tiles_are_exact": ["atomic_add"],
    "test_constructors": ["zeros", "ones", "full", "arange", "empty", "astype"],
    "test_random_tiles_have_a_stream_for_each_element": ["randf", "randi"],
    "test_threads_meet_in_a_tile": ["from_thread"],
    "test_threads_scatter_into_a_tile": ["scatter_add", "scatter_masked"],
    "test_a_function_of_tiles_matches_its_twin": [
        "view",
        "transpose",
        "reshape",
        "broadcast",
        "squeeze",
        "extract",
        "assign",
        "map",
        "axpy",
        "diag_add",
        "slice_indexed",
        "scan_inclusive",
        "scan_exclusive",
        "scan_min_inclusive",
        "scan_max_inclusive",
    ],
    "test_reductions_have_a_fixed_order": [
        "sum",
        "dot",
        "min",
        "max",
        "reduce",
        "argmin",
        "argmax",
    ],
    "test_sorting_is_stable_with_nan_last": ["sort"],
    "test_products": ["matmul"],
    "test_cholesky_factors": ["cholesky", "cholesky_inplace"],
    "test_solves": [
        "cholesky_solve",
        "lower_solve",
        "upper_solve",
        "cholesky_solve_inplace",
        "lower_solve_inplace",
        "upper_solve_inplace",
    ],
}

ELSEWHERE = {
    **{f"tile_{name}": f"{_FILE}::{test}" for test, names in _TESTS.items() for name in names},
    "untile": f"{_FILE}::test_threads_meet_in_a_tile",
}
