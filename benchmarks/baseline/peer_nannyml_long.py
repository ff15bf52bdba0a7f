"""NannyML on long Parquet tables: ``peer_nannyml_long.py CONTEXT QUERY PAGE``.

It does what ``peer_nannyml.py`` does, with its default ten chunks.
"""

import sys

import nannyml
import pandas as pd

reference, query = (pd.read_parquet(path) for path in sys.argv[1:3])
features = [name for name in query if name != "score"]
for table in (reference, query):
    table["answer"] = (table["score"] >= 0.5).astype(int)
estimator = nannyml.CBPE(
    ["accuracy", "roc_auc", "f1", "precision", "recall"],
    y_pred="answer", y_pred_proba="score", y_true="y", problem_type="classification_binary",
)
estimates = estimator.fit(reference).estimate(query)
nannyml.UnivariateDriftCalculator(features).fit(reference).calculate(query)
estimates.plot().write_html(sys.argv[3])
