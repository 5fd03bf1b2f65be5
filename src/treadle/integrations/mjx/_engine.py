"""MuJoCo Warp's step, in a form whose derivative is right.

The constraint solver finds the acceleration `a` at which the forces balance:

    r(a, p) = M a - smooth forces - constraint forces(a) = 0

where `p` is all that came before it. So `da = -H⁻¹ dr`, with `dr` taken at fixed `a`, and `H` the
Hessian that Newton's method uses. The engine has kernels for both `r` and `H`.
"""

# Kernels are checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, index, misc, arg-type, call-arg, operator"

import dataclasses
import functools
import types as python_types
from typing import Any
from unittest import mock

from treadle import _library as wp
from treadle._arrays import array
from treadle._arrays.contents import copy
from treadle._arrays.creation import zeros_like
from treadle._devices import recording
from treadle._kernel import Kernel, kernel
from treadle._launch import launch, launch_tiled
from treadle._trace.nodes import Launch, Step, rewritten
from treadle._trace.recorder import Recorder
from treadle._trace.rules import custom_jvp
from treadle._types import ArrayType, float32
from treadle.integrations.mjx._library import bridge, solver, support, types
from treadle.integrations.mjx._zeros import without_shortcuts

_Rows, _Matrices = ArrayType(float32, 2), ArrayType(float32, 3)
_BLOCK = 32
_iterate = solver.solve


@kernel
def _imbalance(inertial: _Rows, smooth: _Rows, constraint: _Rows, out: _Rows) -> None:
    world, dof = wp.tid()
    out[world, dof] = inertial[world, dof] - smooth[world, dof] - constraint[world, dof]


@functools.cache
def _newton_step(size: int) -> Kernel:
    @kernel
    def newton_step(hessian: _Matrices, imbalance: _Rows, out: _Rows) -> None:
        world = wp.tid()
        factor = wp.tile_load(hessian[world], (size, size))
        wp.tile_cholesky_inplace(factor, fill_mode="upper", zero_opposite=False)
        right = wp.tile_load(imbalance[world], size)
        wp.tile_store(out[world], -wp.tile_cholesky_solve(factor, right, fill_mode="upper"))

    return newton_step


def solves_once(model: Any) -> bool:
    """If so, `qacc_warmstart` must hold the solution, and the solver does not run again."""
    return bool(model.opt.integrator != types.IntegratorType.RK4)


def with_one_hessian(model: Any) -> Any:
    """Every solver finds the same solution, but only Newton's without islands has kernels that can
    all be differentiated."""
    flags = model.opt.disableflags | types.DisableBit.ISLAND
    return model.tree_replace({"opt.solver": types.SolverType.NEWTON, "opt.disableflags": flags})


def _solve(m: Any, d: Any) -> None:
    if not (m.nv and d.njmax):
        _iterate(m, d)  # It only copies.
        return
    if solves_once(m):
        copy(d.qacc, d.qacc_warmstart)
    else:
        custom_jvp(lambda: _iterate(m, d), lambda: None, inputs=[], outputs=[])
    context = solver.create_solver_context(m, d)

    def update_forces() -> None:
        solver.update_constraint(m, d, context)
        support.mul_m(m, d, d.efc.Ma, d.qacc)

    def assemble_hessian() -> None:
        # Its own solve has no transpose. Nothing uses that, so it is pruned.
        unpermuted = dataclasses.replace(m, has_h_perm=False)
        solver.solve_hessian(unpermuted, d, dataclasses.replace(context, cone_ids=None))

    def rule(d_imbalance: array, d_acceleration: array) -> None:
        arguments = context.h, d_imbalance, d_acceleration
        launch_tiled(_newton_step(m.nv), d.nworld, arguments, block_dim=_BLOCK)

    update_forces()
    imbalance = zeros_like(d.qacc)
    launch(_imbalance, d.qacc.shape, [d.efc.Ma, d.qfrc_smooth, d.qfrc_constraint, imbalance])
    custom_jvp(assemble_hessian, rule, inputs=[imbalance], outputs=[d.qacc])
    update_forces()  # The same values, but now with their dependence on the acceleration.


def _the_long_way(step: Step) -> list[Step]:
    if type(step) is not Launch:
        return [step]
    return [dataclasses.replace(step, program=without_shortcuts(step.program))]


@functools.wraps(bridge._step_shim)
def _shim(*arguments: Any) -> None:
    # Only one function is traced at a time, so MJX's own step cannot see this.
    with mock.patch.object(solver, "solve", _solve):
        bridge._step_shim(*arguments)
    recorder = recording.capture()
    assert isinstance(recorder, Recorder)
    recorder.steps[:] = rewritten(recorder.steps, _the_long_way)


# MJX's own function, which lists some 850 arguments, but around another shim.
step_worlds = bridge.ffi.marshal_jax_warp_callable(
    python_types.FunctionType(bridge._step_jax_impl.__code__, {**vars(bridge), "_step_shim": _shim})
)
