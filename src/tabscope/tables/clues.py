"""What an identifier or a free text says about the target: its numbers, its words and its gaps."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.tables.evidence import levels, link
from tabscope.tables.table import Table

NUMBERS = ("first number", "second number", "third number")
FILLED = "filled"

_ROWS, _WORDS_TRIED, _MOST_KEPT = 5000, 200, 8
_WORD = r"[^\W\d_]+"


def word(text: str) -> str:
    """The name of the clue that a cell has this word or sign in it."""
    return f"has {text}"


def _values(text: pd.Series, clue: str) -> np.ndarray:
    if clue == FILLED:
        return (text != "").to_numpy(float)
    if clue in NUMBERS:
        found = text.str.findall(r"(?:(?<![\w-])-)?\d+(?:[.,]\d+)?").str[NUMBERS.index(clue)]
        values = found.astype("string").str.replace(",", ".").map(float, na_action="ignore")
        return np.nan_to_num(values.to_numpy(float, na_value=np.nan), nan=np.nan, posinf=np.nan)
    letters = "".join(c if c.isalpha() else f"[{c}]" for c in clue.removeprefix(word("")))
    found = compute.match_substring_regex(pa.array(text), rf"(?:^|\PL){letters}(?:\PL|$)")
    return np.array(found, float)


def _text(table: Table, name: str) -> tuple[pd.Series, np.ndarray]:
    cells = table.cells[name]
    return cells.spellings.str.lower().mask(cells.gaps, ""), table.own(cells.codes)


def features(table: Table, name: str, clues: tuple[str, ...]) -> list[np.ndarray]:
    """One feature for each of these clues."""
    if not clues:
        return []
    text, codes = _text(table, name)
    return [_values(text, clue)[codes] for clue in clues]


def predictive(table: Table, name: str, outcome: np.ndarray) -> list[str]:
    """The clues that go with the levels of the target, the strongest first."""
    text, codes = _text(table, name)
    step = len(codes) // _ROWS + 1
    text, outcome = text.iloc[codes[::step]].reset_index(drop=True), outcome[::step]
    counts = text.astype(object).str.findall(_WORD).map(set).explode().value_counts().sort_index()
    common = counts[counts.between(5, len(text) - 5)].nlargest(_WORDS_TRIED).index
    tried = [FILLED, *NUMBERS, *map(word, common)]
    links = {c: link(levels(_values(text, c), False), outcome, len(tried)) for c in tried}
    return sorted(filter(links.get, links), key=lambda clue: -links[clue])[:_MOST_KEPT]
