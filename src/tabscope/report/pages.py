"""Self-contained HTML pages: no script, and nothing fetched."""

from collections.abc import Sequence
from typing import Any

from markupsafe import escape

from tabscope.core.results import Record
from tabscope.report import audit_plots, faults, maps, repairs, scores, steps, topology_plots, words
from tabscope.report.chart_svg import svg
from tabscope.report.templating import render

_MOST_LISTED = 100
_MOST_OPEN, _LEAST_EFFECT = 4, 0.01


def framed(page: str) -> str:
    """A page inside a notebook, kept apart from the notebook's own styles."""
    return (
        f'<iframe sandbox srcdoc="{escape(page)}" style="width:100%;height:46em;border:0"></iframe>'
    )


def listed_rows(labels_needed: int | None) -> int:
    """How many rows to label a page lists: as many as the verdict asks for, if they fit."""
    return min(labels_needed or steps.USUAL_LABELS, _MOST_LISTED)


def _with_stretch(column: Record, audit: Record) -> Record:
    """The column with the fault that it has in some rows, unless it has one throughout."""
    stretches = (audit["counts"] or {}).get("stretches", [])
    own = [stretch for stretch in stretches if stretch["column"] == column["name"]]
    if column["fault"] or not own:
        return column
    worst = max(own, key=lambda stretch: stretch["rows"])
    fault = faults.of_column(worst["change"], worst["size"])
    rows = f"{worst['first_row']:,} to {worst['last_row']:,}"
    return column | {"changed": True, "fault": f"{fault}, in about rows {rows}"}


def _suspects(audit: Record) -> tuple[list[Record], list[Record]]:
    """The columns that differ: the few that matter, and the rest, which are folded away."""
    columns = [_with_stretch(column, audit) for column in audit["attribution"]["columns"]]
    changed = [column for column in columns if column["changed"]]
    changed.sort(key=lambda column: not column["fault"])
    matter = sum(bool(c["fault"]) or c["score"] >= _LEAST_EFFECT for c in changed)
    count = min(max(1, matter), _MOST_OPEN)
    return changed[:count], changed[count:]


def audit_page(audit: Record, to_label: Sequence[int] = ()) -> str:
    """The report of one audit. ``to_label`` are the query's rows that are most worth labelling."""
    pictures: dict[str, Any] = {}
    if curves := audit["calibration_curves"]:
        pictures["calibration"] = svg(audit_plots.calibration(curves), height=3.2)
    if separation := audit["separation"]:
        pictures["separation"] = svg(audit_plots.separation(separation), height=1.8)
    classes = audit["target"]["classes"]
    if both := audit["layer_maps"]:
        pictures["tables"] = maps.by_table(both)
        pictures["outcomes"] = maps.by_outcome(classes, both["query"], both["context"])
    if topology := audit["topology"]:
        pictures |= {
            "scope": maps.by_outcome(classes, topology["maps"]),
            "barcode": [
                svg(topology_plots.barcode(topology["bars"], topology["layers"], [d]))
                for d in (0, 1)
            ],
            "betti": [
                svg(topology_plots.betti_of_both(topology["reference"]["betti"], d)) for d in (0, 1)
            ],
            "heat_map": [svg(topology_plots.heat_map(topology["heat_map"][d], d)) for d in (0, 1)],
        }
    if columns := audit["predictions"]:
        ids = dict(zip(columns.get("row", ()), columns.get("id", ()), strict=False))
    else:
        ids = dict(zip(audit["labelling"]["order"], audit["labelling"]["ids"], strict=False))
    return render(
        "audit.html",
        **audit,
        kind=words.model_kind(audit["provenance"]),
        suspects=_suspects(audit),
        steps=steps.next_steps(audit),
        other_reasons=steps.other_reasons(audit),
        repair_remark="" if repairs.worth_adapting(audit) else repairs.sentence(audit),
        scores=scores.of_audit(audit),
        deciding=scores.deciding(audit),
        by_column=[(own, scores.by_segment(audit, own)) for own in scores.segment_columns(audit)],
        to_label=[ids.get(row, row) for row in to_label],
        has_ids=bool(ids),
        parted=bool(separation) and audit_plots.parted(separation),
        pictures=pictures,
        tables_legend=[(maps.CONTEXT, "context"), (maps.QUERY, "query")],
        outcomes_legend=maps.legend(classes),
    )
