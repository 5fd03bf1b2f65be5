"""ALCHEMI, unmodified, through its JAX and PyTorch bindings, against NumPy and SciPy."""

import functools

import numpy as np
import pytest

from benchmarks.answers import find_fault
from benchmarks.workloads._crystal import (
    CUTOFF,
    MOST_NEIGHBOURS,
    SPACING,
    Crystal,
    directions,
    slopes_by_differences,
    slopes_of,
)
from benchmarks.workloads.alchemi import FIRST_STEPS, WORKLOADS, Binding

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

SIDE = 4
SHAKEN, OTHER, PERFECT = Crystal(SIDE), Crystal(SIDE, seed=1), Crystal(SIDE, is_perfect=True)
MADELUNG = 1.747564594633  # Of rock salt.
ERRORS = {"ewald": 1e-7, "pme": 1e-3}

bound = functools.cache(Binding)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def assert_near(actual, expected, error):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error * np.abs(expected).max())


def search(binding, crystals, method, is_periodic=True, **options):
    tensor, count = binding.tensor, len(crystals)
    if is_periodic:
        options["cell"] = tensor(np.stack([each.cell for each in crystals]))
        options["pbc"] = tensor(np.ones((count, 3), bool))
    if count > 1:
        options["batch_idx"] = tensor(np.repeat(np.arange(count, dtype=np.int32), SIDE**3))
    positions = tensor(np.concatenate([each.positions for each in crystals]))
    found = binding.neighbours.neighbor_list(
        positions, CUTOFF, method=method, max_neighbors=MOST_NEIGHBOURS, **options
    )
    return [binding.numpy(each) for each in found]


def in_order(rows):
    return rows[np.lexsort(rows.T[::-1])]


def pairs_in(matrix, counts, *shifts):
    is_used = np.arange(matrix.shape[1]) < counts[:, None]
    columns = is_used.nonzero()[0], matrix[is_used], *[each[is_used] for each in shifts]
    return in_order(np.column_stack(columns))


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("jax", "naive"),
        ("torch", "cell_list"),
        long("jax", "cell_list"),
        long("torch", "naive"),
        long("jax", None),
        long("torch", None),
    ],
)
def test_periodic_neighbours_are_those_that_scipy_finds(name, method):
    np.testing.assert_array_equal(pairs_in(*search(bound(name), [SHAKEN], method)), SHAKEN.pairs)


@pytest.mark.parametrize(
    ("name", "method"),
    [("jax", "cell_list"), ("torch", "naive"), long("jax", "naive"), long("torch", "cell_list")],
)
def test_each_system_of_a_batch_has_its_own_neighbours(name, method):
    expected = np.concatenate([SHAKEN.pairs, OTHER.pairs + np.array([1, 1, 0, 0, 0]) * SIDE**3])
    np.testing.assert_array_equal(pairs_in(*search(bound(name), [SHAKEN, OTHER], method)), expected)


@pytest.mark.parametrize("name", ["jax", long("torch")])
def test_without_a_cell_the_neighbours_are_those_of_brute_force(name):
    distances = np.linalg.norm(SHAKEN.positions[:, None] - SHAKEN.positions, axis=-1)
    expected = np.argwhere((distances > 0) & (distances < CUTOFF))
    found = search(bound(name), [SHAKEN], "naive", is_periodic=False)
    np.testing.assert_array_equal(pairs_in(*found), expected)


@pytest.mark.long
@pytest.mark.parametrize("name", ["jax", "torch"])
@pytest.mark.parametrize("method", ["naive", "cell_list"])
def test_the_distances_of_neighbours_have_a_gradient(name, method):
    binding = bound(name)
    cell, pbc = binding.tensor(SHAKEN.cell[None]), binding.tensor(np.ones((1, 3), bool))

    def total(x):
        return binding.neighbours.neighbor_list(
            x, CUTOFF, cell=cell, pbc=pbc, method=method, return_distances=True
        )[-1].sum()

    (gradient,) = binding.gradient(total)(binding.tensor(SHAKEN.positions))
    expected = slopes_by_differences(
        lambda x: SHAKEN.distances(x, SHAKEN.cell).sum(), SHAKEN.positions
    )
    assert_near(slopes_of(binding.numpy(gradient)), expected, 1e-6)


@functools.cache
def coulomb_slopes(by):
    given = {"positions": SHAKEN.positions, "charges": SHAKEN.charges, "cell": SHAKEN.cell}
    return slopes_by_differences(lambda x: SHAKEN.coulomb_energy(**given | {by: x}), given[by])


def total_energy(binding, method):
    energies = binding.coulomb(method, SIDE, fineness=2)
    return lambda *operands: energies(*operands).sum()


