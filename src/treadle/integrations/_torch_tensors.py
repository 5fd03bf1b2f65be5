"""Arrays, types, devices and streams to and from PyTorch."""

import functools
import importlib
from typing import Any

import numpy as np

from treadle._arrays import array, from_dlpack, holdings, layout
from treadle._arrays.constructor import AnyArray
from treadle._arrays.contents import check_array
from treadle._arrays.memory import at_address
from treadle._devices.devices import Device, DeviceLike, get_device
from treadle._devices.streams import Stream, get_stream
from treadle._types import SCALAR_TYPES, concrete_type, scalar_from_numpy
from treadle._types.torch_values import refuse_lazy_tensor
from treadle.integrations._checks import check_class, numpy_name
from treadle.integrations._torch_gradients import link_gradient, mend_gradient

_DEFAULT_STREAM = 0, 1  # Both of CUDA's handles for it.


def _torch() -> Any:
    """Untyped, so that type checks are the same whether or not PyTorch is installed."""
    return importlib.import_module("torch")


def dtype_from_torch(torch_dtype: Any) -> Any:
    """The scalar type for a PyTorch dtype."""
    check_class("torch_dtype", torch_dtype, "torch", "dtype")
    for scalar in SCALAR_TYPES:
        if str(torch_dtype) == f"torch.{scalar.__name__}":
            return scalar
    raise TypeError(f"Treadle has no type for {torch_dtype}")


def _torch_name(warp_dtype: Any) -> str:
    """PyTorch can hardly compute on its wider unsigned types, so Warp gives signed ones."""
    name = numpy_name(warp_dtype)
    return name if name == "uint8" else name.removeprefix("u")


def dtype_to_torch(warp_dtype: Any) -> Any:
    """The PyTorch dtype for a scalar type. It is signed for uint16, uint32 and uint64."""
    return getattr(_torch(), _torch_name(warp_dtype))


def device_from_torch(torch_device: Any) -> Device:
    """The device for a PyTorch device or its name."""
    kind = str(torch_device).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise RuntimeError(f"Treadle runs on the CPU and on CUDA, not on {str(torch_device)!r}")
    return get_device(kind if kind == "cpu" else str(torch_device))


def device_to_torch(warp_device: DeviceLike) -> str:
    """PyTorch's name for a device."""
    return get_device(warp_device).alias


def stream_from_torch(stream_or_device: Any = None) -> Stream:
    """A PyTorch stream, or the current one of a PyTorch device, as a `Stream`."""
    torch = _torch()
    given = stream_or_device
    theirs = given if isinstance(given, torch.cuda.Stream) else torch.cuda.current_stream(given)
    return Stream(device_from_torch(theirs.device), cuda_stream=theirs.cuda_stream)


def stream_to_torch(stream_or_device: Stream | DeviceLike = None) -> Any:
    """A `Stream`, or a GPU's current one, as a PyTorch stream."""
    torch = _torch()
    given = stream_or_device
    ours = given if isinstance(given, Stream) else get_stream(given)
    device = device_to_torch(ours.device)
    if ours.cuda_stream in _DEFAULT_STREAM:  # Given 0, `ExternalStream` would make a new stream.
        return torch.cuda.default_stream(device)
    theirs = torch.cuda.ExternalStream(ours.cuda_stream, device=device)
    theirs._treadle_stream = ours  # PyTorch does not own the handle.
    return theirs


@functools.lru_cache(maxsize=1024)
def _plain_element(torch_dtype: Any, shape: tuple[int, ...], dtype: type | None) -> Any:
    """The type of the elements, or None unless the numbers and the axes fit it as they are."""
    try:
        scalar = dtype_from_torch(torch_dtype)
        element = concrete_type(dtype or scalar)
    except TypeError:
        return None
    outer = layout.outer_shape(shape, element)
    fits = outer and len(outer) <= layout.MAX_AXES and element._numpy_ == scalar._numpy_
    return element if fits else None


def _on_dense_host_memory(t: Any, dtype: Any) -> AnyArray | None:
    """The usual case, without DLPack. Libraries convert dozens of tensors for each short launch."""
    if not t.is_cpu or not (dtype is None or isinstance(dtype, type)):
        return None
    try:
        shape, address = tuple(t.shape), t.data_ptr()
    except RuntimeError:  # It has no single block of memory, as a sparse tensor has not.
        return None
    element = _plain_element(t.dtype, shape, dtype)
    if element is None or not t.is_contiguous():
        return None
    if 0 in shape:
        return array._over(np.empty(shape, element._numpy_), element)
    if not address or address % element._numpy_.alignment:
        return None
    return array._over(at_address(address, shape, element._numpy_, None, None, owner=t), element)


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    return_ctype: bool = False,
    retain_grad: bool = False,
) -> AnyArray:
    """An array on the memory of a tensor. A vector or matrix `dtype` takes its last axes.

    If a gradient is required, by default when the tensor requires one, it is `grad`, or else
    shares `t.grad`, which is made if need be. That outlasts an optimiser's `zero_grad`.
    `return_ctype` has no effect.
    """
    check_class("t", t, "torch", "Tensor")
    refuse_lazy_tensor(t)
    detached = t.detach()  # It keeps the memory, even if `t.data` is replaced.
    made = _on_dense_host_memory(detached, dtype)
    if made is None:
        made = from_dlpack(detached, dtype)
    if grad is not None:
        made.grad = grad if isinstance(grad, array) else from_torch(grad, made.dtype, False)
    elif t.requires_grad if requires_grad is None else requires_grad:
        mend_gradient(id(t))
        if t.grad is None:
            made.requires_grad = True
            t.grad = to_torch(made.grad).reshape(t.shape)
        made.grad = from_torch(t.grad, made.dtype, False)
        if t.is_leaf:
            link_gradient(t, holdings.allocation_of(made.grad._memory))
    made._set_options(made.requires_grad, False, retain_grad)
    return made


def to_torch(a: array, requires_grad: bool | None = None) -> Any:
    """A tensor on the array's memory, with components as last axes and by default its gradient."""
    torch = _torch()
    check_array("a", a)
    data = a.numpy() if a.device.is_cpu else a._memory
    if not data.flags.writeable or min(data.strides) < 0:
        raise ValueError(
            "`a` is read-only or reversed, which a tensor cannot be; pass treadle.clone(a)"
        )
    data = data.view(_torch_name(scalar_from_numpy(data.dtype)))
    is_host = a.device.is_cpu
    tensor = torch.from_dlpack(
        data if is_host else array._over(data, scalar_from_numpy(data.dtype))
    )
    if a.requires_grad if requires_grad is None else requires_grad:
        tensor.requires_grad = True
        if a.grad is not None:
            tensor.grad = to_torch(a.grad, False)
            link_gradient(tensor, tensor)
    return tensor
