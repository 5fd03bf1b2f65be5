"""Runs ranges of seeds in worker processes, so that a crash or a hang is a finding like another."""

import collections
import concurrent.futures
import contextlib
import functools
import gc
import multiprocessing
import os
import random
import re
import threading
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np

from fuzz import mutator, oracles
from fuzz.cases import Case, Skip
from fuzz.features import FEATURES, features_of
from fuzz.generator import generate
from fuzz.shrinker import shrink
from treadle import config
from treadle._diagnostics import CompileError
from treadle._llvm import cache, jit
from treadle._llvm.target import host_target

PASSED, SKIPPED, FAILED = "passed", "skipped", "failed"

# Some of these have to run one lane at a time, and still over half of all are at full width.
OPTIMISED = 0.8


class Outcome(NamedTuple):
    status: str
    kind: str = ""  # Why it was skipped, or what stays the same while a failure is shrunk.
    details: str = ""
    is_at_full_width: bool = False


class Failure(NamedTuple):
    comparison: str
    case: Case
    outcome: Outcome

    def __str__(self):
        seed, dialect, shape, source, is_optimised = self.case
        how = f"{dialect}, launch {shape}{', optimised' if is_optimised else ''}"
        title = f"seed {seed} ({how}) fails `{self.comparison}`"
        return f"{title}: {self.outcome.kind}\n{source}{self.outcome.details}"


_trial = functools.lru_cache(maxsize=1)(oracles.Trial)


def _unoptimised_code(text, target):
    """Half of it is as in a draft, which leaves out the shortcuts."""
    assemble = jit.draft_object_code if len(text) % 2 else jit.unoptimised_object_code
    return assemble(text, target)


def compare(comparison, case):
    """In this process, and with no disk cache."""
    widths = [0]

    def note_width(key, description, code):
        widths.append(description.get("lanes", 0))

    no_cache = mock.patch.multiple(cache, fetch=lambda key: None, store=note_width)
    quick = mock.patch.object(jit, "object_code", _unoptimised_code)
    llvm = contextlib.nullcontext() if case.is_optimised else quick
    try:
        with no_cache, llvm, warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)
            # A race that the compiler warns of is a false alarm.
            warnings.filterwarnings("error", ".* race", RuntimeWarning)
            oracles.BY_NAME[comparison](_trial(case))
    except Skip as reason:
        return Outcome(SKIPPED, str(reason))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = [frame.name for frame in frames if "numpy" not in frame.filename][-1]
        # The numbers in variables' names would make one kind look like many.
        message = (
            f" ({re.sub('[0-9]+`', '`', error._message)})"
            if isinstance(error, CompileError)
            else ""
        )
        kind = f"{type(error).__name__} in {where}{message}"
        return Outcome(FAILED, kind, traceback.format_exc(-4))
    return Outcome(PASSED, is_at_full_width=max(widths) >= host_target().lanes)


def _serve(connection, compare):
    config.draft_code = False  # Or most kernels would be gone before they were optimised.
    # The compiler makes many objects that live long, which the collector would walk over and over.
    gc.freeze()
    gc.set_threshold(100_000)
    connection.send("ready")
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(compare(*connection.recv()))


