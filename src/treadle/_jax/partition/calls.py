"""Launches a program from the code that takes a divided launch's place."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._functional.signature import Role
from treadle._jax import lowering, platforms
from treadle._pipeline import Program
from treadle._settings import Settings

# native/core/verdict.h has the layout.
REPORT = jax.core.ShapedArray((256,), np.dtype(np.int64))


class Manner(enum.Enum):
    PLAIN = enum.auto()
    REPORTING = enum.auto()  # It gives a report in place of raising.
    RARE = enum.auto()  # Many programs never reach it, so it is compiled when one does.


class Zeros(NamedTuple):
    """An array that the launch is to make."""

    shape: Shape
    dtype: Any


class PartCaller(NamedTuple):
    """Launches programs on the arrays that one device holds."""

    platform: platforms.Platform
    settings: Settings

    def launch(
        self,
        program: Program,
        extents: Shape,
        contents: Sequence[Any],
        manner: Manner = Manner.PLAIN,
    ) -> list[Any]:
        """What each parameter holds afterwards, and then any report. An absent one holds None."""
        roles = tuple(_role(program, index, each) for index, each in enumerate(contents))
        batch = program.batch_axes
        shapes = tuple(
            each.shape[batch : parameter.type.ndim]
            for each, parameter in zip(contents, program.parameters, strict=True)
            if isinstance(each, Zeros)
        )
        launch = PureLaunch(program, roles, extents[batch:], shapes, self.settings, extents[:batch])
        return self.run(launch, contents, manner)

    def run(self, launch: PureLaunch, contents: Sequence[Any], manner: Manner) -> list[Any]:
        avals = [jax.core.ShapedArray(contents[k].shape, contents[k].dtype) for k in launch.results]
        avals += [REPORT] if manner is Manner.REPORTING else []
        operands = [contents[index] for index in launch.operands]
        results = _part_p.bind(
            *operands, launch=launch, platform=self.platform, manner=manner, avals=tuple(avals)
        )
        after = list(contents)
        for index, result in zip(launch.results, results, strict=False):
            after[index] = result
        return [*after, *results[len(launch.results) :]]


def _role(program: Program, index: int, contents: Any) -> Role:
    if contents is None:
        return Role.ABSENT
    if isinstance(contents, Zeros):
        return Role.OUTPUT
    return Role.IN_OUT if index in program.written else Role.INPUT


def _lower(
    context: Any, *operands: Any, launch: PureLaunch, platform: Any, manner: Manner, avals: Any
) -> Any:
    reports, is_rare = manner is Manner.REPORTING, manner is Manner.RARE
    return lowering.lower_part(platform, context, operands, launch, reports, is_rare)


_part_p: Any = Primitive("treadle_part")
_part_p.multiple_results = True
_part_p.def_abstract_eval(lambda *operands, avals, **_: avals)
mlir.register_lowering(_part_p, _lower)
