"""A study's page, and a file for each of its figures."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from tabscope.core.results import Record
from tabscope.core.storage import make_folder, write_files, writing_to
from tabscope.lab.studies.sections import Section
from tabscope.report.templating import render

PAGE, FIGURES = "index.html", "figures"

_LONGEST_ANCHOR = 60
_FIGURE_LINK = re.compile(rf'<a href="({FIGURES}/[a-z0-9-]+\.svg)" download>')


class _Part(NamedTuple):
    section: Section
    anchor: str
    figures: dict[str, Markup]  # by the path from the page


def _part(number: int, section: Section) -> _Part:
    words = re.findall("[a-z0-9]+", section.title.lower())
    anchor = "-".join([str(number), *words])[:_LONGEST_ANCHOR]
    numbered = enumerate(section.figures, 1)
    return _Part(section, anchor, {f"{FIGURES}/{anchor}-{n}.svg": svg for n, svg in numbered})


def write_page(out: Path, title: str, about: Record, sections: Sequence[Section]) -> None:
    """Write the page and its figures. Figures that only an earlier page had are removed."""
    parts = [_part(number, section) for number, section in enumerate(sections, 1)]
    files = {out / name: svg.encode() for part in parts for name, svg in part.figures.items()}
    page = render("study.html", title=title, about=about, parts=parts)
    earlier = (out / PAGE).read_text("utf-8", "replace") if (out / PAGE).is_file() else ""
    if files:
        make_folder(out / FIGURES)
    write_files(files | {out / PAGE: page.encode()})
    with writing_to(out / FIGURES):
        for name in _FIGURE_LINK.findall(earlier):
            if out / name not in files:
                (out / name).unlink(missing_ok=True)
