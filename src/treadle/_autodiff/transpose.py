"""Transposes a function that is linear in some of its parameters. After `forward`, that is
reverse mode.

    %t = load(%dx, %j)                       %c = load(%dy, %i); store(%dy, %i, 0)
    store(%dy, %i, mul(%t, %k))      ->      accumulate(%dx, %j, mul(%c, %k))

A read becomes an accumulate, an accumulate a read, and an overwrite a read and then a zero. Each
region first recomputes its coefficients, the values that are not linear, and then runs its linear
instructions backwards. What is added to a linear value without being one is taken to be zero.
"""

from collections.abc import Callable, Hashable, Sequence

from treadle._analysis.aliases import Aliases, flows, is_array
from treadle._autodiff.activity import Activity
from treadle._autodiff.claims import is_store
from treadle._autodiff.cotangents import Cotangent, summed
from treadle._autodiff.forward import refusal
from treadle._autodiff.hoisting import with_allocations_hoisted
from treadle._autodiff.logs import is_linear, with_logs
from treadle._autodiff.reversal import backwards
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import FALSE, TRUE, Builder
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.ops import Update
from treadle._ir.rewriter import Rewriter, builder_like, fresh
from treadle._ir.scalars import BOOL, I32
from treadle._passes.dead_code import needed_by
from treadle._passes.inline import flattened


def transposed(
    function: Function, linear: Sequence[int], overlaps: Sequence[tuple[int, int]] = ()
) -> Function:
    """`linear` holds positions of parameters. Those that are arrays come to hold cotangents.

    The results' cotangents follow the parameters, and the results become the cotangents of the
    linear parameters that are not arrays.
    """

    def activity_in(function: Function) -> Activity:
        return Activity(
            function, Aliases(function, overlaps), [function.body.params[k] for k in linear]
        )

    function = with_allocations_hoisted(function)
    builder = builder_like(function)
    pure, logs = with_logs(builder, function, activity_in(function))
    arguments, seeds = [*builder.body.params, *logs], fresh(function.body.yields)
    builder.body.params += seeds
    transposer = _Transposer(builder, pure, activity_in(pure))
    cotangents = transposer.region(pure.body, arguments, list(map(Cotangent, seeds)))
    scalars = [param for k in linear if not is_array(param := pure.body.params[k])]
    results = [cotangents.get(param, Cotangent.none(param)).applied(builder) for param in scalars]
    return Function(function.name, builder.finish(results))


class _Coefficients(Rewriter):
    """Copies all but the linear instructions, and notes how many trips each loop makes."""

    def __init__(self, builder: Builder, activity: Activity) -> None:
        super().__init__(builder)
        self.activity = activity
        self.trips: dict[Instr, Value] = {}
        self.filled: set[Hashable] = set()  # Local arrays whose stores have all run.

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder, of = self.builder, self.activity.aliases.of
        if instr.op is ops.ALLOCATE:
            self.filled.discard(of(instr.results[0]))
        # `with_logs` leaves only the fills that can run again.
        if self.activity.is_fill(instr) and of(instr.args[0]) in self.filled:
            return []
        if instr.op is ops.LOOP:
            (body,), nought = instr.regions, Const(args[0].type, 0)
            with builder.region([*fresh(body.params), Value(nought.type)]) as copy:
                done = builder.apply(op.ADD, copy.params[0], Const(nought.type, 1))
                copy.yields = [*self.splice(body, copy.params[:-1]), done]
            *results, trips = builder.loop(args[0], args[1], [*args[2:], nought], copy)
            is_counted = body.yields[0] == TRUE
            self.trips[instr] = builder.select(args[1], args[0], nought) if is_counted else trips
            return results
        if instr.op is ops.LANE_MIN:
            # It would make a loop's trips, and so the order of sums, depend on the other lanes.
            return args
        if not instr.regions and is_linear(instr, self.activity):
            return [Const(result.type, 0) for result in instr.results]
        return super().instruction(instr, args)


Cotangents = dict[Value, Cotangent]


