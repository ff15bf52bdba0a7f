"""Which rows of a query are most worth labelling."""

import numpy as np


def ranked_rows(answers: np.ndarray, risks: np.ndarray, classify: bool) -> np.ndarray:
    """Rows in an order that puts like beside like: by answer and by expected error."""
    if not classify:
        return np.lexsort((answers, np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)))
    return np.lexsort((risks, answers))


def rows_to_label(order: np.ndarray, labelled: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` unlabelled rows that, with the ``labelled`` ones, lie evenly along ``order``."""
    done = labelled[order]
    free, taken = np.flatnonzero(~done), np.flatnonzero(done)
    if count >= len(free):
        return np.sort(order[free])
    # Cut the order into as many bins as there will be labels, and fill those that have none.
    bins = count + len(taken)
    middles = (np.arange(bins) + 0.5) * len(order) / bins - 0.5
    edges = np.r_[-np.inf, taken, np.inf]
    after = np.searchsorted(edges, middles)
    distance = np.minimum(edges[after] - middles, middles - edges[after - 1])
    wanted = np.sort(middles[np.argsort(-distance, kind="stable")[:count]])
    places = np.searchsorted(free, wanted.round()) - np.arange(count)
    places = np.maximum.accumulate(places).clip(0, len(free) - count) + np.arange(count)
    return np.sort(order[free[places]])
