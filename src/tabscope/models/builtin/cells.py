"""The cell encoding: each number becomes a few channels, by statistics of the context alone.

Shapes: B tasks, N context rows, R any rows, F columns, K channels.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tabscope.models.builtin import kernels

WAVES = 6
SHAPES = WAVES + 2  # the rank, the waves and the gap mark, orthonormal within a column
CHANNELS = SHAPES + 3  # and the value, the decorrelated value and the decorrelated rank
FACTS = CHANNELS + 6
MAX_COLUMNS = 128

_RIDGE = 0.05  # keeps a rare level from being blown up to unit variance
_WHITE_RIDGE = 0.01
_SOFT_CLIP, _CLIP = 5.0, 4.0


@dataclass(frozen=True)
class _Marginals:
    """The distribution of each column in the context."""

    ordered: Tensor  # (B, F, N) ascending, gaps last
    level: Tensor  # (B, F, N) how many distinct values lie below each
    through: Tensor  # (B, F, N) how many cells are at most each
    levels: Tensor  # (B, F, 1)
    count: Tensor  # (B, F, 1) cells that are not gaps
    mean: Tensor
    spread: Tensor

    @classmethod
    def of(cls, x: Tensor) -> tuple["_Marginals", Tensor]:
        """Those of x (B, F, N), and how many cells of its column lie below each cell."""
        present = ~x.isnan()
        ordered, order = x.nan_to_num(math.inf).contiguous().sort(-1)
        level = (ordered.diff(prepend=ordered[..., :1]) > 0).cumsum(-1)
        tied = torch.zeros_like(level).scatter_add_(-1, level, torch.ones_like(level))
        through = tied.cumsum(-1).gather(-1, level)
        below = torch.empty_like(order).scatter_(-1, order, through - tied.gather(-1, level))
        count = present.sum(-1, keepdim=True).clamp(min=1)
        # Moments without the outer percent, so that one wild cell does not flatten its column.
        low, high = (ordered.gather(-1, i) for i in (count // 100, count - 1 - count // 100))
        tame = torch.where(low < high, x.clamp(low, high), x)
        mean = tame.nanmean(-1, keepdim=True).nan_to_num()
        spread = (tame - mean).square().nanmean(-1, keepdim=True).sqrt().nan_to_num()
        levels = level.gather(-1, count - 1) + 1
        return cls(ordered, level, through, levels, count, mean, spread), below

    def expand(self, x: Tensor, below: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Raw shapes (B, F, SHAPES, R) and clipped standard scores (B, F, R) of x (B, F, R)."""
        gap = x.isnan()
        known = ~gap & (self.levels > 1)
        x = x.nan_to_num().contiguous()
        below = torch.searchsorted(self.ordered, x) if below is None else below
        at = below.minimum(self.count - 1)
        through = torch.where(self.ordered.gather(-1, at) == x, self.through.gather(-1, at), below)
        rank = ((below + through) / self.count - 1) * math.sqrt(3)
        # Waves run over distinct values: for a column of few levels they span its one-hot code.
        level = self.level.gather(-1, at) + self.level.gather(-1, (through - 1).clamp(min=0))
        phase = (level + 1) * (math.pi / 2) / self.levels
        orders = torch.arange(2, WAVES + 2, device=x.device)[:, None]
        waves = (phase[:, :, None] * orders).cos_() * (math.sqrt(2) * known[:, :, None])
        shapes = torch.cat([(rank * known)[:, :, None], waves, 2.0 * gap[:, :, None]], dim=2)
        score = ((x - self.mean) / self.spread.clamp(min=1e-12) * known).clamp(-1e6, 1e6)
        return shapes, score * (1 + (score / _SOFT_CLIP).square()).rsqrt()


def _decorrelate(x: Tensor) -> Tensor:
    """The symmetric whitening matrix (B, F, F) of x (B, F, N), shrunk more when rows are few."""
    rows = x.shape[2]
    used = (x != 0).any(-1).sum(-1, keepdim=True)
    covariance, shrinkage = (x @ x.mT / rows).double(), 0.5 * used / rows
    if kernels.on_gpu(x):  # there, eigh is slow on a batch, and waits for its result
        ridge = (_WHITE_RIDGE + shrinkage).expand(x.shape[:2]).diag_embed()
        return kernels.inverse_root(covariance + ridge).float()
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * (values + _WHITE_RIDGE + shrinkage).rsqrt()[:, None] @ vectors.mT).float()


