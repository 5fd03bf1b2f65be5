"""What earlier releases exported still runs. Never mend a failure here by exporting again."""

import json
import math
import pathlib
import re
import zlib

import jax
import numpy as np
import pytest

import treadle as wp
from support.jax_kernels import assert_same, fails_while_running
from tools import store_artifacts
from treadle._ir import arithmetic, ops
from treadle._ir.nodes import Op
from treadle._jax import stored_ir

ARTIFACTS = pathlib.Path(__file__).parent / "artifacts"
VERSIONS = [*sorted(folder.name for folder in ARTIFACTS.iterdir()), "unreleased"]
RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(0, 4, (40, 3)).astype(np.float32)
NEIGHBOURS = (np.linalg.norm(POINTS[:, None] - POINTS, axis=-1) <= 1).sum(1, dtype=np.int32)


def opened(path):
    return jax.export.deserialize(bytearray(path.read_bytes()))


@pytest.fixture(scope="module")
def unreleased(tmp_path_factory):
    """What the next release will store."""
    store_artifacts.store(folder := tmp_path_factory.mktemp("artifacts"))
    return folder


def runner(request, version):
    folder = request.getfixturevalue(version) if version == "unreleased" else ARTIFACTS / version
    return lambda name, *arguments: opened(folder / f"{name}.bin").call(*arguments)


@pytest.fixture(params=VERSIONS)
def run(request):
    return runner(request, request.param)


@pytest.fixture(params=[version for version in VERSIONS if version != "0.1.0"])
def run_recent(request):
    return runner(request, request.param)


def test_a_plain_kernel_runs_and_checks_its_bounds(run):
    table, gain = np.float32([1, 2, 3, 4, 5]), np.float32(2)
    assert run("plain", table, np.int32([4, 0, -2]), gain)[0].tolist() == [10, 2, 8]
    with fails_while_running(r"`scaled_lookup` at store_artifacts.py:\d+, thread 1: index 5 is"):
        jax.block_until_ready(run("plain", table, np.int32([4, 5, 0]), gain))


def test_a_sum_is_exact(run):
    x = (RANDOM.normal(size=(3, 5000)) * 10.0 ** RANDOM.integers(-3, 3, 5000)).astype(np.float32)
    x[:, 0], x[:, -1] = 1e30, -1e30
    assert_same(run("exact_sum", x)[0], np.float32([[math.fsum(row)] for row in x]))


def test_slots_go_out_in_order(run):
    x = RANDOM.normal(size=5000).astype(np.float32)
    (count,), kept = run("slots", x)
    assert_same(kept[:count], x[x > 0])


def test_a_gradient(run):
    x = np.float32([[[5, 2], [7, -3]]])
    assert run("gradient", x, np.int32([1, 3]))[0].tolist() == [[0, 12], [0, 27]]


def test_a_callable_builds_its_own_grid(run):
    assert_same(run("callable", POINTS)[0], NEIGHBOURS)


def test_a_kernel_reads_a_grid_that_this_release_built(run):
    grid = wp.HashGrid(4, 4, 4)
    grid.build(POINTS, 1.0)
    assert_same(run("grid_id", np.int32(grid.id), POINTS)[0], NEIGHBOURS)


def test_the_rarer_operations(run):
    a, b, n = np.float32(2.5), np.float32(-3.75), 29
    reals, whole = run("operations", np.float32([[a, b]]), np.int32(n))
    expected = [2, 3, -3, 2, -a, -b, a * b + a, b, -b, np.sqrt(a) / b, 1e-40, -0.0, 2 * a]
    assert np.asarray(reals).tobytes() == np.float32(expected).tobytes()
    assert whole.tolist() == [(n << 3 | n >> 1) ^ n.bit_count(), n % 5, a.view(np.int32), n]


def test_a_kernel_reads_a_mesh_that_this_release_built(run_recent):
    points = wp.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [0, 0, 2], [1, 0, 2], [0, 1, 2]], wp.vec3)
    mesh = wp.Mesh(points, wp.array(np.arange(6), int))
    assert run_recent("mesh_id", np.int32(mesh.id))[0].tolist() == [3]


def test_a_whole_trace(run_recent):
    x = np.float32([1, 2, 3])
    assert run_recent("trace", x, np.int32([4]))[0].tolist() == [12, 8, 4]
    assert run_recent("trace", x, np.int32([0]))[0].tolist() == [-1, -1, -1]


def test_overlapping_arguments(run_recent):
    x = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]])
    assert run_recent("overlap", x)[0].tolist() == [[4, 6, 3, 4], [12, 14, 7, 8]]


def packages_in(folders):
    for path in (path for folder in folders for path in folder.glob("*.bin")):
        for text in re.findall(r'launch = "(.*?)(?<!\\)"', opened(path).mlir_module()):
            escaped = re.sub(
                r"\\([0-9A-F]{2}|\\)", lambda m: "\\\\" if m[1] == "\\" else rf"\x{m[1]}", text
            )
            attribute = escaped.encode().decode("unicode_escape").encode("latin-1")
            yield json.loads(zlib.decompressobj().decompress(attribute[40:]))


def test_every_operation_that_can_be_stored_is_in_some_artifact(unreleased):
    """A new one needs a stored form, and a use in tools/store_artifacts.py."""
    in_ir = {x for module in (ops, arithmetic) for x in vars(module).values() if isinstance(x, Op)}
    # These are refused before an export, or arise only after it or outside JAX.
    never_stored = {ops.PULLBACK, ops.DEVICE, ops.WATCH, ops.MARK, ops.USUALLY, ops.DEFER}
    never_stored.add(arithmetic.CLZ)
    assert in_ir - never_stored == {form.op for form in stored_ir.OPERATIONS.values()}
    packages = list(packages_in([*ARTIFACTS.iterdir(), unreleased]))
    kernels = [kernel for stored in packages for kernel in stored.get("kernels", [stored])]
    found = {row[0] for x in kernels for function in x["functions"] for row in function["rows"]}
    # JAX cannot serialise a program that prints.
    assert found - {"region", "yield"} == set(stored_ir.OPERATIONS) - {"print"}
    steps = {row[0] for stored in packages for row in stored.get("steps", ())}
    assert steps == {"launch", "copy", "clear", "if", "while"}
