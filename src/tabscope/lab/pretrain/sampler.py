"""Self-supervised tasks: any column is the target, and some of the others are the features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tabscope.core.errors import InputError
from tabscope.lab.pretrain import generators, geometry
from tabscope.lab.pretrain.corpus import CorpusTable
from tabscope.lab.pretrain.generators import log_uniform
from tabscope.lab.pretrain.settings import Growth, SamplerSettings
from tabscope.models.builtin.cells import MAX_CLASSES

MAX_MODE = 0.97  # a target is not used if one value fills more of the context than this

_CLASS_COUNTS = np.arange(2, MAX_CLASSES + 1)
_CLASS_ODDS = np.array([42, 13, 9, 6, 6, 5, 4, 4, 11]) / 100
_ATTEMPTS = 200


@dataclass(frozen=True)
class Task:
    """Context rows followed by query rows."""

    x: np.ndarray  # (rows, features), NaN for gaps
    y: np.ndarray  # class numbers, or values standardised on the context
    categorical: np.ndarray
    classes: int  # 0 for regression
    origin: tuple[str, int, tuple[int, ...]]  # table, target column (-1: synthetic), features


@dataclass(frozen=True)
class Batch:
    """Tasks of one shape. Narrower ones are padded with empty columns."""

    x: np.ndarray
    y: np.ndarray
    categorical: np.ndarray
    classes: np.ndarray
    context: int


def _rung(size: float) -> int:
    """The nearest of 1, 2, 3, 4, 6, 8, 12...: torch compiles a kernel for each shape it meets."""
    power = 2 ** int(np.log2(size))
    return min((power, power * 3 // 2, power * 2), key=lambda rung: abs(rung - size))


def _grown(growth: Growth, done: float) -> float:
    return min(1.0, growth[0] + growth[1] * done)


def _cut(shape: Generator, values: np.ndarray, classes: int) -> np.ndarray:
    shares = shape.dirichlet(np.full(classes, 2.0)).cumsum()[:-1]
    return np.searchsorted(np.quantile(values, 0.03 + 0.94 * shares), values)


class Sampler:
    """Draws each batch from the seed and the step alone, so a resumed run sees the same data."""

    def __init__(self, tables: Sequence[CorpusTable], settings: SamplerSettings, seed: int) -> None:
        self._tables, self._settings, self._seed = tables, settings, seed
        self._features = np.array([table.values.shape[1] - 1 for table in tables])

    def batch(self, step: int, process: int, done: float, tokens: int, per_cell: bool) -> Batch:
        """About ``tokens`` rows, or cells if ``per_cell``. Contexts grow as ``done`` goes to 1."""
        noise = np.random.default_rng([self._seed, 0, step, process])
        settings = self._settings
        low, high = settings.min_context, settings.max_context
        longest = low * (high / low) ** _grown(settings.context_growth, done)
        drawn = max(log_uniform(noise, low, longest) for _ in range(2))
        # A cell network pays for every column, so it starts on narrow tasks as well as short ones.
        width = self._width(noise, _grown(settings.width_growth, done) if per_cell else 1.0)
        per_row = width + 1 if per_cell else 1
        if settings.bounded:
            drawn = min(drawn, max(1.0, tokens / 1.5 / per_row))
        context = min(max(_rung(drawn), low), high)
        rows = context + max(32, context // 2)
        count = max(1, round(tokens / (rows * per_row)))
        tasks = [self.task(noise, context, rows, width) for _ in range(count)]
        x = np.full((count, rows, max(t.x.shape[1] for t in tasks)), np.nan, np.float32)
        categorical = np.zeros((count, x.shape[2]), bool)
        for index, task in enumerate(tasks):
            x[index, :, : task.x.shape[1]] = task.x
            categorical[index, : task.x.shape[1]] = task.categorical
        y = np.stack([task.y for task in tasks]).astype(np.float32)
        return Batch(x, y, categorical, np.array([task.classes for task in tasks]), context)

    def task(self, noise: Generator, context: int, rows: int, width: int) -> Task:
        """One task whose target varies in the context."""
        for _ in range(_ATTEMPTS):
            shape = noise
            if cap := self._settings.max_tasks:
                shape = np.random.default_rng([self._seed, 1, int(noise.integers(cap))])
                width = self._width(shape, 1.0)
            if task := self._attempt(shape, noise, context, rows, width):
                return task
        raise InputError(
            "The tables give no task whose target varies. Add tables, or raise max_tasks."
        )

    def _width(self, rng: Generator, share: float) -> int:
        most = max(1, round(share * self._settings.max_features))
        width = (
            log_uniform(rng, min(4, most), most + 1) if rng.random() < 0.9 else rng.uniform(1, 4)
        )
        return int(min(_rung(width), most, self._features.max()))

    def _rows(
        self, noise: Generator, values: np.ndarray, features: np.ndarray, count: int
    ) -> np.ndarray:
        if noise.random() >= self._settings.neighbour_share:
            return noise.choice(len(values), min(count, len(values)), replace=False)
        # The target takes no part in the distance, as it could not at prediction time.
        points = generators.standardised(np.nan_to_num(values[:, features]))
        distance = np.square(points - points[noise.integers(len(points))]).sum(1)
        return noise.permutation(np.argsort(distance, kind="stable")[:count])

    def _attempt(
        self, shape: Generator, noise: Generator, context: int, rows: int, width: int
    ) -> Task | None:
        settings = self._settings
        nuisance = int(width * shape.uniform(0, 0.9)) * (shape.random() < settings.nuisance_share)
        real = width - nuisance
        # Tables that are too short repeat rows, so they are drawn less often.
        length = np.array([min(1.0, len(table.values) / rows) for table in self._tables])
        odds = (self._features >= real) * (1.0 if settings.max_tasks else length**4)
        table = self._tables[shape.choice(len(odds), p=odds / odds.sum())]
        columns = shape.permutation(table.values.shape[1])
        target, features = int(columns[0]), columns[1 : real + 1]
        picked = _spread(noise, self._rows(noise, table.values, features, rows), context, rows)
        x, categorical = table.values[np.ix_(picked, features)], table.categorical[features]

        classes = int(shape.choice(_CLASS_COUNTS, p=_CLASS_ODDS))
        regression = shape.random() < settings.regression_share
        if settings.geometry_share and width > 1 and shape.random() < settings.geometry_share:
            kind = settings.geometry_kinds[shape.integers(len(settings.geometry_kinds))]
            x, y = geometry.random_figure(shape, noise, kind, rows, width)
            target, categorical, nuisance = -1, np.zeros(x.shape[1], bool), 0
            y = y if regression else _cut(shape, y, classes)
        elif shape.random() < settings.synthetic_share:
            target = -1
            x, categorical, y = _synthetic(
                shape, noise, x, categorical, 0 if regression else classes, settings.environments
            )
        else:
            y = table.values[picked, target]
            known = np.flatnonzero(~np.isnan(y))
            if len(known) < rows // 2:
                return None
            known = _spread(noise, known, context, rows)
            x, y = x[known], y[known]
            regression = regression and not table.categorical[target]
            if table.categorical[target]:
                y = shape.permutation(int(np.nanmax(table.values[:, target])) + 1)[y.astype(int)]
                y = np.unique(y, return_inverse=True)[1] % MAX_CLASSES
            elif not regression and len(np.unique(y)) > MAX_CLASSES:
                y = _cut(shape, y, classes)

        if np.unique(y[:context], return_counts=True)[1].max() > MAX_MODE * context:
            return None
        if regression:
            y, classes = (y - y[:context].mean()) / y[:context].std() * noise.choice([-1, 1]), 0
        else:
            labels, y = np.unique(y, return_inverse=True)
            y, classes = noise.permutation(len(labels))[y], len(labels)
        x, categorical = _disguise(noise, x, categorical, nuisance)
        return Task(x, y, categorical, classes, (table.name, target, tuple(features.tolist())))


def _spread(noise: Generator, picked: np.ndarray, context: int, rows: int) -> np.ndarray:
    """Stretch too few rows to ``rows`` by repeats, none of them on both sides of the split."""
    if len(picked) == rows:
        return picked
    cut = min(context, max(1, len(picked) * 3 // 4))
    query = np.resize(picked[cut:], rows - context)
    return np.concatenate([noise.permutation(np.resize(picked[:cut], context)), query])


def _synthetic(
    shape: Generator,
    noise: Generator,
    x: np.ndarray,
    categorical: np.ndarray,
    classes: int,
    environments: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, their kinds and a made-up target. Most often the features stay real."""
    source = shape.random()
    if source < 0.15 and classes:
        x, y = generators.random_clusters(shape, noise, len(x), x.shape[1], classes)
        return x, np.zeros_like(categorical), y
    if source > 0.75:
        x, categorical = generators.random_columns(shape, noise, *x.shape)
    if environments > 1:
        x = generators.in_environments(shape, noise, x, categorical, environments)
    if classes > 2 and shape.random() < 0.7:
        scores = generators.random_scores(shape, noise, x, categorical, classes)
        return x, categorical, (scores + shape.normal(0, 0.4, classes)).argmax(1)
    score = generators.random_scores(shape, noise, x, categorical, 1)[:, 0]
    if classes:
        return x, categorical, _cut(shape, score, classes)
    if shape.random() < 0.3:
        score = np.exp(shape.uniform(0.2, 0.9) * score.clip(-4, 4))
    return x, categorical, score


def _disguise(
    noise: Generator, x: np.ndarray, categorical: np.ndarray, nuisance: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add nuisance columns and at times gaps, then shuffle the columns and flip their signs."""
    if nuisance:
        copied = noise.integers(x.shape[1], size=nuisance)
        extra, kinds = noise.permuted(x[:, copied], axis=0), categorical[copied]
        if noise.random() < 0.5:
            extra, kinds = noise.standard_normal(extra.shape), np.zeros_like(kinds)
        x, categorical = np.hstack([x, extra]), np.concatenate([categorical, kinds])
    if noise.random() < 0.1:
        x = np.where(
            noise.random(x.shape) < noise.uniform(0, 0.3) * noise.random(x.shape[1]), np.nan, x
        )
    order = noise.permutation(x.shape[1])
    return x[:, order] * noise.choice([-1, 1], x.shape[1]), categorical[order]
