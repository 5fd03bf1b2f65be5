"""A trace with its arguments and results: what a framework sees of a function."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from treadle._settings import Settings
from treadle._trace.nodes import Buffer, Custom, Launch, Step, buffers_in, walk
from treadle._trace.prune import has_effect, pruned
from treadle._trace.rules import without_rules
from treadle._trace.verifier import inspected


@dataclass(frozen=True, eq=False, repr=False)
class TracedFunction:
    """No buffer is bound. An argument that is also a result is updated."""

    name: str
    steps: list[Step]
    arguments: Sequence[Buffer]
    results: Sequence[Buffer]
    settings: Settings
    # With True, each launch runs even if nothing uses what it writes. With None, its prints decide.
    has_side_effect: bool | None
    _narrowed: dict[tuple[bool, ...], "TracedFunction"] = field(default_factory=dict)

    @functools.cached_property
    def running(self) -> list[Step]:
        """Without the steps that only a derivative needs."""
        if not any(type(step) is Custom for step in walk(self.steps)):
            return self.steps
        return pruned(without_rules(self.steps), self.results, bool(self.has_side_effect))[0]

    @functools.cached_property
    def launches(self) -> list[Launch]:
        return [step for step in walk(self.running) if type(step) is Launch]

    @functools.cached_property
    def has_effect(self) -> bool:
        if self.has_side_effect is None:
            return any(map(has_effect, self.launches))
        return self.has_side_effect

    def only_for(self, is_wanted: tuple[bool, ...]) -> "TracedFunction":
        """Without the other results, and the steps and arguments that only they need."""
        if is_wanted not in self._narrowed:
            results = [x for x, wanted in zip(self.results, is_wanted, strict=True) if wanted]
            steps, _ = pruned(self.steps, results, bool(self.has_side_effect))
            used = set(results).union(*map(buffers_in, steps))
            arguments = [buffer for buffer in self.arguments if buffer in used]
            steps = inspected("prune", steps, arguments)
            made = TracedFunction(
                self.name, steps, arguments, results, self.settings, self.has_side_effect
            )
            made._narrowed[(True,) * len(results)] = self._narrowed[is_wanted] = made
        return self._narrowed[is_wanted]

    def __repr__(self) -> str:
        return f"{self.name}({len(self.launches)} launches)"
