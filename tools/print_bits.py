"""Prints a digest of each of many kernels' results. Any two machines must print the same."""

import hashlib
import itertools
from typing import Any

import numpy as np

import treadle as wp

COUNT = 20_011
FLOATS = (wp.float16, wp.float32, wp.float64)
INTEGERS = (wp.int8, wp.uint8, wp.int16, wp.uint16, wp.int32, wp.uint32, wp.int64, wp.uint64)

UNARY = (
    "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 cbrt erf erfc erfinv erfcinv "
    "expm1 log1p asinh acosh atanh lgamma sqrt floor ceil trunc rint round frac sign"
).split()
BINARY = "pow atan2 hypot min max mod div".split()


def numbers(type: Any, seed: int) -> np.ndarray:
    """Pairs of hard cases, then random bits, then everyday values. No library rounds them."""
    rng, dtype = np.random.default_rng(seed), np.dtype(wp.dtype_to_numpy(type))
    values = np.frombuffer(bytearray(rng.bytes(COUNT * dtype.itemsize)), dtype)
    everyday = rng.integers(-(2**52), 2**52, COUNT // 2)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 2.5, info.smallest_subnormal, info.max, np.inf, np.nan]
        sizes += [2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) if bits < info.maxexp]
        hard = [*sizes, *[-size for size in sizes]]
        values[-len(everyday) :] = np.ldexp(everyday, rng.integers(-54, -46, len(everyday)))
    else:
        info = np.iinfo(dtype)
        hard = [info.min, max(info.min, -1), 0, 1, info.max]
        values[-len(everyday) :] = everyday % 100
    values[: len(hard) ** 2] = [pair[seed % 2] for pair in itertools.product(hard, repeat=2)]
    return values


def show(name: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nan, values)  # All NaNs count as the same bits.
    print(name, values.dtype, hashlib.sha256(values.tobytes()).hexdigest()[:16])


def functions(type: Any) -> None:
    unary, binary = ([getattr(wp, name) for name in names] for names in (UNARY, BINARY))

    @wp.kernel
    def apply(x: wp.array[type], y: wp.array[type], out: wp.array2d[type]):
        i = wp.tid()
        for k in range(len(UNARY)):
            out[k, i] = wp.static(unary[k])(x[i])
        for k in range(len(BINARY)):
            out[len(UNARY) + k, i] = wp.static(binary[k])(x[i], y[i])
        out[-1, i] = x[i] * y[i] - x[i]

    x, y, names = numbers(type, 0), numbers(type, 1), [*UNARY, *BINARY, "multiply-add"]
    out = np.zeros((len(names), COUNT), x.dtype)
    wp.launch(apply, COUNT, [x, y, out])
    for name, row in zip(["arguments", *names], [x, *out], strict=True):
        show(name, row)


def conversions(source: Any) -> None:
    @wp.kernel
    def convert(x: wp.array[source], whole: wp.array2d[wp.int64], real: wp.array2d[wp.float64]):
        i = wp.tid()
        for k in range(len(INTEGERS)):
            whole[k, i] = wp.int64(wp.static(INTEGERS[k])(x[i]))
        for k in range(len(FLOATS)):
            real[k, i] = wp.float64(wp.static(FLOATS[k])(x[i]))

    whole, real = np.zeros((len(INTEGERS), COUNT), np.int64), np.zeros((len(FLOATS), COUNT))
    wp.launch(convert, COUNT, [numbers(source, 0), whole, real])
    for target, row in zip(INTEGERS + FLOATS, [*whole, *real], strict=True):
        show(f"{source.__name__} to {target.__name__}, kept as", row)


def integer_operators(type: Any) -> None:
    @wp.kernel
    def operate(x: wp.array[type], y: wp.array[type], out: wp.array2d[type]):
        i = wp.tid()
        a, b = x[i], y[i]
        out[0, i], out[1, i], out[2, i], out[3, i] = a * b, a << b, a >> b, wp.abs(a)
        if b != 0:
            out[4, i], out[5, i], out[6, i] = a / b, a // b, a % b

    x, y, names = numbers(type, 0), numbers(type, 1), ["*", "<<", ">>", "abs", "/", "//", "%"]
    out = np.zeros((len(names), COUNT), x.dtype)
    wp.launch(operate, COUNT, [x, y, out])
    for name, row in zip(names, out, strict=True):
        show(name, row)


def atomics(type: Any) -> None:
    @wp.kernel
    def gather(
        x: wp.array[type],
        cell: wp.array[int],
        total: wp.array[type],
        sums: wp.array[type],
        lowest: wp.array[type],
        highest: wp.array[type],
        count: wp.array[int],
        kept: wp.array[type],
    ):
        i = wp.tid()
        sums[cell[i]] += x[i]
        wp.atomic_min(lowest, cell[i], x[i])
        wp.atomic_max(highest, cell[i], x[i])
        if wp.abs(x[i]) < 100.0:
            total[0] += x[i]
            kept[wp.atomic_add(count, 0, 1)] = x[i]

    x, cell = numbers(type, 0), np.random.default_rng(0).integers(0, 5000, COUNT, np.int32)
    total, sums, lowest, highest, kept = np.zeros((5, COUNT), x.dtype)
    wp.launch(gather, COUNT, [x, cell, total, sums, lowest, highest, np.zeros(1, np.int32), kept])
    results = {"total": total, "sums": sums, "lowest": lowest, "highest": highest, "slots": kept}
    for name, values in results.items():
        show(name, values)


@wp.kernel
def draw(out: wp.array2d[float]):
    i = wp.tid()
    state = wp.rand_init(7, i)
    point = wp.sample_unit_sphere(state)
    turn = wp.quat_to_matrix(wp.quat_from_axis_angle(wp.normalize(point), wp.randn(state)))
    out[0, i] = wp.randf(state)
    out[1, i] = wp.noise(state, point * 9.0)
    out[2, i] = wp.trace(wp.inverse(turn + wp.outer(point, point)))


def main() -> None:
    wp.set_device("cpu")
    for type in FLOATS:
        functions(type)
        atomics(type)
    for type in (*FLOATS, wp.int32, wp.uint32, wp.int64, wp.uint64):
        conversions(type)
    for type in (wp.int8, wp.int32, wp.uint32, wp.int64):
        integer_operators(type)
    out = np.zeros((3, COUNT), np.float32)
    wp.launch(draw, COUNT, [out])
    for name, row in zip(["randf", "noise", "rotations"], out, strict=True):
        show(name, row)


if __name__ == "__main__":
    main()
