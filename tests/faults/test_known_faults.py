"""The smallest inputs on which kernel compilers are known to go wrong, with the right answers.

Others of the kind stand with their topics:

- Atomics and fusion: determinism/test_known_pitfalls.py.
- Gradients: jax_ops/test_derivatives_of_control_flow.py, and runtime/test_tape.py for a tape.
- Batch members, dirty outputs and JAX's cache: test_vmap, test_results and test_caching in jax_ops.
- Missing neighbours: fields/test_neighbours.py.
- Processes that share a cache: pipeline/test_cache.py. Threads and fork: runtime/test_launch.py.
"""

import pytest

import treadle as wp
from support.oracle import floats, ints, load, run, settings
from treadle._llvm import jit


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Grows by one each time that LLVM is run. The cache starts empty."""
    runs, real = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *args: runs.append(1) or real(*args))
    with settings(cache_dir=tmp_path / "cache"):
        yield runs


def test_a_counter_is_an_ordinary_variable_after_its_loop_is_unrolled():
    @wp.kernel
    def halve(y: wp.array[int]):
        for k in range(3):
            y[1] += k
        k = 20
        while k > 2:
            k //= 2
            y[0] += k

    assert run(halve, 1, ints(0, 0)).tolist() == [17, 3]


FACTORY = """
    j = 1

    def make(coef):
        @wp.kernel
        def fill(out: wp.array[float]):
            for j in range(2):
                out[j] = wp.static(coef[j])

        return fill
"""


def test_a_factorys_kernels_keep_their_own_values_from_a_warm_cache_too(tmp_path, compiles):
    # Each `load` is another file, so only the disk can supply the second round's code.
    for _ in "cold", "warm":
        make = load(tmp_path, FACTORY).make
        lists = [1.5, 2.5], [5.5, 7.5]
        for kernel, values in zip([make(each) for each in lists], lists, strict=True):
            wp.launch(kernel, 1, [out := floats(0, 0)])
            assert out.tolist() == values
        assert len(compiles) == 2


def test_a_half_built_kernel_never_runs():
    @wp.kernel
    def broken(out: wp.array[int]):
        out[0] = 1
        out[1] = undefined  # noqa: F821

    out, messages = ints(0, 0), []
    for _ in range(2):
        with pytest.raises(wp.CompileError, match="`undefined` is not defined") as failure:
            wp.launch(broken, 1, [out])
        messages.append(str(failure.value))
    assert messages[0] == messages[1] and out.tolist() == [0, 0]


def forty_kernels(helper_gives):
    values = ["helper()", *[f"{k}.0" for k in range(1, 40)]]
    return f"@wp.func\ndef helper():\n    return {helper_gives}\n" + "".join(
        f"@wp.kernel\ndef k{k}(x: wp.array[float]):\n    x[0] *= {value}\n"
        for k, value in enumerate(values)
    )


def test_only_the_launched_kernel_is_compiled_and_after_an_edit_only_its_caller(tmp_path, compiles):
    def launch(kernel):
        x = wp.ones(1, requires_grad=True)
        wp.launch(kernel, 1, [x])
        return x.list()[0], len(compiles)

    before, after = (load(tmp_path, forty_kernels(value)) for value in (0.5, 0.25))
    assert launch(before.k7) == (7, 1)
    assert launch(before.k0) == (0.5, 2)
    assert launch(after.k7) == (7, 2)
    assert launch(after.k0) == (0.25, 3)
