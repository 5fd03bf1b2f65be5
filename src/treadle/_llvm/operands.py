"""IR values as the emitter holds them: one scalar for all lanes wherever that is enough."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from treadle._analysis.access.lanes import UNIFORM, VARYING, Spread
from treadle._ir.nodes import Buffer, Const, Type
from treadle._ir.scalars import BOOL, I32, I64, Scalar
from treadle._llvm.llvm import Writer, literal, type_text


@dataclass(eq=False, slots=True)
class Operand:
    """With an exact spread, `text` is the scalar in lane 0; otherwise it is a vector."""

    type: Scalar
    spread: Spread
    text: str

    def vector(self, w: Writer) -> str:
        step, exact = self.spread
        if not exact:
            return self.text
        first = w.splat(self.type, self.text)
        if not step:
            return first
        return w.body.once(
            self, lambda: w.binary("add", self.type, first, w.steps(self.type, step))
        )

    def as_spread(self, w: Writer, spread: Spread) -> str:
        return self.text if spread.exact else self.vector(w)

    def in_lane(self, w: Writer, lane: str) -> str:
        return self.text if self.spread == UNIFORM else w.lane(self.type, self.vector(w), lane)


@dataclass(eq=False, slots=True)
class WrappedIndex(Operand):
    """Consecutive indices that may have wrapped. If `unwrapped` holds, `text` is lane 0's."""

    unwrapped: str
    make_vector: Callable[[], str]

    def vector(self, w: Writer) -> str:
        return w.body.once(self, self.make_vector)


@dataclass(eq=False, slots=True)
class Slots(Operand):
    """If `are_packed` holds, the lanes in `mask` have `start`, `start + 1` and so on."""

    start: str
    mask: str
    are_packed: str = "true"


@dataclass(eq=False, slots=True)
class Array:
    """Strides are in bytes. An array that `conforms` is dense, and has the launch's shape."""

    address: Operand
    shape: Sequence[Operand]
    strides: Sequence[Operand]
    conforms: bool = False
    # Where a kernel's parameter starts among the launch's arguments.
    word: int | None = field(default=None, kw_only=True)


Held = Operand | Array


def uniform(type: Scalar, text: str) -> Operand:
    return Operand(type, UNIFORM, text)


def constant(value: Const) -> Held:
    if isinstance(value.type, Buffer):
        return assemble(value.type, UNIFORM, iter(["0"] * (1 + 2 * value.type.ndim)))
    return uniform(value.type, literal(value.type, value.number))


def pieces(held: Held) -> list[Operand]:
    return [held] if isinstance(held, Operand) else [held.address, *held.shape, *held.strides]


def piece_types(type: Type) -> list[Scalar]:
    return [I64, *[I32] * type.ndim, *[I64] * type.ndim] if isinstance(type, Buffer) else [type]


def assemble(type: Type, spread: Spread, texts: Iterator[str]) -> Held:
    parts = [Operand(part, spread, next(texts)) for part in piece_types(type)]
    if isinstance(type, Buffer):
        return Array(parts[0], parts[1 : 1 + type.ndim], parts[1 + type.ndim :])
    return parts[0]


class FlatValues:
    """Converts several IR values to and from a flat list of LLVM values.

    That is how they pass through the phis of a branch or a loop, and into and out of functions.
    """

    def __init__(self, w: Writer, types: Sequence[Any], spreads: Sequence[Spread] | None) -> None:
        self._w = w
        self._slots = list(zip(types, spreads or [VARYING] * len(types), strict=True))
        parts = [(part, spread) for type, spread in self._slots for part in piece_types(type)]
        self._are_masks = [part is BOOL and not spread.exact for part, spread in parts]
        self.scalars = [
            w.mask_type if is_mask else part
            for (part, _), is_mask in zip(parts, self._are_masks, strict=True)
        ]
        self.types = [
            type_text(scalar, 1 if spread.exact else w.lanes)
            for scalar, (_, spread) in zip(self.scalars, parts, strict=True)
        ]

    def pack(self, values: Sequence[Held]) -> list[str]:
        texts = [
            piece.as_spread(self._w, spread)
            for held, (_, spread) in zip(values, self._slots, strict=True)
            for piece in pieces(held)
        ]
        return self._with_masks(self._w.carried, texts)

    def unpack(self, texts: Sequence[str]) -> list[Held]:
        remaining = iter(self._with_masks(self._w.as_mask, texts))
        return [assemble(type, spread, remaining) for type, spread in self._slots]

    def _with_masks(self, convert: Callable[[str], str], texts: Sequence[str]) -> list[str]:
        pairs = zip(texts, self._are_masks, strict=True)
        return [convert(text) if is_mask else text for text, is_mask in pairs]
