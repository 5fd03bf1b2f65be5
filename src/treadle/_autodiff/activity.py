"""Which values and arrays depend, differentiably, on some of a function's parameters."""

from collections.abc import Hashable, Iterable

from treadle._analysis.aliases import Aliases, flows, is_array, is_float
from treadle._autodiff.rules import differentiable_operands
from treadle._ir import ops
from treadle._ir.nodes import Const, Function, Instr, Value


class Activity:
    """`value in activity` says whether a value depends on the `seeds`.

    A set of arrays that may share memory is active as a whole.
    """

    def __init__(self, function: Function, aliases: Aliases, seeds: Iterable[Value]) -> None:
        self.aliases = aliases
        self._edges: dict[Hashable, list[Hashable]] = {}
        for instr in function.body.walk():
            self._link(instr)
        self._active: set[Hashable] = set()
        pending = [self.node(seed) for seed in seeds]
        while pending:
            if (node := pending.pop()) not in self._active:
                self._active.add(node)
                pending += self._edges.get(node, ())

    def __contains__(self, value: Value) -> bool:
        return not isinstance(value, Const) and self.node(value) in self._active

    def moves(self, access: Instr) -> bool:
        """Whether an access moves active values."""
        return access.args[0] in self and ops.moved_type(access).is_float

    def is_fill(self, instr: Instr) -> bool:
        """Whether it is a store or an atomic of values that are not active."""
        return instr.op in ops.ACCESSES and instr.op is not ops.LOAD and not self.moves(instr)

    def node(self, value: Value) -> Hashable:
        """A scalar stands for itself, and an array for all that may alias it."""
        return self.aliases.of(value) if is_array(value) else value

    def _connect(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        """Makes each target depend on each source.

        The edges go through one extra node, so that m sources and n targets take m + n edges.
        """
        hub = object()
        self._edges[hub] = [self.node(x) for x in targets if is_array(x) or is_float(x)]
        for source in sources:
            if not isinstance(source, Const):
                self._edges.setdefault(self.node(source), []).append(hub)

    def _link(self, instr: Instr) -> None:
        if instr.regions:
            for source, target in flows(instr):
                self._connect([source], [target])
        elif instr.op in ops.ACCESSES:
            if ops.moved_type(instr).is_float:
                self._connect(ops.values_of(instr), instr.args[:1])
                self._connect(instr.args[:1], instr.results)
        elif instr.op is ops.CALL and instr.attr.rule.is_detached:
            return
        elif instr.op in (ops.CALL, ops.PULLBACK):
            # Which arrays a hand-written rule touches is its own business.
            operands = (
                instr.args[len(instr.args) // 2 :] if instr.op is ops.PULLBACK else instr.args
            )
            self._connect(operands, [*instr.results, *filter(is_array, operands)])
        elif operands := differentiable_operands(instr):
            self._connect(operands, instr.results)
