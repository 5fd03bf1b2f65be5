"""Builtins that act on memory, on the launch or on the compiler, and so have tests of their own."""

_ATOMICS = "library/test_atomic_values.py"
_DIAGNOSTICS = "library/test_diagnostics.py"
_FUNCTIONS = "frontend/test_functions.py"

ELSEWHERE = {
    "stop_gradient": "autodiff/test_stop_gradient.py::test_it_keeps_values_and_costs_nothing",
    **{
        f"atomic_{name}": f"{_ATOMICS}::test_an_atomic_update_is_numpys_unbuffered_one"
        for name in ("add", "sub", "min", "max", "and", "or", "xor", "exch")
    },
    "atomic_cas": f"{_ATOMICS}::test_compare_and_swap_keeps_the_first_claim",
    "expect_eq": f"{_DIAGNOSTICS}::test_expect_eq_names_the_component_that_differs",
    "expect_near": f"{_DIAGNOSTICS}::test_expect_near_allows_its_tolerance_but_no_nan",
    "expect_neq": f"{_DIAGNOSTICS}::test_expect_neq_needs_one_component_to_differ",
    "print": f"{_DIAGNOSTICS}::test_print_shows_each_kind_of_value",
    "printf": f"{_DIAGNOSTICS}::test_printf_converts_as_c_does",
    "static": f"{_FUNCTIONS}::test_static_expressions_keep_what_they_saw_at_definition",
    "tid": "frontend/test_control_flow.py::test_tid_gives_leading_coordinates_and_then_zeros",
}
