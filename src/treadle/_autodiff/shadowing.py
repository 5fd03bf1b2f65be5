"""Copies a function so that some values get a *shadow*: a second value that goes wherever they go.

Tangents are the main example. A shadow follows its value through branches and loops. An array's
shadow has its shape, and is viewed and sliced alongside it.
"""

from collections.abc import Sequence

from treadle._analysis.aliases import is_array
from treadle._ir import ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Instr, Region, Type, Value
from treadle._ir.rewriter import Rewriter, fresh


class Shadowing(Rewriter):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.shadows: dict[Value, Value] = {}

    def has_shadow(self, value: Value) -> bool:
        raise NotImplementedError

    def shadow_type(self, value: Value) -> Type:
        type: Type = value.type
        return type

    def shadow(self, value: Value) -> Value:
        """Zero, or the absent array, where there is none."""
        return self.shadows.get(value) or Const(self.shadow_type(value), 0)

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.regions:
            return self._control(instr, args)
        attr = instr.attr
        if isinstance(attr, ops.Elastic) and self.has_shadow(instr.results[0]):
            # Transposed, the shadow is added to, so it must start as zeros.
            attr = tuple(attr)
            results: Sequence[Value] = self.builder.emit(
                instr.op, (), [instr.results[0].type], attr
            )
        else:
            results = super().instruction(instr, args)
        if results and is_array(result := instr.results[0]) and self.has_shadow(result):
            operands = [
                self.shadow(x) if is_array(x) else y for x, y in zip(instr.args, args, strict=True)
            ]
            type = self.shadow_type(result)
            (self.shadows[result],) = self.builder.emit(instr.op, operands, [type], attr)
        return results

    def _control(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder, count = self.builder, len(instr.results)
        kept = [k for k, result in enumerate(instr.results) if self.has_shadow(result)]
        if instr.op is ops.IF:
            arms = [self._region(arm, [], kept) for arm in instr.regions]
            results = builder.branch(args[0], *arms)
        else:
            following = [k + 1 for k in kept]
            body = self._region(instr.regions[0], following, following)
            first = [*args[2:], *[self.shadow(instr.args[k + 2]) for k in kept]]
            results = builder.loop(args[0], args[1], first, body)
        self.shadows.update(zip([instr.results[k] for k in kept], results[count:], strict=True))
        return results[:count]

    def _region(self, region: Region, params: Sequence[int], yields: Sequence[int]) -> Region:
        own = fresh(region.params)
        extra = [Value(self.shadow_type(region.params[k])) for k in params]
        self.shadows.update(zip([region.params[k] for k in params], extra, strict=True))
        with self.builder.region([*own, *extra]) as copy:
            copy.yields = self.splice(region, own)
            copy.yields += [self.shadow(region.yields[k]) for k in yields]
        return copy
