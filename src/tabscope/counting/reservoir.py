"""The rows that a sample may still want, while a table goes by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabscope.core.sampling import Grouping, drawn, wanted
from tabscope.counting.batch import Batch

_MOST_PIECES = 32  # joining them is slow, so rows that are no longer wanted stay for a while


@dataclass(frozen=True)
class Reservoir:
    """``sizes`` count all the rows of each group that have gone by."""

    pieces: tuple[Batch, ...]
    keys: np.ndarray
    groupings: list[Grouping]
    sizes: list[np.ndarray]

    @classmethod
    def of(
        cls,
        batch: Batch,
        keys: np.ndarray,
        groupings: Sequence[Grouping],
        earlier: "Reservoir | None",
    ) -> "Reservoir":
        """Of one batch. Rows that the ``earlier`` ones have already outdone are not taken."""
        rows = np.arange(len(keys))
        if earlier:
            rows = np.flatnonzero(wanted(keys, groupings, earlier.bars))
        rows = rows[wanted(keys[rows], [grouping.take(rows) for grouping in groupings])]
        return cls(
            pieces=(batch.take(rows),) if rows.size else (),
            keys=keys[rows],
            groupings=[grouping.take(rows) for grouping in groupings],
            sizes=[grouping.sizes() for grouping in groupings],
        )

    @cached_property
    def bars(self) -> list[np.ndarray]:
        """For each group, a key above which no further row is wanted."""
        return [grouping.bars(self.keys) for grouping in self.groupings]

    def __add__(self, later: "Reservoir") -> "Reservoir":
        both = Reservoir(
            pieces=self.pieces + later.pieces,
            keys=np.concatenate([self.keys, later.keys]),
            groupings=[
                Grouping(np.concatenate([first.groups, second.groups]), first.quotas)
                for first, second in zip(self.groupings, later.groupings, strict=True)
            ],
            sizes=[first + second for first, second in zip(self.sizes, later.sizes, strict=True)],
        )
        return both.pruned() if len(both.pieces) > _MOST_PIECES else both

    def pruned(self) -> "Reservoir":
        """In one piece, and without the rows that are no longer wanted."""
        if not self.pieces:
            return self
        rows = np.flatnonzero(wanted(self.keys, self.groupings, self.bars))
        return Reservoir(
            pieces=(Batch.joined(self.pieces).take(rows),),
            keys=self.keys[rows],
            groupings=[grouping.take(rows) for grouping in self.groupings],
            sizes=self.sizes,
        )

    def sample(self, quotas: dict[int, np.ndarray] | None = None) -> Batch:
        """The sample, with its weights. ``quotas`` lowers those of the groupings at its places."""
        groupings = [
            Grouping(grouping.groups, (quotas or {}).get(place, grouping.quotas))
            for place, grouping in enumerate(self.groupings)
        ]
        rows, weights, plain = drawn(self.keys, groupings, self.sizes)
        batch = Batch.joined(self.pieces).take(rows)
        return replace(batch, sample=replace(batch.sample, weights=weights, plain=plain))
