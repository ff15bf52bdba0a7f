"""Labels into a history, whether they come before their rows, with them or after them.

Of several labels for one row a later one stands, unless it is only a retry or a placeholder.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.monitor.batch import text_digest
from tabscope.monitor.history import History
from tabscope.monitor.index import lots
from tabscope.monitor.rows import Rows
from tabscope.report import monitoring as words
from tabscope.tables import Table, sheets
from tabscope.tables import labels as joining
from tabscope.tables.ids import ROW, TEXT, id_keys, keys_of_numbers, shared_codes
from tabscope.tables.labels import NO_ID, NO_ROW, SEVERAL_ROWS, is_real, lookup_keys
from tabscope.tables.pair import table_notes
from tabscope.tables.prepared import Prepared
from tabscope.tables.sources import Source


@dataclass(frozen=True)
class LabelTable:
    """The ``labels`` of one table, with their ``addresses``."""

    name: str
    labels: pd.DataFrame
    notes: Sequence[str] = ()
    is_part: bool = False  # whether it is one file of a folder, to which others may be added


def by_number(labels: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
    """Labels with the ``addresses`` of rows in a stream without ids, whose numbers are their keys."""
    return labels.assign(key=keys_of_numbers(numbers).array, row=NO_ROW, padded=True)


def read(source: Source, prepared: Prepared, id: str | None, history: History) -> list[LabelTable]:
    """A table for each file of a source. Only the labels and their addresses are held."""
    tables = []
    for name, batches in groupby(source.batches(), key=lambda batch: batch.name):
        parts, notes = [], []
        for batch in batches:
            parts.append(_labels_of(batch, prepared, id, history))
            notes = table_notes(**{"table of labels": batch})
        labels = pd.concat(parts, ignore_index=True)
        labels["padded"] = labels["padded"].any()
        if "moved" in labels:
            joining.check_same_rows(name, labels["moved"][labels.pop("compared")].to_numpy())
        tables.append(LabelTable(name, labels, notes, is_part=name != source.name))
    return tables


def _labels_of(sheet: Table, prepared: Prepared, id: str | None, history: History) -> pd.DataFrame:
    if id is None and not sheet.find(ROW):
        raise InputError(
            "Labels are joined on an id column. Name one with --id, or id=; or give them a column "
            f"{ROW!r} that counts the stream's rows from 0."
        )
    labels = joining.as_written(sheet, prepared.target).dropna(subset="text")
    filled = sheet.take(labels.index.to_numpy())
    labels = labels.reset_index(drop=True)
    if id is not None and (sheet.find(id) or not sheet.find(ROW)):
        return labels.join(joining.addresses(filled, id))
    numbers = sheets.row_numbers(filled)
    if (numbers < 0).any():
        id_keys(filled, ROW)  # a blank has a message of its own
        raise InputError(f"{ROW!r} in {sheet.name} must count the stream's rows from 0.")
    labels = by_number(labels, numbers)
    if id is not None:
        labels = labels.assign(key=pd.Series(NO_ID, labels.index, TEXT), row=numbers)
    compared, moved = _moved(filled, numbers, prepared, history)
    return labels.assign(compared=compared, moved=moved)


def _moved(
    sheet: Table, numbers: np.ndarray, prepared: Prepared, history: History
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows of a sheet whose values the history has, and those that have other values."""
    preparation = prepared.preparation
    shared = [
        (
            column,
            sheet.require(column.name, "a feature"),
            int(preparation.owners.searchsorted(place)),
        )
        for place, column in enumerate(preparation.used)
        if column.kind in ("number", "category") and sheet.find(column.name)
    ]
    rows = history.rows.numbered(pd.unique(numbers if shared else numbers[:0]), ["x"])
    rows = rows.take(rows.has("x"))
    places, x = pd.Index(rows.numbers).get_indexer(numbers), rows.matrix("x")
    if not len(rows):
        return places >= 0, places >= 0
    columns = [
        sheets.numbers_agree(column.encode(sheet, name)[0][:, 0], x[:, feature], places)
        for column, name, feature in shared
    ]
    return places >= 0, sheets.of_other_rows(columns, len(numbers)) & (places >= 0)


def meanings(labels: pd.DataFrame, classify: bool) -> list[str]:
    """For each label, a text that is equal for those that say the same."""
    codes, values = pd.factorize(labels["y"], use_na_sentinel=False)
    found = np.array([repr(value) for value in values.tolist()], object)[codes]
    unknown = ~is_real(labels, classify, None).to_numpy()
    found[unknown] = labels["text"][unknown].to_numpy(object)
    return found.tolist()


def _say_the_same(first: pd.DataFrame, second: pd.DataFrame, classify: bool) -> np.ndarray:
    """Row by row, whether two frames have labels of one meaning."""
    real = [is_real(labels, classify, None).to_numpy() for labels in (first, second)]
    same_text = (first["text"].array == second["text"].array).to_numpy(bool, na_value=False)
    return np.where(real[0] | real[1], first["y"].to_numpy() == second["y"].to_numpy(), same_text)


