import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabscope.lab.pretrain import usefulness
from tabscope.lab.pretrain.corpus import CorpusTable
from tabscope.lab.studies.generalisation.table_pages import measured_tables
from tabscope.lab.studies.study import read_results


def test_inspect_corpus(run, tmp_path, make_table):
    (folder := tmp_path / "tables").mkdir()
    wide = make_table(0, rows=3000, columns=40)
    wide.assign(**{"[b]twin": 2 * wide["t0_1"], "same": 1}).to_csv(folder / "wide.csv", index=False)
    wide[:2000].to_parquet(folder / "wide_again.parquet")
    make_table(1, columns=2).to_csv(folder / "narrow.csv", index=False)
    make_table(2, rows=9).to_csv(folder / "short.csv", index=False)
    wide.apply(np.random.default_rng(0).permutation).to_csv(folder / "noise.csv", index=False)
    status, printed, _ = run("inspect-corpus", folder, "--json", tmp_path / "c.json")
    found = json.loads((tmp_path / "c.json").read_text())
    tables = {table["name"]: table for table in found["tables"]}
    assert status == 0
    assert tables["wide"]["dropped"] == {
        "same": "constant",
        "[b]twin": "correlates at 1.00 with t0_1",
    }
    assert (tables["wide"]["skipped"], tables["wide_again"]["same_rows"]) == (None, "wide")
    assert 10 ** tables["narrow"]["log10_tasks"] == pytest.approx(9)
    assert tables["wide"]["usefulness"] > tables["noise"]["usefulness"] + 0.1
    assert tables["short"]["usefulness"] is tables["narrow"]["usefulness"] is None
    assert "drops '[b]twin'" in printed
    assert f"{found['predictor']['error']:.3f}" in printed


def test_tasks_are_counted_as_they_would_be_listed():
    values = np.random.default_rng(0).standard_normal((100, 7))
    values[:60, 0], values[:98, 1] = np.nan, 0
    listed = [
        (t, c) for t in range(2, 7) for size in (1, 2, 3) for c in combinations(range(6), size)
    ]
    assert usefulness.task_count(CorpusTable("t", values, np.zeros(7, bool)), 3) == len(listed)


def test_accuracy_is_measured_on_tables_left_out():
    rng = np.random.default_rng(0)
    tables = pd.DataFrame(np.exp(rng.uniform(1, 5, (30, 4))), columns=usefulness.PROPERTIES)
    lawful, lawless = (
        usefulness.Usefulness(tables.assign(auc=auc)).accuracy()
        for auc in (np.log(tables["features"]) / 6, rng.random(30))
    )
    assert (lawful["r2"] > 0.99, lawless["r2"] < 0) == (True, True)


def test_the_shipped_measurements_are_the_committed_studys():
    results = read_results(Path(__file__).parents[2] / "results" / "features-vs-rows")
    shipped = pd.read_csv(usefulness.MEASURED, index_col="table")
    pd.testing.assert_frame_equal(shipped, measured_tables(results, "dev")[shipped.columns])
