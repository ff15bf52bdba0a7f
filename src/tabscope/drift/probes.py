"""Self-supervised probes: each column is predicted from the others, in the query as in the context.

A shift in who is sampled keeps the columns in step with each other. A fault in one column does
not, and the probes see that without any label. They are ridge regressions on normal scores, all
read from one precision matrix.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.drift.marginals import mid_ranks, present

# These keep the one matrix inverse, and its repeats for each loose feature, to a fraction of a second.
_MOST_TERMS, _MOST_LEVELS, _MOST_ROWS, _MOST_FOUND = 200, 6, 4000, 24
_SIGNIFICANT = 4.0  # standard errors, since squared errors have long tails and many are tested
_WORTH_NAMING = 1.25  # a smaller growth of a probe's squared error hardly changes a prediction
_ABOUT_AS_BAD = 1.2  # two probes fail alike if their growths are within this factor
_TOLD_APART = 2.0  # standard errors


@dataclass(frozen=True)
class Links:
    """Per feature, how far it has come loose from the others."""

    growth: np.ndarray  # of its probe's squared error, or 1 if that is not significant
    kept: np.ndarray  # the share of its link to the others that is left; NaN if it never had one


def _without(precision: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The precision of the other terms alone, with these left as independent."""
    block = precision[:, terms]
    reduced = precision - block @ np.linalg.solve(block[terms], block.T)
    reduced[terms, terms] = 1
    return reduced


