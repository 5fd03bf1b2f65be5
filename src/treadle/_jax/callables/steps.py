"""What a traced function does, in terms of buffers. Each buffer becomes one JAX value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treadle._arrays.memory import Memory, Shape
from treadle._kernel import Kernel
from treadle._pipeline import Program


class NeedsHost(BaseException):
    """Tracing cannot go on. It is no `Exception`, so that the function does not catch it."""

    def __init__(self, reason: str, has_side_effect: bool = False) -> None:
        self.reason, self.has_side_effect = reason, has_side_effect


@dataclass(frozen=True, eq=False)
class Buffer:
    """Scalars without gaps: an argument, a temporary, or the span of an array from outside."""

    shape: Shape
    dtype: np.dtype[Any]


class View(NamedTuple):
    """Some scalars of a buffer, perhaps as another type of their size. Distances count scalars."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]


# Computes a by-value argument from the operands of the call.
Formula = Callable[[Sequence[Any]], Any]


class Allocate(NamedTuple):
    buffer: Buffer


class Fill(NamedTuple):
    target: View
    values: Memory


class Copy(NamedTuple):
    target: View
    source: View


class Run(NamedTuple):
    """A launch. A written view overlaps no other argument."""

    program: Program
    extents: Shape
    arguments: tuple[View | Formula | Memory | None, ...]


class Block(NamedTuple):
    steps: list["Step"]
    changed: dict[Buffer, None]  # In order: those that it writes and that are older than it.


class Branch(NamedTuple):
    condition: View
    on_true: Block
    on_false: Block


class Loop(NamedTuple):
    condition: View
    body: Block


Step = Allocate | Fill | Copy | Run | Branch | Loop


class Trace(NamedTuple):
    body: Block
    parameters: list[Buffer | None]  # None for a value or an absent array.
    outside: dict[Buffer, Memory]  # Keeps alive the bytes that the buffer spans.
    built: tuple[int, ...]  # The ids of the grids that it builds, and holds as images.
    read: set[Buffer]  # Those that some step uses without writing them.
    programs: dict[Kernel, Program]  # What each kernel that it launches had been compiled to.
