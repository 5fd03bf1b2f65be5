"""Indices as affine forms, and a kernel as a nest."""

import pytest

from support.oracle import load
from treadle._analysis.access.forms import form_of, unchecked
from treadle._analysis.access.nest import Nest
from treadle._ir import ops
from treadle._pipeline.stages import optimised


def index_in(folder, text, loop="range(n)"):
    source = f"""
        @wp.kernel
        def kernel(n: int, picks: wp.array[int], out: wp.array[int]):
            i, j = wp.tid()
            for k in {loop}:
                out[{text}] = 1
    """
    nest = Nest(optimised(load(folder, source).kernel._program()), 2)
    (store,) = (instr for instr in nest.around if instr.op is ops.STORE)
    counter = nest.loops_around(store)[0].regions[0].params[0]
    names = {0: "i", 1: "j", counter: "k", nest.kernel.body.params[0]: "n"}
    return nest, unchecked(ops.place_of(store).indices[0]), names


@pytest.mark.parametrize(
    ("text", "terms", "constant"),
    [
        ("3 * (i + 1) - k + (j << 2)", {"i": 3, "k": -1, "j": 4}, 3),
        ("(i + n - 1) - n", {"i": 1}, -1),
        ("-(picks[i] - j) + picks[i]", {"j": 1}, 0),
        ("(i * 65536) * 65536 + j + 2147483647 + 1", {"j": 1}, -(2**31)),
    ],
)
def test_a_form_collects_terms_and_wraps_as_its_type_does(tmp_path, text, terms, constant):
    _, index, names = index_in(tmp_path, text)
    form = form_of(index)
    assert ({names[atom]: k for atom, k in form.terms.items()}, form.constant) == (terms, constant)


@pytest.mark.parametrize(
    ("text", "loop", "variables", "is_rising"),
    [
        ("i + k + 2", "range(n)", "ik", True),
        ("wp.min(j + 1, n)", "range(n)", "j", False),
        ("i - 1", "range(n)", "i", False),
        ("n // 2", "range(n)", "", False),
        ("picks[i]", "range(n)", None, False),
        ("k", "range(i)", None, False),
    ],
)
def test_what_an_index_depends_on(tmp_path, text, loop, variables, is_rising):
    nest, index, names = index_in(tmp_path, text, loop)
    found = nest.variables(index)
    assert (found if found is None else "".join(sorted(names[x] for x in found))) == variables
    assert nest.is_rising(index) == is_rising
