"""Runs NannyML's CBPE or DLE. It is started with the Python of an environment that has NannyML.

Each line of standard input names an .npz file of one reference and its queries. Each line of
standard output is a JSON list of the queries' estimates. It must not import tabscope.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd


def _frame(arrays: Any, side: str, classes: int) -> pd.DataFrame:
    """Of two classes, the positive one is called 1."""
    point, distribution = arrays[f"{side}_point"], arrays[f"{side}_distribution"]
    if classes == 2:
        positive = int(arrays["positive"])
        return pd.DataFrame({"p1": distribution[:, positive], "predicted": 1 * (point == positive)})
    if classes:
        return pd.DataFrame(distribution).add_prefix("p").assign(predicted=point)
    frame = pd.DataFrame(arrays[f"{side}_x"]).add_prefix("x")
    categories = frame.columns[arrays["categorical"]]
    frame[categories] = frame[categories].astype(str).astype(object)
    return frame.assign(predicted=point)


def _estimates(nannyml: Any, arrays: Any) -> list[dict[str, float | None]]:
    classes, y = int(arrays["classes"]), arrays["y"]
    reference = _frame(arrays, "held", classes).assign(
        y=1 * (y == arrays["positive"]) if classes == 2 else y
    )
    common = {"y_pred": "predicted", "y_true": "y", "chunk_number": 1}
    if classes:
        estimator = nannyml.CBPE(
            y_pred_proba="p1" if classes == 2 else {int(c): f"p{c}" for c in np.unique(y)},
            problem_type="classification_binary" if classes == 2 else "classification_multiclass",
            metrics=["accuracy", "roc_auc", "f1"],
            **common,
        )
    else:
        features = [name for name in reference.columns if name.startswith("x")]
        quiet = {"verbose": -1, "n_jobs": 1}
        estimator = nannyml.DLE(features, metrics=["mae"], hyperparameters=quiet, **common)
    estimator.fit(reference)
    records = []
    for index in range(int(arrays["queries"])):
        result = estimator.estimate(_frame(arrays, f"query{index}", classes))
        row = result.filter(period="analysis").to_df().xs("value", axis=1, level=1).iloc[0]
        if classes:
            found = {
                "nannyml": 1 - row["accuracy"],
                "nannyml_auc": row["roc_auc"],
                "nannyml_f1": row["f1"],
            }
        else:
            found = {"nannyml": row["mae"] / float(arrays["unit"])}
        records.append(
            {name: None if pd.isna(value) else float(value) for name, value in found.items()}
        )
    return records


def main() -> None:
    """Answer each request in turn."""
    replies, sys.stdout = sys.stdout, sys.stderr
    import nannyml

    for line in sys.stdin:
        with np.load(line.rstrip("\n")) as arrays:
            try:
                reply: Any = _estimates(nannyml, arrays)
            except Exception as error:  # NannyML wraps every failure in its own types
                reply = str(error)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
