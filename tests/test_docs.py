"""The docs' examples run, their links lead somewhere, and they name every option and study.

A block marked ``python`` or ``sh`` is run, from a folder that holds the examples and results. A block
marked ``text`` is a synopsis, or needs tables or weights that are not in the repository. A block
marked ``console`` is what they print: its words must be there, and its figures nearly so. Blocks
marked ``bash`` are run by test_installing.py.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import tabscope
from tabscope.cli import app
from tabscope.lab.studies.catalogue import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "results" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


def check_printed(page, printed):
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
        pieces = re.split(r"(\d[\d,]*\.?\d*)", " ".join(block.split()))
        pattern = r"([\d,.]+)".join(map(re.escape, pieces[::2]))
        found = re.search(pattern, " ".join(printed.split()))
        assert found, block
        now, then = (
            [float(n.replace(",", "")) for n in side] for side in (found.groups(), pieces[1::2])
        )
        assert now == pytest.approx(then, rel=0.15, abs=0.02), block


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "recipes", "results"):
        unkept = shutil.ignore_patterns("runs", "models")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=unkept)


@pages_with("python")
def test_python_examples_run(page, checkout, capsys):
    try:
        exec(blocks(page, "python"), {})
    except OSError as error:
        if "huggingface.co" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")
    if page.stem == "tutorial-research":
        check_printed(page, capsys.readouterr().out)
        drawn = Path("runs/mine/index.html").read_text()
        assert all(text in drawn for text in ("Findings", "mean shift", "figure eight"))


@pages_with("sh")
def test_commands_run(page, checkout, run):
    """Training is cut to a second. Installing is left to test_installing.py."""
    script = re.sub(r"--minutes \d+", "--minutes 0.02", blocks(page, "sh").replace("\\\n", ""))
    printed = ""
    for line in script.splitlines():
        if not line.startswith("tabscope"):
            assert re.match(r"make |pip |$", line)
            continue
        words = shlex.split(line, comments=True)[1:]
        words = [
            w for word in words for w in (sorted(Path().glob(word)) if "*" in word else [word])
        ]
        status, shown, said = run(*words)
        assert status == (3 if "exits with 3" in line else 0), said
        printed += shown
    if page.stem == "tutorial-credit":
        check_printed(page, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_reference_names_every_option():
    text, commands = (
        (ROOT / "docs" / "reference.md").read_text(),
        typer.main.get_command(app).commands,
    )
    options = {
        name for c in commands.values() for p in c.params for name in p.opts if name[:2] == "--"
    }
    assert {name for name in options if not re.search(rf"{name}(?![\w-])", text)} == set()


def test_every_study_is_described_and_has_its_results():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in STUDIES if f"`{name}`" not in text] == []
    assert all(f"`{name}`" in (ROOT / "results" / "README.md").read_text() for name in STUDIES)
    assert {path.parent.name for path in ROOT.glob("results/*/results.csv")} == STUDIES.keys()


def test_the_citation_is_of_this_release():
    assert f"\nversion: {tabscope.__version__}\n" in (ROOT / "CITATION.cff").read_text()
