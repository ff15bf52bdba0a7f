import pickle
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from checkpoints import ARCHITECTURES, LAYERS, checkpoint
from tabdpt import TabDPTClassifier, TabDPTRegressor
from tabicl import TabICLClassifier
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.finetuning import FinetunedTabPFNClassifier

import tabscope
from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.models import Capture, load_model

RNG = np.random.default_rng(0)
X, QUERY = 5 + 3 * RNG.standard_normal((60, 4)), 5 + 3 * RNG.standard_normal((25, 4))
CLASSES, VALUES = np.digitize(X[:, 0], [4, 6]), X[:, 0] * 10 + X[:, 1]
CELL_MODELS = ARCHITECTURES[:3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))


def fitted(model, classify=True):
    context = Sample.of_numbers(X, CLASSES, 3) if classify else Sample.of_numbers(X, VALUES, 0)
    return load_model(model).condition(context, 0)


def path_of(folder, architecture, classify=True):
    return checkpoint(folder, architecture, classify).partition(":")[2]


def last_state(predictor, trace):
    network = predictor.model.network(predictor.estimator)
    return torch.tensor(trace.states[-1], device=next(network.parameters()).device)


def hooks(predictor):
    modules = predictor.model.network(predictor.estimator).modules()
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in modules)


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_capture_leaves_predictions_bit_identical(folder, architecture, classify):
    predictor = fitted(checkpoint(folder, architecture, classify), classify)
    plain = predictor.run(QUERY).prediction
    assert plain.distribution.shape == (25, 3 if classify else 100)
    for scope, points in (("query", 25), ("context_label", 60)):
        trace = predictor.run(QUERY, Capture(scope))
        assert (trace.prediction.distribution == plain.distribution).all()
        assert trace.states.shape == (LAYERS, points, 32)
        assert np.abs(np.diff(trace.states, axis=0)).max(axis=(1, 2)).min() > 1e-3
    assert hooks(predictor) == 0


@pytest.mark.parametrize("architecture", ARCHITECTURES[:5])
def test_tabpfns_last_state_is_its_own_embedding(folder, architecture):
    predictor = fitted(checkpoint(folder, architecture))
    norm = getattr(predictor.estimator.models_[0], "output_norm", lambda x: x)
    for scope, side in (("query", "test"), ("context_label", "train")):
        last = last_state(predictor, predictor.run(QUERY, Capture(scope)))
        own = predictor.estimator.get_embeddings(QUERY, side).reshape(last.shape)
        np.testing.assert_allclose(norm(last).detach().cpu(), own, atol=1e-6)


@pytest.mark.parametrize("architecture", ["tabicl", "tabdpt"])
def test_the_head_on_the_last_state_gives_the_probabilities(folder, architecture):
    predictor = fitted(checkpoint(folder, architecture))
    trace = predictor.run(QUERY, Capture())
    last = last_state(predictor, trace)
    if architecture == "tabicl":
        stack = predictor.estimator.model_.icl_predictor
        logits = stack.decoder(stack.ln(last)) / 0.9
    else:
        logits = predictor.estimator.model.head(last)
    np.testing.assert_allclose(
        logits[:, :3].softmax(-1).detach().cpu(), trace.prediction.distribution, atol=1e-5
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_hook_survives_an_exception(folder, architecture, monkeypatch):
    predictor = fitted(checkpoint(folder, architecture))

    def interrupted(*_):
        assert hooks(predictor) >= LAYERS
        raise KeyboardInterrupt

    monkeypatch.setattr(predictor.model, "predict", interrupted)
    finer = Capture(sub_blocks=True, attention="rows")
    with pytest.raises(KeyboardInterrupt):
        predictor.run(QUERY, finer if architecture in CELL_MODELS else Capture())
    assert hooks(predictor) == 0


@pytest.mark.parametrize("architecture", ARCHITECTURES[3:])
def test_scopes_that_a_model_lacks_are_refused(folder, architecture):
    predictor = fitted(checkpoint(folder, architecture))
    with pytest.raises(InputError, match="no scope 'context_feature'"):
        predictor.run(QUERY, Capture("context_feature"))
    with pytest.raises(InputError, match="no sub-blocks"):
        predictor.run(QUERY, Capture(sub_blocks=True))


@pytest.mark.parametrize("architecture", CELL_MODELS)
@pytest.mark.parametrize("scope", ["query", "context_feature"])
def test_sub_blocks_refine_the_blocks_also_when_memory_is_saved(folder, architecture, scope):
    traces = []
    for saving in (False, True):
        own = TabPFNClassifier(
            model_path=path_of(folder, architecture), n_estimators=2, memory_saving_mode=saving
        )
        predictor = fitted(own.set_params(inference_precision=torch.float32))
        blocks = predictor.run(QUERY, Capture(scope)).states
        traces.append(predictor.run(QUERY, Capture(scope, sub_blocks=True, attention="rows")))
        np.testing.assert_array_equal(traces[-1].states[2::3], blocks)
    np.testing.assert_allclose(traces[0].states, traces[1].states, atol=1e-4)
    np.testing.assert_allclose(traces[0].attention, traces[1].attention, atol=1e-5)


def test_the_state_after_row_attention_is_what_the_mlp_receives(folder):
    predictor, seen = fitted(checkpoint(folder, "tabpfn_v2")), []
    mlp = predictor.estimator.models_[0].blocks[0].mlp
    with mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone())):
        states = predictor.run(QUERY, Capture(sub_blocks=True)).states
    np.testing.assert_array_equal(states[1], seen[0].cpu().view(85, 5, 32)[-25:, -1])


