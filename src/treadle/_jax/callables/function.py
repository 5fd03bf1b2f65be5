"""A trace with its arguments and results: what JAX sees of a function."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from treadle._settings import Settings
from treadle._trace.nodes import Buffer, Launch, Step, buffers_in, walk
from treadle._trace.prune import has_effect, pruned
from treadle._trace.verifier import inspected


@dataclass(frozen=True, eq=False, repr=False)
class TracedFunction:
    """No buffer is bound. An argument that is also a result is updated."""

    name: str
    steps: list[Step]
    arguments: Sequence[Buffer]
    results: Sequence[Buffer]
    settings: Settings
    keeps_launches: bool  # Whether each runs even if nothing uses what it writes.
    _narrowed: dict[tuple[bool, ...], "TracedFunction"] = field(default_factory=dict)

    @functools.cached_property
    def launches(self) -> list[Launch]:
        return [step for step in walk(self.steps) if type(step) is Launch]

    @functools.cached_property
    def has_effect(self) -> bool:
        return self.keeps_launches or any(map(has_effect, self.launches))

    def only_for(self, is_wanted: tuple[bool, ...]) -> "TracedFunction":
        """Without the other results, and the steps and arguments that only they need."""
        if is_wanted not in self._narrowed:
            results = [x for x, wanted in zip(self.results, is_wanted, strict=True) if wanted]
            steps, _ = pruned(self.steps, results, self.keeps_launches)
            used = set(results).union(*map(buffers_in, steps))
            arguments = [buffer for buffer in self.arguments if buffer in used]
            steps = inspected("prune", steps, arguments)
            made = TracedFunction(
                self.name, steps, arguments, results, self.settings, self.keeps_launches
            )
            made._narrowed[(True,) * len(results)] = self._narrowed[is_wanted] = made
        return self._narrowed[is_wanted]

    def __repr__(self) -> str:
        return f"{self.name}({len(self.launches)} launches)"
