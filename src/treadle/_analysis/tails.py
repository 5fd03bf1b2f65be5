"""Finds what in a kernel must wait for its thread's turn, and groups that into *tails*.

Every effect waits, and so does every load that could see one. So does all that depends on those.
A tail is some instructions of one region, and nothing outside it uses their results.
"""

from collections import defaultdict
from collections.abc import Iterator

from treadle._analysis.effects import LOCAL, effects_of
from treadle._analysis.program_order import in_order
from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Function, Instr, Op, Region, Value

Tail = list[Instr]

_OF_ARRAYS = (ops.SHAPE, ops.VIEW, ops.SLICE, ops.WINDOW, ops.SELECT)


def can_be_remade(kernel: Function) -> set[Value]:
    """The values that a tail can make again for itself, so that its head need not pass them.

    Those are the parameters, and the arrays and shapes that follow from them and from numbers.
    """
    known, effects = set(kernel.body.params), effects_of(kernel)
    for instr in kernel.body.walk():
        arrays = [x for x in instr.args if isinstance(x.type, Buffer)]
        is_wrap = instr.op is ops.WRAP and not effects.roots_of(instr.results[0]) & LOCAL
        if is_wrap or (instr.op in _OF_ARRAYS and arrays):
            if all(x in known or isinstance(x, Const) for x in arrays):
                known.update(instr.results)
    return known


def tails_of(kernel: Function, written: int, owned: int) -> list[Tail]:
    """The tails of a kernel, in program order.

    `written` is a mask of the parameters that it writes. `owned` has those in which each thread has
    cells of its own.
    """
    finder = _TailFinder(kernel)
    pending = list(_effects_and_their_readers(kernel, written, owned))
    while True:
        finder.add(pending)
        finder.tails, pending = [], []
        finder.group(kernel.body, pending)
        if not pending:
            return finder.tails


def _effects_and_their_readers(kernel: Function, written: int, owned: int) -> Iterator[Instr]:
    effects, changed = effects_of(kernel), written & ~owned

    def reached(instr: Instr, *kinds: Op) -> int:
        return effects.reached_by(instr, *kinds) & ~LOCAL

    for together in in_order(kernel.body):
        for instr in together:
            # An atomic on an absent array reaches nothing, but has a strategy all the same.
            is_stray = instr.op in ops.ATOMICS and not effects.roots_of(instr.args[0])
            if (arrays := reached(instr, ops.STORE, *ops.ATOMICS)) or _prints(instr) or is_stray:
                changed |= arrays
                yield instr
        yield from (instr for instr in together if reached(instr, ops.LOAD) & changed)


class _TailFinder:
    def __init__(self, kernel: Function) -> None:
        self.tails: list[Tail] = []
        self._waiting: set[Instr] = set()
        self._remade = can_be_remade(kernel)
        self._effects = effects_of(kernel)
        self._region_of: dict[Instr, Region] = {}
        self._owner: dict[Region, Instr] = {}
        self._definer: dict[Value, Instr] = {}
        # An instruction that has regions also uses what they yield.
        self._users: dict[Value, list[Instr]] = defaultdict(list)
        self._survey(kernel.body)

    def _survey(self, region: Region) -> None:
        for instr in region.instrs:
            self._region_of[instr] = region
            self._definer.update(dict.fromkeys(instr.results, instr))
            for value in operands_of(instr):
                self._users[value].append(instr)
            for inner in instr.regions:
                self._owner[inner] = instr
                self._definer.update(dict.fromkeys(inner.params, instr))
                self._survey(inner)

    def _users_beside(self, instr: Instr) -> Iterator[Instr]:
        """The users of an instruction's results, as seen from its own region.

        A use inside a later branch or loop counts as that branch or loop. A yield counts as the
        region's owner.
        """
        region = self._region_of[instr]
        for user in (user for result in instr.results for user in self._users[result]):
            while self._region_of[user] is not region and user is not self._owner.get(region):
                user = self._owner[self._region_of[user]]
            yield user

    def add(self, pending: list[Instr]) -> None:
        """Marks these instructions as waiting, with all that depends on them."""
        while pending:
            if (instr := pending.pop()) in self._waiting:
                continue
            self._waiting.add(instr)
            pending += self._users_beside(instr)
            pending += [inner for region in instr.regions for inner in region.instrs]
            # A local array does not outlive the head, so a tail that uses one has to make it.
            for value in operands_of(instr):
                is_address = self._effects.may_point_into(value) & LOCAL
                if is_address or (isinstance(value.type, Buffer) and value not in self._remade):
                    pending.append(self._definer[value])

    def group(self, region: Region, in_the_way: list[Instr]) -> None:
        """Groups a region's waiting instructions into tails.

        A branch or loop that holds a tail may lie in the middle of another tail. It is then added
        to `in_the_way`, so that the next round makes it wait as a whole.
        """
        positions = {instr: k for k, instr in enumerate(region.instrs)}
        tail: Tail = []
        last_use, prints = -1, False
        for position, instr in enumerate(region.instrs):
            if instr in self._waiting:
                if not tail:
                    self.tails.append(tail)
                    prints = False
                tail.append(instr)
                prints |= any(map(_prints, instr.walk()))
                last_use = max([last_use, *map(positions.__getitem__, self._users_beside(instr))])
                # A check that fails further on must not take the output with it.
                if last_use <= position and prints:
                    tail = []
                continue
            before = len(self.tails)
            for inner in instr.regions:
                self.group(inner, in_the_way)
            if len(self.tails) > before:
                if last_use > position:
                    in_the_way.append(instr)
                tail = []


def operands_of(instr: Instr) -> list[Value]:
    values = [*instr.args, *[value for region in instr.regions for value in region.yields]]
    return [value for value in values if not isinstance(value, Const)]


def _prints(instr: Instr) -> bool:
    return ops.PRINT in ops.own_ops(instr)
