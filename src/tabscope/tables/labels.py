"""The one join of labels to their rows, for audits, predictions and monitors.

Labels are held as a frame. ``y`` is the label as a number, with -1 for a class that the context
lacks and NaN for none, and ``text`` is the label as it was written.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted, quoted
from tabscope.tables import ReadOptions, Table, TableLike, Target, sheets
from tabscope.tables.ids import (
    ROW,
    TEXT,
    id_keys,
    may_show_as,
    places_of,
    respelt,
    shared_codes,
    without_zeros,
)
from tabscope.tables.sources import Source, open_source

LabelTables = TableLike | Sequence[TableLike]
NEW_LABELS = ("class", "placeholder")
NO_ROW, SEVERAL_ROWS = -1, -2
NO_ID = ""  # the key of a label that names its row by number alone

_CUT = r"\d{15}0+"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID_LENGTH = 36
_MOST_EDITED = 0.1  # of a sheet's rows. If more differ from the query's, it is of other rows


def check_new_labels(new_labels: str | None) -> None:
    """Refuse any other answer."""
    if new_labels not in (None, *NEW_LABELS):
        raise InputError(f"new_labels must be one of {quoted(NEW_LABELS)}.")


def open_all(tables: LabelTables | None, options: ReadOptions) -> list[Source]:
    """Open one table of labels, or several."""
    if tables is None:
        return []
    sources = tables if isinstance(tables, list | tuple) else [tables]
    options = replace(options, header=True, wanted=(*options.wanted, ROW))
    return [open_source(source, "the labels", options) for source in sources]


def load_all(tables: LabelTables | None, options: ReadOptions) -> list[Table]:
    """The same, each read whole."""
    return [source.whole() for source in open_all(tables, options)]


def as_written(table: Table, target: Target) -> pd.DataFrame:
    """The label of each row, by its position."""
    y = target.encode(table)
    name = table.require(target.name, "the target")
    text = target.spelling.text(table, name).where(table.filled(name) | ~np.isnan(y))
    return pd.DataFrame({"y": y, "text": text.astype(TEXT).array})


def is_real(labels: pd.DataFrame, classify: bool, new_labels: str | None) -> pd.Series:
    """Which labels are sure to be no placeholder, such as ``pending``."""
    if classify and new_labels != "class":
        return labels["y"] >= 0
    return labels["y"].notna()


def addresses(sheet: Table, id: str) -> pd.DataFrame:
    """What a table of labels says of the row that each is for.

    ``key`` is its id, and ``row`` any row number beside that. ``padded`` is whether the table
    shows, by any of its ids, that it has kept their zeros.
    """
    keys = id_keys(sheet, id).reset_index(drop=True)
    rows = NO_ROW if sheet.find(ROW) == sheet.find(id) else sheets.row_numbers(sheet)
    padded = _has_zeros(keys, lookup_keys(keys)).any()
    return pd.DataFrame({"key": keys, "row": rows, "padded": padded})


def lookup_keys(keys: pd.Series) -> pd.Series:
    """What a label's id and its row's have in common.

    That has no zeros, nor the apostrophe of our CSV, nor a UUID's capitals.
    """
    keys = _without_apostrophe(keys.astype(TEXT))
    return without_zeros(respelt(keys, keys.str.len() == _UUID_LENGTH, _with_small_uuids))


def _without_apostrophe(keys: pd.Series) -> pd.Series:
    return respelt(keys, keys.str.startswith("'"), lambda own: own.str.slice(1))


def _with_small_uuids(keys: pd.Series) -> pd.Series:
    small = keys.str.lower()
    return keys if small.equals(keys) else keys.mask(keys.str.fullmatch(_UUID), small)


def find_rows(labels: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    """Find the row of each label of one table, from its ``addresses``.

    ``known`` has the key of each row by its number. Gives the ``number`` of each label's row, which
    may be ``NO_ROW`` or ``SEVERAL_ROWS``, and whether that is ``certain`` whatever rows may follow.
    """
    found, certain = _by_id(labels, known)
    rows = labels["row"].to_numpy(int)
    if (rows >= 0).any():
        found = _with_row_numbers(found, labels["key"], rows, known)
    return pd.DataFrame({"number": found, "certain": certain | (found == rows)}, labels.index)


def _with_row_numbers(
    found: np.ndarray, keys: pd.Series, rows: np.ndarray, known: pd.Series
) -> np.ndarray:
    """The rows that were ``found`` by id, corrected by the row numbers that stand beside the ids."""
    numbered = known.index.get_indexer(rows) >= 0
    found = np.where(numbered & (keys == NO_ID).to_numpy(bool), rows, found)
    # An id that was cut to a spreadsheet's digits may be another row's, so its row number decides.
    cut = (rows >= 0) & (found != rows)
    cut[cut] = keys[cut].str.fullmatch(_CUT).to_numpy(bool)
    found[cut & ~numbered] = NO_ROW
    # A spreadsheet also shows long ids rounded, and makes dates of others. The row numbers then
    # count, if they bear out what is left of the ids.
    if ((found < 0) | cut)[numbered].any():
        ours, theirs = lookup_keys(known.loc[rows[numbered]]), lookup_keys(keys[numbered])
        differ = (ours.array != theirs.array).to_numpy(bool)
        if all(map(may_show_as, ours[differ], theirs[differ])):
            found = np.where(numbered, rows, found)
    return found


def _by_id(labels: pd.DataFrame, known: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The number of each label's row by its id alone, and whether both have the id's own zeros."""
    keys, numbers = labels["key"], np.append(known.index.to_numpy(int), NO_ROW)
    exact = numbers[places_of(keys, known)]
    certain = (exact >= 0) & labels["padded"].to_numpy(bool)
    our_lookups, their_lookups = lookup_keys(known), lookup_keys(keys)
    if our_lookups.equals(known) and their_lookups.equals(keys):  # as whole numbers are
        return exact, certain

    ours, theirs = shared_codes(our_lookups, their_lookups)
    size = max(ours.max(initial=0), theirs.max(initial=0)) + 1
    by_code = np.full(size, NO_ROW)
    by_code[ours] = numbers[:-1]
    by_code[np.bincount(ours, minlength=size) > 1] = SEVERAL_ROWS
    alike = by_code[theirs]
    # An id is another row's if the table has it in two spellings, or if both sides keep zeros.
    spellings = np.bincount(theirs[~keys.duplicated().to_numpy()], minlength=size)[theirs]
    has_zeros = _has_zeros(keys, their_lookups)
    rows_keep_zeros = np.bincount(ours[_has_zeros(known, our_lookups)], minlength=size)[theirs] > 0
    rows_keep_zeros |= (has_zeros & (exact >= 0)).any()
    alike[(exact < 0) & ((spellings > 1) | (has_zeros & rows_keep_zeros))] = NO_ROW
    return np.where(certain, exact, alike), certain