@pytest.mark.parametrize("name", ["jax", "torch"])
@pytest.mark.parametrize("method", ["ewald", "pme"])
def test_coulomb_sums_give_madelungs_constant_and_the_slopes_of_the_energy(name, method):
    binding = bound(name)
    call = binding.compiled(binding.coulomb(method, SIDE, fineness=2, compute_forces=True))
    energies, _ = map(binding.numpy, call(*binding.operands(PERFECT)))
    assert_near(energies, -MADELUNG / SPACING / 2, max(ERRORS[method], 1e-4))
    energies, forces = map(binding.numpy, call(*binding.operands(SHAKEN)))
    expected = SHAKEN.coulomb_energy(SHAKEN.positions, SHAKEN.charges, SHAKEN.cell)
    assert_near(energies.sum(), expected, ERRORS[method])
    assert_near(slopes_of(-forces), coulomb_slopes("positions"), ERRORS[method])


@pytest.mark.parametrize(
    ("name", "method"),
    [("torch", "ewald"), ("torch", "pme"), long("jax", "ewald"), long("jax", "pme")],
)
def test_coulomb_sums_have_gradients_by_positions_charges_and_cell(name, method):
    binding = bound(name)
    # No `jit`: XLA takes minutes over the library's own derivative of particle-mesh Ewald.
    gradient = binding.gradient(total_energy(binding, method), 3)
    x, q, cell = map(binding.numpy, gradient(*binding.operands(SHAKEN)))
    for by, found in {"positions": x, "charges": q, "cell": cell[0]}.items():
        assert_near(slopes_of(found), coulomb_slopes(by), ERRORS[method])


@pytest.mark.long
@pytest.mark.parametrize("name", ["jax", "torch"])
@pytest.mark.parametrize("method", ["ewald", "pme"])
def test_coulomb_forces_have_a_gradient_too(name, method):
    binding = bound(name)
    x, *rest = binding.operands(SHAKEN)
    gradient = binding.gradient(total_energy(binding, method))
    weights = binding.tensor(directions(x.shape)[0])

    def loss(x, *rest):
        return (gradient(x, *rest)[0] * weights).sum()

    (second,) = binding.gradient(loss)(x, *rest)
    expected = slopes_by_differences(
        lambda x: float(loss(binding.tensor(x), *rest)), SHAKEN.positions
    )
    assert_near(slopes_of(binding.numpy(second)), expected, 1e-5)


def assert_is_dispersion(binding, energy, forces, *_):
    assert_near(
        binding.numpy(energy), SHAKEN.dispersion_energy(SHAKEN.positions, SHAKEN.cell), 1e-5
    )
    energy_at = functools.partial(SHAKEN.dispersion_energy, cell=SHAKEN.cell)
    expected = slopes_by_differences(energy_at, SHAKEN.positions)
    assert_near(slopes_of(-binding.numpy(forces)), expected, 1e-3)


@pytest.mark.parametrize("name", ["jax", "torch"])
def test_dispersion_forces_are_the_slopes_of_the_energy(name):
    binding = bound(name)
    x, _, cell, matrix, shifts = binding.operands(SHAKEN)
    results = binding.compiled(binding.d3())(
        x,
        binding.tensor(SHAKEN.numbers),
        cell=cell,
        neighbor_matrix=matrix,
        neighbor_matrix_shifts=shifts,
    )
    assert_is_dispersion(binding, *results)


@pytest.mark.long
@pytest.mark.parametrize("name", ["jax", "torch"])
def test_dispersion_from_a_list_of_pairs_has_a_virial_that_is_the_slope_by_strain(name):
    binding, pairs = bound(name), SHAKEN.pairs.astype(np.int32)
    tensor, starts = binding.tensor, np.cumsum([0, *SHAKEN.neighbour_counts()], dtype=np.int32)
    results = binding.d3(compute_virial=True)(
        tensor(SHAKEN.positions),
        tensor(SHAKEN.numbers),
        cell=tensor(SHAKEN.cell[None]),
        neighbor_list=tensor(pairs[:, :2].T.copy()),
        neighbor_ptr=tensor(starts),
        unit_shifts=tensor(pairs[:, 2:].copy()),
    )
    assert_is_dispersion(binding, *results)
    expected = slopes_by_differences(
        lambda f: SHAKEN.dispersion_energy(SHAKEN.positions @ f, SHAKEN.cell @ f), np.eye(3)
    )
    assert_near(slopes_of(-binding.numpy(results[-1])[0]), expected, 1e-3)


@pytest.mark.long
@pytest.mark.parametrize("workload", [*WORKLOADS, FIRST_STEPS[0]], ids=lambda each: each.name)
def test_a_benchmark_gives_the_right_answer(workload):
    trial = workload.prepare(workload.small_size)
    trial.measure()
    expected = workload.expected(workload.small_size)
    assert find_fault(trial.answers(), expected, workload.tolerance, True) is None
