"""Generated tables for the benchmarks of whole processes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict


@contextmanager
def tables(
    rows: int = 1200,
    query_rows: int = 800,
    columns: int = 50,
    classes: int = 2,
    shifted: bool = False,
    stored: bool = False,
) -> Iterator[Path]:
    """A folder with a context and a query.

    ``shifted`` selects the query's rows sharply. ``stored`` adds a linear model's column ``score``.
    """
    drawn = rows + (2 * query_rows if shifted else query_rows)
    shape = {"n_classes": classes, "n_clusters_per_class": 1, "class_sep": 3} if classes > 2 else {}
    x, y = make_classification(drawn, columns, n_informative=10, random_state=0, **shape)
    table = pd.DataFrame(x.round(4)).add_prefix("x")
    context, query, labels = table[:rows], table[rows:], y[:rows]
    if shifted:
        query = query.loc[query.iloc[:, :8].sum(axis=1).nlargest(query_rows).index].sort_index()
    if stored:
        model = LogisticRegression()
        out_of_fold = cross_val_predict(model, context, labels, method="predict_proba")
        query = query.assign(score=model.fit(context, labels).predict_proba(query)[:, 1])
        context = context.assign(score=out_of_fold[:, 1])
    with tempfile.TemporaryDirectory() as name:
        context.assign(y=labels).to_csv(Path(name, "context.csv"), index=False)
        query.to_csv(Path(name, "query.csv"), index=False)
        yield Path(name)


def audit_command(folder: Path) -> list[object]:
    """Python's arguments for the audit of those tables, with its page."""
    command = ["-m", "tabscope", "audit", folder / "context.csv", "--query", folder / "query.csv"]
    command += ["--target", "y", "--task", "classification", "--html", folder / "page.html"]
    if "score" in pd.read_csv(folder / "query.csv", nrows=0):
        command += ["--predictions", "score", "--positive", "1"]
    return command
