"""JAX's side of what `_functional` asks."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from treadle._functional.framework import Framework
from treadle._jax import operands, outside
from treadle._pipeline import Program
from treadle._pipeline.lookups import ids_looked_up
from treadle._runtime.inference import inferred_type, type_of_numbers
from treadle._runtime.resources import Resource, alive
from treadle._types import ArrayType, canonical_type
from treadle._types.pytrees import has_x64


class _Jax(Framework):
    name, module, array = "JAX", "jax", "JAX array"
    why_inputs_stay = "JAX arrays cannot change"

    def _array_operand(self, argument: Any, declared: ArrayType, blame: str) -> Any:
        operands.check_x64(dtype := declared.dtype._numpy_, blame)
        if isinstance(argument, jax.Array):
            self._check_array_shape(argument.shape, declared, blame)
            return operands.from_jax(argument, dtype, blame)
        return operands.from_numpy(self._host_array(argument, declared, blame), dtype, blame)

    def _value_operand(self, argument: Any, declared: Any, blame: str) -> Any:
        return operands.by_value(argument, declared, blame)

    def holds_values(self, argument: Any) -> bool:
        return operands.holds_jax_arrays(argument)

    def inferred_type(self, pattern: Any, argument: Any) -> Any:
        """The same type whether or not `jit` has traced the argument."""
        if isinstance(argument, jax.Array) and not argument.shape:
            if jax.typeof(argument).weak_type:
                argument = np.zeros((), argument.dtype).item()
        if isinstance(argument, jax.Array | np.ndarray | np.generic):
            dtype = jax.dtypes.canonicalize_dtype(argument.dtype)
            return type_of_numbers(pattern, argument.shape, dtype)
        type = inferred_type(pattern, argument)
        # Without 64-bit types, `jit` would have rounded a Python float before we saw it.
        return type if has_x64() else canonical_type(type)

    def extent(self, given: Any, subject: str) -> Any:
        if isinstance(given, jax.core.Tracer):
            raise TypeError(
                f"{subject} is traced, but JAX needs shapes that it knows as it compiles; give it "
                "through `functools.partial` or `static_argnames`"
            )
        return given if jax.export.is_symbolic_dim(given) else super().extent(given, subject)

    def clock_for(self, program: Program, arguments: Sequence[Any], operands: Sequence[Any]) -> Any:
        is_fixed = False
        for ids in ids_looked_up(program).values():
            given = [arguments[k] for k in ids.parameters]
            is_fixed |= any(id in alive for id in ids.constants)
            is_fixed |= any(not isinstance(x, Resource | jax.core.Tracer) for x in given)
        return outside.read_clock(program.name, is_fixed, [program], operands)

    def check_element(self, dtype: np.dtype[Any], blame: str) -> None:
        operands.check_x64(dtype, blame)

    def check_symbols(self, subject: str, shape: Sequence[Any]) -> None:
        if any(map(jax.export.is_symbolic_dim, shape)):
            raise NotImplementedError(
                f"{subject} is {shape}, but only batch axes can be symbolic; map over that axis "
                "with `jax.vmap`"
            )


JAX = _Jax()
