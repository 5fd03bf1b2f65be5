"""Times one case on this process's engine.

Usage: python -m benchmarks.libraries.child CASE SIZE. It reports its first step, and then takes
and reports another for each line of input. A report is a line of JSON.
"""

import json
import sys
import time

from benchmarks.language import ENGINE, wp
from benchmarks.libraries.cases import CASES
from benchmarks.workload import timed

if __name__ == "__main__":
    name, size = sys.argv[1:]
    reports, sys.stdout = sys.stdout, sys.stderr
    # The clock includes importing the library and building the scene, as a user's wait does.
    start = time.perf_counter()
    program = CASES[name].make(int(size))
    program.step()
    first, answer = time.perf_counter() - start, program.answer().tolist()
    if ENGINE.package == "treadle":
        wp.finish_compiling()
    print(json.dumps({"first": first, "answer": answer}), file=reports, flush=True)
    for _ in sys.stdin:
        print(json.dumps(timed(program.step)()), file=reports, flush=True)
