"""What is measured on a trained model. Tables of over ten classes are left out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from tabscope import synthetic
from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.scores import ROWS, score_split, scoring_split
from tabscope.lab.pretrain import prepare_corpus
from tabscope.lab.pretrain.settings import CorpusSettings
from tabscope.lab.pretrain.usefulness import properties
from tabscope.lab.studies.generalisation.training import PAPER
from tabscope.lab.studies.runner import table_identity
from tabscope.lab.studies.topology.runs import all_descriptors
from tabscope.models import Capture, Network, condition, load_model
from tabscope.models.builtin.cells import MAX_CLASSES
from tabscope.models.builtin.weights import load_weights

DESCRIPTORS = ("h0_count", "h0_total", "h1_count", "h1_area", "h1_durable")

_PROBE_CONTEXT, _PROBE_QUERY = 400, 150  # the smallest tables have as many, so counts compare


@lru_cache(256)
def _split(source: str, identity: tuple[str, str], rows: int) -> datasets.Split | None:
    """Kept per process, since reading a table takes longer than scoring a small model on it."""
    table, target = datasets.labelled_table(source)
    if len(target.classes) > MAX_CLASSES:
        return None
    return scoring_split(table, target, 0, rows)


def _splits(
    tables: dict[str, str], rows: int = ROWS, classification: bool = False
) -> Iterator[tuple[str, datasets.Split]]:
    splits = [(name, _split(path, table_identity(path), rows)) for name, path in tables.items()]
    if not any(split and split[0].classes for _, split in splits):
        raise InputError(
            f"This study needs a classification of at most {MAX_CLASSES} classes to score on, "
            f"and there is none beside {next(iter(tables.values()))}."
        )
    return ((n, split) for n, split in splits if split and (split[0].classes or not classification))


def _probe(split: datasets.Split) -> datasets.Split:
    context, x, y = split
    return context.take(context.pick(_PROBE_CONTEXT, 0)), x[:_PROBE_QUERY], y[:_PROBE_QUERY]


def _scored(
    contender: Network | str, tables: dict[str, str], contexts: list[int] | None, rows: int
) -> list[Record]:
    records = []
    for (name, (context, x, y)), size in product(_splits(tables, rows), contexts or [rows]):
        if context.classes or isinstance(contender, str) or contender.regresses:
            found = score_split((context.take(context.pick(size, 0)), x, y), contender)
            kept = {n: value for n, value in found.items() if n not in ("classes", "log_loss")}
            records.append({"table": name, **({"context": size} if contexts else {}), **kept})
    return records


def scores_run(
    model: str, tables: dict[str, str], contexts: list[int] | None = None, rows: int = ROWS
) -> list[Record]:
    """A model's scores on each table, with the whole context or with each size of it."""
    return _scored(load_model(model), tables, contexts, rows)


def rival_run(
    rival: str, tables: dict[str, str], contexts: list[int] | None = None, rows: int = ROWS
) -> list[Record]:
    """A rival's scores, on the same rows."""
    return _scored(rival, tables, contexts, rows)


def means_run(model: str, tables: dict[str, str]) -> list[Record]:
    """The mean AUC."""
    loaded = load_model(model)
    aucs = [score_split(split, loaded)["auc"] for _, split in _splits(tables, classification=True)]
    return [{"auc": np.mean(aucs)}]


def domains_run(model: str, tables: dict[str, str], domains: dict[str, str]) -> list[Record]:
    """Each table's domain, and its AUC or R²."""
    return [
        {"table": r["table"], "domain": domains[r["table"]], "score": r.get("auc", r.get("r2"))}
        for r in scores_run(model, tables)
    ]


def sized_run(model: str, tables: dict[str, str]) -> list[Record]:
    """The scores, and the number of parameters."""
    count = sum(p.numel() for p in load_weights(Path(model)).network.parameters())
    return [record | {"parameters": count} for record in scores_run(model, tables)]


def properties_run(source: str) -> list[Record]:
    """What a training table is like."""
    corpus = prepare_corpus([Path(source)], CorpusSettings(**PAPER["corpus"]))
    if not corpus.tables:
        raise InputError(f"Cannot train on {source}: {corpus.records[0].skipped}.")
    return [properties(corpus.tables[0])]


