"""Splits a kernel at its barriers into loops over a block's threads, so that one thread runs it.

    %r = device() thread_in_block          for %r in range(64):
    %v = load(%x, %r)                        %v = load(%x, %r)
    store(%tile, %r, %v)            ->       store(%tile, %r, %v); store(%vs, %r, %v)
    device() barrier                       %first = load(%tile, 0)
    %first = load(%tile, 0)                for %r in range(64):
    store(%y, %r, %v - %first)               store(%y, %r, load(%vs, %r) - %first)

Uniform instructions run once. A varying value that outlives its loop is spilled to an array with
an element for each thread. Where threads may disagree at a branch or a loop around barriers, its
body runs under a mask, and a tile operation there raises unless every thread is present.

The kernel must have no barriers left in calls. The result is ordinary IR.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treadle._analysis.aliases import is_array
from treadle._analysis.barriers import BlockSteps, ThreadStretch, is_shared
from treadle._ir import arithmetic as op
from treadle._ir import blocks, ops
from treadle._ir.builder import TRUE, ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Effect, Function, Instr, Region, Value, own_effect
from treadle._ir.ops import Failure, Place
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import BOOL, I32, U64, scalar_type

_MISSING = (
    "only {{0}} of the block's {size} threads reach this tile operation, which needs them all; "
    "move it out of the branch or loop, or launch with `block_dim=1`"
)


def with_thread_loops(kernel: Function, size: int) -> Function:
    writer = _BlockWriter(builder_like(kernel), BlockSteps(kernel), size)
    writer.copies.update(zip(kernel.body.params, writer.builder.body.params, strict=True))
    writer.allocate_tiles(kernel)
    writer.allocate_private_arrays(kernel.body)
    writer.run(kernel.body, _Mask((), Const(I32, size)), None)
    return kernel.with_body(writer.builder.finish())


class _Mask(NamedTuple):
    """The threads that pass every test, each of which is made only if those before it hold."""

    tests: tuple[Callable[["_ThreadWriter"], Value], ...]
    threads: Value

    def narrowed(self, test: Callable[["_ThreadWriter"], Value], count: Value) -> "_Mask":
        return _Mask((*self.tests, test), count)


# What a thread does at the end of a stretch. It may give a condition, whose threads are counted.
_Ending = Callable[["_ThreadWriter"], Value | None] | None


class _BlockWriter(Rewriter):
    """Writes the code of the whole block. Its `copies` are the uniform values."""

    def __init__(self, builder: Builder, plan: BlockSteps, size: int) -> None:
        super().__init__(builder)
        self.plan, self.size = plan, size
        self.private: dict[Instr, Value] = {}
        self._spills: dict[Value, Value] = {}

    def allocate_tiles(self, kernel: Function) -> None:
        """A shared array starts undefined, so one allocation serves every trip of a loop."""
        for instr in filter(is_shared, kernel.body.walk()):
            self.builder.span, (tile,) = instr.span, instr.results
            (self.copies[tile],) = self.builder.emit(ops.ALLOCATE, (), [tile.type], (*instr.attr,))

    def allocate_private_arrays(self, region: Region) -> None:
        """Allocates each thread's local arrays ahead of any branch, since they may outlive one.

        It does not enter loops, whose arrays never outlive a trip.
        """
        for instr in region.instrs:
            if instr in self.plan.private:
                self.builder.span, (element_size, ndim) = instr.span, instr.results[0].type
                type, shape = Buffer(element_size, ndim + 1), (self.size, *instr.attr)
                (self.private[instr],) = self.builder.emit(ops.ALLOCATE, (), [type], shape)
            if instr.op is ops.IF:
                for arm in instr.regions:
                    self.allocate_private_arrays(arm)

    def spill_of(self, value: Value) -> Value:
        if value not in self._spills:
            with self.builder.outermost():
                type = Buffer(value.type.size, 1)
                (self._spills[value],) = self.builder.emit(ops.ALLOCATE, (), [type], (self.size,))
        return self._spills[value]

    def run(self, region: Region, mask: _Mask, ending: _Ending) -> Value:
        """Writes a region's steps, and counts the threads in which `ending`'s condition holds."""
        *steps, last = self.plan.steps[region]
        for step, following in zip(steps, [*steps[1:], last], strict=False):
            if isinstance(step, ThreadStretch):
                if following in self.plan.around_barriers:
                    assert isinstance(following, Instr)
                    control = self._branch if following.op is ops.IF else self._loop
                    control(step, following, mask)
                else:
                    self._stretch(step, mask, None)
            elif step not in self.plan.around_barriers:
                self._uniform_step(step, mask)
        assert isinstance(last, ThreadStretch)
        return self._stretch(last, mask, ending)

    def _uniform_step(self, instr: Instr, mask: _Mask) -> None:
        builder = self.builder
        builder.span = instr.span
        if blocks.is_device(instr, blocks.MEETING, blocks.HANDOVER):
            is_whole = builder.apply(op.EQ, mask.threads, Const(I32, self.size))
            if instr in self.plan.last_handovers:
                first = _ThreadWriter(self, ZERO).run(ThreadStretch(), mask.tests, lambda _: TRUE)
                is_whole = builder.apply(op.OR, is_whole, builder.apply(op.EQ, mask.threads, first))
            failure = Failure("RuntimeError", _MISSING.format(size=self.size))
            builder.check(is_whole, failure, mask.threads)
        elif instr.op is not ops.DEVICE and not is_shared(instr):
            results = self.instruction(instr, self.values(instr.args))
            self.copies.update(zip(instr.results, results, strict=True))

    def _stretch(self, stretch: ThreadStretch, mask: _Mask, ending: _Ending) -> Value:
        builder = self.builder
        if not (stretch.instrs or ending):
            return ZERO
        threads = self.size if ending else self._busy_threads(stretch)
        if threads == 1:
            return _ThreadWriter(self, ZERO).run(stretch, mask.tests, ending)
        with builder.region(fresh([ZERO, ZERO])) as body:
            rank, total = body.params
            builder.emit(ops.OPAQUE, [Const(Buffer(1, 1), 0)], (), blocks.NEXT_THREAD)
            counted = _ThreadWriter(self, rank).run(stretch, mask.tests, ending)
            body.yields = [TRUE, builder.apply(op.ADD, total, counted)]
        return builder.loop(Const(I32, threads), TRUE, [ZERO], body)[0]

    def _busy_threads(self, stretch: ThreadStretch) -> int:
        """How many threads have work: all, unless a test like `rank < 32` guards the stretch."""
        most = 1
        for instr in stretch.instrs:
            if not self.plan.spilled.isdisjoint(instr.results):
                return self.size
            if instr.op is ops.IF and not instr.regions[1].instrs:
                most = max(most, _ranks_that_pass(instr.args[0]) or self.size)
            elif instr.regions or own_effect(instr) is not Effect.PURE:
                if not blocks.is_device(instr, blocks.RANK):
                    return self.size
        return min(most, self.size)

    def _moving(self, targets: Sequence[Value], sources: Sequence[Value]) -> _Ending:
        pairs = [pair for pair in zip(targets, sources, strict=True) if self._is_moved(pair[0])]
        return (lambda thread: thread.move(pairs)) if pairs else None

    def _is_moved(self, value: Value) -> bool:
        return value in self.plan.varying and not is_array(value)

    def _branch(self, before: ThreadStretch, instr: Instr, mask: _Mask) -> None:
        builder, (condition,) = self.builder, instr.args
        endings = [self._moving(instr.results, arm.yields) for arm in instr.regions]
        if not self.plan.diverges(instr):
            self._stretch(before, mask, None)
            uniform = [k for k, x in enumerate(instr.results) if x not in self.plan.varying]
            arms = []
            for arm, ending in zip(instr.regions, endings, strict=True):
                with builder.region() as copy:
                    self.run(arm, mask, ending)
                    copy.yields = self.values(arm.yields[k] for k in uniform)
                arms.append(copy)
            results = builder.branch(self.value(condition), *arms)
            self.copies.update(zip([instr.results[k] for k in uniform], results, strict=True))
            return
        taken = Value(BOOL)
        count = self._stretch(before, mask, lambda x: x.spill(taken, x.value(condition)))
        masks = (
            mask.narrowed(lambda thread: thread.reload(taken), count),
            mask.narrowed(
                lambda thread: builder.negate(thread.reload(taken)),
                builder.apply(op.SUB, mask.threads, count),
            ),
        )
        for arm, own, ending in zip(instr.regions, masks, endings, strict=True):
            with builder.only_if(builder.apply(op.LT, ZERO, own.threads)):
                self.run(arm, own, ending)

    def _loop(self, before: ThreadStretch, instr: Instr, mask: _Mask) -> None:
        builder, (body,) = self.builder, instr.regions
        carried = body.params[1:]
        for param, result in zip(carried, instr.results, strict=True):
            if self._is_moved(param):
                self._spills[result] = self.spill_of(param)
        entering, repeating = (self._moving(carried, x) for x in (instr.args[2:], body.yields[1:]))
        if self.plan.diverges(instr):
            return self._masked_loop(before, instr, mask, entering, repeating)
        self._stretch(before, mask, entering)
        uniform = [k for k, param in enumerate(carried) if param not in self.plan.varying]
        params = [body.params[0], *[carried[k] for k in uniform]]
        with builder.region(fresh(params)) as copy:
            self.copies.update(zip(params, copy.params, strict=True))
            self.allocate_private_arrays(body)
            self.run(body, mask, repeating)
            copy.yields = self.values([body.yields[0], *[body.yields[k + 1] for k in uniform]])
        count, enter, *first = self.values([*instr.args[:2], *[instr.args[k + 2] for k in uniform]])
        results = builder.loop(count, enter, first, copy)
        self.copies.update(zip([instr.results[k] for k in uniform], results, strict=True))

    def _masked_loop(
        self,
        before: ThreadStretch,
        instr: Instr,
        mask: _Mask,
        entering: _Ending,
        repeating: _Ending,
    ) -> None:
        """A loop that threads leave at different times. It runs for as long as any thread does."""
        builder, (body,), (count, enter) = self.builder, instr.regions, instr.args[:2]
        is_running, unsigned = Value(BOOL), scalar_type("u", count.type.bits)

        def go_on(moves: _Ending, wants_to: Value, trips: Value, thread: _ThreadWriter) -> Value:
            limit = builder.convert(builder.convert(thread.value(count), unsigned), U64)
            runs = builder.apply(op.AND, thread.value(wants_to), builder.apply(op.LT, trips, limit))
            if moves:
                moves(thread)
            return thread.spill(is_running, runs)

        first = self._stretch(
            before, mask, functools.partial(go_on, entering, enter, Const(U64, 0))
        )
        with builder.region([Value(U64), Value(I32)]) as copy:
            trip, running = copy.params
            self.copies[body.params[0]] = builder.convert(trip, count.type)
            self.allocate_private_arrays(body)
            done = builder.apply(op.ADD, trip, Const(U64, 1))
            left = self.run(
                body,
                mask.narrowed(lambda thread: thread.reload(is_running), running),
                functools.partial(go_on, repeating, body.yields[0], done),
            )
            copy.yields = [builder.apply(op.LT, ZERO, left), left]
        limit: Value = Const(U64, ops.NO_TRIP_LIMIT)
        if count not in self.plan.varying:
            limit = builder.convert(builder.convert(self.value(count), unsigned), U64)
        builder.loop(limit, builder.apply(op.LT, ZERO, first), [first], copy)


class _ThreadWriter(Rewriter):
    """Writes one thread's part of a stretch."""

    def __init__(self, block: _BlockWriter, rank: Value) -> None:
        super().__init__(block.builder)
        self._block, self._plan, self._rank = block, block.plan, rank

    def run(
        self,
        stretch: ThreadStretch,
        tests: Sequence[Callable[["_ThreadWriter"], Value]],
        ending: _Ending,
    ) -> Value:
        """Gives 1 if the ending counts this thread, and otherwise 0."""
        builder = self.builder
        if tests:
            is_active = tests[0](self)
            with builder.region() as then:
                then.yields = [self.run(stretch, tests[1:], ending)]
            return builder.branch(is_active, then, Region.yielding([ZERO]))[0]
        for value in stretch.inputs():
            self._recall(value)
        self.splice(Region.of(stretch.instrs))
        counts = ending(self) if ending else None
        return ZERO if counts is None else builder.convert(counts, I32)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is ops.DEVICE:
            return [self._rank]
        if is_shared(instr):
            return self._block.values(instr.results)
        if instr in self._plan.private:
            return [self.builder.view(self._block.private[instr], [self._rank])]
        results = super().instruction(instr, args)
        for original, result in zip(instr.results, results, strict=True):
            if original in self._plan.spilled:
                self.spill(original, result)
        return results

    def spill(self, original: Value, value: Value) -> Value:
        self.builder.store(self._place(original), [value])
        return value

    def reload(self, original: Value) -> Value:
        return self.builder.load(self._place(original), original.type)[0]

    def move(self, pairs: Sequence[tuple[Value, Value]]) -> None:
        for target, source in pairs:
            if source is not target:
                self.spill(target, self.value(source))

    def _place(self, original: Value) -> Place:
        return Place(self._block.spill_of(original), ZERO, [self._rank])

    def _recall(self, value: Value) -> Value:
        """Brings a value from an earlier step into this one."""
        if value not in self._plan.varying:
            self.copies[value] = self._block.value(value)
        elif value in self._plan.spilled:
            self.copies[value] = self.reload(value)
        elif value not in self.copies:
            source, args = value.source, [self._recall(x) for x in self._plan.ingredients(value)]
            if source is None or source.op is ops.LOOP:
                self.copies[value] = args[0]
            elif source.op is ops.IF:
                self.copies[value] = self.builder.select(*args)
            else:
                self.builder.span = source.span
                self.copies[value] = self.instruction(source, args)[source.results.index(value)]
        return self.copies[value]


def _ranks_that_pass(condition: Value) -> int | None:
    test = condition.source
    if test is None or test.op not in (op.EQ, op.LT):
        return None
    rank, bound = test.args
    if rank.source and blocks.is_device(rank.source, blocks.RANK) and isinstance(bound, Const):
        return int(bound.number + 1 if test.op is op.EQ else bound.number)
    return None
