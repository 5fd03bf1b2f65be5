"""`func_native` compiles C with C's meaning, checks it as any kernel is, and refuses the rest."""

import ctypes
import subprocess
from typing import Any

import jax
import numpy as np
import pytest

import treadle as wp
from support.c_snippets import SNIPPETS, arguments


def results_of(snippet, inputs=None):
    @wp.func_native(snippet)
    def native(x: float, y: wp.float64, n: int, bits: wp.uint64) -> wp.float64: ...

    @wp.kernel
    def call(
        x: wp.array[float],
        y: wp.array[wp.float64],
        n: wp.array[int],
        bits: wp.array[wp.uint64],
        out: wp.array[wp.float64],
    ):
        i = wp.tid()
        out[i] = native(x[i], y[i], n[i], bits[i])

    inputs = [wp.array(each) for each in inputs or arguments()]
    out = wp.zeros(len(inputs[0]), wp.float64)
    wp.launch(call, len(out), [*inputs, out])
    return out.numpy()


@pytest.fixture(scope="module")
def by_the_compiler(tmp_path_factory):
    source = "#include <float.h>\n#include <math.h>\n#include <stdint.h>\n#include <string.h>\n"
    for k, snippet in enumerate(SNIPPETS.values()):
        source += f'extern "C" double f{k}(float x, double y, int n, unsigned long long bits)'
        source += f"{{\n{snippet}\n}}\n"
    library = tmp_path_factory.mktemp("snippets") / "snippets.so"
    flags = "-x c++ -std=c++17 -w -shared -fPIC -ffp-contract=off -fno-strict-aliasing".split()
    subprocess.run(["c++", *flags, "-o", library, "-"], input=source, text=True, check=True)
    types = ctypes.c_double, ctypes.c_float, ctypes.c_double, ctypes.c_int, ctypes.c_uint64
    loaded, signature = ctypes.CDLL(library), ctypes.CFUNCTYPE(*types)
    return {name: signature((f"f{k}", loaded)) for k, name in enumerate(SNIPPETS)}


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_gives_the_bits_of_a_real_compiler(name, by_the_compiler):
    rows = zip(*[each.tolist() for each in arguments()], strict=True)
    assert results_of(SNIPPETS[name]).tolist() == [by_the_compiler[name](*row) for row in rows]


def test_math_has_the_precision_that_its_name_or_its_argument_gives():
    x, y, _, _ = arguments()
    expected = np.sin(y) + np.exp2(y) + np.arctan2(x, y)
    np.testing.assert_allclose(
        results_of("return sin(y) + exp2(y) + atan2(x, y);"), expected, 1e-12
    )
    narrow = results_of("return cosf(y);")
    assert (narrow == narrow.astype(np.float32)).all()
    np.testing.assert_allclose(narrow, np.cos(y), atol=1e-6)


@pytest.mark.parametrize(
    ("snippet", "message"),
    [
        ("return x % 2;", "takes integers"),
        ("return (x;", "is missing|cannot be parsed"),
        ("return 18446744073709551616;", "not a number"),
        ("return sqrf(x);", "did you mean `sqrtf`"),
        ("return sinf(x, x);", "cannot call `sin`"),
        ("return bit;", "did you mean `bits`"),
        ("return threadIdx.x;", "only in CUDA"),
        ("__shared__ float a[4]; return 0;", "compiler for CUDA"),
        ("goto end; end: return x;", "goto statement"),
        ("struct P { int a; } p; return 0;", "a struct"),
        ("static int calls = 0; return calls++;", "`static`"),
        ("const int k = 1; k = 2; return k;", "cannot be assigned"),
        ("float a[n]; return 0;", "constant integer"),
        ("float a[2] = {1, 2, 3}; return 0;", "do not fit"),
        ("float a[1 << 20]; return 0;", "a local array may take"),
        ("float a[2], b[2]; float* p = a; p = b; return *p;", "keep to one array"),
        ("return *bits;", "cast the address to a pointer"),
        ("break;", "must be in a loop"),
        ("x = 1;", "must return a value"),
        ("return x; } void g() {", "closes nothing"),
        ("auto f = [](auto g) { return g(g); }; return f(f);", "nested past the limit"),
        ("#error no host side", "no host side"),
        ("#if 1\nreturn x;", "Unterminated"),
        ("#if 1 << 99999999999\n#endif", "shift only"),
        ("#ifdef\n#endif", "malformed"),
        (
            "".join(f"#define M{k + 1} M{k} + M{k}\n" for k in range(40)) + "return M40;",
            "macros expand past",
        ),
    ],
)
def test_other_code_is_refused_with_a_reason(snippet, message):
    with pytest.raises(wp.CompileError, match=message):
        results_of(snippet)


