"""Finds the loaded index that picks a thread's cells, and cuts out the slice that loads it.

    if(lt(%tid, load(%count))):                   if(lt(%tid, load(%count))):
      %w = load(%worlds, %tid)                      %w = load(%worlds, %tid)
      %old = fetch(%used, %w, 1) add      ->        check(le(0, %w))
      ...                                           store(%keys, %tid, %w)

The runtime runs the slice before the launch. If no two threads have the same *key*, each has its
own cells, and they need not take turns. The slice leaves out any guard that it cannot evaluate, so
it may list more keys than the kernel will load, or fail a check. The launch then runs in order.
"""

from collections.abc import Collection, Iterator

from treadle._analysis.access.forms import unchecked
from treadle._analysis.access.ownership import tid_axis
from treadle._analysis.effects import effects_of
from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I32
from treadle._passes.dead_code import without_dead_code

# A negative index could wrap round to another thread's key.
_NEGATIVE = ops.Failure("RuntimeError", "a key is negative")
_PLAIN = (ops.SELECT, ops.SHAPE, ops.INDEX, ops.USUALLY)


def possible_keys(kernel: Function, atomic: Instr, written: int) -> Iterator[frozenset[Value]]:
    """For each of an atomic's indices that is `some_array[tid]`, all the loads of that element."""
    known = _known_at_launch(kernel, written)

    def array_of(value: Value) -> Value | None:
        load = value.source
        if value in known and load and load.op is ops.LOAD and value.type is I32:
            array, _, indices = ops.place_of(load)
            if list(map(tid_axis, indices)) == [0] and array.type.element_size == I32.size:
                return array
        return None

    for index in ops.place_of(atomic).indices:
        if array := array_of(unchecked(index)):
            yield frozenset(value for value in known if array_of(value) is array)


def key_slice(kernel: Function, keys: Collection[Value], written: int) -> Function:
    """The kernel cut down to listing its keys.

    It takes one more array, and stores there the key of each thread along the first axis.
    """
    slicer = _KeySlicer(kernel, keys, written)
    slicer.walk(kernel.body)
    return without_dead_code(Function(kernel.name, slicer.builder.finish()))


def _known_at_launch(kernel: Function, written: int) -> set[Value]:
    """The values that follow from the first coordinate and from arrays that nothing writes, and
    that are safe to compute without their guards."""
    effects, known = effects_of(kernel), set(kernel.body.params)
    for instr in kernel.body.walk():
        if not all(arg in known or isinstance(arg, Const) for arg in instr.args):
            continue
        if instr.op is ops.LOAD:
            array, offset, indices = ops.place_of(instr)
            is_checked = all(x.source and x.source.op is ops.INDEX for x in indices)
            is_known = is_checked and offset == ZERO and array in kernel.body.params
            is_known = is_known and not effects.roots_of(array) & written
        elif isinstance(instr.op, op.Arithmetic | op.Conversion):
            is_known = instr.op not in (op.DIV, op.REM)
        else:
            is_known = instr.op in _PLAIN or (instr.op is ops.TID and instr.attr == 0)
        if is_known:
            known.update(instr.results)
    return known


class _KeySlicer(Rewriter):
    """Computes only what a key or one of its guards needs, just before that."""

    def __init__(self, kernel: Function, keys: Collection[Value], written: int) -> None:
        own = fresh(kernel.body.params)
        super().__init__(Builder([*own, Value(Buffer(I32.size, 1))]))
        self.copies.update(zip(kernel.body.params, own, strict=True))
        self._known, self._keys = _known_at_launch(kernel, written), keys
        self._instrs = list(kernel.body.walk())

    def computed(self, value: Value) -> Value:
        needed, pending = set[Instr](), [value]
        while pending:
            if (source := pending.pop().source) and source not in needed:
                needed.add(source)
                pending += source.args
        for instr in filter(needed.__contains__, self._instrs):
            results = self.instruction(instr, self.values(instr.args))
            self.copies.update(zip(instr.results, results, strict=True))
        return self.value(value)

    def walk(self, region: Region) -> None:
        builder = self.builder
        for instr in region.instrs:
            for key in map(self.computed, filter(self._keys.__contains__, instr.results)):
                builder.check(builder.apply(op.LE, ZERO, key), _NEGATIVE)
                builder.store(Place(builder.body.params[-1], ZERO, [builder.tid(0)]), [key])
            for position, inner in enumerate(instr.regions):
                if not any(key in self._keys for x in inner.walk() for key in x.results):
                    continue
                if instr.op is ops.IF and instr.args[0] in self._known:
                    holds = self.computed(instr.args[0])
                    with builder.only_if(builder.negate(holds) if position else holds):
                        self.walk(inner)
                else:
                    self.walk(inner)
