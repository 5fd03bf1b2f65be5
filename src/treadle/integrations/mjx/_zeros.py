"""Keeps the engine's shortcuts at zero from losing derivatives.

After `if force == 0.0: return`, the derivative at zero is that of a constant. Such values are
exactly zero at rest, which is where simulations start.
"""

# The rule is checked by Treadle's own compiler.
# mypy: disable-error-code="valid-type, index, operator, no-any-return"

import linecache
import os
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from treadle import _library as wp
from treadle._diagnostics import Span
from treadle._frontend.lowering import room_to_recurse
from treadle._frontend.rules import func_jvp
from treadle._ir import arithmetic as op
from treadle._ir.builder import FALSE, TRUE
from treadle._ir.nodes import Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.inline import flattened
from treadle._pipeline import Program
from treadle._pipeline.memo import memoised
from treadle._types.named import quat, vec3
from treadle.integrations.mjx._library import maths

# Inputs whose terms are skipped, or whose rows are left out, while they are zero.
_SKIPPED_INPUTS = frozenset(
    {
        "actuator_biasprm",
        "actuator_gainprm",
        "dof_damping",
        "dof_frictionloss",
        "jnt_stiffness",
        "tendon_damping",
        "tendon_frictionloss",
        "tendon_stiffness",
        "xfrc_applied",
    }
)
# Too small to change a force, but neither it nor its square is zero.
_NEARLY_ZERO = 1e-12

# By file, the computed values that are tested only to spare adding a zero.
SKIPPED_VALUES = {
    "derivative.py": ("Ji", "Jj", "contrib", "moment_i", "moment_j", "vel"),
    "forward.py": ("J",),
    "passive.py": ("J", "frc_damper", "frc_spring"),
    "smooth.py": "J base_frc coef efc_force force scaled_frc ten_J ten_Ji ten_Jj".split(),
}
# A tendon's spring is slack between two lengths. If those are equal, it must not be slack at that.
_STRETCHED = "length > upper"


def nudged(name: str, value: Any) -> Any:
    """The value of an input at which to take the derivative."""
    return jnp.where(value == 0, _NEARLY_ZERO, value) if name in _SKIPPED_INPUTS else value


@memoised
def without_shortcuts(program: Program) -> Program:
    """It computes the same values."""
    if not any(_is_shortcut(x) for each in program.function.reachable() for x in each.body.walk()):
        return program
    with room_to_recurse():
        function = flattened(program.function)
        return program.remade(
            program.parameters, _LongWay(builder_like(function)).function(function)
        )


def _text(span: Span) -> str:
    return linecache.getline(span.file, span.line)[span.column : span.end_column]


def _is_shortcut(instr: Instr) -> bool:
    if not instr.span or instr.op not in (op.EQ, op.NE, op.LT):
        return False
    text, names = _text(instr.span), SKIPPED_VALUES.get(os.path.basename(instr.span.file), ())
    return text == _STRETCHED or any(text in (f"{x} == 0.0", f"{x} != 0.0") for x in names)


class _LongWay(Rewriter):
    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if not _is_shortcut(instr):
            return super().instruction(instr, args)
        if instr.op is op.LT:
            return [self.builder.apply(op.LE, *args)]
        return [FALSE if instr.op is op.EQ else TRUE]


@func_jvp(maths.quat_to_vel)
def _rotation_vector_tangent(q: quat, dq: quat) -> vec3:
    axis, d_axis = vec3(q[1], q[2], q[3]), vec3(dq[1], dq[2], dq[3])
    sine = wp.length(axis)
    if sine == 0.0:
        return d_axis * (2.0 / q[0])
    unit = axis / sine
    d_sine = wp.dot(unit, d_axis)
    d_angle = (q[0] * d_sine - sine * dq[0]) * (2.0 / (sine * sine + q[0] * q[0]))
    return (d_axis - unit * d_sine) * (wp.dot(maths.quat_to_vel(q), unit) / sine) + unit * d_angle
