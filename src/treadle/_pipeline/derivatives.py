"""The derivatives of programs, which are programs too.

A derivative keeps its program's parameters, in their places, and adds more at the end. Any batch
axes become ordinary axes of its launch. The caller says which axes have more than one thread, and
which parameters share memory; their tangents must share it likewise.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treadle._analysis.aliases import Aliases
from treadle._analysis.effects import PARAMETERS, effects_of, positions
from treadle._autodiff.activity import Activity
from treadle._autodiff.claims import (
    Claims,
    contested,
    in_thread_order,
    last_thread_first,
    linear_stores,
    read_back,
    takes_slots,
)
from treadle._autodiff.forward import refusal, with_tangents
from treadle._autodiff.poles import without_poles
from treadle._autodiff.pruning import pruned
from treadle._autodiff.splitting import with_split_values
from treadle._autodiff.transpose import transposed
from treadle._frontend.lowering import room_to_recurse
from treadle._ir import ops
from treadle._ir.nodes import Function, Instr
from treadle._ir.ops import Update
from treadle._passes.dead_code import needed_by
from treadle._passes.inline import flattened
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import Parameter, Program, owners
from treadle._types import ArrayType, int64, vector

Pairs = tuple[tuple[int, int], ...]


class Setting(NamedTuple):
    """`is_busy` has an entry for each launch axis: whether it may have more than one thread."""

    is_busy: tuple[bool, ...]
    overlaps: Pairs = ()
    member_axes: int = 0  # Threads that differ on these leading axes never store to one cell.

    @property
    def busy_axes(self) -> list[int]:
        return [axis for axis, is_busy in enumerate(self.is_busy) if is_busy]


class Forward(NamedTuple):
    """`program` takes a tangent array for each of the `shadowed` parameters, and updates those.

    It leaves out the original's stores unless it reads them back, so the arrays that it still
    writes besides the tangents are scratch: they must start as they did for the original.
    """

    program: Program
    shadowed: tuple[int, ...]
    setting: Setting


class Reverse(NamedTuple):
    """`program` takes cotangents in place of the `linear` parameters, and updates them in place
    from those after the launch to those before it. Other arrays that it writes are scratch.

    If there is `claiming`, that runs first on the same arguments, and writes only scratch and the
    arrays that both add at the end: one for each of `claimed`, of its shape, starting at zero.
    """

    program: Program
    linear: frozenset[int]
    claiming: Program | None
    claimed: tuple[int, ...]


def _in_ir(program: Program, positions: Iterable[int]) -> list[int]:
    owner_of = owners(program.parameters)
    return [owner_of.index(position) for position in positions]


def pairs_in_ir(program: Program, pairs: Pairs) -> list[tuple[int, int]]:
    return [(a, b) for a, b in (_in_ir(program, pair) for pair in pairs)]


def activity_in(
    program: Program, function: Function, seeds: Iterable[int], setting: Setting
) -> tuple[Activity, list[int]]:
    """Also gives the program's active parameters."""
    params = function.body.params
    aliases = Aliases(function, pairs_in_ir(program, setting.overlaps))
    activity = Activity(function, aliases, [params[k] for k in _in_ir(program, seeds)])
    pairs = zip(params, owners(program.parameters), strict=True)
    return activity, [owner for param, owner in pairs if param in activity]


def _derived(
    program: Program, title: str, more: Sequence[Parameter], function: Function
) -> Program:
    name, parameters = f"{title} of {program.name}", [*program.parameters, *more]
    return program.remade(parameters, function, name, is_derivative=True)


@memoised
def forward(
    program: Program, active: frozenset[int], setting: Setting, replay: bool = False
) -> Forward:
    """`active` holds the array parameters whose tangents may not be zero.

    With `replay`, functions run their `func_replay` forms, for arrays that are past the launch.
    """
    with room_to_recurse():
        function = flattened(program.function, replay=replay)
        activity, shadowed = activity_in(program, function, active, setting)
        if (prepared := without_poles(with_split_values(function, activity))) is not function:
            function = prepared
            activity, shadowed = activity_in(program, function, active, setting)
        count = len(program.parameters)
        tangent_of = {position: count + k for k, position in enumerate(shadowed)}
        pairs = [(tangent_of[a], tangent_of[b]) for a, b in setting.overlaps if a in tangent_of]
        setting = setting._replace(overlaps=(*setting.overlaps, *pairs))
        more = [Parameter(*program.parameters[k]) for k in shadowed]
        more = [Parameter(f"the tangent of {name}", type) for name, type in more]
        moving = [x for x in function.body.walk() if x.op in ops.ACCESSES and activity.moves(x)]
        shared = set(contested(function, activity, setting.busy_axes, moving))
        function = with_tangents(function, activity, replay, shared)
        whole = _derived(program, "the tangent", more, function)
        tangents = list(tangent_of.values())
        function = pruned(
            whole.function, _in_ir(whole, tangents), pairs_in_ir(whole, setting.overlaps)
        )
        activity, _ = activity_in(whole, function, tangents, setting)
        stores = contested(function, activity, setting.busy_axes, linear_stores(function, activity))
        ordered = in_thread_order(function, set(stores))
        return Forward(_derived(program, "the tangent", more, ordered), tuple(shadowed), setting)


