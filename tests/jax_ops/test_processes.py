"""What needs a process of its own: imports, and several host devices."""

import os
import subprocess
import sys

PRELUDE = """
import sys
import treadle as wp

@wp.kernel
def add(a: wp.array(dtype=float), b: wp.array(dtype=float), out: wp.array(dtype=float)):
    i = wp.tid()
    out[i] = a[i] + b[i]
"""

IMPORTS = """
import treadle.jax_experimental as experimental
import treadle.jax_experimental.ffi as ffi

assert wp.jax_kernel is experimental.jax_kernel is ffi.jax_kernel
assert wp.JaxModulePreloadMode is experimental.JaxModulePreloadMode is ffi.JaxModulePreloadMode
assert "jax" not in sys.modules

function = wp.jax_kernel(add, module_preload_mode=wp.JaxModulePreloadMode.ALL_DEVICES)

import jax

# This is an error once the backend has started.
jax.config.update("jax_num_cpu_devices", 3)
print(jax.device_count(), function(jax.numpy.ones(1), jax.numpy.ones(1))[0].item())
"""

WITHOUT_JAX = """
sys.modules["jax"] = None
try:
    wp.jax_kernel(add)
except ImportError as error:
    print(error)
"""

DEVICES = """
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((2, 2), ("x", "y"), axis_types=(AxisType.Auto,) * 2)
plus = lambda a, b: wp.jax_kernel(add)(a, b)[0]
into = lambda a, b, out: wp.jax_kernel(add, in_out_argnames=["out"])(a, b, out)[0]
a, b = np.arange(8, dtype=np.float32), np.float32([10, 20, 30, 40])
weights = a * a

def mapped(function, out=P("x"), **options):
    return jax.shard_map(function, mesh=mesh, in_specs=(P(), P("x")), out_specs=out, **options)

def in_a_loop(b, a):
    return jax.lax.fori_loop(0, 1, lambda _, a: plus(b, a), a)

def in_a_batch(b, a):
    return jax.vmap(into, (None, 0, None))(b, a[None], jnp.zeros(4))[0]

for function in plus, in_a_loop, in_a_batch:
    for check_vma in True, False:
        assert (jax.jit(mapped(function, check_vma=check_vma))(b, a) == a + np.tile(b, 2)).all()
        loss = lambda b, a: (mapped(function, check_vma=check_vma)(b, a) * weights).sum()
        db, da = jax.jit(jax.grad(loss, (0, 1)))(b, a)
        assert (da == weights).all() and (db == weights[:4] + weights[4:]).all()
assert (mapped(plus)(b, a) == a + np.tile(b, 2)).all()

try:
    jax.jit(mapped(plus, out=P()))(b, a)
except ValueError as error:
    assert "replicat" in str(error)
else:
    raise AssertionError("a result that varies passed for a replicated one")

for kind in AxisType.Auto, AxisType.Explicit:
    line = jax.make_mesh((4,), ("x",), axis_types=(kind,))
    with jax.set_mesh(line):
        flat = jax.device_put(a, NamedSharding(line, P("x")))
        rows = jax.device_put(a.reshape(4, 2), NamedSharding(line, P("x")))
        for run in jax.jit, lambda function: function:
            for function, x in (plus, flat), (jax.vmap(plus), rows):
                assert (np.ravel(np.asarray(run(function)(x, x))) == 2 * a).all()
            for function, x in (into, flat), (jax.vmap(into), rows):
                assert (np.ravel(np.asarray(run(function)(x, x, x))) == 2 * a).all()
                gradient = run(jax.grad(lambda x: function(x, x, x).sum()))(x)
                _, tangent = run(lambda x: jax.jvp(lambda y: function(y, x, x), (x,), (x,)))(x)
                assert jax.typeof(gradient) == jax.typeof(tangent) == jax.typeof(x)
                assert (np.asarray(gradient) == 2).all()
                assert (np.ravel(np.asarray(tangent)) == a).all()
print("right")
"""


def output_of(tmp_path, body):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + body)
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_importing_loads_no_jax_and_wrapping_starts_no_backend(tmp_path):
    assert output_of(tmp_path, IMPORTS) == "3 2.0"


def test_a_missing_jax_is_named_with_the_remedy(tmp_path):
    assert 'pip install "jax>=0.8"' in output_of(tmp_path, WITHOUT_JAX)


def test_sharded_calls_are_right_and_shard_map_knows_that_results_vary(tmp_path):
    assert output_of(tmp_path, DEVICES) == "right"
