"""Reading what an audit's page says, and changing the audit that it is made of."""

import html
import re

import tabscope
from tabscope.core.audit_schema import StoredAudit


def said(page, element=None):
    """The text of a page, or of the element with this id."""
    if element:
        page = re.search(rf'<(\w+)[^>]* id="{element}".*?</\1>', page, re.S)[0]
    page = re.sub(r"<style.*?</style>|</?(b|span)\b[^>]*>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def changed(result, **sections):
    return tabscope.Audit(StoredAudit.model_validate(result.to_dict() | sections))
