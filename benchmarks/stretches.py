"""How often a fault in one stretch of a real table is found: ``stretches.py DATA/large/dev``.

LightGBM learns from the first half of each table's source, and the second half is the context. The
query is all the later rows in their own order, so it holds real shifts. Each fault is put into a
twentieth of them: in the numeric column that the model gains most from, or in its stored scores.
"""

import sys
from collections import Counter
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import tabscope

SHARE = 0.05
IN_A_COLUMN = {
    "times 100": lambda values, rng: 100 * values,
    "empty": lambda values, rng: np.full(values.shape, np.nan),
    "zero": lambda values, rng: np.zeros(values.shape),
    "shuffled": lambda values, rng: rng.permutation(values),
}
IN_THE_SCORES = {
    "scores stuck": lambda values, rng: np.tile(values.mean(0), (len(values), 1)),
    "scores shuffled": lambda values, rng: rng.permutation(values),
}


class Case:
    """One table, its model, and an auditor of the model's stored scores."""

    def __init__(self, path: Path, is_regression: bool) -> None:
        table = pd.read_parquet(path)
        source = np.flatnonzero(table.pop("_domain") == "source")
        self.target = table.columns[-1]
        training, reference = np.array_split(source, 2)
        x = table.drop(columns=self.target)
        self.categories = x.select_dtypes(exclude="number").astype("category").dtypes.to_dict()
        kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
        self.model = kind(n_estimators=150, learning_rate=0.05, importance_type="gain", verbose=-1)
        self.model.fit(self._inputs(x.iloc[training]), table[self.target].iloc[training])
        gains = pd.Series(self.model.feature_importances_, x.columns)
        self.column = gains[
            x.select_dtypes("number").nunique().loc[lambda n: n > 12].index
        ].idxmax()
        self.query = x.drop(index=source).reset_index(drop=True).astype({self.column: float})
        classes = [None] if is_regression else self.model.classes_
        self.scores = {name: f"score {name}" for name in classes}
        context = self.scored(x.iloc[reference]).assign(**{self.target: table[self.target]})
        self.auditor = tabscope.Auditor(context, self.target, predictions=self.scores)

    def _inputs(self, x: pd.DataFrame) -> pd.DataFrame:
        return x.astype(self.categories).set_axis(range(x.shape[1]), axis=1)

    def scored(self, x: pd.DataFrame) -> pd.DataFrame:
        """The rows with the model's scores."""
        predict = getattr(self.model, "predict_proba", self.model.predict)
        scores = predict(self._inputs(x)).reshape(len(x), -1)
        return x.assign(**dict(zip(self.scores.values(), scores.T, strict=True)))

    def stretches(self, query: pd.DataFrame) -> list[dict]:
        """The faults that an audit reports."""
        return self.auditor.audit(query).to_dict()["counts"]["stretches"]

    def finds(self, fault: str, rng: np.random.Generator) -> bool:
        """Whether the fault is laid to the right column, in mostly the right rows."""
        length = int(SHARE * len(self.query))
        first = int(rng.integers(len(self.query) - length))
        rows, query = slice(first, first + length - 1), self.query.copy()
        if fault in IN_A_COLUMN:
            query.loc[rows, self.column] = IN_A_COLUMN[fault](
                query.loc[rows, self.column].to_numpy(), rng
            )
        query, scores = self.scored(query), list(self.scores.values())
        if fault in IN_THE_SCORES:
            query.loc[rows, scores] = IN_THE_SCORES[fault](query.loc[rows, scores].to_numpy(), rng)
        return any(
            found["column"] == (self.column if fault in IN_A_COLUMN else None)
            and min(found["last_row"], rows.stop) - max(found["first_row"], first)
            > max(length, found["rows"]) / 2
            for found in self.stretches(query)
        )


if __name__ == "__main__":
    folder, counts = Path(sys.argv[1]), Counter()
    manifest = pd.read_csv(folder.parent / "manifest.csv").query("part == @folder.name")
    for file, task in zip(manifest["file"], manifest["task"], strict=True):
        case, rng = Case(folder.parent / file, task == "regression"), np.random.default_rng(0)
        as_it_is = case.stretches(case.scored(case.query))
        found = [fault for fault in IN_A_COLUMN | IN_THE_SCORES if case.finds(fault, rng)]
        counts.update(found)
        counts["reported with no fault put in"] += bool(as_it_is)
        counts["of those, degraded by it"] += any(fault["degrades"] for fault in as_it_is)
        print(f"{file}: found {found}; with no fault put in, {len(as_it_is)} reported", flush=True)
    print(f"Of {len(manifest)} tables:", dict(counts))
