"""``tabscope.audit``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from tabscope.auditing.auditor import Auditor
from tabscope.auditing.decision import Costs
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options
from tabscope.auditing.queries import OpenQuery
from tabscope.auditing.result import Audit
from tabscope.core.progress import announce
from tabscope.core.storage import PathLike
from tabscope.metrics.own import OwnMetric
from tabscope.models.stored import PredictionColumns
from tabscope.tables import ReadKeywords, TableLike
from tabscope.tables.labels import LabelTables
from tabscope.tables.pair import read_tables
from tabscope.tables.sources import open_source


def audit(
    context: TableLike,
    target: str = "y",
    query: TableLike | None = None,
    model: Any = "builtin",
    seed: int = 0,
    *,
    predictions: PredictionColumns | None = None,
    training_rows: bool | None = None,
    labels: LabelTables | None = None,
    new_labels: str | None = None,
    task: str | None = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
    segment: str | Sequence[str] | None = None,
    weight: str | None = None,
    metrics: Mapping[str, OwnMetric] | None = None,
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
        context: Labelled rows: a file, a folder, a pattern, a frame or any source of docs/sources.md.
        target: The column to predict.
        query: The rows to predict, whose target column may be absent, partly filled or full. By
            default a quarter of ``context`` is held out.
        model: A name from docs/models.md, or a scikit-learn-style estimator. An unfitted one is
            cross-validated; a fitted one is audited as it is, with the context as its reference.
        seed: Fixes every random choice.
        predictions: In place of a model, the column of both tables that holds its predicted value,
            its probability of the positive class, its points or its class; or a mapping from each
            class to its column of probabilities.
        training_rows: Whether a fitted model was trained on the context's rows. By default that is
            told from the evidence, as far as it can be.
        labels: One or more tables of labels for the query, joined on ``id`` or on their ``row``.
        new_labels: Whether a label that the context lacks is a ``"class"`` or a ``"placeholder"``.
        task: ``"classification"`` or ``"regression"``, if the target should not decide.
        id: A column that names the rows.
        ignore: Columns to leave out.
        time: A column by which to validate forward, and to resample whole stretches.
        group: A column whose rows stay together in every fold and every resampling.
        segment: A column, or several, by whose values every metric is also given.
        weight: A column of both tables that says how much each row counts in every metric.
        metrics: Metrics of your own by name, each from ``make_metric``.
        tolerance: The rise in error rate that is allowed (0.05), or the share of the MAE (0.15).
        max_error: The error that is allowed.
        require: Limits on any metrics, such as ``["auc>=0.75", "recall>=0.6"]``.
        threshold: The probability from which a row is called positive, or a cut-off in points.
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
    options = Options.of(
        model=model,
        seed=seed,
        predictions=predictions,
        training_rows=training_rows,
        new_labels=new_labels,
        task=task,
        id=id,
        ignore=ignore,
        time=time,
        group=group,
        segment=segment,
        weight=weight,
        metrics=metrics,
        tolerance=tolerance,
        max_error=max_error,
        require=require,
        threshold=threshold,
        positive=positive,
        cost=cost,
        calibration=calibration,
        device=device,
        scope=scope,
        sub_blocks=sub_blocks,
        k=k,
        metric=metric,
        graph=graph,
        max_dim=max_dim,
        **reading,
    )
    announce("Reading the tables")
    if query is None:
        reading_options = options.read_options(target)
        tables = read_tables(context, target, None, options.roles, seed, reading_options)
        inputs = ModelAndContext(
            open_source(tables.context, "", reading_options), tables.target, options
        )
        opened = replace(OpenQuery.of(inputs, tables.query, labels), held_out=True)
    else:
        inputs = ModelAndContext(context, target, options)
        opened = OpenQuery.of(inputs, query, labels)
    # Whatever is wrong with the query or its labels has been refused before the long work.
    return Auditor.of_inputs(inputs, len(opened.first.sample.x) if opened.is_held else 0)._audit(
        opened
    )
