"""The package as users get it, run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def audit_with(source, tmp_path, penguins, **environment):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*pip, source], check=True)
    shutil.copy(penguins, tmp_path)
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")} | environment,
        "text": True,
    }
    where = subprocess.check_output(
        [sys.executable, "-c", "import tabscope; print(tabscope.__file__)"], **options
    )
    assert where.startswith(str(tmp_path))
    command = "audit penguins.csv --target species --html report.html --json audit.json"
    done = subprocess.run(
        [tmp_path / "site" / "bin" / "tabscope", *command.split()],
        check=True,
        capture_output=True,
        **options,
    )
    assert json.loads((tmp_path / "audit.json").read_text())["estimate"]["method"] == "blend"
    assert "<h1>Reliable</h1>" in (tmp_path / "report.html").read_text()
    return done.stderr


def test_the_wheel_audits_and_says_that_it_is_compiling(tmp_path, penguins):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    assert "Compiling" in audit_with(next(tmp_path.glob("*.whl")), tmp_path, penguins)
    assert (tmp_path / "site" / "tabscope" / "py.typed").exists()
    assert list((tmp_path / "site").rglob("*.nbi"))


@pytest.mark.slow
def test_an_install_from_git_audits_even_where_no_cache_can_be_written(tmp_path, penguins):
    (tmp_path / "a file").touch()
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "a file" / "cache"),
    }
    assert "Compiling" in audit_with(f"git+{ROOT.as_uri()}", tmp_path, penguins, **nowhere)
    assert not list(tmp_path.rglob("*.nbi"))
