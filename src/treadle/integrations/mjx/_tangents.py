"""The linear map from a step's tangents in to its tangents out, as a JAX primitive.

MuJoCo Warp batches by itself: its arrays have an axis of worlds, which share one list of contacts.
So `vmap` lengthens that axis, in whichever order it meets the derivatives. The map is only traced
as it is lowered, when the number of worlds and the results that matter are known. It then runs the
step again, so a rollout keeps little more than its states.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir, partial_eval, xla

from treadle._jax.primitive import define_pruning, new_aval, varying_alike
from treadle.integrations.mjx._engine import step_worlds, with_one_hessian
from treadle.integrations.mjx._library import bridge_types
from treadle.integrations.mjx._zeros import nudged


@dataclass(frozen=True)
class Field:
    """A leaf of a model or its data. `shape` is that for one world."""

    name: str
    is_of_model: bool
    shape: tuple[int, ...]
    dtype: Any

    @property
    def is_shared(self) -> bool:
        """Whether the engine has one for all worlds."""
        if self.is_of_model:
            return not bridge_types._BATCH_DIM["Model"].get(self.name)
        return self.name in bridge_types.DATA_NON_VMAP


@dataclass(frozen=True, repr=False)
class TangentMap:
    """Its operands are the `given` fields, and then the tangents of the `inputs` or, if it is
    transposed, the cotangents of the `outputs`. Each has a leading axis of worlds, which for a
    field of the model may have length 1. Fields that are not given start as zeros."""

    tree: Any  # Of the pair of a model and its data.
    fields: tuple[Field, ...]
    given: tuple[Field, ...]
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    copies: int = 1  # How many times each world occurs, and with it each contact.
    is_transposed: bool = False

    @property
    def results(self) -> tuple[Field, ...]:
        return self.inputs if self.is_transposed else self.outputs

    def only_for(self, is_wanted: Sequence[bool]) -> "TangentMap":
        kept = tuple(itertools.compress(self.results, is_wanted))
        return replace(self, inputs=kept) if self.is_transposed else replace(self, outputs=kept)

    def __repr__(self) -> str:
        names = [", ".join(field.name for field in each) for each in (self.inputs, self.outputs)]
        return (" <- " if self.is_transposed else " -> ").join(names)


_tangents_p: Any = Primitive("treadle_mjx_tangents")
_tangents_p.multiple_results = True


def apply(linear: TangentMap, operands: Sequence[Any]) -> list[Any]:
    return list(_tangents_p.bind(*varying_alike(operands), linear=linear))


def _stepped(linear: TangentMap, values: dict[Field, Any], worlds: int) -> list[Any]:
    def leaf(field: Field) -> Any:
        if field in values:
            value = values[field]
            return value[0] if field.is_of_model and len(value) == 1 else value
        if not field.is_shared:
            return jnp.zeros((worlds, *field.shape), field.dtype)
        length = field.shape[0] * (linear.copies if field.name.startswith("contact__") else 1)
        return jnp.zeros((length, *field.shape[1:]), field.dtype)

    model, data = jax.tree.unflatten(linear.tree, map(leaf, linear.fields))
    room = {f"_impl.{x}": getattr(data._impl, x) * linear.copies for x in ("naconmax", "naccdmax")}
    after = step_worlds(with_one_hessian(model), data.tree_replace(room))
    leaves = dict(zip(linear.fields, jax.tree.leaves((model, after)), strict=True))
    return [leaves[field] for field in linear.outputs]


def _evaluate(*operands: Any, linear: TangentMap) -> list[Any]:
    values = dict(zip(linear.given, operands, strict=False))
    changes = operands[len(linear.given) :]
    worlds = len(changes[0])

    def whole_step(*inputs: Any) -> list[Any]:
        return _stepped(linear, values | dict(zip(linear.inputs, inputs, strict=True)), worlds)

    # The launches that no output needs must go before they are differentiated.
    points = [
        jnp.broadcast_to(nudged(x.name, values[x]), (worlds, *x.shape)) for x in linear.inputs
    ]
    traced: Any = jax.make_jaxpr(whole_step)(*points)
    needed, _ = partial_eval.dce_jaxpr(traced.jaxpr, [True] * len(linear.outputs), instantiate=True)
    step = jaxpr_as_fun(traced.replace(jaxpr=needed))
    if linear.is_transposed:
        return list(jax.vjp(step, *points)[1](list(changes)))
    return list(jax.jvp(step, points, list(changes))[1])


def _abstract_eval(*operands: Any, linear: TangentMap) -> list[Any]:
    worlds = operands[-1].shape[0]
    return [new_aval(operands, (worlds, *field.shape), field.dtype) for field in linear.results]


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, linear: TangentMap) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    worlds = operands[-1].shape[1 if axes[-1] == 0 else 0]

    def merged(operand: Any, axis: int | None, field: Field | None) -> Any:
        if field and field.is_of_model and axis is None and len(operand) == 1:
            return operand
        if field and field.is_shared:
            raise ValueError(f"MJX cannot give each world its own `{field.name}`")
        each = operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
        shape = each.shape[2:]
        return jnp.broadcast_to(each, (size, worlds, *shape)).reshape(size * worlds, *shape)

    # A Jacobian's columns are all for the same worlds, for which the data's capacity was meant.
    if all(axis is None for axis in axes[: len(linear.given)]):
        linear = replace(linear, copies=linear.copies * size)
    results = apply(
        linear, [merged(*x) for x in itertools.zip_longest(operands, axes, linear.given)]
    )
    return [x.reshape(size, worlds, *x.shape[1:]) for x in results], [0] * len(results)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, linear: TangentMap) -> Any:
    count = len(linear.given)
    if not all(isinstance(tangent, ad.Zero) for tangent in tangents[:count]):
        raise NotImplementedError("`treadle.integrations.mjx.step` has no second derivatives")
    changes = map(ad.instantiate_zeros, tangents[count:])
    return apply(linear, primals), apply(linear, [*primals[:count], *changes])


def _transpose(cotangents: Sequence[Any], *operands: Any, linear: TangentMap) -> list[Any]:
    count, is_seeded = len(linear.given), [not isinstance(x, ad.Zero) for x in cotangents]
    is_wanted = list(map(ad.is_undefined_primal, operands[count:]))
    if not any(is_seeded):
        return [None] * len(operands)
    seeded = linear.only_for(is_seeded)
    transposed = replace(seeded, is_transposed=not linear.is_transposed).only_for(is_wanted)
    found = iter(apply(transposed, [*operands[:count], *itertools.compress(cotangents, is_seeded)]))
    return [*[None] * count, *[next(found) if wanted else None for wanted in is_wanted]]


def _without_unused(is_used: Sequence[bool], equation: Any) -> tuple[list[bool], Any]:
    if not any(is_used):
        return [False] * len(equation.invars), None
    return [True] * len(equation.invars), equation.replace(
        outvars=list(itertools.compress(equation.outvars, is_used)),
        params={"linear": equation.params["linear"].only_for(is_used)},
    )


_tangents_p.def_impl(functools.partial(xla.apply_primitive, _tangents_p))
_tangents_p.def_abstract_eval(_abstract_eval)
batching.primitive_batchers[_tangents_p] = _batch
ad.primitive_jvps[_tangents_p] = _jvp
ad.primitive_transposes[_tangents_p] = _transpose
define_pruning(_tangents_p, _without_unused)
mlir.register_lowering(_tangents_p, mlir.lower_fun(_evaluate, multiple_results=True))
