"""The cell encoding: each number becomes a few channels, by statistics of the context alone.

It takes NumPy's arrays for onnxruntime, and torch's tensors for training and for a GPU.

Shapes: B tasks, N context rows, R any rows, F columns, K channels.
"""

import math
from typing import NamedTuple

from array_api_compat import array_namespace

from tabscope.models.builtin import arrays
from tabscope.models.builtin.arrays import Array, gather, search_sorted, transposed

WAVES = 6
SHAPES = WAVES + 2  # the rank, the waves and the gap mark, orthonormal within a column
CHANNELS = SHAPES + 3  # and the value, the decorrelated value and the decorrelated rank
FACTS = CHANNELS + 6
MAX_COLUMNS = 128
MAX_CLASSES = 10
LABEL_CHANNELS = MAX_CLASSES + 2

_RIDGE = 0.05  # keeps a rare level from being blown up to unit variance
_WHITE_RIDGE = 0.01
_ROUNDING = 2e-6  # of a relevance; a few times what float32 was seen to make of equal ones
_SOFT_CLIP, _CLIP = 5.0, 4.0


def _float32(x: Array) -> Array:
    """NumPy's arithmetic would take whole numbers to float64."""
    xp = array_namespace(x)
    return xp.astype(x, xp.float32, copy=False)


def _mix(matrices: Array, x: Array) -> Array:
    """``matrices @ x``, but not by NumPy's BLAS, which rounds a row of cells by where it lies."""
    return array_namespace(x).einsum("...ij,...jr->...ir", matrices, x)


def _moments(x: Array, axis: int) -> tuple[Array, Array]:
    """The mean and the standard deviation along an axis, without the gaps. Of no cell, they are 0."""
    xp = array_namespace(x)
    present = ~xp.isnan(x)
    count = _float32(present.sum(axis, keepdims=True)).clip(min=1)
    mean = xp.where(present, x, 0.0).sum(axis, keepdims=True) / count
    variance = (xp.where(present, x - mean, 0.0) ** 2).sum(axis, keepdims=True) / count
    return mean, xp.sqrt(variance)


def label_channels(y: Array, classes: Array) -> Array:
    """(B, N, LABEL_CHANNELS) of y (B, N): a one-hot class, or a standardised value and its rank."""
    xp = array_namespace(y)
    regression = (classes == 0)[:, None, None]
    one_hot = y[..., None] == xp.arange(MAX_CLASSES, device=y.device)
    ordered = arrays.ascending(y)
    rank = _float32(search_sorted(ordered, y) + search_sorted(ordered, y, "right"))
    value = xp.stack([y.clip(-8, 8) / 2, (rank / y.shape[1] - 1) / 2], axis=-1)
    return xp.concat([_float32(one_hot & ~regression), value * regression], axis=-1)


