"""The identity, as a primitive that says why JAX cannot differentiate through it."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from treadle._types.brain_float import kind_of

guard_p: Any = Primitive("treadle_guard")


def without_derivatives(value: Any, message: str) -> Any:
    return _guarded(value, message, forward=False)


def without_reverse_mode(value: Any, message: str) -> Any:
    return _guarded(value, message, forward=True)


def _guarded(value: Any, message: str, forward: bool) -> Any:
    if kind_of(value.dtype) != "f":
        return value
    return guard_p.bind(value, message=message, forward=forward)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, message: str, forward: bool) -> Any:
    (primal,), (tangent,) = primals, tangents
    if not isinstance(tangent, ad.Zero):
        if not forward:
            raise NotImplementedError(message)
        tangent = _guarded(tangent, message, forward)
    return _guarded(primal, message, forward), tangent


def _transpose(cotangent: Any, operand: Any, *, message: str, forward: bool) -> list[Any]:
    if not isinstance(cotangent, ad.Zero):
        raise NotImplementedError(message)
    return [None]


guard_p.def_impl(lambda value, **_: value)
guard_p.def_abstract_eval(lambda aval, **_: aval)
batching.primitive_batchers[guard_p] = lambda values, axes, **options: (
    guard_p.bind(*values, **options),
    axes[0],
)
ad.primitive_jvps[guard_p] = _jvp
ad.primitive_transposes[guard_p] = _transpose
mlir.register_lowering(guard_p, lambda context, value, **_: [value])
