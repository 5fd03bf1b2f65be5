"""Contributors' switches: `TREADLE_DUMP` prints a stage, and `TREADLE_VERIFY` checks its IR."""

import functools
import os
import sys

from treadle._ir.nodes import Function
from treadle._ir.printer import to_text
from treadle._ir.verifier import verify


def dump(stage: str, text: "functools.partial[str]", asked_as: str = "") -> None:
    if (asked_as or stage) in os.environ.get("TREADLE_DUMP", "").split(","):
        print(f"; after {stage}\n{text()}", file=sys.stderr)


def inspected(stage: str, function: Function) -> Function:
    dump(stage, functools.partial(to_text, function))
    if os.environ.get("TREADLE_VERIFY"):
        verify(function, stage)
    return function
