"""Struct types that several test files share."""

import treadle as wp


@wp.struct
class Material:
    density: wp.float16
    kind: wp.uint8


@wp.struct
class Particle:
    """A point with mass."""

    alive: bool
    position: wp.vec3
    material: Material
    charge: wp.float64
    frame: wp.mat22

    def height(self):
        return self.position.z


@wp.struct
class Samples:
    scale: float
    values: wp.array[float]


@wp.struct
class Model:
    steps: int
    samples: Samples
    shift: wp.vec2
    out: wp.array[wp.vec2]


@wp.struct
class Empty:
    pass


@wp.kernel
def evaluate(model: Model):
    i = wp.tid()
    samples = model.samples
    model.out[i] = model.shift * float(model.steps) + wp.vec2(samples.scale * samples.values[i])


def particle(k):
    return Particle(k % 2 == 0, (k, k + 1, k + 2), Material(k / 4, k), 0.1 * k, [[k, 1], [2, 3]])
