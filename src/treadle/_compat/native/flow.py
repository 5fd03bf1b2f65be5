"""C's scopes, and its ways to leave a statement, over the front end's variables and flags.

A `return` does not raise the front end's own flag, which would drop the changes made on its path:
those must outlive a lambda, or a function that has a reference for a parameter.
"""

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from treadle._diagnostics import CompileError
from treadle._frontend.frame import LEFT, RETURNED, STOPPED, Frame
from treadle._frontend.references import Reference
from treadle._frontend.values import Operand, Typed, scalar, unknown, zero
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Value
from treadle._ir.ops import NO_TRIP_LIMIT
from treadle._ir.scalars import U64

T = TypeVar("T")

EXITED = "<exited>"  # By `return`.
BROKE = "<broke>"  # Out of the innermost `switch`.
FLAGS = (LEFT, STOPPED, EXITED, BROKE)

_ENDLESS = Const(U64, NO_TRIP_LIMIT)


class Local(Reference):
    """A variable. Its `key` is its own, though an inner scope may declare its name again."""

    def __init__(self, flow: "Flow", key: str, type: Any) -> None:
        self._flow, self.key, self.type = flow, key, type

    def read(self) -> Typed:
        if self.key not in self._flow.variables:
            raise CompileError("this uses a variable after the end of its scope")
        value: Typed = self._flow.variables[self.key]
        return value

    def write(self, value: Typed) -> None:
        self.read()
        self._flow.bind(self.key, value)


class Flow(Frame):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.set_flags(FALSE, *FLAGS)
        self.names: ChainMap[str, Any] = ChainMap()
        self.is_rehearsing = False
        self._declared: list[str] = []
        self._numbers = itertools.count()

    def new_key(self) -> str:
        return f"<{next(self._numbers)}>"

    def local(self, first: Typed) -> Local:
        self._declared.append(key := self.new_key())
        self.bind(key, first)
        return Local(self, key, first.type)

    def forget(self, key: str) -> Operand:
        """Ends a variable that was made in this region, and gives its last value."""
        self._journals[-1].pop(key, None)
        return self.variables.pop(key, None)

    @contextlib.contextmanager
    def scope(self, around: ChainMap[str, Any] | None = None) -> Iterator[None]:
        outer = self.names, self._declared
        self.names, self._declared = (self.names if around is None else around).new_child(), []
        yield
        for key in self._declared:
            self.forget(key)
        self.names, self._declared = outer

    def _unassigned(self, name: str, like: Operand, depth: int | None = None) -> Operand:
        return zero(like.type)

    def unless(self, flag: str, body: Callable[[], object]) -> None:
        raised = self.flag(flag)
        equal_flags = [name for name in FLAGS if self.flag(name) == raised]

        def proceed() -> None:
            self.set_flags(FALSE, *FLAGS)
            body()

        self.branch(
            self.builder.negate(raised), proceed, lambda: self.set_flags(TRUE, *equal_flags)
        )

    def rehearse(self, compile: Callable[[], T]) -> tuple[T, dict[str, Typed]]:
        """Compiles code and throws it away. Gives its result, and the variables that it changes.

        Pointers and lambdas hide assignments, so the text alone cannot tell which those are.
        """
        real, was_rehearsing = self.variables, self.is_rehearsing
        before = {
            key: value if key in (*FLAGS, RETURNED) else unknown(value.type)
            for key, value in real.items()
        }
        self.variables, self.is_rehearsing = dict(before), True
        with self.builder.region([Value(U64)]), self._trial() as changes:
            result = compile()
        self.variables, self.is_rehearsing = real, was_rehearsing
        return result, {
            key: value
            for key, value in changes.items()
            if key not in before or value.parts != before[key].parts
        }

    def repeat(
        self,
        changes: dict[str, Typed],
        enter: Value,
        trip: Callable[[Value], Value],
        count: Value = _ENDLESS,
    ) -> None:
        """A loop, whose rehearsal made `changes`. `trip` takes its own number, compiles the body,
        and says whether to go on."""
        changed = [key for key in changes if key not in (LEFT, STOPPED)]
        for key in changed:
            if self.is_rehearsing:
                self.bind(key, unknown(changes[key].type))
            elif key not in self.variables:  # The function's result.
                self.bind(key, zero(changes[key].type))

        def body(number: Value) -> Value:
            self.set_flags(FALSE, *FLAGS)
            return trip(number)

        if not self.is_rehearsing:  # Or nested loops would take exponential time.
            self.loop(count, enter, changed, body)
        self.set_flags(self.flag(EXITED), LEFT, STOPPED)

    def _carry(self, name: str, last: Operand, carried: dict[str, Any]) -> Operand:
        if name not in carried and last.parts == self.variables[name].parts:
            return last
        return super()._carry(name, last, carried)

    def unless_stopped(self, test: Callable[[], Value]) -> Value:
        """Whether a loop goes on, after its body."""

        def proceed() -> Typed:
            self.set_flags(FALSE, *FLAGS)
            return scalar(test())

        again: Typed = self.branch(self.flag(STOPPED), lambda: scalar(FALSE), proceed)
        return again.value
