"""Branches and loops that a graph or a trace for JAX can hold."""

import contextlib
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from treadle._arrays import array, moves
from treadle._arrays.contents import check_array
from treadle._arrays.memory import Memory, device_of
from treadle._devices import recording, streams
from treadle._devices.devices import get_cuda_driver_version, gpus_in_use, is_cuda_available
from treadle._devices.streams import Stream
from treadle._kernel import Kernel
from treadle._trace import interpreter, swaps
from treadle._trace.graphs import Graph, capture_launch
from treadle._types import INT_TYPES, bool_, type_name

__all__ = ["capture_if", "capture_while", "is_conditional_graph_supported"]


def capture_if(
    condition: array,
    on_true: Callable[..., object] | Graph | None = None,
    on_false: Callable[..., object] | Graph | None = None,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Do `on_true` if the first element of `condition` is not zero, and otherwise `on_false`.

    Each is a graph, or a function that is called with `kwargs`. A capture calls both functions
    once, and its graph chooses whenever it runs. Outside a capture the choice is made now.
    """
    flag = _flag(condition)
    arms = [
        (lambda: None) if work is None else _as_function(name, work, kwargs, flag)
        for name, work in (("on_true", on_true), ("on_false", on_false))
    ]
    with _deciding(flag, stream):
        interpreter.branch(flag, *arms)


def capture_while(
    condition: array,
    while_body: Callable[..., object] | Graph,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Repeat `while_body` for as long as the first element of `condition` is not zero.

    The body is a graph, or a function that is called with `kwargs`. A capture calls it once, and
    its graph loops whenever it runs. Outside a capture the loop runs now.
    """
    flag = _flag(condition)
    body = _as_function("while_body", while_body, kwargs, flag)
    with _deciding(flag, stream):
        interpreter.loop(flag, body)


def _deciding(flag: Memory, stream: Stream | None) -> AbstractContextManager[None]:
    device = device_of(flag)
    if recording.tape() is not None and device.is_capturing:
        moves.needs_host(flag, "`capture_if` or `capture_while` on a tape")
    return (
        streams.using(streams.stream_on(device, stream))
        if device.is_cuda
        else contextlib.nullcontext()
    )


def is_conditional_graph_supported() -> bool:
    """Whether graphs may hold `capture_if` and `capture_while`. A GPU needs CUDA 12.4 for that."""
    return not is_cuda_available() or (get_cuda_driver_version() or ()) >= (12, 4)


def _flag(condition: array) -> Memory:
    check_array("condition", condition)
    if condition.dtype not in (*INT_TYPES, bool_):
        raise TypeError(
            f"`condition` must hold integers or bools, not {type_name(condition.dtype)}"
        )
    if not condition.size:
        raise ValueError("`condition` is empty; it needs one element")
    if condition.device.is_cuda:
        recording.needs_host(f"a `condition` on {condition.device}")
    elif not recording.capture() and any(gpu._capture for gpu in gpus_in_use()):
        raise RuntimeError("`condition` is on the CPU, where a GPU's graph cannot read it; move it")
    first: Memory = condition._memory[(0,) * (condition.ndim - 1)][:1]
    return first


def _as_function(
    name: str, work: object, keywords: dict[str, Any], flag: Memory
) -> Callable[[], object]:
    if isinstance(work, Graph):
        return functools.partial(capture_launch, work)
    if not callable(work) or isinstance(work, Kernel):
        raise TypeError(f"`{name}` must be a Python function or a Graph, not {work!r}")
    function = functools.partial(work, **keywords)
    if not device_of(flag).is_capturing:
        return function
    what = f"swapping arrays in `{name}`, where `copy` would serve,"
    return swaps.watched(function, lambda: moves.needs_host(flag, what))
