"""The `Tape` class."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from treadle._arrays import array, moves
from treadle._arrays.contents import check_array
from treadle._devices import recording
from treadle._devices.devices import DeviceLike, get_device, gpus_in_use
from treadle._kernel import Kernel
from treadle._runtime import blocks
from treadle._scopes import Scope, Undo
from treadle._trace.tape.calls import Call
from treadle._trace.tape.ranges import may_overlap
from treadle._trace.tape.recorder import Recorder
from treadle._trace.tape.steps import Callback, LaunchStep, run_backward
from treadle._types import Struct

__all__ = ["Tape"]


class Tape(Scope["Tape"]):
    """Records the launches, copies and fills in its `with` blocks, to differentiate them.

        with wp.Tape() as tape:
            wp.launch(energy, n, [x], [loss])
        tape.backward(loss)
        print(x.grad)

    It saves what they overwrite, so they may reuse buffers. It records only the thread that
    entered it. `gradients` maps each array that `backward` has met to its `grad`.
    """

    def __init__(self) -> None:
        self.gradients: dict[Any, Any] = {}
        self._recorder = Recorder()

    def _undoing(self) -> Undo:
        if recording.current() is not None:
            raise RuntimeError("a tape is already active on this thread; leave its `with` first")
        if capture := recording.capture():
            capture.admit_tape()
        if any(gpu._capture and gpu._capture.depth for gpu in gpus_in_use()):
            raise RuntimeError("a `Tape` inside `capture_if` or `capture_while` cannot be captured")
        thread, recorder = threading.get_ident(), self._recorder

        def undo() -> None:
            if recording.recorders.get(thread) is recorder:
                recording.activate(capture, thread)
            recorder.capture = recorder.tape = None

        return undo

    def _begin(self) -> Self:
        self._recorder.capture, self._recorder.tape = recording.capture(), self
        recording.activate(self._recorder, threading.get_ident())
        return self

    def _check_end(self) -> None:
        if recording.current() is not self._recorder:
            raise RuntimeError("this tape is not active on this thread")

    @property
    def launches(self) -> list[Any]:
        """In order, a list for each recorded launch, of its kernel, `dim` and arguments, and the
        function of each `record_func`."""
        return [
            step.function
            if isinstance(step, Callback)
            else [step.call.kernel, step.call.extents, step.call.arguments]
            for step in self._recorder.steps
            if isinstance(step, LaunchStep | Callback)
        ]

    def backward(self, loss: array | None = None, grads: Mapping[array, Any] | None = None) -> None:
        """Add the gradients of the results to the `grad` of the arrays that they came from.

        The `grad` of an element that was overwritten is used up, and ends as zero. All arrays keep
        their values. To call it again, call `zero` first.

        Args:
            loss: An array of one element, whose `grad` is set to 1.
            grads: For some arrays, the values to copy into their `grad`. An array without a `grad`
                gets the very one that is given.

        With neither, the pass starts from what each `grad` holds.
        """
        if loss is not None:
            _check_loss(loss)
        seeds = {target: self._seed_for(target, seed) for target, seed in (grads or {}).items()}

        def sow(owners: Iterable[Any]) -> None:
            for owner in owners:
                self.get_adjoint(owner)
            if loss is not None:
                self.get_adjoint(loss).fill_(1)
            for target, seed in seeds.items():
                moves.copy(self.get_adjoint(target)._memory, seed._memory)

        with recording.paused():
            for step in self._recorder.steps:
                arguments = step.call.arguments if isinstance(step, LaunchStep) else ()
                for value in (*arguments, *step.sources, *step.targets):
                    self.get_adjoint(value)
            run_backward(list(self._recorder.steps), sow)

    def _seed_for(self, target: array, seed: Any) -> array:
        check_array("grads", target)
        try:
            seed = array._shared(seed, target._array_type_)
        except (TypeError, ValueError) as error:
            raise type(error)(f"`grads`, for {target!r}: {error}") from None
        if seed.shape != target.shape:
            raise ValueError(f"`grads` must match the shape of {target!r}, but holds {seed!r}")
        if target.grad is None:
            recorded = {x for step in self._recorder.steps for x in step.targets} - {target}
            if any(may_overlap(target._memory, other._memory) for other in recorded):
                raise ValueError(
                    f"{target!r} in `grads` has no gradient, and was written through another view; "
                    "make the array with requires_grad=True"
                )
            is_fit = seed._writable and seed.device is target.device
            target.grad = seed if is_fit else seed._clone(False, target.device)
        return seed  # type: ignore[no-any-return]

    def record_launch(
        self,
        kernel: Kernel,
        dim: int | Sequence[int],
        max_blocks: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        device: DeviceLike,
        block_dim: int = 0,
        metadata: object = None,
    ) -> None:
        """Record a launch that has just run. It is too late to save what that overwrote."""
        where = get_device(device)
        kernel = blocks.kernel_for(kernel, dim, inputs, outputs, block_dim or None, where)
        self._recorder.add_launch(Call(kernel, dim, inputs, outputs, where))

    def record_func(self, backward: Callable[[], object], arrays: Sequence[array]) -> None:
        """Have the backward pass call `backward()` at this point.

        The `arrays` then hold the values that they hold now, and `zero` covers their gradients.
        """
        if not callable(backward):
            raise TypeError(f"`backward` must be a function, not {backward!r}")
        arrays = list(arrays)
        for value in arrays:
            if not isinstance(value, array) or value.grad is None:
                raise RuntimeError(
                    f"`arrays` must hold arrays made with requires_grad=True, not {value!r}"
                )
        self.gradients.update({value: value.grad for value in arrays})
        self._recorder.add_callback(backward, arrays)

    def record_scope_begin(self, scope_name: str, metadata: object = None) -> None:
        """Scopes only group the nodes of Warp's drawing of a tape, so this has no effect."""

    def record_scope_end(self, remove_scope_if_empty: bool = True) -> None:
        """Has no effect, like `record_scope_begin`."""

    def get_adjoint(self, a: Any) -> Any:
        """An array's `grad`, or a struct of the gradients of a struct's arrays, or else None.

        It is noted in `gradients`.
        """
        if isinstance(a, Struct):
            adjoint = a._zeros_()
            for name, value in vars(a).items():
                if (part := self.get_adjoint(value)) is not None:
                    setattr(adjoint, name, part)
        elif not isinstance(a, array) or (adjoint := a.grad) is None:
            return None
        self.gradients[a] = adjoint
        return adjoint

    def zero(self) -> None:
        """Set all of `gradients` to zero."""
        with recording.paused():
            for gradient in self.gradients.values():
                if isinstance(gradient, array):
                    gradient.zero_()

    def reset(self) -> None:
        """Forget what has been recorded and saved, and set all of `gradients` to zero."""
        self._recorder.clear()
        self.zero()


def _check_loss(loss: array) -> None:
    check_array("loss", loss)
    if loss._memory.size != 1:
        raise RuntimeError(
            f"`loss` must be a scalar, but it is {loss!r}; pass its cotangent in `grads`"
        )
    if loss.grad is None:
        raise RuntimeError("`loss` has no gradient; make it with requires_grad=True")
