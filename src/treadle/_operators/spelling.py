"""What the kernels that operators generate can name, and how they spell indices and numbers."""

import functools
from typing import Any

import numpy as np

from treadle import _library
from treadle._algorithms.functions import define
from treadle._fields.indices import mirror_span
from treadle._frontend import intrinsic
from treadle._frontend.calls import Caller
from treadle._frontend.values import scalar
from treadle._ir import arithmetic as op
from treadle._ir.nodes import Const
from treadle._ir.ops import Failure
from treadle._ir.scalars import I32, I64, U64
from treadle._kernel import Kernel
from treadle._types import ArrayType, bfloat16, scalar_from_numpy
from treadle._types.brain_float import kind_of
from treadle._types.factories import scalar_vector_or_matrix


@intrinsic
def checked_entry(caller: Caller, entry: Any, extent: int) -> Any:
    """Unlike an array's index, it does not wrap."""
    builder = caller.builder
    wide = builder.convert(entry.value, I64)
    is_inside = builder.apply(op.LT, builder.convert(wide, U64), Const(U64, extent))
    text = f"a table's entry is {{0}} cells from the start of a field that has {extent}"
    hint = "; if it marks a missing neighbour, pass `skip_value` to `as_connectivity`"
    builder.check(is_inside, Failure("IndexError", text + hint), wide)
    return scalar(builder.convert(entry.value, I32))


def kernel_type(dtype: Any, components: tuple[int, ...] = ()) -> Any:
    """The scalar, vector or matrix type for NumPy's `dtype` and that shape of components."""
    return scalar_vector_or_matrix(components, scalar_from_numpy(dtype))


def literal(value: Any) -> str | None:
    """None for a float that may be a setting, such as a time step. Those become arguments, so that
    a new value needs no new code."""
    if value.dtype == bool:
        return str(bool(value))
    if kind_of(value.dtype) != "f":
        return f"{value.dtype.name}({value})"
    number = float(value)
    is_simple = abs(number) <= 8 and (4 * number).is_integer() and str(number) != "-0.0"
    return f"{value.dtype.name}({number})" if is_simple else None


def shifted(name: str, offset: int) -> str:
    return f"{name} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else name


def fold(mode: str, index: str, low: int, high: int, extent: int) -> str:
    """For an index from `low` to `high`, and one of `numpy.pad`'s modes."""
    if mode == "edge":
        index = f"max({index}, 0)" if low < 0 else index
        return f"min({index}, {extent - 1})" if high >= extent else index
    if mode == "wrap":
        return f"({shifted(index, -min(low // extent, 0) * extent)}) % {extent}"
    span, gap = mirror_span(mode, extent), int(mode == "symmetric")
    if low < -span // 2 or high > span:
        period = span + gap or 1
        index, low, high = fold("wrap", index, low, high, period), 0, period - 1
    if low < 0:
        index = f"where({index} < 0, {-gap} - ({index}), {index})"
    return f"where({index} < {extent}, {index}, {span} - ({index}))" if high >= extent else index


@functools.lru_cache(maxsize=1024)
def kernel_from(
    name: str, body: str, types: tuple[tuple[str, Any], ...], stores_all: bool
) -> Kernel:
    """`types` has the parameters, and `name` is only for messages."""
    scope = {**_NAMES, **{f"{each}_type": type for each, type in types}}
    scope |= {f"{each}_element": type.dtype for each, type in types if isinstance(type, ArrayType)}
    parameters = ", ".join(f"{each}: {each}_type" for each, _ in types)
    function = define(f"def operator({parameters}):\n{body}", "field operator", scope)
    # Each operation rounds once, as NumPy's does, whatever is fused.
    made = Kernel(function, name, options={"fuse_fp": False}, _scope={})
    made._overwrites_outputs = stores_all
    return made


_SCALARS = [np.dtype(code) for code in "bhilBHILefd"]
_NAMES = {
    "__name__": __name__,
    **{name: getattr(_library, name) for name in _library.__all__ if name != "bool"},
    **{dtype.name: scalar_from_numpy(dtype) for dtype in _SCALARS},
    "bfloat16": bfloat16,
    "checked_entry": checked_entry,
}
