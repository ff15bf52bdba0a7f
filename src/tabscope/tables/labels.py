"""A query's labels: from its own target column, and from tables that come apart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted, quoted
from tabscope.tables import ReadOptions, Table, TableLike, Target, load
from tabscope.tables.conventions import numbers_of
from tabscope.tables.roles import id_keys, ids
from tabscope.tables.table import loose

LabelTables = TableLike | Sequence[TableLike]
ROW = "row"
_ROUNDING = 0.06  # a spreadsheet saves what it shows, which may be two digits


def as_written(table: Table, target: Target) -> pd.DataFrame:
    """Per row, the label as a number and as it was written."""
    y = target.encode(table)
    name = table.require(target.name, "the target")
    text = target.spelling.text(table, name).where(table.filled(name) | (y < 0))
    return pd.DataFrame({"y": y, "text": text.to_numpy(object, na_value=None)})


def plain_ids(keys: pd.Index) -> pd.Index:
    """Ids as they come back from a spreadsheet, which drops leading zeros and keeps our apostrophe."""
    return keys.str.lstrip("'").str.lstrip("0")


def _agreement(sheet: Table, query: Table, places: np.ndarray, skipped: set[str | None]) -> float:
    """The share of the sheet's numbers that those rows of the query have too; NaN if it has none."""
    alike = [np.zeros(0, bool)]
    for name in set(sheet.frame.columns) - skipped:
        if (own := query.find(name)) and query.kind(own) == sheet.kind(name) == "number":
            with suppress(InputError):  # a column whose decimal mark is in doubt is no witness
                ours = numbers_of(query, own)
                theirs = numbers_of(sheet, name, ours.convention).values[places >= 0]
                close = np.isclose(ours.values[places[places >= 0]], theirs, _ROUNDING, 0)
                alike.append(close[~np.isnan(theirs)])
    found = np.concatenate(alike)
    return float(found.mean()) if found.size else np.nan


def _by_id(sheet: Table, query: Table, id: str) -> np.ndarray:
    ours, theirs = pd.Index(id_keys(query, id)), pd.Index(id_keys(sheet, id))
    if ours.has_duplicates:
        raise InputError(
            f"The id {ours[ours.duplicated()][0]!r} names more than one row of {query.name}. Labels are "
            "joined on the id, so each row needs its own."
        )
    places = ours.get_indexer(theirs)
    if (places < 0).any() and not plain_ids(ours).has_duplicates:
        places = np.where(places < 0, plain_ids(ours).get_indexer(plain_ids(theirs)), places)
    return places


def _places(sheet: Table, query: Table, id: str | None, target: str) -> np.ndarray:
    """For each row of a table of labels, its position in the query, or -1.

    Row numbers mean nothing in another query, so any numbers beside them must bear them out.
    """
    row = sheet.find(ROW)
    if row is None or (id is not None and sheet.find(id) == row):
        if id is None:
            raise InputError(
                f"{sheet.name} cannot be joined to the query. Name their id column with --id, or give "
                f"it a column {ROW!r} that counts the query's rows from 0."
            )
        return _by_id(sheet, query, id)
    places = query.frame.index.get_indexer(sheet.own(sheet.cells[row].fullest("number").values))
    agreement = _agreement(sheet, query, places, {row, sheet.find(target), id and sheet.find(id)})
    if id is not None and sheet.find(id):
        named = _by_id(sheet, query, id)
        # A spreadsheet rounds long ids, and makes dates of others.
        return places if (named < 0).any() and agreement > 0.95 else named
    if agreement < 0.5:
        raise InputError(
            f"The rows of {sheet.name} hold other values than the query's rows of those numbers. "
            "Give the query as it was when the sheet was written, or join them with --id."
        )
    return places


def gather(
    query: Table,
    own: bool,
    tables: LabelTables | None,
    target: Target,
    id: str | None,
    options: ReadOptions,
) -> tuple[pd.DataFrame, list[str]]:
    """``y`` and ``text`` per query row, and notes. ``own`` reads the query's column; a later label wins."""
    found = (
        as_written(query, target)
        if own
        else pd.DataFrame({"y": np.nan, "text": None}, range(len(query.frame)))
    )
    notes = []
    for source in (
        tables if isinstance(tables, list | tuple) else [] if tables is None else [tables]
    ):
        wanted = (*options.wanted, ROW)
        sheet = load(source, "the labels", replace(options, header=True, wanted=wanted))
        notes += [f"The table of labels {note}." for note in sheet.notes]
        written = as_written(sheet, target)
        filled = np.flatnonzero(written["text"].notna())
        if not filled.size:
            notes.append(f"{sheet.name} has no label filled in.")
            continue
        places = _places(sheet.take(filled), query, id, target.name)
        if (places < 0).all():
            raise InputError(
                f"No row of {sheet.name} is a row of the query. Check its ids or row numbers."
            )
        if missed := int((places < 0).sum()):
            notes.append(f"{counted(missed, 'row')} of {sheet.name} matched no row of the query.")
        for place, name in enumerate(found.columns):
            found.iloc[places[places >= 0], place] = written[name].to_numpy()[filled[places >= 0]]
    return found, notes


def sheet_for(rows: list[int], query: Table, target: str, id: str | None) -> pd.DataFrame:
    """These rows for a person to label. The model's answer is left off, as it would sway them."""
    if loose(target) == ROW and id is None:
        raise InputError(
            f"The target is called {ROW!r}, so the sheet needs an id. Name one with --id."
        )
    part = query.take(query.frame.index.get_indexer(rows))
    shown = [
        name for name in part.frame.columns if name not in (part.find(ROW), id and part.find(id))
    ]
    front = {ROW: rows} | ({part.require(id, "the id"): ids(part, id)} if id else {})
    return pd.DataFrame(
        {**front, target: None, **{name: part.frame[name].to_numpy() for name in shown}}
    )


def check_unfilled(path: Path, target: str) -> None:
    """Refuse to write a new sheet over one in which somebody has entered labels."""
    if path.is_file() and path.stat().st_size:
        sheet = load(path, "the sheet", ReadOptions(header=True))
        if not (name := sheet.find(target)) or sheet.filled(name).any():
            raise InputError(
                f"{path} holds labels or another table, which would be lost. Choose another name."
            )


NEW_LABELS = ("class", "placeholder")


def check_new_labels(new_labels: str | None) -> None:
    """Refuse any other answer."""
    if new_labels not in (None, *NEW_LABELS):
        raise InputError(f"new_labels must be one of {quoted(NEW_LABELS)}.")


def settled(
    found: pd.DataFrame, classify: bool, new_labels: str | None
) -> tuple[np.ndarray, dict[str, int], list[str]]:
    """The labels to score, those that are no class and have not been explained, and notes."""
    check_new_labels(new_labels)
    y = found["y"].to_numpy(float, copy=True)
    strange = (y < 0) if classify else np.isnan(y) & found["text"].notna().to_numpy()
    counts = found["text"][strange].value_counts().to_dict()
    which = f"{quoted(counts)}, in {counted(strange.sum(), 'row')} of the query,"
    if not counts:
        return y, {}, []
    if classify and new_labels == "class":
        return y, {}, [f"{which} is a new class."]
    y[strange] = np.nan
    if classify and new_labels is None:
        return y, counts, []
    return y, {}, [f"{which} was taken as no label."]
