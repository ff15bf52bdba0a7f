"""Labels into a history, whether they come before their rows, with them or after them.

Of several labels for one row a later one stands, unless it is only a retry or a placeholder.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.monitor.batch import text_digest
from tabscope.monitor.history import History
from tabscope.monitor.records import Label
from tabscope.report import monitoring as words
from tabscope.tables import Table, sheets
from tabscope.tables import labels as joining
from tabscope.tables.ids import ROW, id_keys
from tabscope.tables.labels import NO_ID, NO_ROW, SEVERAL_ROWS, lookup_keys
from tabscope.tables.prepared import Prepared


def labels_of(frame: pd.DataFrame, history: History) -> list[Label]:
    """Each row of a frame of ``y`` and ``text``, as it is stored."""
    known = joining.is_real(frame, history.about.classify, new_labels=None)
    y = frame["y"].astype(object).where(known, None)
    return list(map(cache(Label), y.tolist(), frame["text"].tolist()))  # equal ones are made once


def by_number(labels: pd.DataFrame, numbers: Sequence[int] | np.ndarray) -> pd.DataFrame:
    """Labels with the ``addresses`` of rows in a stream without ids, whose numbers are their keys."""
    keys = pd.array(list(map(str, numbers)), "string[pyarrow]")
    return labels.assign(key=keys, row=NO_ROW, padded=True)


def read(sheet: Table, prepared: Prepared, id: str | None, history: History) -> pd.DataFrame:
    """The labels that a table holds, with their ``addresses`` and the table's ``name``."""
    if id is None and not sheet.find(ROW):
        raise InputError(
            "Labels are joined on an id column. Name one with --id, or id=; or give them a column "
            f"{ROW!r} that counts the stream's rows from 0."
        )
    labels = joining.as_written(sheet, prepared.target).dropna(subset="text")
    filled = sheet.take(labels.index.to_numpy())
    labels = labels.reset_index(drop=True).assign(name=sheet.name)
    if id is not None and (sheet.find(id) or not sheet.find(ROW)):
        return labels.join(joining.addresses(filled, id))
    numbers = sheets.row_numbers(filled)
    if (numbers < 0).any():
        id_keys(filled, ROW)  # a blank has a message of its own
        raise InputError(f"{ROW!r} in {sheet.name} must count the stream's rows from 0.")
    labels = by_number(labels, numbers)
    if id is not None:
        labels = labels.assign(key=pd.Series(NO_ID, labels.index, "string[pyarrow]"), row=numbers)
    return labels.assign(moved=_moved(filled, numbers, prepared, history))


def _moved(sheet: Table, numbers: np.ndarray, prepared: Prepared, history: History) -> np.ndarray:
    """Which rows of a sheet have features that the stream's rows of their numbers do not."""
    preparation, moved = prepared.preparation, np.zeros(len(numbers), bool)
    shared = [
        (
            column,
            sheet.require(column.name, "a feature"),
            int(preparation.owners.searchsorted(place)),
        )
        for place, column in enumerate(preparation.used)
        if column.kind in ("number", "category") and sheet.find(column.name)
    ]
    rows = history.rows_numbered(numbers.tolist() if shared else [])
    if rows.x is None:
        return moved
    places = pd.Index(rows.numbers).get_indexer(numbers)
    columns = [
        sheets.numbers_agree(column.encode(sheet, name)[0][:, 0], rows.x[:, feature], places)
        for column, name, feature in shared
    ]
    moved = sheets.of_other_rows(columns, len(numbers)) & (places >= 0)
    joining.check_same_rows(sheet.name, moved[places >= 0])
    return moved


