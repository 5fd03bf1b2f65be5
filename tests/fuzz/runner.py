"""Runs ranges of seeds in worker processes, so that a crash or a hang is a finding like another."""

import collections
import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import random
import threading
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

from llvmlite import binding

from fuzz import mutator, oracles
from fuzz.cases import Case
from fuzz.generator import generate
from fuzz.shrinker import shrink
from treadle._backend import cache, jit
from treadle._diagnostics import CompileError

PASSED, SKIPPED, FAILED = "passed", "skipped", "failed"


class Outcome(NamedTuple):
    status: str
    kind: str = ""  # Why it was skipped, or what stays the same while a failure is shrunk.
    details: str = ""


class Failure(NamedTuple):
    comparison: str
    case: Case
    outcome: Outcome

    def __str__(self):
        seed, dialect, shape, source, _ = self.case
        title = f"seed {seed} ({dialect}, launch {shape}) fails `{self.comparison}`"
        return f"{title}: {self.outcome.kind}\n{source}{self.outcome.details}"


_trial = functools.lru_cache(maxsize=1)(oracles.Trial)


@functools.cache
def _quick_machine(target):
    jit._llvm()
    options = {"opt": 0, "reloc": "pic", "codemodel": "small"}
    triple = binding.Target.from_triple(target.triple)
    return triple.create_target_machine(target.cpu, target.features, **options)


def _unoptimised_code(text, target):
    machine = _quick_machine(target)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = binding.parse_assembly(header + text, binding.create_context())
    module.verify()
    return machine.emit_object(module)


def compare(comparison, case):
    """In this process, and with no disk cache."""
    no_cache = mock.patch.multiple(cache, fetch=lambda key: None, store=lambda *entry: None)
    quick = mock.patch.object(jit, "object_code", _unoptimised_code)
    llvm = contextlib.nullcontext() if case.is_optimised else quick
    try:
        with no_cache, llvm, warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)
            # A race that the compiler warns of is a false alarm.
            warnings.filterwarnings("error", ".* race", RuntimeWarning)
            oracles.BY_NAME[comparison](_trial(case))
    except oracles.Skip as reason:
        return Outcome(SKIPPED, str(reason))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = [frame.name for frame in frames if "numpy" not in frame.filename][-1]
        message = f" ({error._message})" if isinstance(error, CompileError) else ""
        kind = f"{type(error).__name__} in {where}{message}"
        return Outcome(FAILED, kind, traceback.format_exc(-4))
    return Outcome(PASSED)


def _serve(connection, compare):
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


def shrunk(failure, compare=compare):
    comparison, case, outcome = failure

    def still_fails(source):
        return compare(comparison, case._replace(source=source))[:2] == outcome[:2]

    case = case._replace(source=shrink(case.source, still_fails))
    again = compare(comparison, case)
    return Failure(comparison, case, again) if again.status == FAILED else failure


class Campaign:
    """With `only`, every program gets that comparison and no other."""

    def __init__(self, only=None, optimises_all=False):
        self.only, self.optimises_all = only, optimises_all
        self.programs, self.failures = set(), []
        self.counts = collections.defaultdict(collections.Counter)
        self.optimised = collections.Counter()
        self._lock = threading.Lock()

    def try_seed(self, seed, compare):
        """Gives the program's first failure, if it has one."""
        suits = oracles.COMPARISONS[oracles.BY_NAME[self.only]][1] if self.only else ()
        case = generate(seed, suits[0] if len(suits) == 1 else None)
        self.programs.add(hash(case.source))
        comparisons, is_optimised = oracles.plan_for(case)
        case = case._replace(is_optimised=is_optimised or self.optimises_all)
        for comparison in [self.only] if self.only else comparisons:
            if comparison == "mutant":
                case = case._replace(source=mutator.mutant(case.source, random.Random(seed)))
            outcome = compare(comparison, case)
            with self._lock:
                self.counts[comparison][outcome[:2]] += 1
                self.optimised[comparison, outcome[:2]] += case.is_optimised
            if outcome.status == FAILED:
                self.failures.append(failure := Failure(comparison, case, outcome))
                return failure

    def run(self, seeds, jobs=1, report=lambda seed, failure, worker: None):
        os.environ.setdefault("TREADLE_VERIFY", "1")
        pending = iter(seeds)

        def work():
            worker = Worker()
            try:
                for seed in pending:
                    report(seed, self.try_seed(seed, worker), worker)
            finally:
                worker.close()

        with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
            try:
                for each in [pool.submit(work) for _ in range(jobs)]:
                    each.result()
            finally:
                collections.deque(pending, maxlen=0)  # So that Ctrl-C stops the others.
        return self

    def __str__(self):
        lines = [f"{len(self.programs)} distinct programs, {len(self.failures)} failures"]
        lines.append("     all  optimised")
        for name in oracles.BY_NAME:
            for (status, kind), count in sorted(self.counts[name].items()):
                optimised = self.optimised[name, (status, kind)]
                lines.append(f"{count:8} {optimised:10}  {name:12} {status}{kind and ': '}{kind}")
        return "\n".join(lines)
