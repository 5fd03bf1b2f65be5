"""The examples in Warp's wheel, unmodified, on Warp and on Treadle.

`python -m benchmarks.warp_examples` times them, and `tests/libraries` compares their results.
"""
