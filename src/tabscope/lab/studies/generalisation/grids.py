"""Which models each study trains, and what it measures on them."""

from itertools import product

from tabscope.core.results import Record
from tabscope.lab.evaluation.rivals import SKLEARN_RIVALS
from tabscope.lab.evaluation.scores import ROWS
from tabscope.lab.pretrain.corpus import MIN_ROWS
from tabscope.lab.pretrain.geometry import KINDS
from tabscope.lab.studies.generalisation import runs
from tabscope.lab.studies.generalisation.arms import Arm, Grid
from tabscope.lab.studies.generalisation.training import OURS, merged
from tabscope.lab.studies.runner import Job
from tabscope.lab.studies.study import Setup

UNTRAINED, WHOLE, BASELINE, CLEANED = "untrained", "whole", "baseline", "NaN + Spearman + mf-5"
CONTROL, UNCAPPED = "control", "no cap"

# Tables of the published strong and weak sets. The first two are wide and long enough to cut.
_STRONG = ("ipums_la_98_small", "gas_drift", "speed_dating")
_WEAK = ("visualizing_soil", "chess_krk", "pbcseq")
_REPEATED = (*_STRONG[:2], _WEAK[0])
_PARTS = (2, 4, 12)
_TASK_CAPS = (5, 50, 500, 5000)
_CONTEXTS = (125, 500, 2000)
_PROBES = 3

_DEDUPLICATED: Record = {"deduplicate": True, "one_per_schema": True}
_PEARSON: Record = {"max_correlation": 0.9, "correlation": "pearson"}
_SPEARMAN: Record = {"max_correlation": 0.9, "correlation": "spearman"}
CORPORA: dict[str, Record] = {
    BASELINE: {},
    "deduplicated": _DEDUPLICATED,
    "30 features or more": {"min_features": 30},
    "30 features + deduplicated": {"min_features": 30} | _DEDUPLICATED,
    "NaN": {"max_missing": 0.5},
    "Pearson": _PEARSON,
    "Spearman": _SPEARMAN,
    "mf-5": {"min_features_left": 5},
    "NaN + Pearson + mf-5": {"max_missing": 0.5, "min_features_left": 5} | _PEARSON,
    CLEANED: {"max_missing": 0.5, "min_features_left": 5} | _SPEARMAN,
}
GEOMETRIES = {
    "all four kinds": KINDS,
    "loops and folds": ("loop", "fold"),
    "links and knots": ("link", "knot"),
}
_GEOMETRY_SHARE = 0.25
_FAMILY_TASKS: Record = {"levels": 6, "draws": 3, "rows": [400, 300]}
_QUICK_FAMILY_TASKS: Record = {"levels": 2, "draws": 1, "rows": [50, 40]}
_GATED_LOOP: Record = {"network": {"looped": True, "gated": True}}
_DIVERSE: Record = {"sampler": {"environments": 4}}


def single_table(setup: Setup) -> list[Job]:
    """Every single table and the untrained network, beside a forest."""
    grid = Grid(setup)
    untrained = Arm({"model": UNTRAINED}, grid.data.singles()[0], {"steps": 0})
    return [*grid.jobs([*grid.singles(_REPEATED), untrained]), grid.rival("forest")]


def universality(setup: Setup) -> list[Job]:
    """The single-table models, with the domains of both sides."""
    grid = Grid(setup)
    data = grid.data
    arms = [
        Arm(arm.labels | {"trained_on": data.mark(data.pretrain[name], "domain")}, name)
        for name, arm in zip(data.singles(), grid.singles(), strict=True)
    ]
    domains = {name: data.mark(source, "domain") for name, source in data.scored.items()}
    return grid.jobs(arms, runs.domains_run, domains=domains)


def retrieval(setup: Setup) -> list[Job]:
    """The single-table models."""
    grid = Grid(setup)
    return grid.jobs(grid.singles(), runs.retrieval_run)


def attention(setup: Setup) -> list[Job]:
    """Each single-table model's mean AUC, and all of their pairs on a few probe tables."""
    grid = Grid(setup)
    models = {
        labels["model"]: job
        for labels, job in grid.models(grid.singles())
        if labels["seed"] == setup.seed
    }
    folders = {name: job.resources["folder"] for name, job in models.items()}
    resources, depends = grid.on_tables(grid.data.scored)
    depends += tuple(f"{name} {job.key}" for name, job in models.items())
    pairs = Job(
        runs.attention_run,
        {"probes": _PROBES},
        resources | {"models": folders},
        depends,
        needs=tuple(models.values()),
    )
    return [*grid.jobs(grid.singles(), runs.means_run), pairs]


def topology_of_transfer(setup: Setup) -> list[Job]:
    """The single-table models."""
    grid = Grid(setup)
    return grid.jobs(grid.singles(), runs.topology_run)


