"""The things that a tape records, and the backward pass over them."""

import warnings
from collections.abc import Callable, Iterable, Sequence

from treadle._arrays.storage import Storage
from treadle._devices.recording import Operation
from treadle._options import options_of
from treadle._runtime import handles
from treadle._trace.tape.adjoints import Adjoint
from treadle._trace.tape.calls import Call
from treadle._trace.tape.cotangents import Cotangents
from treadle._trace.tape.ranges import Range
from treadle._trace.tape.snapshots import Excursion, Snapshot
from treadle._types import uint64

# What undoes a step's effect on the cotangents, and the arrays that the step makes active.
Plan = tuple[Callable[[], object], Sequence[Storage]] | None


class Step:
    """By itself, a change to memory that has no derivative."""

    sources: Sequence[Storage] = ()
    targets: Sequence[Storage] = ()

    def __init__(self, saved: list[Snapshot], keep_alive: object = None) -> None:
        self.saved, self._keep_alive = saved, keep_alive

    def matters(self, cotangents: Cotangents) -> bool:
        return any(map(cotangents.matters, self.targets))

    def plan(self, cotangents: Cotangents) -> Plan:
        return None


class Callback(Step):
    def __init__(self, function: Callable[[], object], arrays: Sequence[Storage]) -> None:
        super().__init__([], arrays)
        self.function = function

    def matters(self, cotangents: Cotangents) -> bool:
        return True

    def plan(self, cotangents: Cotangents) -> Plan:
        return self.function, ()


class OperationStep(Step):
    def __init__(self, operation: Operation, saved: list[Snapshot]) -> None:
        super().__init__(saved)
        self._operation, self.sources, self.targets = (
            operation,
            operation.sources,
            operation.targets,
        )

    def plan(self, cotangents: Cotangents) -> Plan:
        name, pullback = self._operation.name, self._operation.pullback
        is_active = [cotangents.is_active(source) for source in self.sources]
        if any(is_active) and pullback is None:
            raise NotImplementedError(
                f"{name} has no derivative, but the tape needs one; run it on a "
                "clone(…, requires_grad=False), or give it a rule with Tape.record_func"
            )
        targets = [x for x in self.targets if any(is_active) or cotangents.is_active(x)]
        if not targets:
            return None

        def undo() -> None:
            if pullback is None:
                for target in targets:
                    cotangents.of(target).zero_()
            else:
                pairs = zip(self.sources, is_active, strict=True)
                sources = [cotangents.of(source) if wanted else None for source, wanted in pairs]
                pullback(*sources, *map(cotangents.of, targets))

        return undo, targets


class LaunchStep(Step):
    """With `replay`, nobody saved what the launch overwrote."""

    def __init__(self, call: Call, saved: list[Snapshot], replay: bool = False) -> None:
        super().__init__(saved)
        self.call, self._replay = call, replay
        self.sources, self.targets = list(call.arrays.values()), call.written
        options = {**options_of(call.kernel._module), **call.kernel._options}
        self.is_enabled = bool(options["enable_backward"])
        self._editions = {}
        if call.footprint.has_handles:
            pairs = zip(call.program.parameters, call.values, strict=True)
            ids = [int(value) for (_, type), value in pairs if type is uint64]
            self._editions = {id: handles.edition(id) for id in ids}

    def matters(self, cotangents: Cotangents) -> bool:
        is_unknown = self.call.footprint.follows_addresses
        return 0 not in self.call.extents and (is_unknown or super().matters(cotangents))

    def plan(self, cotangents: Cotangents) -> Plan:
        call = self.call
        active = {k for k, value in call.arrays.items() if cotangents.is_active(value)}
        if not active and not call.footprint.follows_addresses:
            return None
        if not self.is_enabled:
            warnings.warn(
                f"kernel `{call.kernel.key}` has enable_backward=False, so the tape skips it, and "
                "the gradients may be incorrect",
                stacklevel=4,
            )
            return None
        adjoint = Adjoint(call, active, self._replay)

        def undo() -> None:
            self._check_handles()
            adjoint.run(lambda k: cotangents.of(call.arrays[k]))

        return undo, [call.arrays[k] for k in adjoint.shadowed if k in call.arrays]

    def _check_handles(self) -> None:
        if any(then not in (None, handles.edition(id)) for id, then in self._editions.items()):
            raise RuntimeError(
                f"a HashGrid that kernel `{self.call.kernel.key}` used has been deleted, or built "
                "again outside the tape; keep it as it is until after backward()"
            )


def run_backward(steps: Sequence[Step], seed: Callable[[Iterable[Storage]], None]) -> None:
    """Every derivative is found before `seed` runs, so a refusal leaves the gradients alone.

    `seed` gets the arrays whose gradients the steps reach through views that have none.
    """
    cotangents = Cotangents(x for step in steps for x in (*step.sources, *step.targets))
    mattering = []
    for step in reversed(steps):
        if step.matters(cotangents):
            cotangents.make_matter(step.sources)
            mattering.append(step)
    plans: dict[Step, tuple[Callable[[], object], set[Range]]] = {}
    for step in reversed(mattering):
        if plan := step.plan(cotangents):
            plans[step] = plan[0], cotangents.activate(plan[1])
    seed(cotangents.owners.values())
    pending = len(plans)
    with Excursion() as excursion:
        for step in reversed(steps):
            if not pending:
                break
            excursion.rewind(step.saved)
            if step in plans:
                undo, finished = plans[step]
                before = list(cotangents.retaining(step.targets))
                undo()
                cotangents.retain(before)
                cotangents.release(finished)
                pending -= 1
    cotangents.finish()
