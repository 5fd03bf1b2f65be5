"""Refuses a function that gives its results as Python would, and not by writing to its outputs."""

import ast
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from treadle._diagnostics import CompileError
from treadle._frontend.source import Source, walk
from treadle._frontend.statics import names_in
from treadle._functional.callables.tracer import Recording
from treadle._functional.signature import Role, Signature
from treadle._trace.nodes import buffers_in, written_in
from treadle._types import Struct


class Rebinding(NamedTuple):
    """An assignment to the name of a result, which leaves the result itself as it was."""

    where: str
    is_lost: bool  # Whether it surely comes before any other use of the name.


def check_returned(declared: Signature, arguments: Sequence[Any], returned: Any) -> None:
    """Handing back the results themselves does no harm."""
    if returned is None:
        return
    results = []
    for (root, _), value in zip(declared.parameters, arguments, strict=True):
        if any(name.partition(".")[0] == root for name in declared.results):
            results += _with_members(value)
    items = returned if isinstance(returned, tuple | list) else [returned]
    if not all(item is None or any(item is result for result in results) for item in items):
        raise TypeError(
            f"`{declared.name}` returns a value, which {declared.framework.name} would not get; "
            f"write it to an output, as with `wp.copy({declared.results[-1]}, …)`, and return "
            "nothing"
        )


def _with_members(value: Any) -> list[Any]:
    members = vars(value).values() if isinstance(value, Struct) else ()
    return [value, *[each for member in members for each in _with_members(member)]]


def unwrapped(function: Any) -> Any:
    """What a `functools.partial` or a bound method calls."""
    function = getattr(function, "func", function)
    return getattr(function, "__func__", function)


def rebound_results(function: Any, declared: Signature) -> dict[str, Rebinding]:
    """Empty if the function's source is not to be had."""
    if not isinstance(function, types.FunctionType):
        return {}
    source = Source(function, {})
    try:
        statements = source.tree.body
    except CompileError:
        return {}
    found: dict[str, Rebinding] = {}
    mentioned: set[str] = set()
    for statement in statements:
        for node in walk([statement]):
            if isinstance(node, ast.Assign) and (node is statement or not _is_swap(node)):
                for target in walk(node.targets):
                    if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
                        is_first = target.id not in mentioned | names_in(node.value)
                        where = source.span(node).file_and_line
                        found.setdefault(
                            target.id, Rebinding(where, is_first and node is statement)
                        )
        mentioned |= names_in(statement)
    return {name: found[name] for name in declared.results if name in found}


def _is_swap(node: ast.Assign) -> bool:
    """As in `a, b = b, a`, whose loop may rightly make no trip."""
    return all(isinstance(each, ast.Name) for each in getattr(node.value, "elts", [node.value]))


def check_results(signature: Signature, made: Recording, rebound: Mapping[str, Rebinding]) -> None:
    unwritten, only_read = set(), set()
    written, used = written_in(made.steps), set[Any]().union(*map(buffers_in, made.steps))
    for index, buffers in enumerate(() if made.refusal else made.parameters):
        for buffer in (x for x in buffers if x.size and x not in written):
            unwritten.add(signature.parameters[index].name)
            if buffer in used and signature.roles[index] is Role.OUTPUT:
                only_read.add(index)
    for name, (where, is_lost) in rebound.items():
        if is_lost or name in unwritten:
            raise TypeError(
                f"`{signature.name}` assigns to the name `{name}` at {where}, and never writes to "
                f"the array that {signature.framework.name} gets; write `wp.copy({name}, …)` "
                "instead"
            )
    signature.check_outputs(only_read)