def features_vs_rows(setup: Setup) -> list[Job]:
    """Two tables cut both ways, and every single table's properties and scores."""
    grid = Grid(setup)
    arms = []
    for name in grid.data.chosen(_STRONG[: 1 if setup.quick else 2]):
        size = runs.properties_run(grid.data.pretrain[name])[0]
        whole = {"rows": size["rows"], "columns": size["features"] + 1}
        arms.append(Arm({"model": name, "cut": WHOLE, "kept": 1.0}, name, repeated=True))
        for side, parts in product(whole, grid.few(_PARTS)):
            cut = {side: max(whole[side] // parts, MIN_ROWS if side == "rows" else 2)}
            labels = {"model": name, "cut": side, "kept": round(cut[side] / whole[side], 3)}
            arms.append(Arm(labels, name, cut=cut))
    jobs = grid.jobs(arms)
    for part, tables in (("eval", grid.data.scored), ("dev", grid.data.dev)):
        if tables:
            singles = [Arm(arm.labels | {"part": part}, arm.table) for arm in grid.singles()]
            jobs += grid.jobs(singles, runs.means_run, tables)
    return jobs + grid.described()


def task_count(setup: Setup) -> list[Job]:
    """One wide table, under caps on the tasks."""
    grid = Grid(setup)
    name = grid.data.chosen(_STRONG[:1])[0]
    capped = []
    for cap in grid.few(_TASK_CAPS):
        labels = {"model": f"{cap} tasks", "cap": cap}
        capped.append(Arm(labels, name, {"sampler": {"max_tasks": cap}}, repeated=cap <= 50))
    return grid.jobs([*capped, Arm({"model": UNCAPPED}, name, repeated=True)])


def _corpora(names: list[str]) -> list[Arm]:
    return [
        Arm({"model": name}, None, {"corpus": CORPORA[name]}, repeated=name in (BASELINE, CLEANED))
        for name in names
    ]


def corpus(setup: Setup) -> list[Job]:
    """The whole corpus, prepared in each way."""
    return Grid(setup).jobs(
        _corpora([BASELINE, "30 features or more", CLEANED] if setup.quick else list(CORPORA))
    )


def leaderboard(setup: Setup) -> list[Job]:
    """The corpus with and without cleaning, and the given models and rivals, at each context size."""
    grid = Grid(setup)
    sizes = [25, 100] if setup.quick else list(_CONTEXTS)
    resources, depends = grid.on_tables(grid.data.scored)
    settings = {"contexts": sizes, "rows": ROWS * 2}
    jobs = grid.jobs(_corpora([BASELINE, CLEANED]), runs.scores_run, None, **settings)
    for spec, name, weights in setup.hashed_models():
        given = resources | {"model": spec}
        jobs.append(Job(runs.scores_run, settings, given, (weights, *depends), {"model": name}))
    return jobs + [grid.rival(name, **settings) for name in SKLEARN_RIVALS]


def tied_qk(setup: Setup) -> list[Job]:
    """Three strong tables, three weak ones and the corpus, with keys tied and free."""
    grid = Grid(setup)
    names = grid.data.chosen((*_STRONG, *_WEAK)[: 1 if setup.quick else None])
    arms = []
    for name, tied in product([*names, None], (False, True)):
        strength = grid.data.strength(name) if name else "corpus"
        keys = "tied" if tied else "free"
        labels = {"model": name or "corpus", "strength": strength, "keys": keys}
        repeated = not tied and (name is None or name in _REPEATED)
        arms.append(Arm(labels, name, {"network": {"tied_keys": tied}}, repeated=repeated))
    return grid.jobs(arms)


def _ours(variants: dict[str, Record]) -> list[Arm]:
    return [
        Arm({"model": name}, None, changes, repeated=True)
        for name, changes in {CONTROL: {}, **variants}.items()
    ]


def topology_aware(setup: Setup) -> list[Job]:
    """A quarter of the tasks on figures of some kinds. The control spends them on the old tasks."""
    grid = Grid(setup, OURS)
    variants = {
        name: {"sampler": {"geometry_share": _GEOMETRY_SHARE, "geometry_kinds": kinds}}
        for name, kinds in list(GEOMETRIES.items())[: 1 if setup.quick else None]
    }
    arms, tasks = _ours(variants), _QUICK_FAMILY_TASKS if setup.quick else _FAMILY_TASKS
    return [*grid.jobs(arms), *grid.jobs(arms, runs.families_run, {}, **tasks)]


def looped(setup: Setup) -> list[Job]:
    """One block for every layer, with and without the gate."""
    variants = {"looped": {"network": {"looped": True}}, "gated loop": _GATED_LOOP}
    return Grid(setup, OURS).jobs(_ours(variants), runs.sized_run)


def context_diversity(setup: Setup) -> list[Job]:
    """Several environments to a context, and the gated loop, each alone and together."""
    variants = {
        "diverse": _DIVERSE,
        "gated loop": _GATED_LOOP,
        "both": merged(_DIVERSE, _GATED_LOOP),
    }
    return Grid(setup, OURS).jobs(_ours(variants))
