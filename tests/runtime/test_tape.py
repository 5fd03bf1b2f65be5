"""What a tape differentiates, and what it refuses."""

import threading
from typing import Any

import numpy as np
import pytest

import treadle as wp
from treadle._trace.nodes import Rewind

Floats = wp.array[float]


@wp.kernel
def multiply(a: Floats, b: Floats, out: Floats):
    i = wp.tid()
    out[i] = a[i] * b[i]


@wp.kernel
def square_in_place(u: Floats):
    i = wp.tid()
    u[i] = u[i] * u[i]


@wp.kernel
def total(x: Floats, loss: Floats):
    wp.atomic_add(loss, 0, x[wp.tid()])


def variable(*values, **options):
    return wp.array(values, dtype=float, requires_grad=True, **options)


def product(a, b, out=None, **options):
    out = wp.zeros(len(a), requires_grad=True) if out is None else out
    wp.launch(multiply, len(a), [a, b], [out], **options)
    return out


def summed(x):
    loss = variable(0)
    wp.launch(total, len(x), [x, loss])
    return loss


def test_gradients_flow_through_a_chain_of_launches():
    x, k = variable(2, 3), variable(5, 7)
    with wp.Tape() as tape:
        y = product(x, k)
        loss = summed(product(y, x))
    tape.backward(loss)
    assert (x.grad.list(), k.grad.list(), y.grad.list()) == ([20, 42], [4, 9], [0, 0])
    assert tape.gradients[x] is x.grad and len(tape.launches) == 3


def test_an_overwritten_input_is_saved():
    x, u = variable(3), variable(0)
    with wp.Tape() as tape:
        wp.copy(u, x)
        wp.launch(square_in_place, 1, [u])
        wp.launch(square_in_place, 1, [u])
    for _ in range(2):
        tape.backward(u)
        assert (x.grad.list(), u.list()) == ([108], [81])
        tape.zero()
        assert x.grad.list() == [0]


def test_an_array_may_be_passed_twice():
    v, k = variable(2, 3), variable(5, 7)
    with wp.Tape() as tape:
        product(v, k, out=v)
        product(v, v, out=v)
    tape.backward(grads={v: wp.ones(2)})
    assert (v.grad.list(), k.grad.list(), v.list()) == ([100, 294], [40, 126], [100, 441])


def test_overlapping_views_see_each_others_writes():
    @wp.kernel
    def store_then_read(a: Floats, b: Floats, out: Floats):
        a[1] = a[0] * a[0]
        out[0] = b[0] * b[1]

    x, out = variable(3, 100, 5), variable(0)
    with wp.Tape() as tape:
        wp.launch(store_then_read, 1, [x[:2], x[1:], out])
    tape.backward(out)
    assert (x.grad.list(), x.list()) == ([30, 0, 9], [3, 9, 5])


def test_overlapping_arrays_must_share_their_gradients():
    x = variable(2)
    with wp.Tape() as tape:
        product(wp.array(ptr=x.ptr, shape=x.shape, dtype=float), x, out=x)
    with pytest.raises(ValueError, match="`a` and `out` share memory"):
        tape.backward(x)


def test_a_broadcast_array_may_be_read_but_not_written():
    x, cell = variable(3), np.zeros(1, np.float32)
    repeated = wp.array(np.lib.stride_tricks.as_strided(cell, (2,), (0,)), copy=False)
    with wp.Tape() as tape:
        wp.copy(repeated[:1], x)
        loss = summed(product(repeated, wp.clone(repeated)))
    tape.backward(loss)
    assert x.grad.list() == [12]
    with tape:
        loss = summed(product(variable(1, 1), variable(1, 1), out=repeated))
    with pytest.raises(ValueError, match="`out`: its strides"):
        tape.backward(loss)


def test_arrays_without_gradients_pass_the_dependence_on():
    x, buffer, other = variable(2, 3), wp.zeros((2, 2)), np.zeros(2, np.float32)
    with wp.Tape() as tape:
        product(x, x, out=buffer[0])
        product(buffer.flatten()[:2], x, out=other)
        product(other, x, out=buffer[0])
        loss = summed(buffer.flatten())
    tape.backward(loss)
    assert (x.grad.list(), buffer.grad) == ([32, 108], None)


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda u: u.fill_(5),
        lambda u: u.assign([5]),
        lambda u: wp.copy(u, wp.full(1, 5.0)),
        lambda u: product(wp.ones(1), wp.full(1, 5.0), out=u),
    ],
)
@pytest.mark.parametrize("requires_grad", [True, False])
def test_a_constant_cuts_the_chain_but_earlier_reads_stand(overwrite, requires_grad):
    x, u = variable(3), wp.zeros(1, requires_grad=requires_grad)
    with wp.Tape() as tape:
        product(x, x, out=u)
        y = product(u, x)
        overwrite(u)
        loss = product(y, u)
    tape.backward(loss)
    assert (x.grad.list(), u.list()) == ([135], [5])


