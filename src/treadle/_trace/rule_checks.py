"""What the rule of a `custom_jvp` must obey."""

from collections.abc import Collection, Sequence

from treadle._stacks import on_large_stack
from treadle._trace.cotangents import has_floats
from treadle._trace.nodes import (
    Buffer,
    Launch,
    Step,
    View,
    allocated_in,
    reads,
    writes,
    written_in,
)


def check_rule(
    steps: Sequence[Step], tangents: Sequence[View], others: Collection[Buffer] | None = None
) -> None:
    """A rule runs only for a derivative, so nothing else may see what it does.

    A tape does not see which arrays a rule makes, so it names `others` that the rule did not.
    """
    own = allocated_in(steps)
    strays = written_in(steps).keys() - own - {view.buffer for view in tangents}
    if strays if others is None else strays.intersection(others):
        raise ValueError(
            "the rule of a `custom_jvp` may write only to its tangents, and to arrays that it makes"
        )


@on_large_stack
def check_linear(steps: Sequence[Step], given: Sequence[View], wanted: Sequence[View]) -> None:
    """Raises what JAX would, as it transposed each launch."""
    # Most programs never differentiate, and need not wait for this to load.
    from treadle._pipeline.derivatives import Setting, only_for, reverse

    live, results = {view.buffer for view in wanted}, dict[Step, Collection[Buffer]]()
    for step in reversed(steps):
        if needed := live & written_in([step]).keys():
            results[step] = needed
            live.update(view.buffer for view in reads(step))
    linear = {view.buffer for view in given}
    for step in steps:
        if linear.isdisjoint(view.buffer for view in reads(step)):
            continue
        # On a tape the tangents are zeros, so whatever they decided would be decided wrongly.
        if not all(has_floats(view.dtype) for view in writes(step)):
            raise ValueError(
                "the rule of a `custom_jvp` is not linear: it computes integers from its tangents"
            )
        if type(step) is Launch and step in results:
            seeds = frozenset(k for k, view in step.views.items() if view.buffer in linear)
            kept = frozenset(k for k, view in step.views.items() if view.buffer in results[step])
            setting = Setting(tuple(extent > 1 for extent in step.extents))
            reverse(only_for(step.program, kept & step.program.written), seeds, seeds, setting)
        linear.update(written_in([step]))
