"""The primitive's rules for forward mode and for transposition, in the form that JAX takes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.interpreters import ad

from treadle._functional import derivatives
from treadle._functional.launch import PureLaunch
from treadle._jax.carriers import keeping

Bind = Callable[[PureLaunch, Sequence[Any]], list[Any]]


def _without_tangent(value: Any) -> Any:
    return jax.lax.stop_gradient(value) if isinstance(value, jax.core.Tracer) else value


class _Primitives:
    without_tangent = staticmethod(_without_tangent)
    where: Any = staticmethod(jax.numpy.where)
    keeping: Any = staticmethod(keeping)

    def __init__(self, bind: Bind) -> None:
        self.bind: Any = bind


def jvp(
    bind: Bind, primals: Sequence[Any], tangents: Sequence[Any], *, launch: PureLaunch
) -> tuple[list[Any], list[Any]]:
    results, given = bind(launch, primals), _nonzero(launch.operands, tangents)
    changes = derivatives.push_forward(_Primitives(bind), launch, primals, results, given)
    return results, [
        _as_tangent(changes.get(index), jax.typeof(result))
        for index, result in zip(launch.results, results, strict=True)
    ]


def transpose(
    bind: Bind, cotangents: Sequence[Any], *operands: Any, launch: PureLaunch
) -> list[Any]:
    avals = [x.aval if isinstance(x, ad.UndefinedPrimal) else None for x in operands]
    known = [
        operand if aval is None else derivatives.Zeros(aval.shape)
        for operand, aval in zip(operands, avals, strict=True)
    ]
    given = _nonzero(launch.results, cotangents)
    changes = derivatives.transpose(_Primitives(bind), launch, known, given)
    return [
        None if aval is None else _as_tangent(changes.get(index), aval)
        for index, aval in zip(launch.operands, avals, strict=True)
    ]


def _nonzero(indices: Sequence[int], tangents: Sequence[Any]) -> dict[int, Any]:
    return {k: x for k, x in zip(indices, tangents, strict=True) if not isinstance(x, ad.Zero)}


def _as_tangent(value: Any, primal: Any) -> Any:
    """A tangent or cotangent of the type that JAX expects beside the abstract value `primal`."""
    if value is None:
        return ad.Zero(primal.to_tangent_aval())
    if primal.sharding.mesh.explicit_axes and jax.typeof(value).sharding != primal.sharding:
        sharding: Any = jax.sharding
        return sharding.reshard(value, primal.sharding)
    return value
