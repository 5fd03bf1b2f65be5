import pytest

from treadle._diagnostics import InternalError
from treadle._ir import arithmetic, ops
from treadle._ir.builder import Builder
from treadle._ir.nodes import Const, Function, Value
from treadle._ir.scalars import BOOL, F32, I32
from treadle._ir.verifier import verify


def test_mixed_operand_types_are_refused():
    builder = Builder([Value(I32), Value(F32)])
    total = builder.apply(arithmetic.ADD, *builder.body.params)
    with pytest.raises(InternalError, match="`add` cannot take"):
        verify(Function("f", builder.finish([total])))


def test_a_value_cannot_leave_its_region_but_by_a_yield():
    builder = Builder([Value(BOOL), Value(F32)])
    condition, x = builder.body.params
    with builder.region() as then:
        root = builder.apply(arithmetic.SQRT, x)
    with builder.region() as otherwise:
        builder.check(condition, ops.Failure("ValueError", ""))
    builder.branch(condition, then, otherwise)
    with pytest.raises(InternalError, match="not in scope"):
        verify(Function("f", builder.finish([root])))


def test_the_builder_applies_only_exact_identities():
    builder = Builder([x := Value(F32)])
    assert builder.apply(arithmetic.ADD, x, Const(F32, -0.0)) is x
    assert builder.apply(arithmetic.ADD, x, Const(F32, 0.0)) is not x
    assert not isinstance(builder.apply(arithmetic.MUL, x, Const(F32, 0.0)), Const)
