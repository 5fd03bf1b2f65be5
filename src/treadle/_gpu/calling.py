"""Compiles a routine for its arguments, which may be numbers, tuples of them, or constants."""

import functools
from collections.abc import Iterator
from typing import Any

from treadle._frontend.lowering import lower_call
from treadle._frontend.values import scalar
from treadle._ir.nodes import Function, Value
from treadle._ir.scalars import Scalar
from treadle._library.prelude import PRELUDE
from treadle._passes.dead_code import without_dead_code
from treadle._passes.inline import inlined


def leaves(arguments: Any, kind: type) -> Iterator[Any]:
    """The arguments that are known only at run time, which have the class `kind`."""
    if isinstance(arguments, kind):
        yield arguments
    elif type(arguments) is tuple:
        for argument in arguments:
            yield from leaves(argument, kind)


def mapped(arguments: Any, kind: type, function: Any) -> Any:
    if isinstance(arguments, kind):
        return function(arguments)
    if type(arguments) is tuple:
        return tuple(mapped(argument, kind, function) for argument in arguments)
    return arguments


def compiled(routine: Any, arguments: tuple[Any, ...], kind: type, type_of: Any) -> Function:
    return _compiled(routine, mapped(arguments, kind, type_of))


@functools.cache
def _compiled(routine: Any, pattern: tuple[Any, ...]) -> Function:
    operands = mapped(pattern, Scalar, lambda type: scalar(Value(type)))
    return without_dead_code(inlined(lower_call(PRELUDE, routine, operands)))
