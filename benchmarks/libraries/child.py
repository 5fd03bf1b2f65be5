"""Times one case on this process's engine.

Usage: python -m benchmarks.libraries.child CASE SIZE STEPS. The last line of output is JSON.
"""

import json
import sys
import time

from benchmarks.language import ENGINE, wp
from benchmarks.libraries.cases import CASES
from benchmarks.workload import timed

if __name__ == "__main__":
    name, size, steps = sys.argv[1:]
    # The clock includes importing the library and building the scene, as a user's wait does.
    start = time.perf_counter()
    program = CASES[name].make(int(size))
    program.step()
    first, answer = time.perf_counter() - start, program.answer().tolist()
    if ENGINE.package == "treadle" and int(steps):
        wp.finish_compiling()
    seconds = [timed(program.step)() for _ in range(int(steps))]
    print(json.dumps({"first": first, "steps": seconds, "answer": answer}))
