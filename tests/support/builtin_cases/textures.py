"""A sample needs a texture, so its values are tested beside one."""

CASES = []
ELSEWHERE = {
    "texture_sample": "geometry/test_texture_sampling.py::test_samples_match_a_plain_sampler",
}
