"""Runs the cases of `support.builtin_cases`, from Python and as machine code."""

import numpy as np

import treadle as wp
from support.builtin_cases import Argument
from support.oracle import load


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def from_python(case, dtype, row):
    """The results for one sample of each run-time argument."""
    values = [each.type(dtype)(x.tolist()) for each, x in zip(case.inputs, row, strict=True)]
    return as_tuple(case.call(*case.filled(dtype, values)))


def expected(case, dtype, row):
    wide = [x.astype({"f": np.float64, "b": bool}.get(x.dtype.kind, np.int64)) for x in row]
    return as_tuple(case.reference(*case.filled(dtype, wide)))


def type_of(result):
    return {float: wp.float32, int: wp.int32, bool: wp.bool}.get(type(result), type(result))


def one_kernel(folder, cases, dtype, result_types):
    """A kernel that runs every case. It takes an array for each input, then result, of each."""
    names, parameters, lines = {}, [], []

    def name(value):
        names[f"constant_{len(names)}"] = value
        return f"constant_{len(names) - 1}"

    def element(type):
        parameters.append(f"array_{len(parameters)}: {name(wp.array[type])}")
        return f"array_{len(parameters) - 1}[i]"

    for case, types in zip(cases, result_types, strict=True):
        arguments = [
            element(each.type(dtype)) if isinstance(each, Argument) else name(each)
            for each in case.filled(dtype, case.inputs)
        ]
        targets = ", ".join(map(element, types))
        lines.append(f"{targets} = {name(case.call)}({', '.join(arguments)})")
    body = "\n    ".join(["i = wp.tid()", *lines])
    header = f"def make({', '.join(names)}):\n  @wp.kernel\n  def cases({', '.join(parameters)}):"
    return load(folder, f"{header}\n    {body}\n  return cases\n").make(**names)


def as_machine_code(folder, cases, dtype, samples, result_types, count):
    """For each case, one NumPy array for each of its results."""
    kernel = one_kernel(folder, cases, dtype, result_types)
    outputs = [[wp.zeros(count, dtype=type) for type in types] for types in result_types]
    # Copied, because a builtin may change its argument.
    inputs = [[column.copy() for column in columns] for columns in samples]
    arrays = [each for pair in zip(inputs, outputs, strict=True) for side in pair for each in side]
    wp.launch(kernel, count, arrays)
    return [[each.numpy() for each in results] for results in outputs]
