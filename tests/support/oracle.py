"""Runs a kernel in the reference interpreter and as machine code, and compares the bits."""

import contextlib
import importlib.util
import itertools
import textwrap

import numpy as np

import treadle as wp
from treadle import _settings
from treadle._arrays import as_argument
from treadle._devices.devices import CPU
from treadle._frontend.values import coerce, lift
from treadle._ir import interpreter
from treadle._ir.nodes import Function
from treadle._pipeline.program import owners
from treadle._runtime.launchers import launcher_of
from treadle._types import ArrayType

LANES = (1, 4, None)


@contextlib.contextmanager
def settings(**values):
    before = {name: getattr(wp.config, name) for name in values}
    try:
        for name, value in values.items():
            setattr(wp.config, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(wp.config, name, value)


def interpreted_arguments(kernel, args):
    values = []
    for (_, type), value in zip(kernel._program().parameters, args, strict=True):
        if isinstance(type, ArrayType):
            words = np.frombuffer(as_argument(value, type)._descriptor, np.int64).tolist()
            shape, strides = words[1 : 1 + type.ndim], words[1 + type.ndim :]
            values.append(interpreter.Memory(words[0], tuple(shape), tuple(strides)))
        else:
            values += [part.number for part in coerce(lift(value), type).parts]
    return values


def interpret(kernel, dim, args):
    """As `wp.launch`, on the IR that the front end made. Arguments must not overlap."""
    program, values, plain = kernel._program(), interpreted_arguments(kernel, args), set()
    for position in program.written:
        mask = sum(
            1 << k for k, owner in enumerate(owners(program.parameters)) if owner == position
        )
        if program.observes({position}):
            plain.add(values[mask.bit_length() - 1].address)
    extents = (dim,) if isinstance(dim, int) else dim
    function = Function(program.name, program.function.body)
    interpreter.launch(function, extents, values, plain.__contains__)


def assert_same_bits(actual, expected, context=""):
    """All NaNs count as equal."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected, err_msg=context)
    if actual.dtype.kind == "f":
        signs = [np.signbit(each) & ~np.isnan(each) for each in (actual, expected)]
        np.testing.assert_array_equal(*signs, err_msg=f"signs of zero {context}")


def copies(args):
    return [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]


def run(kernel, dim, *args, lanes=LANES):
    """The last argument after a launch, on which the interpreter and all widths agree."""
    return run_all(kernel, dim, *args, lanes=lanes)[-1]


def run_all(kernel, dim, *args, lanes=LANES):
    expected = copies(args)
    interpret(kernel, dim, expected)
    for width in lanes:
        actual = copies(args)
        with settings(lanes=width):
            wp.launch(kernel, dim, actual)
        for got, wanted in zip(actual, expected, strict=True):
            if isinstance(got, np.ndarray):
                assert_same_bits(got, wanted, f"with lanes={width}")
    return expected


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


_module_numbers = itertools.count()


def load(folder, source):
    """Import kernel source as a module of its own, in which `wp` is defined."""
    path = folder / f"generated_{next(_module_numbers)}.py"
    path.write_text(textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    module.wp = wp
    spec.loader.exec_module(module)
    return module


def run_program(program, dim, arguments):
    launcher_of(program, _settings.in_force, CPU).launch(dim, arguments, ())
