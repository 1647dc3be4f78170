"""A small neural network that predicts three quantiles of a response."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foredose.core.arrays import Floats, Ints, kernel

QUANTILES: Floats = np.array([0.15, 0.5, 0.85], dtype=np.float32)
_HIDDEN = (192, 96, 48)
_BATCH = 512
_LEARNING_RATE, _WARM_UP_STEPS = 8e-3, 100
# The pinball loss is rounded within this distance of zero, in units of the response.
_ROUNDING = np.float32(0.04)


@dataclass(frozen=True, eq=False)
class Network:
    weights: list[Floats]
    biases: list[Floats]

    def activations(self, features: Floats) -> list[Floats]:
        layers = [features]
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True), start=1):
            layer = layers[-1] @ weights
            layer += biases
            layers.append(np.maximum(layer, 0, out=layer) if depth < len(self.weights) else layer)
        return layers

    def predict(self, features: Floats) -> Floats:
        """A column for each of `QUANTILES`."""
        return self.activations(features)[-1]


def fit_network(
    features: Floats, response: Floats, rows: Ints, *, noise: Floats, decay: float, steps: int, seed: int
) -> Network:
    """Adam with weight decay, on the given rows. Both inputs are float32 with a spread near one.

    Each feature is jittered with its `noise`, which keeps the network from knowing a training case by that feature.
    """
    random = np.random.default_rng(seed)
    sizes = (features.shape[1], *_HIDDEN, len(QUANTILES))
    weights = [(random.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32) for shape in pairwise(sizes)]
    weights[-1] *= 0.1
    network = Network(list(weights), [np.zeros(size, np.float32) for size in sizes[1:]])
    parameters = [array.reshape(-1) for array in (*network.weights, *network.biases)]
    moments = [np.zeros((2, array.size), np.float32) for array in parameters]
    jitter = random.standard_normal((32 * _BATCH, sizes[0]), np.float32) * noise.astype(np.float32)
    ones = np.ones(_BATCH, np.float32)
    for step in range(1, steps + 1):
        batch, start = rows[random.integers(len(rows), size=_BATCH)], random.integers(31 * _BATCH)
        inputs = features.take(batch, axis=0)
        inputs += jitter[start : start + _BATCH]
        *layers, output = network.activations(inputs)
        slope = (((output - response[batch, None]) / _ROUNDING).clip(-1, 1) + 1 - 2 * QUANTILES) / _BATCH
        rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, 1 - (step - 1) / steps)
        for depth in reversed(range(len(layers))):
            by_weight, by_bias = layers[depth].T @ slope, ones @ slope
            if depth:
                slope = slope @ network.weights[depth].T
                slope *= layers[depth] > 0
            _adam(parameters[depth], by_weight.reshape(-1), moments[depth], rate, decay)
            _adam(parameters[len(layers) + depth], by_bias, moments[len(layers) + depth], rate, 0.0)
    return network


@kernel
def _adam(values: Floats, gradient: Floats, moments: Floats, rate: float, decay: float) -> None:
    step, keep = np.float32(rate), np.float32(1 - rate * decay)
    for i in range(len(values)):
        # The tiny terms keep a dead unit's moments from becoming subnormal, which is very slow.
        moments[0, i] += np.float32(0.1) * (gradient[i] + np.float32(1e-12) - moments[0, i])
        moments[1, i] += np.float32(0.01) * (gradient[i] * gradient[i] + np.float32(1e-20) - moments[1, i])
        values[i] = keep * values[i] - step * moments[0, i] / (np.sqrt(moments[1, i]) + np.float32(1e-8))
