"""Every differentiable builtin, and what users build from them, against mpmath.

`TREADLE_FULL_SWEEP=1` takes every entry in every type. Otherwise a fixed sample runs in float32.
"""

import zlib

import pytest

import treadle as wp
from support.builtin_cases import FLOATS, topics
from support.builtin_sweep import IS_FULL, builtins, compositions, faults
from treadle import _library

ENTRIES = [*builtins.ENTRIES, *compositions.ENTRIES]
ALWAYS = "length-1 normalize-1 inverse-2 determinant-2 atan2-1 exponential logarithm radial upwind"

# These give no float that depends smoothly on a float argument.
WITHOUT_SLOPES = """
    argmax argmin bit_and bit_count bit_or bit_xor block_dim cast expect_eq expect_near expect_neq
    hash_grid_point_id hash_grid_query hash_grid_query_next identity intersect_tri_tri invert
    isfinite isinf isnan len lower_bound lshift nonzero poisson print printf quat_identity
    rand_init randi randn randu rshift static stop_gradient tid transform_expand
    transform_identity unot value
"""
# These move numbers through memory. The tests of atomics, textures and tiles differentiate them.
IN_MEMORY = ("atomic_", "texture_", "tile", "untile")
# These take a resource, so its own tests differentiate them.
WITH_RESOURCES = ("hash_grid_displacement", "bvh_", "mesh_", "volume_")


def is_sampled(entry, dtype):
    is_drawn = entry.name in ALWAYS.split() or zlib.crc32(entry.name.encode()) % 12 == 0
    return IS_FULL or (is_drawn and dtype is wp.float32)


@pytest.mark.parametrize(
    ("entry", "dtype"),
    [
        pytest.param(entry, dtype, id=f"{entry.name}-{dtype.__name__}")
        for entry in ENTRIES
        for dtype in entry.case.dtypes
        if dtype in FLOATS and is_sampled(entry, dtype)
    ],
)
def test_values_and_two_derivatives_match_mpmath(entry, dtype, tmp_path):
    found = faults(entry, dtype, tmp_path)
    assert not found, "\n".join(found)


def test_every_differentiable_builtin_is_swept():
    public = {name: getattr(wp, name) for name in _library.__all__}
    names = {name for name, x in public.items() if callable(x) and not isinstance(x, type)}
    names = {
        name for name in names if not name.startswith((*IN_MEMORY, *WITH_RESOURCES, "sample_"))
    }
    assert names - {entry.case.name for entry in ENTRIES} == set(WITHOUT_SLOPES.split())


def test_every_reference_and_point_belongs_to_a_case():
    names = {case.name for topic in topics().values() for case in getattr(topic, "CASES", ())}
    named = {*builtins.REFERENCES, *builtins.SCALED, *builtins.POINTS}
    assert named - names == {"quaternion_product"}
    assert set(ALWAYS.split()) <= {entry.name for entry in ENTRIES}
