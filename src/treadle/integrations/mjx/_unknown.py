"""A tangent that is not known: NaN in forward mode, and an error if reverse mode comes to it."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_unknown_p: Any = Primitive("treadle_unknown_tangent")


def unknown_tangent(primal: Any, cause: Any, message: str) -> Any:
    """`cause` is any tangent, by which JAX sees that the result is one too."""
    aval = jax.typeof(primal).to_tangent_aval()
    return _unknown_p.bind(cause, aval=aval, message=message)


def _not_a_number(cause: Any, *, aval: Any, message: str) -> Any:
    return jnp.full(aval.shape, jnp.nan, aval.dtype)


def _batch(causes: Sequence[Any], axes: Sequence[int], **parameters: Any) -> tuple[Any, None]:
    return _unknown_p.bind(*causes, **parameters), None


def _transpose(cotangent: Any, cause: Any, *, aval: Any, message: str) -> list[None]:
    if not isinstance(cotangent, ad.Zero):
        raise NotImplementedError(message)
    return [None]


_unknown_p.def_impl(_not_a_number)
_unknown_p.def_abstract_eval(lambda cause, aval, message: aval)
batching.primitive_batchers[_unknown_p] = _batch
ad.deflinear2(_unknown_p, _transpose)  # type: ignore[no-untyped-call]
mlir.register_lowering(_unknown_p, mlir.lower_fun(_not_a_number, multiple_results=False))
