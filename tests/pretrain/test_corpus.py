import numpy as np
import pytest

from tabscope import InputError
from tabscope.lab.pretrain import prepare_corpus
from tabscope.lab.pretrain.settings import CorpusSettings


@pytest.fixture
def folder(tmp_path, make_table):
    (folder := tmp_path / "corpus").mkdir()
    messy = make_table(0)
    messy = messy.assign(
        twin=2 * messy["t0_1"], bent=np.exp(5 * messy["t0_2"]), sparse=messy["t0_3"].shift(200)
    )
    messy.to_csv(folder / "a_messy.csv", index=False)
    make_table(1, columns=4).to_csv(folder / "b_narrow.csv", index=False)
    make_table(2).to_csv(folder / "c_first.csv", index=False)
    make_table(2).sample(200, random_state=0).iloc[:, ::-1].to_parquet(folder / "d_again.parquet")
    return folder


def outcome(folder, **settings):
    corpus = prepare_corpus([folder], CorpusSettings(**settings))
    return "".join(table.name[0] for table in corpus.tables), set(corpus.records[0].dropped)


@pytest.mark.parametrize(
    ("settings", "tables", "dropped"),
    [
        ({}, "ac", {"twin", "bent", "sparse"}),
        ({"max_missing": 1}, "ac", {"twin", "bent"}),
        ({"correlation": "pearson"}, "ac", {"twin", "sparse"}),
        ({"max_correlation": 1}, "ac", {"sparse"}),
        ({"min_features_left": 0}, "abc", {"twin", "bent", "sparse"}),
        ({"deduplicate": False}, "acd", {"twin", "bent", "sparse"}),
        ({"min_features": 10}, "a", {"twin", "bent", "sparse"}),
        ({"exclude": ["c_*"]}, "ad", {"twin", "bent", "sparse"}),
    ],
)
def test_each_step_can_be_switched(folder, settings, tables, dropped):
    assert outcome(folder, **settings) == (tables, dropped)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda t: t.iloc[:60],
        lambda t: t.drop(columns="t2_0"),
        lambda t: t.set_axis(list("abcdefghi"), axis=1),
        lambda t: t.iloc[::-1, ::-1].set_axis(list("abcdefghi"), axis=1),
    ],
)
def test_a_corpus_that_overlaps_the_evaluation_tables_is_refused(
    folder, tmp_path, make_table, disguise
):
    disguise(make_table(2)).to_csv(held := tmp_path / "held.csv", index=False)
    with pytest.raises(InputError, match=r"c_first\.csv shares its rows with .*held\.csv"):
        prepare_corpus([folder], CorpusSettings(), [held])


def test_other_rows_of_the_same_columns_are_no_overlap(folder, tmp_path, make_table):
    make_table(9).set_axis(make_table(2).columns, axis=1).to_csv(
        held := tmp_path / "held.csv", index=False
    )
    assert len(prepare_corpus([folder], CorpusSettings(), [held]).tables) == 2


def test_a_lone_narrow_table_is_not_skipped(folder):
    assert len(prepare_corpus([folder / "b_narrow.csv"], CorpusSettings()).tables) == 1


def test_tables_of_one_schema_are_those_with_telling_names_in_common(tmp_path, loans, make_table):
    for seed in range(2):
        loans(80, seed).to_csv(tmp_path / f"loans{seed}.csv", index=False)
        make_table(seed).to_csv(tmp_path / f"numbered{seed}.csv", index=False, header=False)
    corpus = prepare_corpus([tmp_path], CorpusSettings(one_per_schema=True))
    assert [table.name for table in corpus.tables] == ["loans0", "numbered0", "numbered1"]
