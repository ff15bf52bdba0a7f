"""``tabscope.audit``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from tabscope.api import entries
from tabscope.api.auditor import Auditor, Method, digest
from tabscope.api.predicting import prediction_record, table_notes
from tabscope.api.result import Audit
from tabscope.api.roles import Roles, ids, segments
from tabscope.core.errors import InputError, check_seed, counted
from tabscope.core.progress import announce
from tabscope.core.results import AUDIT_FORMAT, Flag
from tabscope.core.storage import PathLike
from tabscope.models import Capture
from tabscope.models.inputs import MIN_CONTEXT_ROWS, Prepared
from tabscope.reliability import flags
from tabscope.reliability.challengers import challengers
from tabscope.reliability.folds import hold_out
from tabscope.reliability.shape import Complexes
from tabscope.reliability.verdict import Limits
from tabscope.tables import Reading, ReadOptions, Table, TableLike, load, load_query


def audit(
    context: TableLike,
    target: str = "y",
    query: TableLike | None = None,
    model: Any = "builtin",
    seed: int = 0,
    *,
    task: str | None = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
    segment: str | None = None,
    tolerance: float | None = None,
    max_error: float | None = None,
    threshold: float | None = None,
    positive: object = None,
    calibration: PathLike | None = None,
    scope: str = "query",
    sub_blocks: bool = False,
    k: int = 4,
    metric: str = "euclidean",
    graph: str = "union",
    max_dim: int = 1,
    **reading: Unpack[Reading],
) -> Audit:
    """Say whether ``model``, given the labelled ``context``, can be trusted on the ``query``.

    Tables are paths, frames or arrays. Without a query, a quarter of the table is held out as one.
    Labels in the query only fill ``observed``. The keyword arguments are the options of
    ``tabscope audit``, and docs/reference.md describes each.
    """
    check_seed(seed)
    method = Method(
        seed,
        Roles(id, time, group, ignore),
        Limits(tolerance, max_error),
        Capture(scope, sub_blocks),
        Complexes(k, metric, graph, max_dim),
        Path(calibration) if calibration else None,
    )
    announce("Reading the tables")
    wanted = (target, segment, *method.roles.left_out())
    table = load(context, "the context", ReadOptions(**reading, wanted=wanted))
    target = table.require(target, "the target")
    if query is None:
        table, labelled_query = _held_out(table, method)
        notes = table_notes(table=table)
    else:
        labelled_query = load_query(query, "the query", table, target)
        notes = table_notes(context=table, query=labelled_query)
    prepared = Prepared.of(table, target, task, method.roles.left_out())
    rows = prepared.without_labels(labelled_query)
    encoded = prepared.preparation.encode(rows)
    row_ids = None if id is None else ids(rows, id)
    parts = None if segment is None else segments(rows, segment, prepared.preparation)
    cut = entries.positive_cut(prepared, threshold, positive)

    auditor = Auditor(prepared, model, method, len(encoded.x))
    measured, judged = auditor.assess(encoded.x)
    hashes, reference = auditor.assessor.context_hashes, auditor.reference
    raised = flags.context_flags(prepared, hashes, seed)
    raised += flags.query_flags(prepared, hashes, rows, encoded)
    if stress := measured.shape["stress"]:
        raised.append(Flag(code=f"topology_{stress}", columns=[], rows=[]))
    rivals = challengers(reference)
    announce("Following the layers")
    has_labels = len(rows.frame.columns) < len(labelled_query.frame.columns)
    record = {
        "format": AUDIT_FORMAT,
        "task": prepared.target.task,
        "target": {"name": target, "classes": prepared.target.classes},
        "rows": {"context": len(prepared.context.y), "query": len(encoded.x)},
        "held_out": query is None,
        "columns": entries.columns(table, prepared),
        "verdict": judged.verdict,
        "reasons": entries.reasons(judged, raised, rivals),
        "notes": [*notes, *prepared.doubts, *auditor.notes],
        "flags": raised,
        "estimate": judged.estimate,
        "baselines": judged.baselines,
        "constant_guess": reference.constant_error,
        "challengers": rivals,
        "performance": entries.at_threshold(prepared.target, measured.prediction, judged, cut),
        "segments": None
        if parts is None
        else entries.by_segment(str(segment), parts, measured, judged),
        "observed": entries.observed(prepared.target, labelled_query, measured.prediction, cut)
        if has_labels
        else None,
        "topology": entries.topology(auditor, rows, measured),
        "attribution": entries.attribution(auditor, rows, row_ids, measured, judged),
        "predictions": prediction_record(measured.prediction, prepared, rows, id),
        "provenance": auditor.provenance() | {"query_sha256": digest(encoded.x)},
    }
    return Audit(record)


def _held_out(table: Table, method: Method) -> tuple[Table, Table]:
    if (count := len(table.frame)) <= MIN_CONTEXT_ROWS * 4 // 3:
        raise InputError(
            f"{table.name} has {counted(count, 'row')}, which is too few to hold some out: at "
            f"least {MIN_CONTEXT_ROWS * 4 // 3 + 1} are needed."
        )
    given, held = hold_out(count, method.roles.structure(table), method.seed)
    return table.take(given), table.take(held)