def test_a_category_of_many_levels_is_not_called_free_text(folder, recwarn):
    x = np.column_stack([np.arange(240) % 120, np.arange(240.0)])
    context = replace(
        Sample.of_numbers(x, np.arange(240) % 2, 2), categorical=np.array([True, False])
    )
    load_model(checkpoint(folder, "tabpfn_v2")).condition(context, 0)
    assert not [warning for warning in recwarn if "free text" in str(warning.message)]


def test_attention_over_rows_gives_back_the_modules_output(folder):
    predictor, seen = fitted(checkpoint(folder, "tabpfn_v2")), {}
    module = predictor.estimator.models_[0].blocks[1].per_column_attention_between_cells
    with (
        module.v_projection.register_forward_hook(lambda _, __, out: seen.update(values=out)),
        module.out_projection.register_forward_pre_hook(lambda _, x: seen.update(mixed=x[0])),
    ):
        weights = predictor.run(QUERY, Capture(attention="rows")).attention[1]
    mean_of_heads = seen["mixed"].cpu()[-1, -25:].view(25, 2, 16).mean(1)
    np.testing.assert_allclose(
        weights @ seen["values"][-1, :, :16].cpu().numpy(), mean_of_heads, atol=1e-5
    )
    features = predictor.run(QUERY, Capture(attention="features")).attention
    np.testing.assert_allclose(features.sum(-1), np.ones((LAYERS, 25)), atol=1e-5)


