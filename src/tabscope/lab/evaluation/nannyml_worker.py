"""Runs NannyML. It is started with the Python of an environment that has NannyML.

Each line of standard input names an .npz file of one reference and its queries. Each line of
standard output is a JSON list of the queries' estimates or alerts. It must not import tabscope.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd

_FEWEST_CHUNKS = 5  # of the reference, whose spread sets the thresholds


def _features(arrays: Any, side: str) -> pd.DataFrame:
    frame = pd.DataFrame(arrays[f"{side}_x"]).add_prefix("x")
    categories = frame.columns[arrays["categorical"]]
    frame[categories] = frame[categories].astype(str).astype(object)
    return frame


def _frame(arrays: Any, side: str, classes: int, y: Any = None) -> pd.DataFrame:
    """Of two classes, the positive one is called 1."""
    point, distribution = arrays[f"{side}_point"], arrays[f"{side}_distribution"]
    frame = _features(arrays, side).assign(predicted=point, **({} if y is None else {"y": y}))
    if classes == 2:
        positive, named = int(arrays["positive"]), frame.columns.intersection(["predicted", "y"])
        frame[named] = 1 * (frame[named] == positive)
        return frame.assign(p1=distribution[:, positive])
    return frame.join(pd.DataFrame(distribution).add_prefix("p")) if classes else frame


def _task(arrays: Any) -> dict[str, Any]:
    """What NannyML is told of the columns."""
    classes, common = int(arrays["classes"]), {"y_pred": "predicted", "y_true": "y"}
    if not classes:
        return common | {"problem_type": "regression"}
    return common | {
        "y_pred_proba": "p1" if classes == 2 else {int(c): f"p{c}" for c in np.unique(arrays["y"])},
        "problem_type": "classification_binary" if classes == 2 else "classification_multiclass",
    }


def _estimator(nannyml: Any, arrays: Any, metrics: list[str], **chunks: int) -> Any:
    task = _task(arrays)
    if task["problem_type"] != "regression":
        return nannyml.CBPE(metrics=metrics, **task, **chunks)
    features, quiet = list(_features(arrays, "held")), {"verbose": -1, "n_jobs": 1}
    return nannyml.DLE(features, "predicted", "y", metrics=["mae"], hyperparameters=quiet, **chunks)


def _alerts(nannyml: Any, arrays: Any) -> list[dict[str, int]]:
    """With its default thresholds, from chunks of the reference as large as a query if they can be."""
    classes, count = int(arrays["classes"]), int(arrays["queries"])
    reference = _frame(arrays, "held", classes, arrays["y"])
    reference = reference.iloc[arrays["order"]].reset_index(drop=True)
    chunks = max(_FEWEST_CHUNKS, len(reference) // len(arrays["query0_y"]))
    metric = "accuracy" if classes else "mae"
    estimator = _estimator(nannyml, arrays, [metric], chunk_number=chunks)
    realised = nannyml.PerformanceCalculator([metric], **_task(arrays), chunk_number=chunks)
    drift = nannyml.UnivariateDriftCalculator(list(_features(arrays, "held")), chunk_number=chunks)
    for part in (estimator, realised, drift):
        part.fit(reference)
        part.chunker = nannyml.CountBasedChunker(1)

    def latest(result: Any) -> Any:
        return result.filter(period="analysis").to_df().iloc[-1]

    def worse(result: Any) -> int:
        row = latest(result)[metric]
        bound = row["lower_threshold" if classes else "upper_threshold"]
        return int(pd.notna(bound) and (row["value"] < bound if classes else row["value"] > bound))

    records = []
    for side in (f"query{index}" for index in range(count)):
        query = _frame(arrays, side, classes, arrays[f"{side}_y"].astype(arrays["y"].dtype))
        records.append(
            {
                "nannyml_estimated": worse(estimator.estimate(query.drop(columns="y"))),
                "nannyml_realised": worse(realised.calculate(query)),
                "nannyml_drift": int(latest(drift.calculate(query)).xs("alert", level=2).any()),
            }
        )
    return records


def _estimates(nannyml: Any, arrays: Any) -> list[dict[str, float | None]]:
    classes = int(arrays["classes"])
    estimator = _estimator(nannyml, arrays, ["accuracy", "roc_auc", "f1"], chunk_number=1)
    estimator.fit(_frame(arrays, "held", classes, arrays["y"]))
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
                reply: Any = (_alerts if "alerts" in arrays else _estimates)(nannyml, arrays)
            except Exception as error:  # NannyML wraps every failure in its own types
                reply = str(error)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
