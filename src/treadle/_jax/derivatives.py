"""The primitive's rules for forward mode and for transposition.

Each launches a program that the compiler derives, through the same primitive, so the result can be
batched and differentiated again. A derivative's launch has no batch axes: those of the original
become ordinary ones, which lets all members add to the cotangent of an input that they share.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax.interpreters import ad

from treadle._frontend.lowering import room_to_recurse
from treadle._jax.carriers import carrier_of, keeping
from treadle._jax.launch import JaxLaunch
from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._passes.overwrite import with_lone_sums_stored
from treadle._pipeline import Program
from treadle._pipeline.derivatives import Setting, forward, only_for, reverse
from treadle._pipeline.memo import memoised
from treadle._pipeline.ties import Ties, ties_of
from treadle._profiling import compile_timer
from treadle._stacks import on_large_stack
from treadle._types.brain_float import kind_of

Bind = Callable[[JaxLaunch, Sequence[Any]], list[Any]]


class _Zeros(NamedTuple):
    """An array of zeros that does not exist yet. The shape has no component axes."""

    shape: Shape


# What a parameter holds: a JAX value, `_Zeros`, or None if it is absent.
Contents = Any


@on_large_stack
def jvp(
    bind: Bind, primals: Sequence[Any], tangents: Sequence[Any], *, launch: JaxLaunch
) -> tuple[list[Any], list[Any]]:
    """The tangents come from a launch of their own, so JAX sees that the results need none."""
    results = bind(launch, primals)
    changes = _nonzero(launch, launch.operands, tangents)
    active = frozenset(changes) & launch.program.used
    if active and any(_holds_floats(launch, index) for index in launch.program.written):
        with compile_timer(launch.program.name):
            ties = ties_of(launch.program, active, _setting(launch), replay=False)
            tangent = forward(ties.summing if ties else launch.program, active, _setting(launch))
        contents, wider, counts = _at_start(launch, primals), launch, {}
        if ties:
            wider = _with_copies_of(launch, ties.arrays)
            contents += [_without_tangent(results[launch.results.index(k)]) for k in ties.arrays]
            for index, is_tied, counts[index] in _count_ties(bind, wider, ties, contents):
                if index in changes:
                    with keeping(counts[index].dtype):
                        changes[index] = jax.numpy.where(is_tied, changes[index], 0)
        shadows = range(len(contents), len(contents) + len(tangent.shadowed))
        contents += [changes.get(k, _zeros_like(launch, k, contents[k])) for k in tangent.shadowed]
        seeds = {shadows[tangent.shadowed.index(index)] for index in active}
        if seeds & tangent.program.used:
            wider = _with_copies_of(wider, tangent.shadowed)
            contents = _run(bind, wider, tangent.program, contents, shadows)
            changes.update(zip(tangent.shadowed, contents[shadows.start :], strict=True))
        for index in counts.keys() & changes.keys():
            if not isinstance(changes[index], _Zeros):
                with keeping(counts[index].dtype):
                    changes[index] = changes[index] / counts[index]
    return results, [
        _as_tangent(changes.get(index), jax.typeof(result))
        for index, result in zip(launch.results, results, strict=True)
    ]


def _count_ties(
    bind: Bind, launch: JaxLaunch, ties: Ties, contents: Sequence[Contents]
) -> Iterator[tuple[int, Any, Any]]:
    """For each array, where its start ties with its result, and how many values do in all."""
    constants, finals = list(map(_without_tangent, contents)), contents[-len(ties.arrays) :]
    starts = [0 if isinstance(constants[k], _Zeros) else constants[k] for k in ties.arrays]
    for index in ties.arrays:
        constants[index] = _zeros_like(launch, index, constants[index])
    counted = _run(bind, launch, ties.counting, constants, ties.arrays)
    for index, start, final in zip(ties.arrays, starts, finals, strict=True):
        count = 0 if isinstance(counted[index], _Zeros) else counted[index]
        with keeping(final.dtype):
            is_tied = (start == final) | (count == 0)
            count += is_tied.astype(final.dtype)
        yield index, is_tied, count


@on_large_stack
def transpose(
    bind: Bind, cotangents: Sequence[Any], *operands: Any, launch: JaxLaunch
) -> list[Any]:
    unknown = {
        index: operand.aval
        for index, operand in zip(launch.operands, operands, strict=True)
        if isinstance(operand, ad.UndefinedPrimal)
    }
    changes = _nonzero(launch, launch.results, cotangents)
    wanted, seeds = frozenset(unknown) & launch.program.used, frozenset(changes)
    for index in unknown:
        if not _holds_floats(launch, index):
            raise TypeError(
                f"kernel `{launch.program.name}`, parameter "
                f"`{launch.program.parameters[index].name}`: only floats can be transposed; close "
                "over this argument, or declare a float type"
            )
    if wanted and seeds & launch.program.used:
        with compile_timer(launch.program.name):
            program = only_for(launch.program, seeds & launch.program.written)
            adjoint = reverse(program, wanted, wanted, _setting(launch))
        contents = _at_start(launch, operands)
        for index in adjoint.linear:
            contents[index] = changes.get(index, _zeros_like(launch, index, contents[index]))
        if seeds & adjoint.linear & adjoint.program.used:
            writers = range(len(contents), len(contents) + len(adjoint.claimed))
            contents += [_zeros_like(launch, index, contents[index]) for index in adjoint.claimed]
            launch = _with_copies_of(launch, adjoint.claimed)
            if adjoint.claiming:
                constants = [_without_tangent(each) for each in contents]
                claims = _run(bind, launch, adjoint.claiming, constants, writers)
                contents[writers.start :] = claims[writers.start :]
            contents = _run(bind, launch, adjoint.program, contents, wanted)
            changes.update({index: contents[index] for index in wanted})
    return [
        _as_tangent(changes.get(index), unknown[index]) if index in unknown else None
        for index in launch.operands
    ]


@memoised
def _for_zeros(program: Program, zeroed: frozenset[int], rank: int) -> Program:
    with room_to_recurse():
        function = with_lone_sums_stored(program.function, zeroed, rank)
        is_same = function is program.function
        return program if is_same else program.remade(program.parameters, function)


def _run(
    bind: Bind,
    original: JaxLaunch,
    program: Program,
    contents: Sequence[Contents],
    wanted: Collection[int],
) -> list[Contents]:
    """What the parameters hold after a derived program has run over the original's threads."""
    extents = original.batch + original.extents
    if program.written.isdisjoint(wanted) or 0 in extents:
        return list(contents)
    roles = tuple(_role(program, index, each) for index, each in enumerate(contents))
    shapes = [x.shape for x, role in zip(contents, roles, strict=True) if role is Role.OUTPUT]
    zeroed = frozenset(index for index, role in enumerate(roles) if role is Role.OUTPUT)
    program = _for_zeros(program, zeroed, len(extents))
    launch = original._replace(
        program=program,
        roles=roles,
        extents=extents,
        output_shapes=tuple(shapes),
        batch=(),
        has_side_effect=False,
        overwrites_outputs=False,
    )
    results = bind(launch, [contents[index] for index in launch.operands])
    after = list(contents)
    for index, result in zip(launch.results, results, strict=True):
        if index in program.written:
            after[index] = result
    return after


