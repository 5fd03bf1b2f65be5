"""`print`, `printf` and the `expect_*` checks."""

import math

import numpy as np
import pytest

import treadle as wp
from support.threads import run_script, using_threads


@pytest.fixture
def printed(capfd):
    def launch(kernel, *inputs, dim=1):
        wp.launch(kernel, dim, inputs)
        return capfd.readouterr().out

    return launch


@wp.struct
class Body:
    mass: float
    position: wp.vec2


@pytest.mark.parametrize(
    ("type", "value", "text"),
    [
        (int, -7, "-7"),
        (wp.uint8, 200, "200"),
        (wp.int8, -100, "-100"),
        (wp.uint64, 2**64 - 1, "18446744073709551615"),
        (bool, True, "True"),
        (float, 0.1, "0.1"),
        (float, -math.nan, "nan"),
        (wp.float16, 1.5, "1.5"),
        (wp.float64, 1e100, "1e+100"),
        (wp.vec3, wp.vec3(1.0, 2.5, -3.0), "1 2.5 -3"),
        (wp.mat22, wp.mat22(1.0, 2.0, 3.0, 4.0), "1 2\n3 4"),
        (wp.array2d[int], wp.zeros((2, 3), int), "array(dtype=int32, shape=(2, 3))"),
    ],
)
def test_print_shows_each_kind_of_value(printed, type, value, text):
    @wp.kernel
    def show(x: type):
        print(x)

    assert printed(show, value) == text + "\n"


def test_print_takes_several_values_and_leaves_braces_and_percents_alone(printed):
    @wp.kernel
    def show(x: float):
        body = Body()
        body.mass = x
        wp.print("{0} 100%d é", x, body, sep="|", end="!\n")

    assert printed(show, 2.0) == "{0} 100%d é|2|Body(mass=2, position=0 0)!\n"


def test_a_value_with_many_components_is_printed_whole(printed):
    long = wp.types.vector(100, int)

    @wp.kernel
    def show(x: long):
        print(x)

    assert printed(show, long(*range(100))).split() == [str(k) for k in range(100)]


@pytest.mark.parametrize(
    ("format", "type", "value", "text"),
    [
        ("%d|%5i", int, -42, "-42|  -42"),
        ("%-5d|%+05d", int, 42, "42   |+0042"),
        ("%u|%x", int, -1, "4294967295|ffffffff"),
        ("%#o|%#06X", wp.uint8, 255, "0377|0X00FF"),
        ("%lld|%.3ld", wp.int64, -(2**63), "-9223372036854775808|-9223372036854775808"),
        ("%llu|%zx", wp.uint64, 2**64 - 1, "18446744073709551615|ffffffffffffffff"),
        ("%c|%3c", int, 65, "A|  A"),
        ("%d|%u", bool, True, "1|1"),
        ("%f|%8.2f", float, 3.14159, "3.141590|    3.14"),
        ("%.1e|%G", wp.float64, 1.5e-20, "1.5e-20|1.5E-20"),
        ("%a|%.f", wp.float16, 2.5, "0x1.4p+1|2"),
        ("%f|%F", float, -math.inf, "-inf|-INF"),
        ("%f|%5g", float, -math.nan, "nan|  nan"),
        ("%.0f|%100g", wp.float64, 2.0**300, f"{2**300}|{2.0**300:100g}"),
    ],
)
def test_printf_converts_as_c_does(printed, format, type, value, text):
    @wp.kernel
    def show(x: type):
        wp.printf(format, x, x)

    assert printed(show, value) == text


def test_printf_takes_strings_literals_and_percent_signs(printed):
    @wp.kernel
    def show():
        wp.printf("{%5s} %d%% %.2f\n", "a{b", 50, 1)

    assert printed(show) == "{  a{b} 50% 1.00\n"


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("%d", "`%d` cannot print"),
        ("%s", "`%s` cannot print"),
        ("%n", "`%n` cannot print"),
        ("%*f", r"`%\*` cannot print"),
        ("%f %f", "takes 2 values, but there are 1"),
    ],
)
def test_a_format_that_does_not_suit_its_values_is_a_compile_error(format, message):
    @wp.kernel
    def show(x: float):
        wp.printf(format, x)

    with pytest.raises(wp.CompileError, match=message):
        wp.launch(show, 1, [1.0])


@pytest.mark.parametrize("field", ["%n", "%s", "%f", "%lld", "%d%d", "%*d", "%99999d", "d", ""])
def test_the_runtime_refuses_a_conversion_that_it_does_not_know(field):
    with pytest.raises(ValueError, match="does not suit"):
        wp._native.Site("", f"{{0:{field}}}", "i")


@pytest.mark.parametrize("threads", [1, 4])
def test_lines_come_in_thread_order(printed, threads):
    @wp.kernel
    def show():
        i, j = wp.tid()
        if j % 3 == 0:
            for k in range(i % 3):
                wp.printf("%d ", i)
                print(j, k)

    lines = [f"{i} {j} {k}" for i in range(300) for j in range(0, 200, 3) for k in range(i % 3)]
    with using_threads(threads):
        for _ in range(2):
            assert printed(show, dim=(300, 200)).splitlines() == lines


