"""The derivatives of a pure launch: forward mode, transposition, and the one after the other.

Each launches programs that the compiler derives, through the framework's own primitive, so the
result can be batched and differentiated again. A derivative's launch has no batch axes: those of
the original become ordinary ones, which lets all members add to the cotangent of a shared input.

Tangents and cotangents are kept by the positions of their parameters. One that is missing is zero.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from treadle._frontend.lowering import room_to_recurse
from treadle._functional.carriers import is_carried_as_floats
from treadle._functional.launch import PureLaunch
from treadle._functional.shapes import Shape
from treadle._functional.signature import Role
from treadle._passes.overwrite import with_lone_sums_stored
from treadle._pipeline import Program
from treadle._pipeline.derivatives import Setting, forward, only_for, reverse
from treadle._pipeline.memo import memoised
from treadle._pipeline.ties import Ties, ties_of
from treadle._profiling import compile_timer
from treadle._stacks import on_large_stack


class Primitives(Protocol):
    """What these rules need of a framework, besides operators on its values."""

    def bind(self, launch: PureLaunch, operands: Sequence[Any]) -> list[Any]: ...

    def without_tangent(self, value: Any) -> Any: ...

    def where(self, condition: Any, on_true: Any, on_false: Any) -> Any: ...

    def keeping(self, dtype: Any) -> AbstractContextManager[Any]:
        """A scope in which arithmetic keeps this type."""


class Zeros(NamedTuple):
    """An array of zeros that does not exist yet."""

    shape: Shape  # It may leave out the axes of components.


# What a parameter holds: a value, `Zeros`, or None if it is absent.
Contents = Any
Changes = dict[int, Any]


class _Tie(NamedTuple):
    start_is_tied: Any  # Where the starting value equals the result.
    count: Any  # How many values do in all.


class _Linear(NamedTuple):
    """A program that is linear in its `tangents`, with zeros for those."""

    launch: PureLaunch
    program: Program
    contents: list[Contents]
    tangents: dict[int, int]  # From each parameter that has one, to its position.
    ties: dict[int, _Tie]


@on_large_stack
def push_forward(
    primitives: Primitives,
    launch: PureLaunch,
    operands: Sequence[Any],
    results: Sequence[Any],
    tangents: Mapping[int, Any],
) -> Changes:
    """The results' tangents. They come from a launch of their own, so the results need none."""
    changes = {k: x for k, x in tangents.items() if _holds_floats(launch, k)}
    if (linear := _linearised(primitives, launch, operands, results, changes)) is None:
        return changes
    _drop_beaten_starts(primitives, linear, changes)
    given = {linear.tangents[k]: changes[k] for k in changes.keys() & linear.tangents.keys()}
    if given.keys() & linear.program.used:
        contents = [given.get(k, each) for k, each in enumerate(linear.contents)]
        wanted = linear.tangents.values()
        contents = _run(primitives, linear.launch, linear.program, contents, wanted)
        changes.update({k: contents[position] for k, position in linear.tangents.items()})
    changes = _nonzero(changes)
    _share_among_ties(primitives, linear, changes)
    return changes


@on_large_stack
def pull_back(
    primitives: Primitives,
    launch: PureLaunch,
    operands: Sequence[Any],
    results: Sequence[Any],
    wanted: Collection[int],
    cotangents: Mapping[int, Any],
) -> Changes:
    """The transpose of `push_forward`, for a framework that cannot find that by itself.

    It reads the `results` only of a launch that `takes_extrema`.
    """
    changes = {k: x for k, x in cotangents.items() if _holds_floats(launch, k)}
    if linear := _linearised(primitives, launch, operands, results, wanted):
        _share_among_ties(primitives, linear, changes)
        tangents = linear.tangents
        seeds = {position: changes.pop(k) for k, position in tangents.items() if k in changes}
        unknown = [tangents[k] for k in wanted if k in tangents]
        found = _transposed(
            primitives, linear.launch, linear.program, linear.contents, unknown, seeds
        )
        changes.update(
            {k: found[position] for k, position in tangents.items() if position in found}
        )
        _drop_beaten_starts(primitives, linear, changes)
    return {k: changes[k] for k in wanted if k in changes}


