"""Launches that are kept to be run later."""

import copy
import ctypes
from collections.abc import Sequence
from typing import Any

from treadle._devices import streams
from treadle._devices.devices import CPU, DeviceLike, get_device
from treadle._diagnostics import suggest
from treadle._fields.domains import Domain
from treadle._fields.field import Field
from treadle._kernel import Kernel
from treadle._launch.dispatch import dispatch
from treadle._runtime import blocks
from treadle._runtime.arguments import blame, convert_argument, launch_extents
from treadle._runtime.deferred import Deferred
from treadle._types import Composite
from treadle._types.conversion import COMPLAINTS
from treadle._types.structs import blank_value

__all__ = ["Launch"]


class Launch:
    """A kernel with its `dim` and arguments, as `launch(…, record_cmd=True)` returns it.

    It keeps copies of numbers, vectors and matrices, and references to arrays and structs. One that
    is made directly starts with no threads, zeros and absent arrays. With `adjoint` it runs the
    kernel's backward pass, and its setters take `adjoint=True` for what stands in for a `grad`.
    """

    def __init__(
        self,
        kernel: Kernel,
        device: DeviceLike = None,
        *,
        max_blocks: int = 0,
        block_dim: int | None = None,
        adjoint: bool = False,
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"`kernel` must be a kernel, not {kernel!r}")
        # Its errors belong here, not at the first replay.
        blocks.kernel_to_inspect(kernel, block_dim)._program()
        self.kernel, self.device = kernel, get_device(device)
        self._extents: tuple[int, ...] | Domain = (0,)
        self._arguments = [blank_value(parameter.type) for parameter in kernel._parameters]
        self.adjoint, self._record_tape, self._block_dim = adjoint, True, block_dim
        self._adjoints: list[object] = [None] * len(self._arguments)

    def launch(self, stream: streams.Stream | None = None) -> None:
        """Run the kernel, as `launch` would."""
        on_cpu = self.device is CPU and stream is None
        queue = None if on_cpu else streams.stream_on(self.device, stream)
        given = self._extents, self._arguments, ()
        adjoints = (self._adjoints, ()) if self.adjoint else None
        dispatch(self.kernel, given, queue, self._block_dim, adjoints, self._record_tape, True)

    def set_dim(self, dim: int | Sequence[int] | Domain) -> None:
        """Set the number of threads, the extents of up to four axes, or a domain."""
        try:
            self._extents = dim if isinstance(dim, Domain) else launch_extents(dim)
        except COMPLAINTS as error:
            raise blame(self.kernel.key, error) from None

    def set_param_at_index(self, index: int, value: Any, adjoint: bool = False) -> None:
        """Set the argument for the parameter at `index`, counting from 0."""
        if adjoint and not self.adjoint:
            raise ValueError("a forward launch has no adjoints; record it with adjoint=True")
        if not 0 <= index < len(self._arguments):
            raise IndexError(f"{self._usage()}, so there is none at the index {index}")
        if adjoint:
            self._adjoints[index] = None if value is None else self._converted(index, value)
        else:
            self._arguments[index] = self._converted(index, value)

    def set_param_by_name(self, name: str, value: Any, adjoint: bool = False) -> None:
        """Set the argument for the parameter called `name`."""
        names = [parameter.name for parameter in self.kernel._parameters]
        if name not in names:
            hint = suggest(str(name), names)
            raise ValueError(f"{self._usage()}, but no `{name}`" + (f"; {hint}" if hint else ""))
        self.set_param_at_index(names.index(name), value, adjoint)

    def set_params(self, values: Sequence[Any]) -> None:
        """Set the arguments in order, from the first. If one is wrong, none changes."""
        if len(values) > len(self._arguments):
            raise TypeError(f"{self._usage()}, but `values` holds {len(values)}")
        self._arguments[: len(values)] = [self._converted(*each) for each in enumerate(values)]

    # Warp's faster forms skip conversion. Here they are the same, since ctypes numbers convert too.
    set_param_at_index_from_ctype = set_param_at_index
    set_param_by_name_from_ctype = set_param_by_name
    set_params_from_ctypes = set_params

    def _converted(self, index: int, value: Any) -> object:
        name, expected = self.kernel._parameters[index]
        if isinstance(value, Field):
            self._converted(index, value.ndarray)
            return value
        if isinstance(value, Deferred):
            return value
        if isinstance(value, ctypes._SimpleCData):
            value = value.value
        try:
            converted = convert_argument(value, expected, False, self.device)
        except COMPLAINTS as error:
            raise blame(self.kernel.key, error, name) from None
        return copy.copy(converted) if isinstance(converted, Composite) else converted

    def _usage(self) -> str:
        names = ", ".join(parameter.name for parameter in self.kernel._parameters)
        return f"kernel `{self.kernel.key}` has the parameters ({names})"

    def __repr__(self) -> str:
        return f"<treadle launch of {self.kernel.key}, dim={self._extents}>"
