import tempfile

import pytest

from tabscope.tables.sources import base


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 64)


@pytest.fixture
def spools(tmp_path, monkeypatch):
    """The folder in which temporary copies are made."""
    (tmp_path / "spools").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spools"))
    return tmp_path / "spools"
