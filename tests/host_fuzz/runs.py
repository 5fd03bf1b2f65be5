"""Runs a program directly, as a graph or on a tape. Arguments and results are NumPy's."""

import linecache
from typing import NamedTuple

import numpy as np

import treadle as wp
from host_fuzz.programs import ROWS, SIZE

RESULTS = "state", "k", "out"
DIFFERENTIATED = "x", "p", "state"


class Inputs(NamedTuple):
    x: np.ndarray
    p: np.ndarray
    dt: np.float32
    state: np.ndarray
    k: np.ndarray


def _floats(rng, *shape):
    return rng.uniform(-1.5, 1.5, shape).astype(np.float32)


def inputs_for(program, member):
    rng = np.random.default_rng([program.seed, member])
    x, p, state = _floats(rng, SIZE), _floats(rng, SIZE // 3, 3), _floats(rng, SIZE)
    k = rng.integers(0, 1024, SIZE, np.int32)
    return Inputs(x, p, np.float32(rng.uniform(0.5, 1.2)), state, k)


def cotangents_for(program):
    rng = np.random.default_rng(program.seed)
    return {"state": _floats(rng, SIZE), "out": _floats(rng, ROWS, SIZE)}


def define(program):
    """The program's function. What it takes from outside is made on the current device."""
    source, file, scope = program.source, "<host program>", {"__name__": "host_program"}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    return scope["program"]


class Call:
    """A program with its arguments, on the current device."""

    def __init__(self, program, inputs, requires_grad=False):
        self.program, self._function, self._dt = program, define(program), wp.float32(inputs.dt)
        self.arrays = {
            "x": wp.array(inputs.x, dtype=float, requires_grad=requires_grad),
            "p": wp.array(inputs.p, dtype=wp.vec3, requires_grad=requires_grad),
            "state": wp.array(inputs.state, dtype=float, requires_grad=requires_grad),
            "k": wp.array(inputs.k, dtype=int),
            "out": wp.zeros((ROWS, SIZE), dtype=float, requires_grad=requires_grad),
        }
        seeds = cotangents_for(program) if requires_grad else {}
        self.seeds = {self.arrays[name]: wp.array(seed) for name, seed in seeds.items()}

    def run(self):
        self._function(dt=self._dt, **self.arrays)

    def reset(self, inputs):
        """New elements for the same arrays. `dt` stays, as it does in a graph."""
        for name, array in self.arrays.items():
            array.zero_() if name == "out" else array.assign(getattr(inputs, name))
            if array.requires_grad:
                array.grad.zero_()

    def results(self):
        return {name: array.numpy().copy() for name, array in self.arrays.items()}

    def gradients(self):
        return {f"{n}.grad": self.arrays[n].grad.numpy().copy() for n in DIFFERENTIATED}


def directly(program, inputs):
    call = Call(program, inputs)
    call.run()
    return call.results()


def replayed(program, members):
    call = Call(program, members[0])
    with wp.ScopedCapture() as capture:
        call.run()
    for inputs in members:
        call.reset(inputs)
        wp.capture_launch(capture.graph)
        yield call.results()


def on_a_tape(program, inputs, scribble=None):
    """Results and gradients. `scribble` are other inputs, which are there during `backward`."""
    call = Call(program, inputs, requires_grad=True)
    with wp.Tape() as tape:
        call.run()
    results = call.results()
    if scribble:
        call.reset(scribble)
    tape.backward(grads=call.seeds)
    return (results if scribble else call.results()) | call.gradients()


def on_a_captured_tape(program, members):
    call = Call(program, members[0], requires_grad=True)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            call.run()
        tape.backward(grads=call.seeds)
    for inputs in members:
        call.reset(inputs)
        wp.capture_launch(capture.graph)
        yield call.results() | call.gradients()
