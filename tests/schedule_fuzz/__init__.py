"""Random nests of sums, each run under a random schedule and compared with the interpreter."""
