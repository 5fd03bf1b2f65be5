"""The composite types that have names.

The suffix is the component type: h, f and d are float16, float32 and float64; b, s, i and l are
int8, int16, int32 and int64, unsigned after a u. No suffix means float32.
"""

# ruff: noqa: E701

from treadle._types.composites import Matrix, Quaternion, Transformation, Vector
from treadle._types.scalars import (
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)


# fmt: off
class vec2h(Vector, shape=(2,), dtype=float16): """A vector of 2 float16."""
class vec2f(Vector, shape=(2,), dtype=float32): """A vector of 2 float32."""
class vec2d(Vector, shape=(2,), dtype=float64): """A vector of 2 float64."""
class vec2b(Vector, shape=(2,), dtype=int8): """A vector of 2 int8."""
class vec2ub(Vector, shape=(2,), dtype=uint8): """A vector of 2 uint8."""
class vec2s(Vector, shape=(2,), dtype=int16): """A vector of 2 int16."""
class vec2us(Vector, shape=(2,), dtype=uint16): """A vector of 2 uint16."""
class vec2i(Vector, shape=(2,), dtype=int32): """A vector of 2 int32."""
class vec2ui(Vector, shape=(2,), dtype=uint32): """A vector of 2 uint32."""
class vec2l(Vector, shape=(2,), dtype=int64): """A vector of 2 int64."""
class vec2ul(Vector, shape=(2,), dtype=uint64): """A vector of 2 uint64."""
class vec3h(Vector, shape=(3,), dtype=float16): """A vector of 3 float16."""
class vec3f(Vector, shape=(3,), dtype=float32): """A vector of 3 float32."""
class vec3d(Vector, shape=(3,), dtype=float64): """A vector of 3 float64."""
class vec3b(Vector, shape=(3,), dtype=int8): """A vector of 3 int8."""
class vec3ub(Vector, shape=(3,), dtype=uint8): """A vector of 3 uint8."""
class vec3s(Vector, shape=(3,), dtype=int16): """A vector of 3 int16."""
class vec3us(Vector, shape=(3,), dtype=uint16): """A vector of 3 uint16."""
class vec3i(Vector, shape=(3,), dtype=int32): """A vector of 3 int32."""
class vec3ui(Vector, shape=(3,), dtype=uint32): """A vector of 3 uint32."""
class vec3l(Vector, shape=(3,), dtype=int64): """A vector of 3 int64."""
class vec3ul(Vector, shape=(3,), dtype=uint64): """A vector of 3 uint64."""
class vec4h(Vector, shape=(4,), dtype=float16): """A vector of 4 float16."""
class vec4f(Vector, shape=(4,), dtype=float32): """A vector of 4 float32."""
class vec4d(Vector, shape=(4,), dtype=float64): """A vector of 4 float64."""
class vec4b(Vector, shape=(4,), dtype=int8): """A vector of 4 int8."""
class vec4ub(Vector, shape=(4,), dtype=uint8): """A vector of 4 uint8."""
class vec4s(Vector, shape=(4,), dtype=int16): """A vector of 4 int16."""
class vec4us(Vector, shape=(4,), dtype=uint16): """A vector of 4 uint16."""
class vec4i(Vector, shape=(4,), dtype=int32): """A vector of 4 int32."""
class vec4ui(Vector, shape=(4,), dtype=uint32): """A vector of 4 uint32."""
class vec4l(Vector, shape=(4,), dtype=int64): """A vector of 4 int64."""
class vec4ul(Vector, shape=(4,), dtype=uint64): """A vector of 4 uint64."""
class mat22h(Matrix, shape=(2, 2), dtype=float16): """A 2x2 matrix of float16."""
class mat22f(Matrix, shape=(2, 2), dtype=float32): """A 2x2 matrix of float32."""
class mat22d(Matrix, shape=(2, 2), dtype=float64): """A 2x2 matrix of float64."""
class mat33h(Matrix, shape=(3, 3), dtype=float16): """A 3x3 matrix of float16."""
class mat33f(Matrix, shape=(3, 3), dtype=float32): """A 3x3 matrix of float32."""
class mat33d(Matrix, shape=(3, 3), dtype=float64): """A 3x3 matrix of float64."""
class mat44h(Matrix, shape=(4, 4), dtype=float16): """A 4x4 matrix of float16."""
class mat44f(Matrix, shape=(4, 4), dtype=float32): """A 4x4 matrix of float32."""
class mat44d(Matrix, shape=(4, 4), dtype=float64): """A 4x4 matrix of float64."""
class quath(Quaternion, shape=(4,), dtype=float16): """A quaternion of float16."""
class quatf(Quaternion, shape=(4,), dtype=float32): """A quaternion of float32."""
class quatd(Quaternion, shape=(4,), dtype=float64): """A quaternion of float64."""
class transformh(Transformation, shape=(7,), dtype=float16): """A transform of float16."""
class transformf(Transformation, shape=(7,), dtype=float32): """A transform of float32."""
class transformd(Transformation, shape=(7,), dtype=float64): """A transform of float64."""
class spatial_vectorh(Vector, shape=(6,), dtype=float16): """A vector of 6 float16."""
class spatial_vectorf(Vector, shape=(6,), dtype=float32): """A vector of 6 float32."""
class spatial_vectord(Vector, shape=(6,), dtype=float64): """A vector of 6 float64."""
class spatial_matrixh(Matrix, shape=(6, 6), dtype=float16): """A 6x6 matrix of float16."""
class spatial_matrixf(Matrix, shape=(6, 6), dtype=float32): """A 6x6 matrix of float32."""
class spatial_matrixd(Matrix, shape=(6, 6), dtype=float64): """A 6x6 matrix of float64."""

vec2 = vec2f
vec3 = vec3f
vec4 = vec4f
mat22 = mat22f
mat33 = mat33f
mat44 = mat44f
quat = quatf
transform = transformf
spatial_vector = spatial_vectorf
spatial_matrix = spatial_matrixf

__all__ = [
    "mat22", "mat22d", "mat22f", "mat22h", "mat33", "mat33d", "mat33f", "mat33h", "mat44", "mat44d",
    "mat44f", "mat44h", "quat", "quatd", "quatf", "quath", "spatial_matrix", "spatial_matrixd",
    "spatial_matrixf", "spatial_matrixh", "spatial_vector", "spatial_vectord", "spatial_vectorf",
    "spatial_vectorh", "transform", "transformd", "transformf", "transformh", "vec2", "vec2b",
    "vec2d", "vec2f", "vec2h", "vec2i", "vec2l", "vec2s", "vec2ub", "vec2ui", "vec2ul", "vec2us",
    "vec3", "vec3b", "vec3d", "vec3f", "vec3h", "vec3i", "vec3l", "vec3s", "vec3ub", "vec3ui",
    "vec3ul", "vec3us", "vec4", "vec4b", "vec4d", "vec4f", "vec4h", "vec4i", "vec4l", "vec4s",
    "vec4ub", "vec4ui", "vec4ul", "vec4us",
]
# fmt: on
