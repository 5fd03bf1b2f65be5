"""These need a volume, so their values are tested beside one."""

_BUILTINS = {
    "test_each_type_keeps_what_is_stored_in_its_tiles": "lookup store",
    "test_tiles_that_share_a_bucket_are_all_found": "lookup_index",
    "test_samples_and_their_gradients": "sample sample_grad",
    "test_samples_of_an_array_beside_an_index_grid": "sample_index sample_grad_index",
    "test_the_typed_names": """
        lookup_f lookup_i lookup_v store_f store_i store_v sample_f sample_i sample_v sample_grad_f
        voxel_count
    """,
    "test_points_and_directions_between_spaces": """
        index_to_world world_to_index index_to_world_dir world_to_index_dir
    """,
}

CASES = []
ELSEWHERE = {
    f"volume_{name}": f"geometry/test_volume_queries.py::{test}"
    for test, names in _BUILTINS.items()
    for name in names.split()
}
