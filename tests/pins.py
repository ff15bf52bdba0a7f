"""A few small runs of every job function and kind of model, pinned in ``data/pinned-runs.json``.

``make repin`` runs this file. It pins again whatever has changed and raises its revision, so that
stored runs of it are no longer reused. Names given as arguments are raised in any case.
"""

import json
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample
from tabscope.lab.evaluation.rivals import SKLEARN_RIVALS
from tabscope.lab.pretrain import Settings
from tabscope.lab.studies import backtest, monitoring, revisions, scoring, streams
from tabscope.lab.studies.generalisation import non_tabular, training
from tabscope.lab.studies.generalisation import runs as general
from tabscope.lab.studies.runner import plain
from tabscope.lab.studies.topology import runs as topological
from tabscope.models import Capture, condition, load_model
from tabscope.models.registry import LIBRARIES

DATA = Path(__file__).parent / "data"
PINS = DATA / "pinned-runs.json"
SMALL = str(DATA / "stored" / "0.1.0" / "training-run")  # two layers, and never trained again
TOLERANCE = {"rel_tol": 2e-3, "abs_tol": 5e-4}  # another CPU rounds float32 in another way


def _untidy(rows):
    """Every kind of column, each of which bears on the label. RandomState's stream is frozen."""
    rng = np.random.RandomState(0)
    z = rng.standard_normal((10, rows))
    count = (400 + 90 * z).astype(int).clip(1)
    return pd.DataFrame(
        {
            "key": [f"{row:05}" for row in range(rows)],
            "number": z[0].round(3),
            "gaps": np.where(z[1] > 1, np.nan, z[1].round(3)),
            "ticked": np.where(z[2] > 0, "Y", ""),
            "region": np.array(["NA", "EU", "APAC"])[np.digitize(z[3], [-0.4, 0.4])],
            "grade": np.array(["Aa", "AA", "B"])[np.digitize(z[4], [-0.4, 0.4])],
            "share": [f"{n / 10}%" for n in count[5]],
            "price": [f"USD {n}" for n in count[6]],
            "weight": [f"{n} kg" for n in count[7]],
            "clock": [f"{n // 60:02}:{n % 60:02}" for n in count[8]],
            "day": (pd.Timestamp("2023-01-01") + pd.to_timedelta(count[9], "D")).astype(str),
            "outcome": (2 * z[0] + z.sum(0) + rng.standard_normal(rows)).round(3),
        }
    )


def _tables(folder):
    """A classification, a regression, and a table with a rare class that is too long for a context."""
    short, long = _untidy(180), _untidy(6600)[["number", "gaps", "outcome"]]
    frames = {
        "classes": short.assign(outcome=np.where(short["outcome"] > 1, "yes", "no")),
        "amounts": short,
        "long": long.assign(outcome=np.where(long["outcome"] > 8, "yes", "no")),
    }
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return [str(folder / f"{name}.csv") for name in frames]


def _answers(model):
    """What a model predicts of a few rows, and the size of its states."""
    x = np.random.RandomState(0).standard_normal((44, 3))
    context = Sample.of_numbers(x[:40], 1 * (x[:40, 0] > 0), 2)
    trace = condition(load_model(model), context, 0).run(x[40:], Capture())
    spreads = trace.states.std(-1).mean(0)
    pairs = zip(trace.prediction.distribution[:, 1], spreads, strict=True)
    return [{"probability": p, "spread": spread} for p, spread in pairs]


def _library(folder, library):
    from checkpoints import ARCHITECTURES, checkpoint

    kinds = [kind for kind in ARCHITECTURES if kind.startswith(library)]
    return [record for kind in kinds for record in _answers(checkpoint(folder, kind))]


def _trained(folder, source, name, changes):
    """The folder and the losses of a short training. bfloat16 differs too much between CPUs."""
    small = {"size": 1, "steps": 5, "tokens_per_step": 200, "sampler": {"max_context": 48}}
    portable = {"precision": "float32", "device": "cpu"}
    settings = Settings(**training.merged(changes, small, portable)).model_dump(mode="json")
    training._train(settings, [source], str(out := folder / name), rows=150)
    return str(out), pd.read_csv(out / "curve.csv").to_dict("records")


