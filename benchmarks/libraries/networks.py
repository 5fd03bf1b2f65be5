"""Training steps of networks from `warp-nn`, on this process's engine."""

from typing import Any

import numpy as np

from benchmarks.language import ENGINE, wp

if ENGINE.package == "treadle":
    wp.as_warp()

from warp_nn import nn, optimizers

OUTPUTS = 10


def perceptron() -> tuple[list[Any], tuple[int, ...]]:
    hidden = [nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.Tanh()]
    return [*hidden, nn.Linear(256, OUTPUTS)], (64,)


def convolutional() -> tuple[list[Any], tuple[int, ...]]:
    features = [nn.Conv2D(3, 8, 3), nn.Conv2D(8, 8, 3, stride=2), nn.Flatten(), nn.ReLU()]
    return [*features, nn.Linear(8 * 6 * 6, OUTPUTS)], (3, 16, 16)


NETWORKS = {"perceptron": perceptron, "convolutional": convolutional}


@wp.kernel
def squared_error(got: wp.array2d[float], wanted: wp.array2d[float], loss: wp.array[float]):
    i, j = wp.tid()
    miss = got[i, j] - wanted[i, j]
    wp.atomic_add(loss, 0, miss * miss / float(got.shape[0]))


class Training:
    def __init__(self, name: str, batch: int) -> None:
        layers, shape = NETWORKS[name]()
        self.network, rng = nn.Sequential(*layers), np.random.default_rng(0)
        self.parameters = self.network.parameters()
        for each in self.parameters:
            each.assign(rng.uniform(-0.1, 0.1, each.shape).astype(np.float32))
        self.optimiser = optimizers.Adam(self.parameters)
        self.inputs = wp.array(rng.normal(size=(batch, *shape)), dtype=float)
        self.targets = wp.array(rng.normal(size=(batch, OUTPUTS)), dtype=float)
        self.loss = wp.zeros(1, requires_grad=True)
        self.gradient = wp.empty_like(self.parameters[0], requires_grad=False)

    def step(self) -> None:
        self.loss.zero_()
        with wp.Tape() as tape:
            got = self.network(self.inputs)
            wp.launch(squared_error, got.shape, [got, self.targets, self.loss])
        tape.backward(self.loss)
        self.optimiser.step()
        wp.copy(self.gradient, self.parameters[0].grad)
        tape.zero()

    def answer(self) -> np.ndarray:
        """The first layer's latest gradient, which has passed through all the others."""
        return self.gradient.numpy()


make = Training
