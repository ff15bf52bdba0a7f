"""What the outside libraries would do in silence, or with a traceback."""

import hashlib
import json
import shutil
import socket

import httpx
import numpy as np
import pandas as pd
import pytest
from checkpoints import NARROW_CELL, checkpoint
from tabicl import FinetunedTabICLClassifier, TabICLClassifier
from tabpfn import TabPFNClassifier, errors
from tabpfn.finetuning import FinetunedTabPFNClassifier
from tabpfn.settings import settings

import tabscope
from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.estimation import calibration, fitted_context
from tabscope.models import condition, load_model, protocol

X = np.random.default_rng(0).standard_normal((120, 900))
CLASSES = (X[:, 0] > 0).astype(int)
TABLE = pd.DataFrame(X[:, :3]).assign(y=CLASSES)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))


def path_of(folder, architecture, **limits):
    return checkpoint(folder, architecture, **limits).partition(":")[2]


def given(model, x=X[:, :3], y=CLASSES):
    classes = y.max() + 1 if y.dtype == int else 0
    return condition(load_model(model), Sample.of_numbers(x, y, classes), 0)


def notes(*arguments):
    return " ".join(given(*arguments).identity().notes)


@pytest.mark.parametrize(
    ("name", "classify"), [("cell", True), ("tabpfn_v2_5", True), ("tabpfn_v3", False)]
)
def test_tabpfn_is_given_the_features_that_matter(tmp_path, name, classify):
    x, telling = X.copy(), np.arange(9, 900, 99)
    x[:, telling] += 3 * CLASSES[:, None]
    x[:, 899] = np.where(CLASSES, np.abs(x[:, 899]) + 2, 0) * np.sign(x[:, 898]) + x[:, 897] / 9
    model = NARROW_CELL if name == "cell" else checkpoint(tmp_path, name, classify)
    predictor = given(model, x, CLASSES if classify else CLASSES + X[:, 1] / 9)
    inner = predictor.first
    assert {*telling, 899} <= set(inner.context.positions)
    assert inner.estimator.ensemble_preprocessor_.subsample_feature_indices == [None]
    assert "reads 500 features, so it was given those of the 900" in predictor.identity().notes[0]
    np.testing.assert_array_equal(
        predictor.run(x[:3]).prediction.distribution,
        given(model, x[:, inner.kept], inner.context.y)
        .run(x[:3, inner.kept])
        .prediction.distribution,
    )


def test_an_own_tabpfn_keeps_its_choice_of_features_and_the_notes_say_so(tmp_path):
    own = TabPFNClassifier(model_path=path_of(tmp_path, "tabpfn_v3"), n_estimators=1)
    predictor = given(own, X)
    assert "of the 900 features" in predictor.identity().notes[0]
    np.testing.assert_array_equal(
        predictor.run(X[:5]).prediction.distribution, own.fit(X, CLASSES).predict_proba(X[:5])
    )


def test_limits_that_are_passed_are_noted(on_cpu, tmp_path):
    long = np.tile(X[:, :3], (9, 1)), np.tile(CLASSES, 9)
    tabpfn = checkpoint(tmp_path, "tabpfn_v2_6", MAX_NUMBER_OF_SAMPLES=500)
    tabicl, tabdpt = checkpoint(tmp_path, "tabicl"), checkpoint(tmp_path, "tabdpt")
    gaps = np.where(X[:, :3] > 2, np.nan, X[:, :3])
    for model, table, words in (
        (tabpfn, long, "1,080 context rows pass TabPFN's own limit of 500"),
        (tabpfn, long, "limit of 1,000 on a CPU"),
        (tabicl, [X[:, :101]], "trained on at most"),
        (tabicl, [gaps], "with the mean"),
        (tabdpt, [gaps], "with the mean"),
        (tabdpt, [X[:, :13]], "principal components"),
        (tabdpt, long, "at most 512"),
    ):
        assert words in notes(model, *table)
        assert words not in notes(model)


def test_tabpfn_takes_as_many_classes_as_its_weights_do(tmp_path):
    path = path_of(tmp_path, "tabpfn_v3", classes=16, MAX_NUMBER_OF_CLASSES=16)
    x, y = X[:, :3], np.arange(120) % 14
    own = TabPFNClassifier(model_path=path, n_estimators=2)
    ours = tabscope.Classifier(own).fit(x, y).predict_proba(x)
    np.testing.assert_array_equal(ours, own.fit(x, y).predict_proba(x))
    assert "passes" not in notes(f"tabpfn:{path}", x, y)
    assert "takes 16 classes at once" in notes(f"tabpfn:{path}", x, np.arange(120) % 17)


