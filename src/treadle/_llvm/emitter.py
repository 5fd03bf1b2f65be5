"""From IR to LLVM, for a group of threads at once. With one lane, that is plain scalar code.

Control flow on which the lanes agree stays as it is. Otherwise both arms run, each under a mask
of its lanes, and an arm that no lane takes is skipped. So wherever memory is touched, at least
one lane is active, and what is uniform there can be loaded, checked and stored just once.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from treadle._analysis.access.lanes import UNIFORM, VARYING, Lanes, Spread
from treadle._analysis.access.ownership import tid_axis
from treadle._analysis.local_layouts import overwritten, word_sizes
from treadle._analysis.strategies import Method, Strategy
from treadle._diagnostics import Span
from treadle._ir import arithmetic, handle_table, ops
from treadle._ir.arithmetic import Arithmetic, Conversion
from treadle._ir.identities import as_shift
from treadle._ir.nodes import Const, Effect, Function, Instr, Region, Value
from treadle._ir.ops import Update
from treadle._ir.scalars import BOOL, F32, F64, I32, I64, U64
from treadle._llvm import abi, arrays
from treadle._llvm.addresses import Address
from treadle._llvm.atomics import take_slots, update_in_lane_order, update_in_place
from treadle._llvm.checks import Checks
from treadle._llvm.deferring import defer
from treadle._llvm.growing import Growing, Heap
from treadle._llvm.llvm import Body, Module, type_text
from treadle._llvm.memory import MemoryAccess
from treadle._llvm.operands import Array, FlatValues, Held, Operand, constant, pieces, uniform
from treadle._llvm.partials import Partials
from treadle._llvm.records import Records
from treadle._llvm.streaming import prefetch
from treadle._llvm.target import Target

# An arm with no effects and at most this many instructions is cheaper to run than to test for.
_SPECULATED = 12


@dataclass
class Unit:
    """What the functions of one compiled kernel share."""

    target: Target
    lanes: int
    check_bounds: bool
    exact: bool
    strategies: dict[Instr, Strategy]
    module: Module = field(default_factory=Module)
    cache_bytes: int = 0
    sites: dict[abi.Site, int] = field(default_factory=dict)
    sinks: dict[abi.Sink, int] = field(default_factory=dict)
    functions: dict[Hashable, str] = field(default_factory=dict)
    routines: dict[Function, Lanes] = field(default_factory=dict)
    remarks: dict[tuple[Span | None, str], None] = field(default_factory=dict)


class Threads(NamedTuple):
    """Where the group that is being emitted lies in the launch.

    `flat` is its position in the whole launch, if arrays of the launch's shape may be indexed by
    that. `column` is its position in a row. `linear` holds the indices that step from the row's
    start to here without overflowing.
    """

    coordinates: Sequence[Operand] = ()
    extents: Sequence[Operand] = ()
    flat: Operand | None = None
    column: str = "0"
    linear: Collection[Value] = ()
    prefetched: Collection[Instr] = ()
    # Stores that go past the cache if `is_streaming`.
    bypassing: Collection[Instr] = ()
    is_streaming: str = "false"


class Emitter:
    """Emits one function's body. An operation called `name` is emitted by the method `_name`."""

    def __init__(
        self,
        unit: Unit,
        body: Body,
        facts: Lanes,
        threads: Threads = Threads(),
        partials: dict[Instr, Partials] | None = None,
        heap: Heap | None = None,
    ) -> None:
        self.unit, self.body, self.facts, self.threads = unit, body, facts, threads
        self.w, self.one = body.at(unit.lanes), body.at(1)
        self.memory = MemoryAccess(self.w, unit.target)
        self.checks = Checks(self.w, unit.sites)
        self.records = Records(self.w, unit.sinks)
        self.partials = {} if partials is None else partials
        self.heap = heap or Heap(body)
        self._unflushed: dict[Instr | None, list[Partials]] = {}
        self._held: dict[Value, Any] = {}
        self._word_sizes = word_sizes(facts.function) if unit.lanes > 1 else {}
        self._pitch = unit.lanes  # How many scalars of such arrays lie side by side.
        self._overwritten: set[Instr] = set()
        self._masks: dict[Value, str | None] = {}  # The lanes for which each local array was made.

    def get(self, value: Value) -> Any:
        return constant(value) if isinstance(value, Const) else self._held[value]

    def region(self, region: Region, arguments: Sequence[Held], mask: str | None) -> list[Held]:
        """`mask` is None if all lanes are active."""
        held = self._held
        held.update(zip(region.params, arguments, strict=True))
        self._overwritten |= overwritten(region)
        for instr in region.instrs:
            args = [self.get(arg) for arg in instr.args]
            if isinstance(instr.op, Arithmetic | Conversion):
                held[instr.results[0]] = self._arithmetic(instr, args)
            else:
                results = getattr(self, f"_{instr.op.name}")(instr, args, mask)
                held.update(zip(instr.results, results, strict=True))
        return [self.get(value) for value in region.yields]

    def _flat_values(self, values: Sequence[Value], facts: Lanes | None = None) -> FlatValues:
        spreads = [(facts or self.facts).of(value) for value in values]
        return FlatValues(self.w, [value.type for value in values], spreads)

    def _arithmetic(self, instr: Instr, args: list[Operand]) -> Operand:
        op, result = instr.op, instr.results[0]
        if shift := as_shift(instr):
            op, args = arithmetic.SHR, [self.get(shift[0]), self.get(Const(result.type, shift[1]))]
        spread = self.facts.of(result)
        w = self.one if spread.exact else self.w
        operands = [arg.as_spread(w, spread) for arg in args]
        if isinstance(op, Conversion):
            return Operand(result.type, spread, op.llvm(w, args[0].type, operands[0], result.type))
        assert isinstance(op, Arithmetic)
        return Operand(result.type, spread, op.llvm(w, args[0].type, *operands))

    def _select(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        condition, flat_values = args[0], self._flat_values(instr.results)
        test = f"{type_text(BOOL, 1 if condition.spread.exact else self.w.lanes)} {condition.text}"
        choices = zip(
            flat_values.types, flat_values.pack(args[1:2]), flat_values.pack(args[2:]), strict=True
        )
        return flat_values.unpack(
            [self.body.value(f"select {test}, {t} {x}, {t} {y}") for t, x, y in choices]
        )

    def _usually(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return args

    def _if(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        (condition,), w = args, self.w
        flat_values = self._flat_values(instr.results)

        def run(arm: Region, mask: str | None) -> list[str]:
            return flat_values.pack(self.region(arm, (), mask))

        then, otherwise = instr.regions
        if condition.spread == UNIFORM:
            arms = (lambda: run(then, mask), lambda: run(otherwise, mask))
            return flat_values.unpack(
                self.body.either(condition.text, *arms, flat_values.types, _odds(then))
            )

        def side(arm: Region, taken: str, others: Sequence[str] | None) -> Sequence[str]:
            """An arm's results in its own lanes, and `others` in the rest."""

            def blended(inside: str | None) -> list[str]:
                own = run(arm, inside)
                if others is None:
                    return own
                return [
                    w.select(t, taken, *x)
                    for t, *x in zip(flat_values.scalars, own, others, strict=True)
                ]

            if _is_cheap(arm):
                return blended(mask)
            inside = w.as_mask(w.carried(w.both(mask, taken)))
            skipped = others or ["zeroinitializer"] * len(flat_values.types)
            return self.body.either(
                w.any(inside),
                lambda: blended(inside),
                lambda: skipped,
                flat_values.types,
                _odds(arm),
            )

        sides = [(then, condition.text), (otherwise, w.negate(condition.text))]
        # With the cheap arm first, skipping the other skips the blend too.
        first, second = sorted(sides, key=lambda each: not _is_cheap(each[0]))
        return flat_values.unpack(side(*second, side(*first, None)))

    def _loop(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        count, enter, *first = args
        (region,) = instr.regions
        diverges = self.facts.diverges(instr)
        w, one, type = self.w if diverges else self.one, self.one, count.type
        carried = self._flat_values(region.params[1:])
        # Lanes that have left run on with garbage, so each one's results are kept apart.
        kept = self._flat_values(instr.results if diverges else ())
        is_counted = instr.args[0] != Const(type, ops.NO_TRIP_LIMIT)

        def goes_on(active: str | None, wanted: Operand, trip: str) -> str:
            active = w.both(active, wanted.vector(w))
            if not is_counted:
                return active
            return w.both(active, w.binary("icmp ult", type, w.splat(type, trip), count.vector(w)))

        def iteration(state: list[str]) -> tuple[str, list[str]]:
            trip, active, *rest = state
            active = w.as_mask(active)
            arguments = [uniform(type, trip), *carried.unpack(rest[: len(carried.types)])]
            again, *nexts = self.region(region, arguments, active if diverges else mask)
            assert isinstance(again, Operand)
            latest = zip(
                kept.scalars,
                kept.pack(nexts if diverges else ()),
                rest[len(carried.types) :],
                strict=True,
            )
            results = [w.select(scalar, active, new, old) for scalar, new, old in latest]
            trip = one.binary("add", type, trip, "1")
            active = goes_on(active if diverges else None, again, trip)
            return w.any(active), [trip, w.carried(active), *carried.pack(nexts), *results]

        active = goes_on(mask if diverges else None, enter, "0")
        types = [one.type(type), w.type(w.mask_type), *carried.types, *kept.types]
        start = [
            "0",
            w.carried(active),
            *carried.pack(first),
            *kept.pack(first if diverges else ()),
        ]
        last = self.body.repeat(w.any(active), types, start, iteration)[2:]
        for partials in self._unflushed.pop(instr, ()):
            partials.flush()
        return kept.unpack(last[len(carried.types) :]) if diverges else carried.unpack(last)

    def _call(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return self._call_function(instr.attr, self.facts.callee(instr), args, mask)

    def for_function(self, body: Body, facts: Lanes) -> "Emitter":
        return Emitter(self.unit, body, facts)

    def attributes_of(self, function: Function) -> str:
        """For a function that has stayed a call."""
        return "noinline"

    def _call_function(
        self, callee: Function, facts: Lanes, args: Sequence[Held], mask: str | None
    ) -> list[Held]:
        body = self.body
        inputs = self._flat_values(callee.body.params, facts)
        outputs = self._flat_values(callee.body.yields, facts)
        texts = inputs.pack(args)
        # Constant strides make a callee's accesses as fast as the caller's.
        known = [
            isinstance(held, Array) and piece in held.strides and piece.text.isdigit()
            for held in args
            for piece in pieces(held)
        ]
        fixed = tuple(
            text if is_known else None for text, is_known in zip(texts, known, strict=True)
        )
        returned = f"{{{', '.join(['i1', *outputs.types])}}}"
        key = (facts, fixed, mask is None)
        if key not in self.unit.functions:
            self.unit.functions[key] = f"@helper{len(self.unit.functions)}"
            emitter = self.for_function(Body(self.unit.module), facts)
            _define(emitter, self.unit.functions[key], callee, fixed, mask is not None)
        passed = [
            f"{t} {x}" for t, x, f in zip(inputs.types, texts, fixed, strict=True) if f is None
        ]
        if mask:
            passed.append(f"{self.w.type(self.w.mask_type)} {self.w.carried(mask)}")
        arguments = ", ".join(["ptr %worker", *passed])
        outcome = body.value(f"call fastcc {returned} {self.unit.functions[key]}({arguments})")
        failed, *results = [
            body.value(f"extractvalue {returned} {outcome}, {k}")
            for k in range(len(outputs.types) + 1)
        ]
        if callee.effect >= Effect.RAISES:
            body.fork(failed, self.checks.exit, onwards := body.name(), expected=False)
            body.start(onwards)
        return outputs.unpack(results)

    def _tid(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        coordinates = self.threads.coordinates
        return [coordinates[instr.attr] if instr.attr < len(coordinates) else uniform(I32, "0")]

    def _extent(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return [self.threads.extents[instr.attr]]

    def _shape(self, instr: Instr, args: list[Array], mask: str | None) -> list[Held]:
        return self._widened(instr, [args[0].shape[instr.attr]])

    def _view(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        return [arrays.view(self.w, args[0], args[1:])]

    def _slice(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        return [arrays.sliced(self.w, args[0], args[1:], instr.attr)]

    def _window(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        return [arrays.window(self.w, args[0], args[1], args[2:])]

    def _allocate(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        if instr.attr == ops.UNBOUNDED:
            return [self.heap.allocate(instr.results[0].type.element_size)]
        size = instr.results[0].type.element_size
        word_size = self._word_sizes.get(instr.results[0], size)
        is_zeroed = not isinstance(instr.attr, ops.Uncleared) and instr not in self._overwritten
        self._masks[instr.results[0]] = mask
        return [arrays.local(self.w, size, instr.attr, word_size, is_zeroed)]

    def _wrap(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        ndim = instr.results[0].type.ndim
        return [Array(args[0], args[1 : 1 + ndim], args[1 + ndim :])]

    def _unwrap(self, instr: Instr, args: list[Array], mask: str | None) -> list[Held]:
        return self._widened(instr, [args[0].address, *args[0].strides])

    def _record(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        spread = self.facts.of(instr.results[0])
        w = self.one if spread.exact else self.w
        position = w.binary("urem", U64, args[0].vector(w), w.constant(U64, handle_table.RECORDS))
        offset = w.binary("mul", U64, position, w.constant(U64, handle_table.RECORD_SIZE))
        table = w.splat(U64, self._handle_table())
        return [Operand(U64, spread, w.binary("add", U64, table, offset))]

    def _handle_table(self) -> str:
        self.unit.module.declarations[abi.HANDLES] = f"@{abi.HANDLES} = external global i8"
        return self.body.value(f"ptrtoint ptr @{abi.HANDLES} to i64")

    def _prefetch(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        array, index = args
        self.memory.prefetch(Address(self.w, array.address, [(index, array.strides[0])]))
        (result,) = instr.results
        is_alike = self.facts.of(result) == index.spread
        return [index if is_alike else Operand(I32, VARYING, index.vector(self.w))]

    def _lane_min(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        (value,), w = args, self.w
        if value.spread == UNIFORM:
            return [value]
        lanes, type = value.vector(w), w.type(I32)
        if (source := instr.args[0].source) and source.op is arithmetic.CONVERT:
            if source.args[0].type is BOOL:  # A vote needs no reduction.
                dissent = w.both(mask, w.binary("icmp eq", I32, lanes, w.constant(I32, 0)))
                return [uniform(I32, self.one.select(I32, w.any(dissent), "0", "1"))]
        if mask is not None:
            lanes = w.select(I32, mask, lanes, w.constant(I32, I32.highest))
        name = f"vector.reduce.smin.v{w.lanes}i32"
        return [uniform(I32, self.body.intrinsic(name, "i32", [f"{type} {lanes}"], type))]

    def _watch(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        address, (access, changes) = self._place(instr, args)
        passed = [f"ptr {self.heap.accesses()}", f"i64 {address.as_integers()}"]
        passed += [*[f"i32 {number}" for number in instr.attr], f"i64 {access.text}"]
        passed.append(f"i32 {self.one.cast('zext', BOOL, changes.text, I32)}")
        return [uniform(U64, self.body.value(f"call i64 @{abi.NOTE_ACCESS}({', '.join(passed)})"))]

    def _opaque(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return []

    def _on_cpu(self, instr: Instr, args: list[Held], mask: str | None) -> list[Held]:
        return [uniform(BOOL, "true")]

    def _defer(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        defer(self.w, args, mask, self.checks.exit)
        return []

    def _print(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        self.checks.print(instr.attr, args)
        return []

    def _index(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        index, extent = args[0], args[1 + instr.attr.axis]
        threads, ranges = self.threads, self.facts.ranges
        (low, high), axis = ranges.of(instr.args[0]), tid_axis(instr.results[0])
        is_safe = low >= 0 and high < ranges.of(instr.args[1 + instr.attr.axis])[0]
        if axis is not None and axis < len(threads.extents):
            is_safe |= extent is threads.extents[axis]
        report = None
        if self.unit.check_bounds and not is_safe:
            report = ops.subscript_failure(instr), args, instr.span
        spread = self.facts.of(instr.results[0])
        may_wrap = low < 0 and not instr.attr.along
        return [self.checks.index(index, extent, spread, may_wrap, mask, report)]

    def _check(self, instr: Instr, args: list[Operand], mask: str | None) -> list[Held]:
        self.checks.require(args[0], mask, instr.attr, args[1:], instr.span)
        return []

    def _place(self, instr: Instr, args: list[Any]) -> tuple[Address, list[Operand]]:
        array, offset, *rest = args
        if isinstance(array, Growing):
            array = array.reaching(self.body, self.checks, rest[0])
        ndim, flat = len(array.shape), self.threads.flat
        indices = map(self._widened_index, ops.place_of(instr).indices, rest)
        terms = list(zip(indices, array.strides, strict=False))
        if flat and array.conforms:
            if list(map(tid_axis, ops.place_of(instr).indices)) == list(range(ndim)):
                terms = [(flat, array.strides[-1])]
        pitch = self._pitch if instr.args[0] in self._word_sizes else 1
        if pitch > 1:  # Then it is dense, even if each lane has chosen its own.
            terms[-1] = terms[-1][0], uniform(I64, str(pitch * instr.args[0].type.element_size))
        terms.append((offset, uniform(I64, str(pitch))))
        is_local = instr.args[0] in self._masks
        return Address(self.w, array.address, terms, pitch, is_local), rest[ndim:]

    def _widened_index(self, value: Value, index: Operand) -> Operand:
        """The index in 64 bits if possible, so that LLVM keeps one counter for a whole row."""
        if value not in self.threads.linear or not index.spread.exact:
            return index
        one, step, narrow = self.one, str(index.spread.step), self.threads.coordinates[-1].text
        start = one.binary("sub", I32, index.text, one.binary("mul", I32, narrow, step))
        moved = one.binary("mul nsw", I64, self.threads.column, step)
        position = one.binary("add nsw", I64, one.cast("sext", I32, start, I64), moved)
        return Operand(I64, index.spread, position)

    def _widened(self, instr: Instr, results: Sequence[Held]) -> list[Held]:
        """Converts results to the analysis's spreads, which may be less precise than theirs."""
        flat_values = self._flat_values(instr.results)
        pairs = zip(
            instr.results, results, flat_values.unpack(flat_values.pack(results)), strict=True
        )
        return [own if self.facts.of(value) == UNIFORM else wide for value, own, wide in pairs]

    def _results(self, instr: Instr, texts: Sequence[str], spread: Spread) -> list[Held]:
        type = ops.moved_type(instr)
        return self._widened(instr, [Operand(type, spread, x) for x in texts[: len(instr.results)]])

    def _remark(self, instr: Instr, address: Address, count: int) -> None:
        if self.w.lanes > 1:
            pattern = self.memory.pattern(
                address, ops.moved_type(instr), count, instr.op is ops.LOAD
            )
            self.unit.remarks[instr.span, f"{instr.op.name}: {pattern}"] = None

    def _load(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        address, _ = self._place(instr, args)
        self._remark(instr, address, len(instr.results))
        if instr in self.threads.prefetched:
            prefetch(self.w, address)
        loaded = self.memory.load(address, ops.moved_type(instr), len(instr.results), mask)
        return self._results(instr, loaded, UNIFORM if address.is_uniform else VARYING)

    def _store(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        address, values = self._place(instr, args)
        self._remark(instr, address, len(values))
        bypasses = self.threads.is_streaming if instr in self.threads.bypassing else "false"
        if instr in self.threads.prefetched:
            self.body.either(bypasses, lambda: None, lambda: prefetch(self.w, address))
        if address.is_private and self._masks[instr.args[0]] == mask:
            mask = None  # No other lane has this array.
        self.memory.store(address, values, mask, bypasses)
        return []

    def _fetch(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        w, strategy, type = self.w, self.unit.strategies[instr], ops.moved_type(instr)
        address, values = self._place(instr, args)
        for cell in strategy.settles:
            width = ops.moved_count(instr) * type.size // cell.size
            junk = [w.constant(cell, 0)] * max(width, 1)
            self.records.append(abi.SETTLE, cell, cell, address.as_integers(), junk, mask)
        if strategy.method is Method.IN_LANE_ORDER and w.lanes > 1:
            takes_one = list(ops.values_of(instr)) == [Const(I32, 1)] and instr.attr is Update.ADD
            if takes_one and address.is_uniform:
                slots = take_slots(w, self.unit.target, address, mask)
                return [slots] if instr.results else []
            old = update_in_lane_order(w, self.unit.target, address, instr.attr, values, mask)
        else:
            old = update_in_place(w, self.memory, address, instr.attr, values, mask)
        return self._results(instr, old, UNIFORM if w.lanes == 1 else VARYING)

    def _accumulate(self, instr: Instr, args: list[Any], mask: str | None) -> list[Held]:
        strategy, type = self.unit.strategies[instr], ops.moved_type(instr)
        if strategy.method in (Method.IN_PLACE, Method.IN_LANE_ORDER):
            return self._fetch(instr, args, mask)
        address, values = self._place(instr, args)
        if strategy.method is not Method.PARTIALS:
            update = instr.attr.value if strategy.method is Method.RECORDS else abi.ORDERED_ADD
            vectors = [value.vector(self.w) for value in values]
            size, ndim = instr.args[0].type
            array = () if args[0].word is None else (args[0].word, ndim, size)
            self.records.accumulate(instr, update, type, address, vectors, mask, array)
            return []
        if instr not in self.partials:
            self.partials[instr] = Partials(
                self.records, instr.attr, type, len(values), self.unit.exact
            )
        self.partials[instr].add(address, values, mask)
        self._unflushed.setdefault(strategy.scope, []).append(self.partials[instr])
        return []


def _is_cheap(arm: Region) -> bool:
    """Whether an arm is better run for all lanes than tested for."""
    for position, instr in enumerate(arm.walk()):
        if position >= _SPECULATED or _is_costly(instr) or instr.op.effect is not Effect.PURE:
            return False
    return True


def _is_costly(instr: Instr) -> bool:
    if instr.op is arithmetic.CONVERT:
        return instr.args[0].type is F64 and instr.results[0].type is F32
    return instr.op in (ops.LOOP, ops.CALL, arithmetic.DIV, arithmetic.REM, arithmetic.SQRT)


def _odds(arm: Region) -> bool | None:
    """Whether an arm is expected to run: False if it calls a builtin's slow path, or else unknown.

    LLVM then saves registers only inside that arm.
    """
    callees = [instr.attr for instr in arm.instrs if instr.op is ops.CALL]
    return False if any(callee.inline is False for callee in callees) else None


def _define(
    emitter: Emitter, name: str, callee: Function, fixed: Sequence[str | None], masked: bool
) -> None:
    """Emits a function that was not inlined. It returns whether it failed, then its results."""
    body, region = emitter.body, callee.body
    inputs, outputs = emitter._flat_values(region.params), emitter._flat_values(region.yields)
    texts = [text or body.name() for text in fixed]
    params = [f"{t} {x}" for t, x, f in zip(inputs.types, texts, fixed, strict=True) if f is None]
    if masked:
        params.append(f"{emitter.w.type(emitter.w.mask_type)} %mask")
    mask = emitter.w.as_mask("%mask") if masked else None
    results = outputs.pack(emitter.region(region, inputs.unpack(texts), mask))
    returned, outcome = f"{{{', '.join(['i1', *outputs.types])}}}", "zeroinitializer"
    for k, (type, result) in enumerate(zip(outputs.types, results, strict=True)):
        outcome = body.value(f"insertvalue {returned} {outcome}, {type} {result}, {k + 1}")
    body.do(f"ret {returned} {outcome}")
    body.start(emitter.checks.exit)
    body.do(f"ret {returned} {body.value(f'insertvalue {returned} zeroinitializer, i1 true, 0')}")
    signature = f"{returned} {name}({', '.join(['ptr %worker', *params])})"
    body.finish(f"internal fastcc {signature} {emitter.attributes_of(callee)}")
