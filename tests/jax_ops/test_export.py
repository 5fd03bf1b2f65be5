"""Exported programs carry their kernels, in a form that any processor can run."""

import json
import platform
import struct
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import Floats, Ints, fails_while_running, lookup, numbers, row_sum, scale
from treadle._ir import arithmetic
from treadle._ir.printer import to_text
from treadle._jax import attribute as attributes
from treadle._jax import package, stored_ir, targets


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
    ("imports", "lanes"),
    [
        ("from treadle import jax_kernel; import jax", "1"),
        ("import jax; from treadle import jax_kernel", "16"),
    ],
)
def test_an_artifact_runs_in_a_new_process_for_another_processor(
    tmp_path, monkeypatch, imports, lanes
):
    matrices = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3, 2"), np.float32)
    artifact = tmp_path / "model.bin"
    artifact.write_bytes(export(model, matrices, np.int32([0, 0]), np.float32(0)).serialize())
    monkeypatch.setenv("TREADLE_LANES", lanes)
    if lanes == "1" and platform.machine() == "x86_64":
        monkeypatch.setenv("TREADLE_CPU", "x86-64-v2")
    command = [sys.executable, "-c", LOADER.format(imports=imports), artifact]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout.splitlines() == [
        "2.0 [[5.0, 0.0]]",
        "78.0 [[5.0, 0.0], [9.0, 17.0], [21.0, 29.0]]",
        "True",
    ], result.stderr


def test_a_package_is_loaded_once(monkeypatch):
    load, loads = package.load, []
    monkeypatch.setattr(package, "load", lambda *parts: loads.append(1) or load(*parts))

    def loop(x):
        return jax.lax.fori_loop(0, 5, lambda _, x: wp.jax_kernel(scale)(x, 2.0)[0], x)

    x = numbers(53)
    for _ in range(2):
        assert (export(loop, x).call(x) == 32 * x).all()
    assert len(loads) == 1


def test_only_exported_programs_carry_kernels(monkeypatch):
    contents, function, x = [], wp.jax_kernel(scale), numbers(4)
    monkeypatch.setattr(package, "pack", lambda content, call: contents.append(content) or b"")
    jax.jit(function).lower(x, 2.0)
    assert not contents
    export(function, x, 2.0)
    assert len(contents) == 1


def exported_attribute(monkeypatch, size):
    encode, seen = attributes.of_launch, []
    with monkeypatch.context() as patch:
        patch.setattr(attributes, "of_launch", lambda *x: seen.append(encode(*x)) or seen[0])
        export(lambda x: wp.jax_kernel(scale)(x, 2.0), jnp.ones(size))
    return seen[0]


def run(attribute, size):
    call = jax.ffi.ffi_call(targets.TARGET, jax.ShapeDtypeStruct((size,), np.float32))
    return call(jnp.ones(size), 2.0, launch=attribute).tolist()


def flipped(data, position):
    data = bytearray(data)
    data[position] ^= 1
    return bytes(data)


def test_damage_is_refused(monkeypatch):
    attribute = exported_attribute(monkeypatch, 59)
    (size,) = struct.unpack_from("<I", attribute, 4)
    checksum, content, name, element_size = 8, size - 100, size + 13, -4
    for position in checksum, content, name, element_size:
        with fails_while_running("damaged"):
            run(flipped(attribute, position), 59)
    assert run(attribute, 59) == [2] * 59
    with fails_while_running("damaged"):
        run(flipped(attribute, element_size), 59)


def test_an_operation_of_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(stored_ir._NAMES, arithmetic.MUL, "warp_speed")
        patch.setitem(stored_ir._FORMS, "warp_speed", stored_ir.OPERATIONS["mul"])
        attribute = exported_attribute(monkeypatch, 61)
    with fails_while_running("`scale` was exported by a newer .* `warp_speed`; upgrade Treadle"):
        run(attribute, 61)


def test_subnormal_constants_survive_being_compiled_on_xla_s_threads():
    @wp.kernel
    def tiny(x: Floats, out: Floats):
        out[wp.tid()] = wp.min(x[wp.tid()], 3e-41)

    (out,) = export(wp.jax_kernel(tiny), jnp.ones(3)).call(jnp.ones(3))
    assert np.asarray(out).tobytes() == np.full(3, 3e-41, np.float32).tobytes()


def test_a_field_keeps_its_coordinates():
    across = wp.fields.Dimension("across")

    @wp.kernel
    def shifted(x: Floats, shift: int, out: Floats):
        out[wp.tid()] = x[wp.tid() + shift]

    def call(values, shift):
        x = wp.fields.as_field({across: (-2, 2)}, values)
        inside = wp.fields.domain({across: (-1, 1)})
        return wp.jax_kernel(shifted, launch_dims=inside)(x, shift)[0].ndarray

    artifact = export(call, jnp.arange(4.0), np.int32(0))
    assert artifact.call(jnp.arange(4.0), np.int32(-1)).tolist() == [0, 1]
    with fails_while_running(r"thread 0: across = 2 is outside `x`, .* range \[-2, 2\)"):
        jax.block_until_ready(artifact.call(jnp.arange(4.0), np.int32(2)))


@pytest.mark.parametrize("kernel", [keep_positive, row_sum, lookup])
def test_stored_ir_reads_back_as_it_was(kernel):
    function = kernel._program().with_values_as_arrays().function
    copy = stored_ir.read(json.loads(json.dumps(stored_ir.write(function))))
    assert to_text(copy, repr) == to_text(function, repr)


@pytest.mark.parametrize(("size", "is_large"), [(7, False), (701, True)])
def test_a_loaded_launch_is_compiled_for_its_size(monkeypatch, size, is_large):
    compile, variants = package.compiled_for_cpu, []
    monkeypatch.setattr(
        package, "compiled_for_cpu", lambda *args: variants.append(args[1]) or compile(*args)
    )

    @wp.kernel
    def add_size(x: Floats, y: Floats):
        y[wp.tid()] = x[wp.tid()] + float(size)

    x = numbers(size)
    assert (export(wp.jax_kernel(add_size), x).call(x)[0] == x + size).all()
    assert [variant.large for variant in variants] == [is_large]


def test_a_package_that_does_not_give_its_size_is_large(monkeypatch):
    compile, compress, variants = package.compiled_for_cpu, package._compressed, []
    monkeypatch.setattr(
        package, "compiled_for_cpu", lambda *args: variants.append(args[1]) or compile(*args)
    )
    monkeypatch.setattr(
        package, "_compressed", lambda x: compress({k: x[k] for k in x if k != "large"})
    )
    assert run(exported_attribute(monkeypatch, 3), 3) == [2.0] * 3
    assert [variant.large for variant in variants] == [True]


def test_a_side_effect_is_exported_but_not_serialised():
    x = numbers(5)
    exported = export(wp.jax_kernel(scale, has_side_effect=True), x, 2.0)
    assert (exported.call(x, 2.0)[0] == 2 * x).all()
    with pytest.raises(NotImplementedError, match="prints or has `has_side_effect`"):
        exported.serialize()