def test_errors_point_at_the_line_of_the_snippet():
    @wp.func_native("""
        int half = n / 2;
        return half + missing;
    """)
    def broken(n: int) -> int: ...

    with pytest.raises(
        wp.CompileError, match=r"functions.py:\d+:23: .*\n +return half \+ missing;"
    ):
        broken(1)
    with pytest.raises(wp.CompileError, match=r"\[snippet of native \w+\]:2:8: .*\n +return zz;"):
        results_of("n++;\nreturn " + "z" * 2 + ";")


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("return 1 / (n - n);", ZeroDivisionError),
        ("float a[4]; return a[4 + (n & 1)];", IndexError),
        ("float a[4]; return a[-(n & 1)];", IndexError),
        ("float a[4]; return a[1ull << 32];", IndexError),
        ("return (&x)[n & 1];", IndexError),
        ("return *(double*)&x;", IndexError),
        ("if (n > 0) return x;", RuntimeError),
        ("assert(n > 0); return x;", AssertionError),
    ],
)
def test_a_fault_at_run_time_is_an_error_at_its_line(statement, error):
    with pytest.raises(error, match=r"snippet of native \w+\]:\d|functions.py:\d+"):
        results_of("y++;\n" + statement)


@wp.struct
class Table:
    rows: wp.array2d[wp.vec3]
    scale: float


def test_arrays_structs_vectors_and_builtins_are_as_in_warp():
    @wp.func_native("""
        const int columns = table.rows.shape[1];
        wp::vec3 v = table.rows.data[i * columns + 1], w(v.c[2], i, v[0]);
        v[i % 3] *= table.scale;
        wp::mat33 m = wp::outer(v, w); m.data[0][1] = 0.5;
        out[i] = wp::mul(m, w) * 2 + wp::vec_t<3, float>(((float*)table.rows.data)[3 * i + 2]);
        *wp::address(sums, i, 1) = wp::dot(v, wp::index(table.rows, i, 0));
    """)
    def native(table: Table, i: int, out: wp.array[wp.vec3], sums: wp.array2d[float]): ...

    @wp.kernel
    def call(table: Table, out: wp.array[wp.vec3], sums: wp.array2d[float]):
        native(table, wp.tid(), out, sums)

    rows = np.arange(30.0).reshape(5, 2, 3) % 7
    table, out, sums = Table(), wp.zeros(5, wp.vec3), wp.zeros((5, 2))
    table.rows, table.scale = wp.array(rows, wp.vec3), 3.0
    wp.launch(call, 5, [table, out, sums])
    for i, (first, v) in enumerate(rows.copy()):
        w = np.array([v[2], i, v[0]])
        v[i % 3] *= 3
        m = np.outer(v, w)
        m[0, 1] = 0.5
        assert out.numpy()[i].tolist() == (m @ w * 2 + rows.ravel()[3 * i + 2]).tolist()
        assert sums.numpy()[i].tolist() == [0, v @ first]


def test_a_host_side_that_stands_in_for_atomics_keeps_the_order_of_threads():
    @wp.func_native("""
        #if defined(__CUDA_ARCH__)
            atomicMax(&best[0], value);
            return atomicAdd(&count[0], 1);
        #else
            if (value > best[0]) best[0] = value;
            int slot = count[0];
            count[0] += 1;
            return slot;
        #endif
    """)
    def note(best: wp.array[int], count: wp.array[int], value: int) -> int: ...

    @wp.kernel
    def call(values: wp.array[int], best: wp.array[int], count: wp.array[int]):
        values[wp.tid()] = note(best, count, values[wp.tid()])

    numbers = np.random.default_rng(0).permutation(100_000).astype(np.int32)
    values, best, count = wp.array(numbers), wp.zeros(1, int), wp.zeros(1, int)
    wp.launch(call, len(values), [values, best, count])
    assert best.numpy()[0] == 99_999
    assert (values.numpy() == np.arange(100_000)).all()


def test_a_snippet_with_only_a_cuda_side_runs_it_or_is_refused():
    def launched(body):
        @wp.func_native(f"#if defined(__CUDA_ARCH__)\n{body}\n#else\n(void)out;\n#endif")
        def mark(out: wp.array[int], i: int): ...

        @wp.kernel
        def call(out: wp.array[int]):
            mark(out, wp.tid())

        wp.launch(call, 3, [out := wp.zeros(3, int)])
        return out.numpy().tolist()

    assert launched("out[i] = 2 * i; __threadfence();") == [0, 2, 4]
    with pytest.raises(wp.CompileError, match="__shfl_sync"):
        launched("out[i] = __shfl_sync(0xffffffff, i, 0);")


