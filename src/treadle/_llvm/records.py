"""Appends records to the worker's sinks, for the runtime to combine.

A *record* is an address and the values to add there. A *sink* is a buffer of records of one form,
which the runtime *drains* when it fills.

Usually each active lane makes one record. Where the lanes add float32 values to one element, or to
consecutive ones, the whole group makes a single record instead: a *bundle*. And where the runtime
has opened a window on the cells, a sum goes to that window's queue: see `windows.py`.
"""

from collections.abc import Hashable, Sequence

from treadle._ir.scalars import BOOL, F32, I64, U8, Scalar
from treadle._llvm import abi, windows
from treadle._llvm.addresses import Address
from treadle._llvm.llvm import Writer

# The runtime adds bundles four values at a time.
_QUAD = 4
# The most components in an element for which bundles are made.
_WIDEST_ELEMENT = 16
# The most sinks that a kernel may have and still get another for one stream of bundles.
_MOST_STREAMS = 32
# Code for each lane is slow to compile, so further statements share theirs.
_MOST_INLINED = 4
_FULL = abi.SINK_CAPACITY - abi.SINK_SLACK


class _OwnedSink(abi.Sink):
    """A sink that only one statement appends to, so that the runtime sweeps memory in order."""

    owner: Hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _OwnedSink) and (self.owner, *self) == (other.owner, *other)

    def __hash__(self) -> int:
        return hash((self.owner, *self))


