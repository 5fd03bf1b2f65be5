"""Loads and stores whose lanes are not consecutive.

Elements move four components a lane at a time, through a transposition. Single scalars are
gathered.
"""

from collections.abc import Callable, Sequence

from treadle._ir.scalars import BOOL, I32, I64, Scalar
from treadle._llvm import abi, shuffles
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer, mangled
from treadle._llvm.shuffles import BLOCK
from treadle._llvm.target import Target


class Scattered:
    def __init__(self, w: Writer, target: Target) -> None:
        self._w, self._one, self._body, self._target = w, w.body.at(1), w.body, target

    def load(self, address: Address, type: Scalar, count: int, mask: str | None) -> list[str]:
        w = self._w
        if count == 1 and mask is None and (spacing := address.spacing()):
            pointers = self._evenly(address.first(), spacing)
            return [w.from_scalars(type, [self._one.load(type, pointer) for pointer in pointers])]
        if count == 1 and self._goes_lane_by_lane(address):
            pointers = (address.in_local_arrays if address.is_local else address.in_each_lane)(mask)
            return [w.from_scalars(type, [self._one.load(type, pointer) for pointer in pointers])]
        if count == 1 or w.lanes < BLOCK:
            return [self._gather(address, type, k * type.size, mask) for k in range(count)]
        at, columns = self._pointers(address, mask, is_load=True), [""] * count
        narrow, quad = self._body.at(min(count, BLOCK)), self._body.at(BLOCK)
        padding = [min(k, narrow.lanes) for k in range(BLOCK)]
        for start in _quartets(count):
            rows = [narrow.load(type, pointer) for pointer in at(start * type.size)]
            if narrow.lanes < BLOCK:
                rows = [narrow.shuffle(type, row, "poison", padding) for row in rows]
            stacked = [quad.concatenate(type, rows[k::BLOCK])[1] for k in range(BLOCK)]
            columns[start : start + BLOCK] = shuffles.transposed(w, type, stacked)[: narrow.lanes]
        return columns

    def store(
        self, address: Address, type: Scalar, vectors: Sequence[str], mask: str | None
    ) -> None:
        w, count = self._w, len(vectors)
        if count == 1 and self._goes_lane_by_lane(address):
            (value,) = vectors
            if mask is not None and not address.is_local:
                last = w.splat(type, w.lane(type, value, w.last_lane(mask)))
                value = w.select(type, mask, value, last)
            pointers = (address.in_local_arrays if address.is_local else address.in_each_lane)(mask)
            for lane, pointer in enumerate(pointers):
                self._one.store(type, w.lane(type, value, lane), pointer)
            return
        if count == 1 or w.lanes < BLOCK:
            for k, value in enumerate(vectors):
                self._scatter(address, type, k * type.size, value, mask)
            return
        at, narrow = self._pointers(address, mask, is_load=False), self._body.at(min(count, BLOCK))
        for start in _quartets(count):
            padded = [*vectors[start : start + BLOCK], "poison", "poison"][:BLOCK]
            stacked = shuffles.transposed(w, type, padded)
            for lane, pointer in enumerate(at(start * type.size)):
                row = shuffles.block_of(w, type, stacked[lane % BLOCK], lane // BLOCK, narrow.lanes)
                narrow.store(type, row, pointer)

    def in_all_lanes(self, address: Address) -> list[str]:
        return self._pointers(address, None, is_load=True)(0)

    def _goes_lane_by_lane(self, address: Address) -> bool:
        """Without mask registers, only gathers by 32-bit indices are worth an instruction."""
        lone = address.lone_index()
        return not self._target.has_mask_registers and not (lone and lone[1] in ("4", "8"))

    def _evenly(self, first: str, spacing: str) -> list[str]:
        one = self._one
        return [
            one.advance(first, one.binary("mul", I64, spacing, str(k)))
            for k in range(self._w.lanes)
        ]

    def _indices(self, address: Address, mask: str | None, is_load: bool) -> tuple[str, str] | None:
        """Indices and their stride, if those reach every lane's element from `at_zero`.

        An active lane has shown that the axis is not empty, so the others can read its start.
        """
        w, lone = self._w, address.lone_index()
        if lone is None or not (mask is None or is_load):
            return None
        indices = lone[0].vector(w)
        return w.select(I32, mask, indices, "zeroinitializer") if mask else indices, lone[1]

    def _pointers(
        self, address: Address, mask: str | None, is_load: bool
    ) -> Callable[[int], list[str]]:
        """Gives each lane's pointer, some bytes on. Those of inactive lanes are harmless."""
        w, one = self._w, self._one
        if mask is None and (spacing := address.spacing()):
            starts = self._evenly(address.first(), spacing)
        elif lone := self._indices(address, mask, is_load):
            wide = [one.cast("zext", I32, index, I64) for index in w.scalars(I32, lone[0])]
            origin = address.at_zero()
            starts = [one.advance(origin, one.binary("mul", I64, x, lone[1])) for x in wide]
        else:
            return self._pointers_from_integers(address.as_integers(), mask)
        return lambda offset: [one.advance(start, offset) for start in starts]

    def _pointers_from_integers(
        self, addresses: str, mask: str | None
    ) -> Callable[[int], list[str]]:
        w, windows = self._w, dict[int, list[str]]()

        def at(offset: int) -> list[str]:
            # The scratch is small, so a large element is reached through several windows.
            window, within = divmod(offset, abi.VALUES_SIZE - 64)
            if window not in windows:
                moved = w.binary("add", I64, addresses, w.constant(I64, offset - within))
                lanes = w.scalars(I64, self._redirect(moved, mask))
                windows[window] = [self._body.value(f"inttoptr i64 {x} to ptr") for x in lanes]
            return [self._one.advance(pointer, within) for pointer in windows[window]]

        return at

    def _redirect(self, addresses: str, mask: str | None) -> str:
        """Sends inactive lanes to the worker's scratch."""
        if mask is None:
            return addresses
        scratch = self._body.value(
            f"ptrtoint ptr {self._one.advance('%worker', abi.VALUES)} to i64"
        )
        return self._w.select(I64, mask, addresses, self._w.splat(I64, scratch))

    def _lane_pointers(
        self, address: Address, offset: int, mask: str | None, is_load: bool
    ) -> tuple[str, str]:
        """A vector of pointers for a gather or a scatter, and the mask to use with it."""
        w = self._w
        # Without mask registers, LLVM would branch around each lane.
        enabled, avoided = (mask, None) if self._target.has_mask_registers else (None, mask)
        lone = self._indices(address, avoided, is_load)
        if lone and lone[1] in ("4", "8"):
            # In this form it becomes a gather by 32-bit indices.
            origin = self._one.advance(address.at_zero(), offset)
            indices = f"{w.type(I32)} {lone[0]}"
            pointers = w.body.value(f"getelementptr [{lone[1]} x i8], ptr {origin}, {indices}")
        else:
            moved = w.binary("add", I64, address.as_integers(), w.constant(I64, offset))
            integers = f"{w.type(I64)} {self._redirect(moved, avoided)}"
            pointers = w.body.value(f"inttoptr {integers} to <{w.lanes} x ptr>")
        return pointers, enabled or w.constant(BOOL, True)

    def _gather(self, address: Address, type: Scalar, offset: int, mask: str | None) -> str:
        w = self._w
        pointers, enabled = self._lane_pointers(address, offset, mask, is_load=True)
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
        self, address: Address, type: Scalar, offset: int, value: str, mask: str | None
    ) -> None:
        w = self._w
        pointers, enabled = self._lane_pointers(address, offset, mask, is_load=False)
        text, flags, vector = w.type(type), w.type(BOOL), f"<{w.lanes} x ptr>"
        self._body.intrinsic(
            f"masked.scatter.{mangled(type, w.lanes)}.v{w.lanes}p0",
            "void",
            [f"{text} {value}", f"{vector} align {type.size} {pointers}", f"{flags} {enabled}"],
            f"{text}, {vector}, {flags}",
        )


def _quartets(count: int) -> list[int]:
    """Where runs of four components start. The last may overlap the one before."""
    return [max(min(start, count - BLOCK), 0) for start in range(0, count, BLOCK)]