def test_an_array_made_on_the_tape_gets_its_gradient():
    with wp.Tape() as tape:
        x = wp.full(1, 3.0, requires_grad=True)
        loss = product(x, x)
    tape.backward(loss)
    assert x.grad.list() == [6]


def test_copies_of_parts_move_their_part_of_the_gradient():
    x, y = variable(1, 2, 3, 4), variable(5, 6, 7, 8, 9, 10)
    x.grad.fill_(100)
    with wp.Tape() as tape:
        wp.copy(y[::2], x[::-1], dest_offset=1, src_offset=2, count=2)
        z = wp.clone(y)
        detached = wp.clone(y, requires_grad=False)
        out = product(z, detached)
    tape.backward(grads={out: np.ones(6, np.float32)})
    assert (x.grad.list(), y.grad.list()) == ([101, 102, 100, 100], [5, 6, 0, 8, 0, 10])


def test_copies_of_structs_move_the_gradients_of_their_floats():
    @wp.struct
    class Particle:
        kind: int
        velocity: wp.vec2

    a = wp.zeros(2, Particle, requires_grad=True)
    with wp.Tape() as tape:
        b = wp.clone(a[::-1])
    b.grad.numpy()["velocity"] = [[1, 2], [3, 4]]
    tape.backward()
    assert a.grad.numpy()["velocity"].tolist() == [[3, 4], [1, 2]]


def test_operators_and_map_are_differentiated():
    x, k = variable(1, 2), variable(3)
    with wp.Tape() as tape:
        y = x * k + 1.0
        y *= y
        loss = summed(wp.map(lambda a, b: a - b, y, x))
    tape.backward(loss)
    assert (x.grad.list(), k.grad.list()) == ([23, 41], [36])


def test_arguments_are_pinned_when_they_are_launched():
    @wp.struct
    class State:
        values: Floats
        scale: wp.vec2

    @wp.kernel
    def scaled(state: State, weights: wp.array[Any], loss: Floats):
        loss[0] += state.values[0] * state.scale[0] * weights[0]

    x, y, weights, loss = variable(1), variable(1), np.float32([10]), variable(0)
    state = State(x, wp.vec2(2, 0))
    with wp.Tape() as tape:
        wp.launch(scaled, 1, [state, weights, loss])
        state.values, state.scale[0], weights[0] = y, 3, 100
        wp.launch(scaled, 1, [state, weights, loss])
    tape.backward(loss)
    assert (x.grad.list(), y.grad.list(), weights[0]) == ([20], [300], 100)
    assert tape.gradients[state].values is y.grad


def test_unrecorded_writes_leave_earlier_launches_right():
    x, k = variable(3), wp.full(1, 2.0)
    with wp.Tape() as tape:
        y = product(x, k)
        wp.launch(square_in_place, 1, [k], record_tape=False)
        y = product(y, k)
        k.numpy()[0] = 5
        y = product(y, k)
    tape.backward(y)
    assert (x.grad.list(), k.list(), len(tape.launches)) == ([40], [5], 3)


def saved_bytes(tape):
    """What the backward pass would put back."""
    steps = tape._recorder.to_reverse()
    return sum(step.earlier.memory.nbytes for step in steps if isinstance(step, Rewind))


def test_only_what_is_read_and_then_overwritten_is_saved():
    x, y, loss = variable(1, 2), variable(0, 0), variable(0)
    with wp.Tape() as tape:
        y.zero_()
        loss.zero_()
        product(x, x, out=y)
        wp.launch(total, 2, [y, loss])
        wp.launch(total, 2, [x, loss])
        assert saved_bytes(tape) == 0
        y.zero_()
    assert saved_bytes(tape) == 8
    tape.reset()
    assert (saved_bytes(tape), tape.launches) == (0, [])


def test_a_trajectory_in_one_array_saves_a_row_a_step():
    @wp.kernel
    def advance(x: wp.array2d[float], t: int):
        i = wp.tid()
        x[t + 1, i] = x[t, i] * x[0, i]

    x = wp.zeros((9, 2), requires_grad=True)
    x[0].assign([2, -1])
    with wp.Tape() as tape:
        for t in range(8):
            wp.launch(advance, 2, [x, t])
        loss = summed(x[8])
    tape.backward(loss)
    assert (x.grad[0].list(), x[8].list(), saved_bytes(tape)) == ([2304, 9], [512, -1], 64)


