"""Runs a kernel's derivatives on NumPy arrays, and checks them against finite differences."""

import numpy as np

import treadle as wp
from support.oracle import run_program
from treadle._pipeline.derivatives import Setting, forward, reverse


class Derivatives:
    """A launch as a function from all its float64 arguments, before it, to all of them after."""

    def __init__(self, kernel, dim, *args):
        self.dim = (dim,) if isinstance(dim, int) else dim
        self.program = kernel._program().with_values_as_arrays()
        types = [type.dtype._numpy_ for _, type in self.program.parameters]
        self.args = [np.array(arg, type) for arg, type in zip(args, types, strict=True)]
        self.active = [k for k, arg in enumerate(self.args) if arg.dtype == np.float64]
        setting = Setting(tuple(extent > 1 for extent in self.dim))
        self.forward = forward(self.program, frozenset(self.active), setting)

    def _fresh(self):
        return [arg.copy() for arg in self.args]

    def value(self, steps):
        arrays = self._fresh()
        for k, step in zip(self.active, steps, strict=True):
            arrays[k] += step
        run_program(self.program, self.dim, arrays)
        return [arrays[k] for k in self.active]

    def jvp(self, tangents):
        tangents = [np.array(tangent, np.float64) for tangent in tangents]
        run_program(self.forward.program, self.dim, [*self._fresh(), *tangents])
        return tangents

    def vjp(self, cotangents):
        linear = frozenset(range(len(self.args), len(self.forward.program.parameters)))
        backward = reverse(self.forward.program, linear, linear, self.forward.setting)
        cotangents = [np.array(cotangent, np.float64) for cotangent in cotangents]
        added = backward.program.parameters[len(self.args) + len(cotangents) :]
        writers = [
            np.zeros((*[*self.args, *cotangents][k].shape[: type.ndim], *type.dtype._shape_), "i8")
            for k, (_, type) in zip(backward.claimed, added, strict=True)
        ]
        for program in filter(None, (backward.claiming, backward.program)):
            run_program(program, self.dim, [*self._fresh(), *cotangents, *writers])
        return cotangents

    def gradient(self):
        """Of the last argument's sum, by each argument."""
        seeds = [np.zeros_like(self.args[k]) for k in self.active]
        return self.vjp([*seeds[:-1], seeds[-1] + 1])

    def check(self, differences=True):
        rng = np.random.default_rng(0)
        v, w = ([rng.normal(size=self.args[k].shape) for k in self.active] for _ in range(2))
        tangents, h = self.jvp(v), 1e-6
        if differences:
            ahead, behind = (self.value([sign * h * each for each in v]) for sign in (1, -1))
            for tangent, a, b in zip(tangents, ahead, behind, strict=True):
                np.testing.assert_allclose(tangent, (a - b) / (2 * h), rtol=1e-5, atol=1e-6)
        pairs = zip(tangents, w, strict=True), zip(v, self.vjp(w), strict=True)
        np.testing.assert_allclose(*[sum(np.vdot(*x) for x in each) for each in pairs], rtol=1e-9)


Doubles = wp.array[wp.float64]
