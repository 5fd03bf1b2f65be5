"""Runs an operation by the cheapest route that shows it to all of PyTorch that is watching.

| Watching | Route |
|---|---|
| `torch.func` | A `Function` with rules for `vmap`, `jvp` and `vjp` |
| Autograd | A `Function` of the older kind, which costs less to apply |
| A compiler, a mode or a subclass | An operator in the dispatcher |
| Nothing | A direct call |

Each route ends by taking a later one, and each rule binds operations again, so they compose.
"""

import contextlib
import functools
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch._C import _functorch
from torch.autograd import forward_ad

from treadle import _native
from treadle._torch.operation import Operation
from treadle._torch.tensors import HOST, as_tensor, device_of

_PLAIN = torch.Tensor, torch.nn.Parameter

is_transforming = torch._C._are_functorch_transforms_active
_count_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_has_storage = torch._C._has_storage
_is_grad_enabled = torch.is_grad_enabled
# The older `vmap`, behind `is_grads_batched` and `vectorize=True`, knows only operators.
_is_batched_the_old_way = _functorch.is_legacy_batchedtensor

_graph_calls: list[None] = []  # One for each that is under way.


def bind(operation: Operation, operands: Sequence[Any]) -> list[Any]:
    """The operands must have exactly the operation's shapes and types."""
    if is_transforming():
        if _functorch.peek_interpreter_stack().key() == _functorch.TransformType.Functionalize:
            return _dispatch(operation, operands)  # It takes no `Function`.
        if operation.is_composite:
            return operation.expanded(operands)
        return list(_Transformable.apply(operation, *operands))
    if operation.is_composite and has_tangents(operands):
        return operation.expanded(operands)
    if not needs_derivatives(operands):
        return _evaluate(operation, operands)
    for each in operands:
        if type(each) is torch.Tensor and not _has_storage(each):
            if any(type(x) is torch.Tensor and _is_batched_the_old_way(x) for x in operands):
                return _dispatch(operation, operands)
            return list(_Differentiable.apply(operation, *operands))
    return list(_apply_to_plain_tensors(operation, *operands))


def needs_derivatives(operands: Sequence[Any]) -> bool:
    """As far as can be seen outside `torch.func`."""
    if _is_grad_enabled():
        for each in operands:
            if type(each) is not np.ndarray and each.requires_grad:
                return True
    return has_tangents(operands)


@contextlib.contextmanager
def in_dynamos_graph() -> Iterator[None]:
    """Such a graph enters forward mode without setting `forward_ad`'s level."""
    _graph_calls.append(None)
    try:
        yield
    finally:
        _graph_calls.pop()


def has_tangents(operands: Sequence[Any]) -> bool:
    if forward_ad._current_level < 0 and not _graph_calls:
        return False
    tensors = [
        x for x in operands if isinstance(x, torch.Tensor) and not _is_batched_the_old_way(x)
    ]
    return any(forward_ad.unpack_dual(each, level=0).tangent is not None for each in tensors)


def _evaluate(operation: Operation, operands: Sequence[Any]) -> list[Any]:
    if _is_jit_tracing():
        raise NotImplementedError(
            f"`torch.jit.trace` cannot record `{operation.name}`; use `torch.compile`"
        )
    if _count_modes():
        return _dispatch(operation, operands)
    dense, addresses, has_tensor = [], [], False
    try:
        for each in operands:
            if type(each) is np.ndarray:
                address = _native.addresses_of(each)[0]
            elif type(each) in _PLAIN and each.is_cpu and not each.is_neg():
                each, has_tensor = each.contiguous(), True
                address = each.data_ptr()
                if not address or address % each.element_size():
                    break
            else:
                break
            dense.append(each)
            addresses.append(address)
    except RuntimeError:  # It has no memory of its own.
        pass
    if len(dense) < len(operands) or not has_tensor:  # With none, the default device decides.
        return _dispatch(operation, operands)
    return operation.run(dense, addresses, HOST)


# Autograd and `torch.func`.


def _save(context: Any, operation: Operation, operands: Sequence[Any], results: Any) -> None:
    context.set_materialize_grads(False)  # A zero times an infinite slope would be NaN.
    kept, tensors = operation.to_save(operands), []
    if operation.reads_results:
        kept += results
    for position, each in enumerate(kept):
        if isinstance(each, torch.Tensor):
            tensors.append(each)
            kept[position] = None
    context.save_for_backward(*tensors)
    context.save_for_forward(*tensors)
    context.saved = operation, kept, len(operands)


def _restored(context: Any, tensors: Sequence[Any]) -> tuple[Operation, list[Any], list[Any]]:
    operation, others, count = context.saved
    remaining = iter(tensors)
    kept = [next(remaining) if each is None else each for each in others]
    return operation, kept[:count], kept[count:]


def primals_of(tensors: Sequence[Any]) -> list[Any]:
    """Without the tangents whose `jvp` is running. Those of outer `jvp`s stay."""
    return [forward_ad.unpack_dual(each, level=0).primal for each in tensors]


def with_zeros(tangents: Sequence[Any], like: Sequence[Any], device: Any) -> tuple[Any, ...]:
    """A `jvp` must give each float a tangent. This kind of zero takes no memory, and is known."""
    return tuple(
        torch._efficientzerotensor(x.shape, dtype=x.dtype, device=device)
        if tangent is None and x.dtype.is_floating_point
        else tangent
        for tangent, x in zip(tangents, like, strict=True)
    )