@memoised
def only_for(program: Program, wanted: frozenset[int]) -> Program:
    """Drops the other results: a cotangent of zeros would cost time, and turn infinities to NaN."""
    if wanted == program.written:
        return program
    with room_to_recurse():
        function = pruned(flattened(program.function), _in_ir(program, sorted(wanted)))
        return program.remade(program.parameters, function)


@memoised
def reverse(
    program: Program, linear: frozenset[int], wanted: frozenset[int], setting: Setting
) -> Reverse:
    """The transpose of a program that is linear in some arrays, as `forward`'s is in its tangents.

    Only the `wanted` ones are sure to end with their cotangents. Arrays that receive linear values
    are linear too, whether or not they are named.
    """
    with room_to_recurse():
        overlaps = pairs_in_ir(program, setting.overlaps)
        function = flattened(program.function, keep_tiles=False)
        _, found = activity_in(program, function, linear, setting)
        function = pruned(function, _in_ir(program, found), overlaps)
        activity, _ = activity_in(program, function, found, setting)
        _check_independence(function, activity, setting)
        stores = contested(function, activity, setting.busy_axes, linear_stores(function, activity))
        claiming, claimed, more, loads = None, [], [], set[Instr]()
        if stores:
            _check_unaliased(function, stores, overlaps)
            loads = read_back(function, activity, set(stores))
        takes_turns = bool(loads) and not takes_slots(function, activity)
        if stores and not takes_turns:
            axes = range(setting.member_axes, len(setting.is_busy))
            claims = Claims(function, activity, stores, loads, axes)
            params, owner_of = function.body.params, owners(program.parameters)
            for k in claims.arrays:
                size, ndim = claims.type_for(params[k])
                name = f"the writers of {program.parameters[owner_of[k]].name}"
                more.append(Parameter(name, ArrayType(vector(size // 8, int64), ndim)))
                claimed.append(owner_of[k])
            writers = range(len(params), len(params) + len(more))
            claiming = _derived(
                program, "the claims", more, pruned(claims.rewritten(True), writers, overlaps)
            )
            function = claims.rewritten(False)
        linear_in_ir, before = _in_ir(program, found), _written(function)
        function = transposed(function, linear_in_ir, overlaps)
        # Any print, check or store that is new comes from a user's rule, which means it to happen.
        by_rules = _written(function) - before - set(linear_in_ir)
        # Threads that take turns leave their cotangents for each other.
        kept = linear_in_ir if takes_turns else _in_ir(program, wanted)
        function = pruned(function, [*kept, *by_rules], overlaps, reports=True)
        if takes_turns:
            activity, _ = activity_in(program, function, found, setting)
            function = last_thread_first(function, activity, setting.busy_axes)
        return Reverse(
            _derived(program, "the transpose", more, function),
            frozenset(found),
            claiming,
            tuple(claimed),
        )


def _written(function: Function) -> set[int]:
    return set(positions(effects_of(function).by(ops.STORE, *ops.ATOMICS) & PARAMETERS))


def _check_independence(function: Function, activity: Activity, setting: Setting) -> None:
    """Reverse mode runs threads in any order, so none may see another's active values."""
    accesses = [x for x in function.body.walk() if x.op in ops.ACCESSES and activity.moves(x)]
    shared = set(contested(function, activity, setting.busy_axes, accesses))
    used = needed_by(function.body, [value for x in accesses for value in ops.values_of(x)])
    of = activity.aliases.of
    changed = {of(access.args[0]) for access in shared if access.op is not ops.LOAD}
    has_locks = any(
        instr.op is ops.FETCH
        and instr.attr in (Update.CAS, Update.EXCHANGE)
        and not activity.moves(instr)
        for instr in function.body.walk()
    )
    for access in accesses:
        if access in shared and not used.isdisjoint(access.results):
            if access.op is ops.FETCH or (has_locks and of(access.args[0]) in changed):
                hint = "use forward mode, or read the array in a later launch"
                raise refusal(access, "it gives a float that depends on other threads' turns", hint)


def _check_unaliased(
    function: Function, stores: Sequence[Instr], overlaps: Sequence[tuple[int, int]]
) -> None:
    params, apart = function.body.params, Aliases(function)
    stored = {apart.of(store.args[0]): store for store in stores}
    for a, b in overlaps:
        if apart.of(params[a]) in stored and apart.of(params[b]) in stored:
            hint = "pass the array once, or pass a copy"
            raise refusal(
                stored[apart.of(params[b])], "it stores to two arguments that overlap", hint
            )
