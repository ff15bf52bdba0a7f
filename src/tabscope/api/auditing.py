"""``tabscope.audit``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from tabscope.api.auditor import Auditor, Method, digest
from tabscope.api.predicting import prediction_record, table_notes
from tabscope.api.result import Audit
from tabscope.api.roles import Roles, ids, segments
from tabscope.core.errors import InputError, check_seed, counted, quoted
from tabscope.core.progress import announce
from tabscope.core.results import AUDIT_FORMAT, Flag, Record
from tabscope.core.storage import PathLike
from tabscope.models import Capture, Prediction
from tabscope.models.inputs import MIN_CONTEXT_ROWS, Prepared
from tabscope.reliability import flags, performance
from tabscope.reliability.assessor import Judgement, Measurement
from tabscope.reliability.attribution import doubtful_context_rows
from tabscope.reliability.challengers import challengers
from tabscope.reliability.folds import hold_out
from tabscope.reliability.portrait import portrait
from tabscope.reliability.shape import Complexes
from tabscope.reliability.verdict import Limits
from tabscope.tables import ReadOptions, Table, TableLike, Target, load

_LISTED_ROWS, _LISTED_CONTEXT_ROWS = 100, 20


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
    decimal: Literal[".", ","] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    header: bool | None = None,
    sheet: str | None = None,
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
    options = ReadOptions(decimal, dates, header, sheet)
    table = load(context, "the context", options)
    target = table.require(target, "the target")
    if query is None:
        table, labelled_query = _held_out(table, method)
        notes = table_notes(table=table)
    else:
        labelled_query = load(query, "the query", options)
        notes = table_notes(context=table, query=labelled_query)
    prepared = Prepared.of(table, target, task, method.roles.left_out())
    rows = prepared.without_labels(labelled_query)
    encoded = prepared.preparation.encode(rows)
    row_ids = None if id is None else ids(rows, id)
    parts = None if segment is None else segments(rows, segment)
    cut = _cut(prepared, threshold, positive)

    auditor = Auditor(prepared, model, method)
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
        "columns": _columns(table, prepared),
        "verdict": judged.verdict,
        "reasons": _reasons(judged, raised, rivals),
        "notes": [*notes, *reference.identity.notes],
        "flags": raised,
        "estimate": judged.estimate,
        "baselines": judged.baselines,
        "constant_guess": reference.constant_error,
        "challengers": rivals,
        "performance": _performance(prepared.target, measured.prediction, judged, cut),
        "segments": None if parts is None else _segments(str(segment), parts, measured, judged),
        "observed": _observed(prepared.target, labelled_query, measured.prediction, cut)
        if has_labels
        else None,
        "topology": _topology(auditor, rows, measured),
        "attribution": _attribution(auditor, rows, row_ids, measured, judged),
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


def _columns(table: Table, prepared: Prepared) -> list[Any]:
    records, target = prepared.preparation.records(), prepared.target
    entry = {"name": target.name, "kind": target.kind, "used": False, "note": "the target"}
    position = list(table.frame.columns).index(target.name)
    return [*records[:position], entry, *records[position:]]


def _reasons(judged: Judgement, raised: list[Flag], rivals: list[Record]) -> list[str]:
    said = flags.sentences(raised)
    flattering = [said.pop(code) for code in flags.FLATTERING if code in said]
    beaten = [
        f"A plain {rival['name']} does clearly better than the model on the same held-out rows."
        for rival in sorted(rivals, key=lambda rival: rival["error"])
        if rival["better"]
    ]
    first = 0 if judged.verdict == "reliable" else 1
    return [
        *judged.reasons[:first],
        *flattering,
        *judged.reasons[first:],
        *beaten[:1],
        *said.values(),
    ]


def _cut(prepared: Prepared, threshold: float | None, positive: object) -> tuple[int, float] | None:
    """The positive class and its threshold. Of two classes, the rarer is positive by default."""
    target = prepared.target
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold}.")
    if positive is None and len(target.classes) != 2:
        if threshold is not None:
            raise InputError("A threshold needs two classes, or one class named with --positive.")
        return None
    if positive is None:
        number = 1 - int(np.bincount(prepared.context.y)[::-1].argmin())
    else:
        named = target.encode(Table(pd.DataFrame({target.name: [positive]}), "--positive"))[0]
        if not target.classes or not named >= 0:
            raise InputError(
                f"{positive!r} is not among the classes: {quoted(target.classes) or 'a regression has none'}."
            )
        number = int(named)
    return number, 0.5 if threshold is None else threshold


def _performance(
    target: Target, prediction: Prediction, judged: Judgement, cut: tuple[int, float] | None
) -> Record | None:
    if cut is None:
        return None
    number, threshold = cut
    believed = performance.tempered(prediction, judged.estimate["value"])[:, number]
    measures = performance.at_threshold(prediction.distribution[:, number], believed, threshold)
    return {"positive": target.classes[number], "threshold": float(threshold), **measures}


def _segments(name: str, parts: pd.Series, measured: Measurement, judged: Judgement) -> Record:
    estimates = performance.by_segment(parts, measured.row_errors, judged.estimate)
    return {"column": name, "count": parts.nunique(), "estimates": estimates}


def _observed(
    target: Target, query: Table, prediction: Prediction, cut: tuple[int, float] | None
) -> Record | None:
    y = target.encode(query)
    if not (known := ~np.isnan(y)).any():
        return None
    y, prediction = y[known], prediction[known]
    observed: Record = {
        "metric": "error_rate" if target.classes else "mae",
        "value": float(prediction.errors(y).mean()),
        "rows": len(y),
    }
    if target.classes:
        observed["unseen_class_rows"] = int((y < 0).sum())
    if cut:
        score = prediction.distribution[:, cut[0]]
        observed |= performance.at_threshold(score, 1.0 * (y == cut[0]), cut[1])
    return observed


def _topology(auditor: Auditor, query: Table, measured: Measurement) -> Record:
    context, scope = auditor.prepared.context, auditor.method.capture.scope
    if scope == "query":
        rows, outcome = query.frame.index.to_numpy(), measured.prediction.point
    else:
        read = context.sample(measured.states.shape[1], auditor.method.seed)
        rows, outcome = auditor.prepared.table.frame.index.to_numpy()[read], context.y[read]
    if not context.classes:
        outcome = np.searchsorted(np.quantile(outcome, [0.2, 0.4, 0.6, 0.8]), outcome)
    drawn = portrait(measured.states, auditor.method.complexes, rows, outcome)
    return {"scope": scope, **drawn, "reference": measured.shape}


def _attribution(
    auditor: Auditor,
    query: Table,
    row_ids: list[str] | None,
    measured: Measurement,
    judged: Judgement,
) -> Record:
    worst = np.argsort(-measured.row_errors, kind="stable")[:_LISTED_ROWS]
    context_index = auditor.prepared.table.frame.index
    return {
        "columns": judged.columns,
        "rows": [
            {"row": int(query.frame.index[at]), "score": float(measured.row_errors[at])}
            | ({"id": row_ids[at]} if row_ids else {})
            for at in worst
        ],
        "context_rows": [
            {"row": int(context_index[at]), "score": loss}
            for at, loss in doubtful_context_rows(auditor.reference, _LISTED_CONTEXT_ROWS)
        ],
    }
