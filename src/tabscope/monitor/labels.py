"""Labels into a history, whether they come before their rows, with them or after them.

Of several labels for one row a later one stands, unless it is only a retry or a placeholder.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.monitor.batch import text_digest
from tabscope.monitor.history import History, Label
from tabscope.report import monitoring as words
from tabscope.tables import Table, sheets
from tabscope.tables import labels as joining
from tabscope.tables.ids import ROW, id_keys
from tabscope.tables.labels import NO_ROW, SEVERAL_ROWS, lookup_keys
from tabscope.tables.prepared import Prepared


def labels_of(frame: pd.DataFrame, history: History) -> list[Label]:
    """Each row of a frame of ``y`` and ``text``, as it is stored."""
    known = joining.is_real(frame, history.about.classify, new_labels=None)
    rows = zip(frame["y"].tolist(), frame["text"].tolist(), known.tolist(), strict=True)
    return [Label(y if is_known else None, str(text)) for y, text, is_known in rows]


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
    if id is not None:
        return labels.join(joining.addresses(filled, id))
    numbers = sheets.row_numbers(filled)
    if (numbers < 0).any():
        id_keys(filled, ROW)  # a blank has a message of its own
        raise InputError(f"{ROW!r} in {sheet.name} must count the stream's rows from 0.")
    labels = by_number(labels, numbers)
    return labels.assign(moved=_moved(filled, numbers, prepared, history))


def _moved(sheet: Table, numbers: np.ndarray, prepared: Prepared, history: History) -> np.ndarray:
    """Which rows of a sheet have features that the stream's rows of their numbers do not."""
    preparation, moved = prepared.preparation, np.zeros(len(numbers), bool)
    shared = [
        (column, name, int(preparation.owners.searchsorted(place)))
        for place, column in enumerate(preparation.used)
        if column.kind in ("number", "category") and (name := sheet.find(column.name))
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

    def digests(self, tables: Sequence[pd.DataFrame]) -> list[str]:
        """Hashes of tables that come together, in any order of rows and however labels are spelt.

        The first is of their ids as they were sent, and the second as the history has them.
        """
        as_sent, as_joined = [], []
        for table in tables:
            numbered = table["key"] + " " + table["row"].astype("string[pyarrow]")
            as_sent.append(table.assign(key=table["key"].mask(table["row"] >= 0, numbered)))
            as_joined.append(table.assign(key=self._joined(table)["joined"].fillna(table["key"])))
        return [self._digest(as_sent), self._digest(as_joined)]

    def _digest(self, tables: Sequence[pd.DataFrame]) -> str:
        labels: dict[str, Label] = {}
        for table in tables:
            table, _ = joining.one_for_each(table, ["key"], self.history.about.classify, None)
            for key, label in zip(
                table["key"].tolist(), labels_of(table, self.history), strict=True
            ):
                if label.y is not None or key not in labels or labels[key].y is None:
                    labels[key] = label
        texts = [text for key in sorted(labels) for text in (key, labels[key].meaning)]
        return f"labels {text_digest(texts)}"

    def take_tables(self, tables: Sequence[pd.DataFrame], is_retry: bool) -> None:
        """Take tables of labels, in their order. A retry only labels rows that have no label."""
        history, latest = self.history, dict[str, Label]()
        self._remark([label for table in tables for label in labels_of(table, history)])
        for table in tables:
            if "moved" in table and len(table):
                self.notes += joining.kept_out(table["name"].iloc[0], moved=table["moved"].sum())
                table = table[~table["moved"]]
            sheet = history.about.sheets
            history.change_about(sheets=sheet + 1)
            for key, label, sent_as in self._resolve(table, None if is_retry else sheet):
                if not is_retry:
                    self._take(key, label, replaces=True, sent_as=sent_as)
                elif label.y is not None or key not in latest:
                    latest[key] = label
        replaced = 0
        for key, label in latest.items():
            standing = history.label(key)
            if standing is None:
                self._take(key, label, replaces=False)
            elif standing.meaning != label.meaning:
                replaced += 1
        if replaced:
            self.notes.append(words.repeated_labels(replaced))

    def meet_rows(self, keys: list[str], numbers: list[int]) -> None:
        """Give rows that have just come the labels that came before them.

        A label that went to the only row with its id, less any zeros, is in doubt once there are two.
        """
        history = self.history
        if not keys:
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
            for key, label, sent_as in self._resolve(table, sheet):
                self._take(key, label, replaces=True, sent_as=sent_as)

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
        own = labels_of(labels, self.history)
        for key, label, replaces in zip(labels["key"], own, labels["replaces"], strict=True):
            if not self.history.is_overruled(key, label):
                self._take(key, label, replaces)
        self._remark(own)

    def _joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table's labels, with the ``number`` of each one's row and the key that it ``joined``."""
        rows = table["row"][table["row"] >= 0].tolist()
        known = self.history.keys_like(lookup_keys(table["key"]), rows)
        found = joining.find_rows(table, known)
        return table.join(found).assign(joined=known.reindex(found["number"]).to_numpy())

    def _resolve(
        self, table: pd.DataFrame, sheet: int | None
    ) -> list[tuple[str, Label, str | None]]:
        """Each row's key and label, and its id as sent if that is in any doubt.

        Labels of rows that have not come are kept under the number ``sheet``, if one is given.
        """
        if table.empty:
            return []
        about, table = self.history.about, self._joined(table)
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
        sent_as = found["key"].mask(found["certain"]).to_numpy(object, na_value=None)
        return list(
            zip(found["joined"].tolist(), labels_of(found, self.history), sent_as, strict=True)
        )

    def _take(self, key: str, label: Label, replaces: bool, sent_as: str | None = None) -> None:
        """What may be a placeholder, such as ``pending``, always gives way to a real label."""
        history = self.history
        standing = history.label(key)
        if standing is not None:
            if standing.meaning == label.meaning:
                return
            if (label.y is None) != (standing.y is None) and not self._all_are_real():
                replaces = label.y is not None
            history.overrule(key, standing.meaning if replaces else label.meaning)
            if not replaces:
                return
        history.put_label(key, label, sent_as)
        self.changed.add(key)

    def _all_are_real(self) -> bool:
        about = self.history.about
        return about.classify and about.new_labels == "class"

    def _remark(self, labels: list[Label]) -> None:
        about = self.history.about
        if unknown := [label.text for label in labels if label.y is None]:
            self.notes.append(words.unknown_labels(unknown, about.classify, about.new_labels))
