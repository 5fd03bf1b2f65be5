"""The function that `jax_callable` returns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from treadle._functional.callables.function import TracedFunction
from treadle._functional.callables.tracer import NeedsHost, Recording
from treadle._functional.callables.wrapper import CallableFunction
from treadle._functional.wrapper import Function
from treadle._jax import outside
from treadle._jax.callables import call
from treadle._jax.callables.callback import call_back
from treadle._jax.framework import JAX
from treadle._trace.nodes import written_in
from treadle._types.pytrees import has_x64


class JaxCallable(CallableFunction):
    """Runs a function on JAX arrays, and returns a list of its in-out arguments and outputs."""

    framework = JAX

    def _mode(self) -> object:
        return has_x64()

    def _runner_of_trace(self, function: TracedFunction, made: Recording) -> Function:
        return self._jitted(functools.partial(_run_trace, function, made))

    def _runner_on_host(
        self, function: Callable[..., object], given: Sequence[Any], why: NeedsHost
    ) -> Function:
        jitted = self._jitted(functools.partial(call_back, function, self._signature, given, why))

        def run(*operands: Any) -> list[Any]:
            results = jitted(*operands)
            for result in results:  # The caller may use what the callback writes next.
                if not isinstance(result, jax.core.Tracer):
                    jax.block_until_ready(result)  # type: ignore[no-untyped-call]
            return results

        return run

    def _jitted(self, run: Any) -> Function:
        run.__name__ = self.__name__
        return jax.jit(run)


def _run_trace(whole: TracedFunction, made: Recording, *operands: Any) -> list[Any]:
    given = jax.tree.leaves(operands)
    values = dict(zip(whole.arguments, given, strict=False))
    # XLA would have to copy an in-out argument that the call passed on unchanged.
    written = written_in(whole.steps)
    function = whole.only_for(tuple(x in written or x not in values for x in whole.results))
    for buffer in function.arguments:
        if buffer is made.clock:
            programs = [launch.program for launch in function.launches]
            values[buffer] = outside.read_clock(function.name, made.fixes_id, programs, given)
        elif buffer in made.outside:
            values[buffer] = outside.read(function.name, made.outside[buffer], given)
    results = call.bind(function, [values[buffer] for buffer in function.arguments])
    values.update(zip(function.results, results, strict=True))
    return [values[buffer] for buffer in whole.results]
