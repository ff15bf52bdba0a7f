"""The context's side of every comparison, and a query beside it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.drift import permutation
from tabscope.drift.findings import MANY_GAPS, Finding, as_populations, classify
from tabscope.drift.marginals import Marginal, compare_column, present
from tabscope.drift.probes import Probes

FALSE_FINDINGS = 0.01  # the chance that an unchanged query has a shifted feature

# A query's clock may begin this share of the context's span before its end. One that spans many
# times as much is in other units.
_CLOCK_OVERLAP, _LONGEST_QUERY = 0.05, 20
_MOST_POOLED = 2000  # rows a side in the test by whole groups, which is ample to tell them apart


@dataclass(frozen=True)
class Drift:
    """The features that differ by more than chance, and how far each of all the features does."""

    findings: list[Finding]
    marginals: list[Marginal]
    sizes: np.ndarray  # from 0 for the same, to 1 for nothing in common
    dated: tuple[int, ...]  # the features that have only moved on with the calendar

    @property
    def faults(self) -> list[Finding]:
        """The findings that are not of another population."""
        return [finding for finding in self.findings if finding.is_fault]


def applied(findings: Iterable[Finding], x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows of the context, changed as the query's have changed."""
    x = x.copy()
    for finding in findings:
        x[:, finding.feature] = finding.apply(x[:, finding.feature], rng)
    return x


class Profile:
    """What is known of the context's columns."""

    def __init__(self, context: Sample, seed: int) -> None:
        self._context, self._seed = context, seed
        self._ordered = [present(column) for column in context.x.T]
        self.probes = Probes(context, seed)

    def compare(self, query: Sample) -> Drift:
        """Measure a query against the context. That the calendar has moved on is no finding."""
        context, count = self._context, query.x.shape[1]
        columns = zip(self._ordered, query.x.T, context.categorical, strict=True)
        marginals = [
            compare_column(ours, len(context.y), theirs, kind) for ours, theirs, kind in columns
        ]
        moved_on = self.dated(query)
        dated = np.isin(np.arange(count), moved_on)
        p_values = np.array(
            [m.gaps_p_value if d else m.p_value for m, d in zip(marginals, dated, strict=True)]
        )
        emptied = np.flatnonzero([marginal.new_gaps >= MANY_GAPS for marginal in marginals])
        links = self.probes.examine(
            self.undated(query, moved_on) if context.clocks else query, emptied
        )
        growth = np.where(dated, 1, links.growth)
        shifted, loose = p_values < FALSE_FINDINGS / count, growth > 1
        if context.structure.name != "random" and (shifted | loose).any():
            confirmed = self._by_clusters(query, moved_on)
            shifted, loose = shifted & confirmed, loose & confirmed
        findings, changed = [], np.flatnonzero(shifted | loose)
        for feature in changed.tolist():
            found = replace(
                self.describe(query, feature, marginals[feature]), link_kept=links.kept[feature]
            )
            change, factor = classify(
                found, bool(shifted[feature]), bool(dated[feature]), alone=len(changed) == 1
            )
            findings.append(replace(found, change=change, factor=factor))
        findings = as_populations(findings, loose)
        sizes = [
            max(m.distance * (not d), m.new_gaps, m.fewer_gaps)
            for m, d in zip(marginals, dated, strict=True)
        ]
        return Drift(findings, marginals, np.maximum(sizes, 1 - 1 / growth), moved_on)

    def describe(self, query: Sample, feature: int, marginal: Marginal) -> Finding:
        """A feature's difference as a plain shift, whether or not chance explains it."""
        ours, categorical = self._ordered[feature], bool(self._context.categorical[feature])
        return Finding(
            feature, "shifted", marginal, ours, present(query.x[:, feature]), categorical, np.nan
        )

    def dated(self, query: Sample) -> tuple[int, ...]:
        """The dates, and each number named as a time is that carries on where the context's ends."""
        features = set(self._context.dated)
        for feature in self._context.clocks:
            ours, theirs = self._ordered[feature], present(query.x[:, feature])
            if not (len(ours) and len(theirs)):
                continue
            steps_on = (theirs[0] - ours[-1]) / (np.ptp(ours) or 1)
            if steps_on >= -_CLOCK_OVERLAP and np.ptp(theirs) <= _LONGEST_QUERY * np.ptp(ours):
                features.add(feature)
        return tuple(sorted(features))

    def undated(self, rows: Sample, dated: tuple[int, ...]) -> Sample:
        """The rows with the dates of random rows of the context. Do it to both sides of a test."""
        if not dated:
            return rows
        rng, features = stream(self._seed, "drift test"), list(dated)
        drawn = np.empty((len(rows.x), len(features)))
        donors = rng.integers(len(self._context.y), size=len(rows.x))
        drawn[rows.shuffled(rng)] = self._context.x[:, features][donors]
        x = rows.x.copy()
        x[:, features] = np.where(np.isnan(x[:, features]), np.nan, drawn)
        return replace(rows, x=x)

    def _by_clusters(self, query: Sample, dated: tuple[int, ...]) -> np.ndarray:
        """The features that still differ when whole groups or stretches are permuted."""
        rng = stream(self._seed, "drift test")
        sides = [self.undated(query, dated), self.undated(self._context, dated)]
        if max(len(side.x) for side in sides) > _MOST_POOLED:
            sides = _cut_down(sides, rng)
        pool = permutation.Pool(sides[0], sides[1])
        if not pool.can_reach(FALSE_FINDINGS):
            return np.ones(query.x.shape[1], bool)
        test = pool.test(self.probes, [], FALSE_FINDINGS, rng)
        return np.isin(np.arange(query.x.shape[1]), test.features)


def _cut_down(sides: list[Sample], rng: np.random.Generator) -> list[Sample]:
    """Samples of a query and a context whose groups or stretches can still be exchanged."""
    orders = [rng.permutation(len(side.x))[:_MOST_POOLED] for side in sides]
    groups = [side.structure.group for side in sides if side.structure.group is not None]
    if len(groups) < len(sides):
        count = min(map(len, orders))
        parts = [
            side.take(np.sort(order[:count])) for side, order in zip(sides, orders, strict=True)
        ]
        return permutation.made_alike(parts)
    # A sample thins each table's groups by its own factor, so the fuller side's are thinned further.
    own = [pd.Series(keys[order]) for keys, order in zip(groups, orders, strict=True)]
    most = int(min(keys.value_counts().median() for keys in own))
    kept = (
        order[keys.groupby(keys).cumcount() < most] for keys, order in zip(own, orders, strict=True)
    )
    return [side.take(np.sort(rows)) for side, rows in zip(sides, kept, strict=True)]
