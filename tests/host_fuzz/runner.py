"""Runs ranges of seeds, counts what they cover, and shrinks their failures."""

import collections
import functools
import random
import re
import threading
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

from fuzz.cases import Skip
from fuzz.runner import FAILED, PASSED, SKIPPED, Outcome, Worker, in_workers

import treadle as wp
from host_fuzz.comparisons import COMPARISONS
from host_fuzz.features import FEATURES
from host_fuzz.generator import generate
from host_fuzz.programs import Program
from host_fuzz.shrinker import shrink
from support import standin
from treadle._trace import fuse


class Failure(NamedTuple):
    comparison: str
    program: Program
    outcome: Outcome

    def __str__(self):
        comparison, program, outcome = self
        features = ", ".join(sorted(program.features))
        title = f"seed {program.seed} ({features}) fails `{comparison}`: {outcome.kind}"
        return f"{title}\n{program.source}{outcome.details}"


def compare(comparison, program):
    """In this process. A race, and a fall-back to the callback, are warnings, so those fail too."""
    try:
        # The launches are small, and would never be fused.
        fusing = mock.patch.object(fuse, "_FEWEST_THREADS", 1 if program.seed % 2 else 1 << 16)
        with wp.ScopedDevice("cpu"), warnings.catch_warnings(), fusing:
            warnings.simplefilter("error", RuntimeWarning)
            COMPARISONS[comparison].check(program)
    except Skip as reason:
        return Outcome(SKIPPED, str(reason))
    except Exception as error:
        # Numbers would make one kind look like many, and change as the program shrinks.
        message = re.sub(r"\b0x\w+|\d+", "#", str(error).partition("\n")[0])[:240]
        return Outcome(FAILED, f"{type(error).__name__}: {message}", traceback.format_exc(-4))
    return Outcome(PASSED)


def compare_with_a_gpu(comparison, program):
    """For a worker, since a process that has loaded the driver keeps it."""
    with standin.driver_visible():
        return compare(comparison, program)


def shrunk(failure, compare=compare):
    comparison, program, outcome = failure
    program = shrink(program, lambda smaller: compare(comparison, smaller)[:2] == outcome[:2])
    again = compare(comparison, program)
    return Failure(comparison, program, again) if again.status == FAILED else failure


class Campaign:
    """`without` has features and comparisons to leave out. With `only`, every program is written
    to suit those comparisons, and gets them and no other."""

    def __init__(self, only=(), without=()):
        self.only = only
        self.comparisons = [name for name in only or COMPARISONS if name not in without]
        self.without = frozenset(without).union(*(COMPARISONS[name].unsuited for name in only))
        self.programs, self.failures = set(), []
        self.counts = collections.defaultdict(collections.Counter)
        self.features = collections.defaultdict(collections.Counter)
        self._lock = threading.Lock()

    def plan_for(self, program):
        # One draw for all, so that a program with the rare `jvp` also has `grad` to share.
        rank = 0 if self.only else random.Random(f"plan {program.seed}").random()
        return [
            name
            for name in self.comparisons
            if rank < COMPARISONS[name].share and not program.features & COMPARISONS[name].unsuited
        ]

    def try_seed(self, seed, compare=compare):
        """Gives the program's failures."""
        program, failures = generate(seed, self.without), []
        outcomes = {name: compare(name, program) for name in self.plan_for(program)}
        with self._lock:
            self.programs.add(hash(program.body))
            for feature in program.features:
                self.features[feature]["programs"] += 1
            for name, outcome in outcomes.items():
                self.counts[name][outcome[:2]] += 1
                for feature in program.features:
                    self.features[feature][outcome.status] += 1
                if outcome.status == FAILED:
                    failures.append(Failure(name, program, outcome))
            self.failures += failures
        return failures

    def run(self, seeds, jobs=1, report=lambda seed, failures, worker: None):
        """In worker processes, so that a crash or a hang is a finding like another."""
        make_worker = functools.partial(Worker, compare_with_a_gpu)
        in_workers(
            seeds, jobs, make_worker, lambda seed, w: report(seed, self.try_seed(seed, w), w)
        )
        return self

    def __str__(self):
        lines = [f"{len(self.programs)} distinct programs, {len(self.failures)} failures"]
        for name in self.comparisons:
            for (status, kind), count in sorted(self.counts[name].items()):
                lines.append(f"{count:8}  {name:18} {status}{kind and ': '}{kind}")
        lines.append("\nprograms  comparisons passed  failed  feature")
        for name, meaning in FEATURES.items():
            programs, passed, failed = (
                self.features[name][x] for x in ("programs", PASSED, FAILED)
            )
            lines.append(f"{programs:8} {passed:19} {failed:7}  {name:18} {meaning}")
        return "\n".join(lines)