def test_slots_and_contested_stores_reach_the_right_thread():
    @wp.kernel
    def compact(x: Floats, count: wp.array[int], out: Floats, last: Floats):
        i = wp.tid()
        if x[i] > 0.0:
            out[wp.atomic_add(count, 0, 1)] = x[i] * x[i]
            last[0] = x[i]

    x, count, out, last = variable(2, -1, 2, -4), wp.zeros(1, int), variable(0, 0), variable(0)
    with wp.Tape() as tape:
        wp.launch(compact, 4, [x, count, out, last])
    tape.backward(last, {out: wp.array([10, 100], float)})
    assert (x.grad.list(), count.list()) == ([40, 0, 401, 0], [2])


def test_a_retained_gradient_is_kept_but_not_passed_on_twice():
    x, y = variable(3), variable(0, retain_grad=True)
    with wp.Tape() as tape:
        product(x, x, out=y)
        product(x, wp.full(1, 2.0), out=y)
        loss = product(y, y)
    tape.backward(loss)
    assert (x.grad.list(), y.grad.list()) == ([24], [12])


def test_a_recorded_function_runs_in_its_place_with_the_values_of_then():
    x, y = variable(3), variable(0)
    with wp.Tape() as tape:
        u = product(x, x)
        product(u, u, out=y, record_tape=False)
        tape.record_func(lambda: u.grad.assign(7 * u.numpy() * y.grad.numpy()), [u, y])
        u.zero_()
    tape.backward(y)
    assert x.grad.list() == [7 * 9 * 6]


@pytest.mark.parametrize("how", ["unrecorded", "command", "command alone"])
def test_a_launch_that_is_recorded_by_hand_counts_once(how):
    x, y = variable(3), variable(0)
    with wp.Tape() as tape:
        if how == "unrecorded":
            product(x, x, out=y, record_tape=False)
        else:
            wp.launch(multiply, 1, [x, x, y], record_cmd=True).launch()
        if how != "command alone":
            tape.record_launch(multiply, 1, 0, [x, x], [y], "cpu")
    tape.backward(y)
    assert (x.grad.list(), len(tape.launches)) == ([6], 1)


def test_an_adjoint_launch_takes_given_adjoints_before_gradients():
    a, b, out = variable(2), variable(5), wp.zeros(1)
    of_a, of_out = wp.zeros(1), wp.ones(1)
    product(a, b, out, adjoint=True, adj_inputs=[of_a, None], adj_outputs=[of_out])
    assert [x.list() for x in (of_a, a.grad, b.grad, of_out, out)] == [[5], [0], [2], [0], [0]]

    command = wp.launch(multiply, 1, [a, b, out], adjoint=True, record_cmd=True)
    command.set_param_by_name("out", wp.full(1, 3.0), adjoint=True)
    command.launch()
    assert (a.grad.list(), b.grad.list()) == ([15], [8])


def test_a_kernel_without_a_backward_pass_is_skipped_with_a_warning():
    @wp.kernel(enable_backward=False)
    def double(x: Floats, y: Floats):
        y[0] = 2.0 * x[0]

    x, y = variable(1), variable(0)
    with wp.Tape() as tape:
        wp.launch(double, 1, [x, y])
    with pytest.warns(UserWarning, match="`double` has enable_backward=False"):
        tape.backward(y)
    assert x.grad.list() == [0]


@wp.kernel
def neighbour_products(grid: wp.uint64, points: wp.array[wp.vec3], x: Floats, loss: Floats):
    i = wp.tid()
    for j in wp.hash_grid_query(grid, points[i], 0.5):
        if j != i:
            loss[0] += x[i] * x[j]


def test_a_hash_grid_is_rewound_whenever_it_is_built_again():
    first = wp.array([[0.5, 0.5, 0.5], [0.6, 0.5, 0.5], [4.5, 0.5, 0.5]], wp.vec3)
    second = wp.array([[0.5, 0.5, 0.5], [4.6, 0.5, 0.5], [4.5, 0.5, 0.5]], wp.vec3)
    grid, x, loss = wp.HashGrid(8, 8, 8), variable(1, 10, 100), variable(0)
    with wp.Tape() as tape:
        for points in first, second:
            grid.build(points, 1.0)
            wp.launch(neighbour_products, 3, [grid.id, points, x, loss])
    for _ in range(2):
        tape.zero()
        tape.backward(loss)
        assert x.grad.list() == [20, 202, 20]
    grid.build(first, 1.0)
    del grid
    tape.zero()
    tape.backward(loss)
    assert x.grad.list() == [20, 202, 20]


