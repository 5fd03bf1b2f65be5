"""How an operator's steps allocate and launch: on NumPy's arrays, on JAX's, and on our own."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treadle._arrays import array, empty
from treadle._arrays.memory import device_of
from treadle._devices import recording
from treadle._jax.api import jax_kernel
from treadle._launch import launch
from treadle._operators.writing import ArrayForm, StageLaunch


class NumPyBackend:
    def viewed(self, values: Any, form: ArrayForm) -> Any:
        """As the kernel's parameter has it."""
        values = np.asarray(values, form.dtype)
        if (
            form.components
            and not values[(0,) * (values.ndim - form.components)].flags.c_contiguous
        ):
            values = np.ascontiguousarray(values)
        return values[None] if len(form.shape) == form.components else values

    def blank(self, form: ArrayForm) -> Any:
        return np.empty(form.shape, form.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return np.asarray(function(*operands))

    def launched(self, written: StageLaunch, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        outputs = []
        for form, target in zip(written.outputs, wanted, strict=True):
            fits = target is not None and (target.flags.c_contiguous or not form.components)
            outputs.append(target if fits else self.blank(form))
            if form.start is not None:
                outputs[-1][...] = form.start
        views = list(map(self.viewed, outputs, written.outputs))
        # As NumPy's own functions, it runs at once, and no tape or graph sees it.
        with recording.replaced_by(None):
            launch(
                written.kernel, written.extents, [*inputs, *written.numbers], views, device="cpu"
            )
        return outputs


class JaxBackend(NumPyBackend):
    def __init__(self) -> None:
        self._jnp = sys.modules["jax"].numpy

    def viewed(self, values: Any, form: ArrayForm) -> Any:
        values = self._jnp.asarray(values, form.dtype)
        return values[None] if len(form.shape) == form.components else values

    def blank(self, form: ArrayForm) -> Any:
        return self._jnp.full(form.shape, form.start or 0, form.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return function(*operands)

    def launched(self, written: StageLaunch, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        forms = {f"out{k}": form for k, form in enumerate(written.outputs)}
        starts = {name: self.viewed(self.blank(x), x) for name, x in forms.items() if x.start}
        call = jax_kernel(written.kernel, len(forms), in_out_argnames=list(starts))
        shapes = {name: form.extents for name, form in forms.items() if name not in starts}
        outputs = call(
            *inputs,
            *written.numbers,
            **starts,
            launch_dims=written.extents,
            output_dims=shapes or None,
        )
        return [x.reshape(form.shape) for x, form in zip(outputs, written.outputs, strict=True)]


class TreadleBackend(NumPyBackend):
    """For arrays on a GPU, and those of a function that is being recorded."""

    def __init__(self, model: Any) -> None:
        self._device = model.device if isinstance(model, array) else device_of(model)

    def viewed(self, values: Any, form: ArrayForm) -> Any:
        memory = values._memory if isinstance(values, array) else values
        if isinstance(memory, np.ndarray) and not isinstance(values, array):
            return array(super().viewed(memory, form), form.type.dtype, device=self._device)
        return array._over(
            memory[None] if len(form.shape) == form.components else memory, form.type.dtype
        )

    def blank(self, form: ArrayForm) -> Any:
        made = empty(form.extents, form.type.dtype, self._device)
        if form.start is not None:
            made.fill_(form.start.item())
        is_lone = len(form.shape) == form.components
        memory = made._memory.reshape(form.shape) if is_lone else made._memory
        return array._over(memory, form.type.dtype)

    def applied(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        raise TypeError("This operator uses a function that only NumPy and JAX fields have.")

    def launched(self, written: StageLaunch, inputs: list[Any], wanted: Sequence[Any]) -> list[Any]:
        outputs = list(map(self.blank, written.outputs))
        views = list(map(self.viewed, outputs, written.outputs))
        launch(
            written.kernel, written.extents, [*inputs, *written.numbers], views, device=self._device
        )
        return outputs