def without_zeros(tangents: Sequence[Any]) -> list[Any]:
    return [None if each is None or each._is_zerotensor() else each for each in tangents]


def seen_by_outer_jvps() -> Any:
    """PyTorch runs a `jvp` with forward mode off, which would make second derivatives zero."""
    return forward_ad._set_fwd_grad_enabled(True)


class _WithRules(torch.autograd.Function):
    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        operation, operands, results = _restored(context, context.saved_tensors)
        is_wanted = context.needs_input_grad[1:]
        return None, *operation.cotangents(operands, results, is_wanted, cotangents)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        with seen_by_outer_jvps():
            operation, operands, results = _restored(context, primals_of(context.saved_tensors))
            found = operation.tangents(operands, results, without_zeros(tangents))
        return with_zeros(found, operation.result_types, device_of(tangents))


class _Differentiable(_WithRules):
    @staticmethod
    def forward(context: Any, operation: Operation, *operands: Any) -> tuple[Any, ...]:
        results = tuple(_evaluate(operation, operands))
        _save(context, operation, operands, results)
        return results


# `Function.apply` spends time on looking for tensors that `torch.func` has left behind.
_apply_to_plain_tensors = super(torch.autograd.Function, _Differentiable).apply


class _Transformable(_WithRules):
    @staticmethod
    def forward(operation: Operation, *operands: Any) -> tuple[Any, ...]:
        return tuple(_evaluate(operation, operands))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        _save(context, inputs[0], inputs[1:], results)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], operation: Operation, *operands: Any) -> Any:
        results = tuple(operation.batched(info.batch_size, operands, axes[1:]))
        return results, (0,) * len(results)


# The dispatcher.

_library = torch.library.Library("treadle", "DEF")
_defining = threading.Lock()
_by_key: weakref.WeakValueDictionary[str, Operation] = weakref.WeakValueDictionary()
# A graph may run at any later time, so these stay for good, as the code of a jitted call does.
_in_graphs: set[Operation] = set()


def _dispatch(operation: Operation, operands: Sequence[Any]) -> list[Any]:
    known = _by_key.setdefault(key := operation.key, operation)
    if _count_modes():
        _in_graphs.add(known)
    device = device_of(operands)
    tensors = [as_tensor(each, HOST) for each in operands]
    with _defining:
        operator = _operator(len(tensors), len(operation.result_types), operation.has_effect)
    results = operator(key, operation.sizes, device, *tensors)
    return list(results) if isinstance(results, tuple) else [results]


@functools.cache
def _operator(operands: int, results: int, has_effect: bool) -> Any:
    """There is one for each count of tensors, since the older `vmap` takes no lists of them."""
    name = f"{'run_for_effect' if has_effect else 'run'}_{operands}_to_{results}"
    parameters = ["str key", "SymInt[] sizes", "Device device"]
    parameters += [f"Tensor operand{k}" for k in range(operands)]
    schema = f"{name}({', '.join(parameters)}) -> ({', '.join(['Tensor'] * results)})"
    # A launch that can fail waits for its stream, which a CUDA graph cannot capture.
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
    operator = getattr(torch.ops.treadle, name).default

    def with_derivatives(key: str, sizes: list[Any], device: Any, *tensors: Any) -> Any:
        if needs_derivatives(tensors):
            return _returned(_Differentiable.apply(_found(key, sizes, tensors), *tensors))
        with torch._C._AutoDispatchBelowAutograd():
            return operator(key, sizes, device, *tensors)

    _library.impl(name, _run, "CompositeExplicitAutograd")
    _library.impl(name, with_derivatives, "Autograd")
    torch.library.register_fake(operator, _run_on_shapes, lib=_library)
    if has_effect:
        torch.library._register_effectful_op(
            operator, torch.library.EffectType.ORDERED, lib=_library
        )
    return operator


def _found(key: str, sizes: Sequence[Any], tensors: Sequence[Any]) -> Operation:
    if key not in _by_key:
        raise RuntimeError(
            f"this graph calls `{key.rpartition('#')[0]}`, which was traced in another process; a "
            "saved graph does not carry kernels, so save the model and trace it again"
        )
    return _by_key[key].resized(sizes, tensors)


def _returned(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _run_on_shapes(key: str, sizes: list[Any], device: Any, *tensors: Any) -> Any:
    types = _found(key, sizes, tensors).result_types
    return _returned([torch.empty(shape, dtype=dtype, device=device) for shape, dtype in types])


def _run(key: str, sizes: list[Any], device: Any, *tensors: Any) -> Any:
    operation = _found(key, sizes, tensors)
    if device.type == "meta":
        return _run_on_shapes(key, sizes, device, *tensors)
    if device.type not in ("cpu", "cuda"):
        raise NotImplementedError(
            f"`{operation.name}` runs only on the CPU and on CUDA, but its tensors are on {device}"
        )
    dense = [_dense(each, device, operation.name) for each in tensors]
    return _returned(operation.run(dense, [each.data_ptr() for each in dense], device))


def _dense(tensor: Any, device: Any, name: str) -> Any:
    if tensor.layout is not torch.strided:
        raise TypeError(
            f"`{name}` cannot take a tensor of layout {tensor.layout}; use `.to_dense()`"
        )
    tensor = tensor.to(device).contiguous()
    return tensor.clone() if tensor.data_ptr() % tensor.element_size() else tensor
