"""The comparisons. Each raises if the compiler is wrong, and `Skip` if it does not apply."""

import functools
import operator
import random
import warnings

import numpy as np

import treadle as wp
from fuzz import cases, plain_python
from fuzz.arguments import Arguments, arguments, parameter_names
from fuzz.cases import Name, Skip
from support import standin
from support.derivatives import Derivatives
from support.oracle import assert_same_bits, settings
from treadle import _settings
from treadle._arrays import as_argument
from treadle._frontend.values import coerce, lift
from treadle._ir import interpreter, ops
from treadle._llvm.target import host_target
from treadle._pipeline import Variant, compile_program
from treadle._types import ArrayType

_THREADS = 4
_MEMBERS = 3


def _assert_same(actual, expected, context):
    if isinstance(actual, dict) or actual.dtype.names:
        for name in actual if isinstance(actual, dict) else actual.dtype.names:
            _assert_same(actual[name], expected[name], f"{context}, in `{name}`")
    elif actual.tobytes() != expected.tobytes():
        assert_same_bits(actual, expected, context)


def _is_same(actual, expected):
    try:
        _assert_same(actual, expected, "")
    except AssertionError:
        return False
    return True


def _value(text, given, rank):
    """What a launch takes for a parameter."""
    name = Name.of(text)
    element = cases.element_type(name.type)
    if name.role == "u":
        return element(*given.ravel().tolist()) if given.ndim else given
    if name.route == "shelf":
        return wp.zeros(given, cases.holder(f"Box1_{name.type}"), device="cpu")
    if name.route not in ("held", "boxed"):
        return given
    ndim = len(name.extents((1,) * rank))
    box, type = cases.holder(f"Box{ndim}_{name.type}"), ArrayType(element, ndim)
    if name.route == "held":
        return cases.holder(f"Crate{ndim}_{name.type}")(0, box(0, as_argument(given, type)))
    return wp.array([box(k, as_argument(x, type)) for k, x in enumerate(given)], box, device="cpu")


class Trial:
    """One program, with what several comparisons share."""

    def __init__(self, case):
        self.case = case
        # With `None` the compiler chooses, as it does for users, and may choose one lane.
        widths = [None] * 3 + [host_target().lanes] if case.is_optimised else [2, 2, 4]
        self.lanes = random.Random(case.seed).choice(widths)

    @functools.cached_property
    def kernel(self):
        return cases.load(self.case.source).kernel

    @functools.cached_property
    def program(self):
        return self.kernel._program()

    def values(self, memory):
        return {name: _value(name, x, len(self.case.shape)) for name, x in memory.given.items()}

    def leaves(self, memory):
        """The values of the program's parameters, in which a struct is taken apart."""
        values = self.values(memory)
        paths = [parameter.name.partition(".") for parameter in self.program.parameters]
        return [operator.attrgetter(path)(values[x]) if path else values[x] for x, _, path in paths]

    def launched(self, shape=None, memory=None, **config):
        memory = memory or arguments(self.case, shape)
        with settings(**config):
            values = list(self.values(memory).values())
            wp.launch(self.kernel, shape or self.case.shape, values, device="cpu")
        return memory.blocks

    @functools.cached_property
    def interpreted(self):
        program, memory, values, exact = self.program, arguments(self.case), [], set()
        bases = [Name.of(name.partition(".")[0]).base for name, _ in program.parameters]
        leaves = self.leaves(memory)
        for base, (_, type), x in zip(bases, program.parameters, leaves, strict=True):
            if not isinstance(type, ArrayType):
                values += [part.number for part in coerce(lift(x), type).parts]
                continue
            address, *words = np.frombuffer(as_argument(x, type)._descriptor, np.int64).tolist()
            shape, strides = tuple(words[: type.ndim]), tuple(words[type.ndim :])
            values.append(interpreter.Memory(address, shape, strides))
            if self.case.is_indirect:
                is_exact = self.case.has_exact_sums(base)
            else:
                is_exact = not program.observes({k for k, x in enumerate(bases) if x == base})
            if is_exact:
                exact.add(address)
        interpreter.launch(program.function, self.case.shape, values, lambda x: x not in exact)
        return memory.blocks

    @functools.cached_property
    def in_python(self):
        """The blocks with ordinary sums, and with exact ones where those may be what is left."""
        memory = arguments(self.case)
        return memory.blocks, plain_python.launch(self.case.source, self.case.shape, memory)

    def assert_is_right(self, run, what):
        """The oracle runs first, since only it notices a shrunk program leave its memory."""
        if self.case.dialect != "plain":
            expected = self.interpreted
            return _assert_same(run(), expected, f"{what} and the interpreter")
        try:
            ordinary, exact = self.in_python
        except Skip as reason:
            if self.case.is_indirect:
                raise
            _assert_same(run(), self.interpreted, f"{what} and the interpreter")
            raise Skip(f"{reason}, so only the interpreter checks it") from None
        actual = run()
        for name, block in actual.items():
            # Python cannot tell whether sums are observed: a path that no thread takes counts, and
            # a load whose value is unused does not.
            if self.case.has_exact_sums(name) or not _is_same(block, ordinary[name]):
                expected = exact.get(name, ordinary[name])
                _assert_same(block, expected, f"{what} and plain Python, in `{name}`")


def simd(trial):
    trial.assert_is_right(lambda: trial.launched(lanes=trial.lanes), f"lanes={trial.lanes}")


def scalar(trial):
    trial.assert_is_right(lambda: trial.launched(lanes=1), "scalar code")


