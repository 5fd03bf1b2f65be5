"""Appends records to the worker's sinks, for the runtime to combine.

Usually each active lane makes one. Where the lanes add float32 values to one element, or to
consecutive ones, the whole group makes a single record instead: a bundle.
"""

from collections.abc import Callable, Hashable, Sequence

from treadle._backend import abi
from treadle._backend.addresses import Address
from treadle._backend.llvm import Body, Writer, mangled
from treadle._ir.scalars import BOOL, F32, I64, U8, Scalar

# The runtime adds bundles four values at a time.
_QUAD = 4
# The most components in an element for which bundles are made.
_WIDEST_ELEMENT = 16
# The most sinks that a kernel may have and still get another for one stream of bundles.
_MOST_STREAMS = 32
# Loops over the active lanes are slow to compile, so further statements share theirs.
_MOST_INLINED = 4


class _Stream(abi.Sink):
    """A sink that only one statement appends to, so that the runtime sweeps memory in order."""

    owner: Hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Stream) and (self.owner, *self) == (other.owner, *other)

    def __hash__(self) -> int:
        return hash((self.owner, *self))


class Records:
    def __init__(self, w: Writer, sinks: dict[abi.Sink, int]) -> None:
        self.w, self._one, self._sinks = w, w.body.at(1), sinks
        self._masked_appends = 0

    def accumulate(
        self,
        owner: Hashable,
        update: str,
        type: Scalar,
        address: Address,
        values: Sequence[str],
        mask: str | None,
    ) -> None:
        """Records of whichever kind is cheapest. `owner` stands for the statement."""
        w = self.w

        def lane_by_lane() -> None:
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
        header, count, columns = self._open(number)

        def some_lanes() -> list[str]:
            passed = [f"i64 {count}", *[f"ptr {pointer}" for pointer in columns]]
            passed += [f"{w.type(BOOL)} {mask}", f"{w.type(I64)} {addresses}"]
            passed += [f"{w.type(type)} {value}" for value in values]
            name = _lane_writer(w, type, len(values))
            self._masked_appends += 1
            hint = "alwaysinline" if self._masked_appends <= _MOST_INLINED else "noinline"
            return [w.body.value(f"call fastcc i64 {name}({', '.join(passed)}) {hint}")]

        (count,) = w.body.either(
            "true" if mask is None else w.all(mask),
            lambda: [_write(w, type, count, columns, addresses, values)],
            some_lanes,
            ["i64"],
        )
        limit = 0 if update in abi.IMMEDIATE else abi.SINK_CAPACITY - abi.SINK_SLACK
        self._close(number, header, count, limit)

    def _silenced(self, values: Sequence[str], mask: str | None) -> Sequence[str]:
        """Inactive lanes add -0.0, which changes no sum."""
        w = self.w
        return [w.select(F32, mask, x, w.constant(F32, -0.0)) if mask else x for x in values]

    def _runs(self, owner: Hashable, first: str, spacing: int, values: Sequence[str]) -> None:
        """Lanes lie `spacing` cells apart, so each `spacing` values of theirs cover a run."""
        w, padding = self.w, [self.w.constant(F32, -0.0)] * spacing
        for start in range(0, len(values), spacing):
            sink = _Stream(F32.name, F32.name, "add", spacing * w.lanes, 1)
            sink.owner = (owner, start)
            if sink not in self._sinks and len(self._sinks) >= _MOST_STREAMS:
                sink.owner = None
            run = w.interleave(F32, [*values[start:], *padding][:spacing])
            self._bundle(sink, self._one.advance(first, start * F32.size), [run])

    def _bundle(self, sink: abi.Sink, first: str, vectors: Sequence[str]) -> None:
        one, number, size = self._one, self._number(sink), sink.width * sink.depth
        header, count, (addresses, values) = self._open(number)
        w = one.body.at(size // len(vectors))
        one.body.do(f"store ptr {first}, ptr {_slot(one, addresses, count, I64.size)}")
        start = _slot(one, values, count, size * F32.size)
        for k, vector in enumerate(vectors):
            w.store(F32, vector, one.advance(start, k * w.lanes * F32.size))
        limit = abi.BUNDLED_VALUES // size - 1
        self._close(number, header, one.binary("add", I64, count, "1"), limit)

    def _number(self, sink: abi.Sink) -> int:
        return self._sinks.setdefault(sink, len(self._sinks))

    def _pointer_at(self, pointer: str, offset: int) -> str:
        return self.w.body.value(f"load ptr, ptr {self._one.advance(pointer, offset)}")

    def _open(self, number: int) -> tuple[str, str, list[str]]:
        """A sink's header, its count, and where its addresses and its values lie."""
        header = self._one.advance(self._pointer_at("%worker", abi.SINKS), number * abi.SINK_SIZE)
        return header, self._one.load(I64, header), [self._pointer_at(header, k) for k in (8, 16)]

    def _close(self, number: int, header: str, count: str, limit: int) -> None:
        one, body = self._one, self.w.body
        one.store(I64, count, header)
        body.either(
            one.binary("icmp sgt", I64, count, str(limit)),
            lambda: body.do(
                f"call void {self._pointer_at('%worker', abi.DRAIN)}(ptr %worker, i64 {number})"
            ),
            expected=False,
        )


def _slot(one: Writer, pointer: str, position: str, size: int) -> str:
    return one.advance(pointer, one.binary("mul", I64, position, str(size)))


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
    w.store(I64, addresses, _slot(one, columns[0], count, I64.size))
    start = _slot(one, columns[1], count, type.size)
    for k, value in enumerate(values):
        w.store(type, value, one.advance(start, k * abi.SINK_CAPACITY * type.size))
    return one.binary("add", I64, count, str(w.lanes))


def _lane_writer(caller: Writer, type: Scalar, width: int) -> str:
    """A function like `_write` for the lanes in a mask."""
    name, module = f"@write.{width}.{mangled(type, caller.lanes)}", caller.body.module
    if name in module.declarations:
        return name
    module.declarations[name] = ""
    body = Body(module)
    w, values = body.at(caller.lanes), [body.name() for _ in range(width)]

    def one_lane(lane: str, state: list[str]) -> list[str]:
        address, scalars = w.lane(I64, "%cells", lane), [w.lane(type, x, lane) for x in values]
        return [_write(body.at(1), type, state[0], ["%addresses", "%values"], address, scalars)]

    (count,) = each_lane(w, "%mask", ["i64"], ["%count"], one_lane)
    body.do(f"ret i64 {count}")
    params = ["i64 %count", "ptr %addresses", "ptr %values", f"{w.type(BOOL)} %mask"]
    params += [f"{w.type(I64)} %cells", *[f"{w.type(type)} {value}" for value in values]]
    body.finish(f"internal fastcc i64 {name}({', '.join(params)})")
    return name


def each_lane(
    w: Writer,
    mask: str,
    types: Sequence[str],
    first: Sequence[str],
    step: Callable[[str, list[str]], list[str]],
) -> list[str]:
    """A scalar loop over the active lanes, from lane 0 up."""
    one = w.body.at(1)

    def iteration(state: list[str]) -> tuple[str, list[str]]:
        bits, *carried = state
        carried = step(one.intrinsic("cttz", I64, bits, extra=", i1 true"), carried)
        bits = one.binary("and", I64, bits, one.binary("sub", I64, bits, "1"))
        return one.binary("icmp ne", I64, bits, "0"), [bits, *carried]

    return w.body.repeat(w.any(mask), ["i64", *types], [w.bits(mask), *first], iteration)[1:]
