"""Jets are structs, so the tests of jets cover the builtin that takes them."""

ELSEWHERE = {
    "value": "library/test_jets.py::test_directions_go_direction_by_direction_and_seeds_row_by_row"
}