class Records:
    def __init__(self, w: Writer, sinks: dict[abi.Sink, int]) -> None:
        self.w, self._one, self._sinks = w, w.body.at(1), sinks
        self._calls = 0

    def accumulate(
        self,
        owner: Hashable,
        update: str,
        type: Scalar,
        address: Address,
        values: Sequence[str],
        mask: str | None,
        array: Sequence[int],
    ) -> None:
        """Hands a group's contributions to the runtime, in whichever way is cheapest.

        `owner` stands for the statement. If the array is a parameter, `array` has the last three
        fields of an `abi.Sink` for it, and otherwise it is empty.
        """
        w = self.w

        def lane_by_lane() -> None:
            if array and update == "add" and windows.can_queue(w, type, len(values)):
                sink = abi.Sink(type.name, type.name, update, len(values), 0, *array)
                return self._add(self._number(sink), address, type, values, mask)
            self.append(update, type, type, address.as_integers(), values, mask)

        can_bundle = update == "add" and type is F32 and w.lanes % _QUAD == 0
        if can_bundle and address.is_uniform and len(values) <= _WIDEST_ELEMENT:
            sink = abi.Sink(F32.name, F32.name, update, len(values), w.lanes)
            return self._bundle(sink, address.first(), self._silenced(values, mask))
        spacing = (address.step or 0) // F32.size
        if not (can_bundle and 0 < spacing <= min(_WIDEST_ELEMENT, _QUAD * len(values))):
            return lane_by_lane()
        w.body.either(
            address.is_regular(mask),
            lambda: self._runs(owner, address.first(), spacing, self._silenced(values, mask)),
            lane_by_lane,
            expected=True,
        )

    def append(
        self,
        update: str,
        cell: Scalar,
        type: Scalar,
        addresses: str,
        values: Sequence[str],
        mask: str | None,
    ) -> None:
        """One record for each active lane. `values` have `type`, and the cells `cell`."""
        w = self.w
        if type is BOOL:
            cell, type, values = U8, U8, [w.cast("zext", BOOL, value, U8) for value in values]
        number = self._number(abi.Sink(cell.name, type.name, update, len(values)))
        limit = 0 if update in abi.IMMEDIATE else _FULL
        self._append(number, str(limit), type, addresses, values, mask)

    def _add(
        self, number: str, address: Address, type: Scalar, values: Sequence[str], mask: str | None
    ) -> None:
        w, window = self.w, windows.SinkWindow(self.w, self._header(number))
        offsets = window.offsets(address.as_offsets(), mask)

        def miss() -> None:
            passed = ["ptr %worker", f"i64 {number}", f"i64 {window.patience()}"]
            name, active = _appender(w, type, len(values)), mask or w.constant(BOOL, True)
            w.body.do(
                self._call(f"void {name}", passed, active, address.as_integers(), type, values)
            )

        def hit() -> None:
            self._drain_if(window.queue(type, offsets, values, mask), number)

        w.body.either(window.reaches(offsets), hit, miss, expected=True)

    def _call(
        self,
        callee: str,
        passed: Sequence[str],
        mask: str,
        addresses: str,
        type: Scalar,
        values: Sequence[str],
    ) -> str:
        """A call of a routine that writes records: `passed`, and then the group's own vectors."""
        w = self.w
        vectors = [f"{w.type(BOOL)} {mask}", f"{w.type(I64)} {addresses}"]
        vectors += [f"{w.type(type)} {value}" for value in values]
        self._calls += 1
        inlining = "alwaysinline" if self._calls <= _MOST_INLINED else "noinline"
        return f"call fastcc {callee}({', '.join([*passed, *vectors])}) {inlining}"

    def _append(
        self,
        number: str,
        limit: str,
        type: Scalar,
        addresses: str,
        values: Sequence[str],
        mask: str | None,
    ) -> None:
        w = self.w
        header, count, columns = self._open(number)

        def some_lanes() -> list[str]:
            passed = [f"i64 {count}", *[f"ptr {pointer}" for pointer in columns]]
            callee = f"i64 {_lane_writer(w, type, len(values))}"
            return [w.body.value(self._call(callee, passed, str(mask), addresses, type, values))]

        (count,) = w.body.either(
            "true" if mask is None else w.all(mask),
            lambda: [_write(w, type, count, columns, addresses, values)],
            some_lanes,
            ["i64"],
        )
        self._close(number, header, count, limit)

    def _silenced(self, values: Sequence[str], mask: str | None) -> Sequence[str]:
        """The values, with -0.0 in the inactive lanes, since that changes no sum."""
        w = self.w
        return [w.select(F32, mask, x, w.constant(F32, -0.0)) if mask else x for x in values]

    def _runs(self, owner: Hashable, first: str, spacing: int, values: Sequence[str]) -> None:
        """For lanes that lie `spacing` cells apart: bundles that each cover consecutive cells."""
        w, padding = self.w, [self.w.constant(F32, -0.0)] * spacing
        for start in range(0, len(values), spacing):
            sink = self._own(
                abi.Sink(F32.name, F32.name, "add", spacing * w.lanes, 1), (owner, start)
            )
            run = w.interleave(F32, [*values[start:], *padding][:spacing])
            self._bundle(sink, self._one.advance(first, start * F32.size), [run])

    def _bundle(self, sink: abi.Sink, first: str, vectors: Sequence[str]) -> None:
        one, number, size = self._one, self._number(sink), sink.width * sink.depth
        header, count, (addresses, values) = self._open(number)
        w = one.body.at(size // len(vectors))
        one.body.do(f"store ptr {first}, ptr {one.element(addresses, count, I64.size)}")
        start = one.element(values, count, size * F32.size)
        for k, vector in enumerate(vectors):
            w.store(F32, vector, one.advance(start, k * w.lanes * F32.size))
        limit = abi.BUNDLED_VALUES // size - 1
        self._close(number, header, one.binary("add", I64, count, "1"), str(limit))

    def _own(self, form: abi.Sink, owner: Hashable) -> abi.Sink:
        sink = _OwnedSink(*form)
        sink.owner = owner
        if sink not in self._sinks and len(self._sinks) >= _MOST_STREAMS:
            sink.owner = None
        return sink

    def _number(self, sink: abi.Sink) -> str:
        return str(self._sinks.setdefault(sink, len(self._sinks)))

    def _pointer_at(self, pointer: str, offset: int) -> str:
        return self.w.body.value(f"load ptr, ptr {self._one.advance(pointer, offset)}")

    def _header(self, number: str) -> str:
        return self._one.element(self._pointer_at("%worker", abi.SINKS), number, abi.SINK_SIZE)

    def _open(self, number: str) -> tuple[str, str, list[str]]:
        """A sink's header, its count, and where its addresses and its values lie."""
        header = self._header(number)
        return header, self._one.load(I64, header), [self._pointer_at(header, k) for k in (8, 16)]

    def _close(self, number: str, header: str, count: str, limit: str) -> None:
        self._one.store(I64, count, header)
        self._drain_if(self._one.binary("icmp sgt", I64, count, limit), number)

    def _drain_if(self, condition: str, number: str) -> None:
        def drain() -> None:
            function = self._pointer_at("%worker", abi.DRAIN)
            self.w.body.do(f"call void {function}(ptr %worker, i64 {number})")

        self.w.body.either(condition, drain, expected=False)


def _write(
    w: Writer,
    type: Scalar,
    count: str,
    columns: Sequence[str],
    addresses: str,
    values: Sequence[str],
) -> str:
    """Stores a record for each lane, and gives the new count."""
    one = w.body.at(1)
    w.store(I64, addresses, one.element(columns[0], count, I64.size))
    start = one.element(columns[1], count, type.size)
    for k, value in enumerate(values):
        w.store(type, value, one.advance(start, k * abi.SINK_CAPACITY * type.size))
    return one.binary("add", I64, count, str(w.lanes))


def _lane_writer(caller: Writer, type: Scalar, width: int) -> str:
    """A function like `_write` for the lanes in a mask."""

    def write(w: Writer, values: Sequence[str]) -> str:
        def one_lane(lane: str, state: list[str]) -> list[str]:
            address, scalars = w.lane(I64, "%cells", lane), [w.lane(type, x, lane) for x in values]
            columns = ["%addresses", "%values"]
            return [_write(w.body.at(1), type, state[0], columns, address, scalars)]

        return w.each_lane("%mask", ["i64"], ["%count"], one_lane)[0]

    params = ["i64 %count", "ptr %addresses", "ptr %values", f"{caller.type(BOOL)} %mask"]
    return caller.routine("write", [*params, f"{caller.type(I64)} %cells"], type, width, write)


def _appender(caller: Writer, type: Scalar, width: int) -> str:
    """A function that appends a record for each active lane, to any sink of this form."""

    def write(w: Writer, values: Sequence[str]) -> None:
        Records(w, {})._append("%sink", "%limit", type, "%cells", values, "%mask")

    params = ["ptr %worker", "i64 %sink", "i64 %limit", f"{caller.type(BOOL)} %mask"]
    return caller.routine("append", [*params, f"{caller.type(I64)} %cells"], type, width, write)
