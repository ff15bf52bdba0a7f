"""One run of each topology study."""

import copy
from itertools import pairwise

import numpy as np
from sklearn.preprocessing import StandardScaler

from tabscope import synthetic, topology
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.lab.evaluation import datasets
from tabscope.lab.pretrain.finetuning import fine_tuned
from tabscope.models import SCOPES, Capture, Network, NetworkPredictor, Trace, condition
from tabscope.models.in_context import InContext
from tabscope.models.protocol import MissingStatesError
from tabscope.models.reference import make_folds, unit_of, validate
from tabscope.models.registry import shared_model

_KEY_DESCRIPTORS = ("h0_count", "h0_total", "h1_count", "h1_area", "h2_count", "h2_area")
BESIDE_THE_ORACLE = (
    *("layers", "turnover"),
    *("h0_count", "h0_total", "h0_early", "h1_count", "h1_area", "h1_durable"),
)
NEIGHBOUR_COUNTS = (2, 3, 4, 6, 8, 10, 15)
_ATTENDED = 4


def _uncapped(spec: str) -> Network:
    """The model, reading the whole context however long it is, as the paper's does."""
    model = copy.copy(shared_model(spec))
    model.max_context = None
    return model


def _opened(model: str, task: Record) -> tuple[synthetic.Task, Sample, NetworkPredictor]:
    made = synthetic.make(**task)
    context = Sample.of_numbers(made.x_context, made.y_context, 2)
    return made, context, condition(_uncapped(model), context, task["seed"])


def _scores(made: synthetic.Task, trace: Trace) -> Record:
    return {
        "columns": made.x_query.shape[1],
        **synthetic.reliability(made, trace.prediction.distribution[:, 1]),
        "doubt": trace.prediction.expected_errors().mean(),
    }


def _states(trace: Trace) -> np.ndarray:
    assert trace.states is not None
    return trace.states


def _key_descriptors(barcode: topology.Barcode) -> Record:
    described = topology.describe(barcode)
    found = {name: described[name] for name in _KEY_DESCRIPTORS if name in described}
    return {"layers": barcode.layers} | found


def _summary(made: synthetic.Task, trace: Trace) -> Record:
    """A trace's scores, and the key descriptors of its states."""
    return _scores(made, trace) | _key_descriptors(topology.zigzag(_states(trace)))


def _variants(scores: Record, barcodes: dict[str, topology.Barcode]) -> list[Record]:
    """One record for each way of making a barcode of the same run."""
    shared = {"mar": scores["mar"], "doubt": scores["doubt"]}
    return [{"variant": name, **shared, **_key_descriptors(b)} for name, b in barcodes.items()]


def _turnover(graphs: list[np.ndarray]) -> float:
    """The cheap baseline for a barcode: the mean share of a layer's edges that the next one lacks."""
    keys = [edges[:, 0] * 2**32 + edges[:, 1] for edges in graphs]
    lost = [1 - np.isin(a, b).mean() for a, b in pairwise(keys)]
    return float(np.mean(lost)) if lost else 0.0


def all_descriptors(trace: Trace) -> tuple[Record, topology.Barcode]:
    """Every descriptor of a trace's states with the neighbours' turnover, and their barcode."""
    states = _states(trace)
    graphs = topology.knn_graphs(states)
    barcode = topology.zigzag_from_graphs(states.shape[1], graphs)
    cheap = {"layers": len(states), "turnover": _turnover(graphs)}
    return cheap | topology.describe(barcode), barcode


def _packed(values: np.ndarray) -> str:
    return " ".join(f"{value:.3g}" for value in values.ravel())


def _spans(barcode: topology.Barcode, dim: int) -> str:
    """Bars counted by their length in positions, first those born at a layer and then the rest.

    Any reading of a bar as an interval of layers follows from these.
    """
    chosen, positions = barcode.dim == dim, 2 * barcode.layers - 1
    birth, death = barcode.birth[chosen], barcode.death[chosen]
    counts = np.bincount(birth % 2 * positions + death - birth, minlength=2 * positions)
    return " ".join(map(str, counts))


