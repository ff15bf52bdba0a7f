"""Write loans.db: a made-up lender's log of scored loans, in which one region goes wrong."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from scipy.special import expit

ROWS = 18_000
REGIONS = {"North": 0.3, "South": 0.25, "East": 0.2, "West": 0.15, "Coast": 0.1}

rng = np.random.default_rng(0)
days = pd.date_range("2025-07-01", "2026-04-10")
loans = pd.DataFrame(
    {
        "loan_id": range(ROWS),
        "decided_on": np.sort(rng.choice(days, ROWS)),
        "region": rng.choice(list(REGIONS), ROWS, p=list(REGIONS.values())),
        "income": np.exp(rng.normal(10.5, 0.5, ROWS)).round(-2),
        "debt_ratio": rng.beta(3, 7, ROWS).round(3),
        "late_payments": rng.poisson(0.5, ROWS),
    }
)
risk = 8 * loans["debt_ratio"] + 0.8 * loans["late_payments"] - 2 * np.log(loans["income"] / 36_000)
loans["score"] = expit(risk - 6).round(4)

# From March, loans on the coast fail at a rate that the score knows nothing of.
struck = (loans["region"] == "Coast") & (loans["decided_on"] >= "2026-03-01")
failed = rng.random(ROWS) < loans["score"] + 0.25 * struck
loans["defaulted"] = pd.Series(np.where(failed, "yes", "no")).mask(loans["decided_on"] >= "2026-04")
loans["decided_on"] = loans["decided_on"].dt.strftime("%Y-%m-%d")

with closing(sqlite3.connect("loans.db")) as database:
    loans.to_sql("loans", database, if_exists="replace", index=False)
