"""Transforms, pivoted factors and stacks of tiles, which have tests of their own."""

_TESTS = {
    "test_fourier.py::test_rows_are_transformed_in_place": ["fft", "ifft"],
    "test_pivoted_factors.py::test_factors_pivots_and_singularities_are_lapack_s": ["lu", "ldlt"],
    "test_stacks.py::test_threads_push_in_order_and_pop_from_the_top": [
        "stack_push",
        "stack_pop",
        "stack_clear",
        "stack_count",
    ],
}

ELSEWHERE = {f"tile_{name}": f"tiles/{test}" for test, names in _TESTS.items() for name in names}
