"""A long window counts every row, and keeps the values of a sample."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import tabscope
from tabscope.monitor import blocks
from tabscope.monitor.blocks import Place
from tabscope.monitor.cutting import default_window
from tabscope.monitor.rows import Rows
from tabscope.monitor.sampled import RECENT_ROWS, no_labels
from tabscope.tables.sources import base

Y, LONG = "default", 30_000


@pytest.fixture
def long_monitor(scored):
    def made(window=LONG, reference=1000, **options):
        options = {"id": "id", "predictions": "score", "positive": "yes"} | options
        return tabscope.Monitor(scored(reference), Y, window, **options)

    return made


@pytest.fixture(scope="module")
def rows(scored):
    return scored(LONG, 1).assign(id=7 * np.arange(LONG))


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 7000)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 2**19)


def with_values(watcher, place):
    with watcher._store.reading() as history:
        rows = Rows.joined(history.rows.parts(place))
    return rows.numbers[rows.has("x")]


def wrong(rows):
    return (rows["score"] > 0.5) != (rows[Y] == "yes")


@pytest.mark.parametrize("share", [1.0, 0.6, 0.01])
def test_the_observed_scores_are_those_of_every_labelled_row(
    long_monitor, rows, short_batches, tmp_path, share
):
    watcher = long_monitor(state=tmp_path)
    holed = rows.assign(score=rows["score"].mask(rows.index % 500 == 0))
    (before,) = watcher.update(holed.drop(columns=Y))
    labelled = holed.sample(frac=share, random_state=0)
    (window,) = watcher.add_labels(labelled[["id", Y]])
    labelled = labelled.dropna()
    truth, scores = labelled[Y] == "yes", labelled["score"]
    assert (window.rows, window.without_prediction, window.estimate) == (LONG, 60, before.estimate)
    assert window.observed["rows"] == window.with_labels["labels"] == len(labelled)
    assert window.observed["value"] == pytest.approx(wrong(labelled).mean())
    observed = {name: entry["observed"] for name, entry in window.metrics.items()}
    assert observed["recall"] == pytest.approx(metrics.recall_score(truth, scores > 0.5))
    assert observed["auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=5e-4)
    assert len(with_values(watcher, Place(0))) < 5000
    assert (tmp_path / "state.db").stat().st_size < 100 * LONG


def test_a_long_window_is_the_same_however_its_rows_and_labels_come(
    long_monitor, rows, monkeypatch
):
    whole, pieces = long_monitor(), long_monitor()
    whole.update(rows)
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 2**19)
    pieces.add_labels(rows[["id", Y]][::2])
    for start in range(0, LONG - 4000, 4000):
        pieces.update(rows[start : start + 4000].drop(columns=Y))
    assert len(with_values(pieces, Place(None))) < 2 * RECENT_ROWS
    pieces.update(rows[-6000:].drop(columns=Y))
    pieces.add_labels(rows[["id", Y]][1::2])
    (ours,), (theirs,) = whole.windows, pieces.windows
    assert (ours.estimate, ours.p_value) == (theirs.estimate, theirs.p_value)
    for name, entry in ours.metrics.items():
        assert entry == pytest.approx(theirs.metrics[name])


def test_the_sample_of_parts_is_that_of_the_whole(long_monitor, rows):
    sampler = long_monitor()._reference.fit().sampler
    scores = rows["score"].to_numpy()
    packed = np.column_stack([scores > 0.5, 1 - scores, scores])
    whole = Rows.of(number=np.arange(LONG), prediction=packed, x=packed)
    expected = sampler.design.draw(whole.numbers, sampler._prediction(whole))
    for rng in map(np.random.default_rng, range(3)):
        parts = [whole.take(own) for own in np.split(whole.numbers, np.sort(rng.choice(LONG, 5)))]
        found = sampler.sample(parts, no_labels)
        assert found.rows.numbers.tolist() == expected.rows.tolist()
        assert found.weights == pytest.approx(expected.weights)


@pytest.mark.parametrize("harmed", [False, True])
def test_a_few_labels_on_any_rows_count_as_they_do_in_a_short_window(
    long_monitor, rows, flipped, harmed
):
    labels = rows[:4000].sample(300, random_state=0)
    if harmed:
        labels = pd.concat([flipped(labels[:90]), labels[90:]])
    found = []
    for size in (4000, LONG):
        watcher = long_monitor(size)
        watcher.update(rows[:size].drop(columns=Y))
        found += watcher.add_labels(labels[["id", Y]])
    short, long = (window.with_labels for window in found)
    assert found[0].verdict == found[1].verdict == ("degraded" if harmed else "reliable")
    assert (long["labels"], long["value"]) == (300, pytest.approx(short["value"], abs=0.015))
    assert long["high"] - long["low"] == pytest.approx(short["high"] - short["low"], rel=0.3)


def test_the_rows_that_a_long_window_asks_for_keep_their_values(scored, rows, tmp_path):
    reference = scored(300).assign(day=pd.date_range("2024-01-01", periods=300))
    options = {"id": "id", "predictions": "score", "time": "day", "tolerance": 0.0}
    watcher = tabscope.Monitor(reference, Y, "month", **options)
    batch = rows.drop(columns=Y).assign(day="2025-01-05", c=rows["c"] + 1)
    watcher.update(batch[:8000])
    (window,) = watcher.close()
    asked = np.array(window.to_label, int) // 7
    assert len(asked) and watcher.rows_to_label(5) == window.to_label[:5]
    assert sorted(map(int, watcher.rows_to_label(9000))) == rows["id"][:8000].tolist()
    assert watcher.update(batch[8000:])[0].rows == LONG
    kept = with_values(watcher, Place(0))
    assert set(asked) <= set(kept)
    assert len(kept) < 7000


def test_adapting_on_a_long_window_keeps_and_learns_its_recent_rows(long_monitor, rows, flipped):
    watcher = long_monitor(20_000, reference=200, adapt=True)
    watcher.update(rows[:20_000].drop(columns=Y))
    kept = with_values(watcher, Place(0))
    assert set(range(20_000 - RECENT_ROWS, 20_000)) < set(kept)
    assert len(kept) < RECENT_ROWS + 2500
    watcher.add_labels(flipped(rows)[["id", Y]][:20_000:4])
    served = watcher.update_and_predict(flipped(rows)[20_000:26_000])
    (window,) = watcher.close()
    error = (served["prediction"] != flipped(rows)[Y][20_000:26_000].to_numpy()).mean()
    assert (window.adaptation["labels"], window.adaptation["after"]) == (2000, pytest.approx(error))
    assert error < 0.3 < 0.7 < window.adaptation["before"]


def test_a_long_window_of_a_network_is_scored_on_what_it_served(loans):
    rows, watcher = loans(6000, 1), tabscope.Monitor(loans(100), "spending", 6000)
    served = watcher.update_and_predict(rows.drop(columns="spending"))
    (window,) = watcher.add_labels(rows[["spending"]].assign(row=range(6000)))
    error = (served["prediction"] - rows["spending"]).abs().mean()
    assert window.observed == {"metric": "mae", "value": pytest.approx(error), "rows": 6000}


def test_a_sheet_without_ids_is_checked_against_the_rows_that_kept_their_values(long_monitor, rows):
    watcher = long_monitor(id=None, ignore=["id"])
    watcher.update(rows.drop(columns=Y))
    with pytest.raises(tabscope.InputError, match="hold other values"):
        watcher.add_labels(rows[:500].assign(row=range(1, 501)))
    assert watcher.add_labels(rows[:500].assign(row=range(500)))[0].observed["rows"] == 500


def test_scores_in_other_units_page_and_are_scored_as_a_threshold_takes_them(long_monitor, rows):
    scaled = rows.assign(score=100 * rows["score"])
    (window,) = long_monitor().update(scaled)
    assert (window.kind, window.without_prediction) == ("performance", 0)
    assert window.observed["value"] == pytest.approx(wrong(scaled).mean())


@pytest.mark.parametrize("column", ["a", "score"])
def test_a_fault_in_one_stretch_pages_and_is_placed(long_monitor, rows, short_batches, column):
    inside = (rows.index >= 13_000) & (rows.index < 15_500)
    wrong_values = 100 * rows["a"] if column == "a" else 1 - rows["score"]
    watcher = long_monitor()
    faulty = rows.assign(**{column: rows[column].mask(inside, wrong_values)})
    (window,) = watcher.update(faulty.drop(columns=Y))
    reason = window.reason_codes[0]
    assert (window.kind, reason["code"]) == ("performance", "broken_stretch")
    assert reason["figures"]["column"] == ("a" if column == "a" else None)
    ends = reason["figures"]["first_row"], reason["figures"]["last_row"]
    assert ends == pytest.approx((13_000, 15_500), abs=400)
    assert "of the stream" in window.reason
    (later,) = watcher.add_labels(rows[["id", Y]][:10])
    assert later.reason == window.reason
    assert "look at what delivered these" in watcher.to_html()


def test_rows_that_are_merely_sorted_have_no_fault(long_monitor, rows):
    (window,) = long_monitor().update(rows.sort_values("a").drop(columns=Y))
    assert (window.verdict, window.kind) == ("reliable", None)


def test_the_rows_that_the_sample_favours_raise_no_alarm(long_monitor, rows):
    (window,) = long_monitor().update(rows.drop(columns=Y))
    assert (window.alarm, window.verdict, window.p_value > 0.05) == (False, "reliable", True)


@pytest.mark.parametrize(
    ("by_class", "positive", "size"),
    [
        ([1990, 10], 1, 200),
        ([1001, 1000], 1, 210),
        ([194_000, 6000], 1, 20_000),
        ([19_800, 200], 1, 5000),
        ([4990, 10], 1, 5000),
        ([9000, 900, 100, 1], None, 5100),
        ([10**7, 10**7], 1, 100_000),
    ],
)
def test_the_default_window_grows_and_holds_a_rare_class(by_class, positive, size):
    assert default_window(sum(by_class), np.array(by_class), positive) == size


def test_a_state_keeps_its_window_and_a_default_is_told(long_monitor, scored, tmp_path):
    watcher = long_monitor(None, reference=5000)
    assert watcher.window == 500
    assert "A window has 500 rows" in watcher.notes[-1]
    long_monitor(200, reference=5000, state=tmp_path).update(scored(10, 1))
    watcher = long_monitor(None, reference=5000, state=tmp_path)
    assert (watcher.window, len(watcher.update(scored(400, 2)))) == (200, 2)
    assert "A window has" not in " ".join(watcher.notes)
