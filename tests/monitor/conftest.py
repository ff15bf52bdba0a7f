import numpy as np
import pandas as pd
import pytest

import tabscope


@pytest.fixture
def monitor(loans):
    return lambda **options: tabscope.Monitor(loans(250), "default", **{"window": 60} | options)


@pytest.fixture
def stream(loans):
    return loans(200, 1).assign(loan=[f"L{i}" for i in range(200)])


@pytest.fixture(scope="session")
def flipped():
    return lambda rows: rows.assign(default=rows["default"].map({"yes": "no", "no": "yes"}))


def _scored(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)).round(3), columns=list("abc"))
    rows["score"] = 1 / (1 + np.exp(2 * rows["b"] - 3 * rows["a"]))
    rows["default"] = np.where(rng.random(count) < rows["score"], "yes", "no")
    return rows.assign(id=[f"R{seed}x{i}" for i in range(count)])


@pytest.fixture(scope="session")
def scored():
    """A maker of rows with an id, three features, the true probability as a score, and a label."""
    return _scored


@pytest.fixture
def scores_monitor(scored):
    """A maker of monitors of those scores. With ``time``, the reference has a ``day``."""

    def made(window=60, **options):
        reference = scored(250)
        if "time" in options:
            reference["day"] = pd.date_range("2024-01-01", periods=250)
        options = {"id": "id", "predictions": "score"} | options
        return tabscope.Monitor(reference, "default", window, **options)

    return made


@pytest.fixture(scope="session")
def regional(scored):
    """A maker of scored rows in ``regions``. In those that are ``failing``, every label is flipped."""

    def made(count, seed=0, regions=("North", "South", "East"), failing=()):
        rows = scored(count, seed).assign(region=np.resize(np.array(regions, object), count))
        flipped = rows["default"].map({"yes": "no", "no": "yes"})
        return rows.assign(default=rows["default"].mask(rows["region"].isin(failing), flipped))

    return made
