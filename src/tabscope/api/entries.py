"""The entries of an audit's record that take more than a line to fill."""

from typing import Any

import numpy as np
import pandas as pd

from tabscope.api.auditor import Auditor
from tabscope.core.errors import InputError, quoted
from tabscope.core.results import Flag, Record
from tabscope.models import Prediction
from tabscope.models.cutting import Cut
from tabscope.models.inputs import Prepared
from tabscope.reliability import flags, performance
from tabscope.reliability.assessor import Judgement, Measurement
from tabscope.reliability.attribution import doubtful_context_rows
from tabscope.reliability.portrait import portrait
from tabscope.tables import Table, Target

_LISTED_ROWS, _LISTED_CONTEXT_ROWS = 100, 20


def columns(table: Table, prepared: Prepared) -> list[Any]:
    """What was done to each column, with the target in its place."""
    records, target = prepared.preparation.records(), prepared.target
    entry = {"name": target.name, "kind": target.kind, "used": False, "note": "the target"}
    position = list(table.frame.columns).index(target.name)
    return [*records[:position], entry, *records[position:]]


def reasons(judged: Judgement, raised: list[Flag], rivals: list[Record]) -> list[str]:
    """The verdict's reasons, with whatever flatters the audit near the top."""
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


def positive_cut(
    prepared: Prepared, threshold: float | None, positive: object
) -> tuple[int, float] | None:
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


def at_threshold(
    target: Target, prediction: Prediction, judged: Judgement, cut: tuple[int, float] | None
) -> Record | None:
    """Estimated AUC, precision and recall, if there is a positive class."""
    if cut is None:
        return None
    number, threshold = cut
    believed = performance.tempered(prediction, judged.estimate["value"])[:, number]
    measures = performance.at_threshold(prediction.distribution[:, number], believed, threshold)
    return {"positive": target.classes[number], "threshold": float(threshold), **measures}


def by_segment(name: str, parts: pd.Series, measured: Measurement, judged: Judgement) -> Record:
    """The estimate by subgroup."""
    estimates = performance.by_segment(parts, measured.row_errors, judged.estimate)
    return {"column": name, "count": parts.nunique(), "estimates": estimates}


def observed(
    target: Target, query: Table, prediction: Prediction, cut: tuple[int, float] | None
) -> Record | None:
    """The only entry that reads the query's labels."""
    y = target.encode(query)
    if not (known := ~np.isnan(y)).any():
        return None
    y, prediction = y[known], prediction[known]
    scores: Record = {
        "metric": "error_rate" if target.classes else "mae",
        "value": float(prediction.errors(y).mean()),
        "rows": len(y),
    }
    if target.classes:
        scores["unseen_class_rows"] = int((y < 0).sum())
    if cut:
        score = prediction.distribution[:, cut[0]]
        scores |= performance.at_threshold(score, 1.0 * (y == cut[0]), cut[1])
    return scores


def topology(auditor: Auditor, query: Table, measured: Measurement) -> Record:
    """The descriptors and pictures of the scope's rows, and their reference."""
    context, scope = auditor.prepared.context, auditor.method.capture.scope
    if scope == "query":
        rows, outcome = query.frame.index.to_numpy(), measured.prediction.point
    else:
        read = Cut.of(context, measured.states.shape[1], auditor.method.seed).rows
        rows, outcome = auditor.prepared.table.frame.index.to_numpy()[read], context.y[read]
    if not context.classes:
        outcome = np.searchsorted(np.quantile(outcome, [0.2, 0.4, 0.6, 0.8]), outcome)
    drawn = portrait(measured.states, auditor.method.complexes, rows, outcome)
    return {"scope": scope, **drawn, "reference": measured.shape}


def attribution(
    auditor: Auditor,
    query: Table,
    row_ids: list[str] | None,
    measured: Measurement,
    judged: Judgement,
) -> Record:
    """Columns, query rows and context rows, the most to blame first."""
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
