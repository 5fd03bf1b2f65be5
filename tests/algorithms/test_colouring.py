"""Graph colouring gives valid colours, in a fixed order, and balancing never makes them worse."""

import itertools

import numpy as np
import pytest

import treadle as wp
from treadle.utils import (
    GraphColoringAlgorithm,
    graph_coloring_assign,
    graph_coloring_balance,
    graph_coloring_get_groups,
)


def integers(values):
    return wp.array(np.array(values, np.int32), int)


def as_edges(pairs):
    return integers(np.reshape(pairs, (-1, 2)))


def coloured(pairs, count, algorithm=GraphColoringAlgorithm.MCS):
    colours = wp.empty(count, int)
    return graph_coloring_assign(as_edges(pairs), colours, algorithm), colours


def is_valid(pairs, colours):
    return all(a == b or colours[a] != colours[b] for a, b in pairs)


def random_graphs():
    rng = np.random.default_rng(0)
    for count in rng.integers(2, 80, 60).tolist():
        yield count, rng.integers(0, count, (rng.integers(4 * count), 2)).tolist()


@pytest.mark.parametrize("algorithm", GraphColoringAlgorithm)
def test_colours_are_valid_and_groups_list_them(algorithm):
    for count, pairs in random_graphs():
        used, colours = coloured(pairs, count, algorithm)
        assert is_valid(pairs, colours.list()) and set(colours.list()) == set(range(used))
        expected = [np.flatnonzero(colours.numpy() == k).tolist() for k in range(used)]
        assert [group.list() for group in graph_coloring_get_groups(colours, used)] == expected
        groups = graph_coloring_get_groups(colours, used + 1, return_wp_array=False)
        assert [group.tolist() for group in groups] == [*expected, []]


def test_cardinality_search_is_optimal_for_intervals():
    rng = np.random.default_rng(1)
    for _ in range(20):
        spans = np.sort(rng.random((30, 2)), axis=1)
        pairs = [
            (i, j)
            for i, j in itertools.combinations(range(30), 2)
            if spans[i, 0] <= spans[j, 1] and spans[j, 0] <= spans[i, 1]
        ]
        deepest = max(((spans[:, 0] <= x) & (x <= spans[:, 1])).sum() for x in spans[:, 0])
        assert coloured(pairs, 30)[0] == deepest


def test_ties_go_in_a_fixed_order():
    pairs = [[5, 4], [4, 2], [6, 0], [5, 3], [2, 3], [5, 6], [1, 2], [5, 2], [2, 6]]
    assert coloured(pairs, 7)[1].list() == [0, 0, 2, 1, 1, 0, 1]
    assert coloured(pairs, 7, GraphColoringAlgorithm.GREEDY)[1].list() == [0, 1, 0, 2, 2, 1, 2]
    used, colours = coloured([[6, 7]], 12)
    assert graph_coloring_balance(as_edges([[6, 7]]), colours, used, 1.1) == 1.4
    assert colours.list() == [1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1]


@pytest.mark.filterwarnings("ignore:graph colouring reached")
def test_balancing_keeps_colours_valid_and_reports_their_ratio():
    improved = 0
    for count, pairs in random_graphs():
        used, colours = coloured(pairs, count)
        before = np.bincount(colours.numpy())
        ratio = graph_coloring_balance(as_edges(pairs), colours, used, 1.1)
        after = np.bincount(colours.numpy(), minlength=used)
        assert is_valid(pairs, colours.list())
        assert ratio == after.max() / after.min() <= before.max() / before.min()
        improved += ratio < before.max() / before.min()
    assert improved > 30


def test_many_nodes_that_cannot_move_are_not_searched_again_and_again():
    # The leaves of a star come first in their group, and then as many loose nodes.
    leaves = 20_000
    pairs = [[leaf, 2 * leaves] for leaf in range(leaves)]
    colours = integers([0] * 2 * leaves + [1])
    assert graph_coloring_balance(as_edges(pairs), colours, 2, 1.01) <= 1.01


def test_the_limit_on_moves_gives_a_warning():
    colours = integers([0] * 8 + [1])
    with pytest.warns(UserWarning, match="1-iteration limit"):
        assert graph_coloring_balance(as_edges([]), colours, 2, 1.0, max_iterations=1) == 3.5


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: coloured([[0, 3]], 3), RuntimeError, r"edge 0 has endpoints \(0, 3\)"),
        (lambda: coloured([[0, -1]], 3), RuntimeError, "endpoints"),
        (lambda: coloured([], 0), RuntimeError, "empty graph"),
        (lambda: coloured([], 1, 7), RuntimeError, "`algorithm`"),
        (lambda: graph_coloring_assign(integers([0, 1]), integers([0])), RuntimeError, "2-dim"),
        (lambda: graph_coloring_assign(as_edges([]), wp.zeros(2)), RuntimeError, "int32"),
        (lambda: graph_coloring_assign([[0, 1]], integers([0, 0])), TypeError, "`edges`"),
        (lambda: graph_coloring_get_groups(integers([0, 2]), 2), RuntimeError, "node 1 has"),
        (lambda: graph_coloring_balance(as_edges([]), integers([-1]), 1, 1), RuntimeError, "node"),
        (
            lambda: graph_coloring_balance(as_edges([]), integers([0]), 1, 1, max_iterations=-1),
            ValueError,
            "non-negative",
        ),
    ],
)
def test_bad_input_is_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
