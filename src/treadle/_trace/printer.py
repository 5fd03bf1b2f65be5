"""A trace as text. `TREADLE_DUMP=trace` prints each one."""

from collections.abc import Iterator, Sequence
from typing import Any

from treadle._trace.nodes import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    Custom,
    Fill,
    HostCall,
    Launch,
    Loop,
    Rewind,
    Step,
    View,
    blocks_of,
)
from treadle._types.brain_float import kind_of


def to_text(steps: Sequence[Step]) -> str:
    """Buffers are numbered as they appear: `%0` if the trace owns or is given it, `@0` if bound."""
    return "\n".join(_Printer().block(steps, ""))


def _typed(dtype: Any, shape: Sequence[int]) -> str:
    name = f"struct{dtype.itemsize}" if kind_of(dtype) == "V" else dtype.name
    return f"{name}[{', '.join(map(str, shape))}]"


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Buffer, int] = {}

    def block(self, steps: Sequence[Step], indent: str) -> Iterator[str]:
        for step in steps:
            yield indent + self._heading(step)
            for position, block in enumerate(blocks_of(step)):
                if position and block:
                    yield indent + ("rule:" if type(step) is Custom else "else:")
                yield from self.block(block, indent + "  ")

    def _heading(self, step: Step) -> str:
        match step:
            case Allocate(buffer, zeroed):
                kind = "zeros" if zeroed else "allocate"
                return f"{self._name(buffer)} = {kind} {_typed(buffer.dtype, buffer.shape)}"
            case Fill(target, values):
                shown = values.item() if values.size == 1 else f"{values.size} constants"
                return f"fill {self._shown(target)} <- {shown}"
            case Copy(target, source):
                return (
                    f"{type(step).__name__.lower()} {self._shown(target)} <- {self._shown(source)}"
                )
            case Launch(program, extents, arguments):
                marks = ["&" if k in program.written else "" for k in range(len(arguments))]
                listed = ", ".join(
                    mark + self._shown(x) for mark, x in zip(marks, arguments, strict=True)
                )
                return f"launch `{program.name}` over {list(extents)} ({listed})"
            case Rewind(target, earlier):
                return f"rewind {self._shown(target)} <- {self._shown(earlier)}"
            case Branch(condition):
                return f"if {self._shown(condition)}:"
            case Loop(condition):
                return f"while {self._shown(condition)}:"
            case Custom(_, _, sources, targets, tangents):
                listed = self._operands(sources, targets)
                return f"custom ({listed}) with tangents ({', '.join(map(self._shown, tangents))}):"
            case HostCall(name, sources, targets):
                return f"host {name} ({self._operands(sources, targets)})"

    def _operands(self, sources: Sequence[View], targets: Sequence[View]) -> str:
        return ", ".join([*map(self._shown, sources), *["&" + self._shown(x) for x in targets]])

    def _name(self, buffer: Buffer) -> str:
        number = self._numbers.setdefault(buffer, len(self._numbers))
        return f"{'%' if buffer.address is None else '@'}{number}"

    def _shown(self, value: object) -> str:
        if not isinstance(value, View):
            return " ".join(str(value).split())
        name = self._name(value.buffer)
        if value.is_whole and value.dtype == value.buffer.dtype:
            return name
        strides = "" if value.is_packed else f" by {list(value.strides)}"
        return f"{name}+{value.offset}:{_typed(value.dtype, value.shape)}{strides}"
