"""Filling the templates. Whatever is not marked as markup is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tabscope.core.errors import counted
from tabscope.core.results import amount, title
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
    environment.filters |= {
        "amount": amount,
        "change": words.change,
        "counted": counted,
        "metric_title": title,
        "number": words.number,
        "share": words.share,
        "sentence_case": words.sentence_case,
        "span": words.span,
    }
    environment.globals["words"] = words
    return environment


def render(template: str, **values: Any) -> str:
    """Fill a template."""
    return _environment().get_template(template).render(**values)
