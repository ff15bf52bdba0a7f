"""TabICL."""

import copy
from contextlib import AbstractContextManager
from typing import Any

from tabicl import TabICLClassifier, TabICLRegressor
from torch import Tensor, nn

from tabscope.models.adapters.base import LibraryModel, Recorder, watching
from tabscope.models.prediction import LEVELS, Prediction
from tabscope.models.protocol import Context


def _like(estimator: Any, network: nn.Module | None) -> Any:
    """An unfitted twin, without the cache that would hide the context rows from the blocks."""
    twin = type(estimator)(**(estimator.get_params(deep=False) | {"kv_cache": False}))
    if network is not None:
        twin.model_ = network
        twin._load_model = lambda: None  # fit would read the file again, and undo any fine-tuning
    return twin


class Adapter(LibraryModel):
    """By name: one estimator, which shuffles neither columns nor classes."""

    name = "tabicl"

    def by_name(self, classify: bool) -> Any:
        estimator = (TabICLClassifier if classify else TabICLRegressor)(
            model_path=self.path,
            allow_auto_download=self.path is None,
            n_estimators=1,
            norm_methods="none",
            use_amp=False,
        )
        estimator._load_model()
        return estimator

    def detached(self, estimator: Any) -> Any:
        twin = _like(estimator, copy.deepcopy(getattr(estimator, "model_", None)))
        if twin.model_path is not None:  # a mistyped path must not start a download
            twin.allow_auto_download = False
        return twin

    def fitted(self, template: Any, context: Context) -> Any:
        estimator = _like(template, getattr(template, "model_", None))
        return estimator.fit(self.table(context.x, context.categorical), context.y)

    def predict(self, estimator: Any, table: Any, classify: bool, seed: int) -> Prediction:
        if classify:
            return Prediction(estimator.predict_proba(table).astype(float))
        output = estimator.predict(table, ["mean", "quantiles"], alphas=LEVELS.tolist())
        return Prediction(output["quantiles"].astype(float), output["mean"].astype(float))

    def watch(self, estimator: Any, recorder: Recorder) -> AbstractContextManager[None]:
        blocks = estimator.model_.icl_predictor.tf_icl.blocks
        return watching(blocks, lambda _, output: output[0], recorder)

    def logits(self, network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        try:  # only its training pass keeps gradients
            return network.train()(x[None], y[None])[0]
        finally:
            network.eval()

    def network(self, estimator: Any) -> nn.Module:
        return estimator.model_

    def members(self, estimator: Any) -> int:
        return sum(map(len, estimator.ensemble_generator_.feature_shuffles_.values()))

    def licence(self, estimator: Any) -> str:
        return "BSD-3-Clause"
