"""`jax_callable` agrees with calling the function from Python, and needs no callback to do so."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import (
    Floats,
    Floats2d,
    Ints,
    add,
    assert_same,
    eagerly_and_jitted,
    fails_while_running,
    numbers,
)

NONE = wp.JaxCallableGraphMode.NONE
both_paths = pytest.mark.parametrize("mode", [wp.JaxCallableGraphMode.JAX, NONE])


@wp.kernel
def scale(x: Floats, factor: float, out: Floats):
    out[wp.tid()] = factor * x[wp.tid()]


@wp.kernel
def count_down(counter: Ints):
    counter[0] -= 1


@wp.kernel
def write_then_read(x: Floats, out: Floats):
    i = wp.tid()
    out[i] = x[i] + 1.0
    out[i] = out[i] * x[i]


def repeat(x: Floats, n: int, dt: float, out: Floats):
    a, b = wp.clone(x), wp.empty_like(x)
    for _ in range(n):
        wp.launch(scale, len(x), [a, dt * 0.5, b])
        a, b = b, a
    wp.launch(add, len(x), [a, x, out])


def has_callback(function, *arguments):
    return "callback" in str(jax.make_jaxpr(lambda: function(*arguments))())


def on_the_host(function, *arguments):
    out = wp.zeros(arguments[0].shape)
    function(*[wp.array(x) if isinstance(x, np.ndarray) else x for x in arguments], out)
    return out.numpy()


@both_paths
@eagerly_and_jitted
def test_launches_and_temporaries(run, mode):
    f, x = wp.jax_callable(repeat, graph_mode=mode), numbers(5)
    assert_same(run(lambda x: f(x, 3, dt=4.0))(x)[0], 9 * x)
    assert has_callback(f, x, 3, 4.0) == (mode == NONE)


@both_paths
def test_vmap_equals_a_loop(mode):
    f, x, dt = wp.jax_callable(repeat, graph_mode=mode), numbers(3, 5), numbers(3, seed=1)
    (out,) = jax.vmap(lambda x, dt: f(x, 2, dt))(x, dt)
    assert_same(out, x * (dt[:, None] / 2) ** 2 + x)


def test_derivatives_reach_arrays_and_traced_scalars():
    f, x = wp.jax_callable(repeat), numbers(5)
    by_x, by_dt = jax.grad(lambda x, dt: f(x, 2, dt)[0].sum(), (0, 1))(x, 4.0)
    assert_same(by_x, np.full(5, 5, np.float32))
    assert by_dt == 2 * x.sum()


def test_a_traced_number_that_python_needs_takes_the_callback():
    f, x = wp.jax_callable(repeat), numbers(5)
    assert_same(jax.jit(f)(x, 3, 4.0)[0], 9 * x)
    assert has_callback(f, x, jnp.int32(3), 4.0)


def test_traces_once_for_each_key_until_cleared():
    traced = []

    def doubled(x: Floats, factor: float, out: Floats):
        traced.append((len(x), factor))
        wp.launch(scale, len(x), [x, factor, out])

    f = wp.jax_callable(doubled, graph_cache_max=3)
    for size, factor in [(2, 0.1), (2, 0.1), (3, 0.1), (2, 0.0), (2, -0.0), (2, 0.0)]:
        f(numbers(size), factor)
    assert (traced, f.graph_cache_size) == ([(2, 0.1), (3, 0.1), (2, 0.0), (2, -0.0)], 3)
    wp.clear_jax_callable_graph_cache(f)
    assert f.graph_cache_size == 0
    f(numbers(2), 0.0)
    wp.clear_jax_callable_graph_cache()
    assert (len(traced), f.graph_cache_size) == (5, 0)


@both_paths
def test_in_out_arguments_vectors_and_output_dims(mode):
    def step(v: wp.array(dtype=wp.vec2), shift: wp.vec2, state: Floats, out: Floats):
        wp.launch(add, 4, [v.view(wp.float32).flatten(), state, state])
        out[1:].fill_(shift[1])

    f = wp.jax_callable(step, 2, mode, in_out_argnames=["state"], output_dims={"out": 3})
    v, state = numbers(2, 2), jnp.ones(4)
    changed, out = f(v, (1, 2), state)
    assert_same(changed, v.ravel() + 1)
    assert_same(out, np.float32([0, 2, 2]))
    assert_same(state, np.ones(4, np.float32))
    assert f(v, jnp.float32([1, 3]), state, output_dims=2)[1].tolist() == [0, 3]


@wp.struct
class State:
    x: Floats
    spare: Floats
    rate: float


@wp.kernel
def grow(state: State):
    state.x[wp.tid()] *= state.rate


def grow_twice(state: State):
    wp.launch(grow, len(state.x), [state])
    wp.launch(scale, len(state.x), [state.x, state.rate, state.x])


@both_paths
@eagerly_and_jitted
def test_in_out_structs_and_their_members(run, mode):
    state = State(x=jnp.ones(3), rate=3.0)
    (whole,) = run(wp.jax_callable(grow_twice, 1, mode, in_out_argnames=["state"]))(state)
    (member,) = run(wp.jax_callable(grow_twice, 1, mode, in_out_argnames=["state.x"]))(state)
    assert (whole.x.tolist(), whole.spare, whole.rate) == ([9, 9, 9], None, 3)
    assert (member.tolist(), state.x.tolist()) == ([9, 9, 9], [1, 1, 1])


def test_the_derivative_by_a_struct_is_a_struct():
    f = wp.jax_callable(grow_twice, in_out_argnames=["state.x"])
    gradient = jax.grad(lambda state: f(state)[0].sum())(State(x=jnp.ones(3), rate=3.0))
    assert (gradient.x.tolist(), gradient.rate) == ([9, 9, 9], 18)


def test_assigning_to_a_returned_member_is_refused():
    def function(state: State):
        state.x = wp.zeros(3)

    with pytest.raises(TypeError, match=r"assigns to `state\.x`"):
        wp.jax_callable(function, in_out_argnames=["state"])(State(x=jnp.ones(3)))


VIEWS = {
    "row": lambda a: a[2],
    "column": lambda a: a[:, 1],
    "reversed": lambda a: a[::-1, 3],
    "backwards": lambda a: a[1, 4:0:-1],
    "across rows": lambda a: a.flatten()[2::5][:4],
    "transposed": lambda a: a.transpose()[2],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_launches_on_views(view):
    def function(x: Floats2d, out: Floats2d):
        out.fill_(1.0)
        wp.launch(add, 4, [view(x), view(out), view(out)])

    f, x = wp.jax_callable(function), numbers(4, 6)
    assert_same(f(x)[0], on_the_host(function, x))
    assert not has_callback(f, x)


def test_copies_between_random_views():
    def function(x: Floats2d, out: Floats2d):
        rng = np.random.default_rng(0)

        def some_view(a):
            a = a.reshape([(6, 8), (8, 6), (4, 12)][rng.integers(3)])
            a = a.transpose() if rng.integers(2) else a
            a = a[:: rng.choice([1, -1]), :: rng.choice([1, -1, 2, -2])]
            return a[rng.integers(2) :][:3, :2]

        for _ in range(14):
            wp.copy(some_view(out), some_view(x if rng.integers(3) else out))
        wp.copy(out, wp.array([7.0, 8.0, 9.0], dtype=float), 5, 1, 2)

    f, x = wp.jax_callable(function), np.arange(48, dtype=np.float32).reshape(6, 8)
    assert_same(f(x)[0], on_the_host(function, x))
    assert not has_callback(f, x)


def test_one_array_for_two_parameters_stays_one_array():
    def function(x: Floats, out: Floats):
        out.assign(x)
        wp.launch(write_then_read, len(x), [out, out])

    f, x = wp.jax_callable(function), numbers(5)
    assert_same(f(x)[0], (x + 1) ** 2)
    assert_same(jax.grad(lambda x: f(x)[0].sum())(x), 2 * (x + 1))


def test_parts_of_one_array_are_traced_even_if_they_overlap():
    def function(x: Floats, shift: int, out: Floats):
        out.assign(x)
        wp.launch(scale, 1, [out[:2], 2.0, out[shift:]])

    f, x = wp.jax_callable(function), numbers(5)
    for shift in 1, 2:
        assert_same(f(x, shift)[0], on_the_host(function, x, shift))
        assert not has_callback(f, x, shift)


@eagerly_and_jitted
def test_an_outside_array_is_read_at_each_call(run):
    table = wp.array(np.arange(10), dtype=float)

    def function(x: Floats, out: Floats):
        wp.launch(add, 5, [x, table[::-2], out])

    f, x = run(wp.jax_callable(function)), numbers(5)
    assert_same(f(x)[0], x + np.float32([9, 7, 5, 3, 1]))
    table.fill_(2.0)
    assert_same(f(x)[0], x + 2)
    assert_same(jax.vmap(f)(np.stack([x, -x]))[0], np.stack([x, -x]) + 2)
    assert_same(jax.grad(lambda x: f(x)[0].sum())(x), np.ones(5, np.float32))
    assert not has_callback(f, x)


def test_an_outside_array_is_read_after_the_call_that_wrote_it():
    table = wp.zeros(3)

    def store(x: Floats, out: Floats):
        table.assign(x)
        out.assign(x)

    def load(x: Floats, out: Floats):
        wp.launch(add, 3, [x, table, out])

    def step(_, x):
        return wp.jax_callable(load)(wp.jax_callable(store)(x)[0])[0]

    assert jax.lax.fori_loop(0, 3, step, jnp.ones(3)).tolist() == [8, 8, 8]


def test_a_compiled_program_keeps_its_outside_array_but_cannot_be_exported():
    def program(x):
        table = wp.full(100_000, 3.0)

        def function(x: Floats, out: Floats):
            wp.launch(add, 5, [x, table, out])

        return wp.jax_callable(function)(x)

    x = numbers(5)
    compiled = jax.jit(program).lower(x).compile()
    gc.collect()
    np.ones(100_016, np.float32)
    assert_same(compiled(x)[0], x + 3)
    with pytest.raises(NotImplementedError, match="`function` reads an array from outside"):
        jax.export.export(jax.jit(program))(x)


def branching(x: Floats, flag: Ints, out: Floats):
    wp.capture_if(flag, lambda: wp.launch(scale, len(x), [wp.clone(x), 3.0, out]), out.zero_)


def looping(x: Floats, n: Ints, out: Floats):
    counter = wp.clone(n)
    out.assign(x)

    def body():
        wp.launch(scale, len(x), [out, 2.0, out])
        wp.launch(count_down, 1, [counter])

    wp.capture_while(counter, body)


@both_paths
def test_conditions_are_read_as_the_program_runs(mode):
    x, flags = numbers(5), np.int32([[0], [1], [3]])
    for function, factors in (branching, [0, 3, 3]), (looping, [1, 2, 8]):
        f, expected = wp.jax_callable(function, graph_mode=mode), np.float32(factors)[:, None] * x
        assert_same(jax.vmap(f, (None, 0))(x, flags)[0], expected)
        assert_same(f(x, flags[2])[0], expected[2])
        assert has_callback(f, x, flags[0]) == (mode == NONE)


def test_a_branch_has_both_modes_and_a_loop_only_forward_mode():
    x, n = numbers(2), np.int32([2])
    assert jax.grad(lambda x: wp.jax_callable(branching)(x, n)[0].sum())(x).tolist() == [3, 3]
    f = wp.jax_callable(looping)
    assert jax.jacfwd(lambda x: f(x, n)[0].sum())(x).tolist() == [4, 4]
    with pytest.raises(NotImplementedError, match="`looping` uses `capture_while`"):
        jax.grad(lambda x: f(x, n)[0].sum())(x)


def test_a_loop_under_shard_map():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "i"), jax.sharding.PartitionSpec("i")
    f, x = wp.jax_callable(looping), numbers(4)
    mapped = jax.shard_map(
        lambda x: f(x, np.int32([2]))[0], mesh=mesh, in_specs=spec, out_specs=spec
    )
    assert_same(jax.jit(mapped)(x), 4 * x)


def test_sorts_and_scans_are_traced():
    def function(x: Floats, out: Floats):
        keys, values = wp.zeros(10, int), wp.zeros(10, float)
        keys.assign([3, 1, 4, 0, 2])
        values.assign(x)
        wp.utils.radix_sort_pairs(keys, values, 5)
        wp.utils.array_scan(values[:5], out)

    f, x = wp.jax_callable(function), numbers(5)
    assert_same(f(x)[0], np.cumsum(x[[3, 1, 4, 0, 2]]))
    assert not has_callback(f, x)
    with pytest.raises(NotImplementedError, match="handles floats as integers"):
        jax.grad(lambda x: f(x)[0].sum())(x)


HOST_READS = {
    "numpy": lambda a: a.numpy()[1],
    "list": lambda a: a.list()[1],
    "asarray": lambda a: np.asarray(a)[1],
    "dlpack": lambda a: np.from_dlpack(a)[1],
    "sum": lambda a: wp.utils.array_sum(a[1:2]),
    "str": lambda a: float(str(a[1:2])[1:-1]),
    "cptr": lambda a: a.cptr()[1],
}


@pytest.mark.parametrize("read", HOST_READS.values(), ids=HOST_READS)
def test_reading_on_the_host_takes_the_callback(read):
    def function(x: Floats, out: Floats):
        wp.launch(scale, 3, [x, 2.0, out])
        try:
            out.fill_(read(out))
        except BaseException:  # Not even this hides the need for the host.
            out.fill_(-1.0)

    assert wp.jax_callable(function)(np.float32([1, 2, 3]))[0].tolist() == [4, 4, 4]


def test_a_callback_names_its_reason_for_having_no_derivatives():
    def peeking(x: Floats, out: Floats):
        out.assign(x.numpy())

    with pytest.raises(NotImplementedError, match=r"`peeking` runs through a callback.*numpy"):
        jax.grad(lambda x: wp.jax_callable(peeking)(x)[0].sum())(numbers(3))


def test_writing_an_outside_array_happens_once_a_call_even_if_results_are_unused():
    total = wp.zeros(3)

    def function(x: Floats, out: Floats):
        wp.launch(add, 3, [x, total, total])

    f, x = wp.jax_callable(function), numbers(3)
    f(x)
    jax.jit(lambda x: (jax.vmap(f)(x), x)[1])(np.stack([x, x])).block_until_ready()
    jax.effects_barrier()
    assert_same(total.numpy(), 3 * x)


def test_a_callback_hands_over_its_exception():
    def function(x: Floats, out: Floats):
        raise KeyError(f"no luck with {x.numpy()[0]}")

    with fails_while_running("no luck with 5.0"):
        wp.jax_callable(function)(np.float32([5]))


def test_a_kernel_that_only_checks_still_runs():
    @wp.kernel
    def check(x: Floats):
        assert x[wp.tid()] > 0.0, "not positive"

    def function(x: Floats, out: Floats):
        wp.launch(check, len(x), [x])

    f = wp.jax_callable(function)
    assert f(np.float32([1, 2]))[0].tolist() == [0, 0]
    with fails_while_running("not positive"):
        jax.block_until_ready(f(np.float32([1, -2])))


def test_bad_input_is_explained():
    def untyped(x, out: Floats): ...

    def overwriting(x: Floats, out: Floats):
        x.zero_()

    def from_nothing(n: int, out: Floats): ...

    with pytest.raises(TypeError, match="parameter `x`: it needs a concrete type"):
        wp.jax_callable(untyped)
    with pytest.raises(TypeError, match="for a kernel, use jax_kernel"):
        wp.jax_callable(scale)
    with pytest.raises(ValueError, match="`graph_mode` must be a JaxCallableGraphMode"):
        wp.jax_callable(repeat, graph_mode="fast")
    with pytest.raises(TypeError, match=r"writes to its input `x`.*in_out_argnames"):
        wp.jax_callable(overwriting)(numbers(2))
    with pytest.raises(ValueError, match="give `output_dims`"):
        wp.jax_callable(from_nothing)(2)
    with pytest.raises(TypeError, match="parameter `n`: expected int32"):
        wp.jax_callable(repeat)(numbers(2), 1.5, 1.0)


def test_the_older_names():
    from treadle.jax_experimental.ffi import GraphMode, jax_callable

    assert (GraphMode, jax_callable) == (wp.JaxCallableGraphMode, wp.jax_callable)


def test_a_tracer_in_a_closure_is_refused_and_does_not_lose_its_derivative():
    def loss(factor):
        def scaled(x: Floats, out: Floats):
            wp.launch(scale, len(x), [x, factor, out])

        return wp.jax_callable(scaled)(jnp.ones(4))[0].sum()

    with pytest.raises(TypeError, match="traced JAX value.*pass them as arguments"):
        jax.grad(loss)(2.0)


@pytest.mark.parametrize(("has_side_effect", "is_kept"), [(None, True), (False, False)])
def test_a_function_that_prints_is_kept_unless_it_says_otherwise(has_side_effect, is_kept, capfd):
    @wp.kernel
    def loud(x: Floats, out: Floats):
        wp.printf("loud\n")
        out[0] = x[0]

    def function(x: Floats, out: Floats):
        wp.launch(loud, 1, [x, out])

    f = wp.jax_callable(function, has_side_effect=has_side_effect)
    assert jax.jit(f)(jnp.ones(1))[0] == 1
    jax.jit(lambda x: f(x) and x)(jnp.ones(1))
    jax.effects_barrier()
    assert capfd.readouterr().out.count("loud") == 1 + is_kept


@both_paths
def test_a_python_integer_stays_whole_until_a_launch_takes_it(mode):
    @wp.kernel
    def fill(value: int, out: Ints):
        out[wp.tid()] = value

    def bits_of(x: Ints, mask: int, shift: int, out: Ints):
        wp.launch(fill, len(x), [mask >> shift, out])

    f, x = wp.jax_callable(bits_of, graph_mode=mode), jnp.zeros(2, jnp.int32)
    assert f(x, 5 << 40, 40)[0].tolist() == [5, 5]
    with pytest.raises(Exception, match="parameter `value`: 5497558138880 does not fit in int32"):
        jax.block_until_ready(f(x, 5 << 40, 0))
