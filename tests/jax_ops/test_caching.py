"""What is compiled once stays compiled, in one process and across processes."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import treadle as wp
from support.jax_kernels import Floats, count_compilations, numbers, scale


def make_kernel(offset):
    @wp.kernel
    def shift(x: Floats, out: Floats):
        i = wp.tid()
        out[i] = x[i] + offset

    return shift


def test_eager_calls_with_new_values_and_new_wrappers_do_not_recompile():
    x = jnp.array(numbers(37))
    compilations = count_compilations()
    wp.jax_kernel(scale)(x, 1.0)
    assert compilations() == 1
    for factor, dims in enumerate([None, 37, [37], (37,)]):
        wp.jax_kernel(scale, vmap_method="sequential", launch_dims=dims)(x, factor)
    assert compilations() == 1


def test_equal_wrappers_share_a_jitted_program():
    x = jnp.array(numbers(41))
    compilations = count_compilations()
    for dims in 41, [41], (41,):
        jax.jit(wp.jax_kernel(scale, output_dims={"out": dims}))(x, 2.0)
    assert compilations() == 1


def test_kernels_share_code_by_content_and_not_by_name():
    x = jnp.zeros(43)
    compilations = count_compilations()
    results = [wp.jax_kernel(make_kernel(offset))(x)[0] for offset in (1.0, 2.0, 1.0)]
    assert compilations() == 2
    assert [result.tolist()[0] for result in results] == [1, 2, 1]


def test_an_eager_call_obeys_a_change_of_settings(monkeypatch):
    function, x = wp.jax_kernel(scale), jnp.ones(47)
    before = jax.jit(wp.jax_kernel(scale)).lower(x, 2.0).as_text()
    function(x, 2.0)
    monkeypatch.setattr(wp.config, "lanes", 2 if wp.config.lanes == 1 else 1)
    compilations = count_compilations()
    assert function(x, 2.0)[0].tolist() == [2] * 47
    assert compilations() == 1
    assert jax.jit(wp.jax_kernel(scale)).lower(x, 2.0).as_text() != before


SCRIPT = """
import sys
import jax, numpy as np
import treadle as wp

jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

@wp.kernel
def a(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    out[wp.tid()] = x[wp.tid()] + 1.0

@wp.kernel
def b(x: wp.array(dtype=float), out: wp.array(dtype=float)):
    out[wp.tid()] = x[wp.tid()] * FACTOR

for name in sys.argv[2]:
    events.clear()
    (out,) = jax.jit(wp.jax_kernel(globals()[name]))(np.float32([5]))
    print(name, out.item(), "hit" if "/jax/compilation_cache/cache_hits" in events else "miss")
"""


def test_the_persistent_cache_knows_kernels_by_content(tmp_path):
    def run(names, factor, hash_seed):
        script = tmp_path / "script.py"
        script.write_text(SCRIPT.replace("FACTOR", factor))
        result = subprocess.run(
            [sys.executable, script, tmp_path / "cache", names],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            pytest.fail(result.stderr)
        return result.stdout.splitlines()

    assert run("ab", "2.0", hash_seed="1") == ["a 6.0 miss", "b 10.0 miss"]
    assert run("b", "2.0", hash_seed="2") == ["b 10.0 hit"]
    assert run("b", "3.0", hash_seed="1") == ["b 15.0 miss"]