class _Transposer:
    """Emits the transpose of each region. `pending` holds the cotangents that are not yet used."""

    def __init__(self, builder: Builder, function: Function, activity: Activity) -> None:
        self.builder, self.activity = builder, activity
        self.coefficients = _Coefficients(builder, activity)
        self.pending: Cotangents = {}
        self._linear: set[Instr] = set()
        self._needs_reversing: set[Instr] = set()
        self._survey(function.body)
        self._skipped = self._branches_without_coefficients(function)

    def _branches_without_coefficients(self, function: Function) -> set[Instr]:
        """The linear branches whose results are not needed as coefficients by their own region.

        They are left out when coefficients are recomputed. Copying them at each level of a chain of
        `elif`s would take quadratic time.
        """
        instrs = list(function.body.walk())
        used = {arg for instr in instrs for arg in instr.args}
        for instr in instrs:
            for region in instr.regions:
                own = {x for inner in region.instrs for x in inner.results if instr.op is ops.IF}
                used.update(value for value in region.yields if value not in own)
        filling = set(self._holders_of_fills(function.body))
        return {
            instr
            for instr in self._linear - filling
            if instr.op is ops.IF
            and all(
                x not in used or (x in self.activity and not is_array(x)) for x in instr.results
            )
        }

    def _holders_of_fills(self, region: Region) -> list[Instr]:
        holders = []
        for instr in region.instrs:
            inner = [x for each in instr.regions for x in self._holders_of_fills(each)]
            if inner or self.activity.is_fill(instr):
                holders += [instr, *inner]
        return holders

    def _survey(self, region: Region) -> bool:
        """Finds the linear instructions, and those with regions that hold or pass on any."""
        for instr in region.instrs:
            inside = [self._survey(inner) for inner in instr.regions]
            if any(inside) or is_linear(instr, self.activity):
                self._linear.add(instr)
            for _, target in flows(instr):
                if is_array(target) and target in self.activity and not self._is_settled(instr):
                    raise refusal(
                        instr, "it makes a local array and passes it on", "make it earlier"
                    )
        return not self._linear.isdisjoint(region.instrs)

    def _is_settled(self, instr: Instr) -> bool:
        """Whether the arrays that an instruction passes on were all made before it."""
        of = self.activity.aliases.of
        inner = [x for region in instr.regions for x in region.walk() if x.op is ops.ALLOCATE]
        return {of(x.results[0]) for x in inner}.isdisjoint(
            map(of, filter(is_array, instr.results))
        )

    def give(self, value: Value, cotangent: Cotangent) -> None:
        """Adds to a value's cotangent."""
        if not is_array(value) and value in self.activity:
            self.pending[value] = summed(self.builder, self.take(value), cotangent)

    def take(self, value: Value) -> Cotangent:
        """Removes a value's cotangent, now that all its uses have added to it."""
        return self.pending.pop(value, None) or Cotangent.none(value)

    def region(
        self, region: Region, arguments: Sequence[Value], seeds: Sequence[Cotangent]
    ) -> Cotangents:
        """Gives the cotangents of the region's parameters and of the outer values that it uses."""
        outer, self.pending, span = self.pending, {}, self.builder.span
        needed = Region(region.params)
        for instr in region.instrs:
            if instr in self._skipped:
                self.coefficients.copies.update({x: Const(x.type, 0) for x in instr.results})
            else:
                needed.instrs.append(instr)
        self.coefficients.splice(needed, arguments)
        made = [instr.results[0] for instr in region.instrs if instr.op is ops.ALLOCATE]
        self.coefficients.filled.update(map(self.activity.aliases.of, made))
        for value, seed in zip(
            region.yields[len(region.yields) - len(seeds) :], seeds, strict=True
        ):
            self.give(value, seed)
        for instr in reversed(region.instrs):
            if instr in self._linear:
                self.builder.span = instr.span or span
                self._instruction(
                    instr, self.coefficients.values(instr.args), list(map(self.take, instr.results))
                )
        found, self.pending, self.builder.span = self.pending, outer, span
        return {value: cotangent for value, cotangent in found.items() if cotangent.guard != FALSE}

    def _instruction(self, instr: Instr, args: list[Value], seeds: list[Cotangent]) -> None:
        if instr.op is ops.IF:
            self._branch(instr, args[0], seeds)
        elif instr.op is ops.LOOP:
            self._loop(instr, args, seeds)
        elif instr.op in ops.ACCESSES:
            self._access(instr, args, seeds)
        elif instr.op is ops.PULLBACK:
            self._pull_back(instr, args, seeds)
        elif any(seed.guard != FALSE for seed in seeds):
            self._arithmetic(instr, args, seeds[0])

    def _arithmetic(self, instr: Instr, args: list[Value], seed: Cotangent) -> None:
        builder, kind, operands, (value, guard) = self.builder, instr.op, instr.args, seed
        linear = [operand in self.activity for operand in operands]

        def give(position: int, make: Callable[[], Value]) -> None:
            if linear[position]:
                self.give(operands[position], Cotangent(make(), guard))

        if kind in (op.ADD, op.SUB):
            give(0, lambda: value)
            give(1, lambda: value if kind is op.ADD else builder.apply(op.NEG, value))
        elif kind is op.NEG:
            give(0, lambda: builder.apply(op.NEG, value))
        elif kind in (op.MUL, op.FMA) and not all(linear[:2]):
            give(0, lambda: builder.apply(op.MUL, value, args[1]))
            give(1, lambda: builder.apply(op.MUL, value, args[0]))
            if kind is op.FMA:
                give(2, lambda: value)
        elif kind is op.DIV and not linear[1]:
            give(0, lambda: builder.apply(op.DIV, value, args[1]))
        elif kind is op.CONVERT:
            give(0, lambda: builder.convert(value, operands[0].type))
        elif kind is ops.CALL and instr.attr.rule.is_own_transpose:
            give(0, lambda: builder.call(instr.attr, [seed.applied(builder), *args[1:]])[0])
        elif kind is ops.SELECT:
            for operand, taken in zip(
                operands[1:], (args[0], builder.negate(args[0])), strict=True
            ):
                self.give(operand, Cotangent(value, builder.apply(op.AND, guard, taken)))
        else:
            raise refusal(instr, "it is not linear, so it has no transpose")

    def _access(self, instr: Instr, args: list[Value], seeds: list[Cotangent]) -> None:
        builder, type, values = self.builder, ops.moved_type(instr), ops.values_of(instr)
        place = args[: ops.place_length(instr)]
        if values:
            if instr.attr not in (None, Update.ADD, Update.EXCHANGE):
                raise refusal(instr, "it is not linear, so it has no transpose")
            for value, found in zip(
                values, builder.emit(ops.LOAD, place, [type] * len(values)), strict=True
            ):
                self.give(value, Cotangent(found))
            if is_store(instr):
                builder.emit(ops.STORE, [*place, *[Const(type, 0)] * len(values)])
        if used := [k for k, seed in enumerate(seeds) if seed.guard != FALSE]:
            run, guards = seeds[used[0] : used[-1] + 1], {seeds[k].guard for k in used}
            guard = guards.pop() if len(guards) == 1 else TRUE
            amounts = [x.value if x.guard == guard else x.applied(builder) for x in run]
            place[1] = builder.apply(op.ADD, place[1], Const(I32, used[0] * type.size))
            with builder.only_if(guard):
                builder.emit(ops.ACCUMULATE, [*place, *amounts], (), Update.ADD)

    def _pull_back(self, instr: Instr, args: list[Value], seeds: list[Cotangent]) -> None:
        builder, half = self.builder, len(args) // 2
        tangents = instr.args[half:]
        starts = [x if is_array(x) else Const(x.type, 0) for x in args[half:]]
        arguments = [*args[:half], *[seed.applied(builder) for seed in seeds], *starts]
        results = Rewriter(builder).splice(flattened(instr.attr).body, arguments)
        for tangent, result in zip(tangents, results, strict=True):
            self.give(tangent, Cotangent(result))

    def _branch(self, instr: Instr, condition: Value, seeds: list[Cotangent]) -> None:
        arms, found = [], []
        for arm in instr.regions:
            with self.builder.region() as copy:
                found.append(self.region(arm, (), seeds))
            arms.append(copy)
        outer = list({**found[0], **found[1]})
        for copy, own in zip(arms, found, strict=True):
            copy.yields = [part for x in outer for part in own.get(x) or Cotangent.none(x)]
        merged = self.builder.branch(condition, *arms)
        for value, *parts in zip(outer, merged[::2], merged[1::2], strict=True):
            self.give(value, Cotangent(*parts))

    def _loop(self, loop: Instr, args: list[Value], seeds: list[Cotangent]) -> None:
        params = loop.regions[0].params[1:]
        linear = [
            k for k, param in enumerate(params) if not is_array(param) and param in self.activity
        ]
        last = [seeds[k].applied(self.builder) for k in linear]
        firsts = None
        if loop not in self._needs_reversing and self._accesses_commute(loop):
            firsts = self._forwards(loop, args, linear, last)
        if firsts is None:
            self._needs_reversing.add(loop)
            firsts = self._backwards(loop, args, linear, last)
        for k, first in zip(linear, firsts, strict=True):
            self.give(loop.args[k + 2], Cotangent(first))

    def _accesses_commute(self, loop: Instr) -> bool:
        of, inner = self.activity.aliases.of, list(loop.regions[0].walk())
        if any(x.op is ops.PULLBACK and any(map(is_array, x.args)) for x in inner):
            return False
        accesses = [x for x in inner if x.op in ops.ACCESSES and x in self._linear]
        loaded = {of(x.args[0]) for x in accesses if x.op is ops.LOAD}
        others = [x for x in accesses if x.op is not ops.LOAD]
        return all(x.op is ops.ACCUMULATE and of(x.args[0]) not in loaded for x in others)

    def _iteration(
        self, loop: Instr, arguments: list[Value], linear: list[int], after: Sequence[Value]
    ) -> tuple[list[Value], Cotangents]:
        """Transposes one trip. `after` holds the cotangents of the carried values as the trip ends.

        Gives those as it begins, and the cotangents of the values that it uses from outside the
        loop.
        """
        (body,) = loop.regions
        seeds = [Cotangent.none(result) for result in loop.results]
        for k, value in zip(linear, after, strict=True):
            seeds[k] = Cotangent(value)
        found = self.region(body, arguments, seeds)
        params = [body.params[k + 1] for k in linear]
        return [found.pop(x, Cotangent.none(x)).applied(self.builder) for x in params], found

    def _added(self, total: Value, seen: Value, more: Cotangent) -> list[Value]:
        """A loop's total for an outer value, and whether any trip has added to it."""
        amount = summed(self.builder, Cotangent(total), more).value
        return [amount, self.builder.apply(op.OR, seen, more.guard)]

    def _carry_totals(self, copy: Region, outer: Cotangents) -> list[Value]:
        """Has a loop sum the cotangents of outer values. Gives the sums' first values."""
        for value, cotangent in outer.items():
            total, seen = Value(value.type), Value(BOOL)
            copy.params += [total, seen]
            copy.yields += self._added(total, seen, cotangent)
        return [part for value in outer for part in Cotangent.none(value)]

    def _give_totals(self, outer: Cotangents, results: Sequence[Value]) -> None:
        totals = results[len(results) - 2 * len(outer) :]
        for value, *parts in zip(outer, totals[::2], totals[1::2], strict=True):
            self.give(value, Cotangent(*parts))

    def _forwards(
        self, loop: Instr, args: list[Value], linear: list[int], last: list[Value]
    ) -> list[Value] | None:
        """Transposes a loop without reversing it, or gives None if it must be reversed.

        A loop that only sums passes the same cotangents to every trip, so their order does not
        matter.
        """
        (body,) = loop.regions
        # Stand-ins tell a cotangent that passes through from one that just has the same value.
        probes = fresh(last)
        with self.builder.region([*fresh(body.params), *probes]) as copy:
            before, outer = self._iteration(loop, copy.params[: len(body.params)], linear, probes)
            copy.yields = [*self.coefficients.values(body.yields), *probes]
            starts = self._carry_totals(copy, outer)
        if before != probes:
            return None
        self._give_totals(
            outer, self.builder.loop(args[0], args[1], [*args[2:], *last, *starts], copy)
        )
        return last

    def _backwards(
        self, loop: Instr, args: list[Value], linear: list[int], last: list[Value]
    ) -> list[Value]:
        """Transposes a loop from its last trip to its first. Gives the first values' cotangents."""
        builder, (body,), trips = self.builder, loop.regions, self.coefficients.trips[loop]
        kept, read = self._state_needed(loop)
        outer, reached = self._outer_values(body), set[Value]()

        def arguments(trip: Value, parts: Sequence[int], state: Sequence[Value]) -> list[Value]:
            known = dict(zip(parts, state, strict=True))
            return [trip, *[known.get(k, first) for k, first in enumerate(args[2:])]]

        def advance(trip: Value, state: list[Value]) -> list[Value]:
            following = self.coefficients.splice(body, arguments(trip, kept, state))
            return [following[k + 1] for k in kept]

        def undo(trip: Value, state: list[Value], carried: list[Value]) -> list[Value]:
            after, totals = carried[: len(last)], carried[len(last) :]
            before, found = self._iteration(loop, arguments(trip, read, state), linear, after)
            reached.update(found)
            for value, total, seen in zip(outer, totals[::2], totals[1::2], strict=True):
                before += self._added(total, seen, found.get(value) or Cotangent.none(value))
            return before

        def undo_last(undone: Value, carried: list[Value]) -> list[Value]:
            final = builder.apply(op.SUB, trips, Const(trips.type, 1))
            return undo(builder.apply(op.SUB, final, undone), [], carried)

        carried = [*last, *[part for value in outer for part in Cotangent.none(value)]]
        if read:
            first, remembered = [args[k + 2] for k in kept], list(map(kept.index, read))
            results = backwards(builder, trips, first, advance, remembered, carried, undo)
        else:
            results = builder.repeat(trips, carried, undo_last)
        totals = results[len(last) :]
        for value, *parts in zip(outer, totals[::2], totals[1::2], strict=True):
            if value in reached:
                self.give(value, Cotangent(*parts))
        return results[: len(last)]

    def _outer_values(self, body: Region) -> list[Value]:
        """The linear values from outside that a loop uses."""
        regions = body.with_nested()
        instrs = [instr for region in regions for instr in region.instrs]
        own = {*[x for r in regions for x in r.params], *[x for i in instrs for x in i.results]}
        used = [*[x for i in instrs for x in i.args], *[x for r in regions for x in r.yields]]
        return [
            x
            for x in dict.fromkeys(used)
            if x not in own and not is_array(x) and x in self.activity
        ]

    def _fills_in(self, body: Region) -> dict[Value | Instr, list[Value | Instr]]:
        """For each array that a trip makes, the stores that its contents depend on."""
        of, instrs = self.activity.aliases.of, list(body.walk())
        made = {of(x.results[0]): x for x in instrs if x.op is ops.ALLOCATE}
        fills: dict[Value | Instr, list[Value | Instr]] = {}
        for store in filter(self.activity.is_fill, instrs):
            if allocation := made.get(of(store.args[0])):
                fills.setdefault(allocation, []).append(store)
        return fills

    def _state_needed(self, loop: Instr) -> tuple[list[int], list[int]]:
        """The positions of the carried coefficients that reversing a loop needs.

        The first list has all that must be advanced from trip to trip. The second has those of them
        that the linear instructions read, which must be remembered for each trip.
        """
        (body,) = loop.regions
        carried = body.params[1:]
        edges: dict[Value | Instr, list[Value | Instr]] = {
            param: [following] for param, following in zip(carried, body.yields[1:], strict=True)
        }
        linear = [instr for instr in body.walk() if instr in self._linear]
        fills = self._fills_in(body)
        needed, read = needed_by(body, linear, edges | fills), needed_by(body, linear, fills)
        changing = [
            k for k, param in enumerate(carried) if param in needed and edges[param] != [param]
        ]
        if any(is_array(carried[k]) for k in changing):
            raise refusal(
                loop, "which array a variable holds changes from one iteration to the next"
            )
        kept = [k for k in changing if carried[k] not in self.activity]
        return kept, [k for k in kept if carried[k] in read]