def same_class_auc(weights: np.ndarray, same: np.ndarray) -> float:
    """How well weights (blocks, queries, context) pick out the pairs marked in ``same``."""
    alike, rows = same.sum(1), same.shape[1]
    mixed = (alike > 0) & (alike < rows)
    ranks, alike = (rankdata(weights, axis=-1) * same).sum(-1)[:, mixed], alike[mixed]
    return float(((ranks - alike * (alike + 1) / 2) / (alike * (rows - alike))).mean())


def retrieval_run(model: str, tables: dict[str, str]) -> list[Record]:
    """The ordinary AUC, and both readings of retrieval."""
    loaded, records = load_model(model), []
    for name, split in _splits(tables, classification=True):
        context, x, y = _probe(split)
        weights = condition(loaded, context, 0).run(x, Capture(attention="rows")).attention
        assert weights is not None
        # The queries are rows of the context, and their labels are shuffled, so only looking them
        # up can help.
        rows = context.x[:_PROBE_QUERY]
        shuffled = np.random.default_rng(0).permutation(context.y)
        blind = replace(context, y=shuffled)
        records.append(
            {
                "table": name,
                "auc": score_split(split, loaded)["auc"],
                "lookup": score_split((context, rows, context.y[: len(rows)]), loaded)["auc"],
                "blind_lookup": score_split((blind, rows, shuffled[: len(rows)]), loaded)["auc"],
                "same_class": same_class_auc(weights, y[:, None] == context.y),
            }
        )
    return records


def pair_similarity(weights: np.ndarray) -> np.ndarray:
    """From (models, blocks, queries, context), each block's mean correlation (blocks, models, models)."""
    centred = weights - weights.mean(-1, keepdims=True)
    unit = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-20)
    flat = unit.reshape(*unit.shape[:2], -1).swapaxes(0, 1)
    return flat @ flat.swapaxes(1, 2) / weights.shape[2]


def attention_run(models: dict[str, str], tables: dict[str, str], probes: int) -> list[Record]:
    """How alike each pair of models attends, on probe tables spread through the list."""
    loaded, records = [load_model(folder) for folder in models.values()], []
    splits = list(_splits(tables, classification=True))
    for name, split in splits[:: -(-len(splits) // probes)]:
        context, x, _ = _probe(split)
        traces = (condition(m, context, 0).run(x, Capture(attention="rows")) for m in loaded)
        alike = pair_similarity(np.array([trace.attention for trace in traces]))
        for (i, first), (j, second) in combinations(enumerate(models), 2):
            blocks = {f"block {b}": round(float(v), 3) for b, v in enumerate(alike[:, i, j])}
            records.append({"table": name, "first": first, "second": second, **blocks})
    return records


def topology_run(model: str, tables: dict[str, str]) -> list[Record]:
    """The descriptors and their cheap rivals, averaged over the tables, and the mean AUC."""
    loaded, records = load_model(model), []
    for _, split in _splits(tables, classification=True):
        context, x, _ = _probe(split)
        trace = condition(loaded, context, 0).run(x, Capture())
        found = all_descriptors(trace)[0] | {"doubt": trace.prediction.expected_errors().mean()}
        records.append({name: found[name] for name in (*DESCRIPTORS, "doubt", "turnover")})
    return [pd.DataFrame(records).mean().to_dict() | means_run(model, tables)[0]]


def families_run(
    model: str, tables: dict[str, str], levels: int, draws: int, rows: list[int]
) -> list[Record]:
    """MAR on each benchmark family and level, averaged over the draws."""
    loaded, records = load_model(model), []
    for family, level in product(synthetic.FAMILIES, range(levels)):
        found = []
        for task in (synthetic.make(family, level, seed, *rows) for seed in range(draws)):
            context = Sample.of_numbers(task.x_context, task.y_context, 2)
            predicted = condition(loaded, context, 0).run(task.x_query).prediction
            found.append(synthetic.reliability(task, predicted.distribution[:, 1])["mar"])
        records.append({"table": f"{family} {level}", "family": family, "mar": np.mean(found)})
    return records
