"""Makes `tid` and the indices of fields use absolute coordinates, which need not start at zero.

With a launch that starts at 2, and a field that starts at 1:

    %i = tid() 0                           %t = tid() 0
    %at = index(%i - 1, shape(%f))   ->    %at = index(%t, shape(%f)) along I

The starts are constants, so they cancel, and a field costs no more than an array.
"""

import functools
from collections.abc import Callable, Sequence

from treadle._analysis.access.forms import as_sum
from treadle._diagnostics import CompileError
from treadle._ir import ops
from treadle._ir.arithmetic import ADD
from treadle._ir.builder import ZERO
from treadle._ir.nodes import Buffer, Const, Function, Instr, Region, Rule, Value
from treadle._ir.ops import Axis
from treadle._ir.rewriter import Rewriter, builder_like
from treadle._ir.scalars import I32

# For an array, its leading axes that are a field's. For a shape's extent, the one axis.
Axes = tuple[Axis, ...]

_HINT = "pass its `.ndarray`, which is indexed from zero"


def placed(kernel: Function, first_thread: Sequence[int], fields: Sequence[Axes]) -> Function:
    """`fields` has an entry for each of the kernel's IR parameters."""
    return _ToAbsoluteCoordinates(kernel, fields, first_thread, {}).function(kernel)


class _ToAbsoluteCoordinates(Rewriter):
    def __init__(
        self,
        function: Function,
        arguments: Sequence[Axes],
        first_thread: Sequence[int],
        callees: dict[tuple[Function, tuple[Axes, ...]], tuple[Function, list[Axes]]],
    ) -> None:
        super().__init__(builder_like(function))
        self._first_thread, self._callees = first_thread, callees
        self._axes = dict(zip(function.body.params, arguments, strict=True))

    def _of(self, value: Value) -> Axes:
        return self._axes.get(value, ())

    def _of_arrays(self, values: Sequence[Value]) -> list[Axes]:
        return [self._of(value) if isinstance(value.type, Buffer) else () for value in values]

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        op = instr.op
        if op is ops.TID and instr.attr < len(self._first_thread):
            return [self._plus(self.builder.tid(instr.attr), self._first_thread[instr.attr])]
        if op is ops.INDEX and (axes := self._of(instr.args[1 + instr.attr.axis])):
            if not instr.attr.counts:
                return [self._index(instr, args, *axes)]
        if op is ops.CALL and any(self._of_arrays(instr.args)):
            return self._call(instr, args)
        if op is ops.LOOP:
            carried = instr.regions[0].params[1:]
            self._axes.update(zip(carried, self._of_arrays(instr.args[2:]), strict=True))
        results = super().instruction(instr, args)
        self._follow(instr)
        return results

    def _follow(self, instr: Instr) -> None:
        op, args, results = instr.op, instr.args, instr.results
        if op is ops.SHAPE:
            self._axes[results[0]] = self._of(args[0])[instr.attr :][:1]
        elif op is ops.VIEW:
            self._axes[results[0]] = self._of(args[0])[len(args) - 1 :]
        elif op is ops.SLICE and (axes := self._of(args[0])):
            kept = [axis for axis in instr.attr if axis < len(axes)]
            for axis in kept:
                start, step, count = args[1 + 3 * axis :][:3]
                if (start, step, self._of(count)) != (ZERO, Const(I32, 1), (axes[axis],)):
                    problem = f"a field can be sliced along {axes[axis].dimension} only with `:`"
                    raise CompileError(problem, self.builder.span, _HINT)
            self._axes[results[0]] = tuple(axes[axis] for axis in kept)
        elif op is ops.SELECT:
            self._merge(results, args[1:2], args[2:])
        elif op is ops.IF:
            self._merge(results, *[arm.yields for arm in instr.regions])
        elif op is ops.LOOP:
            self._merge(results, instr.regions[0].params[1:], instr.regions[0].yields[1:])

    def _merge(self, results: Sequence[Value], *sources: Sequence[Value]) -> None:
        for result, *choices in zip(results, *sources, strict=True):
            kinds = set(self._of_arrays([x for x in choices if not isinstance(x, Const)]))
            if len(kinds) > 1:
                raise CompileError(
                    "a variable may hold either of two arrays that have different coordinates",
                    self.builder.span,
                    "index each in its own branch, or give them the same dimensions and starts",
                )
            self._axes[result] = kinds.pop() if kinds else ()

    def _plus(self, value: Value, constant: int) -> Value:
        base, distance = as_sum(value)
        return self.builder.apply(ADD, base, Const(base.type, distance + constant))

    def _index(self, instr: Instr, args: list[Value], axis: Axis) -> Value:
        if (instr.span is None or instr.attr.from_zero) and axis.start:
            problem = f"this builtin counts from zero, but {axis.dimension} starts at {axis.start}"
            raise CompileError(problem, self.builder.span, _HINT)
        coordinate, *shape = args
        for_message = coordinate, self._plus(shape[instr.attr.axis], axis.start)
        position, along = self._plus(coordinate, -axis.start), instr.attr._replace(along=axis)
        return self.builder.index(position, [*shape, *for_message], along)

    def _call(self, instr: Instr, args: list[Value]) -> list[Value]:
        try:
            callee, returned = self._specialised(instr.attr, tuple(self._of_arrays(instr.args)))
        except CompileError as error:
            error._locate(self.builder.span)
            raise
        self._axes.update(zip(instr.results, returned, strict=True))
        return self.builder.call(callee, args)

    def _specialised(
        self, callee: Function, arguments: tuple[Axes, ...]
    ) -> tuple[Function, list[Axes]]:
        if (callee, arguments) not in self._callees:
            inner = _ToAbsoluteCoordinates(callee, arguments, (), self._callees)
            body: Region = inner.function(callee).body
            rule = callee.rule and self._rule(callee.rule, arguments)
            function = Function(callee.name, body, callee.inline, rule)
            self._callees[callee, arguments] = function, inner._of_arrays(callee.body.yields)
        return self._callees[callee, arguments]

    def _rule(self, rule: Rule, arguments: tuple[Axes, ...]) -> Rule:
        def specialised(make: Callable[[], Function], last: tuple[Axes, ...]) -> Function:
            between = ((),) * (len(make().body.params) - len(arguments) - len(last))
            return self._specialised(make(), (*arguments, *between, *last))[0]

        return rule._replace(
            adjoint=rule.adjoint and functools.partial(specialised, rule.adjoint, arguments),
            replay=rule.replay and functools.partial(specialised, rule.replay, ()),
        )
