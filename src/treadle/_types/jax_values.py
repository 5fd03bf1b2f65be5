"""Where JAX's values meet ours outside a wrapped kernel. Nothing here imports JAX."""

import sys
from typing import Any

import numpy as np

from treadle._types.torch_values import is_tensor


class StandIn:
    """Goes where a number, vector or matrix would while JAX traces. Only its receiver checks it."""


def is_jax_array(value: object) -> bool:
    """Tracers count too."""
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def copied_to_jax(numbers: np.ndarray[Any, Any]) -> Any:
    """For `__jax_array__`, without which JAX misreads our `dtype`. JAX may keep what it gets."""
    return sys.modules["jax"].numpy.asarray(numbers.copy())


def refuse_tracer(value: object) -> None:
    """Under `grad` alone a tracer does give up its numbers, and its derivative would be lost."""
    if isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise TypeError(
            "a traced JAX value cannot be used here; under `jit`, `vmap` and `grad`, keep values "
            "as JAX arrays, and pass them as arguments to a `jax_kernel` or a `jax_callable`"
        )


def unpacking_remedy(value: object) -> str | None:
    """What to do about a wrong argument, if it looks like all the results of a wrapped kernel."""
    if (
        type(value) is list
        and value
        and all((is_jax_array(x) or is_tensor(x)) and x.ndim for x in value)
    ):
        names = "(y,)" if len(value) == 1 else ", ".join(f"y{k}" for k in range(len(value)))
        return f"a wrapped kernel returns a list, so unpack it: `{names} = f(…)`"
    return None
