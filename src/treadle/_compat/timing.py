"""Timing a block of Python."""

import contextvars
import time
from collections.abc import Callable, MutableMapping
from typing import Any, Self

from treadle._devices import devices
from treadle._scopes import Scope, Undo

__all__ = ["ScopedTimer"]

_depth = contextvars.ContextVar("depth", default=0)


class ScopedTimer(Scope["ScopedTimer"]):
    """Times a `with` block. Afterwards `elapsed` holds its duration in milliseconds.

    Args:
        name: Starts the printed line, which is indented if timers are nested.
        active: With False, or with `ScopedTimer.enabled = False`, the timer does nothing.
        print: Whether to print the duration, followed by the attribute `extra_msg`.
        detailed: Whether to profile the block's Python calls, and print the profile.
        dict: Gets the duration appended to its list for `name`.
        synchronize: Whether to wait for the GPUs before and after the block, and so time its work.

    The other arguments have no effect.
    """

    enabled = True

    def __init__(
        self,
        name: str,
        active: bool = True,
        print: bool = True,
        detailed: bool = False,
        dict: MutableMapping[str, list[float]] | None = None,
        use_nvtx: bool = False,
        color: int | str = "rapids",
        synchronize: bool = False,
        cuda_filter: int = 0,
        report_func: Callable[..., None] | None = None,
        skip_tape: bool = False,
    ) -> None:
        self.name = name
        self.active = active and self.enabled
        self.print = print
        self.detailed = detailed
        self.dict = dict
        self.synchronize = synchronize
        self.elapsed = 0.0
        self.extra_msg = ""
        self._profile: Any = None
        self.timing_results: list[Any] = []
        if dict is not None:
            dict.setdefault(name, [])

    def _undoing(self) -> Undo:
        self._outer_depth = _depth.get()
        return self._stop

    def _begin(self) -> Self:
        if self.active:
            if self.synchronize:
                devices.synchronize()
            if self.detailed:
                import cProfile

                self._profile = cProfile.Profile()
                self._profile.enable()
            _depth.set(self._outer_depth + 1 if self.print else self._outer_depth)
            self._start = time.perf_counter_ns()
        return self

    def _stop(self) -> None:
        _depth.set(self._outer_depth)
        if self._profile:
            self._profile.disable()

    def _end(self, has_failed: bool) -> None:
        if not self.active:
            return
        try:
            if self.synchronize:
                devices.synchronize()
        finally:
            self.elapsed = (time.perf_counter_ns() - self._start) / 1e6
            self._stop()
        if self.detailed:
            self._profile.print_stats(sort="tottime")
        if self.dict is not None:
            self.dict.setdefault(self.name, []).append(self.elapsed)
        if self.print:
            line = f"{self.name} took {self.elapsed:.2f} ms {self.extra_msg}"
            print("    " * self._outer_depth + line.rstrip())
