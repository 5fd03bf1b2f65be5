"""Jacobians have known values and leave arrays alone, and the checks catch a wrong rule."""

import matplotlib
import numpy as np
import pytest

import treadle as wp
from treadle.autograd import gradcheck, gradcheck_tape, jacobian, jacobian_fd, jacobian_plot


@wp.kernel
def stretch(v: wp.array[wp.vec2], s: float, out: wp.array[wp.vec2], total: wp.array[float]):
    i = wp.tid()
    out[i] = v[i] * v[i][0] * s
    total[0] += v[i][1]


@wp.func
def doubled(x: float):
    return 2.0 * x


@wp.func_grad(doubled)
def _(x: float, seed: float):
    wp.adjoint[x] += 3.0 * seed


@wp.kernel
def wrong(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = doubled(x[wp.tid()])


@wp.kernel
def square(x: wp.array[float]):
    x[wp.tid()] = x[wp.tid()] * x[wp.tid()]


def tracked(values, dtype=float):
    return wp.array(values, dtype, requires_grad=True)


def arguments():
    inputs = [tracked([[1, 2], [3, 4]], wp.vec2), 2.0]
    return stretch, 2, inputs, [tracked(np.zeros((2, 2)), wp.vec2), tracked([1.0])]


EXPECTED = [[4, 0, 0, 0], [4, 2, 0, 0], [0, 0, 12, 0], [0, 0, 8, 6]]


@pytest.mark.parametrize("compute", [jacobian, jacobian_fd])
def test_a_kernels_jacobians_leave_its_arrays_and_gradients_alone(compute):
    _, _, (v, _), (out, total) = given = arguments()
    v.grad.fill_(5.0)
    with wp.Tape() as outer:
        found = compute(*given)
    assert list(found) == [(0, 0), (0, 1)] and not outer.launches
    assert (found[0, 0].dtype, found[0, 0].shape) == (wp.vec2, (4, 2))
    np.testing.assert_allclose(found[0, 0].numpy().reshape(4, 4), EXPECTED, atol=2e-2)
    np.testing.assert_allclose(found[0, 1].numpy().ravel(), [0, 1, 0, 1], atol=2e-2)
    assert v.numpy().tolist() == [[1, 2], [3, 4]] and (v.grad.numpy() == 5).all()
    assert total.list() == [1] and not out.numpy().any() and not out.grad.numpy().any()


def test_masks_and_limits_choose_the_entries():
    (rows,) = jacobian(*arguments(), [("v", "out")], max_outputs_per_var=1).values()
    (columns,) = jacobian_fd(*arguments(), [(0, 0)], max_inputs_per_var=3).values()
    assert np.isnan(rows.numpy()).reshape(4, 4).all(axis=1).tolist() == [False, True, True, True]
    assert np.isnan(columns.numpy()).reshape(4, 4).any(axis=0).tolist() == [False] * 3 + [True]
    assert gradcheck(*arguments(), eps=1e-2, max_inputs_per_var=3, max_outputs_per_var=1)


@pytest.mark.parametrize("compute", [jacobian, jacobian_fd])
def test_a_python_function_may_overwrite_its_input(compute):
    def fourth_power(x):
        wp.launch(square, 2, [x])
        wp.launch(square, 2, [x])
        return x

    x = tracked([0.5, 1.0])
    found = compute(fourth_power, inputs=[x], input_output_mask=[("x", "output_0")])
    np.testing.assert_allclose(found[0, 0].numpy(), np.diag([0.5, 4]), atol=1e-2)
    assert x.list() == [0.5, 1]
    compute(fourth_power, inputs=[x], restore_inputs=False)
    assert x.list()[0] < 0.5


def test_a_step_that_rounding_would_lose_is_lengthened():
    assert jacobian_fd(wrong, 1, [tracked([1e6])], [tracked([0.0])])[0, 0].numpy() == 2


def test_a_wrong_rule_or_a_nan_fails_the_check(capsys):
    given = wrong, 1, [tracked([1.0])], [tracked([0.0])]
    assert not gradcheck(*given, raise_exception=False)
    assert "FAIL" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"`y` by `x`, at \(0, 0\), they are 2 and 3"):
        gradcheck(*given, show_summary=False)
    assert not gradcheck(lambda x: x * x, inputs=[tracked([np.nan])], raise_exception=False)


def test_a_tapes_launches_are_checked_one_by_one():
    x, y = tracked([1.5]), tracked([0.0])
    with wp.Tape() as tape:
        wp.launch(wrong, 1, [x, y])
        wp.launch(square, 1, [x])
        wp.launch(*arguments())

    def passes(**options):
        return gradcheck_tape(tape, eps=1e-2, raise_exception=False, **options)

    assert not passes() and not passes(reverse_launches=True, skip_to_launch_index=2)
    assert passes(skip_to_launch_index=1) and passes(blacklist_kernels=["wrong"])
    assert passes(whitelist_kernels=["stretch"])
    assert passes(input_output_masks={"wrong": [("y", "y")]})
    assert (x.list(), y.list()) == ([2.25], [3])


def test_a_kernel_without_a_backward_pass_has_only_differences():
    disabled = wp.kernel(wrong.func, enable_backward=False)
    given = disabled, 1, [tracked([1.0])], [tracked([0.0])]
    with pytest.raises(ValueError, match="backward pass enabled"):
        jacobian(*given)
    assert jacobian_fd(*given)[0, 0].numpy() == 2
    with wp.Tape() as tape:
        wp.launch(*given)
    assert gradcheck_tape(tape)


def test_a_plot_shows_each_block():
    matplotlib.use("agg")
    kernel, _, inputs, _ = given = arguments()
    figure = jacobian_plot(jacobian(*given), kernel, inputs, show_plot=False)
    first, second, _ = figure.axes
    assert (first.get_xlabel(), first.get_ylabel(), second.get_ylabel()) == ("v", "out", "total")
    assert first.images[0].get_array().tolist() == EXPECTED
    matplotlib.pyplot.close(figure)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: jacobian(*arguments()[:3]), ValueError, "`outputs`"),
        (lambda: jacobian(*arguments(), [("v", "totl")]), ValueError, "total"),
        (lambda: jacobian(*arguments(), [(0, 2)]), ValueError, "no output"),
        (lambda: jacobian_fd(*arguments(), eps=0), ValueError, "`eps`"),
        (lambda: jacobian(lambda: None), TypeError, "must return an array"),
        (lambda: gradcheck(stretch), ValueError, "`inputs`"),
        (lambda: jacobian_plot({}, stretch), ValueError, "inputs"),
    ],
)
def test_bad_input_is_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
