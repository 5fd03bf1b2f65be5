"""A fuzzer for the compiler. `make fuzz ARGS=--help` says how to run it."""
