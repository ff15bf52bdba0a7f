"""The result of an audit."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.console import RenderableType

from tabscope.core.audit_schema import StoredAudit
from tabscope.core.errors import InputError, whole_number
from tabscope.core.results import AUDIT_FORMAT, Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.report import metric_table, pages, terminal
from tabscope.report.deciding import deciding_metric
from tabscope.report.spreadsheet import check_table_name, table_bytes, table_writer
from tabscope.tables import Table, sheets
from tabscope.tables.ids import ROW, id_type


class AuditedRows(NamedTuple):
    """What an audit keeps of its query, and never stores."""

    table: Table  # all its rows or, of a long one, its sample
    id: str | None
    predict: Callable[[], Iterator[pd.DataFrame]] | None  # reads a long one again, in batches


class Audit:
    """Typed sections, and their renderings. docs/formats.md lists the keys of ``to_dict()``."""

    def __init__(self, sections: StoredAudit, query: AuditedRows | None = None) -> None:
        self._sections, self._query = sections, query

    @classmethod
    def load(cls, path: PathLike) -> "Audit":
        """Read back the file at ``path``, which ``write_json`` or ``--json`` wrote."""
        return cls(StoredAudit.model_validate(StoredAudit.read(Path(path), AUDIT_FORMAT)))

    @property
    def verdict(self) -> str:
        """``reliable``, ``uncertain``, ``degraded``, ``unreliable`` or ``cannot_assess``."""
        return self._sections.verdict

    @property
    def reasons(self) -> list[str]:
        """Plain sentences, the most important first."""
        return list(self._sections.reasons)

    @property
    def estimate(self) -> Record:
        """The query's error without its labels: ``metric``, ``value``, ``low`` and ``high``."""
        return self._sections.estimate.model_dump()

    @property
    def with_labels(self) -> Record | None:
        """The whole query's error given its ``labels``, or None if it has none."""
        found = self._sections.with_labels
        return found.model_dump() if found else None

    @property
    def metrics(self) -> Record:
        """By name, each metric's ``reference``, ``value``, ``low``, ``high`` and ``observed``."""
        return {name: entry.model_dump() for name, entry in self._sections.metrics.items()}

    @property
    def deciding_metric(self) -> str:
        """The name of the metric whose limit stands worst, with which every rendering leads."""
        keys = {"verdict", "estimate", "metrics", "limits"}
        return deciding_metric(self._sections.model_dump(include=keys), self._sections.requirements)

    @property
    def predictions(self) -> pd.DataFrame:
        """One row per query row, as ``tabscope predict`` writes them.

        A long query is read and predicted again for this. ``write_predictions`` holds less of it.
        """
        return pd.concat(self._predictions_in_batches(), ignore_index=True)

    def write_predictions(self, path: PathLike) -> None:
        """Write ``predictions`` to a CSV, TSV or Parquet file at ``path``, a batch at a time."""
        path, types = Path(path), {}
        check_table_name(path)
        if self._query and self._query.id:
            types["id"] = id_type(self._query.table, self._query.id)
        with table_writer(path, types) as write:
            for frame in self._predictions_in_batches():
                write(frame)

    def _predictions_in_batches(self) -> Iterable[pd.DataFrame]:
        if self._sections.predictions is not None:
            return [pd.DataFrame(self._sections.predictions)]
        if not (self._query and self._query.predict):
            raise InputError(
                "This audit's query was too long for its predictions to be stored with it. "
                "Run the audit again, and write them with --out or write_predictions."
            )
        return self._query.predict()

    def rows_to_label(self, count: int = 30) -> list[int]:
        """The unlabelled rows whose labels would tell most, as row numbers counted from 0.

        Args:
            count: How many. Rows that already have a label are taken into account.

        Example:
            >>> import tabscope
            >>> from sklearn.datasets import load_wine
            >>> wine = load_wine(as_frame=True).frame
            >>> context, query = wine[::2], wine[1::2].reset_index(drop=True)
            >>> rows = tabscope.audit(context, "target", query.drop(columns="target")).rows_to_label(10)
            >>> query["target"] = query["target"].where(query.index.isin(rows))
            >>> tabscope.audit(context, "target", query).with_labels["labels"]
            10
        """
        if not (labelling := self._sections.labelling):
            raise InputError("This audit is from a release that chose no rows. Run it again.")
        unlabelled = labelling.order[: len(labelling.order) - len(labelling.labelled)]
        chosen = sorted(unlabelled[: whole_number("The number of rows", count, 1)])
        if self._sections.predictions is None:
            return chosen
        return np.array(self._sections.predictions["row"])[chosen].tolist()

    def to_label(self, count: int = 30) -> pd.DataFrame:
        """Those ``count`` rows with an empty target column, to fill in and hand back as ``labels``."""
        rows, target = self.rows_to_label(count), self._sections.target.name
        if self._query is None:
            return pd.DataFrame({ROW: rows, target: None})
        return sheets.sheet_for(rows, self._query.table, target, self._query.id)

    def write_to_label(self, path: PathLike, count: int = 30) -> None:
        """Write that sheet of ``count`` rows to ``path``, unless one there already holds labels."""
        path, sheet = Path(path), self.to_label(count)
        query, id, _ = self._query or (None, None, None)
        check_table_name(path)
        sheets.check_unfilled(path, self._sections.target.name, list(sheet.columns), query)
        if sheet.empty:
            raise InputError(
                "Every row of the query that can be labelled has a label, so there is no sheet to write."
            )
        types = {query.require(id, "the id"): id_type(query, id)} if query and id else {}
        write_files({path: table_bytes(sheet, path, types)})

    def to_dict(self) -> Record:
        """The whole result, with no NaN in it."""
        return self._sections.model_dump(mode="json", exclude_unset=True)

    def to_frame(self) -> pd.DataFrame:
        """A row for each segment and metric, in the columns of a monitor's. The whole's is null."""
        return metric_table.of_audit(self._sections.model_dump(exclude={"predictions"}))

    def summary(self) -> RenderableType:
        """What the command prints."""
        return terminal.audit_summary(self._sections.model_dump(mode="json"))

    def to_html(self) -> str:
        """One self-contained page."""
        count = pages.listed_rows(self._sections.labels_needed)
        to_label = self.rows_to_label(count) if self._sections.labelling else []
        return pages.audit_page(self._sections.model_dump(mode="json"), to_label)

    def write_html(self, path: PathLike) -> None:
        """Write that page to ``path``. An earlier file is replaced only once the new one is whole."""
        write_files({Path(path): self.to_html().encode()})

    def write_json(self, path: PathLike) -> None:
        """Write ``to_dict()`` to ``path`` in the same way."""
        write_files({Path(path): json_bytes(self.to_dict())})

    def write_table(self, path: PathLike) -> None:
        """Write ``to_frame()`` to ``path``, as CSV, TSV or Parquet."""
        write_files({Path(path): metric_table.as_bytes(self.to_frame(), Path(path))})

    def __repr__(self) -> str:
        return terminal.plain(self.summary())

    def _repr_html_(self) -> str:
        return pages.framed(self.to_html())