@pytest.mark.parametrize(
    ("apply", "expected"),
    [
        (lambda x, out: wp.utils.array_sum(x, out[:1], value_count=2), [1, 1, 0]),
        (lambda x, out: wp.utils.array_inner(x, x, out[1:2]), [20, 40, 60]),
        (lambda x, out: wp.utils.array_scan(x, out), [111, 110, 100]),
        (lambda x, out: wp.utils.array_scan(x, out, inclusive=False), [110, 100, 0]),
        (lambda x, out: wp.utils.array_cast(x, out, count=2), [1, 10, 0]),
        (lambda x, out: out.assign(wp.utils.array_sum(x.reshape((1, 3)), axis=0)), [1, 10, 100]),
    ],
)
def test_sums_scans_and_casts_are_differentiated(apply, expected):
    x, out = variable(1, 2, 3), variable(0, 0, 0)
    with wp.Tape() as tape:
        apply(x, out)
        x.fill_(-1)
    tape.backward(grads={out: wp.array([1, 10, 100], float)})
    assert x.grad.list() == expected


def test_a_sort_is_refused_only_if_the_result_depends_on_it():
    x, keys, order = variable(3, 1), wp.zeros(4), wp.array([0, 1, 0, 0], int)
    with wp.Tape() as tape:
        wp.copy(keys, x)
        wp.utils.radix_sort_pairs(keys, order, 2)
        loss = summed(x)
    tape.backward(loss)
    assert x.grad.list() == [1, 1]
    with tape:
        loss = summed(keys)
    with pytest.raises(NotImplementedError, match="`radix_sort_pairs` has no derivative"):
        tape.backward(loss)
    assert (x.grad.list(), loss.grad.list()) == ([1, 1], [0])


def test_a_failed_launch_is_not_differentiated():
    x = variable(3)
    with wp.Tape() as tape:
        loss = product(x, x)
        with pytest.raises(IndexError):
            wp.launch(square_in_place, 2, [x])
    tape.backward(loss)
    assert x.grad.list() == [6]


def test_each_thread_has_its_own_tape():
    def differentiate(x):
        with wp.Tape() as tape:
            y = product(x, x)
        tape.backward(y)

    x = variable(3)
    with wp.Tape() as outer:
        thread = threading.Thread(target=differentiate, args=[x])
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="already active"), wp.Tape():
            pass
    assert (x.grad.list(), outer.launches) == ([6], [])


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda tape: tape.backward(variable(1, 2)), RuntimeError, "`loss` must be a scalar"),
        (lambda tape: tape.backward(wp.zeros(1)), RuntimeError, "requires_grad=True"),
        (lambda tape: tape.backward(1.0), TypeError, "`loss`"),
        (lambda tape: tape.backward(grads={variable(1): wp.ones(2)}), ValueError, "`grads`"),
        (lambda tape: tape.backward(grads={variable(1): [1.0]}), TypeError, "`grads`"),
        (lambda tape: tape.record_func(print, [wp.zeros(1)]), RuntimeError, "`arrays`"),
        (lambda _: product(*[variable(1)] * 2, adjoint=True, adj_inputs=[None]), TypeError, "hold"),
    ],
)
def test_misuse_names_the_parameter(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(wp.Tape())


@wp.kernel
def blend(a: wp.array[wp.float64], b: wp.array[wp.float64], out: wp.array[wp.float64]):
    i = wp.tid()
    out[i] = wp.sin(a[i]) * b[i] + a[i]


@wp.kernel
def scatter(a: wp.array[wp.float64], b: wp.array[wp.float64], out: wp.array[wp.float64]):
    i = wp.tid()
    out[i // 2] += a[i] * b[2 - i]


def random_history(seed, x):
    """Launches, copies and fills on rows and columns of buffers, which are reused at will."""
    rng = np.random.default_rng(seed)
    buffers = [wp.ones((3, 3), wp.float64, requires_grad=grad) for grad in (True, False)]
    for buffer in buffers:
        buffer.assign(x)
    for _ in range(12):
        turned = [each.transpose() if rng.random() < 0.5 else each for each in buffers]
        rows = [each[k] for each in turned for k in range(3)]
        a, b, out = rng.integers(6, size=3)
        kind = rng.integers(8)
        if kind == 0:
            rows[out][1:].fill_(0.5)
        elif kind == 1:
            wp.copy(rows[out], buffers[a % 2], src_offset=b, count=2)
        elif kind < 4 and out not in (a, b):
            wp.launch(scatter, 3, [rows[a], rows[b], rows[out]])
        else:
            wp.launch(blend, 3, [rows[a], rows[b], rows[out]])
    return buffers[0] + buffers[1]


@pytest.mark.parametrize("seed", range(8))
def test_random_histories_agree_with_finite_differences(seed):
    start, direction, weights = np.random.default_rng(seed).normal(size=(3, 3, 3))
    x = wp.array(start, requires_grad=True)
    with wp.Tape() as tape:
        result = random_history(seed, x)
    tape.backward(grads={result: weights})
    high, low = [random_history(seed, start + h * direction).numpy() for h in (1e-6, -1e-6)]
    expected = np.sum(weights * (high - low)) / 2e-6
    assert np.sum(x.grad.numpy() * direction) == pytest.approx(expected, rel=1e-6, abs=1e-7)
