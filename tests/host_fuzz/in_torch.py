"""Runs a program as a `torch_callable`. Arguments and results are NumPy's."""

import torch

import treadle as wp
from host_fuzz.programs import ROWS, SIZE
from host_fuzz.runs import DIFFERENTIATED, RESULTS, Inputs, cotangents_for, define

_FLOATS = *DIFFERENTIATED, "dt"


def _callable(program):
    options = {"in_out_argnames": ["state", "k"], "output_dims": {"out": (ROWS, SIZE)}}
    call = wp.torch_callable(define(program), num_outputs=len(RESULTS), **options)
    return lambda inputs: dict(zip(RESULTS, call(*inputs), strict=True))


def _tensors(inputs):
    return Inputs(*map(torch.tensor, inputs))


def _numbers(tensors, suffix=""):
    return {name + suffix: each.detach().numpy() for name, each in tensors.items()}


def called(program, inputs):
    return _numbers(_callable(program)(_tensors(inputs)))


def batched(program, batch, axes):
    return _numbers(torch.vmap(_callable(program), (Inputs(*axes),))(_tensors(batch)))


def _loss(program, inputs):
    """A function of the float inputs, and their values."""
    call, tensors = _callable(program), _tensors(inputs)
    seeds = {name: torch.tensor(seed) for name, seed in cotangents_for(program).items()}

    def loss(floats):
        results = call(tensors._replace(**floats))
        return sum((results[name] * seed).sum() for name, seed in seeds.items())

    return loss, {name: getattr(tensors, name) for name in _FLOATS}


def gradients_by_autograd(program, inputs):
    loss, floats = _loss(program, inputs)
    leaves = [each.requires_grad_() for each in floats.values()]
    found = torch.autograd.grad(loss(floats), leaves, materialize_grads=True)
    return _numbers(dict(zip(floats, found, strict=True)), ".grad")


def gradients_by_func(program, inputs):
    loss, floats = _loss(program, inputs)
    return _numbers(torch.func.grad(loss)(floats), ".grad")


def slope(program, inputs, direction):
    loss, floats = _loss(program, inputs)
    tangents = {name: torch.tensor(direction[name]) for name in floats}
    return torch.func.jvp(loss, (floats,), (tangents,))[1].item()
