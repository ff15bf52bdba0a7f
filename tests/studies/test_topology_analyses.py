"""What the topology pages work out from stored records, on records whose answer is known."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tabscope import topology
from tabscope.lab.evaluation.statistics import grouped_spearman, spearman, with_t_interval
from tabscope.lab.studies import runner
from tabscope.lab.studies.topology import (
    chance,
    distance_page,
    extension_pages,
    flagging,
    readings_page,
    runs,
)
from tabscope.lab.studies.topology.grids import FRESH_SEED
from tabscope.lab.studies.topology.readings import Reading, reread

# A cut of the studies that release 0.1.0 published, from the builtin-cell that it shipped.
FIRST_CELL = Path(__file__).parents[1] / "data" / "first-builtin-cell"


def record(barcode):
    found = {"layers": barcode.layers}
    for dim in (0, 1):
        found[f"h{dim}_spans"] = runs._spans(barcode, dim)
        found[f"h{dim}_births"] = runs._packed(topology.birth_histogram(barcode, dim))
    return found


def barcode_of(bars, layers=6):
    """The same bars in both dimensions."""
    birth, death = np.array(bars * 2).T
    return topology.Barcode(np.repeat([0, 1], len(bars)), birth, death, layers, 1)


def read(barcode, **choices):
    return reread(pd.DataFrame([record(barcode)]), Reading(**choices)).iloc[0]


@pytest.mark.parametrize("layers", [2, 8, 12])
def test_the_default_reading_gives_the_librarys_descriptors(layers):
    barcode = topology.zigzag(np.random.default_rng(0).standard_normal((layers, 60, 3)).cumsum(0))
    found = read(barcode).filter(regex="count|total|area|mean|durable").to_dict()
    assert len(found) == 10
    assert found == pytest.approx({name: topology.describe(barcode)[name] for name in found})


# In one intersection; in one layer; with an intersection before, after, and on both sides; and longer.
BARS = [(3, 3), (4, 4), (3, 4), (4, 5), (3, 5), (2, 6), (0, 10)]


@pytest.mark.parametrize(
    ("length", "wanted"),
    [
        ("layers covered", [0, 1, 1, 1, 1, 3, 6]),
        ("last layer less first", [0, 0, 0, 0, 0, 2, 5]),
        ("ends rounded down", [0, 0, 1, 0, 1, 2, 5]),
        ("ends rounded up", [0, 0, 0, 1, 1, 2, 5]),
        ("last position less first", [0, 0, 1, 1, 2, 4, 10]),
        ("positions covered", [1, 1, 2, 2, 3, 5, 11]),
    ],
)
def test_each_reading_gives_each_kind_of_bar_its_length(length, wanted):
    assert [read(barcode_of([bar]), length=length)["h1_area"] for bar in BARS] == wanted
    found = read(barcode_of(BARS), length=length, counted="length 1 or more")
    assert found["h0_count"] == np.count_nonzero(wanted)
    assert found["h1_mean"] == sum(wanted) / np.count_nonzero(wanted)


@pytest.mark.parametrize(
    ("length", "durable", "wanted"),
    [
        ("layers covered", "from 3", 9),
        ("layers covered", "from 4", 6),
        ("layers covered", "from half the depth", 9),
        ("last layer less first", "from half the depth", 5),
        ("positions covered", "from 2", 23),
    ],
)
def test_durable_bars_are_those_of_the_least_length(length, durable, wanted):
    found = read(barcode_of(BARS), length=length, durable=durable)
    assert found["h1_durable"] == wanted
    assert found["h1_durable_fraction"] == wanted / found["h1_area"]


def test_the_early_share_by_birth_has_the_whole_of_a_bar_born_early():
    found = read(barcode_of([(0, 10), (1, 2), (3, 8)]), early="by birth layer")
    assert found["h0_early"] == pytest.approx((6 + 1) / (6 + 1 + 3))


def test_the_page_shows_a_sign_that_turns_on_the_reading():
    """Each level has two more loops of two layers, and one fewer of three."""
    results = pd.DataFrame(
        {"model": "m", "family": "circle", "level": level, "mar": level / 10, "h0_early": 0.5}
        | record(barcode_of([(0, 2)] * 2 * level + [(0, 4)] * (3 - level), layers=12))
        for level in range(3)
    )
    found = pd.concat(part.table for part in readings_page.sections(results, "main"))
    rows = dict(zip(found.index, found.to_numpy().tolist(), strict=True))
    # The published ρ with the level is over levels 0 to 8, which the main suite does not have.
    assert rows["h1_durable", "published, for TabPFN v2"] == ["152 to 216", "–", "–"]
    *_, durable, _ = readings_page.sections(results, "circle")
    assert durable.table.iloc[0].tolist() == ["–", "–", "+0.79"]
    assert rows["h1_durable", "layers covered; from 2"] == ["9 to 11", "+1.00", "+1.00"]
    assert rows["h1_durable", "layers covered; from 3"] == ["9 to 3", "-1.00", "-1.00"]
    assert rows["h1_durable", "layers covered; from 4"] == ["0 to 0", "–", "–"]


def test_the_t_interval_is_the_textbooks():
    assert with_t_interval([1, 2, 3]) == pytest.approx((2, -0.484, 4.484), abs=1e-3)
    assert np.isnan(with_t_interval([1])[1:]).all()


def tasks(seed=0):
    """Six families of thirty tasks, whose signals are independent."""
    rng = np.random.default_rng(seed)
    names = flagging.FITS["all three"]
    found = pd.DataFrame(rng.uniform(1, 2, (180, len(names))), columns=names)
    return found.assign(
        model="m", family=np.repeat(list("abcdef"), 30), mar=rng.normal(0, 0.01, 180)
    )


def gain(results, fit, baseline="confidence"):
    missed = flagging.misses(results)
    return with_t_interval(missed[baseline] - missed[fit])


@pytest.mark.parametrize(
    ("cause", "helps", "idle"),
    [("h1_area", "topology", "column count"), ("columns", "column count", "topology")],
)
def test_flagging_credits_the_signal_that_mar_depends_on(cause, helps, idle):
    results = tasks().eval(f"mar = mar + 0.2 * doubt + 0.2 * {cause}")
    assert gain(results, f"confidence and {helps}")[1] > 0.03
    assert gain(results, f"confidence and {idle}")[1] < 0
    shown = next(flagging.sections(results)).table["m"]
    assert shown[f"confidence and {helps}", "confidence"].endswith("; 6 of 6")


def test_a_family_has_no_part_in_its_own_fit():
    results = tasks()
    results.loc[results["family"] == "a", ["mar", "h1_area"]] += 1
    assert flagging.misses(results).loc["a"].to_numpy() == pytest.approx(1, abs=0.03)


def test_topology_that_says_nothing_is_seldom_credited():
    worlds = [tasks(seed).eval("mar = mar + 0.2 * doubt") for seed in range(30)]
    assert sum(gain(world, "confidence and topology")[1] > 0 for world in worlds) <= 1


def test_one_family_gives_no_flagging():
    assert not list(flagging.sections(tasks().assign(family="a")))


def attention(first_seed, explored, fresh):
    """Records in which h1_area moves with MAR as given, beyond what the level does to both."""
    rng, records = np.random.default_rng(0), []
    for (offset, slope), seed, level in product(
        ((0, explored), (FRESH_SEED, fresh)), range(10), range(6)
    ):
        own, doubt, noise = rng.standard_normal(3)
        area = 3 * level + slope * own + 0.3 * noise
        records.append(
            {"model": "m", "variant": "attention over rows", "seed": first_seed + offset + seed}
            | {"family": "circle", "level": level, "doubt": doubt, "mar": 3 * level + own}
            | dict.fromkeys(("h0_count", "h0_total", "h1_area"), area)
        )
    return pd.DataFrame(records)


@pytest.mark.parametrize("first_seed", [0, 2 * FRESH_SEED])
@pytest.mark.parametrize(
    ("fresh", "verdict"), [(-1, "confirmed"), (0, "not confirmed"), (1, "not confirmed")]
)
def test_only_fresh_seeds_can_confirm_the_attention_graph(first_seed, fresh, verdict):
    results = attention(first_seed, -1, fresh)
    tested, *explored = extension_pages.attention(results)
    assert tested.table["m"]["across families"].endswith(f"on 60 tasks: {verdict}")
    untested, *alone = extension_pages.attention(results[:60])
    assert untested.table is None
    assert [a.table.equals(b.table) for a, b in zip(explored, alone, strict=True)] == [True] * 4


def test_a_difference_between_families_is_confirmed_across_them_and_not_within():
    results = attention(0, 0, 0)
    second = results["seed"] % 2
    results = (
        results.assign(family=second)
        .eval("mar = mar + 5 * family")
        .eval("h1_area = h1_area - 5 * family")
    )
    found = extension_pages.attention(results)[0].table["m"]
    assert found["across families"].endswith(": confirmed")
    low, high = map(float, found["within family and level"].split("[")[1][:-1].split(","))
    assert low < 0 < high


def test_grouped_spearman_is_the_plain_one_and_repeated_rows_do_not_narrow_it():
    values = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 4)).cumsum(1))
    plain = spearman(*values.T.to_numpy())
    alone = grouped_spearman(values, values.index)
    assert alone[0] == pytest.approx(plain[0])
    assert alone == pytest.approx(plain, abs=0.05)
    repeated = pd.concat([values] * 5)
    assert grouped_spearman(repeated.reset_index(drop=True), repeated.index) == pytest.approx(alone)


def test_within_groups_it_is_the_mean_of_their_own_correlations():
    values, groups = pd.DataFrame(np.random.default_rng(0).random((40, 2))), np.arange(40) % 8
    each = [stats.spearmanr(part).statistic for _, part in values.groupby(groups)]
    found = grouped_spearman(values.add(10 * groups, axis=0), groups, within=True)
    assert found[0] == pytest.approx(np.mean(each))
    assert np.isnan(grouped_spearman(values, np.arange(40), within=True)).all()


@pytest.mark.parametrize(
    ("cause", "follows", "adds"), [("h1_area", True, True), ("doubt", True, False)]
)
def test_a_descriptor_adds_only_what_the_cheap_signals_lack(cause, follows, adds):
    rng = np.random.default_rng(1)
    results = tasks().assign(level=1, layers=12, turnover=0.5, input_loops=rng.random(180))
    results = results.assign(
        n_context=np.resize([32, 64], 180), h1_area=results["h1_area"] + results["doubt"]
    )
    results = results.assign(distance=results["mar"] + 0.1 * results[cause])
    results = results.assign(oracle_mar=0.0, bayes_error=0.1, oracle_bayes_error=0.0)
    _, pooled, left, *_ = distance_page.sections(results)
    assert ("sign: h1_area in m" in pooled.finding, "h1_area" in left.finding) == (follows, adds)


def test_chance_is_the_commoner_class_and_must_be_beaten_clearly():
    assert chance.guess_error("circle", 0) == pytest.approx(0.5, abs=0.01)
    guess = chance.guess_error("hopf", 0)
    assert guess == pytest.approx(1 - 0.5 - np.arccos(0.75) / np.pi / 2, abs=0.01)
    errors = {"good": [0.1, 0.11, 0.12], "erratic": [0.1, 0.3, 0.5], "guessing": [0.4, 0.41, 0.42]}
    results = pd.DataFrame(errors).melt(var_name="model", value_name="bayes_error")
    results = results.assign(family="hopf", level=0)
    assert chance.solved(results)["model"].tolist() == ["good"] * 3
    shown = chance.section(results).table["level 0"]
    assert shown.tolist() == [f"{guess:.3f}", "0.110", "(0.300)", "(0.410)"]


@pytest.mark.parametrize("name", ["main", "attention-topology"])
def test_a_study_of_the_first_builtin_cell_redraws_and_says_what_it_lacks(run, tmp_path, name):
    out = shutil.copytree(FIRST_CELL / name, tmp_path / name)
    assert run("study", name, "--out", out, "--redraw")[0] == 0
    page = (out / "index.html").read_text()
    assert "709425783816" in page
    assert "Run the study again" in page


def test_running_it_again_keeps_the_earlier_runs_and_mixes_none_in(run, tmp_path):
    out = shutil.copytree(FIRST_CELL / "main", tmp_path / "main")
    earlier = set(pd.read_csv(out / "results.csv")["run"])
    options = ("--model", "builtin-cell", "--preset", "quick", "--jobs", 1)
    assert run("study", "main", "--out", out, *options)[0] == 0
    assert earlier.isdisjoint(pd.read_csv(out / "results.csv")["run"])
    assert earlier < {path.stem for path in (out / "runs").iterdir()}
    weights = json.loads((out / "study.json").read_text())["weights"]
    assert weights == {"builtin-cell": runner.weights_hash("builtin-cell")}
