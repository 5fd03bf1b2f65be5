"""The IR's scalar types, and how Python numbers stand for their values."""

import math
import struct

from treadle._types import brain_float

Number = bool | int | float


class Scalar:
    """One of thirteen machine types. `kind` is "b", "i", "u" or "f". bfloat16 has no `code`."""

    def __init__(self, kind: str, bits: int, code: str | None) -> None:
        self.kind = kind
        self.bits = bits
        self.size = bits // 8
        self.name = "bool" if kind == "b" else f"{kind}{bits}" if code else "bf16"
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_signed = kind == "i"
        self.lowest = -(1 << bits - 1) if self.is_signed else 0
        self.highest = 1 if kind == "b" else self.lowest + (1 << bits) - 1
        self.is_half = self.is_float and bits == 16
        self._format = struct.Struct(code) if code else brain_float.Format()

    def cast(self, number: Number) -> Number:
        """A conversion: floats round to even, integers wrap, and float to integer saturates."""
        if self.is_integer and type(number) is int and self.lowest <= number <= self.highest:
            return number
        if self.is_float:
            return self._round(number)
        if self.kind == "b":
            return bool(number)
        if isinstance(number, float):
            return 0 if math.isnan(number) else int(max(self.lowest, min(self.highest, number)))
        return (int(number) - self.lowest & (1 << self.bits) - 1) + self.lowest

    def _round(self, number: Number) -> float:
        try:
            if self.bits == 64:
                return float(number)
            if isinstance(number, int) and (excess := number.bit_length() - 53) > 0:
                # Keep a sticky bit, or the stop at float64 would round twice.
                sticky = bool(number & (1 << excess) - 1)
                number = (number >> excess | sticky) << excess
            return float(self._format.unpack(self._format.pack(float(number)))[0])
        except OverflowError:
            return math.inf if number > 0 else -math.inf

    def pack(self, number: Number) -> bytes:
        return self._format.pack(number)

    def unpack(self, data: bytes) -> Number:
        number: Number = self._format.unpack(data)[0]
        return number

    def __repr__(self) -> str:
        return self.name


BOOL = Scalar("b", 8, "=?")
I8, U8 = Scalar("i", 8, "=b"), Scalar("u", 8, "=B")
I16, U16 = Scalar("i", 16, "=h"), Scalar("u", 16, "=H")
I32, U32 = Scalar("i", 32, "=i"), Scalar("u", 32, "=I")
I64, U64 = Scalar("i", 64, "=q"), Scalar("u", 64, "=Q")
F16, F32, F64 = Scalar("f", 16, "=e"), Scalar("f", 32, "=f"), Scalar("f", 64, "=d")
BF16 = Scalar("f", 16, None)

ALL = (BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64)
_BY_KIND_AND_BITS = {(scalar.kind, scalar.bits): scalar for scalar in ALL if scalar is not BF16}


def scalar_type(kind: str, bits: int) -> Scalar:
    return _BY_KIND_AND_BITS[kind, bits]
