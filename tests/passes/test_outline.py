"""What keeps compile time in step with the source: bounded functions, and bounded work."""

import numpy as np
import pytest

import treadle as wp
from support.oracle import load, run_all
from treadle._analysis.liveness import is_too_crowded_to_optimise
from treadle._frontend.lowering import room_to_recurse
from treadle._ir.builder import Builder
from treadle._passes import outline
from treadle._pipeline import stages
from treadle._pipeline.derivatives import Setting, forward, reverse

HEADER = """
@wp.kernel
def kernel(choice: wp.array[int], x: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    s, v = choice[i], x[i]
"""
ARMS = {
    "elif": "    elif s == {k}:\n        out[i] = v * {k}.5 + x[wp.tid() % 3]\n",
    "return": "    if s == {k}:\n        out[i] = v * {k}.5\n        return\n",
    "sum": "    elif s == {k}:\n        out[{k} % 5] += v\n        out[s % 7] += x[{k} % 3]\n",
    "loop": "    for j in range(s - {k}):\n        out[i] += x[j % 3]\n",
}


def chain(folder, kind, arms):
    body = "".join(ARMS[kind].format(k=k) for k in range(arms))
    return load(folder, f"{HEADER}    if s < 0:\n        pass\n{body}").kernel


@pytest.mark.parametrize("kind", ["elif", "return", "sum"])
def test_a_longer_chain_makes_more_functions_and_none_larger(tmp_path, kind):
    def largest(arms):
        with room_to_recurse():
            kernel = stages.optimised(chain(tmp_path, kind, arms)._program())
            smaller = outline.outlined(kernel, outline.FOR_CPU, set(kernel.body.walk())).kernel
        return max(function.size for function in smaller.reachable())

    assert largest(400) <= 2 * largest(130) < 600


@pytest.mark.parametrize("kind", ARMS)
def test_stretches_within_stretches_mean_the_same(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(stages, "FOR_CPU", outline.Thresholds(0, 1, 30))
    monkeypatch.setattr(outline, "_WORK_PER_VALUE", 0)
    choice, x = np.arange(21, dtype="i4") % 8 - 1, np.linspace(1, 2, 21, dtype="f4")
    *_, out = run_all(chain(tmp_path, kind, 6), 21, choice, x, np.zeros(21, "f4"), lanes=(1, 4))
    assert out.any()


@pytest.mark.parametrize("kind", ["elif", "return"])
def test_reverse_mode_of_a_chain_does_linear_work(tmp_path, monkeypatch, kind):
    def instructions_built(arms):
        tangent = forward(chain(tmp_path, kind, arms)._program(), frozenset([1]), Setting((True,)))
        with monkeypatch.context() as patch:
            built, append = [], Builder._append
            patch.setattr(Builder, "_append", lambda *args: built.append(1) or append(*args))
            reverse(tangent.program, frozenset([3, 4]), frozenset([3]), tangent.setting)
        return len(built)

    assert instructions_built(100) <= 12 * instructions_built(10)


def test_a_run_time_index_into_the_longest_vector():
    Long = wp.types.vector(4096, float)

    @wp.kernel
    def kernel(places: wp.array[int], x: wp.array[Long], out: wp.array[float]):
        i = wp.tid()
        w = x[0]
        w[places[i]] = -1.0
        out[i] = w[places[0]]

    assert is_too_crowded_to_optimise(kernel._program().function)
    out = wp.zeros(2)
    wp.launch(kernel, 2, [np.int32([4000, 7]), np.arange(4096, dtype="f4")[None], out])
    assert out.list() == [-1, 4000]
