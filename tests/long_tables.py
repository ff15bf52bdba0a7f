"""Tables that are long enough to be sampled, and lower limits that make short ones stream."""

import numpy as np
import pandas as pd
from scipy import special

REGIONS = ["north", "south", "east", "west", "isles"]


def scored(count, seed, classes=2, rare=False):
    """Related columns, a model's stored ``score`` (or a column for each class), and labels ``y``."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((count, 1)) + rng.standard_normal((count, 4))
    region = rng.choice(len(REGIONS), count, p=[0.4, 0.3, 0.2, 0.094, 0.006])
    table = pd.DataFrame(
        {
            "id": 10**6 * seed + np.arange(count),
            "income": np.exp(10 + z[:, 0] / 3).round(2),
            "age": (45 + 7 * z[:, 1]).round(),
            "debt": np.where(rng.random(count) < 0.1, np.nan, z[:, 2].round(3)),
            "noise": rng.standard_normal(count).round(3),
            "region": np.array(REGIONS)[region],
        }
    )
    logit = 1.2 * z[:, 0] - 0.8 * z[:, 1] - 0.3 - 5 * rare
    truth = logit + (region == 4) * 2 * rng.standard_normal(
        count
    )  # the model is worse on the isles
    if not classes:
        return table.assign(score=logit, y=truth + rng.standard_normal(count))
    if classes == 2:
        return table.assign(
            score=special.expit(logit), y=1 * (rng.random(count) < special.expit(truth))
        )
    p = special.softmax(np.outer(logit, np.arange(classes) - 1), 1)
    y = (rng.random((count, 1)) > p.cumsum(1)[:, :-1]).sum(1)
    return table.assign(**{f"p{c}": p[:, c] for c in range(classes)}, y=y)


def stored(classes=2):
    """The options of an audit of those."""
    columns = {c: f"p{c}" for c in range(classes)} if classes > 2 else "score"
    return {"predictions": columns, "id": "id"}


def stream_from(monkeypatch, rows=6000, batch=4000):
    """Have a query of more than so many rows read in batches."""
    for module in ("auditing.queries", "inference.predicting"):
        monkeypatch.setattr(f"tabscope.{module}.MOST_HELD_QUERY", rows)
    monkeypatch.setattr("tabscope.tables.sources.base.MOST_BATCH_ROWS", batch)


def labelled_only(table, rows):
    """The table, with no label but of the ``rows``, which are marks or positions."""
    return table.assign(y=table["y"].iloc[np.asarray(rows)])
