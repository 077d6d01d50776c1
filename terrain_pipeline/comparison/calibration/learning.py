"""Fit a texture's networks by maximum likelihood.

A point's height is a linear prediction plus a mixture of logistic distributions. Where heights are
rounded, the likelihood is that of the whole step in which the height falls.

Each place has a style, a few numbers that are learnt with the weights and then thrown away. They
are kept standard and unrelated to the broad relief, so new terrain can draw its own as noise.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from terrain_pipeline.comparison.calibration.descent import Adam, Learner
from terrain_pipeline.generators.landforms.network import COMPONENTS, STYLE_LIMIT, STYLES, Singles
from terrain_pipeline.generators.landforms.points import INPUTS, PLACE, RISE, SCALE
from terrain_pipeline.generators.landforms.texture import Network

_STEPS = 3200
_BATCH = 1024
_MOST_EPOCHS = 12
_WARM_UP = 30
_STYLE_RATE = 0.06


class _Lesson:
    """The rows of `observe` for one kind of step in each octave, made easy to learn from."""

    def __init__(self, octaves: Sequence[Singles], precision: float) -> None:
        self.linear = np.array([_linear(rows) for rows in octaves])
        pairs = zip(octaves, self.linear, strict=True)
        predicted = np.concatenate([rows[:, :INPUTS] @ w[:-1] + w[-1] for rows, w in pairs])
        rise, scale, place = (
            np.concatenate([rows[:, column] for rows in octaves]) for column in (RISE, SCALE, PLACE)
        )
        octave = np.repeat(np.arange(len(octaves)), [len(rows) for rows in octaves])
        y = rise / scale - predicted
        self.place, self.unit = place.astype(np.intp), max(y.std(), float32(1e-3))
        self.y = y / self.unit
        self.half_step = np.maximum(precision / 2 / scale / self.unit, float32(1e-3))
        x = np.zeros((len(y), INPUTS + len(octaves)), float32)
        np.concatenate([rows[:, :INPUTS] for rows in octaves], out=x[:, :INPUTS])
        x[np.arange(len(y)), INPUTS + octave] = 1
        self.mean, self.whitening = _whitening(x[:: max(1, len(x) // 100_000)])
        x -= self.mean
        # With room for the style, which changes as it is learnt.
        self.x = x @ np.pad(self.whitening, ((0, 0), (0, STYLES)))

    def network(self, learner: Learner) -> Network:
        """What `learner` has learnt, in the units of `draw`."""
        (first, second, third), biases = learner.weights, learner.biases
        plain = self.whitening @ first[:-STYLES]
        by_octave = plain[INPUTS:] + biases[0] - self.mean @ plain
        third = np.vstack([third, biases[2]])
        third[:, COMPONENTS : 2 * COMPONENTS] *= self.unit
        third[-1, 2 * COMPONENTS :] += np.log(self.unit)
        first = np.vstack([plain[:INPUTS], first[-STYLES:]])
        return Network(first, by_octave, np.vstack([second, biases[1]]), third, self.linear)


class _Styles:
    """Each place's style, with unit variance and no part that its broad relief explains."""

    def __init__(self, lessons: Sequence[_Lesson], coarsest: Singles) -> None:
        places = np.concatenate([lesson.place for lesson in lessons])
        self._share = (np.bincount(places) / len(places)).astype(float32)[:, None]
        count, at = len(self._share), coarsest[:, PLACE].astype(np.intp)
        logs = np.log(coarsest[:, SCALE])
        relief = np.bincount(at, logs - logs.mean(), count) / (np.bincount(at, None, count) + 1)
        self._known = np.vander(relief, 3).astype(float32)
        root = np.sqrt(self._share)
        self._explain = np.linalg.pinv(root * self._known) * root.T
        self.values = np.random.default_rng(0).standard_normal((count, STYLES), float32)
        self._adam = Adam(self.values)

    def step(self, places: NDArray[np.intp], gradients: Singles, pace: float) -> None:
        sums = [np.bincount(places, each, len(self.values)) for each in gradients.T]
        values = self.values - pace * _STYLE_RATE * self._adam.step(np.array(sums, float32).T)
        values -= self._known @ (self._explain @ values)
        spreads, axes = np.linalg.eigh(values.T @ (self._share * values))
        values = values @ ((axes / np.sqrt(spreads + float32(1e-3))) @ axes.T)
        self.values = np.clip(values, -STYLE_LIMIT, STYLE_LIMIT)


def learn(
    kinds: Sequence[Sequence[Singles]], precision: float, advance: Callable[[float], None]
) -> list[Network]:
    """A network for each kind of step, from its rows of `observe` in each octave.

    `advance` is told each share of the work that is done.
    """
    rng = np.random.default_rng(0)
    lessons = [_Lesson(octaves, precision) for octaves in kinds]
    learners = [Learner(lesson.x.shape[1], rng) for lesson in lessons]
    styles = _Styles(lessons, kinds[0][-1])
    steps = min(_STEPS, _WARM_UP + _MOST_EPOCHS * len(lessons[0].y) // _BATCH)
    for step in range(steps):
        pace = min(1, (step + 1) / _WARM_UP) * (1 - step / steps)
        places, gradients = [], []
        for lesson, learner in zip(lessons, learners, strict=True):
            some = rng.integers(0, len(lesson.y), _BATCH)
            x, place = lesson.x.take(some, axis=0), lesson.place[some]
            x[:, -STYLES:] = styles.values[place]
            by_sums = learner.step(x, lesson.y[some], lesson.half_step[some], pace)
            places.append(place)
            gradients.append(by_sums @ learner.weights[0][-STYLES:].T)
        styles.step(np.concatenate(places), np.concatenate(gradients), pace)
        advance(1 / steps)
    return [lesson.network(learner) for lesson, learner in zip(lessons, learners, strict=True)]


def _linear(rows: Singles) -> Singles:
    """Least squares, as the 16 bits in which it is stored, so that the network learns the rest."""
    x = np.hstack([rows[:, :INPUTS], np.ones((len(rows), 1))])
    ridge = np.eye(INPUTS + 1) * (1e-4 * len(x) + 3)
    weights = np.linalg.solve(x.T @ x + ridge, x.T @ (rows[:, RISE] / rows[:, SCALE]))
    return weights.astype(np.float16).astype(float32)


def _whitening(x: Singles) -> tuple[Singles, Singles]:
    covariance = np.cov(x.T)
    spread = np.sqrt(np.diag(covariance)) + 0.01
    values, vectors = np.linalg.eigh(covariance / spread / spread[:, None])
    matrix = (vectors / np.sqrt(values + 0.01)) @ vectors.T / spread[:, None]
    return x.mean(axis=0, dtype=np.float64).astype(float32), matrix.astype(float32)
