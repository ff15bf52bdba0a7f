"""TabDPT."""

import copy
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from tabdpt import TabDPTClassifier, TabDPTRegressor
from torch import Tensor, nn
from torch.nn import functional

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.core.sample import Sample
from tabscope.models.adapters.base import LibraryModel, Recorder, imputation_notes, watching
from tabscope.models.exclusive import seeded

_REGRESSOR_MEMBERS = 8  # what TabDPTRegressor.predict averages unless told otherwise
_LIVE_COPIES = 20  # of the row tokens


class Adapter(LibraryModel):
    """A classifier is one pass, as its ``predict_proba`` is. So is a regressor by name."""

    name = "tabdpt"

    def by_name(self, classify: bool) -> Any:
        return (TabDPTClassifier if classify else TabDPTRegressor)(
            model_weight_path=self.path and str(self.path),
            device=self.device,
            use_flash=False,
            compile=False,
            verbose=False,
        )

    def detached(self, estimator: Any) -> Any:
        twin = copy.deepcopy(estimator)
        twin.compile = twin.verbose = False  # a compiled network would skip the hooks
        return twin

    def table(self, x: np.ndarray, categorical: np.ndarray) -> Any:
        return x.copy()

    def fitted(self, template: Any, context: Sample, seed: int) -> Any:
        estimator = copy.deepcopy(template, {id(template.model): template.model})
        with seeded(seed, template.device):  # it reduces wide tables by an unseeded PCA
            estimator.fit(context.x.copy(), context.y)
        return estimator

    def predict(self, estimator: Any, table: Any, classify: bool, seed: int) -> Prediction:
        if classify:  # one batch, so that the blocks see every query row in their first call
            return Prediction(estimator.predict_proba(table, batch_size=len(table)).astype(float))
        members = self.members(estimator)
        settings = {"batch_size": len(table), "seed": seed if members > 1 else None}
        output = estimator.predict(table, members, output_type="full", **settings)
        weights = output["logits"].double().softmax(-1).cpu().numpy()
        borders = output["borders"].double().cpu().numpy().ravel()
        below = np.pad(weights.cumsum(1), ((0, 0), (1, 0)))
        quantiles = np.array([np.interp(LEVELS, row, borders) for row in below])
        if members > 1:  # it averages its members' means, but for a distribution their logits
            return Prediction(
                quantiles, estimator.predict(table, members, **settings).astype(float)
            )
        return Prediction(quantiles, weights @ (borders[1:] + borders[:-1]) / 2)

    def watch(self, estimator: Any, recorder: Recorder) -> AbstractContextManager[None]:
        recorder.thinking_rows = estimator.model.n_thinking_rows
        # A layer returns only its update.
        blocks = estimator.model.transformer_encoder
        return watching(blocks, lambda inputs, update: (inputs[0] + update)[:, 0], recorder)

    def notes(self, estimator: Any, context: Sample) -> list[str]:
        notes = [] if estimator.missing_indicators else imputation_notes(self.name, context.x)
        if (features := estimator.n_features) > (most := estimator.max_features):
            how = (
                "their leading principal components"
                if estimator.feature_reduction == "pca"
                else "a random choice of them"
            )
            notes.append(
                f"{self.name} reads {most:,} features, so in place of the {features:,} it took "
                f"{how}, without a look at the target."
            )
        if len(context.y) > (longest := int(estimator.model.transformer_encoder[0].max_len_f)):
            notes.append(
                f"{self.name} read all {len(context.y):,} context rows, though its weights are "
                f"set up for at most {longest:,}."
            )
        return notes

    def temperature(self, estimator: Any) -> float | None:
        return 1.0

    def state_shape(self, estimator: Any) -> tuple[int, int]:
        return estimator.model.nlayers, estimator.model.ninp

    def working_floats(self, estimator: Any, rows: int, features: int) -> int:
        network = estimator.model
        bins = network.regression_bin_count
        return rows * (_LIVE_COPIES * network.ninp + 8 * features + 4 * bins)

    def logits(self, network: Any, x: Tensor, y: Tensor) -> Tensor:
        # It sees only its first features here, where a prediction would see a PCA of them all.
        padded = functional.pad(x, (0, network.num_features - x.shape[1]))
        return network(padded[None], y[None], is_cls=True)[:, 0]

    def network(self, estimator: Any) -> nn.Module:
        return estimator.model

    def members(self, estimator: Any) -> int:
        return _REGRESSOR_MEMBERS if self.own and estimator.mode == "reg" else 1

    def licence(self, estimator: Any) -> str:
        return "Apache-2.0 by an earlier model card; check the card of the version that you use"
