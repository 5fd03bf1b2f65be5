"""Turns operands back into Python objects."""

from collections.abc import Iterator
from typing import Any

from treadle._frontend.values import Operand, Typed, is_array, is_composite, members
from treadle._types import bool_, float32, int32, is_struct_type


def to_python(operand: Operand, numbers: Iterator[Any]) -> Any:
    """An object like `operand`, made of the next of `numbers`. There is none for a tile."""
    if isinstance(operand, tuple):
        return tuple(to_python(item, numbers) for item in operand)
    if not isinstance(operand, Typed):
        return operand
    if is_struct_type(operand.type):
        fields = {name: to_python(member, numbers) for name, member in members(operand).items()}
        if not operand.type._holds_arrays_:
            return operand.type._from_fields_(fields)
        instance = operand.type._zeros_()
        for name, value in fields.items():
            setattr(instance, name, value)
        return instance
    if is_array(operand):
        next(numbers)
        return None
    components = [next(numbers) for _ in operand.parts]
    if is_composite(operand):
        return operand.type._from_components_(components)
    # Python's own numbers mean these types.
    return components[0] if operand.type in (bool_, int32, float32) else operand.type(components[0])
