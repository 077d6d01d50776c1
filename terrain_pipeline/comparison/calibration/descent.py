"""Gradient descent on a network whose outputs are a mixture of logistic distributions."""

import numpy as np
from numpy import float32

from terrain_pipeline.generators.landforms.network import COMPONENTS, HIDDEN, LOG_WIDTHS, Singles

_RATE, _ADAM_RATE, _DECAY = 0.02, 0.003, 0.02
_FIRST_MIXTURE = (0, 0, -1, -0.3, 0.3, 0, -1, -1, -0.3)


def mixture_gradient(outputs: Singles, y: Singles, half_step: Singles) -> Singles:
    """The gradient by `outputs` of minus the log of the chance of ``y +- half_step``."""
    odds, means, widths = np.ascontiguousarray(outputs.T).reshape(3, COMPONENTS, -1)
    inverse = np.exp(-np.clip(widths, *LOG_WIDTHS))
    t, d = (y - means) * inverse, half_step * inverse
    # The chance is below_top * above_bottom * inside, which loses no digits in the tails.
    below_top, above_bottom = (1 / (1 + np.exp(np.clip(v - d, -30, 30))) for v in (-t, t))
    inside = -np.expm1(-2 * d)
    prior = np.exp(odds - odds.max(axis=0))
    prior /= prior.sum(axis=0)
    share = prior * below_top * above_bottom * inside + float32(1e-35)
    share /= share.sum(axis=0)
    by_t, by_d = above_bottom - below_top, 2 / inside - below_top - above_bottom
    return np.concatenate([prior - share, share * by_t * inverse, share * (by_t * t + by_d * d)]).T


def _orthogonal(step: Singles) -> Singles:
    """`step` with its singular values brought near 1, by a few Newton-Schulz iterations."""
    step = step / (np.linalg.norm(step) + float32(1e-12))
    for _ in range(4):
        gram = step.T @ step
        step = 3.4445 * step + step @ (2.0315 * gram @ gram - 4.775 * gram)
    return step


class Adam:
    """The steps of Adam, for one array."""

    def __init__(self, like: Singles) -> None:
        self._mean, self._square, self._count = np.zeros_like(like), np.zeros_like(like), 0

    def step(self, gradient: Singles) -> Singles:
        self._count += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        size: Singles = np.sqrt(self._square / (1 - 0.99**self._count)) + float32(1e-8)
        return self._mean / size


class Learner:
    """Three layers. The hidden ones take orthogonal steps, which need far fewer than Adam's."""

    def __init__(self, inputs: int, rng: np.random.Generator) -> None:
        shapes = ((inputs, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, 3 * COMPONENTS))
        self.weights = [rng.standard_normal(shape, float32) / shape[0] ** 0.5 for shape in shapes]
        self.weights[2] *= 0.1
        self.biases = [*np.zeros((2, HIDDEN), float32), np.array(_FIRST_MIXTURE, float32)]
        self._momenta = [np.zeros_like(each) for each in self.weights[:2]]
        self._others = [(each, Adam(each)) for each in (self.weights[2], *self.biases)]

    def step(self, x: Singles, y: Singles, half_step: Singles, pace: float) -> Singles:
        """Learn from a batch, and give the gradient by the first layer's sums."""
        first, second, third = self.weights
        a = np.maximum(x @ first + self.biases[0], 0)
        b = np.maximum(a @ second + self.biases[1], 0)
        by_output = np.clip(mixture_gradient(b @ third + self.biases[2], y, half_step), -20, 20)
        by_b = (by_output @ third.T) * (b > 0)
        by_a: Singles = (by_b @ second.T) * (a > 0)

        for weights, momentum, gradient in zip(
            (first, second), self._momenta, (x.T @ by_a, a.T @ by_b), strict=True
        ):
            momentum += 0.1 * (gradient - momentum)
            ahead = _orthogonal(0.9 * momentum + 0.1 * gradient)
            weights -= pace * _RATE * (ahead + _DECAY * weights)
        ones = np.ones(len(x), float32)
        gradients = (b.T @ by_output, ones @ by_a, ones @ by_b, ones @ by_output)
        for (values, adam), gradient in zip(self._others, gradients, strict=True):
            values -= pace * _ADAM_RATE * adam.step(gradient)
        return by_a
