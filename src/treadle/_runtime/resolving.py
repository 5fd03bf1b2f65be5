"""Has a launch take the resources behind its ids as arguments, and not from the handle table.

Then whatever reasons about arguments needs no special case: overlap, tapes, batches, derivatives.

A lookup's layout may be just the first fields of the resource's own, with the same `KIND`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from treadle._frontend.lowering import lower_call, room_to_recurse
from treadle._frontend.values import unknown
from treadle._ir.arithmetic import EQ
from treadle._ir.builder import Builder
from treadle._ir.nodes import Function, Value
from treadle._ir.ops import Failure
from treadle._library import handles
from treadle._library.prelude import PRELUDE
from treadle._pipeline import Parameter, Program
from treadle._pipeline.lookups import ids_looked_up, with_lookups_replaced
from treadle._pipeline.memo import memoised
from treadle._pipeline.program import INDIRECT
from treadle._runtime import resources
from treadle._runtime.calls import Call
from treadle._runtime.deferred import Deferred
from treadle._runtime.resources import Members, Resource
from treadle._types import ArrayType, uint64
from treadle._types.brain_float import kind_of


def _parameters(layout: Any, number: int) -> list[Parameter]:
    members = {"id": uint64, "record": ArrayType(handles.RecordWords, 1)}
    members |= handles.arrays_of(layout)
    return [Parameter(f"{layout.NAME} {number}.{name}", type) for name, type in members.items()]


@memoised
def taking_resources(
    program: Program, layouts: tuple[Any, ...], in_table: frozenset[Any]
) -> Program:
    """For each of `layouts` it takes an id, a record and that resource's arrays. Any other id is
    looked up as before if its layout is `in_table`, and is otherwise an error."""
    groups = [_parameters(layout, number) for number, layout in enumerate(layouts)]

    def replace(
        builder: Builder, lookup: Function, id: Value, given: Sequence[Value]
    ) -> list[Value]:
        assert lookup.rule
        layout, remaining = lookup.rule.resource, iter(given)
        every = [[next(remaining) for _ in group] for group in groups]
        pairs, used = zip(every, layouts, strict=True), len(_parameters(layout, 0))
        options = [x[:used] for x, its in pairs if its.KIND == layout.KIND]

        def among(options: list[list[Value]]) -> list[Value]:
            if not options:
                return builder.call(lookup, [id])
            is_this = builder.apply(EQ, id, options[0][0])
            if len(options) == 1 and layout.KIND not in {x.KIND for x in in_table}:
                builder.check(is_this, Failure("ValueError", handles.not_alive(layout)), id)
                return builder.call(handles.from_arguments(PRELUDE, layout), options[0])
            with builder.region([]) as this:
                this.yields = builder.call(handles.from_arguments(PRELUDE, layout), options[0])
            with builder.region([]) as others:
                others.yields = among(options[1:])
            return builder.branch(is_this, this, others)

        return among(options)

    return with_lookups_replaced(program, [x for group in groups for x in group], replace)


def _field_count(layout: Any) -> int:
    return len(layout._fields_)


@memoised
def written_layouts(program: Program) -> tuple[Any, ...]:
    """Of the resources whose arrays it may write through their ids."""
    if INDIRECT not in program.all_written:
        return ()
    own, by_length = len(program.parameters), sorted(ids_looked_up(program), key=_field_count)
    return tuple(
        layout
        for layout in {x.KIND: x for x in by_length}.values()
        if any(k >= own for k in taking_resources(program, (layout,), frozenset()).written)
    )


@memoised
def refusing_later_builds(program: Program) -> Program:
    """It takes a reading of the table's clock, and fails on a resource that was built since."""
    with room_to_recurse():
        check = lower_call(PRELUDE, handles.check_not_rebuilt, (unknown(uint64), unknown(uint64)))

    def replace(
        builder: Builder, lookup: Function, id: Value, as_of: Sequence[Value]
    ) -> list[Value]:
        builder.call(check, [id, *as_of])
        return builder.call(lookup, [id])

    return with_lookups_replaced(program, [Parameter("the clock", uint64)], replace)


def named_by(call: Call) -> tuple[list[Resource], list[Resource], set[Any]]:
    """The live resources that a launch is sure to name, all others that it may, and the layouts
    for which it may come by ids that are unknown now."""
    named, others, open_layouts = list[Resource](), list[Resource](), set()
    for layout, ids in ids_looked_up(call.program).items():
        given = [call.values[k] for k in sorted(ids.parameters)]
        known = [*[int(x) for x in given if not isinstance(x, Deferred)], *sorted(ids.constants)]
        found = [x for x in map(resources.alive.get, dict.fromkeys(known)) if x is not None]
        named += [x for x in found if x.LAYOUT.KIND == layout.KIND]
        if ids.has_others or any(isinstance(x, Deferred) for x in given):
            open_layouts.add(layout)
            alive = resources.alive.values()
            others += [x for x in alive if x.LAYOUT.KIND == layout.KIND and x not in found]
    return named, others, open_layouts


def for_derivative(
    call: Call, traced: Collection[Resource], takes_all_named: bool
) -> tuple[Call, list[Resource], list[Resource]]:
    """Resolves at least the resources that have floats, and those that exist only in a trace. Also
    gives those that it has resolved, and those that the launch may still find in the table."""
    if not ids_looked_up(call.program):
        return call, [], []
    named, others, in_table = named_by(call)
    chosen, left = list[Resource](), list[Resource]()
    with_floats = {layout.KIND for layout in ids_looked_up(call.program) if _has_floats(layout)}
    for resource in *named, *others:
        if resource in traced or resource.device is call.device or resource in named:
            is_needed = resource in traced or resource.LAYOUT.KIND in with_floats
            if is_needed or (takes_all_named and resource in named):
                chosen.append(resource)
            else:
                left.append(resource)
    in_table = {x for x in in_table | {each.LAYOUT for each in left} if x.KIND not in with_floats}
    return resolved(call, {each: each._current() for each in chosen}, in_table), chosen, left


def _has_floats(layout: Any) -> bool:
    return any(kind_of(type.dtype._numpy_) == "f" for type in handles.arrays_of(layout).values())


def resolved(call: Call, chosen: Mapping[Resource, Members], in_table: set[Any]) -> Call:
    if not chosen:
        return call
    layouts = tuple(resource.LAYOUT for resource in chosen)
    values = list(call.values)
    for resource, members in chosen.items():
        values += uint64(resource.id), members.record, *members.arrays.values()
    program = taking_resources(call.program, layouts, frozenset(in_table))
    return call._replace(program=program, values=values)
