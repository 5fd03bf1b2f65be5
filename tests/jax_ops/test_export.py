"""Exported programs carry their kernels, and are refused where those cannot run."""

import hashlib
import pathlib
import re
import struct
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints, fails_while_running, lookup, numbers, row_sum, scale
from treadle._backend.target import Target
from treadle._ir import handle_table
from treadle._jax import lowering, package
from treadle._pipeline import linking


def export(function, *arguments):
    checks = [jax.export.DisabledSafetyCheck.custom_call("treadle_launch")]
    return jax.export.export(jax.jit(function), disabled_checks=checks)(*arguments)


@wp.kernel
def keep_positive(x: Floats, count: Ints, kept: Floats):
    i = wp.tid()
    if x[i] > 0.0:
        kept[wp.atomic_add(count, 0, 1)] = x[i]


def member(matrix, indices, gain):
    (sums,) = wp.jax_kernel(row_sum, output_dims=3)(matrix)
    (picked,) = wp.jax_kernel(lookup, launch_dims=2)(sums, indices)
    _, kept = wp.jax_kernel(keep_positive, 2, output_dims={"count": 1})(picked)
    return wp.jax_kernel(scale)(picked, gain)[0].sum(), kept


def model(matrices, indices, gain):
    def loss(gain):
        totals, kept = jax.vmap(member, (0, None, None))(matrices, indices, gain)
        return totals.sum(), kept

    return jax.grad(loss, has_aux=True)(gain)


LOADER = """
import pathlib, sys
{imports}
import numpy as np

jax.config.update("jax_num_cpu_devices", 2)  # An error once the backend has started.
program = jax.export.deserialize(bytearray(pathlib.Path(sys.argv[1]).read_bytes()))
for batch in 1, 3:
    matrices = np.arange(batch * 6, dtype=np.float32).reshape(batch, 3, 2) - 2
    gradient, kept = program.call(matrices, np.int32([0, 2]), np.float32(2))
    print(gradient, kept.tolist())
try:
    jax.block_until_ready(program.call(matrices, np.int32([0, 3]), np.float32(2)))
except (ValueError, jax.errors.JaxRuntimeError) as error:
    print("IndexError: kernel `lookup` at" in str(error))
"""


@pytest.mark.parametrize(
    "imports",
    ["from treadle import jax_kernel; import jax", "import jax; from treadle import jax_kernel"],
)
def test_an_artifact_runs_in_a_new_process_at_any_batch_size(tmp_path, monkeypatch, imports):
    matrices = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3, 2"), np.float32)
    artifact = tmp_path / "model.bin"
    artifact.write_bytes(export(model, matrices, np.int32([0, 0]), np.float32(0)).serialize())
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "empty"))
    command = [sys.executable, "-c", LOADER.format(imports=imports), artifact]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout.splitlines() == [
        "2.0 [[5.0, 0.0]]",
        "78.0 [[5.0, 0.0], [9.0, 17.0], [21.0, 29.0]]",
        "True",
    ], result.stderr
    assert not (tmp_path / "empty").exists()


def test_a_package_is_loaded_once(monkeypatch):
    load, loads = package.load, []
    monkeypatch.setattr(package, "load", lambda *parts: loads.append(1) or load(*parts))

    def loop(x):
        return jax.lax.fori_loop(0, 5, lambda _, x: wp.jax_kernel(scale)(x, 2.0)[0], x)

    x = numbers(53)
    for _ in range(2):
        assert (export(loop, x).call(x) == 32 * x).all()
    assert len(loads) == 1


def test_only_exported_programs_carry_code():
    function, x = wp.jax_kernel(scale), numbers(4)
    assert "triple" in export(function, x, 2.0).mlir_module()
    assert "triple" not in jax.jit(function).lower(x, 2.0).as_text()


def exported_attribute(monkeypatch, size):
    encode, seen = lowering.encode_attribute, []
    with monkeypatch.context() as patch:
        patch.setattr(lowering, "encode_attribute", lambda *x: seen.append(encode(*x)) or seen[0])
        export(lambda x: wp.jax_kernel(scale)(x, 2.0), jnp.ones(size))
    return seen[0]


def run(attribute, size):
    call = jax.ffi.ffi_call(lowering.TARGET, jax.ShapeDtypeStruct((size,), np.float32))
    return call(jnp.ones(size), 2.0, launch=attribute).tolist()


def flipped(data, position):
    data = bytearray(data)
    data[position] ^= 1
    return bytes(data)


def test_damage_is_refused(monkeypatch):
    attribute = exported_attribute(monkeypatch, 59)
    (size,) = struct.unpack_from("<I", attribute, 4)
    checksum, header, code, name, element_size = 8, 50, size - 100, size + 13, -4
    for position in checksum, header, code, name, element_size:
        with fails_while_running("damaged"):
            run(flipped(attribute, position), 59)
    assert run(attribute, 59) == [2] * 59
    with fails_while_running("damaged"):
        run(flipped(attribute, element_size), 59)


def test_another_native_interface_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(linking, "ABI", 999)
        attribute = exported_attribute(monkeypatch, 61)
    with fails_while_running("version 999 of Treadle's native interface"):
        run(attribute, 61)


def test_a_cpu_that_lacks_a_feature_is_refused(monkeypatch):
    features = package._features
    with monkeypatch.context() as patch:
        patch.setattr(package, "_features", lambda target: features(target) | {"avx9000"})
        attribute = exported_attribute(monkeypatch, 67)
    with fails_while_running("`scale` was compiled for another CPU: this .* lacks avx9000"):
        run(attribute, 67)


X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("made_for", "host", "complaint"),
    [
        ((X86, "haswell", "+avx,-avx512f"), (X86, "znver4", "+avx,+avx512f"), None),
        ((X86, "znver4", "+avx,+avx512f"), (X86, "haswell", "+avx,-avx512f"), "lacks avx512f"),
        ((X86, "x86-64-v3", "+avx"), (X86, "sandybridge", "+avx,-avx2"), "avx2"),
        ((X86, "x86-64-v2", ""), ("x86_64-pc-linux-gnu", "x86-64-v3", "+avx"), None),
        ((X86, "haswell", ""), (X86, "nehalem", "+sse2"), "model haswell"),
        ((ARM, "neoverse-v2", "+neon"), (ARM, "neoverse-v2", "+neon"), None),
        ((ARM, "neoverse-v2", "+neon"), (ARM, "cortex-a53", "+neon"), "model neoverse-v2"),
        ((X86, "x86-64", ""), (ARM, "cortex-a53", "+neon"), "needs x86_64"),
    ],
)
def test_which_cpus_run_which_code(made_for, host, complaint):
    header = {"triple": made_for[0], "features": package._features(Target(*made_for))}
    mismatch = package._mismatch(header, Target(*host))
    assert complaint in mismatch if complaint else mismatch is None


def test_the_native_interface_changes_only_with_its_version():
    """If compiled code is affected, raise `linking.ABI`: docs/export.md has the rules."""
    header = pathlib.Path(__file__).parents[2] / "native/core/worker.h"
    tokens = re.sub(r"//.*", "", header.read_text()).split()
    interface = repr((tokens, handle_table.RECORD_SIZE, handle_table.RECORDS))
    assert (linking.ABI, hashlib.sha256(interface.encode()).hexdigest()[:12]) == (1, "a9f195d96dd1")
