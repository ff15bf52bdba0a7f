"""NannyML's nearest to an audit: ``peer_nannyml.py FOLDER``, in an environment that has NannyML.

It estimates five metrics, measures each column's drift, and writes one page of the estimates.
"""

import sys
from pathlib import Path

import nannyml
import pandas as pd

folder = Path(sys.argv[1])
reference, query = (pd.read_csv(folder / name) for name in ("context.csv", "query.csv"))
features = [name for name in query if name != "score"]
for table in (reference, query):
    table["answer"] = (table["score"] >= 0.5).astype(int)
estimator = nannyml.CBPE(
    ["accuracy", "roc_auc", "f1", "precision", "recall"],
    y_pred="answer", y_pred_proba="score", y_true="y", problem_type="classification_binary",
    chunk_size=len(query),
)
estimates = estimator.fit(reference).estimate(query)
nannyml.UnivariateDriftCalculator(features, chunk_size=len(query)).fit(reference).calculate(query)
estimates.plot().write_html(folder / "nannyml.html")