@on_large_stack
def transpose(
    primitives: Primitives,
    launch: PureLaunch,
    operands: Sequence[Contents],
    cotangents: Mapping[int, Any],
) -> Changes:
    """For a launch that is linear in those of its operands that are given as `Zeros`."""
    unknown = [k for k, x in zip(launch.operands, operands, strict=True) if isinstance(x, Zeros)]
    for index in unknown:
        if not _holds_floats(launch, index):
            raise TypeError(
                f"kernel `{launch.program.name}`, parameter "
                f"`{launch.program.parameters[index].name}`: only floats can be transposed; close "
                "over this argument, or declare a float type"
            )
    seeds = {k: x for k, x in cotangents.items() if _holds_floats(launch, k)}
    return _transposed(
        primitives, launch, launch.program, _at_start(launch, operands), unknown, seeds
    )


def _holds_floats(launch: PureLaunch, index: int) -> bool:
    return is_carried_as_floats(launch.program.parameters[index].type.dtype._numpy_)


def _linearised(
    primitives: Primitives,
    launch: PureLaunch,
    operands: Sequence[Any],
    results: Sequence[Any],
    changing: Collection[int],
) -> _Linear | None:
    """None if the launch leaves all tangents as they are."""
    program, setting = launch.program, _setting(launch)
    active = frozenset(changing) & program.used
    if not active or not any(_holds_floats(launch, index) for index in program.written):
        return None
    with compile_timer(program.name):
        ties = ties_of(program, active, setting, replay=False)
        tangent = forward(ties.summing if ties else program, active, setting)
    contents, counted = _at_start(launch, operands), {}
    if ties:
        contents += [
            primitives.without_tangent(results[launch.results.index(k)]) for k in ties.arrays
        ]
        launch = _with_copies_of(launch, ties.arrays)
        counted = _count_ties(primitives, launch, ties, contents)
    positions = {k: position for position, k in enumerate(tangent.shadowed, len(contents))}
    contents += [_zeros_like(program, k, contents[k]) for k in tangent.shadowed]
    launch = _with_copies_of(launch, tangent.shadowed)
    return _Linear(launch, tangent.program, contents, positions, counted)


def _count_ties(
    primitives: Primitives, launch: PureLaunch, ties: Ties, contents: Sequence[Contents]
) -> dict[int, _Tie]:
    constants, finals = _constants(primitives, contents), contents[-len(ties.arrays) :]
    starts = [0 if isinstance(constants[k], Zeros) else constants[k] for k in ties.arrays]
    for index in ties.arrays:
        constants[index] = _zeros_like(launch.program, index, constants[index])
    counted, found = _run(primitives, launch, ties.counting, constants, ties.arrays), {}
    for index, start, final in zip(ties.arrays, starts, finals, strict=True):
        count = 0 if isinstance(counted[index], Zeros) else counted[index]
        with primitives.keeping(final.dtype):
            is_tied = (final == start) | (count == 0)
            found[index] = _Tie(is_tied, primitives.where(is_tied, count + 1, count))
    return found


def _drop_beaten_starts(primitives: Primitives, linear: _Linear, changes: Changes) -> None:
    for index in linear.ties.keys() & changes.keys():
        with primitives.keeping(changes[index].dtype):
            changes[index] = primitives.where(linear.ties[index].start_is_tied, changes[index], 0)


def _share_among_ties(primitives: Primitives, linear: _Linear, changes: Changes) -> None:
    for index in linear.ties.keys() & changes.keys():
        with primitives.keeping(changes[index].dtype):
            changes[index] = changes[index] / linear.ties[index].count


