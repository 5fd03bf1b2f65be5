"""The public face of the JAX layer. Importing it does not import JAX."""

import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from treadle._functional import options
from treadle._functional.options import Dims, JaxCallableGraphMode, JaxModulePreloadMode
from treadle._jax.registration import OLDEST_JAX
from treadle._kernel import Kernel


def jax_kernel(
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
    """Make a kernel into a function of JAX arrays, which JAX can compile, map and differentiate.

    The function takes the kernel's inputs and in-out arguments, by position or by name. It returns
    a list: changed copies of the in-out arguments, then the pure outputs, which start at zero.
    The components of vectors and matrices are trailing axes. A call may also give `launch_dims`,
    `output_dims` and `vmap_method`. A field may stand for an array, and a domain for a shape.

    Args:
        kernel: The kernel, whose pure outputs are its last parameters.
        num_outputs: The number of results, in-out arguments included.
        vmap_method: Any of JAX's names. With each, `vmap` is one launch that equals a loop.
        launch_dims: The launch's shape without batch axes. The default is the first array's shape,
            cut to as many axes as `tid()` has names.
        output_dims: The shape of every pure output, or a dict of shapes by name, without batch
            axes. The default is `launch_dims` or else the shape of the first input of its rank.
        in_out_argnames: The arrays and structs that are both passed and returned. A name such as
            "state.x" returns just that array of a struct.
        module_preload_mode: Accepted as in Warp; it changes nothing.
        enable_backward: Accepted as in Warp; derivatives need no flag.
        has_side_effect: Whether to run the kernel even if its results are not used. A kernel that
            prints always does.
        block_dim: The threads in a block, as for `launch` on the CPU, on any platform.
    """
    options.check_kernel_options("jax", kernel, vmap_method, module_preload_mode, block_dim)
    _require_jax("jax_kernel")
    from treadle._functional.adapter import AdaptedKernel, wrapped
    from treadle._jax.wrapper import JaxKernel

    shapes = launch_dims, output_dims
    return wrapped(
        JaxKernel,
        AdaptedKernel,
        kernel,
        num_outputs,
        in_out_argnames,
        *shapes,
        has_side_effect,
        block_dim,
    )


def jax_callable(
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
    """Make a Python function that launches kernels into a function of JAX arrays.

    Arguments and results are as for `jax_kernel`. The function is traced once for each set of
    shapes and Python numbers, and its work becomes part of the JAX program, so `vmap` and
    derivatives work through it. One that needs the host runs through a callback instead.

    Args:
        func: A function with annotations like a kernel's, whose pure outputs come last.
        num_outputs: The number of results, in-out arguments included.
        graph_mode: NONE forces the callback. The other modes do not differ.
        vmap_method: Any of JAX's names. With each, `vmap` equals a loop.
        output_dims: The shape of every pure output, or a dict of shapes by name. The default is
            the shape of the first input of the same rank. A call may also give it.
        in_out_argnames: The arrays that are both passed and returned.
        stage_in_argnames, stage_out_argnames: Accepted as in Warp; nothing is staged.
        graph_cache_max: How many traces to keep, or None for all.
        module_preload_mode: Accepted as in Warp; it changes nothing.
        has_side_effect: Whether to run the function even if its results are not used. By default,
            it is if a kernel prints.
    """
    options.check_callable_options(
        "jax", func, graph_mode, vmap_method, graph_cache_max, module_preload_mode
    )
    _require_jax("jax_callable")
    from treadle._functional.callables.wrapper import signature_of
    from treadle._jax.callables.wrapper import JaxCallable

    signature = signature_of(
        JaxCallable.framework, func, num_outputs, in_out_argnames, sys._getframe(1).f_locals
    )
    may_trace = graph_mode != JaxCallableGraphMode.NONE
    effect = None if has_side_effect is None else bool(has_side_effect)
    return JaxCallable(func, signature, output_dims, may_trace, graph_cache_max, effect)


def clear_jax_callable_graph_cache(callable: Callable[..., list[Any]] | None = None) -> None:
    """Forget the traces of a `jax_callable`, or of all. What `jax.jit` has compiled stays."""
    from treadle._functional.callables.wrapper import CallableFunction, instances

    if callable is not None and not isinstance(callable, CallableFunction):
        raise TypeError(f"`callable` must be a result of jax_callable or None, not {callable!r}")
    for each in list(instances) if callable is None else [callable]:
        each._clear()


def _require_jax(user: str) -> None:
    needed = "{} needs JAX {}.{} or later".format(user, *OLDEST_JAX)
    remedy = 'run `pip install "jax>={}.{}"`'.format(*OLDEST_JAX)
    if importlib.util.find_spec("jax") is None:
        raise ModuleNotFoundError(f"{needed}, and none is installed; {remedy}", name="jax")
    import jax

    if jax.__version_info__ < OLDEST_JAX:
        remedy += ", or use `treadle.jax_experimental.custom_call.jax_kernel`"
        raise ImportError(f"{needed}, but {jax.__version__} is installed; {remedy}", name="jax")