def suite_run(model: str, task: Record) -> list[Record]:
    """The paper's measurement: reliability and descriptors, with what its figures need."""
    made, _, predictor = _opened(model, task)
    trace = predictor.run(made.x_query, Capture())
    described, barcode = all_descriptors(trace)
    record = _scores(made, trace) | described
    for dim in (0, 1):
        record[f"h{dim}_births"] = _packed(topology.birth_histogram(barcode, dim))
        record[f"h{dim}_spans"] = _spans(barcode, dim)
    if task["family"] == "hopf":
        record |= {f"h{dim}_heat": _packed(topology.heat_map(barcode, dim)) for dim in (0, 1)}
    return [record]


def measured(made: synthetic.Task, network: Network, seed: int) -> tuple[Record, Trace]:
    """A network's scores, descriptors and distance from the oracle, with what needs no model."""
    context = Sample.of_numbers(made.x_context, made.y_context, 2)
    trace = condition(network, context, seed).run(made.x_query, Capture())
    distance = synthetic.oracle_distance(made, trace.prediction.distribution[:, 1])
    described = all_descriptors(trace)[0]
    record = _scores(made, trace) | {"distance": distance} | without_a_model(made)
    return record | {name: described[name] for name in BESIDE_THE_ORACLE}, trace


def distance_run(model: str, task: Record) -> list[Record]:
    """How far a model is from the oracle, beside the descriptors and their cheap rivals."""
    return [measured(synthetic.make(**task), _uncapped(model), task["seed"])[0]]


def _input_loops(x: np.ndarray) -> int:
    """The loops in the neighbour graph of the standardised rows themselves."""
    standardised = StandardScaler().fit_transform(x)
    return int(topology.betti_curve(topology.zigzag([standardised]), 1)[0])


def without_a_model(made: synthetic.Task) -> Record:
    """The oracle's scores, the true probabilities' own error, and the loops in the query's inputs."""
    oracle = synthetic.reliability(made, made.p_oracle)
    return {
        **{f"oracle_{name}": oracle[name] for name in ("mar", "bayes_error", "observed_error")},
        "true_error": synthetic.reliability(made, made.p_query)["observed_error"],
        "input_loops": _input_loops(made.x_query),
    }


def task_run(task: Record) -> list[Record]:
    """What needs no model, with the MAR of the posterior's median, which is the least to expect."""
    made = synthetic.make(**task)
    median = made.posterior.median(made.x_query) if made.posterior else made.p_query
    return [without_a_model(made) | {"median_mar": synthetic.reliability(made, median)["mar"]}]


def _where_possible(predictor: NetworkPredictor, x: np.ndarray, capture: Capture) -> Trace | None:
    """The trace, or None if the model lacks what is asked for."""
    try:
        return predictor.run(x, capture)
    except MissingStatesError:
        return None


def scopes_run(model: str, task: Record) -> list[Record]:
    """The descriptors in each scope that the model has."""
    made, _, predictor = _opened(model, task)
    traces = {scope: _where_possible(predictor, made.x_query, Capture(scope)) for scope in SCOPES}
    return [{"scope": scope} | _summary(made, trace) for scope, trace in traces.items() if trace]


def finetune_run(model: str, task: Record, steps: int) -> list[Record]:
    """The task before and after gradient descent on its context."""
    made, context, base = _opened(model, task)
    twin, moved = fine_tuned(_uncapped(model), context, task["seed"], steps)
    tuned = condition(twin, context, task["seed"])
    return [
        {"stage": "base", "moved": 0.0} | _summary(made, base.run(made.x_query, Capture())),
        {"stage": "tuned", "moved": moved} | _summary(made, tuned.run(made.x_query, Capture())),
    ]


def _cross_validated(network: Network, context: Sample, seed: int) -> float:
    return validate(InContext(network), context, make_folds(context, seed), seed).reference.error


