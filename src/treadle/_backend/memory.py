"""Loads and stores for a whole SIMD group.

An element such as a `vec3` lies together in memory, while each of its components has a register
to itself. Evenly spaced elements move as one wide vector and shuffles. Others move four
components a lane at a time, through a transposition. Single scalars are gathered.
"""

from collections.abc import Callable, Sequence

from treadle._backend import abi
from treadle._backend.addresses import Address, pointers_from
from treadle._backend.llvm import Writer, mangled
from treadle._backend.operands import Operand
from treadle._backend.target import Target
from treadle._ir.scalars import BOOL, I64, U8, Scalar

# The widest spacing, in scalars, at which shuffling a wide vector beats moving lane by lane.
_DENSE = 4


class Memory:
    def __init__(self, w: Writer, target: Target) -> None:
        self._w, self._one, self._body, self._target = w, w.body.at(1), w.body, target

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
            first = address.first()
            return [w.load(type, w.advance(first, k * type.size)) for k in range(count)]

        def scattered() -> list[str]:
            return self._gather(address, type, count, mask)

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

    def store(self, address: Address, values: Sequence[Operand], mask: str | None) -> None:
        w, one, type = self._w, self._one, values[0].type
        if address.is_uniform:
            # Lanes that store different values here are racing, so any one will do.
            lane = w.last_lane(mask) if w.lanes > 1 else "0"
            type, scalars = _as_stored(one, type, [value.in_lane(w, lane) for value in values])
            first = address.first()
            for k, scalar in enumerate(scalars):
                one.store(type, scalar, one.advance(first, k * type.size))
            return
        type, vectors = _as_stored(w, type, [value.vector(w) for value in values])

        def scattered() -> None:
            self._scatter(address, type, vectors, mask)

        if not _wide_spacing(address, type, len(vectors), is_load=False):
            return scattered()
        self._body.either(
            address.is_regular(mask),
            lambda: self._store_wide(address.first(), type, vectors, mask),
            scattered,
            expected=True,
        )

    def _spread_mask(self, mask: str, count: int, spacing: int, length: int) -> str:
        if spacing == 1:
            return mask
        off = self._w.lanes
        picks = [k // spacing if k % spacing < count else off for k in range(length)]
        return self._w.shuffle(BOOL, mask, "zeroinitializer", picks)

    def _load_wide(
        self, pointer: str, type: Scalar, count: int, spacing: int, mask: str | None
    ) -> list[str]:
        lanes = self._w.lanes
        wide = self._body.at((lanes - 1) * spacing + count)
        if mask is None:
            whole = wide.load(type, pointer)
        else:
            enabled = self._spread_mask(mask, count, spacing, wide.lanes)
            text, flags = wide.type(type), wide.type(BOOL)
            whole = self._body.intrinsic(
                f"masked.load.{mangled(type, wide.lanes)}.p0",
                text,
                [
                    f"ptr align {type.size} {pointer}",
                    f"{flags} {enabled}",
                    f"{text} zeroinitializer",
                ],
                f"ptr, {flags}, {text}",
            )
            # Else LLVM 22 merges the load into a later blend, and so moves it past stores.
            whole = wide.unary("freeze", type, whole)
        if spacing == 1:
            return [whole]
        picks = [range(k, wide.lanes, spacing)[:lanes] for k in range(count)]
        return [wide.shuffle(type, whole, "poison", each) for each in picks]

    def _store_wide(
        self, pointer: str, type: Scalar, vectors: Sequence[str], mask: str | None
    ) -> None:
        w, count = self._w, len(vectors)
        wide, whole = self._body.at(w.lanes * count), w.interleave(type, vectors)
        if mask is None:
            return wide.store(type, whole, pointer)

        def masked() -> None:
            enabled = self._spread_mask(mask, count, count, wide.lanes)
            text, flags = wide.type(type), wide.type(BOOL)
            self._body.intrinsic(
                f"masked.store.{mangled(type, wide.lanes)}.p0",
                "void",
                [f"{text} {whole}", f"ptr align {type.size} {pointer}", f"{flags} {enabled}"],
                f"{text}, ptr, {flags}",
            )

        # Without mask registers, a masked store is several times dearer than a test.
        is_full = "false" if self._target.has_mask_registers else w.all(mask)
        self._body.either(is_full, lambda: wide.store(type, whole, pointer), masked)

    def _pointers(self, address: Address, mask: str | None) -> Callable[[int], list[str]]:
        """Gives each lane's pointer, some bytes on. Inactive lanes get the worker's scratch."""
        w, one = self._w, self._one
        if mask is None and address.is_exact and address.step is not None:
            first, step = address.first(), address.step
            return lambda offset: [one.advance(first, k * step + offset) for k in range(w.lanes)]
        addresses = address.as_integers()
        windows: dict[int, list[str]] = {}

        def at(offset: int) -> list[str]:
            # The scratch is small, so a large element is reached through several windows.
            window, within = divmod(offset, abi.VALUES_SIZE - 64)
            if window not in windows:
                moved = w.binary("add", I64, addresses, w.constant(I64, offset - within))
                safe = self._redirect(moved, mask)
                lanes = [w.lane(I64, safe, k) for k in range(w.lanes)]
                windows[window] = [self._body.value(f"inttoptr i64 {x} to ptr") for x in lanes]
            return [one.advance(pointer, within) for pointer in windows[window]]

        return at

    def _redirect(self, addresses: str, mask: str | None) -> str:
        if mask is None:
            return addresses
        scratch = self._body.value(
            f"ptrtoint ptr {self._one.advance('%worker', abi.VALUES)} to i64"
        )
        return self._w.select(I64, mask, addresses, self._w.splat(I64, scratch))

    def _lane_pointers(self, address: Address, offset: int, mask: str | None) -> tuple[str, str]:
        """A vector of pointers for a gather or a scatter, and the mask to use with it."""
        w = self._w
        everywhere = w.constant(BOOL, True)
        if not offset and (mask is None or self._target.has_mask_registers):
            return address.as_pointers(), mask or everywhere
        # LLVM would branch around each lane.
        moved = w.binary("add", I64, address.as_integers(), w.constant(I64, offset))
        return pointers_from(w, self._redirect(moved, mask)), everywhere

    def _gather(self, address: Address, type: Scalar, count: int, mask: str | None) -> list[str]:
        w = self._w
        if count == 1 or w.lanes < 4:
            return [self._gather_one(address, type, k * type.size, mask) for k in range(count)]
        pointers, columns = self._pointers(address, mask), [""] * count
        narrow = self._body.at(min(count, 4))
        padding = [min(k, narrow.lanes) for k in range(4)]
        for start in _quartets(count):
            rows = [narrow.load(type, pointer) for pointer in pointers(start * type.size)]
            if narrow.lanes < 4:
                rows = [narrow.shuffle(type, row, "poison", padding) for row in rows]
            stacked = [self._body.at(4).concatenate(type, rows[k::4])[1] for k in range(4)]
            columns[start : start + narrow.lanes] = self._transpose(type, stacked)[: narrow.lanes]
        return columns

    def _gather_one(self, address: Address, type: Scalar, offset: int, mask: str | None) -> str:
        w = self._w
        pointers, enabled = self._lane_pointers(address, offset, mask)
        text, flags, vector = w.type(type), w.type(BOOL), f"<{w.lanes} x ptr>"
        return self._body.intrinsic(
            f"masked.gather.{mangled(type, w.lanes)}.v{w.lanes}p0",
            text,
            [
                f"{vector} align {type.size} {pointers}",
                f"{flags} {enabled}",
                f"{text} zeroinitializer",
            ],
            f"{vector}, {flags}, {text}",
        )

    def _scatter(
        self, address: Address, type: Scalar, vectors: Sequence[str], mask: str | None
    ) -> None:
        w, count = self._w, len(vectors)
        if count == 1 or w.lanes < 4:
            text, flags, vector = w.type(type), w.type(BOOL), f"<{w.lanes} x ptr>"
            for k, value in enumerate(vectors):
                pointers, enabled = self._lane_pointers(address, k * type.size, mask)
                self._body.intrinsic(
                    f"masked.scatter.{mangled(type, w.lanes)}.v{w.lanes}p0",
                    "void",
                    [
                        f"{text} {value}",
                        f"{vector} align {type.size} {pointers}",
                        f"{flags} {enabled}",
                    ],
                    f"{text}, {vector}, {flags}",
                )
            return
        at, narrow = self._pointers(address, mask), self._body.at(min(count, 4))
        for start in _quartets(count):
            stacked = self._transpose(type, [*vectors[start : start + 4], "poison", "poison"][:4])
            for lane, pointer in enumerate(at(start * type.size)):
                picks = range(lane // 4 * 4, lane // 4 * 4 + narrow.lanes)
                narrow.store(type, w.shuffle(type, stacked[lane % 4], "poison", picks), pointer)

    def _transpose(self, type: Scalar, vectors: Sequence[str]) -> list[str]:
        """Transposes each 4 by 4 block of four vectors, with shuffles that SIMD units have."""
        w = self._w

        def mix(a: str, b: str, pattern: Sequence[int]) -> str:
            picks = [s + k % 4 + k // 4 * w.lanes for s in range(0, w.lanes, 4) for k in pattern]
            return w.shuffle(type, a, b, picks)

        a, b, c, d = vectors
        halves = [(mix(a, b, p), mix(c, d, p)) for p in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mix(x, y, p) for x, y in halves for p in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _quartets(count: int) -> list[int]:
    """Where runs of four components start. The last may overlap the one before."""
    return [max(min(start, count - 4), 0) for start in range(0, count, 4)]


def _wide_spacing(address: Address, type: Scalar, count: int, is_load: bool) -> int:
    """The distance between lanes in scalars, or 0 if one wide access will not do."""
    spacing, remainder = divmod(address.step or 0, type.size)
    # A load may skip over other threads' data; a store must not.
    is_dense = count <= spacing <= _DENSE and (is_load or spacing == count)
    return spacing if is_dense and not remainder else 0


def _as_stored(w: Writer, type: Scalar, values: list[str]) -> tuple[Scalar, list[str]]:
    return (U8, [w.cast("zext", BOOL, x, U8) for x in values]) if type is BOOL else (type, values)
