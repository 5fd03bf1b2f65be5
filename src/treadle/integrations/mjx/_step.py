"""Gives MJX's step its rule for forward mode. The values are MJX's own."""

from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from treadle.integrations.mjx import _coverage
from treadle.integrations.mjx._engine import solves_once
from treadle.integrations.mjx._library import bridge, mjx, mjx_support, mjx_types
from treadle.integrations.mjx._tangents import Field, TangentMap, apply
from treadle.integrations.mjx._unknown import unknown_tangent

_NAME = "`treadle.integrations.mjx.step`"


def step(model: Any, data: Any) -> Any:
    """`mjx.step`, with first derivatives in both modes. Make both arguments with `impl="warp"`."""
    for name, value, kind in (("model", model, mjx.Model), ("data", data, mjx.Data)):
        if not isinstance(value, kind):
            raise TypeError(f"`{name}` must be an `mjx.{kind.__name__}`, not {type(value)}")
        if value.impl != mjx.Impl.WARP:
            raise ValueError(f'`{name}` has impl="{value.impl.value}"; make it with impl="warp"')
    after = _step(model, data)
    # MJX takes the shared fields out of a `vmap` as they are, so they must not be its tracers.
    # `custom_jvp` makes them so, and any other operation undoes that.
    fields = _by_field(after, False).items()
    leaves = [jax.numpy.copy(value) if field.is_shared else value for field, value in fields]
    return mjx_support.sync_warp_xmat(jax.tree.unflatten(jax.tree.structure(after), leaves))


@jax.custom_jvp
def _step(model: Any, data: Any) -> Any:
    return bridge.step(model, data)


def _by_field(tree: Any, is_of_model: bool) -> dict[Field, Any]:
    return {
        Field(_name_of(path), is_of_model, aval.shape, aval.dtype): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
        for aval in [jax.typeof(leaf)]
    }


def _name_of(path: Any) -> str:
    positions = [f"[{key.idx}]" for key in path if isinstance(key, jax.tree_util.SequenceKey)]
    return "".join([mjx_types.tree_path_to_attr_str(path), *positions])


def _jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    model, data = primals
    if missing := list(_coverage.missing_features(model)):
        raise NotImplementedError(f"{_NAME} has no derivative yet for {'; nor for '.join(missing)}")
    after = _step(model, data)
    if solves_once(model):
        data = data.replace(qacc_warmstart=after.qacc)
    values = _by_field(model, True) | _by_field(data, False)
    changes = {
        field: tangent
        for field, tangent in zip(values, jax.tree.leaves(tangents), strict=True)
        if _has_floats(field) and type(tangent) is not SymbolicZero and _is_input(field)
    }
    results = _by_field(after, False)
    found = {x: tangent for x, tangent in changes.items() if x.name in _coverage.CONTROLS}
    if changes:
        computed = [x for x in results if _has_floats(x) and x.name not in _coverage.CONTROLS]
        outputs = tuple(field for field in computed if not _coverage.is_scratch(field.name))
        given = tuple(field for field in values if not _coverage.is_scratch(field.name))
        tree = jax.tree.structure((model, data))
        linear = TangentMap(tree, tuple(values), given, tuple(changes), outputs)
        operands = [
            jax.numpy.asarray(x)[None] for x in (*map(values.get, given), *changes.values())
        ]
        found.update(zip(outputs, [x[0] for x in apply(linear, operands)], strict=True))
        for field in (x for x in computed if x not in found):
            message = f"{_NAME} has no derivative yet of `{field.name}`; leave it out of the result"
            found[field] = unknown_tangent(results[field], operands[-1], message)
    leaves = [
        found[field] if field in found else SymbolicZero(jax.typeof(value).to_tangent_aval())
        for field, value in results.items()
    ]
    return after, jax.tree.unflatten(jax.tree.structure(after), leaves)


def _has_floats(field: Field) -> bool:
    return field.dtype.kind == "f" and 0 not in field.shape


def _is_input(field: Field) -> bool:
    if field.is_of_model and field.name not in _coverage.PARAMETERS:
        known = ", ".join(sorted(_coverage.PARAMETERS)).replace("__", ".")
        raise NotImplementedError(
            f"{_NAME} has no derivative yet by the model's `{field.name.replace('__', '.')}`; "
            f"differentiate by any of {known}, and put them in with `model.replace`"
        )
    return field.is_of_model or field.name in _coverage.STATE | _coverage.CONTROLS


_step.defjvp(_jvp, symbolic_zeros=True)
