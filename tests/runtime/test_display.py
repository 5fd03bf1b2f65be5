"""What a notebook shows of arrays, fields and `explain()`."""

import html
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from treadle import fields

X, Y = fields.Dimension("X"), fields.Dimension("Y")


def table_of(value):
    rows = re.findall("<tr>(.*?)</tr>", value._repr_html_())
    return [list(map(html.unescape, re.findall("<t[hd]>(.*?)</t[hd]>", row))) for row in rows]


@wp.struct
class Body:
    position: wp.vec2
    age: int


def test_small_arrays_are_whole():
    assert table_of(wp.array([[1, 2], [3, 4]], dtype=int)) == [
        ["", "0", "1"],
        ["0", "1", "2"],
        ["1", "3", "4"],
    ]
    assert table_of(wp.full(1, 0.1, wp.vec2)) == [["0", "[0.1, 0.1]"]]
    assert table_of(wp.full(1, 0.5, wp.bfloat16)) == [["0", "0.5"]]
    assert table_of(wp.array([Body(age=3)], Body)) == [["0", "(position=[0.0, 0.0], age=3)"]]
    assert table_of(wp.array([5, 6], dtype=int)[wp.array([1], dtype=int)]) == [["0", "6"]]


@pytest.mark.parametrize("shape", [(1000,), (100, 200), (20, 30, 40), (12, 3, 14, 15)])
def test_large_arrays_show_their_corners_under_the_right_labels(shape):
    numbers = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    rows = table_of(wp.array(numbers))
    columns = rows.pop(0)[1:] if len(shape) > 1 else [""]
    cells = {
        tuple(map(int, re.findall(r"\d+", f"{label} {column}"))): int(cell)
        for label, *row in rows
        for column, cell in zip(columns, row, strict=True)
        if cell not in "⋮…"
    }
    assert all(numbers[index] == value for index, value in cells.items())
    assert {0, numbers.size - 1} <= set(cells.values()) and len(cells) <= 200


def test_arrays_without_values_show_only_what_they_are():
    for empty in wp.zeros(0), wp.zeros((3, 0)), wp.array(dtype=float), wp.indexedarray(dtype=int):
        assert empty._repr_html_() == f"<code>{empty!r}</code>"
    with wp.ScopedCapture():
        assert table_of(wp.zeros(2)) == []


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="needs JAX 0.8 or later")
@pytest.mark.filterwarnings("error")
def test_showing_traced_and_hollow_arrays_does_not_disturb_a_trace():
    kept = []

    def step(x: wp.array[float], out: wp.array[float]):
        kept.extend([wp.zeros(2), x, out, x[:1]])
        assert kept and not any(map(table_of, kept))
        wp.copy(out, x)

    assert jax.grad(lambda x: wp.jax_callable(step)(x)[0].sum())(jnp.ones(2)).tolist() == [1, 1]
    assert kept and not any(map(table_of, kept))


@pytest.mark.parametrize("library", [np, jnp])
def test_a_field_is_labelled_with_its_coordinates(library):
    field = fields.as_field({X: (-1, 1), Y: (5, 6)}, library.array([[1], [2]]))
    assert table_of(field) == [["", "Y=5"], ["X=-1", "1"], ["X=0", "2"]]
    assert table_of(field[X(0), Y(5)]) == [["", "2"]]
    traced = []
    jax.jit(lambda each: traced.append(table_of(each)))(field)
    assert traced == [[]]


def test_a_missing_neighbour_is_shown_as_missing():
    side = fields.Dimension("side", fields.DimensionKind.LOCAL)
    table = fields.as_connectivity([X, side], Y, np.array([[1, -1]] * 20), skip_value=-1)
    assert table_of(fields.as_field([Y], np.array([3, 4]))(table))[-1] == ["X=19", "4", "--"]


def test_names_stay_text():
    name = "<script>&"
    field = fields.as_field([fields.Dimension(name)], np.zeros(1))
    odd = wp.struct(type(name, (), {"__annotations__": {name: int}}))
    for value in field, wp.zeros(1, odd):
        assert "<script>" not in value._repr_html_() and name in "".join(table_of(value)[0])


def test_an_explanation_is_a_string_that_shows_as_it_prints():
    @wp.kernel
    def clear(out: wp.array[float]):
        out[wp.tid()] = 0.0

    double = fields.field_operator(lambda x: 2.0 * x)
    double(fields.as_field([X], np.ones(2)))
    for text in clear.explain(), double.explain():
        assert isinstance(text, str) and "\n" in text and repr(text) == text
