"""Loads and stores for a whole SIMD group.

An element such as a `vec3` lies together in memory, while each of its components has a register
to itself. Consecutive elements move as wide vectors and shuffles; `scattered.py` moves any others.
"""

from collections.abc import Callable, Iterator, Sequence

from treadle._ir.scalars import BOOL, I32, I64, U8, Scalar
from treadle._llvm import packing, shuffles
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer
from treadle._llvm.operands import Operand, Slots
from treadle._llvm.scattered import Scattered
from treadle._llvm.shuffles import BLOCK
from treadle._llvm.streaming import prefetch_line, store_past_cache
from treadle._llvm.target import Target

# The widest spacing, in scalars, at which shuffling a wide vector beats moving lane by lane.
_DENSE = 4
_WIDEST_STREAMED = 16


class MemoryAccess:
    def __init__(self, w: Writer, target: Target) -> None:
        self._w, self._one, self._body, self._target = w, w.body.at(1), w.body, target
        self._scattered = Scattered(w, target)

    def pattern(self, address: Address, type: Scalar, count: int, is_load: bool) -> str:
        """How an access moves its data, in words."""
        if address.is_uniform:
            return "one element for all lanes"
        if _wide_spacing(address, type, count, is_load):
            return "one wide access" + (
                "" if address.is_exact else ", unless an index wraps or jumps"
            )
        if address.step and address.is_exact:
            return "lane by lane, at a fixed spacing"
        return "a gather" if is_load else "a scatter"

    def load(self, address: Address, type: Scalar, count: int, mask: str | None) -> list[str]:
        """Scalars if the address is uniform, else vectors."""
        w = self._one if address.is_uniform else self._w
        if type is BOOL:
            loaded = self.load(address, U8, count, mask)
            return [w.binary("icmp ne", U8, byte, w.constant(U8, 0)) for byte in loaded]
        if address.is_uniform:
            first, spacing = address.first(), type.size * address.pitch
            return [w.load(type, w.advance(first, k * spacing)) for k in range(count)]
        if address.pitch > 1 and count > 1:
            parts = [address.component(k, type.size) for k in range(count)]
            return [self.load(part, type, 1, mask)[0] for part in parts]
        if address.is_private and address.step == count * type.size:
            mask = None

        def scattered() -> list[str]:
            return self._scattered.load(address, type, count, mask)

        spacing = _wide_spacing(address, type, count, is_load=True)
        if not spacing:
            return scattered()
        return self._body.either(
            address.is_regular(mask),
            lambda: self._load_wide(address.first(), type, count, spacing, mask),
            scattered,
            [w.type(type)] * count,
            expected=True,
        )

    def prefetch(self, address: Address) -> None:
        """Inactive lanes take part too, since no address can make it fail."""
        if not self._target.triple.startswith("nvptx"):
            is_one = address.is_uniform
            for pointer in [address.first()] if is_one else self._scattered.in_all_lanes(address):
                prefetch_line(self._w, pointer)

    def store(
        self, address: Address, values: Sequence[Operand], mask: str | None, streams: str = "false"
    ) -> None:
        w, one, type = self._w, self._one, values[0].type
        if address.is_uniform:
            # Lanes that store different values here are racing, so any one will do.
            lane = w.last_lane(mask) if w.lanes > 1 else "0"
            type, scalars = _as_stored(one, type, [value.in_lane(w, lane) for value in values])
            first = address.first()
            for k, scalar in enumerate(scalars):
                one.store(type, scalar, one.advance(first, k * type.size * address.pitch))
            return
        if address.pitch > 1 and len(values) > 1:
            for k, value in enumerate(values):
                self.store(address.component(k, type.size), [value], mask)
            return
        type, vectors = _as_stored(w, type, [value.vector(w) for value in values])
        count = len(vectors)
        is_whole = address.is_private and address.step == count * type.size
        if mask and is_whole and not self._target.has_mask_registers:
            # Unless they are frozen, LLVM makes a masked store again, which is far dearer.
            olds = [w.unary("freeze", type, x) for x in self.load(address, type, count, None)]
            pairs = zip(vectors, olds, strict=True)
            vectors, mask = [w.select(type, mask, new, old) for new, old in pairs], None

        def scattered() -> None:
            self._scattered.store(address, type, vectors, mask)

        def cached() -> None:
            if not _wide_spacing(address, type, count, is_load=False):
                return scattered()
            self._body.either(
                address.is_regular(mask),
                lambda: self._store_wide(address.first(), type, vectors, mask),
                scattered,
                expected=True,
            )

        index, stride = address.lone_index() or (None, "")
        if isinstance(index, Slots) and stride == str(count * type.size):
            if packing.is_possible(w, self._target, type, count):
                return self._store_in_slots(address, index, type, vectors, mask, scattered)
        is_dense = mask is None and address.is_exact and address.step == count * type.size
        if streams == "false" or not is_dense or not self._can_stream(type, count):
            return cached()
        in_blocks = count > 1 and self._has_blocks(type)
        alignment = I32.size * (BLOCK if in_blocks else min(w.lanes, self._target.lanes))
        place = self._body.value(f"ptrtoint ptr {address.first()} to i64")
        is_aligned = one.binary(
            "icmp eq", I64, one.binary("and", I64, place, str(alignment - 1)), "0"
        )

        def past_cache(w: Writer, type: Scalar, vector: str, pointer: str) -> None:
            store_past_cache(w, type, vector, pointer, alignment)

        self._body.either(
            one.both(streams, is_aligned),
            lambda: self._store_whole(address.first(), type, vectors, past_cache),
            cached,
        )

    def _has_blocks(self, type: Scalar) -> bool:
        """Whether our own shuffles beat LLVM's, which cross between blocks."""
        is_short_of_shuffles = self._target.lanes > BLOCK and not self._target.has_mask_registers
        return is_short_of_shuffles and type.size == I32.size and self._w.lanes % BLOCK == 0

    def _can_stream(self, type: Scalar, count: int) -> bool:
        return type.size >= I32.size and self._w.lanes % BLOCK == 0 and count <= _WIDEST_STREAMED

    def _store_in_slots(
        self,
        address: Address,
        slots: Slots,
        type: Scalar,
        vectors: Sequence[str],
        mask: str | None,
        otherwise: Callable[[], None],
    ) -> None:
        """Where all the lanes that took a slot store to it, their elements are consecutive."""
        w, one = self._w, self._one

        def packed() -> None:
            size = str(len(vectors) * type.size)
            start = one.binary("mul", I64, one.cast("zext", I32, slots.start, I64), size)
            first, count = one.advance(address.at_zero(), start), w.count(slots.mask)
            moved = [packing.packed(w, self._target, type, x, slots.mask) for x in vectors]
            if self._target.has_mask_registers:
                self._store_masked(first, type, moved, w.leading(count))
            else:
                packing.store_leading(w, type, moved[0], first, count)

        bits = [w.bits(each) for each in (slots.mask, mask or w.constant(BOOL, True))]
        are_all = one.both(slots.are_packed, one.binary("icmp eq", I64, *bits))
        self._body.either(are_all, packed, otherwise, expected=True)

    def _pieces(
        self, type: Scalar, mask: str, count: int, spacing: int, length: int
    ) -> Iterator[tuple[int, Writer, str]]:
        """Splits `length` scalars into registers: where each starts, its writer and its mask.

        LLVM would spread a longer mask one bit at a time.
        """
        w = self._w
        if spacing == 1:
            yield 0, w, mask
            return
        piece = self._body.at(self._target.lanes * I32.size // max(type.size, I32.size))
        wide = w.widened(mask)
        for start in range(0, length, piece.lanes):
            places = range(start, start + piece.lanes)
            picks = [
                k // spacing if k % spacing < count and k < length else w.lanes for k in places
            ]
            yield start, piece, piece.narrowed(w.shuffle(I32, wide, "zeroinitializer", picks))

    def _load_wide(
        self, pointer: str, type: Scalar, count: int, spacing: int, mask: str | None
    ) -> list[str]:
        lanes = self._w.lanes
        if mask is None and 1 < count == spacing and self._has_blocks(type):
            quad = self._body.at(BLOCK)
            starts = range(0, lanes * count * type.size, BLOCK * type.size)
            loaded = [quad.load(type, quad.advance(pointer, start)) for start in starts]
            quads = [quad.concatenate(type, loaded[k::count])[1] for k in range(count)]
            return shuffles.from_quads(self._w, type, quads)
        wide = self._body.at((lanes - 1) * spacing + count)
        if mask is None:
            whole = wide.load(type, pointer)
        else:
            pieces = list(self._pieces(type, mask, count, spacing, wide.lanes))
            parts = [
                piece.load_masked(type, piece.advance(pointer, start * type.size), enabled)
                for start, piece, enabled in pieces
            ]
            wide, whole = pieces[0][1].concatenate(type, parts)
        if spacing == 1:
            return [whole]
        picks = [range(k, wide.lanes, spacing)[:lanes] for k in range(count)]
        return [wide.shuffle(type, whole, "poison", each) for each in picks]

    def _store_wide(
        self, pointer: str, type: Scalar, vectors: Sequence[str], mask: str | None
    ) -> None:
        # Without mask registers, a masked store is several times dearer than a test.
        has_registers = self._target.has_mask_registers
        self._body.either(
            "true" if mask is None else "false" if has_registers else self._w.all(mask),
            lambda: self._store_whole(pointer, type, vectors),
            lambda: self._store_masked(pointer, type, vectors, str(mask)),
        )

    def _store_whole(
        self,
        pointer: str,
        type: Scalar,
        vectors: Sequence[str],
        store: Callable[[Writer, Scalar, str, str], None] = Writer.store,
    ) -> None:
        w, count = self._w, len(vectors)
        if count == 1 or not self._has_blocks(type):
            return store(self._body.at(w.lanes * count), type, w.interleave(type, vectors), pointer)
        quads = shuffles.to_quads(w, type, vectors)
        for k in range(w.lanes // BLOCK * count):
            block = shuffles.block_of(w, type, quads[k % count], k // count)
            store(self._body.at(BLOCK), type, block, w.advance(pointer, k * BLOCK * type.size))

    def _store_masked(self, pointer: str, type: Scalar, vectors: Sequence[str], mask: str) -> None:
        count = len(vectors)
        wide, whole = self._body.at(self._w.lanes * count), self._w.interleave(type, vectors)
        for start, piece, enabled in self._pieces(type, mask, count, count, wide.lanes):
            picks = [min(start + k, wide.lanes) for k in range(piece.lanes)]
            part = wide.shuffle(type, whole, "zeroinitializer", picks)
            piece.store_masked(type, part, piece.advance(pointer, start * type.size), enabled)


def _wide_spacing(address: Address, type: Scalar, count: int, is_load: bool) -> int:
    """The distance between lanes in scalars, or 0 if one wide access will not do."""
    spacing, remainder = divmod(address.step or 0, type.size)
    # A load may skip over other threads' data; a store must not.
    is_dense = count <= spacing <= _DENSE and (is_load or spacing == count)
    return spacing if is_dense and not remainder else 0


def _as_stored(w: Writer, type: Scalar, values: list[str]) -> tuple[Scalar, list[str]]:
    return (U8, [w.cast("zext", BOOL, x, U8) for x in values]) if type is BOOL else (type, values)
