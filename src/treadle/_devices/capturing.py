"""What takes a thread's work in place of running it: a graph, or a trace of a function for JAX.

Memory is always a NumPy view of real memory, so its address, shape and strides say which bytes are
meant. While a capture is active nothing reads or writes those bytes.
"""

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treadle._arrays.memory import Memory


class Deferred:
    """A number that only the captured work will know. It can be passed to a launch."""


class Capture(abc.ABC):
    """No memory that it is given, other than a launch's arguments, is empty."""

    chooses_device = True
    """Whether it decides later where its work runs, so that until then any device is the CPU."""

    holds_images = False
    """Whether it keeps what an id stands for as a value of its own, from `image_for`."""

    @abc.abstractmethod
    def launch(self, kernel: Any, dim: object, inputs: object, outputs: object) -> None:
        """The arguments are as `launch` got them, unchecked. An array may be a NumPy view."""

    @abc.abstractmethod
    def allocate(self, memory: "Memory", zeroed: bool) -> None:
        """A temporary. Unless it is `zeroed`, its contents do not matter."""

    @abc.abstractmethod
    def copy(self, target: "Memory", source: "Memory") -> None:
        """They have one shape and dtype and any strides, and may overlap."""

    @abc.abstractmethod
    def fill(self, target: "Memory", values: "Memory") -> None:
        """`values` are constants of the target's dtype that broadcast to it, and never change."""

    @abc.abstractmethod
    def conditional(
        self, condition: "Memory", on_true: Callable[[], object], on_false: Callable[[], object]
    ) -> None:
        """`condition` is one integer, with one axis. Calling an arm gives this capture its work."""

    @abc.abstractmethod
    def loop(self, condition: "Memory", body: Callable[[], object]) -> None:
        """Repeats the body for as long as `condition`, which is read first, is not zero."""

    @abc.abstractmethod
    def host_access(self, what: str) -> None:
        """`what`, such as "`.numpy()`", needs values that do not exist yet. This must raise."""

    def keep(self, owner: object) -> None:  # noqa: B027
        """The work depends on `owner` staying alive."""

    def image_for(self, id: int, length: int) -> "Memory":
        """Room for `length` int32 values, in which later launches find the record of `id`."""
        raise NotImplementedError

    # Only a capture that takes the work of tapes overrides the rest.

    def admit_tape(self) -> None:
        self.host_access("a `Tape`")

    def launch_program(self, program: Any, dim: object, values: Sequence[Any]) -> None:
        """A derivative, with a converted argument for each of its parameters."""
        self.host_access("a backward pass")

    def add(self, target: "Memory", terms: "Memory") -> None:
        """They are floats of one dtype and length, with one axis."""
        self.host_access("a backward pass")
