"""A fuzzer of host programs: the Python that launches kernels, and every way to record it."""
