"""The public face of the JAX layer. Importing it does not import JAX."""

import enum
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from treadle._kernel import Kernel
from treadle._types import is_struct_type, pytrees

Dims = int | Sequence[int]

_OLDEST_JAX = (0, 8)


class JaxModulePreloadMode(enum.IntEnum):
    """When Warp loads a kernel. Treadle always does so as JAX compiles the call."""

    NONE = 0
    CURRENT_DEVICE = 1
    ALL_DEVICES = 2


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
    `output_dims` and `vmap_method`.

    Args:
        kernel: The kernel, whose pure outputs are its last parameters.
        num_outputs: The number of results, in-out arguments included.
        vmap_method: Any of JAX's names. With each, `vmap` is one launch that equals a loop.
        launch_dims: The launch's shape without batch axes. The default is the first array's shape.
        output_dims: The shape of every pure output, or a dict of shapes by name, without batch
            axes. The default is the launch's shape or, for an output of another rank, the shape of
            the first input of that rank.
        in_out_argnames: The arrays and structs that are both passed and returned. A name such as
            "state.x" returns just that array of a struct.
        module_preload_mode: Accepted as in Warp; it changes nothing.
        enable_backward: Accepted as in Warp; derivatives need no flag.
        has_side_effect: Whether to run the kernel even if its results are not used. A kernel that
            prints always does.
        block_dim: Accepted as in Warp; it changes nothing.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"jax_kernel takes a function decorated with @kernel, not {kernel!r}")
    if module_preload_mode not in list(JaxModulePreloadMode):
        raise ValueError(
            f"`module_preload_mode` must be a JaxModulePreloadMode, not {module_preload_mode!r}"
        )
    if block_dim is not None and not (hasattr(block_dim, "__index__") and block_dim > 0):
        raise ValueError(f"`block_dim` must be a positive integer or None, not {block_dim!r}")
    _require_jax()
    from treadle._jax import adapter, shapes, signature, wrapper

    pytrees.register_waiting()
    wrapper.check_vmap_method(vmap_method)
    roles = signature.assign_roles(kernel.key, kernel._parameters, num_outputs, in_out_argnames)
    extents = None if launch_dims is None else shapes.parse_launch_dims(roles, launch_dims)
    if kernel.is_generic or any(is_struct_type(p.type) for p in kernel._parameters):
        kind: type = adapter.AdaptedKernel
        stated = shapes.freeze_output_dims(roles, output_dims)
    else:
        kind = wrapper.JaxKernel
        stated = () if output_dims is None else shapes.parse_output_dims(roles, output_dims)
    return wrapper.shared(kind, kernel, roles, extents, stated, bool(has_side_effect))


def _require_jax() -> None:
    needed = "jax_kernel needs JAX {}.{} or later".format(*_OLDEST_JAX)
    remedy = "run `pip install 'treadle[jax]'`"
    if importlib.util.find_spec("jax") is None:
        raise ModuleNotFoundError(f"{needed}, and none is installed; {remedy}", name="jax")
    import jax

    if jax.__version_info__ < _OLDEST_JAX:
        raise ImportError(f"{needed}, but {jax.__version__} is installed; {remedy}", name="jax")
