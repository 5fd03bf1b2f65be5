"""Gradients without JAX: the `Tape`."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

from treadle._arrays import array, indexedarray, moves
from treadle._arrays.contents import check_array
from treadle._arrays.memory import may_overlap
from treadle._devices import recording
from treadle._devices.devices import DeviceLike, get_device
from treadle._kernel import Kernel
from treadle._runtime import blocks
from treadle._runtime.calls import Call, pinned
from treadle._scopes import Scope, Undo
from treadle._trace.cotangents import Cotangents
from treadle._trace.interpreter import interpret
from treadle._trace.nodes import reads, writes
from treadle._trace.reverse import reverse
from treadle._trace.taping import TapeRecorder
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
        self._recorder = TapeRecorder()

    def _undoing(self) -> Undo:
        if recording.tape() is not None:
            raise RuntimeError("a tape is already active on this thread; leave its `with` first")
        capture = recording.capture()
        thread, recorder = threading.get_ident(), self._recorder

        def undo() -> None:
            if recording.recorders.get(thread) is recorder:
                recording.activate(capture, thread)
            recorder.outer = recorder.tape = None

        return undo

    def _begin(self) -> Self:
        self._recorder.outer, self._recorder.tape = cast(Any, recording.capture()), self
        recording.activate(self._recorder, threading.get_ident())
        return self

    def _check_end(self) -> None:
        if recording.tape() is not self._recorder:
            raise RuntimeError("this tape is not active on this thread")

    def _end(self, has_failed: bool) -> None:
        self._recorder.seal()

    @property
    def launches(self) -> list[Any]:
        """In order, a list for each recorded launch, of its kernel, `dim` and arguments, and the
        function of each `record_func`."""
        entries = self._recorder.entries
        return [[x.kernel, x.extents, x.arguments] if isinstance(x, Call) else x for x in entries]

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
        with recording.paused():
            steps, cotangents = self._recorder.to_reverse(), Cotangents()
            backward = reverse(steps, cotangents)
            met = [
                x
                for call in self._recorder.entries
                if isinstance(call, Call)
                for x in call.arguments
            ]
            met += [view.array for step in steps for view in (*reads(step), *writes(step))]
            for value in {id(x): x for x in (*met, *cotangents.owners)}.values():
                self.get_adjoint(value)
            if loss is not None:
                self.get_adjoint(loss).fill_(1)
            for target, seed in seeds.items():
                moves.copy(self.get_adjoint(target)._memory, seed._memory)
            interpret(backward)

    def _seed_for(self, target: array, seed: Any) -> array:
        check_array("grads", target)
        try:
            seed = array._shared(seed, target._array_type_)
        except (TypeError, ValueError) as error:
            raise type(error)(f"`grads`, for {target!r}: {error}") from None
        if seed.shape != target.shape:
            raise ValueError(f"`grads` must match the shape of {target!r}, but holds {seed!r}")
        if target.grad is None:
            others = [x.array for step in self._recorder.steps for x in writes(step)]
            if any(
                may_overlap(target._memory, x._memory)
                for x in others
                if x is not None and x is not target
            ):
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
        kernel, dim = blocks.kernel_for(kernel, dim, inputs, outputs, block_dim or None, where)
        self._recorder.record_afterwards(pinned(kernel, dim, inputs, outputs, where))
        self._seal_if_outside()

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
        self._recorder.record_function(backward, arrays)
        self._seal_if_outside()

    def _seal_if_outside(self) -> None:
        if self._recorder.tape is None:
            self._recorder.seal()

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
        elif isinstance(a, indexedarray):
            return None if (whole := self.get_adjoint(a.data)) is None else a._choosing_from(whole)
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
        recorder = self._recorder
        vars(recorder).update(vars(TapeRecorder()), outer=recorder.outer, tape=recorder.tape)
        self.zero()


def _check_loss(loss: array) -> None:
    check_array("loss", loss)
    if loss._memory.size != 1:
        raise RuntimeError(
            f"`loss` must be a scalar, but it is {loss!r}; pass its cotangent in `grads`"
        )
    if loss.grad is None:
        raise RuntimeError("`loss` has no gradient; make it with requires_grad=True")
