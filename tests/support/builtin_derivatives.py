"""Differentiates a kernel of cases from `support.builtin_cases`, to any order and in both modes."""

import numpy as np

import treadle as wp
from support import builtin_runs
from support.oracle import run_program
from treadle._pipeline.derivatives import Setting, forward, reverse

SETTING = Setting(is_busy=(True,))


def _zeros(type, count):
    return np.zeros((count, *type.dtype._shape_), type.dtype._numpy_)


def _is_float(parameter):
    return parameter.type.dtype._numpy_.kind == "f"


class Mapping:
    """A program as a function from float arrays to float arrays, with a row for each thread.

    `inputs` and `outputs` are positions of parameters; an output of None is known to be zero, and
    then has the type in `output_types`. `fixed` holds the other arrays that it reads.
    """

    def __init__(self, program, inputs, outputs, output_types, fixed, count):
        self.program, self.inputs, self.outputs = program, inputs, outputs
        self.output_types, self.fixed, self.count = output_types, fixed, count

    def __call__(self, *values):
        types = [parameter.type for parameter in self.program.parameters]
        arrays = [_zeros(type, self.count) for type in types]
        for position, value in [*self.fixed.items(), *zip(self.inputs, values, strict=True)]:
            if position is not None:
                arrays[position][...] = value
        run_program(self.program, self.count, arrays)
        return [
            _zeros(type, self.count) if position is None else arrays[position]
            for position, type in zip(self.outputs, self.output_types, strict=True)
        ]

    def _forward(self):
        """The program, and the positions of the tangents of the inputs and of the outputs."""
        derived = forward(self.program, frozenset(self.inputs) - {None}, SETTING)
        first = len(self.program.parameters)
        tangent = {position: first + k for k, position in enumerate(derived.shadowed)}.get
        return derived.program, list(map(tangent, self.inputs)), list(map(tangent, self.outputs))

    def jvp(self):
        """From the inputs and their tangents to the tangents of the outputs."""
        program, before, after = self._forward()
        inputs = [*self.inputs, *before]
        return Mapping(program, inputs, after, self.output_types, self.fixed, self.count)

    def vjp(self):
        """From the inputs and the cotangents of the outputs to the cotangents of the inputs."""
        program, before, after = self._forward()
        wanted = frozenset(before) - {None}
        derived = reverse(program, wanted | frozenset(after) - {None}, wanted, SETTING)
        types = [program.parameters[position].type for position in self.inputs]
        inputs = [*self.inputs, *after]
        return Mapping(derived.program, inputs, before, types, self.fixed, self.count)


class Batch:
    """Cases in one kernel. `samples` has, for each case, an array for each run-time argument.

    `point` holds the float ones. `input_cases` and `output_cases` give the index of the case that
    each input and output of `mapping` belongs to.
    """

    def __init__(self, folder, cases, dtype, samples):
        result_types = []
        for case, columns in zip(cases, samples, strict=True):
            results = builtin_runs.from_python(case, dtype, [column[0] for column in columns])
            result_types.append(list(map(builtin_runs.type_of, results)))
        program = builtin_runs.one_kernel(folder, cases, dtype, result_types)._program()
        parameters = enumerate(program.parameters)
        inputs, outputs, fixed, self.point = {}, {}, {}, []
        for index, (columns, types) in enumerate(zip(samples, result_types, strict=True)):
            for column, (position, parameter) in zip(columns, parameters, strict=False):
                if _is_float(parameter):
                    inputs[position] = index
                    self.point.append(column)
                else:
                    fixed[position] = column
            for _, (position, parameter) in zip(types, parameters, strict=False):
                if _is_float(parameter):
                    outputs[position] = index
        self.cases = cases
        self.input_cases, self.output_cases = list(inputs.values()), list(outputs.values())
        self.output_types = [program.parameters[position].type for position in outputs]
        count = len(self.point[0])
        self.mapping = Mapping(
            program, list(inputs), list(outputs), self.output_types, fixed, count
        )

    def tangents(self, rng):
        return [rng.normal(size=x.shape).astype(x.dtype) for x in self.point]

    def cotangents(self, rng):
        blanks = [_zeros(type, self.mapping.count) for type in self.output_types]
        return [rng.normal(size=x.shape).astype(x.dtype) for x in blanks]


def at(folder, dtype, calls):
    """A batch of `(case, *arguments)`, where each argument lists its value in every thread."""
    component = wp.dtype_to_numpy(dtype)
    samples = [[np.array(each, component) for each in arguments] for _, *arguments in calls]
    return Batch(folder, [case for case, *_ in calls], dtype, samples)
