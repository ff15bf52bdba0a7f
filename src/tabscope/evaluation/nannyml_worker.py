"""Runs NannyML's CBPE or DLE. It is started with the Python of an environment that has NannyML.

Each line of standard input names an .npz file of one reference and its queries. Each line of
standard output is a JSON list of the queries' estimated errors. It must not import tabscope.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd


def _frame(arrays: Any, side: str, classes: int) -> pd.DataFrame:
    if not classes:
        frame = pd.DataFrame(arrays[f"{side}_x"]).add_prefix("x")
        return frame.assign(predicted=arrays[f"{side}_point"])
    frame = pd.DataFrame(arrays[f"{side}_distribution"]).add_prefix("p")
    return frame.assign(predicted=arrays[f"{side}_point"])


def _estimates(nannyml: Any, arrays: Any) -> list[float]:
    classes, y = int(arrays["classes"]), arrays["y"]
    reference = _frame(arrays, "held", classes).assign(y=y)
    common = {"y_pred": "predicted", "y_true": "y", "chunk_number": 1}
    if classes:
        estimator = nannyml.CBPE(
            y_pred_proba="p1" if classes == 2 else {int(c): f"p{c}" for c in np.unique(y)},
            problem_type="classification_binary" if classes == 2 else "classification_multiclass",
            metrics=["accuracy"],
            **common,
        )
    else:
        features = [name for name in reference.columns if name.startswith("x")]
        quiet = {"verbose": -1, "n_jobs": 1}
        estimator = nannyml.DLE(features, metrics=["mae"], hyperparameters=quiet, **common)
    estimator.fit(reference)
    values = []
    for index in range(int(arrays["queries"])):
        result = estimator.estimate(_frame(arrays, f"query{index}", classes))
        value = result.filter(period="analysis").to_df()["accuracy" if classes else "mae", "value"]
        values.append(float(1 - value.iloc[0] if classes else value.iloc[0]))
    return values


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
