import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import tabscope
from tabscope import InputError, TorchModel, topology

CONTEXT, QUERY = 90, 40


class Network(nn.Module):
    """Two transformer blocks, and a vote among the context rows that are near in the inputs."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, 8)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(8, 2, 16, dropout=0.5, batch_first=True) for _ in range(2)
        )
        self.outputs = []

    def forward(self, x_context, y_context, x_query):
        rows, given = self.embed(torch.cat([x_context, x_query]))[None], len(x_context)
        self.outputs.clear()
        for block in self.blocks:
            rows = block(rows)
            self.outputs.append(rows[0].clone())
        nearness = 0.1 * rows[0, given:] @ rows[0, :given].T - 4 * torch.cdist(x_query, x_context)
        if y_context.is_floating_point():
            return nearness.softmax(1) @ y_context
        return nearness.softmax(1) @ nn.functional.one_hot(y_context).to(rows.dtype)


@pytest.fixture
def network():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return Network()


@pytest.fixture
def model(network):
    return TorchModel(network, network.blocks)


def table(rows, seed, classes=2):
    x = np.random.default_rng(seed).standard_normal((rows, 3))
    cuts = np.linspace(-1, 1, classes + 1)[1:-1]
    y = np.array(list("abcdef"))[np.digitize(x[:, 0], cuts)] if classes else 10 + x[:, 0]
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def traced(model, classes=2, **options):
    return tabscope.trace(
        table(CONTEXT, 0, classes), "y", table(QUERY, 1, classes), model, **options
    )


def answering(answer, layer=None):
    """A model that runs one layer on all rows, and gives ``answer(query rows)``."""
    layer = layer or nn.Identity()

    def predict(x_context, y_context, x_query):
        layer(torch.cat([x_context, x_query]))
        return answer(len(x_query))

    return TorchModel(predict, [layer])


def even(rows):
    return torch.full((rows, 2), 0.5)


@pytest.mark.parametrize(
    ("scope", "rows"), [("query", np.s_[CONTEXT:]), ("context_label", np.s_[:CONTEXT])]
)
def test_the_states_are_the_layers_outputs_for_the_scopes_rows(network, model, scope, rows):
    trace = traced(model, scope=scope)
    assert (trace.states == torch.stack(network.outputs).numpy()[:, rows]).all()
    assert topology.zigzag(trace.states).layers == 2


def test_capturing_changes_no_prediction_and_the_network_is_left_as_it_was(network, model):
    network.blocks[0].eval()
    modes, random = [part.training for part in network.modules()], torch.get_rng_state()
    context = table(CONTEXT, 0)
    plain = tabscope.Classifier(model).fit(context.drop(columns="y"), context["y"])
    wanted = plain.predict_proba(table(QUERY, 1).drop(columns="y"))[:, 1]
    for seed in (0, 1):  # with dropout on, these would differ
        assert (traced(model, seed=seed).predictions["p(b)"] == wanted).all()
    assert [part.training for part in network.modules()] == modes
    assert torch.equal(torch.get_rng_state(), random)
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_failure_is_one_message_and_leaves_no_hook():
    layer = nn.Identity()
    with pytest.raises(InputError, match="failed with ZeroDivisionError") as raised:
        traced(answering(lambda rows: 1 / 0, layer))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert (layer.training, len(layer._forward_hooks)) == (True, 0)


@pytest.mark.parametrize("classes", [2, 3, 0])
def test_it_is_audited_with_its_topology(model, classes):
    context, query = table(150, 0, classes), table(80, 1, classes)
    result = tabscope.audit(context, "y", query.drop(columns="y"), model=model).to_dict()
    trace = tabscope.trace(context, "y", query, model)
    assert result["verdict"] in ("reliable", "uncertain")
    assert topology.describe(topology.zigzag(trace.states)).items() <= result["topology"].items()
    assert trace.weights_sha256 in str(result)


def test_labelled_rows_join_its_context_with_no_further_column(network):
    shapes = set()

    def predict(x_context, y_context, x_query):
        shapes.add(tuple(x_context.shape))
        return network(x_context, y_context, x_query)

    query = table(120, 1).eval("x0 = -x0")
    query.loc[60:, "y"] = None
    tabscope.audit(table(150, 0), "y", query, model=TorchModel(predict, network.blocks))
    assert max(shapes)[0] > 150
    assert {columns for _, columns in shapes} == {3}


def test_a_regression_has_values_and_no_quantiles(model):
    x, y = table(CONTEXT, 0, 0).iloc[:, :3], table(CONTEXT, 0, 0)["y"]
    fitted = tabscope.Regressor(model).fit(x, y)
    assert fitted.score(x, y) > 0.9
    with pytest.raises(InputError, match="no quantiles"):
        fitted.predict_quantiles(x)


@pytest.mark.parametrize("classes", [2, 0])
def test_it_is_monitored_and_adapts(model, classes):
    monitor = tabscope.Monitor(table(150, 0, classes), "y", model=model, window=60, adapt=True)
    monitor.update(table(240, 1, classes).eval("x0 = -x0"))
    windows = monitor.to_dict()["windows"]
    assert (len(windows), windows[-1]["adaptation"]["model"]) == (4, "TorchModel")
    assert windows[-1]["adaptation"]["after"] < windows[-1]["adaptation"]["before"]


def test_the_hash_follows_weights_outside_the_layers_and_survives_a_copy(network, model):
    before = traced(model).weights_sha256
    assert traced(pickle.loads(pickle.dumps(model))).weights_sha256 == before
    twin = copy.deepcopy(network)
    through_a_closure = TorchModel(lambda *given: twin(*given), twin.blocks)
    assert traced(through_a_closure).weights_sha256 == before
    twin.embed.bias.data += 1
    assert traced(through_a_closure).weights_sha256 != before


def test_it_gets_tensors_of_its_own_precision_and_gaps_only_if_it_takes_them():
    layer, seen = nn.Linear(3, 2).double(), []

    def predict(x_context, y_context, x_query):
        seen[:] = x_context, y_context
        layer(x_query)
        return even(len(x_query))

    context = table(CONTEXT, 0)
    context.loc[3, "x1"] = np.nan
    trace = tabscope.trace(context, "y", table(QUERY, 1), TorchModel(predict, [layer]))
    assert [tensor.dtype for tensor in seen] == [torch.float64, torch.int64]
    assert seen[0].numpy() == pytest.approx(context.iloc[:, :3].fillna(context["x1"].mean()))
    assert any("fills the gaps in 1 feature" in note for note in trace.notes)
    tabscope.trace(context, "y", table(QUERY, 1), TorchModel(predict, [layer], takes_gaps=True))
    assert seen[0].isnan().nonzero().tolist() == [[3, 1]]


@pytest.mark.parametrize(
    "answer",
    [
        lambda rows: torch.full((rows,), 0.75),
        lambda rows: np.full((rows, 1), 0.75),
        lambda rows: torch.tensor([[[0.25, 0.75]] * rows], dtype=torch.bfloat16),
        lambda rows: torch.tensor([[0.125, 0.375, 0.5]] * rows),  # a head with a class to spare
    ],
)
def test_probabilities_may_come_in_any_plain_form(answer):
    assert set(traced(answering(answer)).predictions["p(b)"]) == {0.75}


@pytest.mark.parametrize(
    ("answer", "classes", "said"),
    [
        (lambda rows: 4 * even(rows), 2, "add a softmax"),
        (lambda rows: even(rows + CONTEXT), 2, r"shape \(40, 2\)"),
        (lambda rows: even(rows) * np.nan, 2, "NaN"),
        (lambda rows: None, 2, "real numbers"),
        (even, 3, "max_classes"),
        (even, 0, "one value for each"),
    ],
)
def test_what_is_no_prediction_is_refused(answer, classes, said):
    with pytest.raises(InputError, match=said):
        traced(answering(answer), classes)


def test_limits_on_classes_and_rows_are_kept(network):
    sizes = []

    def predict(x_context, y_context, x_query):
        sizes.append((len(x_context), int(y_context.max()) + 1))
        return network(x_context, y_context, x_query)

    trace = traced(TorchModel(predict, network.blocks, max_classes=2, max_context=70), classes=3)
    assert sizes == [(70, 2)] * 3
    assert (trace.predictions["prediction"] == table(QUERY, 1, 3)["y"]).mean() > 0.7


def running(calls, listed=1):
    """A model whose one layer is run on each of ``calls(x_context, x_query)``."""
    layer = nn.Identity()

    def predict(x_context, y_context, x_query):
        for given in calls(x_context, x_query):
            layer(given)
        return even(len(x_query))

    return TorchModel(predict, [layer] * listed)


@pytest.mark.parametrize(
    "calls",
    [
        lambda context, query: [query],
        lambda context, query: [context, query],
        lambda context, query: [torch.cat([context, query])[:, None]],
        lambda context, query: [(torch.cat([context, query])[None], None)],
        lambda context, query: [torch.stack([0 * query, query], 1)[None]],
    ],
)
def test_a_layers_output_may_come_in_any_plain_form(calls):
    wanted = table(QUERY, 1).to_numpy()[None, :, :3].astype(np.float32)
    assert (traced(running(calls)).states == wanted).all()


def test_a_looped_layer_gives_a_state_each_time_and_a_narrow_one_is_padded():
    def in_place(context, query):
        yield query
        yield query.mul_(2)[:, :2]

    first, second = traced(running(in_place, listed=2)).states
    assert (second == first * [2, 2, 0]).all()


@pytest.mark.parametrize(
    ("calls", "options", "said"),
    [
        (lambda context, query: [], {}, "ran 0 times"),
        (
            lambda context, query: [torch.cat([context, half]) for half in query.chunk(2)],
            {},
            "ran 2 times",
        ),
        (lambda context, query: [query[:5]], {}, "has 5 rows"),
        (lambda context, query: [query[:, 0]], {}, r"\(rows, width\)"),
        (lambda context, query: [query], {"scope": "context_label"}, "the context's and then"),
        (lambda context, query: [query], {"scope": "context_feature"}, "no scope"),
        (lambda context, query: [query], {"attention": "rows"}, "cannot be read"),
    ],
)
def test_states_that_are_not_surely_the_rows_are_refused(calls, options, said):
    with pytest.raises(InputError, match=said):
        traced(running(calls), **options)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"predict": "forward"}, "predict must"),
        ({"layers": []}, "layers must"),
        ({"layers": nn.Identity()}, "layers must"),
        ({"layers": ["blocks.0"]}, "layers must"),
        ({"name": None}, "name must"),
        ({"max_classes": 1}, "max_classes"),
    ],
)
def test_wrong_arguments_are_refused(given, said):
    with pytest.raises(InputError, match=said):
        TorchModel(**{"predict": print, "layers": [nn.Identity()]} | given)
