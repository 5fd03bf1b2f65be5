"""A hash of all that a trace does, which is the same in every process."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from treadle._pipeline import Parameter
from treadle._pipeline.program import hashed
from treadle._trace.nodes import Buffer, Launch, Step, View


def fingerprint(steps: Sequence[Step], given: Sequence[Buffer]) -> str:
    """For a trace with no bound buffer and no host call. It takes the `given` buffers, in order."""
    numbers: dict[Buffer, int] = {}

    def plain(part: Any) -> Any:
        match part:
            case Buffer(shape, dtype):
                return numbers.setdefault(part, len(numbers)), shape, dtype
            case View(buffer, offset, shape, strides, dtype):
                return plain(buffer), offset, shape, strides, dtype
            case Launch(program, extents, arguments, _, settings):
                values = list(map(argument, arguments, program.parameters))
                return program.digest, settings.shaping_machine_code, extents, values
            case np.ndarray():
                return part.shape, part.tobytes()
            case list() | tuple():
                return list(map(plain, part))
            case bool():
                return part
        return type(part).__name__, [plain(getattr(part, x.name)) for x in dataclasses.fields(part)]

    def argument(value: Any, parameter: Parameter) -> Any:
        if value is None or type(value) is View:
            return value and plain(value)
        return np.array(value, parameter.type._numpy_).tobytes()

    return hashed(plain(given), plain(steps))
