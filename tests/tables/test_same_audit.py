"""However a context or a query was saved, the model is given the same numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tabscope
from tabscope.tables import load, load_query
from tabscope.tables.prepared import Prepared


@pytest.fixture(scope="module")
def clean(loans):
    table = loans(90)
    return table.assign(
        opened=pd.date_range("2024-01-05", periods=90, freq="5D"),
        owner=(table["age"] > 40),
        region=table["region"].replace({"North": "Nörth"}),
        debt=table["debt"].mask(table["age"] < 25),
        default=(table.pop("default") == "yes") * 1,
    )


def csv(change=lambda table: table, before="", after="", encoding="utf-8", **options):
    def save(table, path):
        text = before + change(table).to_csv(index=False, **options) + after
        path.write_bytes(text.encode(encoding))
        return path

    return save


def written(method, **options):
    def save(table, path):
        with path.open("wb") as stream:
            getattr(table, method)(stream, **options)
        return path

    return save


def thousands(table):
    return table.assign(income=table["income"].map("{:,}".format).str.translate({44: ".", 46: ","}))


WAYS = {
    "semicolons and decimal commas": csv(thousands, sep=";", decimal=","),
    "tabs in UTF-16": csv(sep="\t", encoding="utf-16"),
    "spaces": csv(sep=" ", na_rep="NA"),
    "Windows": csv(encoding="cp1252", lineterminator="\r\n", na_rep="?"),
    "title and margins": csv(before="Loans\n\n", after="\n,,,\n", lineterminator=",,\n"),
    "no header": csv(header=False),
    "shouted names": csv(lambda table: table.rename(columns=lambda name: f" {name.upper()} ")),
    "day first": csv(date_format="%d/%m/%Y"),
    "month names": csv(date_format="%b %d, %Y"),
    "compact dates": csv(date_format="%Y%m%d"),
    "respelt categories": csv(
        lambda t: t.assign(
            region=t["region"].where(t.index % 2 == 0, t["region"].str.lower() + " ")
        )
    ),
    "labels as 1.0": csv(lambda table: table.astype({"default": float})),
    "Parquet": written("to_parquet"),
    "Excel": written("to_excel", index=False, startrow=3, startcol=1, engine="openpyxl"),
    "JSON Lines": written("to_json", orient="records", lines=True, date_format="iso"),
    "pandas": lambda table, _: table.convert_dtypes(),
    "polars": lambda table, _: pl.from_pandas(table).cast(
        {"opened": pl.Date, "region": pl.Categorical}
    ),
    "numpy": lambda table, _: table.to_numpy(),
    "numpy records": lambda table, _: table.to_records(index=False),
}
QUERY_WAYS = {
    "no header and no labels": csv(lambda table: table.drop(columns="default"), header=False),
    "reordered": csv(lambda table: table.iloc[:, ::-1].assign(extra=1)),
    "true as 1": csv(lambda table: table.astype({"owner": int})),
    "labels as true": csv(lambda table: table.astype({"default": bool})),
    "spreadsheet days": csv(
        lambda t: t.assign(opened=(t["opened"] - pd.Timestamp("1899-12-30")).dt.days)
    ),
    "Unix milliseconds": csv(lambda t: t.assign(opened=t["opened"].dt.as_unit("ms").astype(int))),
}


def numbers(context, query):
    table = load(context, "the context")
    target = "default" if table.named else "column7"
    prepared = Prepared.of(table, target, None, {})
    rows = load_query(query, "the query", table, target)
    x = prepared.preparation.encode(prepared.without_labels(rows)).x
    y = prepared.target.encode(rows) if rows.find(target) else None
    return [prepared.context.x, prepared.context.y, prepared.context.categorical, x, y]


@pytest.mark.parametrize(
    ("side", "way"), [*((0, way) for way in WAYS), *((1, way) for way in WAYS | QUERY_WAYS)]
)
def test_the_model_gets_the_clean_tables_numbers(clean, tmp_path, side, way):
    tables = [clean[:60], clean[60:]]
    expected = numbers(*tables)
    tables[side] = (WAYS | QUERY_WAYS)[way](tables[side], tmp_path / "table")
    for found, wanted in zip(numbers(*tables), expected, strict=True):
        if found is not None or "no labels" not in way:
            np.testing.assert_array_equal(found, wanted)


def test_the_whole_audit_is_the_same_but_for_its_notes(clean, tmp_path):
    context = WAYS["semicolons and decimal commas"](clean[:60], tmp_path / "context")
    query = WAYS["no header"](clean[60:], tmp_path / "query")
    found = tabscope.audit(context, "default", query).to_dict()
    assert "by position" in found["notes"][-1]
    assert found | {"notes": []} == tabscope.audit(clean[:60], "default", clean[60:]).to_dict()


@pytest.mark.parametrize(
    ("columns", "message"),
    [(slice(2, None), "cannot be matched by position"), (slice(1, None), "which holds text")],
)
def test_a_query_without_a_header_must_have_every_feature(clean, columns, message):
    with pytest.raises(tabscope.InputError, match=message):
        numbers(clean, clean.to_numpy()[:, columns])
