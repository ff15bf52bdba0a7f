"""Self-contained HTML pages: no script, and nothing fetched."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tabscope.core.errors import counted
from tabscope.core.results import Record, amount
from tabscope.report import words


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("tabscope.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else words.printable(value),
    )
    environment.filters |= {"amount": amount, "counted": counted, "number": words.number}
    environment.globals["words"] = words
    return environment


def render(template: str, **values: Any) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(**values)


def framed(page: str) -> str:
    """A page inside a notebook, kept apart from the notebook's own styles."""
    return (
        f'<iframe sandbox srcdoc="{escape(page)}" style="width:100%;height:46em;border:0"></iframe>'
    )


def audit_page(audit: Record) -> str:
    """The report of one audit."""
    from tabscope.report import figures, topology_plots

    topology = audit["topology"]
    pictures = {
        "barcode": [figures.svg(topology_plots.barcode, topology, dim) for dim in (0, 1)],
        "betti": [figures.svg(topology_plots.betti, topology, dim) for dim in (0, 1)],
        "heat_map": [
            figures.svg(topology_plots.heat_map, topology["heat_map"][d], d) for d in (0, 1)
        ],
    }
    colours = figures.PALETTE if audit["target"]["classes"] else figures.RAMP
    return render("audit.html", **audit, pictures=pictures, colours=colours)


def monitor_page(monitor: Record) -> str:
    """The timeline of a monitor."""
    from tabscope.report import figures, timeline_plots

    pictures = {
        name: {
            size: figures.svg(getattr(timeline_plots, name), monitor, width=width, height=2.7)
            for size, width in (("wide", 7.5), ("narrow", 4.2))
        }
        for name in ("error", "drift", "shape")
        if monitor["windows"]
    }
    return render("monitor.html", **monitor, pictures=pictures)