def test_tabpfn_by_name_finds_the_weights_in_its_own_cache(tmp_path, monkeypatch):
    path = path_of(tmp_path, "tabpfn_v2")
    shutil.copy(path, tmp_path / "tabpfn-v2-classifier-gn2p4bpt.ckpt")
    monkeypatch.setattr(settings.tabpfn, "model_cache_dir", tmp_path)
    assert given("tabpfn").identity().sha256 == given(f"tabpfn:{path}").identity().sha256


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        ("predict_proba", errors.TabPFNCUDAOutOfMemoryError(), "out of memory. Use fewer rows"),
        ("predict_proba", MemoryError(), "MemoryError. Use fewer rows"),
        ("fit", errors.TabPFNLicenseError(), "TABPFN_TOKEN"),
        ("get_inference_config", errors.TabPFNHuggingFaceGatedRepoError("repo"), "auth login"),
    ],
)
def test_tabpfns_errors_are_one_line(tmp_path, monkeypatch, step, error, words):
    def fail(*_):
        raise error

    monkeypatch.setattr(TabPFNClassifier, step, fail)
    with pytest.raises(InputError, match=words) as raised:
        given(checkpoint(tmp_path, "tabpfn_v2")).run(X[:5, :3])
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "download"),
    [
        ("tabpfn", "tabpfn.model_loading.download_model"),
        ("tabicl", "tabicl._sklearn.classifier.hf_hub_download"),
        ("tabdpt", "tabdpt.estimator.hf_hub_download"),
    ],
)
def test_a_refusing_proxy_is_a_message(tmp_path, monkeypatch, name, download):
    def refuse(*_, **__):
        raise httpx.ProxyError("403 Forbidden")

    monkeypatch.setattr(download, refuse)
    monkeypatch.setattr(settings.tabpfn, "model_cache_dir", tmp_path)
    with pytest.raises(InputError, match=f"403 Forbidden. Without a network, pass {name}:PATH"):
        given(name)


@pytest.mark.parametrize(
    "name", ["builtin", "builtin-cell", "tabpfn_v2", "tabpfn_v3", "tabicl", "tabdpt"]
)
def test_too_long_a_query_is_refused_before_cross_validation(on_cpu, tmp_path, monkeypatch, name):
    model = name if name.startswith("builtin") else checkpoint(tmp_path, name)
    monkeypatch.setattr(protocol, "MAX_WORKING_BYTES", 2**23)
    monkeypatch.setattr(fitted_context, "validate", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tabscope.audit(TABLE, "y", TABLE, model)
    with pytest.raises(InputError, match="would take about"):
        tabscope.audit(TABLE, "y", pd.concat([TABLE] * 100, ignore_index=True), model)
    with pytest.raises(InputError, match="would take about"):
        tabscope.Monitor(TABLE, "y", window=12_000, model=model)


@pytest.mark.parametrize("kind", [TabPFNClassifier, TabICLClassifier])
def test_the_temperature_is_reported(tmp_path, kind):
    path = path_of(tmp_path, "tabicl" if kind is TabICLClassifier else "tabpfn_v2")
    own = kind(model_path=path, n_estimators=1, softmax_temperature=0.55)
    result = tabscope.audit(TABLE, model=own)
    record = result.to_dict()
    assert record["provenance"]["softmax_temperature"] == 0.55
    assert record["provenance"]["calibration"]["name"] == calibration.SHIPPED.name
    assert any("temperature of 0.55" in note for note in record["notes"])
    assert "Softmax temperature</td><td>0.55" in result.to_html()


def test_the_calibration_file_is_reported_by_name_and_hash(tmp_path):
    path = shutil.copy(calibration.SHIPPED, tmp_path / "mine.json")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    result = tabscope.audit(TABLE, calibration=path)
    assert result.to_dict()["provenance"]["calibration"] == {"name": "mine.json", "sha256": sha256}
    assert "calibrated by mine.json" in result.to_html()
    assert sha256 in result.to_html()
    assert str(tmp_path) not in result.to_html() + json.dumps(result.to_dict())

    path.write_text(json.dumps(json.loads(path.read_text()) | {"tasks": {}}))
    record = tabscope.audit(TABLE, calibration=path).to_dict()
    assert record["provenance"]["calibration"]["name"] == calibration.SHIPPED.name
    assert "mine.json holds no calibration for classification" in record["notes"][-1]


@pytest.mark.parametrize("rate", [0.0, 0.01])
@pytest.mark.parametrize("library", ["tabpfn_v2", "tabicl"])
def test_only_weights_that_changed_are_called_fine_tuned(tmp_path, library, rate):
    base = {"model_path": path_of(tmp_path, library)}
    common = {"device": "cpu", "epochs": 2, "learning_rate": rate, "early_stopping": False}
    if library == "tabicl":
        tuner = FinetunedTabICLClassifier(**base, **common, n_estimators_inference=1)
    else:
        tuner = FinetunedTabPFNClassifier(
            extra_classifier_kwargs=base, **common, n_estimators_final_inference=2
        )
    said = notes(tuner.fit(X[:, :3], CLASSES))
    assert ("fine-tuned" in said, "unchanged" in said) == (rate > 0, rate == 0)


def test_tabicl_would_stay_in_float32_on_a_gpu(tmp_path):
    estimator = given(checkpoint(tmp_path, "tabicl"), X[:, :70]).first.estimator
    estimator.device_ = type("Device", (), {"type": "cuda"})
    assert estimator._resolve_amp_fa3() == (False, False)
