"""Sorts the arrays of a function without calls into sets that may share memory."""

from collections.abc import Hashable, Iterable, Iterator

from treadle._ir import ops
from treadle._ir.nodes import Buffer, Const, Function, Instr, Value

ANY_ADDRESS = "outside"


def is_array(value: Value) -> bool:
    return isinstance(value.type, Buffer)


def is_float(value: Value) -> bool:
    return not is_array(value) and value.type.is_float


def flows(instr: Instr) -> Iterator[tuple[Value, Value]]:
    """Each pair of a value and another that a branch or a loop may pass it to."""
    if instr.op is ops.IF:
        for arm in instr.regions:
            yield from zip(arm.yields, instr.results, strict=True)
    elif instr.op is ops.LOOP:
        (body,) = instr.regions
        carried = body.params[1:]
        yield from zip(instr.args[2:], carried, strict=True)
        yield from zip(body.yields[1:], carried, strict=True)
        yield from zip(carried, instr.results, strict=True)


class Aliases:
    """A union-find over arrays. `overlaps` pairs the positions of parameters that share memory.

    The set of `ANY_ADDRESS` holds the arrays that are known only by an address.
    """

    def __init__(self, function: Function, overlaps: Iterable[tuple[int, int]] = ()) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        params = function.body.params
        for a, b in overlaps:
            self._join(params[a], params[b])
        follows_addresses = any(x.op is ops.WRAP and x.attr for x in function.body.walk())
        for instr in function.body.walk():
            if instr.op is ops.WRAP:
                self._join(instr.results[0], ANY_ADDRESS)
            if instr.op is ops.UNWRAP and follows_addresses:
                self._join(instr.args[0], ANY_ADDRESS)
            pairs = list(flows(instr))
            if instr.op in (ops.VIEW, ops.SLICE, ops.WINDOW, ops.SELECT):
                pairs = [(arg, instr.results[0]) for arg in instr.args]
            for source, target in pairs:
                if is_array(source) and not isinstance(source, Const):
                    self._join(source, target)

    def of(self, array: Hashable) -> Hashable:
        """The representative of an array's set. Arrays with different ones share no memory."""
        root = array
        while root in self._parents:
            root = self._parents[root]
        if root is not array:
            self._parents[array] = root
        return root

    def _join(self, a: Hashable, b: Hashable) -> None:
        if (first := self.of(a)) != (second := self.of(b)):
            self._parents[second] = first
