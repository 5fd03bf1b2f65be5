"""Queries need a grid, so their values are tested beside one."""

_FILE = "library/test_hash_grid.py"

CASES = []
ELSEWHERE = {
    "hash_grid_query": f"{_FILE}::test_a_query_gives_the_points_of_its_cells_once_and_in_order",
    "hash_grid_query_next": f"{_FILE}::test_every_way_to_loop_agrees",
    "hash_grid_point_id": f"{_FILE}::test_break_continue_and_else_concern_the_whole_query",
    "hash_grid_displacement": (
        "geometry/test_periodic_grids.py::test_neighbours_and_displacements_are_those_of_brute_force"
    ),
}
