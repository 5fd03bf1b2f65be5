"""The comparisons. Each raises if the compiler is wrong, and `Skip` if it does not apply."""

import functools
import random
import warnings

import numpy as np

import treadle as wp
from fuzz import cases, plain_python
from support import standin
from support.derivatives import Derivatives
from support.oracle import assert_same_bits, settings
from treadle._frontend.values import coerce, lift
from treadle._ir import interpreter
from treadle._pipeline import Variant, compile_program
from treadle._runtime.arrays import as_argument
from treadle._types import ArrayType

_THREADS = 4
_MEMBERS = 3


class Skip(Exception):
    pass


def _assert_same(actual, expected, context):
    if isinstance(actual, dict) or actual.dtype.names:
        for name in actual if isinstance(actual, dict) else actual.dtype.names:
            _assert_same(actual[name], expected[name], f"{context}, in `{name}`")
    elif actual.tobytes() != expected.tobytes():
        assert_same_bits(actual, expected, context)


class Trial:
    """One program, with what several comparisons share."""

    def __init__(self, case):
        self.case = case
        widths = [None] * 5 + [4, 16] if case.is_optimised else [2, 2, 4]
        self.lanes = random.Random(case.seed).choice(widths)

    @functools.cached_property
    def kernel(self):
        return cases.load(self.case.source).kernel

    @functools.cached_property
    def program(self):
        return self.kernel._program()

    @property
    def names(self):
        return [parameter.name for parameter in self.program.parameters]

    def arguments(self, shape=None, member=0):
        return cases.arguments(self.case, self.names, shape, member)

    def values(self, arguments):
        pairs = zip(self.program.parameters, arguments.values(), strict=True)
        return [x if isinstance(type, ArrayType) else _by_value(type, x) for (_, type), x in pairs]

    def launched(self, shape=None, arguments=None, **config):
        arguments = arguments or self.arguments(shape)
        with settings(**config):
            wp.launch(self.kernel, shape or self.case.shape, self.values(arguments), device="cpu")
        return arguments

    @functools.cached_property
    def interpreted(self):
        program, arguments, values, observed = self.program, self.arguments(), [], set()
        bases = [name.removesuffix("_alias") for name in arguments]
        for k, x in enumerate(self.values(arguments)):
            if not isinstance(type := program.parameters[k].type, ArrayType):
                values += [part.number for part in coerce(lift(x), type).parts]
                continue
            address, *words = np.frombuffer(as_argument(x, type)._descriptor, np.int64).tolist()
            shape, strides = tuple(words[: type.ndim]), tuple(words[type.ndim :])
            values.append(interpreter.Memory(address, shape, strides))
            if program.observes({n for n, base in enumerate(bases) if base == bases[k]}):
                observed.add(address)
        interpreter.launch(program.function, self.case.shape, values, observed.__contains__)
        return arguments


def _by_value(type, x):
    return type(*x.ravel().tolist()) if x.ndim else x


def simd(trial):
    lanes = trial.lanes
    _assert_same(trial.launched(lanes=lanes), trial.interpreted, f"{lanes=} and the interpreter")


def scalar(trial):
    _assert_same(trial.launched(lanes=1), trial.interpreted, "scalar code and the interpreter")


def threads(trial):
    """A launch that is long enough to be shared out, and so too long for the interpreter."""
    shape = (30_011,) if len(trial.case.shape) == 1 else (1_201, trial.case.shape[1])
    expected = trial.launched(shape, lanes=1, num_threads=1)
    actual = trial.launched(shape, lanes=trial.lanes, num_threads=_THREADS)
    _assert_same(actual, expected, "threads and scalar code")


def races(trial):
    actual = trial.launched(check_races=True, num_threads=_THREADS)
    _assert_same(actual, trial.interpreted, "the race checker's code and the interpreter")


def python(trial):
    expected = trial.arguments()
    plain_python.launch(trial.case.source, trial.case.shape, expected)
    _assert_same(trial.interpreted, expected, "the interpreter and plain Python")


def vmap(trial):
    import jax

    program, names = trial.program, trial.names
    if any("Item" in name or "alias" in name for name in names) or not program.written:
        raise Skip("it has structs or aliases among its arguments")
    written, rng = [names[k] for k in sorted(program.written)], random.Random(trial.case.seed)
    mapped = {rng.choice(names), *[name for name in names if rng.random() < 0.5]}
    members = [
        {
            name: x if name in mapped else trial.arguments()[name]
            for name, x in trial.arguments(member=member).items()
        }
        for member in range(_MEMBERS)
    ]
    batch = [np.stack([x[name] for x in members]) for name in names]
    batch = [x if name in mapped else x[0] for name, x in zip(names, batch, strict=True)]
    # Outputs come last in the signature, so all from the first written array on are in and out.
    outputs = [x for x in names[names.index(written[0]) :] if not x.startswith("u_")]
    with _with_64_bits(jax):
        operation = wp.jax_kernel(
            trial.kernel,
            num_outputs=len(outputs),
            in_out_argnames=outputs,
            launch_dims=trial.case.shape,
        )
        results = jax.vmap(operation, [0 if name in mapped else None for name in names])(*batch)
    for k, member in enumerate(members):
        actual = {name: np.asarray(x)[k] for name, x in zip(outputs, results, strict=True)}
        _assert_same(actual, trial.launched(arguments=member), f"vmap and a loop, member {k}")


