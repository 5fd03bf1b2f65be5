"""The function that `torch_kernel` returns."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from treadle import _settings
from treadle._frontend.function import registrations
from treadle._functional.adapter import AdaptedKernel
from treadle._functional.options import check_vmap_method
from treadle._functional.signature import Signature
from treadle._functional.wrapper import Call, KernelFunction, Options, Prepared
from treadle._kernel import Kernel
from treadle._torch.binding import bind
from treadle._torch.compiling import call_in_graph, handle_for, is_compiling
from treadle._torch.framework import PYTORCH
from treadle._torch.launches import bind_launch, operation_for
from treadle._torch.operation import Operation
from treadle._torch.tensors import device_of, on_device
from treadle._types import ArrayType

_NUMBERS = float, int
_MOST_SHORTCUTS = 256


class _Shortcut(NamedTuple):
    """All that an earlier call worked out, for arguments of the same shapes and types."""

    operation: Operation
    to_convert: list[int]  # The positions of the arguments that are not operands, last first.
    version: object  # Of the settings, and of the definitions that a kernel may use.


class TorchKernel(KernelFunction):
    """Launches a kernel on tensors, and returns a list of its in-out arguments and outputs."""

    framework = PYTORCH

    def __init__(self, kernel: Kernel, signature: Signature, options: Options) -> None:
        super().__init__(kernel, signature, options)
        self._handle = handle_for(self, signature)
        self._shortcuts: dict[object, _Shortcut] = {}
        self._constant = functools.lru_cache(maxsize=64, typed=True)(self._operand)

    def __call__(
        self, /, *args: Any, output_dims: Any = None, launch_dims: Any = None, **kwargs: Any
    ) -> list[Any]:
        if is_compiling():
            dims = {"launch_dims": launch_dims, "output_dims": output_dims}
            return call_in_graph(self._handle, args, {**kwargs, **dims})
        if kwargs or len(args) != len(self._passed):
            check_vmap_method(kwargs.pop("vmap_method", None))
            args = tuple(self._signature.arrange(args, kwargs))
        kinds = [
            (x.shape, x.dtype, x.is_cpu or x.device) if isinstance(x, Tensor) else type(x)
            for x in args
        ]
        outputs = tuple(output_dims.items()) if type(output_dims) is dict else output_dims
        version = _settings.in_force, registrations.count
        try:
            shortcut = self._shortcuts.get(key := (launch_dims, outputs, *kinds))
        except TypeError:  # A list or a symbol is among the shapes.
            return self._results(self._checked(args, launch_dims, output_dims))
        if shortcut is None or shortcut.version != version:
            call = self._checked(args, launch_dims, output_dims)
            if not PYTORCH.holds_values((launch_dims, outputs)):  # A tensor's hash is its id.
                self._note_shortcut(key, version, args, call)
            return self._results(call)
        operands = list(args)
        for position in shortcut.to_convert:
            if (value := args[position]) is None:
                del operands[position]
            elif type(value) in _NUMBERS and value:  # The cache would take -0.0 for 0.0.
                operands[position] = self._constant(position, value)
            else:
                operands[position] = self._operand(position, value)
        return bind(shortcut.operation, operands)

    def _operand(self, position: int, value: Any) -> Any:
        return PYTORCH.to_operand(value, *self._passed[position])

    def _note_shortcut(
        self, key: object, version: object, arguments: Sequence[Any], call: Call
    ) -> None:
        """Only if the launch takes just the arguments, and gives just the call's results."""
        launch, signature = call.prepared.launch, self._signature
        if len(launch.roles) > len(signature.roles) or len(launch.results) > len(signature.results):
            return
        to_convert = [k for k, x in enumerate(arguments) if x is None or x is not call.passed[k]]
        for position in to_convert:
            if arguments[position] is not None and isinstance(self._passed[position][0], ArrayType):
                return  # It is another library's array, whose class does not say its shape.
        if len(self._shortcuts) == _MOST_SHORTCUTS:
            self._shortcuts.clear()
        operation = operation_for(launch, call.operands)
        self._shortcuts[key] = _Shortcut(operation, to_convert[::-1], version)

    def _prepared(self, *key: Any) -> Prepared:
        try:
            hash(key)
        except TypeError:  # Some extents are symbols.
            return self._prepare(*key)
        return super()._prepared(*key)

    def _bind(self, call: Call) -> list[Any]:
        launch, operands = call.prepared.launch, call.operands
        device, parameters = device_of(operands), launch.program.parameters
        for position, index in enumerate(launch.operands):
            if parameters[index].type.ndim:
                blame = self._signature.blame(parameters[index])
                operands[position] = on_device(operands[position], device, blame)
        return bind_launch(launch, operands)


class TorchAdapter(AdaptedKernel):
    """Launches a kernel on tensors, and returns a list of its in-out arguments and outputs."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._handle = handle_for(self, self._signature)

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        if is_compiling():
            return call_in_graph(self._handle, args, kwargs)
        return super().__call__(*args, **kwargs)
