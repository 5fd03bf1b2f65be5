"""The names that workloads are written with, bound for this process's engine.

`wp` is Warp in Warp's process and Treadle in any other, so both compile the same source.
Outside Numba's process the twins stay plain Python, and Numba need not be installed.
"""

from collections.abc import Callable

from benchmarks.engines import current_engine

__all__ = ["ENGINE", "get_num_threads", "prange", "twin", "twin_helper", "wp"]

ENGINE = current_engine()

if ENGINE.package == "warp":
    import warp as wp

    wp.config.log_level = wp.LOG_WARNING
else:
    import treadle as wp

for _name, _value in ENGINE.config.items():
    setattr(wp.config, _name, _value)

if ENGINE.package == "numba":
    from numba import get_num_threads, njit, prange

    # Treadle fuses multiply-add and otherwise keeps IEEE rounding, so Numba is allowed the same.
    _ARITHMETIC = {"fastmath": {"contract"}, "error_model": "numpy"}
    twin = njit(parallel=True, **_ARITHMETIC)
    twin_helper = njit(**_ARITHMETIC)
else:
    prange = range

    def get_num_threads() -> int:
        return 2

    def twin(function: Callable) -> Callable:
        return function

    twin_helper = twin
