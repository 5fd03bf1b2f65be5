"""A launch that changes none of its operands: everything about it except those."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from treadle._functional.shapes import Shape
from treadle._functional.signature import Role
from treadle._pipeline import Parameter, Program
from treadle._pipeline.compiling import DenseLaunch
from treadle._settings import Settings

MAX_RANK = 12  # Of a launch, batch axes included.


class PureLaunch(NamedTuple):
    """It compares by content, so equal calls share compiled code.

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

    def is_filled(self, index: int, shape: Shape) -> bool:
        """Whether a pure output, of this batched shape, need not start as zeros."""
        extents = self.batch + self.extents
        is_covered = index in self.program.filled and shape == extents[: len(shape)]
        return (is_covered or self.overwrites_outputs) and 0 not in self.extents

    def batched(self, size: Any, mapped: Collection[int]) -> "PureLaunch":
        """With one more outer axis, which the `mapped` parameters and all results have.

        Other inputs are shared, not copied. The first of the new launch's `mapped` says which.
        """
        program = self.program
        if len(self.batch + self.extents) == MAX_RANK:
            raise ValueError(
                f"kernel `{program.name}`: a launch has at most {MAX_RANK} axes, counting one for "
                "each `vmap`; reshape the arguments to merge some batch axes"
            )
        with_axis = {*mapped, *self.results, *program.written}
        mask = tuple(index in with_axis for index in range(len(self.roles)))
        return self._replace(
            program=program.batched(mask), batch=(size, *self.batch), mapped=(mask, *self.mapped)
        )

    def dense(self, shapes: Mapping[int, Shape]) -> DenseLaunch:
        """`shapes` has those of the parameters that are present, without their components."""
        in_order = map(shapes.get, range(len(self.roles)))
        return DenseLaunch.of(self.program, self.batch + self.extents, in_order)

    def words(self, shapes: Mapping[int, Shape]) -> list[int]:
        """The arguments of its compiled code, for dense arrays, with zero for each address."""
        words = [*self.batch, *self.extents]
        for index, parameter in enumerate(self.program.parameters):
            shape = shapes.get(index, (0,) * parameter.type.ndim)
            size = parameter.type.dtype._size_ if index in shapes else 0
            words += 0, *shape, *(size * math.prod(shape[k + 1 :]) for k in range(len(shape)))
        return words

    def __repr__(self) -> str:
        batch = f", batch={self.batch}" if self.batch else ""
        return f"{self.program.name}(dim={self.extents}{batch})"
