"""A sign or a word beside a number is understood with certainty, or the cell is a gap."""

import itertools

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope.tables import Preparation, load, units
from tabscope.tables.cells import Cells

GAP = np.nan


def read(cells):
    return Cells(pd.Series(cells.split("|"))).read(".").values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("$1.2M|$950k|$3|$2 bn|$1.5m", [1.2e6, 950e3, 3, 2e9, 1.5e6]),
        ("1.2M €|950 k€|5€|2 M EUR", [1.2e6, 950e3, 5, 2e6]),
        ("$5 USD|$6|US$ 7|8", [5, 6, 7, 8]),
        ("950k|900K|1.2M|3 M|1B", [950, 900, 1200, 3000, 1e6]),
        ("950|300|20|1.2K|3M", [950, 300, 20, 1200, 3e6]),
        ("2 W|3 w|500 mW|1 MW|4 KW", [2, 3, 0.5, 1e6, 4000]),
        ("2 kg|3 Kgs|4 KG|500 g|3", [2, 3, 4, 0.5, 3]),
        ("2 MB|3 MB|1 GB|500 KB|512B", [2, 3, 1000, 0.5, 512e-6]),
        ("1h 30m|PT1M|45m|2h", [5400, 60, 2700, 7200]),
        ("800 m|900 m|5 km", [800, 900, 5000]),
    ],
)
def test_what_is_certain_is_converted(cells, values):
    np.testing.assert_allclose(read(cells), values)


@pytest.mark.parametrize(
    ("certain", "doubtful"),
    [
        ("$950,000", "$1.2 million"),
        ("₹90,000", "₹5 lakh"),
        ("₹90,000", "Rs. 2 Cr"),
        ("5 €", "3 Mio€"),
        ("5 €", "950 T€"),
        ("$1.20", "50¢"),
        ("950,000", "1.2 million"),
        ("950", "1.2 m"),
        ("950k", "1.2m"),
        ("1.2 million", "950"),
        ("1.2 million", "3 billion"),
        ("5L", "90000"),
        ("2 kg", "500"),
        ("2 kg", "1 Mg"),
        ("2 W", "500 mw"),
        ("5 MB", "5 Mb"),
        ("5 mV", "2 MV"),
        ("300 K", "290"),
        ("2 years", "6m"),
        ("PT2H", "P1M"),
        ("5 ft", "5 ft 3"),
        ("5 ft", "5ft3"),
        ("20°C", "70°F"),
    ],
)
def test_what_is_not_is_a_gap_and_stays_text_in_a_frame(tmp_path, certain, doubtful):
    assert np.isnan(read(f"{certain}|{certain}|{doubtful}")).tolist() == [False, False, True]
    cells = [certain] * 28 + [doubtful] * 2
    pd.DataFrame({"v": cells, "k": range(30)}).to_csv(tmp_path / "t.csv", index=False)
    assert tabscope.read_table(tmp_path / "t.csv")["v"].tolist() == cells


@pytest.mark.parametrize(
    ("context", "query", "value"),
    [
        ("{} W", "500 mW", 0.5),
        ("{}k", "1.2M", 1200),
        ("{}k", "950", 0.95),
        ("{}M", "1B", 1000),
        ("{}00", "2k", 2000),
        ("{} mmHg", "25", 25),
        ("{} m", "25", 25),
        ("{} mmHg", "3 kPa", GAP),
        ("{} kg", "3 l", GAP),
        ("{}°C", "70°F", GAP),
        ("{} million", "950000", GAP),
        ("{} million", "1.2 billion", GAP),
        ("{}000", "1.2 million", GAP),
        ("${}000", "1.2 million", GAP),
    ],
)
def test_a_query_is_put_in_the_contexts_unit_or_flagged(context, query, value):
    table = load(pd.DataFrame({"v": map(context.format, range(10, 40))}), "the context")
    found = Preparation.fit(table).encode(load(pd.DataFrame({"v": [query]}), "the query"))
    np.testing.assert_allclose(found.x, [[value]])
    flags = [flag["code"] for flag in found.flags]
    assert flags == (["other_unit", "unparsed"] if np.isnan(value) else [])


def test_metres_with_a_decimal_comma_are_not_minutes():
    values, found = Cells(pd.Series(["1,75 m", "1,8 m", "2 m"])).fullest("number")
    assert (values.tolist(), found) == ([1.75, 1.8, 2], ("m",))


def test_every_listed_unit_is_read_as_itself_and_converts_by_its_size():
    for family in units.FAMILIES:
        written = [unit for unit in family if unit not in ("", units.SHORT_CLOCK)]
        for first, second in itertools.permutations(written, 2):
            found = read(f"2 {first}|2 {first}|3 {second}")
            assert found[2] / found[0] == pytest.approx(1.5 * family[second] / family[first])
