"""Runs a program as a `jax_callable`, and insists that it is traced."""

import re

import jax

import treadle as wp
from host_fuzz.programs import ROWS, SIZE
from host_fuzz.runs import DIFFERENTIATED, RESULTS, Inputs, cotangents_for, define


def _callable(program):
    options = {"in_out_argnames": ["state", "k"], "output_dims": {"out": (ROWS, SIZE)}}
    call = wp.jax_callable(define(program), num_outputs=len(RESULTS), **options)
    return lambda inputs: dict(zip(RESULTS, call(*inputs), strict=True))


def _run(program, function, *arguments):
    with jax.enable_x64(program.has_x64):
        traced = jax.jit(function).trace(*arguments)
        assert not re.search(r"callback\w*\[", str(traced.jaxpr)), "it fell back to the callback"
        return jax.device_get(traced.lower().compile()(*arguments))


def jitted(program, inputs):
    return _run(program, _callable(program), inputs)


def batched(program, batch, axes):
    return _run(program, jax.vmap(_callable(program), (Inputs(*axes),)), batch)


def _loss(program, inputs):
    """A function of the float inputs, and their values."""
    call, cotangents = _callable(program), cotangents_for(program)

    def loss(floats):
        results = call(inputs._replace(**floats))
        return sum((results[name] * seed).sum() for name, seed in cotangents.items())

    return loss, {name: getattr(inputs, name) for name in (*DIFFERENTIATED, "dt")}


def gradients(program, inputs):
    loss, floats = _loss(program, inputs)
    return {f"{name}.grad": x for name, x in _run(program, jax.grad(loss), floats).items()}


def slope(program, inputs, direction):
    loss, floats = _loss(program, inputs)
    return _run(program, lambda x, v: jax.jvp(loss, (x,), (v,))[1], floats, direction)
