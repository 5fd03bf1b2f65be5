"""Everything about one call of the primitive except its operands."""

from collections.abc import Iterator
from typing import NamedTuple

from treadle._jax.shapes import Shape
from treadle._jax.signature import Role
from treadle._pipeline import Parameter, Program
from treadle._settings import Settings


class JaxLaunch(NamedTuple):
    """The primitive's one parameter. It compares by content, so equal calls share compiled code.

    The operands are the inputs and in-out arguments, and the results are the in-out arguments and
    pure outputs, each in the order of the parameters. Every result starts with all batch axes; an
    input starts with those that its type in `program` has.
    """

    program: Program  # All of its parameters are arrays.
    roles: tuple[Role, ...]
    extents: Shape  # Without batch axes.
    output_shapes: tuple[Shape, ...]  # Of the pure outputs, without batch axes.
    settings: Settings
    batch: Shape = ()
    has_side_effect: bool = False
    overwrites_outputs: bool = False  # Whether it is known to store every element of each.
    # For each leading launch axis that came from `vmap`, which parameters have it. A derivative
    # keeps these, although it has no batch axes.
    mapped: tuple[tuple[bool, ...], ...] = ()
    # The positions and values of some integers that are passed by value, and were not traced.
    integers: tuple[tuple[int, int], ...] = ()

    def mapped_axes(self, index: int) -> list[int]:
        """The mapped launch axes that a parameter's array starts with."""
        return [axis for axis, mask in enumerate(self.mapped) if mask[index]]

    def indices(self, *roles: Role) -> list[int]:
        """The positions of the parameters that have one of these roles."""
        return [index for index, role in enumerate(self.roles) if role in roles]

    @property
    def operands(self) -> list[int]:
        return self.indices(Role.INPUT, Role.IN_OUT)

    @property
    def results(self) -> list[int]:
        return self.indices(Role.IN_OUT, Role.OUTPUT)

    def outputs(self) -> Iterator[tuple[int, Parameter, Shape]]:
        """The position, parameter and batched shape of each pure output."""
        for index, shape in zip(self.indices(Role.OUTPUT), self.output_shapes, strict=True):
            yield index, self.program.parameters[index], self.batch + shape

    def __repr__(self) -> str:
        batch = f", batch={self.batch}" if self.batch else ""
        return f"{self.program.name}(dim={self.extents}{batch})"
