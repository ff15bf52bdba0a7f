"""The quick ways to read a column of a long text, against the general ones."""

import numpy as np
import pandas as pd
import pytest

from tabscope.tables import cells, dates

NUMBERS = ["1", "-20", "1.250", "-999.001", "0.125", "1000.250", "01.250", "1.5", "7.0000", None]
DATES = ["2026-01-03", "1999-12-31 23:59:59", "2038-02-28T04:05:06", "2026-02-30", "", None]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("pool", [NUMBERS, DATES], ids=["numbers", "dates"])
def test_every_way_of_reading_gives_the_same(monkeypatch, pool, seed):
    rng = np.random.default_rng(seed)
    column = pd.Series(rng.choice(rng.choice(np.array(pool, object), 4), 50), dtype="string")
    column = column.str.replace(".", ".,"[seed % 2])
    ways = [way for kind in cells.WAYS.values() for way in kind]
    quick = [cells.Cells(column).read(way) for way in ways]
    monkeypatch.setattr(cells, "_all_match", lambda *_: False)
    monkeypatch.setattr(dates, "_PLAIN_ISO", "never")
    np.testing.assert_equal(quick, [cells.Cells(column).read(way) for way in ways])


@pytest.mark.parametrize("values", [["b ", None, "a", "b "], [3.0, 1.5, None, 3.0], [2, 1, 2]])
def test_a_categorical_has_the_spellings_of_its_text(values):
    column = pd.Series(values, dtype="category").cat.add_categories(
        [7] if values[0] != "b " else []
    )
    quick, slow = cells.Cells(column), cells.Cells(column.astype("string"))
    assert quick.codes.tolist() == slow.codes.tolist()
    assert quick.spellings.tolist() == slow.spellings.tolist()
