"""A table can still be turned into the numbers by which release 0.2.0 knew it.

Every hash here was made by that release, from the files that ``written`` makes.
"""

import datetime as dt
import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tabscope.lab.pretrain.corpus import prepare_corpus
from tabscope.lab.pretrain.settings import CorpusSettings
from tabscope.tables import earlier, load
from tabscope.tables.prepared import Prepared

CELLS = {
    "words": ["$1.2 million", "$950,000", "$3k", "$7"],
    "watts": ["2 W", "500 mW", "3 KW", "7"],
    "multiples": ["1.2m", "950k", "12", "3 M"],
    "twelve hours": ["03/14/2024 12:00:00 AM", "03/15/2024 01:00:00 PM", "03/16/2024 02:30:00 PM"],
    "times of day": ["13:00 AM", "1 pm", "P1M", "12:15:10 a.m."],
    "misread": ["≥5", "≈5", "<5", "none"],
    "int96": [dt.datetime(9999, 12, 31), dt.datetime(2024, 5, 1), dt.datetime(1600, 1, 1)],
    "partition": ["2024-01-01", "2024-03-05", "2023-07-09"],
}
CLASSES = ["≥65", "no", "yes"]
HASHES = {
    "words": "1e4969ed6fd4",
    "watts": "3755c89b8e7f",
    "multiples": "50e0eb11b1f0",
    "twelve hours": "ec93c68e599e",
    "times of day": "e791e740233a",
    "misread": "720cbf70f10f",
    "int96": "0b9b4aa0b165",
    "partition": "7864a25c8eba",
}
CORPUS = "1d90d0399d1f"


def written(name, folder):
    rng = np.random.default_rng(list(CELLS).index(name))
    columns = {
        "v": [CELLS[name][place] for place in rng.integers(len(CELLS[name]), size=200)],
        "x": rng.integers(-200, 200, size=200) / 100,
        "y": rng.choice(CLASSES if name == "misread" else ["no", "yes"], 200),
    }
    if name not in ("int96", "partition"):
        pd.DataFrame(columns).to_csv(path := folder / f"{name}.csv", index=False)
        return path
    if name == "partition":
        columns["v"] = pa.array(columns["v"]).dictionary_encode()
    path = folder / f"{name}.parquet"
    parquet.write_table(
        pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=name != "int96"
    )
    return path


def digest(prepared):
    numbers = np.nan_to_num(np.column_stack([prepared.context.x, prepared.context.y]), nan=-1)
    return hashlib.sha256(numbers.tobytes() + str(prepared.target.classes).encode()).hexdigest()[
        :12
    ]


@pytest.mark.parametrize("name", CELLS)
def test_a_table_that_is_now_read_otherwise_is_prepared_as_it_was(tmp_path, name):
    table = load(written(name, tmp_path), "t")
    today = Prepared.of(table, "y", None, {})
    assert digest(today) != HASHES[name]
    then = {digest(p): p for p in earlier.preparations(table, "y", None, {}, "0.2.0")}[HASHES[name]]
    np.testing.assert_array_equal(then.preparation.encode(table).x, then.context.x)
    np.testing.assert_array_equal(
        earlier.class_numbers(then, today)[then.context.y], today.context.y
    )


def test_a_corpus_of_which_some_files_were_misread_is_recognised(tmp_path):
    paths = [written(name, tmp_path) for name in CELLS]
    text = (tmp_path / "misread.csv").read_text("utf-8")
    (tmp_path / "marked.csv").write_text(text, "utf-8-sig")  # and so read rightly
    settings = CorpusSettings(min_features_left=0, deduplicate=False)
    corpus = prepare_corpus([*paths, tmp_path / "marked.csv"], settings)
    assert len(corpus.tables) == len(CELLS) + 1
    assert corpus.digest()[:12] != CORPUS
    assert CORPUS in (then.digest()[:12] for then in corpus.earlier())
