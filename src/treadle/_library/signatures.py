"""Annotations that two readers share: the kernel compiler, and the type checker of a user's code.

To the compiler, `Vec3` is any vector of three floats, and all the floats in a signature have one
type. Python's types cannot say that, so a type checker sees a type variable.

Each `def` of an overloaded builtin is marked `@overload`, or a type checker would see only one.
"""

from typing import TYPE_CHECKING, Any, TypeVar

from treadle import _types
from treadle._types import Composite, Float, Matrix, Quaternion, Transformation, Vector

__all__ = ["overload"]

C = TypeVar("C", bound=Composite)
M = TypeVar("M", bound=Matrix)
V = TypeVar("V", bound=Vector)

if TYPE_CHECKING:
    from typing import overload

    Flat = TypeVar("Flat", bound=Vector | Quaternion)
    Vec = TypeVar("Vec", bound=Vector)
    Vec3 = TypeVar("Vec3", bound=Vector)
    Vec6 = TypeVar("Vec6", bound=Vector)
    Mat33 = TypeVar("Mat33", bound=Matrix)
    Mat44 = TypeVar("Mat44", bound=Matrix)
    Quat = TypeVar("Quat", bound=Quaternion)
    Transform = TypeVar("Transform", bound=Transformation)
else:

    def overload(function):
        return function

    Flat = TypeVar("Flat", Vector, Quaternion)
    Vec = _types.vector(Any, Float)
    Vec3 = _types.vector(3, Float)
    Vec6 = _types.vector(6, Float)
    Mat33 = _types.matrix((3, 3), Float)
    Mat44 = _types.matrix((4, 4), Float)
    Quat = _types.quaternion(Float)
    Transform = _types.transformation(Float)
