"""A laid-out trace in JSON's types, as exported programs carry it. docs/export.md defines the
form."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from treadle._devices.devices import CPU
from treadle._jax.stored_ir import UnknownOperation
from treadle._pipeline import Program
from treadle._settings import Settings
from treadle._trace.nodes import Branch, Buffer, Copy, Fill, Launch, Loop, Step, View


def write(steps: Sequence[Step], bases: Mapping[Buffer, int]) -> tuple[list[Any], list[Program]]:
    """The rows, and the programs that they name by position."""
    programs: dict[Program, int] = {}

    def view(x: View | None) -> Any:
        return x and [bases[x.buffer], x.offset, x.shape, x.strides, x.dtype.itemsize]

    def rows(block: Sequence[Step]) -> Iterator[Any]:
        for step in block:
            match step:
                case Launch(program, extents, arguments):
                    number = programs.setdefault(program, len(programs))
                    yield ["launch", number, extents, list(map(view, arguments))]
                case Copy(target, source):
                    yield ["copy", view(target), view(source)]
                case Fill(target):
                    yield ["clear", view(target)]
                case Branch(condition, on_true, on_false):
                    yield ["if", view(condition), list(rows(on_true)), list(rows(on_false))]
                case Loop(condition, body):
                    yield ["while", view(condition), list(rows(body))]

    return list(rows(steps)), list(programs)


def read(
    stored: Sequence[Any], programs: Sequence[Program], settings: Settings
) -> tuple[list[Step], dict[Buffer, int]]:
    buffers: dict[int, Buffer] = {}

    def view(row: Any) -> Any:
        if row is None:
            return None
        base, offset, shape, strides, size = row
        buffer = buffers.setdefault(base, Buffer((0,), np.dtype(np.uint8)))
        return View(buffer, offset, tuple(shape), tuple(strides), np.dtype(f"V{size}"))

    def steps(rows: Sequence[Any]) -> Iterator[Step]:
        for row in rows:
            match row:
                case ["launch", number, extents, arguments]:
                    yield Launch(
                        programs[number], tuple(extents), list(map(view, arguments)), CPU, settings
                    )
                case ["copy", target, source]:
                    yield Copy(view(target), view(source))
                case ["clear", target]:
                    yield Fill(view(target), np.zeros(()))
                case ["if", condition, on_true, on_false]:
                    yield Branch(view(condition), list(steps(on_true)), list(steps(on_false)))
                case ["while", condition, body]:
                    yield Loop(view(condition), list(steps(body)))
                case _:
                    raise UnknownOperation(row[0])

    return list(steps(stored)), {buffer: base for base, buffer in buffers.items()}
