"""This tree against release 0.2.0, which is taken from git. The two run in turn, on one thread."""

import compileall
import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from tables import audit_command, tables
from timing import in_turn, process

RELEASE, ROOT = "7a8cfc8", Path(__file__).parents[1]
_SCRATCH = tempfile.TemporaryDirectory()


@cache
def _trees() -> tuple[Path, Path]:
    """The release's and ours. Each has its bytecode, as once installed, and its kernels."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(_SCRATCH.name, filter="data")
    trees = Path(_SCRATCH.name), ROOT
    for tree in trees:
        compileall.compile_dir(tree / "src", quiet=1)
        penguins = ROOT / "examples" / "penguins.csv"
        process(
            "-m", "tabscope", "audit", penguins, "--target", "sex", PYTHONPATH=str(tree / "src")
        )
    return trees


def _compared(rounds: int = 3, **shape: int) -> str:
    with tables(**shape) as folder:
        command = audit_command(folder)
        audits = (partial(process, *command, PYTHONPATH=str(tree / "src")) for tree in _trees())
        then, now = in_turn(*audits, rounds=rounds)
    return (
        f"{now[0]:.3g} s against {then[0]:.3g} s: {then[0] / now[0]:.2f} times as fast, "
        f"in {now[1]:,.0f} MB against {then[1]:,.0f}: {now[1] / then[1]:.2f} of the memory"
    )


def whole() -> Iterator[str]:
    """Against 0.2.0: the whole process of an audit with builtin, with its page"""
    yield f"1,200 + 800 rows of 50 columns: {_compared(5)}"
    yield f"the same, shifted: {_compared(5, shifted=True)}"
    yield f"10,000 + 3,000 rows: {_compared(1, rows=10_000, query_rows=3000)}"
    yield f"1,200 + 60,000 rows: {_compared(1, query_rows=60_000)}"


def stored() -> Iterator[str]:
    """Against 0.2.0: the whole process of an audit of stored predictions"""
    for columns, shifted in ((20, False), (50, False), (20, True)):
        found = _compared(
            rows=15_000, query_rows=12_000, columns=columns, shifted=shifted, stored=True
        )
        yield f"15,000 + 12,000 rows of {columns} columns{', shifted' if shifted else ''}: {found}"


def classes() -> Iterator[str]:
    """Against 0.2.0: the whole process of an audit of 200 classes on 2,000 + 500 rows"""
    for shifted in (False, True):
        found = _compared(1, rows=2000, query_rows=500, columns=20, classes=200, shifted=shifted)
        yield f"{'shifted' if shifted else 'unshifted'}: {found}"


def installed() -> Iterator[str]:
    """Against 0.2.0: a new environment after pip install ., with the torch of constraints.txt"""
    sizes = []
    for tree in _trees():
        with tempfile.TemporaryDirectory() as name:
            subprocess.run([sys.executable, "-m", "venv", name], check=True)
            pip = [Path(name, "bin", "python"), "-E", "-m", "pip", "install", tree]
            subprocess.run([*pip, "-c", tree / "constraints.txt"], check=True, capture_output=True)
            sizes.append(sum(path.lstat().st_blocks for path in Path(name).rglob("*")) * 512 / 1e9)
    yield f"{sizes[1]:.2f} GB against {sizes[0]:.2f} GB"
