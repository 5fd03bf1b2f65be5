"""Queries need a mesh or a tree, so their values are tested beside one."""

_TESTS = {
    "test_bvh.py::test_a_search_finds_what_brute_force_does": """
        bvh_query_aabb bvh_query_capsule bvh_query_next bvh_query_ray bvh_query_sphere""",
    "test_bvh.py::test_a_root_keeps_a_search_to_its_group": "bvh_get_group_root",
    "test_bvh.py::test_searches_of_a_mesh": """
        mesh_get_bvh mesh_query_aabb mesh_query_aabb_next mesh_query_next mesh_query_sphere""",
    "test_bvh.py::test_a_block_shares_out_a_search": """
        tile_bvh_query_aabb tile_bvh_query_next tile_bvh_query_ray tile_mesh_query_aabb
        tile_mesh_query_aabb_next tile_query_valid""",
    "test_bvh.py::test_the_older_names_of_a_block_s_searches": """
        bvh_query_aabb_tiled bvh_query_next_tiled bvh_query_ray_tiled mesh_query_aabb_next_tiled
        mesh_query_aabb_tiled""",
    "test_mesh_rays.py::test_the_first_hit_is_that_of_brute_force": "mesh_query_ray",
    "test_mesh_rays.py::test_the_other_forms_agree": """
        mesh_query_ray_anyhit mesh_query_ray_count_intersections""",
    "test_mesh_rays.py::test_each_thread_may_have_its_own_mesh_and_group": "mesh_get_group_root",
    "test_mesh_points.py::test_the_nearest_point_is_that_of_brute_force": """
        mesh_query_point_no_sign""",
    "test_mesh_points.py::test_the_furthest_point_is_that_of_brute_force": """
        mesh_query_furthest_point_no_sign""",
    "test_mesh_points.py::test_every_sign_is_right_on_a_spiky_closed_mesh": """
        mesh_query_point mesh_query_point_sign_normal mesh_query_point_sign_parity
        mesh_query_point_sign_winding_number""",
    "test_mesh_points.py::test_values_on_a_face": """
        mesh_eval_face_normal mesh_eval_position mesh_eval_velocity mesh_get mesh_get_index
        mesh_get_point mesh_get_velocity""",
}

CASES = []
ELSEWHERE = {name: f"geometry/{test}" for test, names in _TESTS.items() for name in names.split()}
