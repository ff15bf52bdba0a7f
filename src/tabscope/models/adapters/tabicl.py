"""TabICL."""

import copy
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tabicl import TabICLClassifier, TabICLRegressor
from torch import Tensor, nn

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.core.sample import Sample
from tabscope.models.adapters.base import LibraryModel, Recorder, imputation_notes, watching

_TRAINED_ROWS, _TRAINED_FEATURES = 48_000, 100  # of TabICL v2, by the library's README
_LIVE_COPIES = 12  # of the cell tokens


def _like(estimator: Any, network: nn.Module | None) -> Any:
    """An unfitted twin, without the cache that would hide the context rows from the blocks."""
    twin = type(estimator)(**(estimator.get_params(deep=False) | {"kv_cache": False}))
    if network is not None:
        # Fitting and unpickling would read the file again, and undo any fine-tuning.
        twin._load_model = partial(setattr, twin, "model_", network)
    return twin


class Adapter(LibraryModel):
    """By name: one estimator, which shuffles neither columns nor classes."""

    name = "tabicl"

    def by_name(self, classify: bool) -> Any:
        estimator = (TabICLClassifier if classify else TabICLRegressor)(
            model_path=self.path,
            allow_auto_download=self.path is None,
            device=self.device,
            n_estimators=1,
            norm_methods="none",
            use_amp=False,
            use_fa3=False,  # on a GPU it would run attention in half precision
        )
        estimator._load_model()
        return _like(estimator, estimator.model_)

    def detached(self, estimator: Any) -> Any:
        twin = _like(estimator, copy.deepcopy(getattr(estimator, "model_", None)))
        if twin.model_path is not None:  # a mistyped path must not start a download
            twin.allow_auto_download = False
        return twin

    def fitted(self, template: Any, context: Sample, seed: int) -> Any:
        template._load_model()
        estimator = _like(template, template.model_)
        return estimator.fit(self.table(context.x, context.categorical), context.y)

    def predict(self, estimator: Any, table: Any, classify: bool, seed: int) -> Prediction:
        if classify:
            return Prediction(estimator.predict_proba(table).astype(float))
        output = estimator.predict(table, ["mean", "quantiles"], alphas=LEVELS.tolist())
        return Prediction(output["quantiles"].astype(float), output["mean"].astype(float))

    def watch(self, estimator: Any, recorder: Recorder) -> AbstractContextManager[None]:
        blocks = estimator.model_.icl_predictor.tf_icl.blocks
        return watching(blocks, lambda _, output: output[0], recorder)

    def notes(self, estimator: Any, context: Sample) -> list[str]:
        notes = imputation_notes(self.name, context.x[:, ~context.categorical])
        rows, features = context.x.shape
        if rows > _TRAINED_ROWS or features > _TRAINED_FEATURES:
            notes.append(
                f"{self.name} read all {rows:,} context rows and {features:,} features. The "
                f"published TabICL v2 was trained on at most {_TRAINED_ROWS:,} and "
                f"{_TRAINED_FEATURES}."
            )
        return notes

    def temperature(self, estimator: Any) -> float | None:
        classifies = isinstance(estimator, TabICLClassifier)
        return float(estimator.softmax_temperature) if classifies else None

    def state_shape(self, estimator: Any) -> tuple[int, int]:
        network = estimator.model_
        return network.icl_num_blocks, network.embed_dim * network.row_num_cls

    def working_floats(self, estimator: Any, rows: int, features: int) -> int:
        network = estimator.model_
        tokens = rows * (features + network.row_num_cls) * network.embed_dim
        if estimator.device_.type != "cpu":  # there it works in batches that fit
            return tokens
        generator = estimator.ensemble_generator_  # members that are normalised alike run together
        together = max(map(len, generator.feature_shuffles_.values()))
        return _LIVE_COPIES * tokens * min(together, estimator.batch_size or together)

    def base_weights(self, tuner: Any) -> Path:
        return Path(tuner.model_path_)

    def tensors(self, path: Path) -> Mapping[str, Tensor]:
        return torch.load(path, map_location="cpu", weights_only=True)["state_dict"]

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
