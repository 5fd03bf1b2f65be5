"""What a launch assumes about the arrays that it reaches by address.

Its code depends on which arguments those overlap, and on whether any is read-only. A graph keeps
these assumptions, and checks before a replay that they still hold.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle._arrays import array
from treadle._devices.devices import Device
from treadle._pipeline import Program
from treadle._pipeline.program import INDIRECT
from treadle._runtime import reach, read_only, sharing
from treadle._settings import Settings


class Assumptions(NamedTuple):
    """What a launch's arguments hold now, where that decides its code."""

    program: Program  # Its `reach` has the arguments that held arrays overlap.
    read_only: list[int]  # The boundaries of what it must not write.

    def applied(self, device: Device) -> tuple[Program, list[array]]:
        """The program to run, and the arguments that it takes after the launch's own."""
        if not self.read_only:
            return self.program, []
        return read_only.guarded(self.program), [read_only.table_of(self.read_only, device)]


def assumptions_of(
    program: Program, arguments: Sequence[Any], settings: Settings, device: Device
) -> Assumptions:
    exposed = [arguments[k] for k in read_only.exposed_parameters(program)]
    if INDIRECT in program.all_written and program.indirection and program.indirection.in_resources:
        exposed += sharing.read_only()
    if candidates := reach.overlap_candidates(program, settings.check_races):
        program = program.reaching(reach.overlapped(program, arguments, candidates, device))
    return Assumptions(program, read_only.boundaries(exposed) if exposed else [])
