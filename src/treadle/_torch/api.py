"""The public face of the PyTorch layer. Importing it does not import PyTorch."""

import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from treadle._functional import options
from treadle._functional.options import Dims, JaxCallableGraphMode, JaxModulePreloadMode
from treadle._kernel import Kernel
from treadle._torch.dynamo import runs_as_dynamo_reads


def torch_kernel(
    kernel: Kernel,
    num_outputs: int = 1,
    vmap_method: str | None = "broadcast_all",
    launch_dims: Dims | None = None,
    output_dims: Dims | Mapping[str, Dims] | None = None,
    in_out_argnames: Iterable[str] | None = None,
    module_preload_mode: JaxModulePreloadMode = JaxModulePreloadMode.CURRENT_DEVICE,
    enable_backward: bool = False,
    has_side_effect: bool = False,
    block_dim: int | None = None,
) -> Callable[..., list[Any]]:
    """Make a kernel into a function of tensors, which PyTorch can differentiate, map and compile.

    The function takes the kernel's inputs and in-out arguments, by position or by name. It returns
    a list: changed copies of the in-out arguments, then the pure outputs, which start at zero.
    The components of vectors and matrices are trailing axes. Contiguous inputs are not copied.

    The options are those of `jax_kernel`, and a call may also give `launch_dims` and `output_dims`.
    """
    _require_torch("torch_kernel")
    from treadle._torch.compiling import is_compiling, made_in_graph

    checked = vmap_method, module_preload_mode
    chosen = num_outputs, in_out_argnames, launch_dims, output_dims, has_side_effect, block_dim
    if is_compiling():
        return made_in_graph(_wrap_kernel, kernel, checked, chosen)
    return _wrap_kernel(kernel, checked, chosen)


def _wrap_kernel(
    kernel: Kernel, checked: tuple[Any, Any], chosen: tuple[Any, ...]
) -> Callable[..., list[Any]]:
    from treadle._functional.adapter import wrapped
    from treadle._torch.kernels import TorchAdapter, TorchKernel

    options.check_kernel_options("torch", kernel, *checked, block_dim=chosen[-1])
    return wrapped(TorchKernel, TorchAdapter, kernel, *chosen)


def torch_callable(
    func: Callable[..., object],
    num_outputs: int = 1,
    graph_mode: JaxCallableGraphMode = JaxCallableGraphMode.JAX,
    vmap_method: str | None = "broadcast_all",
    output_dims: Dims | Mapping[str, Dims] | None = None,
    in_out_argnames: Iterable[str] | None = None,
    stage_in_argnames: Iterable[str] | None = None,
    stage_out_argnames: Iterable[str] | None = None,
    graph_cache_max: int | None = 32,
    module_preload_mode: JaxModulePreloadMode = JaxModulePreloadMode.CURRENT_DEVICE,
    has_side_effect: bool | None = None,
) -> Callable[..., list[Any]]:
    """Make a Python function that launches kernels into a function of tensors.

    Arguments and results are as for `torch_kernel`, and the options are those of `jax_callable`.
    The function is traced once for each set of shapes and Python numbers, and its work becomes one
    PyTorch operation. One that needs the host runs in Python at each call, and has no derivatives.
    """
    _require_torch("torch_callable")
    from treadle._torch.compiling import is_compiling, made_in_graph

    checked = graph_mode, vmap_method, graph_cache_max, module_preload_mode
    chosen = num_outputs, in_out_argnames, output_dims, has_side_effect
    if is_compiling():
        return made_in_graph(_wrap_callable, func, checked, chosen, {})
    return _wrap_callable(func, checked, chosen, sys._getframe(1).f_locals)


def _wrap_callable(
    func: Any, checked: tuple[Any, ...], chosen: tuple[Any, ...], scope: Mapping[str, Any]
) -> Callable[..., list[Any]]:
    from treadle._functional.callables.wrapper import signature_of
    from treadle._torch.callables import TorchCallable

    options.check_callable_options("torch", func, *checked)
    graph_mode, _, graph_cache_max, _ = checked
    num_outputs, in_out_argnames, output_dims, has_side_effect = chosen
    signature = signature_of(TorchCallable.framework, func, num_outputs, in_out_argnames, scope)
    may_trace = graph_mode != JaxCallableGraphMode.NONE
    effect = None if has_side_effect is None else bool(has_side_effect)
    return TorchCallable(func, signature, output_dims, may_trace, graph_cache_max, effect)


@runs_as_dynamo_reads
def _require_torch(user: str) -> None:
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(
            f"{user} needs PyTorch, and none is installed; run `pip install torch`", name="torch"
        )