def _with_copies_of(launch: JaxLaunch, indices: Sequence[int]) -> JaxLaunch:
    """For a derived program that appends an array shaped like each of these parameters."""
    return launch._replace(mapped=tuple((*m, *(m[k] for k in indices)) for m in launch.mapped))


def _role(program: Program, index: int, contents: Contents) -> Role:
    """Leaving out what is not used also keeps JAX from saving it for the backward pass."""
    if contents is None or index not in program.used:
        return Role.ABSENT
    if isinstance(contents, _Zeros):
        return Role.OUTPUT
    return Role.IN_OUT if index in program.written else Role.INPUT


def _at_start(launch: JaxLaunch, operands: Sequence[Any]) -> list[Contents]:
    contents: list[Contents] = [None] * len(launch.roles)
    for index, operand in zip(launch.operands, operands, strict=True):
        contents[index] = operand
    for index, _, shape in launch.outputs():
        contents[index] = _Zeros(shape)
    return contents


def _zeros_like(launch: JaxLaunch, index: int, contents: Contents) -> Contents:
    if contents is None or isinstance(contents, _Zeros):
        return contents
    aval = contents.aval if isinstance(contents, ad.UndefinedPrimal) else jax.typeof(contents)
    return _Zeros(aval.shape[: launch.program.parameters[index].type.ndim])


def _setting(launch: JaxLaunch) -> Setting:
    # Claims leave out the mapped axes, so they hold however the batch is divided among devices.
    is_busy = tuple(extent not in (0, 1) for extent in launch.batch + launch.extents)
    return Setting(is_busy, member_axes=len(launch.mapped))


def _holds_floats(launch: JaxLaunch, index: int) -> bool:
    return kind_of(carrier_of(launch.program.parameters[index].type.dtype._numpy_)[1]) == "f"


def _nonzero(launch: JaxLaunch, indices: Sequence[int], tangents: Sequence[Any]) -> dict[int, Any]:
    return {
        index: tangent
        for index, tangent in zip(indices, tangents, strict=True)
        if _holds_floats(launch, index) and not isinstance(tangent, ad.Zero)
    }


def _without_tangent(contents: Contents) -> Contents:
    is_traced = isinstance(contents, jax.core.Tracer)
    return jax.lax.stop_gradient(contents) if is_traced else contents


def _as_tangent(contents: Contents, primal: Any) -> Any:
    """A tangent or cotangent of the type that JAX expects beside the abstract value `primal`."""
    if contents is None or isinstance(contents, _Zeros):
        return ad.Zero(primal.to_tangent_aval())
    if primal.sharding.mesh.explicit_axes and jax.typeof(contents).sharding != primal.sharding:
        sharding: Any = jax.sharding
        return sharding.reshard(contents, primal.sharding)
    return contents