def _has_zeros(keys: pd.Series, lookups: pd.Series) -> np.ndarray:
    return (_without_apostrophe(keys) != lookups).to_numpy(bool)


def one_for_each(
    labels: pd.DataFrame, by: list[str], classify: bool, new_labels: str | None
) -> tuple[pd.DataFrame, int]:
    """One label for each row that the columns ``by`` name, and the count of rows left without.

    A placeholder gives way to a real label. Real labels that contradict each other are all left out.
    """
    repeated = labels.duplicated(by, keep=False).to_numpy()
    if not repeated.any():
        return labels, 0
    several = labels[repeated]
    real = is_real(several, classify, new_labels)
    rows = several.groupby(by, sort=False).ngroup()
    unnumbered = several["y"] < 0 if classify else several["y"].isna()
    meanings = np.where(
        unnumbered, -1 - pd.factorize(several["text"])[0], pd.factorize(several["y"])[0]
    )
    versions = pd.Series(meanings, several.index).where(real).groupby(rows).transform("nunique")
    kept = ~repeated
    kept[repeated] = (real & (versions == 1)) | (versions == 0)
    return labels[kept].drop_duplicates(by, keep="last"), rows[versions > 1].nunique()


def kept_out(name: str, contradicted: int = 0, ambiguous: int = 0, moved: int = 0) -> list[str]:
    """Notes on the labels of a table that were not used."""
    counts = {
        f"{name} gives {counted(contradicted, 'row')} labels that contradict each other, and "
        "they were kept out.": contradicted,
        f"{counted(ambiguous, 'label')} of {name} may be for more than one row, whose ids differ "
        "only in their zeros, and were kept out. Keep the ids as text, or give the column "
        f"{ROW!r} beside them.": ambiguous,
        f"{counted(moved, 'row')} of {name} held other values than the rows of those numbers, "
        "and those labels were kept out.": moved,
    }
    return [note for note, count in counts.items() if count]


def check_same_rows(name: str, moved: np.ndarray) -> None:
    """Refuse a sheet in which more than a few rows are not the rows that their numbers name."""
    if moved.sum() > _MOST_EDITED * len(moved):
        raise InputError(
            f"The rows of {name} hold other values than the query's rows of those numbers. "
            "Give the query as it was when the sheet was written, or join them with --id."
        )


