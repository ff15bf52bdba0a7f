"""Which cells are one category: letter case may be typing or meaning, and NA a gap or a value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import quoted
from tabscope.tables.cells import Cells, without_zero_fraction
from tabscope.tables.table import Table

# Given some rows and a number for the spelling in each: do the other columns tell them apart?
Evidence = Callable[[np.ndarray, np.ndarray], bool]

_ANSWERS = ["yes", "no", "y", "n", "1", "0", "true", "false", "male", "female", "ok", "on", "off"]
_NAMES = ["Nan", "Nat", "Null", "Na"]  # as no program spells a gap
_CODE_LETTERS = 3  # in a longer word, case is seldom meaning
_MOST_TESTED = 20


def _exact(cells: Cells) -> pd.Series:
    exact = without_zero_fraction(cells.spellings)
    return exact.str.normalize("NFKC") if exact.str.contains("[^ -~]").any() else exact


def _folded(exact: pd.Series) -> pd.Series:
    folded = exact.str.casefold() if exact.str.contains("[^ -~]").any() else exact.str.lower()
    return folded.replace({"true": "1", "false": "0"})


@dataclass(frozen=True)
class Spelling:
    """By default case and outer spaces are ignored, 1.0 and true are 1, and NA is a gap."""

    apart: tuple[str, ...] = ()  # the words whose case matters
    values: tuple[str, ...] = ()  # the words for a gap that are values here
    doubts: tuple[str, ...] = ()  # what the table could not settle

    def keys(self, table: Table, name: str) -> pd.Series:
        """One spelling per category in each row, and missing at gaps."""
        cells = table.cells[name]
        folded = _folded(exact := _exact(cells))
        keys = folded.mask(folded.isin(self.apart), folded + "\t" + exact)
        keys = keys.mask(cells.gaps & ~folded.isin(self.values))
        return keys.iloc[table.own(cells.codes)].reset_index(drop=True)

    def text(self, table: Table, name: str) -> pd.Series:
        """Each row as it was written, and missing at gaps."""
        cells = table.cells[name]
        text = cells.spellings.mask(cells.gaps & ~cells.spellings.str.lower().isin(self.values))
        return text.iloc[table.own(cells.codes)].reset_index(drop=True)

    @classmethod
    def of(
        cls, table: Table, name: str, differ: Evidence = lambda *_: False, target: bool = False
    ) -> "Spelling":
        """Decide from the options, then the column's other values, then the evidence."""
        values, doubts = gap_words_meant(table, name, differ, target)
        cells, codes = table.cells[name], table.own(table.cells[name].codes)
        words = pd.DataFrame({"exact": (exact := _exact(cells)), "folded": _folded(exact)})
        words["rows"] = np.bincount(codes, minlength=len(words))
        words = words[(words["rows"] > 0) & (~cells.gaps | words["folded"].isin(values))]
        distinct = words.drop_duplicates("exact")
        varied = distinct[distinct["folded"].duplicated(keep=False)]
        if table.options.case:
            apart = varied["folded"].unique() if table.options.case == "keep" else ()
            return cls(tuple(apart), values, doubts)
        varied = varied[~varied["folded"].isin(_ANSWERS)].sort_values("rows", ascending=False)
        groups = varied["folded"].unique().tolist()
        usual = varied["exact"].str.fullmatch(
            r"(\P{Ll}*|\P{Lu}*|(\P{L}*\p{L}\P{Lu}*)( \p{L}\P{Lu}*)*)"
        )
        short = varied["exact"].str.count(r"\p{L}") <= _CODE_LETTERS
        codes_like = varied["folded"].isin(varied["folded"][short | ~usual])
        if not groups or (len(groups) > 1 and not codes_like.any()):
            return cls((), values, doubts)
        spelt = pd.factorize(exact)[0][codes]
        rows = (np.isin(codes, words.index[words["folded"] == g]) for g in groups[:_MOST_TESTED])
        if words["folded"].nunique() == 1 or any(differ(own, spelt[own]) for own in rows):
            return cls(tuple(groups), values, doubts)
        if codes_like.any() or target:
            shown = quoted(varied.sort_values(["folded", "exact"])["exact"], most=6)
            doubts += (
                f"In {name!r}, nothing tells {shown} apart but letter case, so it was ignored. "
                "If it matters, pass --case keep.",
            )
        return cls((), values, doubts)


def gap_words_meant(
    table: Table, name: str, differ: Evidence = lambda *_: False, target: bool = False
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words for a gap that are values in this column, and a sentence if that is a guess."""
    cells = table.cells[name]
    codes, written = table.own(cells.codes), cells.spellings[cells.gaps & (cells.spellings != "")]
    words = written[written.str.isalpha() | (written.str.lower() == "n/a")]
    if words.empty or table.options.na == "gap":
        return (), ()
    gaps = cells.gaps[codes]
    kinds = pd.factorize(cells.spellings.str.lower())[0][codes[gaps]]
    if table.options.na == "value" or (not target and differ(gaps, kinds)):
        return tuple(words.str.lower().unique()), ()
    meant = tuple(words[words.isin(_NAMES)].str.lower())
    if not (is_na := (cells.spellings == "NA").to_numpy(bool)).any():
        return meant, ()
    peers = cells.spellings[~cells.gaps]
    peers = peers.str.fullmatch("[A-Z]{2,5}") & ~peers.str.lower().isin(_ANSWERS[:1] + _ANSWERS[6:])
    among_codes, used = peers.mean() >= 0.8 if len(peers) else False, table.gap_spellings
    declared = table.declared.get(name) == "category" or cells.column.dtype == "category"
    if declared or (among_codes and used and "NA" not in used):
        return (*meant, "na"), ()
    if target and among_codes and differ(np.ones(len(codes), bool), is_na[codes]):
        return (*meant, "na"), ()
    if among_codes and not used and not target:
        doubt = f"In {name!r}, 'NA' was taken as a value. If it stands for a gap, pass --na gap."
        return (*meant, "na"), (doubt,)
    doubt = f"In {name!r}, 'NA' was taken as a gap. If it is a value, pass --na value."
    return meant, (doubt,) * bool(among_codes or target)
