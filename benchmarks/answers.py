"""Decides whether an engine's answer is right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Tolerance(NamedTuple):
    """Errors are measured against the largest expected value. Integers must be equal."""

    error: float = 1e-6
    drift: float = 0.0
    """Further error, for engines whose atomic adds round at every step."""
    outliers: float = 0.0
    """The fraction of values that may be off by more, where the computation is chaotic."""


def find_fault(
    answers: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: Tolerance,
    exact_sums: bool,
) -> str | None:
    """Says what is wrong with the answers, or returns None if they are right."""
    error = tolerance.error + (0.0 if exact_sums else tolerance.drift)
    for number, (actual, wanted) in enumerate(zip(answers, expected, strict=True)):
        if actual.shape != wanted.shape:
            return f"output {number} has shape {actual.shape}, not {wanted.shape}"
        allowed = error * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        wrong = ~(np.abs(actual - wanted) <= allowed)  # Negated, so that NaN is wrong.
        if wrong.mean() > tolerance.outliers:
            first = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"output {number} has {wrong.sum():,} of {wrong.size:,} values wrong; "
                f"at {list(first)} it has {actual[first]}, not {wanted[first]}"
            )
    return None