def mixed(x):
    frame = pd.DataFrame(x, columns=list("abcd"))
    return frame.assign(
        b=np.where(x[:, 1] > 5, "high", "low").astype(object), c=(x[:, 2] // 3).clip(0, 3)
    )


@pytest.mark.parametrize("fitted_on", ["nothing", "the context", "other rows"])
@pytest.mark.parametrize("library", ["tabpfn_v2", "tabpfn_v3", "tabicl", "tabdpt"])
def test_an_own_estimators_own_predictions_are_audited(folder, library, fitted_on):
    path, context, query = path_of(folder, library), mixed(X), mixed(QUERY)
    if library == "tabdpt":
        own = TabDPTClassifier(model_weight_path=path, normalizer="robust", compile=False)
        context, query = X, QUERY
    elif library == "tabicl":
        own = TabICLClassifier(model_path=path, n_estimators=3, softmax_temperature=0.5)
    else:
        own = TabPFNClassifier(
            model_path=path, n_estimators=3, categorical_features_indices=[2], random_state=7
        )
    if fitted_on != "nothing":
        rows = slice(30 if fitted_on == "other rows" else None)
        own.fit(context[rows], CLASSES[rows])
    before = dict(vars(own))
    result = tabscope.audit(
        pd.DataFrame(context).assign(y=CLASSES),
        query=pd.DataFrame(query).rename(columns=str),
        model=own,
    )
    assert vars(own).keys() == before.keys()
    assert all(vars(own)[name] is value for name, value in before.items())
    if fitted_on == "nothing":
        own.fit(context, CLASSES)
    np.testing.assert_array_equal(result.predictions.filter(like="p("), own.predict_proba(query))
    assert (result.to_dict()["topology"] is None) == (fitted_on == "other rows")
    assert ("topology is the first's" in result.to_html().replace("&#39;", "'")) == (
        library != "tabdpt" and fitted_on != "other rows"
    )


def test_own_regressors_too(folder):
    tabdpt = TabDPTRegressor(
        model_weight_path=path_of(folder, "tabdpt"), compile=False, verbose=False
    )
    tabpfn = TabPFNRegressor(model_path=path_of(folder, "tabpfn_v2", False), n_estimators=2)
    for own, settings in ((tabdpt, {"seed": 0}), (tabpfn, {})):
        ours = tabscope.Regressor(own).fit(X, VALUES).predict(QUERY)
        own.fit(X, VALUES)
        np.testing.assert_allclose(ours, own.predict(QUERY, **settings), rtol=1e-6)
    with pytest.raises(InputError, match="the estimator is a regressor"):
        fitted(tabpfn)


def test_declared_categories_follow_their_columns_when_one_is_left_out(folder):
    own = TabPFNClassifier(
        model_path=path_of(folder, "tabpfn_v2"), categorical_features_indices=[3]
    )
    frame = pd.concat([pd.DataFrame({"serial": range(60)}), mixed(X)], axis=1)
    inner = tabscope.Classifier(own).fit(frame, CLASSES).predictor_.first.estimator
    assert inner.categorical_features_indices == [2]


@pytest.mark.parametrize("library", ["tabpfn_v2", "tabicl"])
def test_weights_changed_in_memory_are_the_ones_audited(folder, library):
    kind = TabICLClassifier if library == "tabicl" else TabPFNClassifier
    own = kind(model_path=path_of(folder, library), n_estimators=1).fit(X, CLASSES)
    for parameter in (own.model_ if library == "tabicl" else own.models_[0]).parameters():
        parameter.data *= 1.3
    np.testing.assert_array_equal(
        fitted(own).run(QUERY).prediction.distribution, own.predict_proba(QUERY)
    )


def test_fine_tuned_weights_stay_frozen_and_the_report_says_so(folder):
    single = dict.fromkeys(
        ("n_estimators_finetune", "n_estimators_validation", "n_estimators_final_inference"), 1
    )
    base = {"model_path": path_of(folder, "tabpfn_v2")}
    tuned = FinetunedTabPFNClassifier(
        device="cpu",
        epochs=1,
        learning_rate=1e-2,
        early_stopping=False,
        extra_classifier_kwargs=base,
        **single,
    )
    with pytest.raises(InputError, match="Fit this fine-tuning estimator first"):
        load_model(tuned)
    predictor = fitted(tuned.fit(X, CLASSES))
    np.testing.assert_allclose(
        predictor.run(QUERY).prediction.distribution, tuned.predict_proba(QUERY)
    )
    assert predictor.identity().sha256 != fitted(checkpoint(folder, "tabpfn_v2")).identity().sha256
    assert "cross-validation may flatter" in predictor.identity().notes[0]


@pytest.mark.parametrize("architecture", ["tabpfn_v2_6", "tabicl", "tabdpt"])
def test_audits_by_path_with_many_classes_and_many_columns(folder, architecture):
    frame = pd.DataFrame(np.random.default_rng(1).standard_normal((100, 15))).assign(
        y=[*"abcdefghijkl"] * 8 + [*"abcd"]
    )
    first, second = (
        tabscope.audit(frame, model=checkpoint(folder, architecture)).to_dict() for _ in range(2)
    )
    assert first == second
    assert (first["verdict"], first["estimate"]["method"]) == ("unreliable", "blend")
    assert ("non-commercial" in first["provenance"]["weights_licence"]) == (
        architecture == "tabpfn_v2_6"
    )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("library", ["tabpfn", "tabicl", "tabdpt"])
def test_bad_paths_are_errors_and_never_downloads_or_code(tmp_path, library):
    with pytest.raises(InputError, match="not a file"):
        load_model(f"{library}:{tmp_path / 'missing.ckpt'}")
    (tmp_path / "bad.ckpt").write_bytes(pickle.dumps(Trap(tmp_path / "ran"), protocol=2))
    with pytest.raises(InputError, match=r"bad\.ckpt"):
        fitted(f"{library}:{tmp_path / 'bad.ckpt'}")
    assert not (tmp_path / "ran").exists()


def test_too_many_cell_tokens_are_refused_at_once(folder):
    predictor = fitted(checkpoint(folder, "tabpfn_v2"))
    with pytest.raises(InputError, match=r"would take about \d+ GB.*fewer rows"):
        predictor.run(np.broadcast_to(QUERY[0], (10**7, 4)))
