"""Warns of the races that a kernel's code shows without being run."""

from collections.abc import Sequence

from treadle import _logs
from treadle._analysis.races import obvious_races
from treadle._ir.nodes import Function
from treadle._pipeline.program import Parameter, owners


def warn_of_races(name: str, parameters: Sequence[Parameter], function: Function) -> None:
    for store, position, reason in obvious_races(function):
        assert store.span
        array = parameters[owners(parameters)[position]].name
        message = (
            f"kernel `{name}` has a race in any launch of several threads: {reason} `{array}`; "
            "use an atomic such as `+=`, or write to another array"
        )
        _logs.warn_explicit(message, RuntimeWarning, store.span.file, store.span.line)
