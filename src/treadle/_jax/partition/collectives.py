"""What devices do together, in the code that takes a divided launch's place.

That code belongs to no mesh, so these name devices by their numbers in the program.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir as _ir
from jax.extend.mlir.dialects import stablehlo as _stablehlo
from jax.interpreters import mlir

ir: Any = _ir
hlo: Any = _stablehlo

Rows = tuple[tuple[int, ...], ...]

_DEVICE_TO_DEVICE = 1


def _operation(abstract: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    def define(lower: Callable[..., Any]) -> Any:
        primitive: Any = Primitive(f"treadle{lower.__name__}")
        primitive.def_abstract_eval(abstract)
        mlir.register_lowering(primitive, lower)
        return primitive

    return define


def _channel() -> Any:
    return hlo.ChannelHandle.get(1, _DEVICE_TO_DEVICE)


def _table(rows: Rows) -> Any:
    return ir.DenseIntElementsAttr.get(np.array(rows, np.int64))


@_operation(lambda: jax.core.ShapedArray((), np.dtype(np.uint32)))
def _device_number(context: Any) -> Any:
    return [hlo.partition_id()]


@_operation(lambda aval, pairs: aval)
def _permute(context: Any, value: Any, *, pairs: Rows) -> Any:
    return hlo.CollectivePermuteOp(value, _table(pairs), channel_handle=_channel()).results


@_operation(lambda aval, combine, groups: aval)
def _reduce(context: Any, value: Any, *, combine: str, groups: Rows) -> Any:
    reduction = hlo.AllReduceOp(
        [value.type], [value], _table(groups), channel_handle=_channel(), use_global_device_ids=True
    )
    scalar = ir.RankedTensorType.get([], value.type.element_type)
    body = reduction.regions[0].blocks.append(scalar, scalar)
    with ir.InsertionPoint(body):
        hlo.return_([getattr(hlo, combine)(*body.arguments)])
    return reduction.results


def device_number() -> Any:
    return _device_number.bind()


def own_row(table: np.ndarray[Any, Any]) -> Any:
    """`table` has a row for each device."""
    if (table == table[0]).all():
        return jax.numpy.asarray(table[0])
    return jax.lax.dynamic_index_in_dim(table, device_number(), keepdims=False)


def permuted(value: Any, pairs: Sequence[tuple[int, int]]) -> Any:
    """As `ppermute`, from the first of each pair to the second."""
    return _permute.bind(value, pairs=tuple(pairs))


def _reduced(combine: str, value: Any, groups: Rows) -> Any:
    return _reduce.bind(value, combine=combine, groups=groups)


total = functools.partial(_reduced, "add")
least = functools.partial(_reduced, "minimum")
greatest = functools.partial(_reduced, "maximum")
