"""Generated tables of production size, for the benchmarks of long audits."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import special

REFERENCE_ROWS, FILE_ROWS = 200_000, 1_000_000
NUMBERS, LEVELS = 16, (3, 6, 12, 40)  # twenty columns in all


def rows(count: int, seed: int) -> pd.DataFrame:
    """Related numbers, some skewed, whole or with gaps, and categories. ``y`` follows from them."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    z = rng.standard_normal((count, 4)) @ fixed.standard_normal((4, NUMBERS)) / 2
    z += rng.standard_normal((count, NUMBERS))
    logit = z[:, :6] @ fixed.standard_normal(6) + z[:, 0] * z[:, 1] / 3 - 1
    table = pd.DataFrame(z.round(4)).add_prefix("x")
    table[["x2", "x6"]] = np.exp(z[:, [2, 6]] + 5).round(2)
    table[["x3", "x7"]] = (40 + 8 * z[:, [3, 7]]).astype(int)
    table["x8"] = table["x8"].mask(rng.random(count) < 0.05)
    for number, levels in enumerate(LEVELS):
        codes = (rng.random(count) ** 2 * levels).astype(int)
        logit += fixed.standard_normal(levels)[codes] / 3
        names = [f"level {code}" for code in range(levels)]
        table[f"c{number}"] = pd.Categorical.from_codes(codes, names)
    return table.assign(y=(rng.random(count) < special.expit(logit)).astype(int))


def fitted_model() -> lightgbm.LGBMClassifier:
    """LightGBM, fitted on other rows of that kind."""
    training = rows(50_000, 1)
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)
    return model.fit(training.drop(columns="y"), training["y"])


def _stored(table: pd.DataFrame) -> pa.Table:
    """With its categories as plain text, as a warehouse exports them."""
    stored = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    plain = [
        (f.name, pa.string() if pa.types.is_dictionary(f.type) else f.type) for f in stored.schema
    ]
    return stored.cast(pa.schema(plain))


def write(folder: Path, files: int) -> None:
    """Write ``context.parquet``, and a million scored rows to each of ``query/part-N.parquet``."""
    model = fitted_model()

    def scored(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(score=model.predict_proba(table.drop(columns="y"))[:, 1])

    parquet.write_table(_stored(scored(rows(REFERENCE_ROWS, 2))), folder / "context.parquet")
    (folder / "query").mkdir()
    for number in range(files):
        query = scored(rows(FILE_ROWS, 3 + number)).drop(columns="y")
        parquet.write_table(_stored(query), folder / "query" / f"part-{number}.parquet")
