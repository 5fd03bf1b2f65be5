import math

import numpy as np
import pytest

import treadle as wp
from support.oracle import floats, ints, load, run, run_all

INTEGERS = [wp.int8, wp.uint8, wp.int16, wp.uint16, wp.int32, wp.uint32, wp.int64, wp.uint64]
FLOATS = [wp.float16, wp.float32, wp.float64]


def edge_values(type):
    dtype = wp.dtype_to_numpy(type)
    if type in FLOATS:
        info = np.finfo(dtype)
        sizes = [0, 0.5, 1, 2.5, 300.75, info.max, info.smallest_subnormal, math.inf]
        return np.array([*sizes, *[-float(x) for x in sizes], math.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, 65, info.max, info.max - 1, info.min]
    return np.array(values + ([-1, -2, -7] if info.min else []), dtype)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("type", INTEGERS)
def test_integer_operators_wrap_truncate_and_mask_their_shifts(type):
    @wp.kernel
    def kernel(x: wp.array[type], y: wp.array[type], out: wp.array2d[type]):
        i = wp.tid()
        a, b = x[i], y[i]
        for k, value in enumerate((a + b, a - b, a * b, a << b, a >> b, a & b, a | b, a ^ b, ~a)):
            out[k, i] = value
        if b != 0:
            out[9, i], out[10, i], out[11, i] = a / b, a // b, a % b

    x, y = all_pairs(edge_values(type))
    out = run(kernel, len(x), x, y, np.zeros((12, len(x)), x.dtype))
    bits = 8 * x.itemsize
    for i, (a, b) in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        wanted = [a + b, a - b, a * b, a << b % bits, a >> b % bits, a & b, a | b, a ^ b, ~a]
        if b:
            quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            wanted += [quotient, a // b, a - quotient * b]
        assert [n % 2**bits for n in out[: len(wanted), i].tolist()] == [
            n % 2**bits for n in wanted
        ]


@pytest.mark.parametrize("type", FLOATS)
def test_float_operators_follow_ieee(type):
    @wp.kernel
    def kernel(x: wp.array[type], y: wp.array[type], out: wp.array2d[type]):
        i = wp.tid()
        a, b = x[i], y[i]
        results = (a + b, a - b, a * b, a / b, wp.min(a, b), wp.max(a, b), wp.sqrt(a), -a, a // b)
        for k, value in enumerate(results + (wp.floor(a), wp.rint(a), wp.abs(a))):
            out[k, i] = value

    x, y = all_pairs(edge_values(type))
    out = run(kernel, len(x), x, y, np.zeros((12, len(x)), x.dtype))
    with np.errstate(all="ignore"):
        wanted = [x + y, x - y, x * y, x / y, np.fmin(x, y), np.fmax(x, y), np.sqrt(x), -x]
        wanted += [np.floor(x / y), np.floor(x), np.rint(x), np.abs(x)]
    np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_casts_saturate_from_floats_and_wrap_from_integers(source):
    targets = (*INTEGERS, *FLOATS, wp.bool)

    @wp.kernel
    def kernel(x: wp.array[source], out: wp.array2d[wp.float64]):
        i = wp.tid()
        for k, target in enumerate(targets):
            out[k, i] = wp.float64(target(x[i]))

    x = edge_values(source)
    out = run(kernel, len(x), x, np.zeros((len(targets), len(x))))
    for row, target in zip(out, targets, strict=True):
        dtype = wp.dtype_to_numpy(target)
        if source in FLOATS and target in INTEGERS:
            info = np.iinfo(dtype)
            wanted = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()]
        else:
            with np.errstate(all="ignore"):
                wanted = x.astype(dtype)
        np.testing.assert_array_equal(row, np.array(wanted, np.float64))


def test_float64_rounds_to_float16_once():
    @wp.kernel
    def kernel(x: wp.array[wp.float64], out: wp.array[wp.float16]):
        out[wp.tid()] = wp.float16(x[wp.tid()])

    ties = np.array([1 + 2.0**-11, 1 + 3 * 2.0**-11, 2.0**-25, 3 * 2.0**-25, 65520.0])
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        assert run(kernel, 15, x, np.zeros(15, np.float16)).tolist() == x.astype("f2").tolist()


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("-7 / 2", -3),
        ("-7 // 2", -4),
        ("-7.5 // 2.0", -4.0),
        ("-7 % 2", -1),
        ("7 % -2", 1),
        ("-7.5 * x % 2.0", -1.5),
        ("x * 0.1", 0.1),
        ("x * tenth", 0.1),
        ("x * (1.0 / 3.0)", 1 / 3),
        ("(x + 2) ** 2", 9),
        ("(n + 2) ** 5", 243),
        ("(-n) ** -3", -1),
        ("(n + 1) ** -1", 0),
        ("wp.int64(n) + 2**40", 2**40 + 1),
        ("n < 1.5", 1),
        ("n - 1 < 0.5", 1),
        ("n == x", 1),
        ("wp.uint64(n) > -n", 1),
        ("wp.uint32(n) > -n", 1),
        ("wp.uint8(n) < 300", 1),
        ("0 < n < 2 < x", 0),
        ("n in (3, 1)", 1),
        ("n not in (3, 1)", 0),
        ("wp.round(-2.5 * x)", -3),
        ("wp.round(0.49999999999999994 * x)", 0),
        ("wp.rint(2.5 * x)", 2),
        ("wp.frac(-2.75 * x)", -0.75),
        ("wp.sign(0 * x)", 1),
        ("wp.step(-x)", 1),
        ("wp.clamp(x * wp.nan, 2, 3)", 2),
        ("max(x, 2, 0.5)", 2),
        ("abs(-x)", 1),
        ("math.sqrt(4 * x)", 2),
        ("x * np.float64(0.1)", 0.1),
        ("wp.uint8(300)", 44),
    ],
)
def test_expression(tmp_path, expression, wanted):
    source = f"""
        import math
        import numpy as np

        @wp.kernel
        def kernel(x: wp.float64, n: int, out: wp.array[wp.float64]):
            tenth = 0.1
            out[0] = wp.float64({expression})
        """
    assert run(load(tmp_path, source).kernel, 1, 1.0, 1, np.zeros(1), lanes=[None])[0] == wanted


