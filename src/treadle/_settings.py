"""The settings that shape compiled code, as one immutable value.

Whatever is made under some settings is kept under them as its key, so a change invalidates nothing.
Work reads `in_force` once and passes it on, so a change from another thread cannot split it.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Settings:
    """Equal settings are one object, so that a launch can look them up by identity."""

    deterministic: Any = None
    max_unroll: int = 0
    lanes: int | None = None
    check_bounds: bool = True
    check_races: bool = False
    verify_fp: bool = False
    enable_cpu_blocks: bool = False
    forced: str | None = None
    # The options that modules have set, as (module, option, value).
    overrides: frozenset[tuple[str, str, Any]] = frozenset()

    @property
    def shaping_machine_code(self) -> tuple[Any, ...]:
        """Those that a program does not reflect, in a form that is the same in every process."""
        return self.lanes, self.check_bounds, self.check_races, self.verify_fp, self.forced


in_force = Settings()

_FIELDS = [field.name for field in dataclasses.fields(Settings)]
_known: dict[tuple[Any, ...], Settings] = {}
_changing = threading.RLock()


def change(**changes: Any) -> None:
    global in_force
    with _changing:
        made = dataclasses.replace(in_force, **changes)
        in_force = _known.setdefault(tuple(getattr(made, name) for name in _FIELDS), made)


def override(module: str, options: dict[str, Any]) -> None:
    with _changing:
        kept = [x for x in in_force.overrides if x[0] != module or x[1] not in options]
        change(overrides=frozenset([*kept, *[(module, *option) for option in options.items()]]))


@contextlib.contextmanager
def forcing(strategy: str) -> Iterator[None]:
    """For tests: where they can, atomics become "records", are "reordered" or are "split" from
    their threads. Or else they run "ordered"."""
    before = in_force.forced
    change(forced=strategy)
    try:
        yield
    finally:
        change(forced=before)