def confounds_run(model: str, task: Record, cross_validate: bool) -> list[Record]:
    """The descriptors beside their cheap rivals."""
    made, context, predictor = _opened(model, task)
    trace = predictor.run(made.x_query, Capture())
    record = _scores(made, trace) | all_descriptors(trace)[0]
    if cross_validate:
        record["cross_validation"] = _cross_validated(_uncapped(model), context, task["seed"])
    return [record]


def sensitivity_run(model: str, task: Record) -> list[Record]:
    """One set of states, under each way of building complexes."""
    made, _, predictor = _opened(model, task)
    finer = _where_possible(predictor, made.x_query, Capture(sub_blocks=True))
    trace = finer or predictor.run(made.x_query, Capture())
    states = _states(trace)[2::3] if finer else _states(trace)
    barcodes = {
        f"k = {k}": topology.zigzag(states, k, 2 if k in (4, 8) else 1) for k in NEIGHBOUR_COUNTS
    }
    barcodes["cosine"] = topology.zigzag(states, metric="cosine")
    barcodes |= {graph: topology.zigzag(states, graph=graph) for graph in ("mutual", "rips")}
    if finer:
        barcodes["sub-blocks"] = topology.zigzag(_states(finer))
    return _variants(_scores(made, trace), barcodes)


def _attention_barcode(attention: np.ndarray) -> tuple[topology.Barcode, int]:
    """Join each query row to the context rows that it weighs most, in each block.

    Gives that barcode, and how many context rows no query row chose, summed over the blocks.
    """
    _, queries, given = attention.shape
    chosen = np.argsort(-attention, kind="stable")[..., :_ATTENDED]
    graphs = [
        np.column_stack([np.arange(queries).repeat(_ATTENDED), queries + c.ravel()]) for c in chosen
    ]
    unattended = sum(given - len(np.unique(block)) for block in chosen)
    return topology.zigzag_from_graphs(queries + given, graphs), unattended


def unattended_run(model: str, task: Record) -> list[Record]:
    """The loops in the graph of attention over rows, beside a plain count of unattended rows."""
    made, _, predictor = _opened(model, task)
    trace = predictor.run(made.x_query, Capture(attention="rows"))
    assert trace.attention is not None
    barcode, unattended = _attention_barcode(trace.attention)
    scores = _scores(made, trace)
    return [
        {
            "mar": scores["mar"],
            "distance": synthetic.oracle_distance(made, trace.prediction.distribution[:, 1]),
            "doubt": scores["doubt"],
            "h1_area": topology.describe(barcode)["h1_area"],
            "unattended": unattended,
        }
    ]


def attention_run(model: str, task: Record) -> list[Record]:
    """The zigzag of the states, of attention over context rows, and of attention over features.

    Over features, the query rows are points whose coordinates are their label tokens' weights.
    """
    made, _, predictor = _opened(model, task)
    trace = predictor.run(made.x_query, Capture(attention="rows"))
    assert trace.attention is not None
    barcodes = {
        "states": topology.zigzag(_states(trace)),
        "attention over rows": _attention_barcode(trace.attention)[0],
    }
    features = _where_possible(predictor, made.x_query, Capture(attention="features"))
    if features and features.attention is not None:
        barcodes["attention over features"] = topology.zigzag(features.attention)
    return _variants(_scores(made, trace), barcodes)


def real_table_run(
    model: str, source: str, seed: int, n_context: int, n_query: int
) -> list[Record]:
    """The descriptors, their rivals and the observed error on one real table."""
    table, target = datasets.labelled_table(source)
    order = np.random.default_rng(seed).permutation(len(table.frame))
    context, x, y = datasets.split(
        table, target, order[n_query : n_query + n_context], order[:n_query]
    )
    trace = condition(shared_model(model), context, seed).run(x, Capture())
    unit = unit_of(context, make_folds(context, seed))
    record = {
        "task": target.task,
        "columns": x.shape[1],
        "observed_error": trace.prediction.errors(y).mean() / unit,
        "doubt": trace.prediction.expected_errors().mean() / unit,
        "cross_validation": _cross_validated(shared_model(model), context, seed) / unit,
    }
    return [record | all_descriptors(trace)[0]]
