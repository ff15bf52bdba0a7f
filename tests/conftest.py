import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import servers

from tabscope.cli import main
from tabscope.models import on_device

ROOT = Path(__file__).parent.parent

gc.set_threshold(100_000, 20, 100)  # as the program does
os.environ.pop("TABSCOPE_NOTIFY", None)  # no test may page anyone
os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', '')}"


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture
def on_cpu():
    """For a test of what holds only on a CPU, on a machine that has a GPU too."""
    with on_device("cpu"):
        yield


def _work_in_a_copy(release, tmp_path, monkeypatch):
    for source in (ROOT / "examples" / "credit", ROOT / "tests" / "data" / "stored" / release):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of what release 0.1.0 stored, beside the tables that it was made from."""
    return _work_in_a_copy("0.1.0", tmp_path, monkeypatch)


@pytest.fixture
def stored_by_0_2(tmp_path, monkeypatch):
    """The same for release 0.2.0."""
    return _work_in_a_copy("0.2.0", tmp_path, monkeypatch)


def _loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    income = np.exp(rng.normal(10.5, 0.5, rows)).round(2)
    debt = (0.3 + 0.1 * rng.standard_normal(rows)).round(3)
    region = rng.choice(["North", "South", "East"], rows)
    risk = -5 * np.log(income / 36000) + 12 * (debt - 0.3) + 1.0 * (region == "South")
    return pd.DataFrame(
        {
            "income": income,
            "spending": (income * np.exp(rng.normal(-1, 0.3, rows))).round(2),
            "debt": debt,
            "region": region,
            "age": rng.integers(20, 70, rows),
            "default": np.where(risk + rng.logistic(size=rows) > 1, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def loans():
    """A maker of credit tables, in which income matters most and age not at all."""
    return _loans


@pytest.fixture
def webhook():
    with servers.webhook() as server:
        yield server


@pytest.fixture
def run(capsys):
    """Run the command line in this process. Gives the exit status, the output and the errors."""

    def command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture(scope="module")
def no_repair():
    """For a file of many audits with labels, in which the repair would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tabscope.auditing.auditor.repair", lambda *_, **__: None)
        yield
