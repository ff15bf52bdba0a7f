"""A batch is read as the whole table is, even if its own cells leave that open."""

import pickle

import numpy as np
import pandas as pd
import pytest

from tabscope import InputError
from tabscope.tables import Preparation, ReadOptions, load, load_query
from tabscope.tables.sources import Source, open_source

pytestmark = pytest.mark.usefixtures("small_batches")
OPEN_DATES, OPEN_NUMBERS = ["01/02/2025", "03/02/2025"] * 70, ["1.250", "2.500"] * 70
CASES = {
    "the context has ISO dates": (["2025-01-05", "2025-03-09"], [*OPEN_DATES, "25/02/2025"]),
    "it has the month first": (["01/25/2025", "02/03/2025"], OPEN_DATES + ["25/02/2025"] * 20),
    "a stray is outvoted": (["01/25/2025", "02/03/2025"], [*OPEN_DATES, "25/02/2025"]),
    "it has a point": (["1.5", "2.25"], OPEN_NUMBERS + ["1.250,5"] * 20),
    "the evidence comes first": (["1.5", "2.25"], ["1.250,5"] * 64 + OPEN_NUMBERS),
    "a late stretch strays": (["1.5", "2.25"], ["1.5"] * 192 + ["2,5"] * 5),
    "percent signs are left out": (["20%", "30%"], ["0.4"] * 64 + ["25"] * 140),
    "a short year": (["2001-01-05", "2002-03-09"], ["13/01/68"] * 64 + ["13/01/33"] * 64),
}


def encoded(table, context):
    query = load_query(table, "the query", context, "y")
    return Preparation.fit(context.without(["y"])).encode(query).x


def saved(path, values, header=True):
    frame = pd.DataFrame({"v": values, "n": np.arange(len(values)) % 7, "y": 0})
    frame.to_csv(path, index=False, header=header)
    return path


@pytest.mark.parametrize("way", ["file", "no header", "folder", "frame"])
@pytest.mark.parametrize("case", CASES)
def test_batches_are_encoded_as_the_whole_is(tmp_path, case, way):
    ours, theirs = CASES[case]
    context = load(saved(tmp_path / "context.csv", ours * 10), "the context")
    query = saved(tmp_path / "query.csv", theirs, header=way != "no header")
    if way == "folder":
        (query := tmp_path / "query").mkdir()
        for start in range(0, len(theirs), 64):
            saved(query / f"{start}.csv", theirs[start : start + 64])
    elif way == "frame":
        query = pd.read_csv(query, dtype={"v": str})
    source = open_source(query, "the query", ReadOptions())
    whole = encoded(source.whole(), context)
    np.testing.assert_equal(np.vstack([encoded(b, context) for b in source.batches()]), whole)
    rows = pickle.loads(pickle.dumps(source.take(np.arange(70, 75))))
    np.testing.assert_equal(encoded(rows, context), whole[70:75])


def test_what_the_whole_leaves_open_is_still_a_question(tmp_path):
    context = load(saved(tmp_path / "context.csv", ["2025-01-05", "2025-03-09"] * 10), "t")
    source = open_source(saved(tmp_path / "query.csv", OPEN_DATES), "t", ReadOptions())
    with pytest.raises(InputError, match="'01/02/2025' could have the day or the month first"):
        encoded(source.head(), context)


@pytest.mark.parametrize("cell", ["1.5", "1,5"])
def test_a_table_that_leaves_no_doubt_is_read_once(tmp_path, monkeypatch, cell):
    context = load(saved(tmp_path / "context.csv", ["1.5", "2.25"] * 10), "t")
    source = open_source(saved(tmp_path / "query.csv", [cell] * 200), "t", ReadOptions())
    batches = source.batches()
    monkeypatch.delattr(Source, "batches")
    assert [encoded(batch, context)[0, 0] for batch in batches] == [1.5] * 4
