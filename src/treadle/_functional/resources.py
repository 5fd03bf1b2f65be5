"""The resources, such as hash grids, that a call is given: as values, or by their ids."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from treadle._functional.framework import Framework
from treadle._functional.launch import PureLaunch
from treadle._functional.signature import Role
from treadle._library.handles import RecordWords, arrays_of
from treadle._pipeline import Program
from treadle._pipeline.lookups import ids_looked_up
from treadle._runtime import resolving
from treadle._runtime.resources import Resource
from treadle._types import ArrayType, uint64


class Outline(NamedTuple):
    """What tracing knows of a resource that is passed as a value."""

    type: type[Resource]
    constants: tuple[Any, ...]
    shapes: tuple[tuple[int, ...] | None, ...]


def taken_apart(
    framework: Framework, resource: Resource, declared: Any, blame: str
) -> tuple[list[Any], Outline]:
    """Its leaves as operands, with None for an absent array."""
    if declared is not uint64:
        raise TypeError(
            f"{blame}: a {resource.LAYOUT.NAME} goes where a kernel takes its id, a uint64"
        )
    leaves, constants = resource._flatten()
    types = ArrayType(RecordWords, 1), *arrays_of(resource.LAYOUT).values()
    operands = [
        None if x is None else framework.to_operand(x, t, blame)
        for x, t in zip(leaves, types, strict=True)
    ]
    shapes = tuple(None if x is None else x.shape[:1] for x in operands)
    return operands, Outline(type(resource), constants, shapes)


def stand_in_id(position: int) -> int:
    """For the resource that is the argument at `position`. No real id is so small."""
    return position + 1


def taking_resources(
    framework: Framework, launch: PureLaunch, program: Program, given: Mapping[int, Outline]
) -> tuple[PureLaunch, bool]:
    """`program` is the launch's, with its by-value parameters. Those that it gains are an id and
    the leaves of each resource that is `given`, and then the clock if it still uses the table."""
    for layout in resolving.written_layouts(program):
        raise TypeError(
            f"kernel `{program.name}` writes to a {layout.NAME}, but "
            f"{framework.why_inputs_stay}; launch it in a `{framework.module}_callable` that "
            f"makes the {layout.NAME}"
        )
    roles = list(launch.roles)
    if given:
        pairs = ids_looked_up(program).items()
        in_table = [
            x
            for x, ids in pairs
            if ids.has_others or any(ids.constants) or ids.parameters - given.keys()
        ]
        layouts = tuple(outline.type.LAYOUT for outline in given.values())
        program = resolving.taking_resources(program, layouts, frozenset(in_table))
        for outline in given.values():
            roles += Role.INPUT, *[Role.INPUT if shape else Role.ABSENT for shape in outline.shapes]
    if uses_table := bool(ids_looked_up(program)):
        program = resolving.refusing_later_builds(program)
        roles.append(Role.INPUT)
    return launch._replace(program=program.with_values_as_arrays(), roles=tuple(roles)), uses_table
