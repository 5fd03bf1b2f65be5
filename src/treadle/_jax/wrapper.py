"""The function that `jax_kernel` returns."""

from typing import Any

import numpy as np

from treadle._functional.wrapper import Call, KernelFunction
from treadle._jax import primitive
from treadle._jax.framework import JAX
from treadle._jax.partition import rule


class JaxKernel(KernelFunction):
    """Launches a kernel on JAX arrays, and returns a list of its in-out arguments and outputs."""

    framework = JAX

    def _bind(self, call: Call) -> list[Any]:
        launch, operands = call.prepared.launch, call.operands
        if any(map(rule.may_be_sharded, operands)):
            pairs = enumerate(zip(self._signature.passed, call.passed, strict=True))
            integers = [
                (index, operand.item())
                for index, (parameter, operand) in pairs
                if rule.is_small_integer(parameter.type) and type(operand) is np.ndarray
            ]
            launch = launch._replace(integers=rule.steering_only(launch.program, integers))
            sizes = rule.sizes_of(launch, [getattr(x, "shape", ()) for x in operands])
            self.kernel._last_in_jax = launch.program, sizes
        return primitive.bind(launch, operands)