class Probes:
    """Fitted on two halves of the context, each scored on the other."""

    def __init__(self, context: Sample, seed: int) -> None:
        rows = context.shuffled(stream(seed, "probe rows"))[:_MOST_ROWS]
        self._seed = seed
        x, y = context.x[rows], context.y[rows]
        self._ordered = [present(column) for column in x.T]
        self._terms: list[tuple[int, float | None]] = []
        for feature, ordered in enumerate(self._ordered):
            if feature in context.dated:  # the calendar moves on, and takes its links with it
                continue
            levels, counts = np.unique(ordered, return_counts=True)
            if context.categorical[feature]:
                common = levels[np.argsort(-counts, kind="stable")][
                    : min(_MOST_LEVELS, len(levels) - 1)
                ]
                self._terms += [(feature, level) for level in common]
            elif len(levels) > 1:
                self._terms.append((feature, None))
        self._terms = self._terms or [(0, np.inf)]  # a term that is always zero
        raw = self._raw(x, self._ordered)
        self._mean, self._scale = raw.mean(0), raw.std(0).clip(0.15)
        design = (raw - self._mean) / self._scale
        target = (
            np.eye(context.classes)[y] if context.classes else mid_ranks(np.sort(y), y)[:, None]
        )
        link = np.sqrt(np.square(design.T @ target).sum(1) / (target.var(0).sum() or 1)) / len(y)
        strong = link >= max(0.6 * link.max(), _SIGNIFICANT / np.sqrt(len(y)))
        owners = np.array([feature for feature, _ in self._terms])
        self.most_predictive = owners[strong]  # the features that alone say most about the target
        self._relevance = np.zeros(x.shape[1])
        np.maximum.at(self._relevance, owners, link)
        if len(self._terms) > _MOST_TERMS:
            kept = np.sort(np.argsort(-link)[:_MOST_TERMS])
            self._terms = [self._terms[index] for index in kept]
            design, self._mean, self._scale = design[:, kept], self._mean[kept], self._scale[kept]
        self.feature = np.array([feature for feature, _ in self._terms])
        self._features, self._halves = x.shape[1], [design[0::2], design[1::2]]
        ridge = (0.05 + len(self._terms) / len(x)) * np.eye(len(self._terms))
        self._precisions = [np.linalg.inv(h.T @ h / len(h) + ridge) for h in self._halves[::-1]]

    def _raw(self, x: np.ndarray, ordered: list[np.ndarray]) -> np.ndarray:
        columns = []
        for feature, level in self._terms:
            if level is None:
                score = special.ndtri(mid_ranks(ordered[feature], x[:, feature]))
                columns.append(np.nan_to_num(score).clip(-3.5, 3.5))
            else:
                columns.append(x[:, feature] == level)
        return np.array(columns, float).T

    def design(self, x: np.ndarray) -> np.ndarray:
        """Rows as normal scores and marks of the commonest categories, on the context's scale."""
        return (self._raw(x, self._ordered) - self._mean) / self._scale

    def _residuals(self, halves: list[np.ndarray], precisions: list[np.ndarray]) -> np.ndarray:
        """Each term less what the other features predict, under the precision of each half."""
        same = self.feature[:, None] == self.feature
        pairs = zip(halves, precisions, strict=True)
        return np.concatenate([h @ np.linalg.solve(p * same, p).T for h, p in pairs])

    def _by_feature(self, by_term: np.ndarray) -> np.ndarray:
        return by_term @ (self.feature[:, None] == np.unique(self.feature))

    def examine(self, query: Sample, emptied: np.ndarray) -> Links:
        """Find the feature whose probe fails worst, set it aside so that it misleads no other, repeat.

        The ``emptied`` features are set aside from the start: their witnesses are not to blame.
        """
        x = query.x[query.shuffled(stream(self._seed, "probe rows", 1))[:_MOST_ROWS]]
        design = self.design(x)
        features, precisions = np.unique(self.feature), self._precisions
        growth, found = np.ones(self._features), list[int]()
        if (absent := np.flatnonzero(np.isin(self.feature, emptied))).size:
            precisions = [_without(p, absent) for p in precisions]
        while len(found) < _MOST_FOUND:
            before = self._by_feature(self._residuals(self._halves, precisions) ** 2)
            after = self._by_feature(self._residuals([design[0::2], design[1::2]], precisions) ** 2)
            ratio = (after.mean(0) + 0.01) / (before.mean(0) + 0.01)
            error = np.sqrt(after.var(0) / len(after) + before.var(0) / len(before)) + 1e-3
            rise = (after.mean(0) - before.mean(0)) / error
            ratio *= (rise > max(_SIGNIFICANT, 3.3 + 0.3 * np.log(len(features)))) & ~np.isin(
                features, [*found, *emptied]
            )
            if ratio.max() < _WORTH_NAMING:
                break
            alike = features[ratio * _ABOUT_AS_BAD >= ratio.max()]
            worst = self._likeliest_loose(alike, design, precisions)
            found.append(worst)
            growth[worst] = ratio[features == worst][0]
            precisions = [_without(p, np.flatnonzero(self.feature == worst)) for p in precisions]
        return Links(growth, self._links_kept(x, found))

    def _likeliest_loose(
        self, suspects: np.ndarray, design: np.ndarray, precisions: list[np.ndarray]
    ) -> int:
        """Of features whose probes fail alike, the one without whose links the rows are likeliest.

        Two that are each other's only witness cannot be told apart. It is then safer to blame the
        one that says more about the target.
        """
        if len(suspects) == 1:
            return int(suspects[0])

        def surprise(rows: np.ndarray, precision: np.ndarray, suspect: int) -> np.ndarray:
            reduced = _without(precision, np.flatnonzero(self.feature == suspect))
            return ((rows @ reduced) * rows).sum(1) - np.linalg.slogdet(reduced).logabsdet

        halves = list(zip([design[0::2], design[1::2]], precisions, strict=True))
        surprises = np.array(
            [np.concatenate([surprise(*half, suspect) for half in halves]) for suspect in suspects]
        )
        excess = surprises - surprises[surprises.mean(1).argmin()]
        possible = suspects[excess.mean(1) <= _TOLD_APART * excess.std(1) / np.sqrt(len(design))]
        return int(possible[self._relevance[possible].argmax()])

    def _links_kept(self, x: np.ndarray, found: list[int]) -> np.ndarray:
        """Ranked within the query, so that a change of units alone costs a feature nothing."""
        kept = np.full(self._features, np.nan)
        own = self._raw(x, [present(column) for column in x.T])
        own = (own - own.mean(0)) / self._scale
        for feature in found:
            terms = self.feature == feature
            others = np.flatnonzero(np.isin(self.feature, found) & ~terms)
            precisions = self._precisions
            if others.size and len(others) < 0.5 * len(terms):
                precisions = [_without(p, others) for p in precisions]
            links = []
            for halves in (self._halves, [own[0::2], own[1::2]]):
                actual = np.concatenate(halves)[:, terms]
                fitted = actual - self._residuals(halves, precisions)[:, terms]
                size = np.linalg.norm(actual) * np.linalg.norm(fitted)
                links.append((actual * fitted).sum() / (size + 1e-9))
            if links[0] * np.sqrt(min(len(x), 2 * len(self._halves[1]))) > _SIGNIFICANT:
                kept[feature] = np.clip(links[1] / links[0], 0, 1)
        return kept

    def squared_errors(self, design: np.ndarray) -> np.ndarray:
        """Per row and probed feature, under the precision of these very rows.

        Every row is treated alike, as a permutation test needs.
        """
        ridge = (0.05 + design.shape[1] / len(design)) * np.eye(design.shape[1])
        precision = np.linalg.inv(design.T @ design / len(design) + ridge)
        return self._by_feature(self._residuals([design], [precision]) ** 2)
