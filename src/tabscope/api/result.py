"""The result of an audit."""

import copy
from pathlib import Path

import pandas as pd

from tabscope.core.audit_schema import StoredAudit
from tabscope.core.results import AUDIT_FORMAT, Record
from tabscope.core.storage import PathLike, json_bytes, write_files
from tabscope.report import pages, terminal


class Audit:
    """Plain data, and its renderings. docs/formats.md lists the keys."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @classmethod
    def load(cls, path: PathLike) -> "Audit":
        """Read back what ``write_json`` or ``--json`` wrote."""
        return cls(StoredAudit.read(Path(path), AUDIT_FORMAT))

    @property
    def verdict(self) -> str:
        """``reliable``, ``degraded``, ``unreliable`` or ``cannot_assess``."""
        return self._record["verdict"]

    @property
    def reasons(self) -> list[str]:
        """Plain sentences, the most important first."""
        return list(self._record["reasons"])

    @property
    def estimate(self) -> Record:
        """The query's estimated error: ``metric``, ``value``, ``low`` and ``high``."""
        return copy.deepcopy(self._record["estimate"])

    @property
    def predictions(self) -> pd.DataFrame:
        """One row per query row, as ``tabscope predict`` writes them."""
        return pd.DataFrame(self._record["predictions"])

    def to_dict(self) -> Record:
        """The whole result, with no NaN in it."""
        return copy.deepcopy(self._record)

    def to_html(self) -> str:
        """One self-contained page."""
        return pages.audit_page(self._record)

    def write_html(self, path: PathLike) -> None:
        """Write that page. An earlier file is replaced only once the new one is whole."""
        write_files({Path(path): self.to_html().encode()})

    def write_json(self, path: PathLike) -> None:
        """Write ``to_dict()`` in the same way."""
        write_files({Path(path): json_bytes(self._record)})

    def __repr__(self) -> str:
        return terminal.plain(terminal.audit_summary(self._record))

    def _repr_html_(self) -> str:
        return pages.framed(self.to_html())
