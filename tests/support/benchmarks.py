"""Checks a benchmark's answers at its small size."""

from benchmarks.answers import find_fault
from benchmarks.workload import Launch
from benchmarks.workloads import SECTIONS
from benchmarks.workloads.gradients import Gradient

# These are left to `make test-programs`.
SLOW_TO_COMPILE = [
    workload.name
    for section in ("training", "irregular", "scatter-sizes", "meshes", "large-mesh")
    for workload in SECTIONS[section]
]


def fault_of(workload, prepare, exact_sums=True):
    trial = prepare(workload.small_size)
    trial.measure()
    if isinstance(workload, Launch | Gradient):
        trial.measure()  # What accumulates must not carry over from one run to the next.
    expected = workload.expected(workload.small_size)
    return find_fault(trial.answers(), expected, workload.tolerance, exact_sums)
