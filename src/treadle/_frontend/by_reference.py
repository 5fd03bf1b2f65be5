"""Passes the arguments of `wp.ref` parameters, in one of three forms: the IR has no pointers.

| The argument | The callee gets |
|---|---|
| Part of a variable that no other reference reaches | Its value, and returns the new one |
| Part of an array's element | The array and the indices, so that it loads and stores itself |
| Part of a variable that another reaches, as in `f(v, v.x)` | That whole variable, and each path |
"""

import ast
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from treadle._diagnostics import CompileError
from treadle._frontend.function import Definition, Function
from treadle._frontend.references import Argument, Cell, Choice, Reference, Selection, Variable
from treadle._frontend.values import Operand, Typed, is_array, is_tile, scalar
from treadle._ir.builder import Builder
from treadle._ir.ops import Place

_WHOLE = "<whole {}>"


class Referent(tuple[Operand, ...]):
    """A root, and then the steps from it. As a tuple of operands, it can be a function's argument.

    The root is a cell's type and place, or the name of one of the callee's variables. A step is a
    type, with constant positions or a run-time index.
    """

    @staticmethod
    def of(place: Reference, root_name: str = "") -> "Referent":
        if isinstance(place, Selection):
            step: Operand = place.type, tuple(place.positions)
        elif isinstance(place, Choice):
            step = place.type, scalar(place.index)
        elif isinstance(place, Cell):
            parts = [Typed(value.type, [value]) for value in place.place.operands]
            return Referent([(place.type, *parts)])
        else:
            return Referent([root_name])
        return Referent([*Referent.of(place.whole, root_name), step])

    @property
    def variable(self) -> str | None:
        return self[0] if isinstance(self[0], str) else None

    def place(self, builder: Builder, variable: Callable[[str], Reference]) -> Reference:
        root, *steps = self
        if self.variable:
            place = variable(root)
        else:
            array, offset, *indices = (part.value for part in root[1:])
            place = Cell(builder, root[0], Place(array, offset, indices))
        for type, where in steps:
            if isinstance(where, tuple):
                place = Selection(builder, place, type, where)
            else:
                place = Choice(builder, place, type, where.value)
        return place


def names_passed_by_reference(callee: object, call: ast.Call) -> list[str]:
    """The arguments that are bare names, and that some overload takes as a `wp.ref`."""
    if not isinstance(callee, Function):
        return []
    names = []
    for definition in callee._definitions:
        if definition.references:
            passed = dict(zip(definition.signature.parameters, call.args, strict=False))
            passed |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            nodes = map(passed.get, definition.references)
            names += [node.id for node in nodes if isinstance(node, ast.Name)]
    return names


def _root(place: Reference) -> Reference:
    return _root(place.whole) if isinstance(place, Selection | Choice) else place


def _identity(root: Reference) -> Any:
    if isinstance(root, Cell):
        return root.place.array
    return root.name if isinstance(root, Variable) else root


def _place(definition: Definition, name: str, argument: Operand) -> Reference:
    place = argument.place if isinstance(argument, Argument) else argument
    if not isinstance(place, Reference) or place.is_temporary:
        raise CompileError(
            f"cannot call `{definition.source.name}`: `{name}` is a `wp.ref`, so its argument must "
            "be addressable: a variable, an array's element, or a part of one",
            hint="assign the value to a variable first",
        )
    return place


def pass_references(
    definition: Definition, given: Mapping[str, Operand], arguments: dict[str, Operand]
) -> dict[str, Reference]:
    """Puts the references into `arguments`. Gives the places for the values that come back."""
    places = {name: _place(definition, name, given[name]) for name in definition.references}
    uses = Counter(_identity(_root(place)) for place in places.values())
    arrays = [argument.value for argument in arguments.values() if is_array(argument)]
    targets: dict[str, Reference] = {}
    wholes: dict[Any, str] = {}
    for name, place in places.items():
        root = _root(place)
        is_shared = uses[_identity(root)] > 1 or _identity(root) in arrays
        if definition.takes_values and is_shared:
            raise CompileError(
                f"cannot call `{definition.source.name}`: another argument may overlap `{name}`",
                hint="a function with a derivative of its own needs references that are apart",
            )
        if definition.takes_values or not (is_shared or isinstance(root, Cell)):
            targets[name], arguments[name] = place, place.read()
        elif isinstance(root, Cell):
            arguments[name] = Referent.of(place)
        else:
            whole = wholes.setdefault(_identity(root), _WHOLE.format(name))
            targets[whole], arguments[whole] = root, root.read()
            arguments[name] = Referent.of(place, whole)
    return targets


def changed_names(definition: Definition, arguments: Mapping[str, Operand]) -> list[str]:
    """The arguments whose last values a function returns, after its result."""
    if not definition.references:
        return list(definition.in_out)
    wholes = {each.variable for each in arguments.values() if isinstance(each, Referent)}

    def is_returned(name: str, value: Operand) -> bool:
        if name not in definition.references or isinstance(value, Referent):
            return name in wholes or name in definition.in_out
        return not (definition.takes_values and (is_array(value) or is_tile(value)))

    return [name for name, value in arguments.items() if is_returned(name, value)]