@pytest.mark.parametrize("threads", [1, 4])
def test_a_kernel_that_takes_slots_prints_each_line_once(printed, threads):
    @wp.kernel
    def keep(count: wp.array[int], kept: wp.array[int]):
        i = wp.tid()
        if i % 5 == 0:
            print("before", i)
            slot = wp.atomic_add(count, 0, 1)
            kept[slot] = i
            print("slot", slot)

    lines = [line for k in range(20_000) for line in (f"before {5 * k}", f"slot {k}")]
    with using_threads(threads):
        for _ in range(2):
            text = printed(keep, wp.zeros(1, int), wp.zeros(20_000, int), dim=100_000)
            assert text.splitlines() == lines


def test_lines_before_a_failure_are_kept_and_later_ones_dropped(capfd):
    @wp.kernel
    def count():
        print(wp.tid())
        assert wp.tid() != 30_000

    with using_threads(4), pytest.raises(AssertionError, match="thread 30000"):
        wp.launch(count, 60_000)
    assert capfd.readouterr().out.split() == [str(i) for i in range(30_001)]


def test_lines_keep_their_place_among_pythons_own_in_a_pipe(tmp_path):
    script = """
        import treadle as wp

        @wp.kernel
        def show(x: int):
            print(x)

        for x in range(2):
            print("before")
            wp.launch(show, 1, [x])
        print("after")
    """
    lines = run_script(tmp_path, script, PYTHONUNBUFFERED="").split()
    assert lines == ["before", "0", "before", "1", "after"]


@wp.kernel
def show_and_copy(x: wp.array[int], y: wp.array[int]):
    wp.printf("%d\n", x[wp.tid()])
    y[wp.tid()] = x[wp.tid()]


def test_each_call_under_jit_and_vmap_prints_once_in_order(capfd):
    import jax

    function = jax.jit(jax.vmap(wp.jax_kernel(show_and_copy)))
    x = np.arange(12, dtype=np.int32).reshape(3, 4)
    for _ in range(2):
        jax.block_until_ready(function(x))
        assert capfd.readouterr().out.split() == [str(k) for k in range(12)]


def test_a_call_with_side_effects_prints_though_its_result_is_unused(capfd):
    import jax

    call = wp.jax_kernel(show_and_copy, has_side_effect=True)
    function = jax.jit(lambda x: (call(x), x + 1)[1])
    jax.block_until_ready(function(np.arange(2, dtype=np.int32)))
    jax.effects_barrier()
    assert capfd.readouterr().out == "0\n1\n"


def test_a_failed_expectation_names_the_line_the_thread_and_every_digit():
    @wp.kernel
    def check(x: wp.array[float]):
        wp.expect_eq(x[wp.tid()], 1.0)

    x = np.ones(50_000, np.float32)
    wp.launch(check, len(x), [x])
    x[[20_001, 40_000]] = np.nextafter(x[0], np.float32(2))
    message = r"test_diagnostics.py:\d+, thread 20001: `expect_eq` failed: 1.00000012 is not 1$"
    with using_threads(4), pytest.raises(AssertionError, match=message):
        wp.launch(check, len(x), [x])


def test_expect_eq_names_the_component_that_differs():
    @wp.kernel
    def check(v: wp.vec3i):
        wp.expect_eq(v, wp.vec3i(1, 2, 3))

    wp.launch(check, 1, [wp.vec3i(1, 2, 3)])
    with pytest.raises(AssertionError, match="in component 2: -3 is not 3"):
        wp.launch(check, 1, [wp.vec3i(1, 2, -3)])


def test_expect_neq_needs_one_component_to_differ():
    @wp.kernel
    def check(v: wp.vec2):
        wp.expect_neq(v, wp.vec2(1.0, 2.0))

    wp.launch(check, 1, [wp.vec2(1.0, 3.0)])
    with pytest.raises(AssertionError, match="the values are equal"):
        wp.launch(check, 1, [wp.vec2(1.0, 2.0)])


@pytest.mark.parametrize(
    ("x", "y", "is_near"),
    [(1.0, 1.25, True), (1.0, 1.5, False), (math.inf, math.inf, True), (math.nan, 1.0, False)],
)
def test_expect_near_allows_its_tolerance_but_no_nan(x, y, is_near):
    @wp.kernel
    def check(x: float, y: float):
        wp.expect_near(x, y, 0.25)

    if is_near:
        wp.launch(check, 1, [x, y])
    else:
        with pytest.raises(AssertionError, match="to within 0.25"):
            wp.launch(check, 1, [x, y])


def test_a_failed_expectation_raises_under_jit():
    import jax

    @wp.kernel
    def check(x: wp.array[float], y: wp.array[float]):
        wp.expect_eq(x[wp.tid()], 0.0)
        y[wp.tid()] = 1.0

    with pytest.raises(Exception, match="thread 1: `expect_eq` failed: 1 is not 0"):
        jax.block_until_ready(jax.jit(wp.jax_kernel(check))(np.arange(3, dtype=np.float32)))
