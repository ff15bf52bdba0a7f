"""Write the made-up credit tables in this folder.

In week 4, income arrives in thousands. At the new branch, borrowers are younger and more often
late. What no unlabelled row shows is that the rule differs too: there, it is car loans that fail.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import tabscope

ROWS = 1800

rng = np.random.default_rng(0)
income = np.exp(rng.normal(10.6, 0.5, ROWS)).round(-2)
loans = pd.DataFrame(
    {
        "loan_id": [f"L{number:04}" for number in range(ROWS)],
        "income": income,
        "amount": (income * np.exp(rng.normal(-1.2, 0.4, ROWS))).round(-2),
        "months": rng.choice([12, 24, 36, 60], ROWS),
        "age": rng.integers(20, 70, ROWS),
        "late_payments": rng.poisson(0.6, ROWS),
        "home": rng.choice(["rent", "mortgage", "own"], ROWS, p=[0.45, 0.4, 0.15]),
        "purpose": rng.choice(["car", "repairs", "education", "other"], ROWS),
    }
)
risk = 2.5 * np.log(loans["amount"] / income) - 3 * np.log(income / 40000)
risk += 1.2 * loans["late_payments"] + 0.8 * (loans["home"] == "rent")
loans["default"] = np.where(risk + rng.logistic(size=ROWS) > 0, "yes", "no")

unlabelled = loans.drop(columns="default")
tables = {
    "labelled": loans[:800],
    "applicants": unlabelled[800:1000],
    **{f"week{n + 1}": unlabelled[1000 + 200 * n :][:200] for n in range(4)},
    "outcomes": loans[["loan_id", "default"]][1000:],
}
tables["week4"] = tables["week4"].assign(income=lambda week: week["income"] / 1000)

branch = unlabelled.sample(400, random_state=1).assign(
    loan_id=[f"B{number:04}" for number in range(400)],
    age=rng.integers(20, 50, 400),
    late_payments=rng.poisson(0.9, 400),
)
risk = 5 * (branch["purpose"] == "car") - 3
fails = np.where(risk + rng.logistic(size=400) > 0, "yes", "no")
asked = tabscope.audit(tables["labelled"], "default", branch).rows_to_label(50)
tables |= {
    "branch": branch,
    "branch_labels": branch.assign(default=fails).iloc[asked][["loan_id", "default"]],
}
for name, table in tables.items():
    table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False, float_format="%g")
