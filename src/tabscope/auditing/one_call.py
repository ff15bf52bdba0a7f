"""``tabscope.audit``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tabscope.auditing import flags, skill
from tabscope.auditing.assessment import Labels, Outlook, assess
from tabscope.auditing.auditor import Auditor, Options
from tabscope.auditing.decision import Costs
from tabscope.auditing.limits import Limits
from tabscope.auditing.repair import repair
from tabscope.auditing.result import Audit
from tabscope.auditing.sections import others as sections
from tabscope.auditing.sections.calibration import calibration_curves
from tabscope.auditing.sections.distributions import distribution_section
from tabscope.auditing.sections.layer_maps import layer_maps
from tabscope.auditing.sections.segments import segments
from tabscope.auditing.topology import Complexes
from tabscope.core import audit_schema as schema
from tabscope.core.progress import announce
from tabscope.core.results import AUDIT_FORMAT, Flag
from tabscope.core.storage import PathLike
from tabscope.models import Capture
from tabscope.models.stored import PredictionColumns
from tabscope.tables import ReadKeywords, ReadOptions, TableLike
from tabscope.tables import labels as labelling
from tabscope.tables.labels import LabelTables, settled
from tabscope.tables.pair import read_tables
from tabscope.tables.predictions import prediction_record
from tabscope.tables.roles import Roles, ids

_SEEN_TOO = (
    "The model has probably seen the held-out rows too, so their labels were set aside. Pass as the "
    "query rows that it has not seen."
)


def audit(
    context: TableLike,
    target: str = "y",
    query: TableLike | None = None,
    model: Any = "builtin",
    seed: int = 0,
    *,
    predictions: PredictionColumns | None = None,
    labels: LabelTables | None = None,
    new_labels: str | None = None,
    task: str | None = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
    segment: str | None = None,
    tolerance: float | None = None,
    max_error: float | None = None,
    require: Sequence[str] = (),
    threshold: float | None = None,
    positive: object = None,
    cost: Costs | None = None,
    calibration: PathLike | None = None,
    device: str = "auto",
    scope: str = "query",
    sub_blocks: bool = False,
    k: int = 4,
    metric: str = "euclidean",
    graph: str = "union",
    max_dim: int = 1,
    **reading: Unpack[ReadKeywords],
) -> Audit:
    """Say whether a model can be trusted on the ``query``, given the labelled ``context``.

    Args:
        context: Labelled rows: a path, a frame or an array.
        target: The column to predict.
        query: The rows to predict, whose target column may be absent, partly filled or full. By
            default a quarter of ``context`` is held out.
        model: A name from docs/models.md, or a scikit-learn-style estimator. An unfitted one is
            cross-validated; a fitted one is audited as it is, with the context as its reference.
        seed: Fixes every random choice.
        predictions: In place of a model, the column of both tables that holds its predicted value
            or its probability of the positive class; or a mapping from each class to its column.
        labels: One or more tables of labels for the query, joined on ``id`` or on their ``row``.
        new_labels: Whether a label that the context lacks is a ``"class"`` or a ``"placeholder"``.
        task: ``"classification"`` or ``"regression"``, if the target should not decide.
        id: A column that names the rows.
        ignore: Columns to leave out.
        time: A column by which to validate forward, and to resample whole stretches.
        group: A column whose rows stay together in every fold and every resampling.
        segment: A column by whose values every metric is also given.
        tolerance: The rise in error rate that is allowed (0.05), or the share of the MAE (0.15).
        max_error: The error that is allowed.
        require: Limits on any metrics, such as ``["auc>=0.75", "recall>=0.6"]``.
        threshold: The probability from which a row is called positive.
        positive: The class to find. By default the rarer of two.
        cost: Of each kind of mistake, as ``{"fn": 5, "fp": 1}`` or ``{(true, predicted): 5}``.
        calibration: A file from ``tabscope calibrate``.
        device: Where networks run: ``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU if there is one.
        scope: Whose hidden states to follow: see docs/models.md.
        sub_blocks: Whether to follow three layers per block of TabPFN v2.
        k: Neighbours per row in the topology's graphs.
        metric: The distance between states, ``"euclidean"`` or ``"cosine"``.
        graph: Which pairs are joined: ``"union"``, ``"mutual"`` or ``"rips"``.
        max_dim: The highest dimension of homology.
        **reading: Answers to what a file leaves open: see docs/tables.md.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> table = load_breast_cancer(as_frame=True).frame
        >>> result = tabscope.audit(table, "target", model=RandomForestClassifier(), require=["auc>=0.9"])
        >>> result.verdict
        'reliable'
    """
    options = Options(
        model,
        predictions,
        seed,
        task,
        Roles(id, time, group, ignore),
        Limits(tolerance, max_error, require),
        threshold,
        positive,
        cost,
        Path(calibration) if calibration else None,
        Capture(scope, sub_blocks),
        Complexes(k, metric, graph, max_dim),
        device,
    )
    wanted = (target, segment, *options.roles.left_out())
    table, whole_query, target, roles, notes = read_tables(
        context, target, query, options.roles, seed, ReadOptions(**reading, wanted=wanted)
    )
    options = replace(options, roles=roles)
    prepared = options.prepare(table, target)
    auditor, rows = Auditor(table, prepared, options), prepared.without_labels(whole_query)
    encoded, classify = prepared.preparation.encode(rows), bool(prepared.target.classes)
    sample, row_ids = auditor.query(rows, encoded.x), None if id is None else ids(rows, id)
    parts = None if segment is None else segments(rows, prepared, segment)
    has_target = len(rows.frame.columns) < len(whole_query.frame.columns)
    written, label_notes = labelling.gather(
        whole_query, has_target, labels, prepared.target, id, table.options
    )
    y, strangers, more_notes = settled(written, classify, new_labels)

    auditor.validate(len(encoded.x))
    if query is None and auditor.fitted.exposed:
        y, strangers = np.full(len(y), np.nan), {}
        more_notes = [_SEEN_TOO]
    fitted, decision, known = auditor.fitted, auditor.standard.decision, Labels(y, strangers)
    outlook = Outlook.of(fitted, sample, auditor.standard.widths)
    assessed, comparison = (
        assess(outlook, auditor.standard, known),
        outlook.label_free.comparison,
    )
    announce("Following the layers")
    topology, challengers = (
        sections.topology(auditor, rows, assessed),
        skill.challengers(fitted),
    )
    raised = auditor.context_flags + flags.query_flags(
        prepared, auditor.context_hashes, rows, encoded
    )
    if topology and (stress := topology.reference.stress):
        raised.append(Flag(code=f"topology_{stress}", columns=[], rows=[]))
    record = schema.StoredAudit(
        format=AUDIT_FORMAT,
        task=prepared.target.task,
        target=schema.Target(name=target, classes=prepared.target.classes),
        rows=schema.Rows(context=len(prepared.context.y), query=len(encoded.x)),
        held_out=query is None,
        columns=sections.columns(table, prepared),
        verdict=assessed.decided.verdict,
        reasons=sections.reasons(assessed, raised, challengers),
        notes=[*notes, *label_notes, *more_notes, *auditor.notes],
        flags=[schema.Flag(**flag) for flag in raised],
        estimate=assessed.estimate,
        baselines=assessed.baselines,
        constant_guess=fitted.constant_error,
        challengers=challengers,
        performance=sections.performance(assessed, prepared.target.classes, decision),
        segments=parts and sections.segments(str(segment), *parts, assessed, known, decision),
        observed=sections.observed(assessed, known, classify, decision),
        with_labels=assessed.with_labels,
        metrics=assessed.metrics,
        requirements=list(map(str, assessed.requirements)),
        labels_needed=assessed.decided.labels_needed,
        repair=None if query is None else repair(outlook.label_free, y),
        calibration_curves=calibration_curves(
            fitted.reference, comparison.prediction, y, decision.positive
        ),
        separation=schema.Separation(**comparison.separation._asdict()),
        layer_maps=layer_maps(comparison),
        distributions=distribution_section(prepared, rows, comparison, assessed.columns),
        labelling=sections.labelling(assessed, known),
        topology=topology,
        attribution=sections.attribution(auditor, rows, row_ids, assessed),
        predictions=prediction_record(comparison.prediction, prepared.target.classes, rows, id),
        provenance=auditor.provenance(encoded.x),
    )
    hidden = filter(None, map(rows.find, (options.stored(table) or {}).values()))
    return Audit(record, (rows.without(hidden), id))