def threads(trial):
    """A launch that is long enough to be shared out, and so too long for the oracles."""
    shape = (30_011,) if len(trial.case.shape) == 1 else (1_201, trial.case.shape[1])
    expected = trial.launched(shape, lanes=1, num_threads=1)
    actual = trial.launched(shape, lanes=trial.lanes, num_threads=_THREADS)
    _assert_same(actual, expected, "threads and scalar code")


def tails(trial):
    """As heads and tails, in a short launch and in one that is shared out."""
    if not trial.program.function.ops & ops.ATOMICS:
        raise Skip("it has no atomics")
    shape = (3_011,) if len(trial.case.shape) == 1 else (201, trial.case.shape[1])
    expected = trial.launched(shape, lanes=1, num_threads=1)
    lanes = random.Random(trial.case.seed).choice([1, trial.lanes])
    with _settings.forcing("split"):
        trial.assert_is_right(lambda: trial.launched(lanes=lanes), f"tails, lanes={lanes}")
        actual = trial.launched(shape, lanes=lanes, num_threads=_THREADS)
    _assert_same(actual, expected, "tails and scalar code")


def races(trial):
    run = functools.partial(trial.launched, check_races=True, num_threads=_THREADS)
    trial.assert_is_right(run, "the race checker's code")


def python(trial):
    trial.assert_is_right(lambda: trial.interpreted, "the interpreter")


def vmap(trial):
    import jax

    case, program, names = trial.case, trial.program, parameter_names(trial.case.source)
    if any(x.route or x.type in cases.STRUCTS for x in map(Name.of, names)) or not program.written:
        raise Skip("it has structs or aliases among its arguments")
    written, rng = [names[k] for k in sorted(program.written)], random.Random(trial.case.seed)
    mapped = {rng.choice(names), *[name for name in names if rng.random() < 0.5]}
    members = [
        {
            name: x if name in mapped else arguments(case).given[name]
            for name, x in arguments(case, member=member).given.items()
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
        trial.launched(memory=Arguments({}, member))
        _assert_same(actual, member, f"vmap and a loop, member {k}")


def _with_64_bits(jax):
    if hasattr(jax, "enable_x64"):
        return jax.enable_x64(True)
    return jax.experimental.enable_x64()


def cuda(trial):
    from support import staging
    from treadle import _settings
    from treadle._devices.devices import CPU
    from treadle._runtime.assumptions import assumptions_of

    if "_address" in trial.case.source:
        raise Skip("it is given an address on the host")

    def run():
        memory = arguments(trial.case)
        staging.record.ptx.clear()
        staging.record.refusals.clear()
        program, leaves, extra = trial.program, trial.leaves(memory), []
        if program.indirection:
            program, extra = assumptions_of(program, leaves, _settings.in_force, CPU).applied(CPU)
        with standin.driver_visible(), standin.in_use(str(trial.case.seed)):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*one thread of the GPU")
                staging._Staged(program, _settings.in_force).launch(trial.case.shape, leaves, extra)
        if staging.record.refusals:
            raise Skip("a GPU refuses it")
        assert staging.record.ptx, "the launch did not reach the GPU"
        return memory.blocks

    trial.assert_is_right(run, "the GPU")


def derivatives(trial):
    with settings(lanes=trial.lanes if "simd" in plan_for(trial.case) else 1):
        _check_derivatives(trial)


def _check_derivatives(trial):
    """Forward mode against central differences, and reverse mode against forward mode."""
    case = trial.case
    try:
        launch = Derivatives(trial.kernel, case.shape, *arguments(case).given.values())
        if not launch.active:
            raise Skip("it has no floats")
        rng, step = np.random.default_rng(case.seed), 1e-6
        v, w = ([rng.normal(size=launch.args[k].shape) for k in launch.active] for _ in range(2))
        tangents, cotangents = _flat(launch.jvp(v)), _flat(launch.vjp(w))
    except (wp.CompileError, ValueError) as error:
        # Of the refusals at a launch, only that of a shared cell is expected here.
        expected = "differentiate" if isinstance(error, wp.CompileError) else "takes slots"
        if expected not in str(error):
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
            compile_program(
                trial.program,
                Variant(len(trial.case.shape), False, layouts, ()),
                _settings.in_force,
            )
    except wp.CompileError as error:
        assert "fuzzed_" in str(error), f"the error does not say where: {error}"
        raise Skip("it is a CompileError") from None


_EVERY = ("full", "plain", "smooth")

# The share of programs that get each comparison, among those of the dialects that it suits.
COMPARISONS = {
    simd: (0.8, _EVERY),
    scalar: (0.04, _EVERY),  # And all that do not get `simd`.
    threads: (0.04, _EVERY),
    tails: (0.04, _EVERY),
    races: (0.025, _EVERY),
    vmap: (0.015, _EVERY),
    cuda: (0.015, _EVERY),
    python: (0.1, ("plain",)),
    derivatives: (1.0, ("smooth",)),
    mutant: (0.25, _EVERY),
}
BY_NAME = {comparison.__name__: comparison for comparison in COMPARISONS}
AGAINST_AN_ORACLE = ("simd", "scalar", "races", "cuda", "python")


def rank_of(case):
    """From 0 to 1. A program gets whatever has a larger share, so rare comparisons share code."""
    return random.Random(f"comparisons {case.seed}").random()


def plan_for(case):
    """The names of a program's comparisons."""
    rank, pairs = rank_of(case), COMPARISONS.items()
    names = [f.__name__ for f, (share, suits) in pairs if rank < share and case.dialect in suits]
    return names if "simd" in names else ["scalar", *names]
