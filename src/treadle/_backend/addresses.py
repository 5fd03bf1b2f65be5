"""Where the lanes of one access go: to one cell, to evenly spaced ones, or anywhere."""

from collections.abc import Sequence

from treadle._analysis.lanes import UNIFORM
from treadle._backend.llvm import Writer
from treadle._backend.operands import Operand, WrappedIndex
from treadle._ir.scalars import BOOL, I32, I64


class Address:
    """`base` plus, for each term, an index times a stride in bytes."""

    space = 0
    """LLVM's number for the kind of memory, if that is known and the target has several."""

    def __init__(self, w: Writer, base: Operand, terms: Sequence[tuple[Operand, Operand]]) -> None:
        self._w, self._one, self._base = w, w.body.at(1), base
        self._terms = [
            (index, stride)
            for index, stride in terms
            if index.text != "0" or index.spread != UNIFORM
        ]
        self._moving = [
            (index, stride)
            for index, stride in self._terms
            if index.spread != UNIFORM or stride.spread != UNIFORM
        ]
        self.is_uniform = base.spread == UNIFORM and not self._moving
        self.is_exact = all(index.spread.exact for index, _ in self._moving)
        self.step = self._find_step()

    def _find_step(self) -> int | None:
        """The likely distance in bytes from one lane to the next."""
        total = self._base.spread.step
        if total is None or not self._base.spread.exact:
            return None
        for index, stride in self._moving:
            step = index.spread.step
            if step is None or stride.spread != UNIFORM:
                return None
            if step and not self._w.is_constant(stride.text):
                return None
            total += step and step * int(stride.text)
        return total

    def is_regular(self, mask: str | None) -> str:
        """Whether the active lanes do lie `step` apart, from `first()` on."""
        w, holds = self._w, None
        for index, _ in self._moving:
            if isinstance(index, WrappedIndex):
                holds = self._one.both(holds, index.unwrapped)
            elif not index.spread.exact:
                start = w.splat(index.type, self._in_first_lane(index))
                expected = w.binary(
                    "add", index.type, start, w.steps(index.type, index.spread.step or 0)
                )
                astray = w.both(mask, w.binary("icmp ne", index.type, index.text, expected))
                holds = self._one.both(holds, self._one.binary("xor", BOOL, w.any(astray), "true"))
        return holds or "true"

    def _in_first_lane(self, index: Operand) -> str:
        if index.spread.exact or isinstance(index, WrappedIndex):
            return index.text
        return self._w.body.once((index, 0), lambda: self._w.lane(index.type, index.text, 0))

    def _scalar(self, terms: Sequence[tuple[Operand, Operand]]) -> str:
        one = self._one
        kind = f"ptr addrspace({self.space})" if self.space else "ptr"
        pointer = one.body.value(f"inttoptr i64 {self._base.text} to {kind}")
        if self.space:
            pointer = one.body.value(f"addrspacecast {kind} {pointer} to ptr")
        # What changes least comes first, so that LLVM can hoist it.
        for index, stride in sorted(terms, key=lambda term: term[0].spread != UNIFORM):
            position = self._in_first_lane(index)
            if index.type is I32 and not one.is_constant(position):
                # An inactive first lane may lie before the array.
                position = one.cast(
                    "zext" if index.spread == UNIFORM else "sext", I32, position, I64
                )
            pointer = one.advance(pointer, one.binary("mul", I64, position, stride.text))
        return pointer

    def first(self) -> str:
        """Lane 0's pointer, for an address that is uniform or regular."""
        return self._scalar(self._terms)

    def as_integers(self) -> str:
        """Each lane's address, as a vector of i64."""
        w = self._w
        if self._base.spread == UNIFORM:
            fixed = self._scalar([term for term in self._terms if term not in self._moving])
            total = w.splat(I64, w.body.value(f"ptrtoint ptr {fixed} to i64"))
            terms = self._moving
        else:
            total, terms = self._base.vector(w), self._terms
        for index, stride in terms:
            position = index.vector(w)
            if index.type is I32:
                position = w.cast("zext", I32, position, I64)
            total = w.binary("add", I64, total, w.binary("mul", I64, position, stride.vector(w)))
        return total

    def as_pointers(self) -> str:
        """Each lane's pointer, in the form that becomes a gather by 32-bit indices if it can."""
        w = self._w
        if self._base.spread == UNIFORM and len(self._moving) == 1:
            index, stride = self._moving[0]
            if stride.text in ("4", "8"):
                fixed = self._scalar([term for term in self._terms if term not in self._moving])
                offsets = f"{w.type(index.type)} {index.vector(w)}"
                return w.body.value(f"getelementptr [{stride.text} x i8], ptr {fixed}, {offsets}")
        return pointers_from(w, self.as_integers())


def pointers_from(w: Writer, integers: str) -> str:
    return w.body.value(f"inttoptr {w.type(I64)} {integers} to <{w.lanes} x ptr>")
