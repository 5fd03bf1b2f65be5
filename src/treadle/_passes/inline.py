"""Replaces calls by their callee's body, folding constants on the way.

Each instruction of the result is copied once, whatever the depth of calls. A large function that
is called from several places stays a call, so that code grows in proportion to its source.
Afterwards all atomics stand in the kernel itself, where each can get its own strategy, and so
do local arrays, which a function may return.
"""

from collections import Counter
from collections.abc import Sequence

from treadle._diagnostics import CompileError
from treadle._ir import limits, ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._passes.dead_code import without_dead_code

# A function of up to this many instructions is inlined however many places call it.
_SMALL = 200


def inlined(kernel: Function) -> Function:
    chosen = {function: function for function in _worth_inlining(kernel)}
    return _with_inlined(kernel, chosen, {})


def without_calls(kernel: Function) -> Function:
    return _with_inlined(kernel, {function: function for function in kernel.reachable()}, {})


def with_accesses_inlined(kernel: Function) -> Function:
    chosen = {function: function for function in kernel.reachable() if function.ops & ops.ACCESSES}
    return _with_inlined(kernel, chosen, {})


def flattened(
    function: Function, keep_adjoints: bool = True, replay: bool = False, keep_tiles: bool = True
) -> Function:
    """The function with all its calls inlined, except those that have a derivative rule.

    With `replay`, a callee that has a `func_replay` and no `func_grad` is replaced by its replay.
    Without `keep_tiles`, a call that takes arrays is inlined even if it has a forward rule, so that
    its accesses can be seen.
    """
    plain: dict[Function, Function] = {}
    kept: dict[Function, Function] = {}
    for callee in function.reachable():
        rule = callee.rule
        may_stay = keep_tiles or not any(isinstance(x.type, Buffer) for x in callee.body.params)
        if rule and (
            (rule.tangents and may_stay) or rule.is_detached or (rule.adjoint and keep_adjoints)
        ):
            kept[callee] = callee
        else:
            plain[callee] = flattened(rule.replay()) if replay and rule and rule.replay else callee
    return _with_inlined(function, plain, kept)


def _with_inlined(
    function: Function, chosen: dict[Function, Function], kept: dict[Function, Function]
) -> Function:
    """Inlines the callees in `chosen`, each as the function that it maps to.

    It checks the result's size first, since a tree of calls can grow exponentially.
    """
    sizes: dict[Function, int] = {}
    for each in function.reachable():
        size = each.size + sum(sizes[callee] for callee in each.calls if callee in chosen)
        if size > limits.INLINED_INSTRUCTIONS:
            raise CompileError(
                f"with its calls inlined, `{each.name}` has {size:,} instructions, past the limit "
                f"of {limits.INLINED_INSTRUCTIONS:,}",
                next((x.span for x in each.body.walk() if x.op is ops.CALL), None),
                hint="repeat calls with a run-time loop: functions with `inline=True`, atomics or "
                "local arrays are always inlined, and so are all in a derivative",
            )
        sizes[each] = size
    return _Inliner(builder_like(function), chosen, kept).function(function)


def _worth_inlining(kernel: Function) -> set[Function]:
    functions = kernel.reachable()
    sites = Counter(callee for function in functions for callee in function.calls)
    sizes: dict[Function, int] = {}
    for function in functions:
        size = function.size + sum(sizes.get(callee, 0) for callee in function.calls)
        by_size = size <= _SMALL or sites[function] == 1
        wanted = by_size if function.inline is None else function.inline
        if wanted or function.ops & {*ops.ATOMICS, ops.ALLOCATE}:
            sizes[function] = size
    return set(sizes)


class _Inliner(Rewriter):
    def __init__(
        self, builder: Builder, chosen: dict[Function, Function], kept: dict[Function, Function]
    ):
        super().__init__(builder)
        self.chosen, self.kept = chosen, kept

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.CALL:
            return super().instruction(instr, args)
        callee = instr.attr
        if callee in self.chosen:
            return _Inliner(self.builder, self.chosen, self.kept).splice(
                self.chosen[callee].body, args
            )
        if callee not in self.kept:
            inner = _Inliner(builder_like(callee), self.chosen, self.kept)
            self.kept[callee] = without_dead_code(inner.function(callee))
        return self.builder.call(self.kept[callee], args)