def test_a_product_is_fused_within_its_expression_only():
    @wp.kernel
    def kernel(a: wp.array[float], c: float, out: wp.array2d[float]):
        i = wp.tid()
        square = a[i] * a[i]
        total = -c
        total += a[i] * a[i]
        out[0, i], out[1, i] = a[i] * a[i] - c, c - a[i] * a[i]
        out[2, i], out[3, i] = total, square - c

    out = run(kernel, 11, np.full(11, 1 + 2**-12, "f4"), 1 + 2**-11, np.ones((4, 11), "f4"))
    assert out.tolist() == [[value] * 11 for value in (2**-24, -(2**-24), 2**-24, 0)]


def test_vectors_and_matrices_have_their_usual_arithmetic():
    mat23 = wp.types.matrix((2, 3), wp.float64)

    @wp.kernel
    def kernel(m: wp.array[mat23], s: wp.mat33d, v: wp.array[wp.vec3d], out: wp.array2d[wp.vec2d]):
        i = wp.tid()
        out[0, i] = m[i] * (2 * v[i] - v[i] / 4.0)
        out[1, i] = (m[i] @ s) @ -v[i]
        out[2, i] = v[i] * wp.transpose(m[i] + m[i])
        out[3, i] = wp.vec2d(wp.dot(v[i], v[i]), wp.float64(v[i] == v[0]))

    rng = np.random.default_rng(0)
    m, s, v = rng.normal(size=(9, 2, 3)), rng.normal(size=(3, 3)), rng.normal(size=(9, 3))
    out = run(kernel, 9, m, wp.mat33d(s), v, np.zeros((4, 9, 2)))
    product = np.einsum("nij,nj->ni", m, v)
    np.testing.assert_allclose(out[0], 1.75 * product)
    np.testing.assert_allclose(out[1], -np.einsum("nij,jk,nk->ni", m, s, v))
    np.testing.assert_allclose(out[2], 2 * product)
    np.testing.assert_allclose(out[3], np.stack([(v * v).sum(1), np.arange(9) == 0], 1))


def test_components_can_be_read_and_written_by_any_index():
    @wp.kernel
    def kernel(k: wp.array[int], v: wp.array[wp.vec3], m: wp.array[wp.mat33]):
        i = wp.tid()
        local, grid = v[i], m[i]
        local[k[i]] = 10.0
        local.z += local[k[i] - 1]
        grid[k[i]] = local
        grid[:, k[i]] *= 2.0
        grid[0, 0], grid[1][1] = grid[1][1], grid[0, 0]
        m[i] = grid
        m[i][2, k[i]] = -1.0
        m[i][0:2, 0] += wp.vec2(100.0)
        v[i][::2] = local[:2]
        v[i].y *= 3.0

    k = ints(0, 1, 2, -1, -2, 0, 1, 2, 1)
    v, m = np.arange(27, dtype="f4").reshape(9, 3), np.arange(81, dtype="f4").reshape(9, 3, 3)
    _, got_v, got_m = run_all(kernel, 9, k, v, m)
    for i, at in enumerate(k):
        local, grid = v[i].copy(), m[i]
        local[at] = 10
        local[2] += local[at - 1]
        grid[at] = local
        grid[:, at] *= 2
        grid[0, 0], grid[1, 1] = grid[1, 1], grid[0, 0]
        grid[2, at] = -1
        grid[:2, 0] += 100
        v[i] = local[0], 3 * v[i, 1], local[1]
    assert got_v.tolist() == v.tolist() and got_m.tolist() == m.tolist()


def test_values_are_copied_on_assignment_and_into_calls():
    @wp.func
    def spoil(v: wp.vec2):
        v[0] = 9.0

    @wp.kernel
    def kernel(out: wp.array[float]):
        a = b = wp.vec2(1.0, 2.0)
        b[1] = 7.0
        spoil(a)
        out[0], out[1] = a
        out[2] = b.y

    assert run(kernel, 1, floats(0, 0, 0)).tolist() == [1, 2, 7]


def test_an_annotation_without_a_value_types_the_assignments_that_follow():
    @wp.kernel
    def kernel(n: int, out: wp.array[wp.float64]):
        step: wp.float64
        if n > 0:
            step = 0.1
        else:
            step = 0.3
        out[0] = wp.float64(step)

    @wp.kernel
    def mistaken(out: wp.array[float]):
        count: int
        count = 0.5
        out[0] = float(count)

    assert run(kernel, 1, 0, np.zeros(1)) == 0.3
    with pytest.raises(wp.CompileError, match="`count` must be int32"):
        wp.launch(mistaken, 1, [wp.zeros(1)])
