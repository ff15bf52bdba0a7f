"""The docs' Python examples run, their links lead somewhere, and they name every option."""

import re
from pathlib import Path

import pytest
import typer

from tabscope.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"(?<!<!-- not run -->\n)```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec("\n".join(examples(page)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_option():
    text, commands = (
        (ROOT / "docs" / "reference.md").read_text(),
        typer.main.get_command(app).commands,
    )
    options = {
        name
        for command in commands.values()
        for p in command.params
        for name in p.opts
        if name[:2] == "--"
    }
    assert {name for name in options if not re.search(rf"{name}\b", text)} == set()