def _transposed(
    primitives: Primitives,
    launch: PureLaunch,
    program: Program,
    contents: Sequence[Contents],
    unknown: Collection[int],
    cotangents: Mapping[int, Any],
) -> Changes:
    """Those of the `unknown` parameters, in which `program` is linear."""
    changes, seeds = dict(cotangents), frozenset(cotangents)
    wanted, contents = frozenset(unknown) & program.used, list(contents)
    if wanted and seeds & program.used:
        with compile_timer(program.name):
            needed = only_for(program, seeds & program.written)
            adjoint = reverse(needed, wanted, wanted, _setting(launch))
        for index in adjoint.linear:
            contents[index] = changes.get(index, _zeros_like(program, index, contents[index]))
        if seeds & adjoint.linear & adjoint.program.used:
            writers = range(len(contents), len(contents) + len(adjoint.claimed))
            contents += [_zeros_like(program, k, contents[k]) for k in adjoint.claimed]
            launch = _with_copies_of(launch, adjoint.claimed)
            if adjoint.claiming:
                constants = _constants(primitives, contents)
                claims = _run(primitives, launch, adjoint.claiming, constants, writers)
                contents[writers.start :] = claims[writers.start :]
            contents = _run(primitives, launch, adjoint.program, contents, wanted)
            changes.update({index: contents[index] for index in wanted})
    return _nonzero({index: changes.get(index) for index in unknown})


@memoised
def _for_zeros(program: Program, zeroed: frozenset[int], rank: int) -> Program:
    with room_to_recurse():
        function = with_lone_sums_stored(program.function, zeroed, rank)
        is_same = function is program.function
        return program if is_same else program.remade(program.parameters, function)


def _run(
    primitives: Primitives,
    original: PureLaunch,
    program: Program,
    contents: Sequence[Contents],
    wanted: Collection[int],
) -> list[Contents]:
    """What the parameters hold after a derived program has run over the original's threads."""
    extents = original.batch + original.extents
    if program.written.isdisjoint(wanted) or 0 in extents:
        return list(contents)
    roles = tuple(_role(program, index, each) for index, each in enumerate(contents))
    zeroed = [index for index, role in enumerate(roles) if role is Role.OUTPUT]
    launch = original._replace(
        program=_for_zeros(program, frozenset(zeroed), len(extents)),
        roles=roles,
        extents=extents,
        output_shapes=tuple(contents[k].shape[: program.parameters[k].type.ndim] for k in zeroed),
        batch=(),
        has_side_effect=False,
        overwrites_outputs=False,
    )
    results = primitives.bind(launch, [contents[index] for index in launch.operands])
    after = list(contents)
    for index, result in zip(launch.results, results, strict=True):
        if index in launch.program.written:
            after[index] = result
    return after


def _with_copies_of(launch: PureLaunch, indices: Sequence[int]) -> PureLaunch:
    """For a derived program that appends an array shaped like each of these parameters."""
    return launch._replace(mapped=tuple((*m, *(m[k] for k in indices)) for m in launch.mapped))


def _role(program: Program, index: int, contents: Contents) -> Role:
    """Leaving out what is not used also keeps JAX from saving it for the backward pass."""
    if contents is None or index not in program.used:
        return Role.ABSENT
    if isinstance(contents, Zeros):
        return Role.OUTPUT
    return Role.IN_OUT if index in program.written else Role.INPUT


def _at_start(launch: PureLaunch, operands: Sequence[Any]) -> list[Contents]:
    contents: list[Contents] = [None] * len(launch.roles)
    for index, operand in zip(launch.operands, operands, strict=True):
        contents[index] = operand
    for index, _, shape in launch.outputs():
        contents[index] = Zeros(shape)
    return contents


def _zeros_like(program: Program, index: int, contents: Contents) -> Contents:
    if contents is None:
        return None
    ndim = program.parameters[index].type.ndim
    return Zeros(tuple(contents.shape[:ndim]) if ndim else ())  # JAX's literals have no `shape`.


def _is_value(contents: Contents) -> bool:
    return contents is not None and not isinstance(contents, Zeros)


def _nonzero(changes: Mapping[int, Contents]) -> Changes:
    return {index: each for index, each in changes.items() if _is_value(each)}


def _constants(primitives: Primitives, contents: Sequence[Contents]) -> list[Contents]:
    return [primitives.without_tangent(x) if _is_value(x) else x for x in contents]


def _setting(launch: PureLaunch) -> Setting:
    # Claims leave out the mapped axes, so they hold however the batch is divided among devices.
    is_busy = tuple(extent not in (0, 1) for extent in launch.batch + launch.extents)
    return Setting(is_busy, member_axes=len(launch.mapped))
