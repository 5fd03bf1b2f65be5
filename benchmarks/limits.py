"""The least time that this machine could take over a launch, whatever code it ran."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import machine
from benchmarks.harness import Method
from benchmarks.report import Results, duration, figure, line, paragraph
from benchmarks.workload import Launch

_METHOD = (
    "The longer of two times, on all cores: to move the bytes, at the bandwidth measured for a "
    "working set of that size and mix of reads and writes; and to do the float operations, at the "
    "measured rate of fused multiply-adds. Each input is read once, and each output that is not "
    "zero is written once. A division or a square root counts as one operation, and sin, cos, exp "
    "or log as 20. Gathers, scatters and branches count as nothing, so no code can reach the limit "
    "where those matter."
)


class Limit(NamedTuple):
    bytes: int
    bandwidth: float
    flops: int
    flop_rate: float

    @property
    def seconds(self) -> float:
        return max(self.bytes / self.bandwidth, self.flops / self.flop_rate)

    @property
    def bound(self) -> str:
        return "memory" if self.seconds == self.bytes / self.bandwidth else "arithmetic"


def measure_limit(launch: Launch, answers: Sequence[np.ndarray], method: Method) -> Limit:
    dim, inputs, outputs = launch.seeded_problem(method.size_of(launch))
    read = sum(value.nbytes for value in inputs if value.ndim)
    pairs = zip(answers, outputs, strict=True)
    written = sum(np.count_nonzero(answer) * output.itemsize for answer, output in pairs)
    seconds = method.rounds * method.turn_seconds / 3  # Three loops share an engine's time.
    return Limit(
        read + written,
        machine.bandwidth(read, written, seconds),
        launch.flops(int(np.prod(dim)), answers),
        machine.flop_rate(seconds),
    )


def limits_table(limits: Mapping[str, Limit], results: Results, engine: str) -> str:
    lines = [line("LIMITS", ["MB", "GB/s", "Mflop", "Gflop/s", "limit", engine, "share"], "bound")]
    # The rate owes nothing to the workload, so all rows take the best that was seen.
    flop_rate = max(limit.flop_rate for limit in limits.values())
    for name, measured in limits.items():
        limit = measured._replace(flop_rate=flop_rate)
        amounts = limit.bytes / 1e6, limit.bandwidth / 1e9, limit.flops / 1e6, limit.flop_rate / 1e9
        own = results[name][engine].seconds
        cells = [duration(own), f"{limit.seconds / own:.0%}"] if own else ["FAILED", "-"]
        cells = [*map(figure, amounts), duration(limit.seconds), *cells]
        lines.append(line(name, cells, limit.bound))
    return "\n".join([*lines, paragraph("limit", _METHOD)])
