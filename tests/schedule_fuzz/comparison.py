"""One seed: its kernel, a random schedule, and the interpreter."""

import contextlib
import random
import warnings
from unittest import mock

import numpy as np
from fuzz.cases import load

import treadle as wp
from schedule_fuzz.generator import generate
from support import staging
from support.oracle import assert_same_bits, interpret, settings
from support.reordering import interpret_reordered
from treadle import _settings
from treadle._llvm import cache


def _outcome(run, arguments):
    """The arguments afterwards, or None if an index was out of range."""
    copies = [x.copy(order="K") if isinstance(x, np.ndarray) else x for x in arguments]
    try:
        return copies, run(copies)
    except IndexError:
        return None, "out of range"


def _assert_same(actual, expected, context):
    assert (actual is None) == (expected is None), f"only one raises: {context}"
    for got, wanted in zip(actual or (), expected or (), strict=True):
        assert_same_bits(got, wanted, context)


def compare_on_gpu(seed):
    """A GPU has no schedules, so this shows that those of the CPU have its bits."""
    source, extents, arguments = generate(seed)
    kernel = load(source).kernel

    def on_gpu(args):
        staging._Staged(kernel._program(), _settings.in_force).launch(extents, args, ())

    with _settings.forcing("reordered"):
        return _outcome(on_gpu, arguments)[0] is not None


def compare(seed, compiled=True):
    """Says how the launch went when it was forced to be reordered."""
    source, extents, arguments = generate(seed)
    kernel, rng = load(source).kernel, random.Random(f"schedule {seed}")
    context = f"seed {seed}, launch {extents}, scalars {arguments[:3]}\n{source}"
    with warnings.catch_warnings(action="ignore"):
        expected, _ = _outcome(lambda args: interpret(kernel, extents, args), arguments)
    steps, how = _outcome(lambda args: interpret_reordered(kernel, extents, args), arguments)
    _assert_same(steps, expected, f"the steps, interpreted; {context}")
    if compiled:
        forced = rng.choice(["reordered"] * 8 + [None, "records"])
        config = {"lanes": rng.choice([None, None, None, 1, 4]), "num_threads": rng.choice([1, 3])}
        if expected is not None:
            config["check_bounds"] = rng.random() < 0.8
        forcing = _settings.forcing(forced) if forced else contextlib.nullcontext()
        no_cache = mock.patch.multiple(cache, fetch=lambda key: None, store=lambda *entry: None)
        with forcing, no_cache, settings(draft_code=False, **config):
            actual, _ = _outcome(lambda args: wp.launch(kernel, extents, args), arguments)
        _assert_same(actual, expected, f"{forced}, {config}; {context}")
    return how
