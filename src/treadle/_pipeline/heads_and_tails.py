"""Decides whether a step that must run in order is split into heads and tails."""

from collections.abc import Sequence

from treadle._analysis.access.targets import Group, targets_of
from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.strategies import LaunchFacts
from treadle._analysis.tails import tails_of
from treadle._ir import ops
from treadle._passes.tails import Split, split
from treadle._pipeline.schedule import ScheduledStep
from treadle._pipeline.widths import total_size

# How often a tail runs is not known, so a kernel up to this size is compiled both ways, and timed.
_LARGEST_COMPILED_TWICE = 3000
# A head with fewer instructions takes no longer than its record does.
_SMALLEST_HEAD = 40
_WIDEST_RECORD = 256


def worthwhile_split(
    step: ScheduledStep, groups: Sequence[Group], launch: LaunchFacts, is_forced: bool
) -> Split | None:
    kernel = step.kernel
    # A tail might follow the address of a local array that its head has since given up.
    if ops.WATCH in kernel.ops or effects_of(kernel).escaped & LOCAL or launch.forced == "ordered":
        return None
    is_large = total_size(kernel) > _LARGEST_COMPILED_TWICE
    if is_large and step.width.lanes > 1:
        return None
    targets = targets_of(kernel, groups, launch.rank, launch.batch_axes)
    written = sum(group.arrays for group in groups)
    owned = sum(x.group.arrays for x in targets if x.owned_axes == launch.rank)
    if not (tails := tails_of(kernel, written, owned)):
        return None
    parts = split(kernel, tails, launch.rank)
    least = max(_SMALLEST_HEAD, total_size(parts.tails) * (2 if is_large else 1))
    is_worthwhile = total_size(parts.heads) >= least and parts.width <= _WIDEST_RECORD
    return parts if is_worthwhile or is_forced else None


def is_split_the_only_way(step: ScheduledStep, heads: ScheduledStep, is_forced: bool) -> bool:
    """Whether to compile only the heads and tails, and not the whole step as well."""
    if is_forced and step.width.lanes == heads.width.lanes == 1:
        return True
    return total_size(step.kernel) > _LARGEST_COMPILED_TWICE
