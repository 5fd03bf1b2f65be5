"""Where the lanes of one access go: to one cell, to evenly spaced ones, or anywhere."""

from collections.abc import Sequence

from treadle._analysis.access.lanes import UNIFORM
from treadle._ir.scalars import BOOL, I32, I64
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand, WrappedIndex, uniform


class Address:
    """Each lane's address: `base` plus, for each term, an index times a stride in bytes.

    An element's components lie `pitch` times their size apart. That is 1, except in a local array
    whose lanes are interleaved.
    """

    space = 0
    """LLVM's number for the kind of memory, if that is known and the target has several."""

    def __init__(
        self,
        w: Writer,
        base: Operand,
        terms: Sequence[tuple[Operand, Operand]],
        pitch: int = 1,
        is_local: bool = False,
    ) -> None:
        self._w, self._one, self._base, self.pitch = w, w.body.at(1), base, pitch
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
        # Whether scalars alone give lane 0's pointer.
        self.is_exact = base.spread.exact and all(
            index.spread.exact and stride.spread == UNIFORM for index, stride in self._moving
        )
        # Whether even inactive lanes have cells here, which nothing else uses. Then no mask is
        # needed.
        self.is_private = is_local and not self._moving
        self.is_local = is_local
        self.step = self._find_step()

    def component(self, k: int, size: int) -> "Address":
        distance = uniform(I32, str(k * size * self.pitch)), uniform(I64, "1")
        return Address(self._w, self._base, [*self._terms, distance], is_local=self.is_private)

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
        """A run-time test that the active lanes really do lie `step` apart, from `first()` on."""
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

    def lone_index(self) -> tuple[Operand, str] | None:
        """The one int32 index that differs between lanes, and its stride, if nothing else does."""
        if self._base.spread != UNIFORM or len(self._moving) != 1:
            return None
        index, stride = self._moving[0]
        return (index, stride.text) if index.type is I32 and stride.spread == UNIFORM else None

    def at_zero(self) -> str:
        """The pointer for which all indices that differ between lanes are zero."""
        return self._scalar([term for term in self._terms if term not in self._moving])

    def spacing(self) -> str | None:
        """The distance in bytes from each lane to the next, if that is sure to be even."""
        if not self.is_exact:
            return None
        one, distance = self._one, str(self._base.spread.step)
        for index, stride in self._moving:
            step = one.binary("mul", I64, str(index.spread.step), stride.text)
            distance = one.binary("add", I64, distance, step)
        return distance

    def as_offsets(self) -> str:
        """Each lane's distance in bytes from a uniform base, modulo 2 ** 32."""
        w, one = self._w, self._one

        def narrow(w: Writer, x: Operand) -> str:
            return x.vector(w) if x.type is I32 else w.cast("trunc", x.type, x.vector(w), I32)

        fixed, moving = "0", "zeroinitializer"
        for term in self._terms:
            each = w if term in self._moving else one
            bytes = each.binary("mul", I32, *[narrow(each, factor) for factor in term])
            if each is w:
                moving = w.binary("add", I32, moving, bytes)
            else:
                fixed = one.binary("add", I32, fixed, bytes)
        return w.binary("add", I32, moving, w.splat(I32, fixed))

    def in_each_lane(self, mask: str | None) -> list[str]:
        """Each lane's pointer. An inactive lane gets that of the last active one.

        What differs between lanes is kept apart from the rest, so that it can leave a loop.
        """
        w, one, is_shared = self._w, self._one, self._base.spread == UNIFORM
        own = Address(w, uniform(I64, "0") if is_shared else self._base, self._moving).as_integers()
        if mask is not None:
            own = w.select(I64, mask, own, w.splat(I64, w.lane(I64, own, w.last_lane(mask))))
        fixed = [term for term in self._terms if term not in self._moving]
        shared = Address(one, self._base if is_shared else uniform(I64, "0"), fixed).first()
        start = one.body.value(f"ptrtoint ptr {shared} to i64")
        sums = [one.binary("add", I64, start, w.lane(I64, own, k)) for k in range(w.lanes)]
        return [one.body.value(f"inttoptr i64 {each} to ptr") for each in sums]

    def in_local_arrays(self, mask: str | None) -> list[str]:
        """Each lane's pointer, by 32-bit sums. An inactive lane gets a spare cell on the stack."""
        w, one, step = self._w, self._one, self._base.spread.step or 0
        offsets = self.as_offsets()
        if mask is not None:
            spare = one.body.value(f"ptrtoint ptr {w.body.reserve(w.lanes * step + 8)} to i64")
            distance = one.cast("trunc", I64, one.binary("sub", I64, spare, self._base.text), I32)
            offsets = w.select(I32, mask, offsets, w.splat(I32, distance))
        start = self._scalar([])
        return [
            one.advance(one.advance(start, k * step), one.cast("sext", I32, offset, I64))
            for k, offset in enumerate(w.scalars(I32, offsets))
        ]

    def as_integers(self) -> str:
        """Each lane's address, as a vector of i64."""
        w = self._w
        if self._base.spread == UNIFORM:
            total = w.splat(I64, w.body.value(f"ptrtoint ptr {self.at_zero()} to i64"))
            terms = self._moving
        else:
            total, terms = self._base.vector(w), self._terms
        for index, stride in terms:
            position = index.vector(w)
            if index.type is I32:
                position = w.cast("zext", I32, position, I64)
            total = w.binary("add", I64, total, w.binary("mul", I64, position, stride.vector(w)))
        return total
