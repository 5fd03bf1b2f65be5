"""The values in a struct's body are the defaults of its fields, in Python and in kernels."""

import dataclasses
from typing import Any

import pytest

import treadle as wp


@wp.struct
class Body:
    mass: float = 2.5
    fine: wp.float64 = 0.3
    count: int
    up: wp.vec3 = (0, 1, 0)
    is_free: bool = True
    trail: wp.array[float] = None


@wp.struct
class Pair:
    plain: Body
    heavy: Body = Body(mass=9.0)


def summary(body):
    return body.mass, body.fine, body.count, list(body.up), body.is_free, body.trail


DEFAULT = 2.5, 0.3, 0, [0, 1, 0], True, None


def test_in_python():
    assert summary(Body()) == DEFAULT
    assert summary(Body(1.0, count=3)) == (1.0, 0.3, 3, *DEFAULT[3:])
    assert (summary(Pair().plain), Pair().heavy.mass) == (DEFAULT, 9.0)


def test_instances_do_not_share_a_default():
    Body().up[1] = Pair().heavy.up[1] = 7.0
    assert Body().up[1] == Pair().heavy.up[1] == 1.0


def test_none_brings_the_default_back():
    body = Body(mass=1.0)
    body.mass = None
    assert body.mass == 2.5


def test_in_kernels():
    @wp.kernel
    def make(bodies: wp.array[Body]):
        bodies[0] = Body()
        bodies[1] = Body(count=3)
        bodies[2] = Pair().plain
        bodies[3] = Pair().heavy

    bodies = wp.zeros(4, Body)
    wp.launch(make, 1, [bodies])
    expected = [DEFAULT, (2.5, 0.3, 3, *DEFAULT[3:]), DEFAULT, (9.0, *DEFAULT[1:])]
    assert [summary(body) for body in bodies.list()] == expected


def test_in_arrays():
    assert summary(wp.full(2, Body()).list()[1]) == DEFAULT
    assert summary(wp.array([Pair()]).list()[0].plain) == DEFAULT
    assert wp.zeros(1, Body).list()[0].mass == 0


def test_subclasses_inherit_and_override():
    @wp.struct
    class Planet(Body):
        mass = 100.0
        radius: float = 3.0

    assert (summary(Planet()), Planet().radius) == ((100.0, *DEFAULT[1:]), 3.0)


def test_dataclasses():
    @wp.struct
    @dataclasses.dataclass
    class Spring:
        rest: float
        stiffness: float = dataclasses.field(default=4.0)
        axis: wp.vec2 = dataclasses.field(default_factory=lambda: wp.vec2(1.0, 0.0))

    @wp.func
    def made():
        return Spring()

    for spring in Spring(), made():
        assert (spring.rest, spring.stiffness, list(spring.axis)) == (0, 4, [1, 0])


def test_a_kernel_cannot_reach_an_array_that_is_a_default():
    table = wp.ones(3)

    @wp.struct
    class Lookup:
        values: wp.array[float] = table

    @wp.kernel
    def read(out: wp.array[float]):
        out[0] = Lookup().values[0]

    assert Lookup().values is table
    with pytest.raises(wp.CompileError, match=r"the default of `Lookup\.values`"):
        wp.launch(read, 1, [wp.zeros(1)])


def test_gradients_have_no_defaults():
    assert wp.Tape().get_adjoint(Pair()).heavy.mass == 0


def test_a_default_that_does_not_fit():
    with pytest.raises(TypeError, match=r"the default of `Wrong\.count`"):

        @wp.struct
        class Wrong:
            count: int = 1.5


@pytest.mark.parametrize("name", ["__init__", "__post_init__"])
def test_an_initialiser_is_refused(name):
    def initialise(self):
        self.mass = 2.5

    with pytest.raises(TypeError, match=f"`{name}` at .* would never run"):
        wp.struct(type("Wrong", (), {"__annotations__": {"mass": float}, name: initialise}))


def test_an_overload_cannot_retype_a_concrete_parameter():
    @wp.kernel
    def scale(x: wp.array[Any], factor: float):
        x[wp.tid()] *= x.dtype(factor)

    with pytest.raises(TypeError, match="`factor`: it is declared as float32"):
        wp.overload(scale, [wp.array[wp.float64], wp.float64])