def cases(folder):
    """By the names of ``revisions.json``, calls that each give records."""
    classes, amounts, long = _tables(folder)
    tables = {"classes": classes, "amounts": amounts}
    task = {"family": "hopf", "level": 2, "seed": 0, "n_context": 50, "n_query": 30}
    trial = {"context_rows": 60, "query_rows": 40, "repeats": 1}
    widths = {"below": [0.05] * 2, "above": [0.2] * 2}
    recipes = {
        "paper": training.PAPER,
        "ours": training.OURS,
        "variants": {
            "network": {"looped": True, "gated": True, "tied_keys": True},
            "sampler": {"environments": 2, "geometry_share": 0.5, "max_tasks": 5},
        },
    }
    trained = partial(_trained, folder, classes)
    calls = [
        partial(topological.suite_run, "builtin", task),
        partial(topological.scopes_run, SMALL, task),
        partial(topological.finetune_run, SMALL, task, 2),
        partial(topological.confounds_run, SMALL, task, True),
        partial(topological.sensitivity_run, SMALL, task),
        partial(topological.attention_run, SMALL, task),
        partial(topological.unattended_run, SMALL, task),
        partial(topological.task_run, task | {"family": "circle", "level": 5}),
        partial(topological.distance_run, SMALL, task | {"family": "torus"}),
        *(partial(topological.real_table_run, SMALL, t, 0, 60, 30) for t in tables.values()),
        partial(backtest.forecast_job, amounts, "builtin", None, None, 0),
        partial(backtest.real_job, classes, "builtin", None, 0, widths, False, None),
        partial(backtest.large_job, classes, "builtin", None, 0, widths, False, None),
        partial(backtest.simulated_job, classes, "builtin", 0, trial, None),
        partial(streams.stream_job, classes, "builtin", 0, trial, None),
        partial(monitoring.stream_job, amounts, "builtin", None, 0, False, None),
        *(partial(scoring._score, t, 0, 6600, model=SMALL) for t in (classes, amounts, long)),
        *(partial(scoring._score, classes, 0, 180, rival) for rival in SKLEARN_RIVALS),
        partial(general.scores_run, SMALL, tables, [40, 120]),
        partial(general.rival_run, "linear", tables),
        partial(general.means_run, SMALL, tables),
        partial(general.domains_run, SMALL, tables, {"classes": "a", "amounts": "b"}),
        partial(general.sized_run, SMALL, tables),
        partial(general.properties_run, classes),
        partial(general.retrieval_run, SMALL, tables),
        partial(general.topology_run, SMALL, tables),
        partial(general.families_run, SMALL, {}, 2, 1, [50, 30]),
        *(partial(non_tabular.run, p, 50, 40, 0, model=SMALL) for p in ("digits", "pictures")),
    ]
    found = {}
    for call in calls:
        found.setdefault(revisions.name_of(call.func), []).append(call)
    return found | {
        revisions.name_of(training._train): [
            lambda recipe=recipe: trained(*recipe)[1] for recipe in recipes.items()
        ],
        revisions.name_of(general.attention_run): [
            lambda: general.attention_run(
                {"a": SMALL, "b": trained("ours", training.OURS)[0]}, tables, 1
            )
        ],
        "builtin-cell": [partial(_answers, "builtin-cell")],
        **{library: [partial(_library, folder, library)] for library in LIBRARIES},
    }


def records(calls):
    """What the calls give, as the runner would store it."""
    return [{n: plain(v) for n, v in record.items()} for call in calls for record in call()]


def _same(old, new):
    if isinstance(old, str) and isinstance(new, str) and " " in old:  # numbers packed into a cell
        olds, news = old.split(), new.split()
        return len(olds) == len(news) and all(map(_same, olds, news))
    try:
        return old == new or math.isclose(float(old), float(new), **TOLERANCE)
    except (TypeError, ValueError):
        return False


def differences(pinned, found):
    """Each value that has changed by more than rounding explains."""
    if len(pinned) != len(found):
        return [f"{len(pinned)} records became {len(found)}"]
    return [
        f"record {index}, {name}: {old.get(name, 'absent')} became {new.get(name, 'absent')}"
        for index, (old, new) in enumerate(zip(pinned, found, strict=True))
        for name in old | new
        if not _same(old.get(name, ...), new.get(name, ...))
    ]


def repin(found, also=(), pins_file=PINS, revisions_file=revisions.FILE):
    """Pin the records that have changed, and raise their revisions. Gives a line for each."""
    pins, numbers = (json.loads(file.read_bytes()) for file in (pins_file, revisions_file))
    said = []
    for name, new in found.items():
        changes = differences(pins[name], new) if name in pins else ["not pinned before"]
        if changes or name in also:
            pins[name], numbers[name] = new, numbers.get(name, 0) + 1
            said.append(f"{name} is now revision {numbers[name]}: {(changes or ['as asked'])[0]}")
    blocks = (
        f"{json.dumps(name)}: [\n" + ",\n".join(map(json.dumps, pins[name])) + "\n]"
        for name in sorted(found)
    )
    revisions_file.write_text(json.dumps({n: numbers[n] for n in sorted(found)}, indent=1) + "\n")
    pins_file.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
    return said


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        every = cases(Path(scratch))
        if unknown := set(sys.argv[1:]) - every.keys():
            sys.exit(f"There is no {', '.join(unknown)} in {revisions.FILE}.")
        lines = repin({name: records(calls) for name, calls in every.items()}, sys.argv[1:])
    print("\n".join(lines) or "No pinned run has changed.")