@dataclass
class Labelling:
    """One change to a history's labels. ``changed`` gathers the keys of the rows that it relabels."""

    history: History
    notes: list[str]
    changed: set[str] = field(default_factory=set)

    def joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table's labels, with the ``number`` of each one's row and the key that it ``joined``."""
        rows = table["row"][table["row"] >= 0].tolist()
        known = self.history.keys_like(lookup_keys(table["key"]).tolist(), rows)
        found = joining.find_rows(table, known)
        return table.join(found).assign(joined=known.reindex(found["number"]).array)

    def digests(self, tables: Sequence[pd.DataFrame]) -> list[str]:
        """Hashes of ``joined`` tables that come together, in any order of rows and any spelling.

        The first is of their ids as they were sent, and any second as the history has them.
        """
        as_sent, as_joined = [], []
        for table in tables:
            keys = table["key"]
            sent = keys.mask(table["row"] >= 0, keys + " " + table["row"].astype("string[pyarrow]"))
            as_sent.append(sent)
            as_joined.append(table["joined"].fillna(keys.mask(keys == NO_ID, sent)))
        if all(map(pd.Series.equals, as_sent, as_joined)):
            return [self._digest(tables, as_sent)]
        return [self._digest(tables, as_sent), self._digest(tables, as_joined)]

    def _digest(self, tables: Sequence[pd.DataFrame], keys: Sequence[pd.Series]) -> str:
        labels, classify = dict[str, Label](), self.history.about.classify
        for table, own in zip(tables, keys, strict=True):
            table, _ = joining.one_for_each(table.assign(key=own), ["key"], classify, None)
            _add_later(labels, table["key"].tolist(), labels_of(table, self.history))
        meanings = {label: label.meaning for label in set(labels.values())}
        texts = [text for key in sorted(labels) for text in (key, meanings[labels[key]])]
        return f"labels {text_digest(texts)}"

    def take_tables(self, tables: Sequence[pd.DataFrame], is_retry: bool) -> None:
        """Take ``joined`` tables of labels, in their order. A retry only labels rows that have none."""
        history, latest = self.history, dict[str, Label]()
        self._remark(tables)
        for table in tables:
            if "moved" in table and len(table):
                self.notes += joining.kept_out(table["name"].iloc[0], moved=table["moved"].sum())
                table = table[~table["moved"]]
            sheet = history.about.sheets
            history.change_about(sheets=sheet + 1)
            if is_retry:
                found = self._resolve(table, sheet=None)
                _add_later(latest, found["joined"].tolist(), labels_of(found, history))
            else:
                self._take(self._resolve(table, sheet))
        standing = history.labels(latest)
        unlabelled = [key for key in latest if key not in standing]
        history.put_labels((key, latest[key], None) for key in unlabelled)
        self.changed.update(unlabelled)
        replaced = sum(
            label != latest[key] and label.meaning != latest[key].meaning
            for key, label in standing.items()
        )
        if replaced:
            self.notes.append(words.repeated_labels(replaced))

    def meet_rows(self, keys: list[str], numbers: list[int]) -> None:
        """Give rows that have just come the labels that came before them.

        A label that went to the only row with its id, less any zeros, is in doubt once there are two.
        """
        history = self.history
        if not (keys and history.about.sheets):
            return
        lookups = lookup_keys(pd.Series(keys, dtype=object)).tolist()
        earlier_twins = history.keys_like(lookups).drop(numbers)
        for key, id, label in history.take_back_labels(earlier_twins):
            self.changed.add(key)
            padded = bool(lookup_keys(pd.Series([id])).iloc[0] != id)
            again = {"key": [id], "row": NO_ROW, "padded": padded, **label._asdict()}
            history.add_early_labels(pd.DataFrame(again), sheet=0)
        early = history.take_early_labels(lookups, numbers).assign(name="a table of labels")
        if history.about.classify:
            early["y"] = early["y"].fillna(-1)
        for sheet, table in early.groupby("sheet"):
            self._take(self._resolve(self.joined(table), sheet))

    def take_own(self, labels: pd.DataFrame, name: str) -> None:
        """Take a batch's own labels, which never bring back one that was overruled.

        Each has its row's ``key``, and says whether it ``replaces`` a label that is there. A row
        that comes again may correct its label. Its first coming may be the retry of a run that
        failed, so it then gives way.
        """
        if labels.empty:
            return
        about = self.history.about
        labels, contradicted = joining.one_for_each(
            labels, ["key"], about.classify, about.new_labels
        )
        self.notes += joining.kept_out(name, contradicted)
        keys = labels["key"].tolist()
        overruled, own = self.history.overruled(keys), labels_of(labels, self.history)
        fresh = [
            (key, label.meaning) not in overruled for key, label in zip(keys, own, strict=True)
        ]
        self._take(labels.assign(joined=keys, certain=True)[fresh])
        self._remark([labels])

    def _resolve(self, table: pd.DataFrame, sheet: int | None) -> pd.DataFrame:
        """One label for each row that has come, of a ``joined`` table.

        Labels of rows that have not come are kept under the number ``sheet``, if one is given.
        """
        if table.empty:
            return table.assign(replaces=True)
        about = self.history.about
        one_for_each = partial(
            joining.one_for_each, classify=about.classify, new_labels=about.new_labels
        )
        found, contradicted = one_for_each(table[table["number"] >= 0], ["number"])
        early, contradicted_early = one_for_each(table[table["number"] == NO_ROW], ["key", "row"])
        ambiguous = int((table["number"] == SEVERAL_ROWS).sum())
        self.notes += joining.kept_out(
            table["name"].iloc[0], contradicted + contradicted_early, ambiguous
        )
        if sheet is not None and len(early):
            self.history.add_early_labels(early, sheet)
        return found.assign(replaces=True)

    def _take(self, table: pd.DataFrame) -> None:
        """Give each label to the row that it ``joined``, if that has none or it ``replaces`` one.

        What may be a placeholder, such as ``pending``, always gives way to a real label.
        """
        history, keys = self.history, table["joined"].tolist()
        all_are_real = history.about.classify and history.about.new_labels == "class"
        ids_in_doubt = table["key"].mask(table["certain"]).to_numpy(object, na_value=None)
        standing, taken, overruled = history.labels(keys), [], []
        rows = zip(keys, labels_of(table, history), ids_in_doubt, table["replaces"], strict=True)
        for key, label, sent_as, replaces in rows:
            before = standing.get(key)
            if before is not None:
                if before.meaning == label.meaning:
                    continue
                if (label.y is None) != (before.y is None) and not all_are_real:
                    replaces = label.y is not None
                overruled.append((key, before.meaning if replaces else label.meaning))
            if before is None or replaces:
                taken.append((key, label, sent_as))
                self.changed.add(key)
        history.overrule(overruled)
        history.put_labels(taken)

    def _remark(self, tables: Sequence[pd.DataFrame]) -> None:
        about, unknown = self.history.about, []
        for table in tables:
            unknown += table["text"][~joining.is_real(table, about.classify, None)].tolist()
        if unknown:
            self.notes.append(words.unknown_labels(unknown, about.classify, about.new_labels))


def _add_later(labels: dict[str, Label], keys: list[str], later: list[Label]) -> None:
    """Put the labels of a later table among those so far. A placeholder replaces no real one."""
    for key, label in zip(keys, later, strict=True):
        if label.y is not None or key not in labels or labels[key].y is None:
            labels[key] = label
