"""The first call of one of ALCHEMI's functions, which is mostly compiling.

Usage: python -m benchmarks.first_atoms jax|torch:METHOD SIDE. The last line of output is JSON.
"""

import json
import sys
import time

from benchmarks.language import ENGINE, wp
from benchmarks.workloads._crystal import Crystal
from benchmarks.workloads.alchemi import Binding, step_of, summary_of

if __name__ == "__main__":
    binding, method = sys.argv[1].split(":")
    first_step = step_of(Binding(binding), method, Crystal(int(sys.argv[2])))
    start = time.perf_counter()
    result = first_step()
    seconds = time.perf_counter() - start
    if ENGINE.package == "treadle":
        wp.finish_compiling()
    optimised, answer = time.perf_counter() - start, summary_of(result).tolist()
    print(json.dumps({"seconds": seconds, "optimised": optimised, "answer": answer}))
