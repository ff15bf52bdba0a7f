"""Labels find the same rows in an audit and in a monitor, before their rows or after."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import tabscope
from tabscope import InputError
from tabscope.tables import ReadOptions, Target, labels, load

Y, COUNT = "default", 40
TIMES = pd.date_range("2025-01-01", periods=COUNT, freq="12h")
LONG = [str(500012345678900000 + 7 * i) for i in range(COUNT)]
PADDED = [f"{i + 5:06}" for i in range(COUNT)]
TWINS = [f"0{i // 2 + 1}" if i % 2 else f"{i // 2 + 1}" for i in range(COUNT)]
DAYS = [f"{i // 10 + 1}-{i % 10 + 13}" for i in range(COUNT)]
UUIDS = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(i))) for i in range(COUNT)]
EVERY_THIRD = list(range(0, COUNT, 3))

# The rows' ids, what the labels have made of them, whether they give the row too, and if they join.
CASES = {
    "zeros lost": (PADDED, int, False, True),
    "zeros gained": (list(range(COUNT)), "{:04}".format, False, True),
    "floats": (list(range(COUNT)), float, False, True),
    "floats as text": (list(range(COUNT)), "{}.0".format, False, True),
    "thousands": ([*range(1, 16), *range(1000, 26000, 1000)], "{:,}".format, False, True),
    "UUIDs in capitals": (UUIDS, str.upper, False, True),
    "UUIDs in small letters": ([key.upper() for key in UUIDS], str.lower, False, True),
    "times": (TIMES, pd.Timestamp, False, True),
    "times as text": (TIMES, pd.Timestamp.isoformat, False, True),
    "another zone": (
        TIMES.tz_localize("Europe/Berlin"),
        lambda t: t.tz_convert("UTC"),
        False,
        True,
    ),
    "rounded": (LONG, lambda key: f"{float(key):.5E}", True, True),
    "cut to 15 digits": (LONG, lambda key: key[:15] + "000", True, True),
    "made dates": (DAYS, lambda key: f"{pd.Timestamp('2025-' + key):%d-%b}", True, True),
    "twins as text": (TWINS, str, False, True),
    "twins with their rows": (TWINS, int, True, True),
    "twins without their zeros": (TWINS, int, False, False),
}


def in_an_audit(rows, tables, id="id", **options):
    target, query = (
        Target.fit(load(rows, "the context"), Y),
        load(rows.drop(columns=Y), "the query"),
    )
    found, notes = labels.gather(query, False, tables, target, id, ReadOptions(), **options)
    return found["text"].dropna().to_dict(), " ".join(notes)


def in_a_monitor(watcher, rows, tables, labels_first):
    if labels_first:
        watcher.add_labels(tables)
    for batch in (rows[:1], rows[1:25], rows[25:]):
        watcher.update(batch.drop(columns=Y))
    if not labels_first:
        watcher.add_labels(tables)
    with watcher._store.reading() as history:
        found = history.rows.numbered(np.arange(len(rows))).labels
    return found["text"].dropna().to_dict(), " ".join(watcher.notes)


@pytest.fixture(params=["audit", "labels first", "rows first"])
def join(request, scores_monitor):
    if request.param == "audit":
        return in_an_audit
    watcher = scores_monitor(200)
    return lambda rows, tables: in_a_monitor(watcher, rows, tables, request.param == "labels first")


@pytest.mark.parametrize("case", CASES)
def test_ids_as_other_programs_give_them_back(join, scored, case):
    ids, saved, with_rows, joins = CASES[case]
    rows = scored(COUNT, 1).assign(id=ids)
    sheet = (
        rows[["id", Y]].assign(id=[saved(key) for key in ids], row=range(COUNT)).iloc[EVERY_THIRD]
    )
    found, notes = join(rows, sheet if with_rows else sheet.drop(columns="row"))
    assert found == (rows[Y][EVERY_THIRD].to_dict() if joins else {})
    assert ("may be for more than one row" in notes) == (not joins)
    assert "No row has yet arrived" not in notes


def test_an_id_with_other_zeros_is_another_row_where_both_sides_keep_them(join, scored):
    rows = scored(COUNT, 1).assign(id=PADDED)
    found, _ = join(rows, pd.DataFrame({"id": [PADDED[0], "007"], Y: ["yes", "no"]}))
    assert found == {0: "yes"}


def test_rows_with_ids_can_be_labelled_by_their_numbers_alone(join, scored, flipped):
    rows = scored(COUNT, 1).assign(id=[str(COUNT - 1 - i) for i in range(COUNT)])
    sheet = rows[[Y]].assign(row=range(COUNT)).iloc[EVERY_THIRD]
    found, notes = join(rows, [flipped(sheet), sheet])
    assert found == rows[Y][EVERY_THIRD].to_dict()
    assert "No row has yet arrived" not in notes


def test_a_placeholder_erases_no_label_and_contradictions_are_kept_out(join, scored, flipped):
    rows = scored(COUNT, 1)
    real = rows[["id", Y]][:20]
    first = pd.concat([real, flipped(real)[:5], real[5:8], real[8:10].assign(default="pending")])
    found, notes = join(rows, [first, real[10:].assign(default="pending")])
    assert found == rows[Y][5:20].to_dict()
    assert "rows labels that contradict each other" in notes


def test_a_class_that_is_called_none_is_a_label(scored):
    rows = scored(COUNT, 1).replace({Y: {"no": "none"}})
    assert in_an_audit(rows, rows[["id", Y]])[0] == rows[Y].to_dict()


def test_a_monitor_without_ids_refuses_a_sheet_of_other_rows(scores_monitor, scored):
    watcher, rows = scores_monitor(id=None, ignore=["id"]), scored(60, 1)
    watcher.update(rows.drop(columns=Y))
    with pytest.raises(InputError, match="hold other values"):
        watcher.add_labels(scored(20, 2).assign(row=range(20)))
    assert watcher.add_labels(rows.round(1).assign(row=range(60)))[0].observed["rows"] == 60


def test_a_monitors_sheet_with_answers_in_another_column_is_kept(scores_monitor, tmp_path):
    watcher, path = scores_monitor(), tmp_path / "sheet.csv"
    path.write_text("window,row,id,default,answer\n0,3,R1x3,,\n")
    assert watcher.write_to_label(path) == 0
    path.write_text("window,row,id,default,answer\n0,3,R1x3,,none\n")
    with pytest.raises(InputError, match="holds labels"):
        watcher.write_to_label(path)


TYPED = {
    "int32": pa.array(range(60), pa.int32()),
    "uint64": pa.array([2**63 + i for i in range(60)], pa.uint64()),
    "date": pa.array([datetime.date(2025, 1, 1) + datetime.timedelta(i) for i in range(60)]),
    "time": pa.array(pd.date_range("2025-03-20", periods=60, freq="12h", tz="Europe/Berlin")),
    "text": pa.array([f"{i:03}" for i in range(60)]),
}


@pytest.mark.parametrize("kind", TYPED)
def test_ids_keep_their_type_in_parquet(run, scored, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    scored(100).drop(columns="id").to_parquet("c.parquet")
    rows = scored(60, 1).drop(columns=["id", Y]).assign(c=lambda t: t.c + 3)
    parquet.write_table(pa.Table.from_pandas(rows).append_column("key", TYPED[kind]), "q.parquet")
    common = "c.parquet --target default --id key"
    stored = f"{common} --predictions score --tolerance 0"
    for command in (
        f"predict {common} --query q.parquet --out predict.parquet",
        f"audit {stored} --query q.parquet --to-label audit-sheet.parquet",
        f"monitor {stored} q.parquet --window 60 --out out.parquet --to-label sheet.parquet",
    ):
        assert run(*command.split())[0] == 0
    for name, column in (
        ("predict", "id"),
        ("out", "id"),
        ("audit-sheet", "key"),
        ("sheet", "key"),
    ):
        written = parquet.read_table(f"{name}.parquet")
        assert written[column].to_pylist() == TYPED[kind].take(written["row"]).to_pylist()
        assert kind == "text" or written[column].type == TYPED[kind].type


def test_ids_are_text_in_python(scores_monitor, scored):
    rows = scored(30, 1).assign(id=np.arange(30))
    result = tabscope.audit(scored(100), Y, rows, predictions="score", id="id")
    expected = list(map(str, range(30)))
    assert (
        result.predictions["id"].tolist()
        == scores_monitor().predict(rows)["id"].tolist()
        == expected
    )


def test_a_table_that_was_mended_of_its_contradictions_is_no_retry(scores_monitor, scored, flipped):
    rows, watcher = scored(60, 1), scores_monitor()
    watcher.add_labels(pd.concat([flipped(rows), rows]))
    watcher.add_labels(rows)
    assert watcher.update(rows.drop(columns=Y))[0].observed["rows"] == 60


def test_no_label_lands_on_a_wrong_row_however_its_id_has_lost_its_zeros():
    joined = 0
    for rng in map(np.random.default_rng, range(40)):
        ids = sorted({"0" * rng.integers(3) + str(rng.integers(1, 60)) for _ in range(30)})
        rows = rng.permutation(len(ids))[: rng.integers(1, len(ids))]
        saved = [
            ids[row] if keeps else int(ids[row]) for keeps in [rng.random() < 0.5] for row in rows
        ]
        sheet = labels.addresses(load(pd.DataFrame({"id": saved}), "the labels"), "id")
        found = labels.find_rows(sheet, pd.Series(ids, dtype="string[pyarrow]"))[
            "number"
        ].to_numpy()
        alone = [sum(int(other) == int(ids[row]) for other in ids) == 1 for row in rows]
        assert ((found == rows) | ((found == labels.SEVERAL_ROWS) & ~np.array(alone))).all()
        joined += (found == rows).sum()
    assert joined > 300


def test_an_id_that_may_be_one_or_a_thousand_joins_neither(join, scored):
    rows = scored(COUNT, 1).assign(id=[*range(1, COUNT), 1000])
    sheet = pd.DataFrame({"id": ["2", "1.000"], Y: rows[Y].iloc[[1, -1]].to_numpy()})
    found, _ = join(rows, sheet)
    assert list(found) == [1]


def slowly_by_id(sent, known):
    """The rules of the join for ids of digits and letters, one label at a time."""

    def bare(key):
        return str(int(key)) if key.isdecimal() else key

    table_keeps_zeros = any(bare(key) != key for key in sent)
    both_keep_zeros = any(bare(key) != key and key in known for key in sent)
    for key in sent:
        alike = [number for number, own in enumerate(known) if bare(own) == bare(key)]
        respelt = len({other for other in sent if bare(other) == bare(key)}) > 1
        rows_keep_zeros = both_keep_zeros or any(known[at] != bare(key) for at in alike)
        if key in known and table_keeps_zeros:
            yield known.index(key)
        elif key not in known and (respelt or (bare(key) != key and rows_keep_zeros)):
            yield labels.NO_ROW
        elif len(alike) > 1:
            yield labels.SEVERAL_ROWS
        else:
            yield alike[0] if alike else labels.NO_ROW


@pytest.mark.parametrize("prefixes", [[""], ["", "0", "00"], ["", "x"], ["9" * 17, "9" * 18]])
def test_the_quick_join_finds_the_rows_that_a_slow_one_does(prefixes):
    for rng in map(np.random.default_rng, range(25)):
        step = rng.choice([1, 1000])
        known, sent = (
            [rng.choice(prefixes) + str(step * rng.integers(25)) for _ in range(20)] for _ in "ab"
        )
        known = list(dict.fromkeys(known))
        sheet = labels.addresses(load(pd.DataFrame({"id": sent}), "the labels"), "id")
        found = labels.find_rows(sheet, pd.Series(known, dtype="string[pyarrow]"))
        assert found["number"].tolist() == list(slowly_by_id(sent, known))
