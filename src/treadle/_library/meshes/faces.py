"""A mesh's own arrays, and values on its faces."""

from typing import Any

from treadle._frontend import builtin
from treadle._library.handles import raise_unless
from treadle._library.meshes.layout import Integers, Points, at_vertices, corners, faces_of, mesh_of
from treadle._library.vectors import cross, normalize
from treadle._types import float32, int32, struct, uint32, uint64
from treadle._types.named import vec3

__all__ = [
    "mesh_eval_face_normal",
    "mesh_eval_position",
    "mesh_eval_velocity",
    "mesh_get",
    "mesh_get_index",
    "mesh_get_point",
    "mesh_get_velocity",
]


@struct
class MeshArrays:
    """What `mesh_get` gives, and what `Mesh` means as an annotation."""

    points: Points
    velocities: Points
    indices: Integers


@builtin
def mesh_get(id: uint64) -> MeshArrays:
    """A `Mesh`'s `points`, `velocities` and `indices`, as the fields of a struct."""
    mesh = mesh_of(id)
    return MeshArrays(mesh.points, mesh.velocities, mesh.indices)


@builtin
def _with_face(id: Any, face: Any) -> Any:
    mesh, complaint = mesh_of(id), "face {0} is out of bounds for a Mesh of {1} faces"
    raise_unless(uint32(face) < uint32(mesh.count), "IndexError", complaint, face, mesh.count)
    return mesh


@builtin
def _blend(a: Any, b: Any, c: Any, u: Any, v: Any) -> Any:
    return a * u + b * v + c * (1.0 - u - v)


@builtin
def mesh_eval_position(id: uint64, face: int32, bary_u: float32, bary_v: float32) -> vec3:
    """The point of a face at which its first two corners have the weights `bary_u` and `bary_v`."""
    return _blend(*corners(_with_face(id, face), face), bary_u, bary_v)


@builtin
def mesh_eval_velocity(id: uint64, face: int32, bary_u: float32, bary_v: float32) -> vec3:
    """As `mesh_eval_position`, of the velocities. A `Mesh` without them gives zero."""
    mesh = _with_face(id, face)
    if mesh.velocities.shape[0] == 0:
        return vec3()
    return _blend(*at_vertices(mesh.velocities, faces_of(mesh)[face]), bary_u, bary_v)


@builtin
def normal_of(a: Any, b: Any, c: Any) -> Any:
    return normalize(cross(b - a, c - a))


@builtin
def mesh_eval_face_normal(id: uint64, face: int32) -> vec3:
    """The unit normal on the side from which a face's corners run anticlockwise."""
    return normal_of(*corners(_with_face(id, face), face))


@builtin
def mesh_get_index(id: uint64, index: int32) -> int32:
    """A `Mesh`'s `indices[index]`."""
    return mesh_of(id).indices[index]


@builtin
def mesh_get_point(id: uint64, index: int32) -> vec3:
    """A `Mesh`'s `points[indices[index]]`."""
    mesh = mesh_of(id)
    return mesh.points[mesh.indices[index]]


@builtin
def mesh_get_velocity(id: uint64, index: int32) -> vec3:
    """A `Mesh`'s `velocities[indices[index]]`, or zero if it has none."""
    mesh = mesh_of(id)
    vertex = mesh.indices[index]
    return vec3() if mesh.velocities.shape[0] == 0 else mesh.velocities[vertex]