def _relevance(shapes: Tensor, target: Tensor) -> Tensor:
    """Variance of the target (B, N, C) that each column explains alone, beyond chance: (B, F)."""
    rows = target.shape[1]
    target = target - target.mean(1, keepdim=True)
    explained = (shapes.flatten(1, 2) @ target / rows).square().sum(-1).view(shapes.shape[:3])
    chance = shapes.square().mean(-1) * target.square().mean(1).sum(-1)[:, None, None] / rows
    weight = torch.cat([shapes.new_ones(1), shapes.new_full((SHAPES - 1,), 0.5)])
    return (explained - chance) @ weight


class CellEncoder:
    """Fitted on the context, then applied to any rows.

    Columns are put in order of their association with the target, so the network does not
    depend on the order in which they came. Only the first ``MAX_COLUMNS`` are kept.
    """

    def __init__(self, x: Tensor, categorical: Tensor, target: Tensor) -> None:
        """Fit on x (B, N, F) with NaN for gaps, categorical (B, F) and target (B, N, C)."""
        rows = x.shape[1]
        self._marginals, below = _Marginals.of(x.mT)
        shapes, score = self._marginals.expand(x.mT, below)
        self._centre = shapes.mean(-1, keepdim=True)
        shapes = shapes - self._centre
        identity = torch.eye(SHAPES, device=x.device)
        # The ridge makes it definite, and a check of that would wait for a GPU.
        factor = torch.linalg.cholesky_ex(shapes @ shapes.mT / rows + _RIDGE * identity).L
        self._orthonormal = torch.linalg.solve_triangular(factor, identity, upper=False)
        shapes = self._orthonormal @ shapes

        varies = (shapes != 0).flatten(2).any(-1)
        self.relevance = _relevance(shapes, target).masked_fill(~varies, -math.inf)
        self.order = self.relevance.argsort(descending=True, stable=True)[:, :MAX_COLUMNS]
        self._task = torch.arange(len(x), device=x.device)[:, None]
        self.active = self._keep(varies)
        shapes, score = self._keep(shapes), self._keep(score)
        self._white_score, self._white_rank = _decorrelate(score), _decorrelate(shapes[:, :, 0])
        self.context = self._assemble(shapes, score)

        self.squares = self.context.square()
        self.energy = self.squares.mean(1).unflatten(-1, (-1, CHANNELS))
        correlation = shapes[:, :, 0] @ shapes[:, :, 0].mT / rows
        self.redundancy = correlation.square().sum(-1).clamp(min=1)
        facts = torch.broadcast_tensors(
            self._keep(categorical).float(),
            self._keep(self._marginals.levels[..., 0]).log() / 3 - 1,
            self.redundancy.log(),
            torch.arange(self.order.shape[1], device=x.device).log1p() / 2 - 1,
            self.active.sum(-1, keepdim=True).log1p() - 2.5,
            x.new_full((), math.log(rows / 256)),
        )
        self.facts = torch.cat([self.energy.sqrt(), torch.stack(facts, -1)], -1)

    def encode(self, x: Tensor) -> Tensor:
        """Channels (B, R, F * K) of rows x (B, R, F)."""
        shapes, score = self._marginals.expand(x.mT)
        shapes = self._orthonormal @ (shapes - self._centre)
        return self._assemble(self._keep(shapes), self._keep(score))

    def _keep(self, by_column: Tensor) -> Tensor:
        return by_column[self._task, self.order]

    def _assemble(self, shapes: Tensor, score: Tensor) -> Tensor:
        extra = [score, self._white_score @ score, self._white_rank @ shapes[:, :, 0]]
        channels = torch.cat([shapes, torch.stack(extra, 2)], 2)
        return (channels * self.active[..., None, None]).flatten(1, 2).mT.contiguous()


class PlainEncoder:
    """Each cell is its standard score, and columns keep their order. It never sees the labels."""

    def __init__(self, x: Tensor) -> None:
        """Fit on x (B, N, F) with NaN for gaps."""
        self._mean = x.nanmean(1, keepdim=True)
        spread = (x - self._mean).square().nanmean(1, keepdim=True).sqrt()
        varies = spread > 1e-6
        self._scale = varies / (spread * varies.sum(-1, keepdim=True).sqrt())
        self._limit = _CLIP * spread
        self.context = self.encode(x)

    def encode(self, x: Tensor) -> Tensor:
        """Scores (B, R, F) of rows x (B, R, F), scaled so that a row's length is about 1."""
        return ((x - self._mean).clamp(-self._limit, self._limit) * self._scale).nan_to_num(0, 0, 0)