def test_a_barrier_that_only_the_cuda_side_has_holds_on_the_cpu():
    @wp.func_native("""
        row[k] = k;
        #ifdef __CUDA_ARCH__
            __syncthreads();
        #endif
        return row[3 - k];
    """)
    def swapped(row: wp.array[int], k: int) -> int: ...

    @wp.kernel
    def call(rows: wp.array2d[int], out: wp.array2d[int]):
        block, k = wp.tid()
        out[block, k] = swapped(rows[block], k)

    rows, out = wp.zeros((2, 4), int), wp.zeros((2, 4), int)
    wp.launch_tiled(call, 2, [rows, out], block_dim=4)
    assert out.numpy().tolist() == [[3, 2, 1, 0]] * 2


def test_a_host_side_that_stands_in_for_shuffles_has_derivatives():
    @wp.func_native("#ifdef __CUDA_ARCH__\nv += __shfl_xor_sync(~0u, v, 1);\n#endif\nreturn v * v;")
    def squared(v: float) -> float: ...

    @wp.kernel
    def call(x: wp.array[float], out: wp.array[float]):
        out[wp.tid() // 2] += squared(x[wp.tid()])

    x, out = wp.full(600, 3.0, requires_grad=True), wp.zeros(300, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(call, 600, [x, out])
    tape.backward(grads={out: wp.ones(300)})
    assert (out.numpy() == 18).all() and (x.grad.numpy() == 6).all()


SERIES = """
    float sum = 0;
    for (int k = 0; k < x.shape[0]; k++) if (k != i) sum += sinf(x[k] * x[i]);
    out[i] = sum;
"""


def series_kernel(**snippets):
    @wp.func_native(SERIES, **snippets)
    def series(x: wp.array[float], out: wp.array[float], i: int): ...

    @wp.kernel
    def call(x: wp.array[float], out: wp.array[float]):
        series(x, out, wp.tid())

    return call


def gradient_on_a_tape(kernel, values):
    x, out = wp.array(values, float, requires_grad=True), wp.zeros(len(values), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, len(values), [x], [out])
    tape.backward(grads={out: wp.ones_like(out)})
    return x.grad.numpy()


def test_a_snippet_has_derivatives_and_batches_like_any_function():
    kernel, x = series_kernel(), np.linspace(-1, 2, 5, dtype=np.float32)
    ours = wp.jax_kernel(kernel)
    cosines = np.cos(x[:, None] * x) * (1 - np.eye(5))
    expected = cosines * x[:, None] + np.diag(cosines @ x)
    np.testing.assert_allclose(jax.jacfwd(lambda x: ours(x)[0])(x), expected, atol=1e-5)
    np.testing.assert_allclose(gradient_on_a_tape(kernel, x), expected.sum(0), atol=1e-5)


def test_an_adjoint_snippet_replaces_the_derivative():
    kernel = series_kernel(adj_snippet="adj_x[i] += 3 * x[i] * adj_out[i]; adj_x[0] += 1;")
    assert gradient_on_a_tape(kernel, [1, 2, 3]).tolist() == [6, 6, 9]

    @wp.func_native("return v[0] * a;", "adj_v[1] += 5 * adj_ret; adj_a += v[0] * adj_ret;")
    def scaled(v: wp.vec2, a: float) -> float: ...

    @wp.kernel
    def call(x: wp.array[float], out: wp.array[float]):
        out[0] = 2.0 * scaled(wp.vec2(x[0], x[1]), x[2])

    assert gradient_on_a_tape(call, [7, 8, 9]).tolist() == [0, 10, 14]


def test_a_replay_snippet_stands_in_when_an_adjoint_launch_recomputes():
    @wp.func_native(
        "int slot = atomicAdd(counter, 1); slots[i] = slot; return slot;",
        replay_snippet="return slots[i];",
    )
    def take(counter: wp.array[int], slots: wp.array[int], i: int) -> int: ...

    @wp.kernel
    def call(counter: wp.array[int], slots: wp.array[int], x: wp.array[float], y: wp.array[float]):
        slot = take(counter, slots, wp.tid())
        y[slot] = x[slot] * x[slot]

    counter, slots = wp.zeros(1, int), wp.zeros(3, int)
    x, y = wp.array([1, 2, 3], float, requires_grad=True), wp.zeros(3, requires_grad=True)
    wp.launch(call, 3, [counter, slots, x, y])
    y.grad.fill_(1)
    adjoints = [None, None, x.grad, y.grad]
    wp.launch(call, 3, [counter, slots, x, y], adj_inputs=adjoints, adjoint=True)
    assert (counter.numpy()[0], x.grad.numpy().tolist()) == (3, [2, 4, 6])


def test_code_that_no_kernel_reaches_is_not_looked_at():
    @wp.func_native("asm volatile();")
    def unreached(): ...

    @wp.func_native("WP_TILE_SYNC();")
    def barrier(): ...

    @wp.kernel
    def call(out: wp.array[int]):
        if wp.static(False):
            unreached()
        barrier()
        out[0] = 1

    out = np.zeros(1, np.int32)
    wp.launch_tiled(call, 1, [out], block_dim=4)
    assert out[0] == 1


@pytest.mark.parametrize("block_dim", [1, 4])
def test_each_thread_stores_to_a_tile_without_waiting(block_dim):
    @wp.func_native("t.data(wp::tile_coord(i + 1)) = v * 2;")
    def put(t: Any, i: int, v: int): ...

    @wp.func_native("WP_TILE_SYNC();")
    def wait(): ...

    @wp.kernel
    def fill(out: wp.array[float]):
        _, lane = wp.tid()
        t = wp.tile_zeros(7, float, storage="shared")
        for i in range(lane, 6, wp.block_dim()):
            put(t, i, i + 10)
        wait()
        wp.tile_store(out, t)

    out = wp.zeros(7)
    wp.launch_tiled(fill, 1, [out], block_dim=block_dim)
    assert out.numpy().tolist() == [0, 20, 22, 24, 26, 28, 30]


def test_four_elements_move_through_a_pointer_to_a_vector():
    @wp.func_native("""
        *reinterpret_cast<float4*>(&t.data(wp::tile_coord(1, 0))) =
            *reinterpret_cast<const float4*>(wp::address(a, 0, i));
        const float4 v = *reinterpret_cast<const float4*>(&t.data.ptr[3]);
        *reinterpret_cast<float4*>(&t.data.ptr[0]) = make_float4(v.w, v.z, v.y, v.x);
    """)
    def shuffle(t: Any, a: wp.array2d[float], i: int): ...

    @wp.kernel
    def call(a: wp.array2d[float], i: int, out: wp.array2d[float]):
        t = wp.tile_zeros((2, 4), float, storage="shared")
        shuffle(t, a, i)
        wp.tile_store(out, t)

    a, out = wp.array([[1, 2, 3, 4, 5]], float), wp.zeros((2, 4))
    wp.launch_tiled(call, 1, [a, 1, out], block_dim=1)
    assert out.numpy().tolist() == [[4, 3, 2, 0], [2, 3, 4, 5]]
    with pytest.raises(IndexError):
        wp.launch_tiled(call, 1, [a, 2, out], block_dim=1)


def test_a_snippet_can_divide_a_mesh_by_its_tree_and_cast_rays():
    @wp.func_native("""
        const wp::Mesh mesh = wp::mesh_get(id);
        const int root = *mesh.bvh.root;
        return wp::bvh_load_node(side ? mesh.bvh.node_uppers : mesh.bvh.node_lowers, root).i;
    """)
    def child(id: wp.uint64, side: int) -> int: ...

    @wp.func_native("""
        float t, u, v, sign;
        const wp::vec3 down(0, 0, -2), a(0.0f), b(1, 0, 0), c(0, 1, 0);
        if (!wp::intersect_ray_tri_woop(p, down, a, b, c, t, u, v, sign, nullptr)) t = -1;
        return wp::vec4(t, u, v, wp::mesh_query_inside_parity(id, p, wp::vec3(1), 1, 0.1f));
    """)
    def cast(id: wp.uint64, p: wp.vec3) -> wp.vec4: ...

    @wp.kernel
    def call(id: wp.uint64, visits: wp.array[int], hits: wp.array[wp.vec4]):
        i = wp.tid()
        for face in wp.bvh_query_sphere(wp.mesh_get_bvh(id), wp.vec3(), 9.0, child(id, i)):
            visits[face] += 1
        hits[i] = cast(id, wp.vec3(0.125 + float(i), 0.25, 0.5))

    faces = wp.array([0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3], int)
    mesh = wp.Mesh(wp.array(np.eye(4, 3, -1), wp.vec3), faces)
    visits, hits = wp.zeros(4, int), wp.zeros(2, wp.vec4)
    wp.launch(call, 2, [mesh.id, visits, hits])
    assert visits.numpy().tolist() == [1] * 4
    assert hits.numpy().tolist() == [[0.25, 0.625, 0.125, -1], [-1, 0, 0, 1]]