def standing_labels(history: History, numbers: np.ndarray) -> pd.DataFrame:
    """By position, the label of each of these different rows, if it has come and has one."""
    rows = history.rows.numbered(numbers, ["y", "text"])
    if len(rows) == len(numbers):
        return rows.labels
    return rows.labels.set_axis(rows.numbers).reindex(numbers).reset_index(drop=True)


def is_overruled(labels: pd.DataFrame, history: History) -> np.ndarray:
    """Mark the labels that the rows which they ``joined`` have had before, and have lost."""
    overruled = history.overruled(labels["joined"])
    if not overruled:
        return np.zeros(len(labels), bool)
    pairs = zip(labels["joined"].tolist(), meanings(labels, history.about.classify), strict=True)
    return np.array([pair in overruled for pair in pairs], bool)


def _latest(tables: Sequence[pd.DataFrame], by: str, classify: bool) -> pd.DataFrame:
    """Of tables with one label for each row, the last of each. A placeholder replaces no real one."""
    if len(tables) == 1:
        return tables[0]
    labels = pd.concat(tables, ignore_index=True)
    real_ones_last = is_real(labels, classify, None).to_numpy().argsort(kind="stable")
    return labels.iloc[real_ones_last].drop_duplicates(by, keep="last")


@dataclass
class Labelling:
    """One change to a history's labels."""

    history: History
    notes: list[str]
    changed: set[int | None] = field(default_factory=set)  # windows; None for rows that wait
    _unknown: Counter[str] = field(default_factory=Counter)
    _contradicted: int = 0

    def joined(self, table: LabelTable) -> LabelTable:
        """With the ``number`` of each label's row, and the key that it ``joined``."""
        labels = table.labels
        rows = labels["row"].to_numpy()
        known = self.history.rows.keys_like(labels["key"], rows[rows >= 0])
        found = joining.find_rows(labels, known)
        keys = known.array.take(known.index.get_indexer(found["number"]), allow_fill=True)
        if keys.equals(labels["key"].array):  # long ids are then held only once
            keys = labels["key"].array
        return replace(table, labels=labels.assign(**found, joined=keys))

    def digests(self, tables: Sequence[LabelTable]) -> list[str]:
        """Hashes of ``joined`` tables that come together, in any order of rows and any spelling.

        The first is of their ids as they were sent, and any second as the history has them.
        """
        as_sent, as_joined = [], []
        for labels in (table.labels for table in tables):
            keys = sent = labels["key"]
            if (labels["row"] >= 0).any():
                numbers = keys_of_numbers(labels["row"].to_numpy()).array
                sent = keys.mask(labels["row"] >= 0, keys + " " + numbers)
            as_sent.append(sent)
            as_joined.append(labels["joined"].fillna(keys.mask(keys == NO_ID, sent)))
        if all(map(pd.Series.equals, as_sent, as_joined)):
            return [self._digest(tables, as_sent)]
        return [self._digest(tables, as_sent), self._digest(tables, as_joined)]

    def _digest(self, tables: Sequence[LabelTable], keys: Sequence[pd.Series]) -> str:
        classify, parts = self.history.about.classify, []
        for table, own, codes in zip(tables, keys, shared_codes(*keys), strict=True):
            labels = table.labels[["y", "text"]].assign(key=own, code=codes)
            parts.append(joining.one_for_each(labels, ["code"], classify, None)[0])
        labels = _latest(parts, "code", classify)
        order = labels["key"].array.argsort()

        def texts() -> Iterator[list[str]]:
            for lot in lots(len(order)):
                own = labels.iloc[order[lot]]
                pairs = np.empty((len(own), 2), object)
                pairs[:, 0], pairs[:, 1] = own["key"].to_numpy(object), meanings(own, classify)
                yield pairs.ravel().tolist()

        return f"labels {text_digest(texts())}"

    def take_tables(self, tables: Sequence[LabelTable], are_retries: Sequence[bool]) -> None:
        """Take ``joined`` tables of labels, in their order. A retry only labels rows that have none."""
        history, classify, repeated = self.history, self.history.about.classify, []
        self._count_unknown(table.labels for table in tables)
        self.remark("")
        for table, is_retry in zip(tables, are_retries, strict=True):
            if "moved" in table.labels:
                self.notes += joining.kept_out(table.name, moved=table.labels["moved"].sum())
                table = replace(table, labels=table.labels[~table.labels["moved"]])
            sheet = history.about.sheets
            history.change_about(sheets=sheet + 1)
            if is_retry:
                repeated.append(self._resolve(table, sheet=None))
            else:
                self._take(self._resolve(table, sheet))
        if not repeated:
            return
        latest = _latest(repeated, "number", classify)
        standing = standing_labels(history, latest["number"].to_numpy())
        unlabelled = standing["text"].isna().to_numpy()
        self._put(latest[unlabelled].assign(certain=True))
        replaced = int((~unlabelled & ~_say_the_same(standing, latest, classify)).sum())
        if replaced:
            self.notes.append(words.repeated_labels(replaced))

    def meet_rows(self, rows: Rows) -> None:
        """Give rows that have just come the labels that came before them.

        A label that went to the only row with its id, less any zeros, is in doubt once there are two.
        """
        history = self.history
        if not (len(rows) and history.about.sheets):
            return
        alike = history.rows.numbers_like(rows.keys)
        twins = history.rows.numbered(
            alike[alike < rows.numbers[0]], ["key", "y", "text", "sent_as"]
        )
        self._take_back(twins.take(twins.has("sent_as")))
        for sheet, labels in history.early_labels.take(rows.keys, rows.numbers).groupby("sheet"):
            self._take(self._resolve(self.joined(LabelTable("a table of labels", labels)), sheet))

    def _take_back(self, rows: Rows) -> None:
        """Make these rows' labels early ones again, under the ids that they were sent with."""
        if not len(rows):
            return
        keys, nothing = rows.texts("sent_as"), pd.Series(None, range(len(rows)), TEXT)
        keys = keys.mask(keys == "", rows.keys)
        padded = (lookup_keys(keys) != keys).to_numpy(bool)
        self.history.early_labels.add(
            rows.labels.assign(key=keys, row=NO_ROW, padded=padded, sheet=0)
        )
        cleared = rows.with_columns(y=np.full(len(rows), np.nan), text=nothing, sent_as=nothing)
        self.changed |= self.history.rows.change(cleared)

    def take_own(self, labels: pd.DataFrame) -> None:
        """Take a batch's own labels, which never bring back one that was overruled.

        Each has its row's ``number`` and the key that it ``joined``, and says whether it
        ``replaces`` a label that is there. A row that comes again may correct its label. Its first
        coming may be the retry of a run that failed, so it then gives way.
        """
        if labels.empty:
            return
        about = self.history.about
        labels, contradicted = joining.one_for_each(
            labels, ["number"], about.classify, about.new_labels
        )
        self._contradicted += contradicted
        labels = labels.assign(key=labels["joined"], certain=True)
        self._take(labels[~is_overruled(labels, self.history)])
        self._count_unknown([labels])

    def remark(self, name: str) -> None:
        """Add the notes on the labels so far, which the batches of ``name`` may have brought."""
        about = self.history.about
        self.notes += joining.kept_out(name, self._contradicted)
        if self._unknown:
            self.notes.append(words.unknown_labels(self._unknown, about.classify, about.new_labels))

    def _resolve(self, table: LabelTable, sheet: int | None) -> pd.DataFrame:
        """One label for each row that has come, of a ``joined`` table.

        Labels of rows that have not come are kept under the number ``sheet``, if one is given.
        """
        labels, numbers = table.labels, table.labels["number"].to_numpy()
        rules = self.history.about.classify, self.history.about.new_labels
        found, contradicted = joining.one_for_each(labels[numbers >= 0], ["number"], *rules)
        early = labels[numbers == NO_ROW]
        early = early.assign(code=shared_codes(early["key"])[0])
        early, contradicted_early = joining.one_for_each(early, ["code", "row"], *rules)
        ambiguous = int((numbers == SEVERAL_ROWS).sum())
        self.notes += joining.kept_out(table.name, contradicted + contradicted_early, ambiguous)
        if sheet is not None and len(early):
            self.history.early_labels.add(early.assign(sheet=sheet))
        return found.assign(replaces=True)

    def _take(self, labels: pd.DataFrame) -> None:
        """Give each label to the row of its ``number``, if that has none or it ``replaces`` one.

        What may be a placeholder, such as ``pending``, always gives way to a real label.
        """
        history, classify = self.history, self.history.about.classify
        before = standing_labels(history, labels["number"].to_numpy())
        had_one = before["text"].notna().to_numpy()
        differs = had_one & ~_say_the_same(before, labels, classify)
        was_real, real = (
            is_real(own, classify, history.about.new_labels).to_numpy() for own in (before, labels)
        )
        replaces = np.where(was_real != real, real, labels["replaces"])
        for losers, lost in ((before, differs & replaces), (labels, differs & ~replaces)):
            places = np.flatnonzero(lost)
            for own in (places[lot] for lot in lots(len(places))):
                keys = labels["joined"].iloc[own].tolist()
                history.overrule(zip(keys, meanings(losers.iloc[own], classify), strict=True))
        self._put(labels[~had_one | (differs & replaces)])

    def _put(self, labels: pd.DataFrame) -> None:
        sent_as = labels["key"].mask(labels["key"] == labels["joined"], "")
        changes = Rows.of(
            number=labels["number"],
            y=labels["y"].to_numpy(),
            text=labels["text"],
            sent_as=sent_as.mask(labels["certain"]),
        )
        self.changed |= self.history.rows.change(changes)

    def _count_unknown(self, tables: Iterable[pd.DataFrame]) -> None:
        for labels in tables:
            unknown = labels["text"][~is_real(labels, self.history.about.classify, None)]
            self._unknown.update(unknown.value_counts(sort=False).to_dict())