class Worker:
    """Calls `compare` in another process, which is replaced when it dies, hangs or grows old."""

    _LIFETIME = 3000

    def __init__(self, compare=compare, patience=120.0):
        self._compare, self._patience, self._process = compare, patience, None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._compare), daemon=True)
        self._process.start()
        theirs.close()
        self._connection.recv()
        self._served = 0

    def close(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None

    def __call__(self, comparison, case):
        if not self._process or self._served >= self._LIFETIME:
            self.close()
            self._start()
        self._served += 1
        try:
            self._connection.send((comparison, case))
            if self._connection.poll(self._patience):
                return self._connection.recv()
            kind = "the worker hangs"
        except (EOFError, OSError):
            self._process.join()
            kind = f"the worker dies with status {self._process.exitcode}"
        self.close()
        return Outcome(FAILED, kind)


def _quickest(failure, compare):
    """The same failure with no machine code, or else with no optimiser, if it needs none."""
    comparison, case, outcome = failure
    ways = [(comparison, case._replace(is_optimised=False))] * case.is_optimised
    if case.dialect == "plain" and comparison in oracles.AGAINST_AN_ORACLE:
        ways.insert(0, ("python", case))
    tried = (Failure(*way, compare(*way)) for way in ways)
    return next((each for each in tried if each.outcome[:2] == outcome[:2]), failure)


def shrunk(failure, compare=compare):
    comparison, case, outcome = _quickest(failure, compare)

    def still_fails(source):
        return compare(comparison, case._replace(source=source))[:2] == outcome[:2]

    case = case._replace(source=shrink(case.source, still_fails))
    again = compare(comparison, case)
    return Failure(comparison, case, again) if again.status == FAILED else failure


def in_workers(seeds, jobs, make_worker, attempt):
    """Calls `attempt(seed, worker)` for each seed, on `jobs` threads with a worker each."""
    os.environ.setdefault("TREADLE_VERIFY", "1")
    pending = iter(seeds)

    def work():
        with contextlib.closing(make_worker()) as worker:
            for seed in pending:
                attempt(seed, worker)

    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        try:
            for each in [pool.submit(work) for _ in range(jobs)]:
                each.result()
        finally:
            collections.deque(pending, maxlen=0)  # So that Ctrl-C stops the others.


class Campaign:
    """With `only`, every program gets that comparison and no other. `optimised` is the share that
    LLVM optimises, at the processor's full width. The rest have few lanes, and compile quickly."""

    def __init__(self, only=None, optimised=OPTIMISED):
        self.only, self.optimised = only, optimised
        self.programs, self.failures = set(), []
        self.counts = collections.defaultdict(collections.Counter)
        self.optimised_counts = collections.Counter()
        # For each feature: the programs that have it, that are at full width, and that Python ran.
        self.features = {name: np.zeros(3, int) for name in ("any", *FEATURES)}
        self._lock = threading.Lock()

    def try_seed(self, seed, compare):
        """Gives the program's first failure, if it has one."""
        suits = oracles.COMPARISONS[oracles.BY_NAME[self.only]][1] if self.only else ()
        case = generate(seed, suits[0] if len(suits) == 1 else None)
        case = case._replace(is_optimised=oracles.rank_of(case) < self.optimised)
        self.programs.add(hash(case.source))
        for k, comparison in enumerate([self.only] if self.only else oracles.plan_for(case)):
            if comparison == "mutant":  # It is never run, so nothing could show a wrong optimiser.
                source = mutator.mutant(case.source, random.Random(seed))
                case = case._replace(source=source, is_optimised=False)
            outcome = compare(comparison, case)
            with self._lock:
                self.counts[comparison][outcome[:2]] += 1
                self.optimised_counts[comparison, outcome[:2]] += case.is_optimised
                if k == 0:
                    self._count_features(case, comparison, outcome)
            if outcome.status == FAILED:
                self.failures.append(failure := Failure(comparison, case, outcome))
                return failure

    def _count_features(self, case, comparison, outcome):
        is_in_python = case.dialect == "plain" and comparison in oracles.AGAINST_AN_ORACLE
        is_wide = case.is_optimised and outcome.is_at_full_width
        for name in ("any", *features_of(case.source)):
            self.features[name] += 1, is_wide, is_in_python and outcome.status != SKIPPED

    def run(self, seeds, jobs=1, report=lambda seed, failure, worker: None):
        in_workers(seeds, jobs, Worker, lambda seed, w: report(seed, self.try_seed(seed, w), w))
        return self

    def __str__(self):
        lines = [f"{len(self.programs)} distinct programs, {len(self.failures)} failures"]
        lines.append("     all  optimised")
        for name in oracles.BY_NAME:
            for (status, kind), count in sorted(self.counts[name].items()):
                optimised = self.optimised_counts[name, (status, kind)]
                lines.append(f"{count:8} {optimised:10}  {name:12} {status}{kind and ': '}{kind}")
        lines.append("\n     all  optimised, at full width  against Python  feature")
        for name, (count, wide, in_python) in self.features.items():
            lines.append(f"{count:8} {wide:25} {in_python:15}  {name}")
        return "\n".join(lines)