def _moved(sheet: Table, query: Table, target: str, id: str | None) -> np.ndarray:
    """Which rows of a sheet have cells that are not those of the query's row of their number."""
    places = query.frame.index.get_indexer(sheets.row_numbers(sheet))
    skipped = [sheet.find(name) for name in (ROW, target, id) if name is not None]
    columns = (column for _, column in sheets.agreements(sheet, query, places, skipped))
    return sheets.of_other_rows(columns, len(places)) & (places >= 0)


def _numbers(sheet: Table, query: Table, target: str, id: str | None) -> tuple[np.ndarray, int]:
    """The number in the query of each row of a sheet, and how many were kept out for their cells."""
    if id is None and not sheet.find(ROW):
        raise InputError(
            f"{sheet.name} cannot be joined to the query. Name their id column with --id, or give "
            f"it a column {ROW!r} that counts the query's rows from 0."
        )
    if id is None or (sheet.find(ROW) and not sheet.find(id)):
        numbers, moved = sheets.row_numbers(sheet), _moved(sheet, query, target, id)
        check_same_rows(sheet.name, moved)
        is_there = query.frame.index.get_indexer(numbers) >= 0
        return np.where(is_there & ~moved, numbers, NO_ROW), moved.sum()
    known, labels = id_keys(query, id), addresses(sheet, id)
    if np.bincount(shared_codes(known)[0]).max(initial=0) > 1:
        raise InputError(
            f"The id {known[known.duplicated()].iloc[0]!r} names more than one row of "
            f"{query.name}. Labels are joined on the id, so each row needs its own."
        )
    if (labels["row"] >= 0).any():
        moved = _moved(sheet, query, target, id)
        labels.loc[moved | (moved.mean() > _MOST_EDITED), "row"] = NO_ROW
    return find_rows(labels, known)["number"].to_numpy(), 0


def gather(
    query: Table,
    own: bool,
    tables: LabelTables | None,
    target: Target,
    id: str | None,
    options: ReadOptions,
    new_labels: str | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The label of each row of a query, and notes. ``own`` reads the query's own column first.

    A later table's label replaces an earlier one, but a placeholder never replaces a real label.
    """
    classify, notes = bool(target.classes), []
    found = pd.DataFrame({"y": np.nan, "text": pd.Series(None, range(len(query.frame)), TEXT)})
    if own:
        found = as_written(query, target)
    for sheet in load_all(tables, options):
        notes += [f"The table of labels {note}." for note in sheet.notes]
        labels = as_written(sheet, target).dropna(subset="text")
        if labels.empty:
            notes.append(f"{sheet.name} has no label filled in.")
            continue
        numbers, moved = _numbers(sheet.take(labels.index.to_numpy()), query, target.name, id)
        if (numbers == NO_ROW).all():
            raise InputError(
                f"No row of {sheet.name} is a row of the query. Check its ids or row numbers."
            )
        if missed := int((numbers == NO_ROW).sum() - moved):
            notes.append(f"{counted(missed, 'row')} of {sheet.name} matched no row of the query.")
        labels = labels.assign(place=query.frame.index.get_indexer(numbers))[numbers >= 0]
        labels, contradicted = one_for_each(labels, ["place"], classify, new_labels)
        notes += kept_out(sheet.name, contradicted, int((numbers == SEVERAL_ROWS).sum()), moved)
        had_none = ~is_real(found, classify, new_labels).to_numpy()[labels["place"]]
        labels = labels[is_real(labels, classify, new_labels) | had_none]
        standing = np.arange(len(found))
        standing[labels["place"]] = len(found) + np.arange(len(labels))
        found = pd.concat([found, labels[["y", "text"]]]).iloc[standing].reset_index(drop=True)
    return found, notes


def settled(
    found: pd.DataFrame, classify: bool, new_labels: str | None
) -> tuple[np.ndarray, dict[str, int], list[str]]:
    """The labels to score, those that are no class and have not been explained, and notes."""
    check_new_labels(new_labels)
    y = found["y"].to_numpy(float, copy=True)
    unknown = (y < 0) if classify else np.isnan(y) & found["text"].notna().to_numpy()
    counts = found["text"][unknown].value_counts().to_dict()
    if not (classify and new_labels == "class"):
        y[unknown] = np.nan
    return y, *explained(counts, classify, new_labels)


def explained(
    counts: dict[str, int], classify: bool, new_labels: str | None
) -> tuple[dict[str, int], list[str]]:
    """Of labels that are no class or no number, those that nothing explains, and notes on the rest."""
    if not counts or (classify and new_labels is None):
        return counts, []
    which = f"{quoted(counts)}, in {counted(sum(counts.values()), 'row')} of the query,"
    is_class = classify and new_labels == "class"
    return {}, [f"{which} is a new class." if is_class else f"{which} was taken as no label."]
