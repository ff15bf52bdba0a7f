"""``tabscope.trace``: the audit's own states, for every model, and their file."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from checkpoints import ARCHITECTURES, LAYERS, checkpoint
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression

import tabscope
from tabscope import InputError, topology
from tabscope.models import load_model

ROOT = Path(__file__).parents[2]


def described(trace):
    return topology.describe(topology.zigzag(trace.states)).items()


def test_the_three_documented_lines_plot_the_audits_barcode(monkeypatch):
    monkeypatch.chdir(ROOT)
    pyplot.switch_backend("agg")
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/topology.md").read_text(), re.S)[1]
    assert len(code.split("\n\n")[-1].splitlines()) == 3
    exec(code, made := {})
    pyplot.close(made["axes"].figure)
    audited = tabscope.audit(made["frame"], "species").to_dict()["topology"]
    assert topology.describe(made["barcode"]).items() <= audited.items()
    assert made["barcode"].counted().tolist() == audited["bars"]
    assert made["axes"].get_ylim() == (audited["h0_count"] + audited["h1_count"], 0)
    rows = made["trace"].rows
    pieces = topology.longest_pieces(len(rows), topology.knn_graphs(made["trace"].states))
    assert [rows[p.points].tolist() for p in pieces] == [p["rows"] for p in audited["long_pieces"]]
    assert pieces


@pytest.mark.parametrize(
    ("target", "apart", "options"),
    [
        ("spending", True, {"id": "key", "ignore": ["age"], "seed": 3}),
        ("default", False, {"group": "key", "scope": "context_label"}),
        (
            "default",
            True,
            {"model": "builtin-cell", "scope": "context_feature", "sub_blocks": True},
        ),
    ],
)
def test_it_is_the_run_that_the_audit_describes(loans, target, apart, options):
    context, query = (
        loans(rows, seed).assign(key=lambda t: t.index // 2) for rows, seed in ((80, 0), (30, 1))
    )
    tables = (context, target, query.assign(key=range(30)) if apart else None)
    trace, audit = tabscope.trace(*tables, **options), tabscope.audit(*tables, **options)
    assert described(trace) <= audit.to_dict()["topology"].items()
    pd.testing.assert_frame_equal(trace.predictions, audit.predictions)
    assert trace.weights_sha256 == audit.to_dict()["provenance"]["weights_sha256"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_library_gives_its_scopes_and_attention_or_says_why_not(
    loans, tmp_path, architecture
):
    tables = (loans(40), "default", loans(15, 1), checkpoint(tmp_path, architecture))
    for scope, points in (("query", 15), ("context_label", 40)):
        trace = tabscope.trace(*tables, scope=scope)
        assert trace.states.shape == (LAYERS, points, 32)
        assert (trace.rows.tolist(), trace.attention) == (list(range(points)), None)
    if architecture in ARCHITECTURES[:3]:
        trace = tabscope.trace(*tables, scope="context_feature", attention="rows")
        assert (trace.states.shape[1], trace.attention.shape) == (40, (LAYERS, 15, 40))
        weights = tabscope.trace(*tables, attention="features").attention
        np.testing.assert_allclose(weights.sum(-1), np.ones((LAYERS, 15)), atol=1e-5)
    else:
        with pytest.raises(InputError, match="attention"):
            tabscope.trace(*tables, attention="rows")


def test_rows_keep_their_numbers_when_some_are_unlabelled_or_not_read(loans):
    context, model = loans(150), load_model("builtin")
    context.loc[::3, "default"], model.max_context = None, 60
    options = {"model": model, "scope": "context_label", "attention": "rows"}
    trace = tabscope.trace(context, "default", loans(10, 1), **options)
    assert trace.rows.tolist() == trace.context_rows.tolist()
    assert any("random sample of the 100" in note for note in trace.notes)
    again = tabscope.trace(context.iloc[trace.rows], "default", loans(10, 1), **options)
    np.testing.assert_array_equal(again.states, trace.states)
    np.testing.assert_array_equal(again.attention, trace.attention)


def test_our_own_estimator_stands_for_its_network(loans):
    ours, named = (
        tabscope.trace(loans(60), "default", model=m) for m in (tabscope.Classifier(), "builtin")
    )
    np.testing.assert_array_equal(ours.states, named.states)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": LogisticRegression()}, "no hidden states"),
        ({"scope": "context_feature"}, "builtin has no scope"),
        ({"attention": True}, "attention must be"),
        ({"attention": "features"}, "one token per row"),
        ({"seed": -1}, "seed must be"),
        ({"target": "defualt"}, "Did you mean 'default'"),
    ],
)
def test_bad_input_is_refused(loans, options, message):
    with pytest.raises(InputError, match=message):
        tabscope.trace(loans(60), **{"target": "default"} | options)


@pytest.fixture
def saved(loans, tmp_path):
    tabscope.trace(loans(40), "default", loans(3, 1)).save(tmp_path / "t.safetensors")
    return tmp_path / "t.safetensors"


@pytest.mark.parametrize(("target", "attention"), [("default", "rows"), ("spending", None)])
def test_a_saved_trace_comes_back_whole(loans, tmp_path, target, attention):
    table = loans(60).assign(key=[f"é{n}" for n in range(60)])
    trace = tabscope.trace(table, target, id="key", attention=attention)
    trace.save(tmp_path / "t")
    back = tabscope.Trace.load(tmp_path / "t")
    pd.testing.assert_frame_equal(back.predictions, trace.predictions, check_exact=True)
    for name in {field.name for field in fields(trace)} - {"predictions"}:
        np.testing.assert_array_equal(getattr(back, name), getattr(trace, name), strict=True)
    assert repr(back).startswith("<Trace of builtin, scope query: ")


def test_any_cut_or_changed_byte_is_refused(saved):
    whole = saved.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    for at in [*range(header), *range(header, len(whole), 97), len(whole) - 1]:
        for spoilt in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            saved.write_bytes(spoilt)
            with pytest.raises(InputError, match=saved.name):
                tabscope.Trace.load(saved)


def test_other_files_are_refused_by_name(saved, tmp_path):
    arrays = safetensors.numpy.load_file(saved)
    for metadata, message in (
        (None, "not a trace"),
        ({"trace": json.dumps({"format": 2})}, "format 2"),
    ):
        safetensors.numpy.save_file(arrays, saved, metadata)
        with pytest.raises(InputError, match=message):
            tabscope.Trace.load(saved)
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError, match="Cannot read"):
            tabscope.Trace.load(path)
