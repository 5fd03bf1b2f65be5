"""Rock salt, and its neighbours, Coulomb energy and dispersion energy in NumPy and SciPy."""

import itertools
from collections.abc import Callable

import numpy as np

SPACING, CUTOFF = 2.8, 6.0
MOST_NEIGHBOURS = 64
ALPHA = 0.5  # Where the Ewald sum is split.
DAMPING = {"a1": 0.4, "a2": 4.8, "s8": 0.8}
_ELEMENTS, _REFERENCES = 5, 5  # Element 0 is padding.


def made_up_d3_tables() -> dict[str, np.ndarray]:
    """They have the shapes and symmetries of the published ones, and similar sizes."""
    rng = np.random.default_rng(1)
    c6 = rng.uniform(5, 30, (_ELEMENTS, _ELEMENTS, _REFERENCES, _REFERENCES))
    tables = {
        "rcov": rng.uniform(1.0, 1.5, _ELEMENTS),
        "r4r2": rng.uniform(2, 3, _ELEMENTS),
        "c6ab": c6 + c6.transpose(1, 0, 3, 2),
        "cn_ref": np.broadcast_to(rng.uniform(0, 4, (_ELEMENTS, 1, _REFERENCES, 1)), c6.shape),
    }
    return {name: np.ascontiguousarray(x, np.float32) for name, x in tables.items()}


class Crystal:
    """A periodic cell of `side` cubed ions. Unless it is perfect, it is sheared and shaken."""

    def __init__(self, side: int, is_perfect: bool = False, seed: int = 0) -> None:
        rng, disorder = np.random.default_rng(seed), 0.0 if is_perfect else 1.0
        sites = np.array(list(itertools.product(range(side), repeat=3)))
        self.side, self.count = side, len(sites)
        self.cell = side * SPACING * (np.eye(3) + disorder * rng.uniform(-0.04, 0.04, (3, 3)))
        shaking = disorder * rng.uniform(-0.3, 0.3, sites.shape)
        self.positions = (sites + 0.5) / side @ self.cell + shaking
        self.charges = 1.0 - 2.0 * (sites.sum(axis=1) % 2)
        self.numbers = rng.integers(1, _ELEMENTS, self.count).astype(np.int32)
        self.pairs = self._find_pairs()

    def _find_pairs(self) -> np.ndarray:
        """Sorted rows of an atom, a neighbour, and the three numbers of cells that it is moved."""
        from scipy.spatial import KDTree

        reach = int(CUTOFF / (0.9 * self.side * SPACING)) + 1
        shifts = np.array(list(itertools.product(range(-reach, reach + 1), repeat=3)))
        images = (self.positions + (shifts @ self.cell)[:, None]).reshape(-1, 3)
        near = KDTree(self.positions).sparse_distance_matrix(
            KDTree(images), CUTOFF, output_type="ndarray"
        )
        near = near[near["v"] > 0]
        shift, neighbour = np.divmod(near["j"], self.count)
        return np.unique(np.column_stack([near["i"], neighbour, shifts[shift]]), axis=0)

    def neighbour_counts(self) -> np.ndarray:
        return np.bincount(self.pairs[:, 0], minlength=self.count)

    def neighbour_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Each atom's neighbours, padded with the number of atoms, and their shifts."""
        is_used = np.arange(MOST_NEIGHBOURS) < self.neighbour_counts()[:, None]
        matrix = np.full(is_used.shape, self.count, np.int32)
        shifts = np.zeros((*is_used.shape, 3), np.int32)
        matrix[is_used], shifts[is_used] = self.pairs[:, 1], self.pairs[:, 2:]
        return matrix, shifts

    def distances(self, positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
        i, j, shifts = self.pairs[:, 0], self.pairs[:, 1], self.pairs[:, 2:]
        return np.linalg.norm(positions[j] + shifts @ cell - positions[i], axis=1)

    def coulomb_energy(self, positions: np.ndarray, charges: np.ndarray, cell: np.ndarray) -> float:
        """An Ewald sum over `pairs`, and over waves until their terms vanish."""
        from scipy.special import erfc

        r, volume = self.distances(positions, cell), abs(np.linalg.det(cell))
        products = charges[self.pairs[:, 0]] * charges[self.pairs[:, 1]]
        near = (products * erfc(ALPHA * r) / r).sum() / 2
        orders = np.arange(-3 * self.side, 3 * self.side + 1)
        x, y, z = np.exp(2j * np.pi * (positions @ np.linalg.inv(cell)).T[..., None] * orders)
        factors = np.einsum("n,na,nb,nc->abc", charges, x, y, z, optimize=("greedy", 1 << 30))
        grid = np.stack(np.meshgrid(orders, orders, orders, indexing="ij"), axis=-1)
        squares = ((2 * np.pi * grid @ np.linalg.inv(cell).T) ** 2).sum(axis=-1)
        squares[squares == 0] = np.inf
        weights = 2 * np.pi / volume * np.exp(-squares / (4 * ALPHA**2)) / squares
        own = ALPHA / np.sqrt(np.pi) * (charges**2).sum()
        background = np.pi * charges.sum() ** 2 / (2 * ALPHA**2 * volume)
        return near + (weights * np.abs(factors) ** 2).sum() - own - background

    def dispersion_energy(self, positions: np.ndarray, cell: np.ndarray) -> float:
        """DFT-D3 with Becke-Johnson damping."""
        tables = {name: x.astype(np.float64) for name, x in made_up_d3_tables().items()}
        i, j, r = self.pairs[:, 0], self.pairs[:, 1], self.distances(positions, cell)
        a, b = self.numbers[i], self.numbers[j]
        bonds = 1 / (1 + np.exp(-16 * ((tables["rcov"][a] + tables["rcov"][b]) / r - 1)))
        coordination = np.bincount(i, bonds, self.count)[:, None, None]
        misfits = (coordination[i] - tables["cn_ref"][a, b]) ** 2
        misfits += (coordination[j] - tables["cn_ref"][b, a].swapaxes(1, 2)) ** 2
        weights = np.exp(-4 * (misfits - misfits.min(axis=(1, 2), keepdims=True)))
        c6 = (weights * tables["c6ab"][a, b]).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
        ratio = 3 * tables["r4r2"][a] * tables["r4r2"][b]
        radius = DAMPING["a1"] * np.sqrt(ratio) + DAMPING["a2"]
        return (
            -(c6 * (1 / (r**6 + radius**6) + DAMPING["s8"] * ratio / (r**8 + radius**8))).sum() / 2
        )


def directions(shape: tuple[int, ...]) -> np.ndarray:
    """A few, along which gradients are checked."""
    return np.random.default_rng(2).normal(size=(4, *shape))


def slopes_of(gradient: np.ndarray) -> np.ndarray:
    return np.tensordot(directions(gradient.shape), gradient, gradient.ndim)


def slopes_by_differences(energy: Callable[[np.ndarray], float], at: np.ndarray) -> np.ndarray:
    step = 1e-5
    rises = [energy(at + step * each) - energy(at - step * each) for each in directions(at.shape)]
    return np.array(rises) / (2 * step)
