import numpy as np
import pytest
from scipy import stats

import treadle as wp
from support.builtin_cases.randomness import pcg, uniforms
from support.oracle import floats, run, run_all

STATES = np.random.default_rng(0).integers(2**32, size=19, dtype=np.uint32)


def state_before(word):
    """The state whose next draw is `word`: each step of the hash can be undone."""
    c = word ^ (word >> 22)
    b = mixed = c * pow(277803737, -1, 2**32) % 2**32
    for _ in range(8):
        b = mixed ^ (b >> ((mixed >> 28) + 4))
    return (b - 2891336453) * pow(747796405, -1, 2**32) % 2**32


def test_draws_advance_the_state_in_branches_and_loops():
    @wp.kernel
    def kernel(states: wp.array[wp.uint32], total: wp.array[float]):
        i = wp.tid()
        state = states[i]
        for _ in range(i % 4):
            total[i] = wp.randf(state)
        if i % 2 == 1:
            wp.sample_unit_sphere(state)
        states[i] = state

    after, last = run_all(kernel, len(STATES), STATES, np.zeros(len(STATES), np.float32))
    for i, state in enumerate(STATES):
        assert last[i] == [0, *uniforms(state, i % 4)][-1]
        for _ in range(i % 4 + 3 * (i % 2)):
            state = pcg(state)
        assert after[i] == state


def test_a_draw_from_python_leaves_the_state_alone():
    state = wp.rand_init(3)
    assert wp.randf(state) == wp.randf(state) == uniforms(pcg(3), 1)[0]
    assert state == wp.uint32(pcg(3))


def test_the_extreme_draws_stay_in_range():
    lowest, highest = wp.uint32(state_before(0)), wp.uint32(state_before(2**32 - 1))
    assert (wp.randf(lowest), wp.randf(highest)) == (0, 1 - 2**-24)
    assert abs(wp.randn(lowest)) < 6


def test_sample_cdf_picks_the_first_total_that_is_reached():
    @wp.kernel
    def kernel(states: wp.array[wp.uint32], cdf: wp.array[float], picks: wp.array[int]):
        state = states[wp.tid()]
        picks[wp.tid()] = wp.sample_cdf(state, cdf)

    cdf = floats(0.1, 0.1, 0.5, 0.7, 1)
    picks = run(kernel, len(STATES), STATES, cdf, np.zeros(len(STATES), np.int32))
    assert list(picks) == [np.searchsorted(cdf, uniforms(state, 1)[0]) for state in STATES]


@wp.kernel
def count_events(means: wp.array[float], counts: wp.array[wp.uint32], states: wp.array[wp.uint32]):
    i = wp.tid()
    state = wp.rand_init(11, i)
    counts[i] = wp.poisson(state, means[i])
    states[i] = state


@pytest.mark.parametrize("mean", [0.01, 2.5, 9.9, 10, 47.5, 1e4, 1e9])
def test_poisson_has_its_distribution(mean):
    counts, states = np.zeros((2, 100_000), np.uint32)
    wp.launch(count_events, len(counts), [np.full(len(counts), mean, "f"), counts, states])
    law = stats.poisson(mean)
    edges = np.unique(law.ppf([0.001, *np.linspace(0.05, 0.95, 19), 0.999]))
    seen = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    assert stats.chisquare(seen, np.diff([0, *law.cdf(edges), 1]) * len(counts)).pvalue > 1e-3


def test_poisson_mixes_small_and_large_means_and_draws_nothing_for_zero():
    means = floats(*[0, 3, 12, 500] * 5)
    _, counts, states = run_all(count_events, 20, means, *np.zeros((2, 20), np.uint32))
    assert not counts[::4].any()
    assert [states[i] == pcg(11 + pcg(i)) for i in range(20)] == list(means == 0)


@pytest.mark.parametrize("mean", [-1, np.nan, np.inf])
def test_poisson_refuses_an_impossible_mean(mean):
    with pytest.raises(AssertionError, match="`lam`"):
        wp.launch(count_events, 1, [floats(mean), *np.zeros((2, 1), np.uint32)])


@pytest.mark.parametrize("name", ["randi", "randu"])
def test_an_empty_range_is_an_error(name):
    with pytest.raises(AssertionError, match="`high` to be greater than `low`"):
        getattr(wp, name)(wp.rand_init(0), 4, 4)
