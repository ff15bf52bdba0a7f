"""``tabscope.trace``."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

import pandas as pd

from tabscope.core.errors import InputError, check_seed
from tabscope.core.progress import announce
from tabscope.inference.trace_result import Trace
from tabscope.models import Capture, condition, load_model
from tabscope.models.devices import on_device
from tabscope.models.kinds import in_context_model, task_for
from tabscope.models.registry import is_network
from tabscope.report.flags import sentences
from tabscope.tables import ReadKeywords, ReadOptions, TableLike
from tabscope.tables.pair import read_tables
from tabscope.tables.predictions import prediction_record
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles


def trace(
    context: TableLike,
    target: str = "y",
    query: TableLike | None = None,
    model: Any = "builtin",
    seed: int = 0,
    *,
    scope: str = "query",
    sub_blocks: bool = False,
    attention: Literal["rows", "features"] | None = None,
    task: str | None = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
    time: str | None = None,
    group: str | None = None,
    device: str = "auto",
    **reading: Unpack[ReadKeywords],
) -> Trace:
    """Run a model once, and keep its hidden states: those that ``audit`` describes.

    Args:
        context, target, query, seed, task, id, ignore, time, group, device: As for ``audit``. The query's
            labels are never read.
        model: A name from docs/models.md, or an estimator of one of those libraries. It is given
            the context, whatever rows it was fitted on.
        scope: Whose states to keep: ``"query"``, ``"context_label"`` or ``"context_feature"``.
        sub_blocks: Whether to keep three layers per block of TabPFN v2.
        attention: Also keep each query row's attention over the context's ``"rows"``, or over its
            own ``"features"``.
        **reading: Answers to what a file leaves open: see docs/tables.md.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_wine
        >>> wine = load_wine(as_frame=True).frame
        >>> trace = tabscope.trace(wine[::2], "target", wine[1::2][:50], attention="rows")
        >>> trace.states.shape[1], trace.attention.shape[1:]
        (50, (50, 89))
    """
    check_seed(seed)
    if attention not in (None, "rows", "features"):
        raise InputError(f"attention must be 'rows', 'features' or None, not {attention!r}.")
    task = task_for(model, task)
    model = in_context_model(model)
    if not is_network(model):
        raise InputError(
            f"A {type(model).__name__} has no hidden states to trace. Pass a model that learns in "
            "context, such as 'builtin', or hand states of your own to topology.zigzag."
        )
    with on_device(device):
        network, roles = load_model(model), Roles(id, time, group, ignore)
    options = ReadOptions(**reading, wanted=(target, *roles.left_out()))
    tables = read_tables(context, target, query, roles, seed, options)
    prepared = Prepared.of(tables.context, tables.target, task, tables.roles.left_out())
    rows = prepared.without_labels(tables.query)
    encoded = prepared.preparation.encode(rows)

    announce("Following the layers")
    predictor = condition(network, prepared.context, seed)
    run = predictor.run(encoded.x, Capture(scope, bool(sub_blocks), attention))
    assert run.states is not None
    read, identity = prepared.table.frame.index.to_numpy()[predictor.cut.rows], predictor.identity()
    flagged = sentences(prepared.flags + encoded.flags).values()
    return Trace(
        states=run.states,
        rows=rows.frame.index.to_numpy() if scope == "query" else read,
        context_rows=read,
        attention=run.attention,
        predictions=pd.DataFrame(
            prediction_record(run.prediction, prepared.target.classes, rows, id)
        ),
        model=network.name,
        weights_sha256=identity.sha256,
        seed=int(seed),
        scope=scope,
        sub_blocks=bool(sub_blocks),
        attention_over=attention,
        notes=[*tables.notes, *prepared.doubts, *flagged, *identity.notes],
    )