def _with_64_bits(jax):
    if hasattr(jax, "enable_x64"):
        return jax.enable_x64(True)
    return jax.experimental.enable_x64()


def cuda(trial):
    from support import staging
    from treadle import _native

    arguments = trial.arguments()
    staging.record.ptx.clear()
    staging.record.refusals.clear()
    with standin.driver_visible(), standin.in_use(str(trial.case.seed)):
        launcher = staging._Staged(trial.program, _native.epoch())
        launcher.launch(trial.case.shape, trial.values(arguments), ())
    if staging.record.refusals:
        raise Skip("a GPU cannot keep its atomics in thread order")
    assert staging.record.ptx, "the launch did not reach the GPU"
    _assert_same(arguments, trial.interpreted, "the GPU and the interpreter")


def derivatives(trial):
    with settings(lanes=trial.lanes if "simd" in plan_for(trial.case)[0] else 1):
        _check_derivatives(trial)


def _check_derivatives(trial):
    """Forward mode against central differences, and reverse mode against forward mode."""
    case = trial.case
    try:
        launch = Derivatives(trial.kernel, case.shape, *trial.arguments().values())
        if not launch.active:
            raise Skip("it has no floats")
        rng, step = np.random.default_rng(case.seed), 1e-6
        v, w = ([rng.normal(size=launch.args[k].shape) for k in launch.active] for _ in range(2))
        tangents, cotangents = _flat(launch.jvp(v)), _flat(launch.vjp(w))
    except wp.CompileError as error:
        if "differentiate" not in str(error):
            raise
        raise Skip("its derivative is refused") from None
    behind, here, ahead = (_flat(launch.value([k * step * x for x in v])) for k in (-1, 0, 1))
    if not np.all(np.abs([*here, *tangents]) < 1e6):
        raise Skip("its values are too large for finite differences")
    forwards, backwards = tangents * _flat(w), cotangents * _flat(v)
    error = abs(forwards.sum() - backwards.sum())
    assert error <= 1e-9 * np.abs(forwards).sum(), f"reverse and forward mode differ by {error}"
    slopes = (ahead - behind) / (2 * step)
    tolerance = 1e-4 * (1 + np.abs(slopes)) + 1e-8 * np.abs(here).max()
    # The slopes on the two sides differ at a kink or a jump, where differences say nothing.
    is_smooth = np.abs(ahead - 2 * here + behind) / step < tolerance
    wrong = is_smooth & (np.abs(tangents - slopes) > tolerance)
    assert not wrong.any(), f"tangents {tangents[wrong]}, but differences {slopes[wrong]}"


def _flat(arrays):
    return np.concatenate([np.ravel(each) for each in arrays])


def mutant(trial):
    """A damaged program may race or never end, so it is compiled and not run."""
    try:
        with warnings.catch_warnings(action="ignore"), settings(lanes=trial.lanes):
            layouts = (0,) * len(trial.program.parameters)
            compile_program(trial.program, Variant(len(trial.case.shape), False, layouts, ()))
    except wp.CompileError as error:
        assert "fuzzed_" in str(error), f"the error does not say where: {error}"
        raise Skip("it is a CompileError") from None


_EVERY = ("full", "plain", "smooth")

# LLVM's optimiser takes four fifths of the time, so most programs go without, and at few lanes.
_OPTIMISED = 0.04

# The share of programs that get each comparison, among those of the dialects that it suits.
COMPARISONS = {
    simd: (0.55, _EVERY),
    scalar: (_OPTIMISED, _EVERY),  # And all that do not get `simd`.
    threads: (_OPTIMISED, _EVERY),
    races: (0.025, _EVERY),
    vmap: (0.015, _EVERY),
    cuda: (0.015, _EVERY),
    python: (1.0, ("plain",)),
    derivatives: (1.0, ("smooth",)),
    mutant: (0.25, _EVERY),
}
BY_NAME = {comparison.__name__: comparison for comparison in COMPARISONS}


def plan_for(case):
    """The names of a program's comparisons, and whether LLVM optimises it.

    One draw decides all, so that the rare comparisons share their compiled code.
    """
    draw = random.Random(f"comparisons {case.seed}").random()
    pairs = COMPARISONS.items()
    names = [f.__name__ for f, (share, suits) in pairs if draw < share and case.dialect in suits]
    return names if "simd" in names else ["scalar", *names], draw < _OPTIMISED
