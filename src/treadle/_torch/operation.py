"""What PyTorch sees of a launch or a trace: a pure function from operands to new tensors."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle._functional.derivatives import Zeros
from treadle._functional.shapes import Shape


class ResultType(NamedTuple):
    shape: Shape
    dtype: Any  # PyTorch's.


class Operation(abc.ABC):
    """It is for operands of certain shapes. A tangent or cotangent of None is zero."""

    name: str
    result_types: Sequence[ResultType]
    has_effect = False
    is_composite = False  # Whether `expanded` takes the place of `batched` and `tangents`.
    reads_results = False  # Whether its derivatives do.

    @property
    @abc.abstractmethod
    def key(self) -> str:
        """Names it in a graph. Two with the same key differ only in their `sizes`."""

    @property
    def sizes(self) -> list[Any]:
        """The extents that may be symbols in a graph, other than those of its operands."""
        return []

    def resized(self, sizes: Sequence[Any], operands: Sequence[Any]) -> "Operation":
        return self

    @abc.abstractmethod
    def run(self, operands: Sequence[Any], addresses: list[int], device: Any) -> list[Any]:
        """The operands are dense, and their memory is on `device`, at those addresses."""

    def to_save(self, operands: Sequence[Any]) -> list[Any | Zeros]:
        """A new list of what its derivatives get in place of the operands."""
        return list(operands)

    def expanded(self, operands: Sequence[Any]) -> list[Any]:
        """Its results, by other operations."""
        raise NotImplementedError

    def batched(self, size: Any, operands: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
        """The results, with the batch as their first axis."""
        raise NotImplementedError

    def tangents(
        self, operands: Sequence[Any], results: Sequence[Any], tangents: Sequence[Any]
    ) -> list[Any]:
        raise NotImplementedError(
            f"`{self.name}` has no forward mode inside a traced graph; call the function itself"
        )

    def cotangents(
        self,
        operands: Sequence[Any],
        results: Sequence[Any],
        is_wanted: tuple[bool, ...],
        cotangents: Sequence[Any],
    ) -> list[Any]:
        raise NotImplementedError
