"""Makes a kernel's float sums keep more than their arrays can hold, for devices to add them up.

The arrays must get nothing but those sums.

    widened:    accumulate(%a, 4, %i, %t)   ->   accumulate(%a, 8, %i, f64(%t))
    in_limbs:   accumulate(%a, 4, %i, %t)   ->   %slot = load(%a, 4, %i)
                                                 if %slot >= 0: deposit(%limbs, %slot, %t)
"""

from collections.abc import Callable, Mapping, Sequence

from treadle._ir import arithmetic as op
from treadle._ir import ops
from treadle._ir.builder import ZERO, Builder
from treadle._ir.nodes import Buffer, Const, Function, Instr, Value
from treadle._ir.rewriter import Rewriter, fresh
from treadle._ir.scalars import F64, I32, I64, Scalar

# From a term: each integer to add, and to which of its slot's words.
Digits = Callable[[Builder, Value], Sequence[tuple[Value, Value]]]


def widened(kernel: Function, types: Mapping[int, Scalar]) -> Function:
    """The parameters at these positions hold a float64 in place of each number of their type."""
    return _SumsInFloat64(kernel, types, F64).function(kernel)


def in_limbs(kernel: Function, types: Mapping[int, Scalar], digits: Digits) -> Function:
    """Sends the sums into these parameters to exact integer accumulators instead.

    Those are the rows of a new last parameter, of int64. In place of each number, the old
    parameters hold an int32: the number of its row, or -1 if its terms are to be dropped.
    """
    rewriter = _SumsInLimbs(kernel, types, digits)
    return rewriter.function(kernel, rewriter.builder.body.params[:-1])


class _RedirectSums(Rewriter):
    def __init__(self, kernel: Function, types: Mapping[int, Scalar], new: Scalar) -> None:
        params = fresh(kernel.body.params)
        for position, type in types.items():
            size, ndim = params[position].type
            params[position] = Value(Buffer(size // type.size * new.size, ndim))
        super().__init__(Builder(params))
        self._arrays, self._new = {kernel.body.params[position] for position in types}, new

    def instruction(self, instr: Instr, args: list[Value]) -> Sequence[Value]:
        if instr.op is not ops.ACCUMULATE or instr.args[0] not in self._arrays:
            return super().instruction(instr, args)
        apply, start = self.builder.apply, ops.place_length(instr)
        count = apply(op.DIV, args[1], Const(I32, ops.moved_type(instr).size))
        offset = apply(op.MUL, count, Const(I32, self._new.size))
        self._add(ops.Place(args[0], offset, args[2:start]), args[start:])
        return []

    def _add(self, place: ops.Place, terms: Sequence[Value]) -> None:
        raise NotImplementedError


class _SumsInFloat64(_RedirectSums):
    def _add(self, place: ops.Place, terms: Sequence[Value]) -> None:
        wide = [self.builder.convert(term, F64) for term in terms]
        self.builder.emit(ops.ACCUMULATE, [*place.operands, *wide], (), ops.Update.ADD)


class _SumsInLimbs(_RedirectSums):
    def __init__(self, kernel: Function, types: Mapping[int, Scalar], digits: Digits) -> None:
        super().__init__(kernel, types, I32)
        self._digits, self._limbs = digits, Value(Buffer(I64.size, 2))
        self.builder.body.params.append(self._limbs)

    def _add(self, place: ops.Place, terms: Sequence[Value]) -> None:
        builder = self.builder
        for slot, term in zip(builder.load(place, I32, len(terms)), terms, strict=True):
            with builder.only_if(builder.apply(op.LE, ZERO, slot)):
                for word, digit in self._digits(builder, term):
                    operands = [*ops.Place(self._limbs, ZERO, [slot, word]).operands, digit]
                    builder.emit(ops.ACCUMULATE, operands, (), ops.Update.ADD)