class _Marginals:
    """The distribution of each column of a context x (B, F, N)."""

    def __init__(self, x: Array) -> None:
        xp = array_namespace(x)
        gap = xp.isnan(x)
        self.count = (~gap).sum(-1, keepdims=True).clip(min=1)
        self.ordered = ordered = arrays.ascending(xp.where(gap, math.inf, x))
        rises = ordered > xp.concat([ordered[..., :1], ordered[..., :-1]], axis=-1)
        # For each of the ordered cells, the distinct values below it, and the cells up to it.
        self.level = xp.astype(rises.cumsum(-1), xp.int32)
        self.through = xp.astype(search_sorted(ordered, ordered, "right"), xp.int32)
        self.levels = _float32(gather(self.level, self.count - 1) + 1)
        # Moments without the outer percent, so that one wild cell does not flatten its column.
        low = gather(ordered, self.count // 100)
        high = gather(ordered, self.count - 1 - self.count // 100)
        self.mean, self.spread = _moments(xp.where(low < high, x.clip(low, high), x), axis=-1)

    def expand(self, x: Array) -> tuple[Array, Array]:
        """Raw shapes (B, F, SHAPES, R) and clipped standard scores (B, F, R) of x (B, F, R)."""
        xp = array_namespace(x)
        gap = xp.isnan(x)
        known = _float32(~gap & (self.levels > 1))
        x = xp.where(gap, 0.0, x)
        below = search_sorted(self.ordered, x)
        at = xp.minimum(below, self.count - 1)
        through = xp.where(gather(self.ordered, at) == x, gather(self.through, at), below)
        rank = (_float32(below + through) / _float32(self.count) - 1) * math.sqrt(3)
        # Waves run over distinct values: for a column of few levels they span its one-hot code.
        level = gather(self.level, at) + gather(self.level, (through - 1).clip(min=0))
        phase = _float32(level + 1) * (math.pi / 2) / self.levels
        orders = xp.arange(2, WAVES + 2, dtype=xp.float32, device=x.device)[:, None]
        waves = xp.cos(phase[:, :, None] * orders) * (math.sqrt(2) * known[:, :, None])
        parts = [(rank * known)[:, :, None], waves, 2 * _float32(gap)[:, :, None]]
        score = ((x - self.mean) / self.spread.clip(min=1e-12) * known).clip(-1e6, 1e6)
        return xp.concat(parts, axis=2), score / xp.sqrt(1 + (score / _SOFT_CLIP) ** 2)


def _decorrelate(x: Array) -> Array:
    """The symmetric whitening matrix (B, F, F) of x (B, F, N), shrunk more when rows are few."""
    xp, rows = array_namespace(x), x.shape[2]
    covariance = xp.astype(x @ x.mT / rows, xp.float64)
    used = xp.astype((x != 0).any(-1).sum(-1), xp.float64)[:, None, None]
    ridge = (_WHITE_RIDGE + 0.5 * used / rows) * arrays.identity_like(covariance)
    return _float32(arrays.inverse_root(covariance + ridge))


def _relevance(shapes: Array, target: Array) -> Array:
    """Variance of the target (B, N, C) that each column explains alone, beyond chance: (B, F)."""
    xp, rows = array_namespace(target), target.shape[1]
    target = target - target.mean(1, keepdims=True)
    # Not by NumPy's BLAS, whose rounding would part columns that rank the rows alike.
    moments = xp.einsum("bfkn,bcn->bfkc", shapes, transposed(target)) / rows
    explained = (moments**2).sum(-1)
    chance = (shapes**2).mean(-1) * (target**2).mean(1).sum(-1)[:, None, None] / rows
    beyond = explained - chance
    return beyond[..., 0] + beyond[..., 1:].sum(-1) / 2  # the rank counts double


def best_first(relevance: Array, rows: int) -> Array:
    """The order of columns by their relevance (B, F), measured on so many rows.

    Those that differ only by rounding, as a mark and its opposite do, keep the table's order.
    Otherwise the order of the rows, or the processor, would decide.
    """
    xp = array_namespace(relevance)
    order = xp.argsort(-relevance, stable=True)
    ranked = gather(relevance, order).clip(min=-1e9)
    drop = xp.concat([ranked[:, :1], ranked[:, :-1]], axis=1) - ranked
    place = (drop > _ROUNDING * (abs(ranked) + 1 / rows)).cumsum(-1)
    return gather(order, xp.argsort(place * order.shape[1] + order))


class Columns(NamedTuple):
    """What the network is told of the context's columns."""

    facts: Array  # (B, F, FACTS)
    energy: Array  # (B, F, K), each channel's mean square
    redundancy: Array  # (B, F), about how many columns say the same
    active: Array  # (B, F), 1 for a column that varies and 0 for one that does not


class CellEncoder:
    """Fitted on the context, then applied to any rows.

    Columns are put in order of their association with the target, so the network does not
    depend on the order in which they came. Only the first ``MAX_COLUMNS`` are kept.
    """

    def fit(self, x: Array, categorical: Array, target: Array) -> Array:
        """Fit on x (B, N, F) with NaN for gaps, categorical (B, F) and target (B, N, C).

        Gives what ``encode`` would make of x.
        """
        xp, (tasks, rows, _) = array_namespace(x), x.shape
        by_column = transposed(x)
        self._marginals = _Marginals(by_column)
        shapes, score = self._marginals.expand(by_column)
        self._centre = shapes.mean(-1, keepdims=True)
        shapes -= self._centre
        covariance = shapes @ shapes.mT / rows
        ridge = _RIDGE * arrays.identity_like(covariance)
        self._orthonormal = arrays.inverse_cholesky(covariance + ridge)
        shapes = _mix(self._orthonormal, shapes)

        varies = (shapes != 0).any((2, 3))
        self.relevance = xp.where(varies, _relevance(shapes, target), -math.inf)
        self.order = best_first(self.relevance, rows)[:, :MAX_COLUMNS]
        self._task = xp.arange(tasks, device=x.device)[:, None]
        shapes, score = self._keep(shapes), self._keep(score)
        ranks = shapes[:, :, 0]
        self._white_score, self._white_rank = _decorrelate(score), _decorrelate(ranks)
        self._active = active = _float32(self._keep(varies))
        channels = self._assemble(shapes, score)

        energy = (channels**2).mean(-1)
        redundancy = ((ranks @ ranks.mT / rows) ** 2).sum(-1).clip(min=1)
        places = xp.arange(self.order.shape[1], dtype=xp.float32, device=x.device)
        facts = xp.broadcast_arrays(
            _float32(self._keep(categorical)),
            xp.log(self._keep(self._marginals.levels[..., 0])) / 3 - 1,
            xp.log(redundancy),
            xp.log1p(places) / 2 - 1,
            xp.log1p(active.sum(-1, keepdims=True)) - 2.5,
            xp.full_like(active, math.log(rows / 256)),
        )
        facts = xp.concat([xp.sqrt(energy), xp.stack(facts, axis=-1)], axis=-1)
        self.columns = Columns(facts, energy, redundancy, active)
        return _by_row(channels)

    def encode(self, x: Array) -> Array:
        """Channels (B, R, F * K) of rows x (B, R, F)."""
        shapes, score = self._marginals.expand(transposed(x))
        shapes = _mix(self._orthonormal, shapes - self._centre)
        return _by_row(self._assemble(self._keep(shapes), self._keep(score)))

    def _keep(self, by_column: Array) -> Array:
        return by_column[self._task, self.order]

    def _assemble(self, shapes: Array, score: Array) -> Array:
        """All the channels (B, F, K, R)."""
        extra = [score, _mix(self._white_score, score), _mix(self._white_rank, shapes[:, :, 0])]
        parts = [shapes, *(channel[:, :, None] for channel in extra)]
        channels = array_namespace(score).concat(parts, axis=2)
        channels *= self._active[..., None, None]
        return channels


def _by_row(channels: Array) -> Array:
    """(B, R, F * K) from (B, F, K, R)."""
    return transposed(channels.reshape(len(channels), -1, channels.shape[-1]))


class PlainEncoder:
    """Each cell is its standard score, and columns keep their order."""

    def fit(self, x: Array, categorical: Array, target: Array) -> Array:
        """As ``CellEncoder.fit``, but it looks at x alone."""
        xp = array_namespace(x)
        self._mean, spread = _moments(x, axis=1)
        varies = _float32(spread > 1e-6)
        length = xp.sqrt(varies.sum(-1, keepdims=True).clip(min=1))
        self._scale = varies / (spread.clip(min=1e-6) * length)
        self._limit = _CLIP * spread
        return self.encode(x)

    def encode(self, x: Array) -> Array:
        """Scores (B, R, F) of rows x (B, R, F), scaled so that a row's length is about 1."""
        xp = array_namespace(x)
        scores = (x - self._mean).clip(-self._limit, self._limit) * self._scale
        return xp.where(xp.isnan(x), 0.0, scores)


Encoder = CellEncoder | PlainEncoder
