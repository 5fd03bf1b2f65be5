"""The public face of the JAX layer. Importing it does not import JAX."""

import enum
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from treadle._fields.domains import Domain
from treadle._jax.registration import OLDEST_JAX
from treadle._kernel import Kernel
from treadle._types import is_struct_type

Dims = int | Sequence[int] | Domain


class JaxModulePreloadMode(enum.IntEnum):
    """When Warp loads a kernel. Treadle always does so as JAX compiles the call."""

    NONE = 0
    CURRENT_DEVICE = 1
    ALL_DEVICES = 2


class JaxCallableGraphMode(enum.IntEnum):
    """NONE runs a function through a callback. All the others trace it, in the same way."""

    NONE = 0
    JAX = 1
    WARP = 2
    WARP_STAGED = 3
    WARP_STAGED_EX = 4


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
    if not isinstance(kernel, Kernel):
        raise TypeError(f"jax_kernel takes a function decorated with @kernel, not {kernel!r}")
    _check_member("module_preload_mode", module_preload_mode, JaxModulePreloadMode)
    if block_dim is not None and not (hasattr(block_dim, "__index__") and block_dim > 0):
        raise ValueError(f"`block_dim` must be a positive integer or None, not {block_dim!r}")
    _require_jax("jax_kernel")
    from treadle._jax import adapter, shapes, signature, wrapper

    wrapper.check_vmap_method(vmap_method)
    roles = signature.assign_roles(kernel.key, kernel._parameters, num_outputs, in_out_argnames)
    extents = None if launch_dims is None else shapes.parse_launch_dims(roles, launch_dims)
    if kernel.is_generic or any(is_struct_type(p.type) for p in kernel._parameters):
        kind: type = adapter.AdaptedKernel
        stated = shapes.freeze_output_dims(roles, output_dims)
    else:
        kind = wrapper.JaxKernel
        stated = () if output_dims is None else shapes.parse_output_dims(roles, output_dims)
    return wrapper.shared(kind, kernel, roles, extents, stated, bool(has_side_effect), block_dim)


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
    if isinstance(func, Kernel) or not callable(func):
        raise TypeError(
            f"jax_callable takes a Python function, not {func!r}; for a kernel, use jax_kernel"
        )
    _check_member("graph_mode", graph_mode, JaxCallableGraphMode)
    _check_member("module_preload_mode", module_preload_mode, JaxModulePreloadMode)
    if graph_cache_max is not None and not (
        hasattr(graph_cache_max, "__index__") and graph_cache_max >= 0
    ):
        raise ValueError(f"`graph_cache_max` must be a count or None, not {graph_cache_max!r}")
    _require_jax("jax_callable")
    from treadle._jax.callables.wrapper import JaxCallable, signature_of
    from treadle._jax.wrapper import check_vmap_method

    check_vmap_method(vmap_method)
    signature = signature_of(func, num_outputs, in_out_argnames, sys._getframe(1).f_locals)
    may_trace = graph_mode != JaxCallableGraphMode.NONE
    effect = None if has_side_effect is None else bool(has_side_effect)
    return JaxCallable(func, signature, output_dims, may_trace, graph_cache_max, effect)


def clear_jax_callable_graph_cache(callable: Callable[..., list[Any]] | None = None) -> None:
    """Forget the traces of a `jax_callable`, or of all. What `jax.jit` has compiled stays."""
    wrapper = sys.modules.get("treadle._jax.callables.wrapper")
    if callable is not None and not (wrapper and isinstance(callable, wrapper.JaxCallable)):
        raise TypeError(f"`callable` must be a result of jax_callable or None, not {callable!r}")
    everything = list(wrapper.instances) if wrapper else []
    for each in everything if callable is None else [callable]:
        each._clear()


def _check_member(parameter: str, value: object, kind: type[enum.IntEnum]) -> None:
    if value not in list(kind):
        raise ValueError(f"`{parameter}` must be a {kind.__name__}, not {value!r}")


def _require_jax(user: str) -> None:
    needed = "{} needs JAX {}.{} or later".format(user, *OLDEST_JAX)
    remedy = 'run `pip install "jax>={}.{}"`'.format(*OLDEST_JAX)
    if importlib.util.find_spec("jax") is None:
        raise ModuleNotFoundError(f"{needed}, and none is installed; {remedy}", name="jax")
    import jax

    if jax.__version_info__ < OLDEST_JAX:
        remedy += ", or use `treadle.jax_experimental.custom_call.jax_kernel`"
        raise ImportError(f"{needed}, but {jax.__version__} is installed; {remedy}", name="jax")
