"""Moves stretches of a huge kernel into functions of their own.

LLVM's register allocator takes more than linear time in the size of a function. Atomics, `tid` and
local arrays stay in the kernel, where later stages expect them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from treadle._analysis.local_arrays import has_growing_arrays
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Instr, Region, Value
from treadle._ir.rewriter import Rewriter, builder_like, fresh

_LARGEST_WHOLE = 12_000
_STRETCH = 3_000
_ANCHORED = {*ops.ATOMICS, ops.TID, ops.EXTENT, ops.ALLOCATE}


def outlined(kernel: Function) -> Function:
    # An array that grows has no fixed address to pass to a function.
    if kernel.size <= _LARGEST_WHOLE or has_growing_arrays(kernel):
        return kernel
    return _Outliner(kernel).function(kernel)


def _region_of(instrs: Sequence[Instr]) -> Region:
    region = Region()
    region.instrs = list(instrs)
    return region


def _uses(region: Region) -> Iterator[Value]:
    yield from region.yields
    for instr in region.walk():
        yield from instr.args
        for inner in instr.regions:
            yield from inner.yields


class _Outliner(Rewriter):
    def __init__(self, kernel: Function) -> None:
        super().__init__(builder_like(kernel))
        self._use_counts = Counter(_uses(kernel.body))

    def splice(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        self.copies.update(zip(region.params, arguments, strict=True))
        stretch: list[Instr] = []
        size = 0
        for instr in region.instrs:
            inside = [each.op for each in _region_of([instr]).walk()]
            stays = len(inside) > _STRETCH or not _ANCHORED.isdisjoint(inside)
            if not stays:
                stretch.append(instr)
                size += len(inside)
            if stays or size >= _STRETCH:
                self._emit(stretch, size)
                self._emit([instr] * stays, 0)
                stretch, size = [], 0
        self._emit(stretch, size)
        return self.values(region.yields)

    def _emit(self, instrs: Sequence[Instr], size: int) -> None:
        part = _region_of(instrs)
        if size < _STRETCH // 4:
            super().splice(part)
            return
        inside = Counter(_uses(part))
        part.params = [x for x in inside if not isinstance(x, Const) and x in self.copies]
        made = [result for instr in instrs for result in instr.results]
        part.yields = [result for result in made if self._use_counts[result] > inside[result]]
        builder = Builder(fresh(part.params))
        body = builder.finish(Rewriter(builder).splice(part, builder.body.params))
        results = self.builder.call(Function("stretch", body, False), self.values(part.params))
        self.copies.update(zip(part.yields, results, strict=True))
