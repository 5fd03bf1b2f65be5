"""The shapes of a launch and of its outputs. None includes batch axes or component axes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from treadle._arrays.layout import MAX_EXTENT
from treadle._diagnostics import suggest
from treadle._fields.domains import Domain
from treadle._functional.signature import Role, Signature, quoted
from treadle._pipeline import Parameter
from treadle._types import ArrayType

# An extent is an int or, under `jax.export` and `torch.compile`, a symbol.
Shape = tuple[Any, ...]
# As users state it. `labels` turns a domain into a shape before `infer_shapes` sees it.
Stated = Any
ShapesByName = tuple[tuple[str, Stated], ...]

MAX_LAUNCH_AXES = 4


def parse_launch_dims(signature: Signature, dims: Any) -> Stated:
    subject = f"kernel `{signature.name}`: `launch_dims`"
    shape = _parse_shape(signature, subject, dims)
    if len(extents_of(shape)) > MAX_LAUNCH_AXES:
        raise ValueError(
            f"{subject} is {shape}, but a launch has at most {MAX_LAUNCH_AXES} axes; merge some"
        )
    return shape if extents_of(shape) else (1,)


def extents_of(stated: Stated) -> Shape:
    return tuple(stated.shape if isinstance(stated, Domain) else stated)


def parse_output_dims(signature: Signature, dims: Any) -> ShapesByName:
    """The shapes that `dims` states, in a form that can be hashed."""
    subject = f"kernel `{signature.name}`: `output_dims`"
    if not isinstance(dims, Mapping):
        shape = _parse_shape(signature, subject, dims)
        dims = {parameter.name: shape for parameter in signature.outputs}
        if not dims and len(signature.results) == 1:  # It can only be meant for the in-out one.
            dims = {signature.results[0]: shape}
    results = {
        parameter.name: parameter
        for parameter, role in zip(signature.parameters, signature.roles, strict=True)
        if role is not Role.INPUT
    }
    for name in dims:
        if name not in results:
            hint = suggest(str(name), results) or f"its outputs are {quoted(results)}"
            raise ValueError(f"{subject} has {name!r}, which is no output; {hint}")
    return tuple(
        (name, _parse_output_shape(signature, parameter, dims[name]))
        for name, parameter in results.items()
        if dims.get(name) is not None
    )


def freeze_output_dims(signature: Signature, dims: Any) -> ShapesByName:
    """`dims` by name, for `parse_output_dims` to check once the outputs' types are known."""
    if not isinstance(dims, Mapping):
        dims = {parameter.name: dims for parameter in signature.outputs}
    subject = f"kernel `{signature.name}`: `output_dims`"
    return tuple(
        (name, _parse_shape(signature, subject, x)) for name, x in dims.items() if x is not None
    )


def infer_shapes(
    signature: Signature,
    operand_shapes: Sequence[Shape | None],
    launch_dims: Shape | None,
    output_dims: ShapesByName,
    guessed_axes: Callable[[Shape], int] = len,
) -> tuple[Shape, tuple[Shape, ...]]:
    """The launch's shape and each pure output's, given the full shapes of the passed arguments.

    A guessed launch has the first `guessed_axes` of an array's shape, which may be none.
    """
    stated = dict(output_dims)
    inputs = []
    for parameter, operand in zip(signature.passed, operand_shapes, strict=True):
        if operand is None or not isinstance(parameter.type, ArrayType):
            continue
        shape = operand[: parameter.type.ndim]
        _check_extents(f"{signature.blame(parameter)}: its shape", shape)
        if stated.get(parameter.name, shape) != shape:
            raise ValueError(
                f"{signature.blame(parameter)}: `output_dims` gives {stated[parameter.name]}, but "
                f"an in-out argument keeps its shape, {shape}; leave it out of `output_dims`"
            )
        if parameter.name not in signature.shapeless:
            inputs.append(shape)

    model = launch_dims or next(iter(inputs), None)
    if model is None and signature.outputs:
        model = stated.get(signature.outputs[0].name)
    if model is None:
        raise ValueError(
            f"kernel `{signature.name}` has no input array to take the launch's shape from; give "
            "`launch_dims`"
        )
    launch = launch_dims or model[: guessed_axes(model)]
    signature.framework.check_symbols(f"kernel `{signature.name}`: the launch's shape", model)
    candidates = [model, *inputs, launch]
    return launch, tuple(
        stated.get(parameter.name) or _default_shape(signature, parameter, candidates)
        for parameter in signature.outputs
    )


def _default_shape(signature: Signature, output: Parameter, candidates: list[Shape]) -> Shape:
    for shape in candidates:
        if len(shape) == output.type.ndim:
            return shape
    raise ValueError(
        f"{signature.blame(output)}: neither the launch, of shape {candidates[-1] or (1,)}, nor "
        f"any input is {output.type.ndim}-D like this output; give its shape in `output_dims`"
    )


def _parse_output_shape(signature: Signature, output: Parameter, dims: Any) -> Stated:
    subject = f"{signature.blame(output)}: `output_dims`"
    shape = _parse_shape(signature, subject, dims)
    ndim = output.type.ndim
    if isinstance(shape, Domain):
        if shape.ndim != ndim:
            raise ValueError(f"{subject} gives {shape}, but this is an {output.type}")
        return shape
    # As in Warp, the shape may be that of the result, with the components' axes at its end.
    if len(shape) < ndim or shape[ndim:] not in ((), output.type.dtype._shape_):
        raise ValueError(
            f"{subject} gives {shape}, but this is an {output.type}; give a {ndim}-D shape without "
            "batch axes, in a dict by name if the outputs differ"
        )
    return shape[:ndim]


def _parse_shape(signature: Signature, subject: str, dims: Any) -> Stated:
    if isinstance(dims, Domain):
        signature.framework.check_fields(subject)
        _check_extents(subject, dims.shape)
        return dims
    several = isinstance(dims, tuple | list) or (isinstance(dims, np.ndarray) and dims.ndim == 1)
    shape = tuple(signature.framework.extent(x, subject) for x in (dims if several else [dims]))
    if any(extent is None for extent in shape):
        raise TypeError(f"{subject} must be an integer, or a tuple or list of them, not {dims!r}")
    _check_extents(subject, shape)
    return shape


def _check_extents(subject: str, shape: Shape) -> None:
    if any(isinstance(extent, int) and not 0 <= extent <= MAX_EXTENT for extent in shape):
        raise ValueError(f"{subject} is {shape}, but an axis has 0 to {MAX_EXTENT} elements")
