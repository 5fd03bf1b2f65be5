"""Lets a kernel find records in *images*, which are int32 arrays that it takes last.

    %at = record(%id)     ->     %at = select(%id == the image's id, its address, record(%id))

Functions that look up ids take each image's id and address as further arguments.
"""

from collections.abc import Sequence

from treadle._ir import ops
from treadle._ir.arithmetic import EQ
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Function, Instr, Value
from treadle._ir.ops import Place
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import I64, U64


def with_images(kernel: Function, count: int) -> Function:
    own, images = fresh(kernel.body.params), [Value(Buffer(4, 1)) for _ in range(count)]
    builder = Builder([*own, *images])
    known: list[Value] = []
    for image in images:
        address = builder.emit(ops.UNWRAP, (image,), (I64, I64))[0]
        known += *builder.load(Place(image, ZERO, (ZERO,)), U64), builder.convert(address, U64)
    return _Redirect(builder, known, {}).function(kernel, own)


class _Redirect(Rewriter):
    def __init__(
        self, builder: Builder, known: Sequence[Value], done: dict[Function, Function]
    ) -> None:
        super().__init__(builder)
        self._known, self._done = known, done

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        builder = self.builder
        if instr.op is ops.CALL and ops.RECORD in instr.attr.ops:
            return builder.call(self._redirected(instr.attr), [*args, *self._known])
        results = super().instruction(instr, args)
        if instr.op is ops.RECORD:
            for id, address in zip(self._known[::2], self._known[1::2], strict=True):
                results = [builder.select(builder.apply(EQ, args[0], id), address, results[0])]
        return results

    def _redirected(self, callee: Function) -> Function:
        if callee not in self._done:
            own, known = fresh(callee.body.params), fresh(self._known)
            inner = _Redirect(Builder([*own, *known]), known, self._done)
            self._done[callee] = inner.function(callee, own)
        return self._done[callee]
