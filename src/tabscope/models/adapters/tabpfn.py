"""TabPFN, v2 to v3.5, and tabscope's own weights for its v2 architecture."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.base import ModelSpecs
from tabpfn.constants import ModelVersion
from tabpfn.inference_config import InferenceConfig
from torch import Tensor, nn

from tabscope.core.errors import InputError
from tabscope.models.adapters.base import LibraryModel, Recorder, watching
from tabscope.models.adapters.cell_hooks import watching_attention, watching_sub_blocks
from tabscope.models.builtin.cell_network import CellNetwork
from tabscope.models.builtin.weights import Weights
from tabscope.models.prediction import LEVELS, Prediction
from tabscope.models.protocol import Context, Identity, check_memory

# The classifier is the v2 checkpoint with one feature per token. v2 has no such regressor.
_PUBLISHED = {
    True: ("Prior-Labs/TabPFN-v2-clf", "tabpfn-v2-classifier-gn2p4bpt.ckpt"),
    False: ("Prior-Labs/TabPFN-v2-reg", "tabpfn-v2-regressor.ckpt"),
}
_RAW_INPUT = {
    "FEATURE_SHIFT_METHOD": None,
    "CLASS_SHIFT_METHOD": None,
    "FINGERPRINT_FEATURE": False,
    "PREPROCESS_TRANSFORMS": [{"name": "none", "categorical_name": "numeric"}],
}
_LIVE_COPIES = 4  # of the token tensor, in memory-saving mode


def _plain(kind: Any, weights: Any, **settings: Any) -> Any:
    return kind(
        model_path=weights,
        n_estimators=1,
        inference_config=copy.deepcopy(_RAW_INPUT),
        inference_precision=torch.float32,
        ignore_pretraining_limits=True,
        **settings,
    )


def _like(estimator: Any, **changes: Any) -> Any:
    return type(estimator)(**(estimator.get_params(deep=False) | changes))


class Adapter(LibraryModel):
    """By name: one estimator on raw, unshuffled columns."""

    name = "tabpfn"
    max_classes: int | None = 10

    def by_name(self, classify: bool) -> Any:
        from huggingface_hub import hf_hub_download

        self.notes[:] = ["TabPFN was given the raw columns, in their order, with one estimator."]
        weights = self.path or hf_hub_download(*_PUBLISHED[classify])
        return _plain(TabPFNClassifier if classify else TabPFNRegressor, str(weights))

    def detached(self, estimator: Any) -> Any:
        changes: dict[str, Any] = {}
        if hasattr(estimator, "models_"):  # its network may have been trained since it was loaded
            criterion = getattr(estimator, "znorm_space_bardist_", None)
            changes["model_path"] = [
                ModelSpecs(network, config, estimator.inference_config_, criterion)
                for network, config in zip(estimator.models_, estimator.configs_, strict=True)
            ]
            self.max_classes = estimator.inference_config_.MAX_NUMBER_OF_CLASSES
        if estimator.fit_mode != "low_memory":  # with a cache, the blocks never see every row
            changes["fit_mode"] = "fit_preprocessors"
        return copy.deepcopy(_like(estimator, **changes))

    def fitted(self, template: Any, context: Context) -> Any:
        estimator = _like(template)
        if (declared := template.categorical_features_indices) is not None:
            moved = np.flatnonzero(np.isin(context.positions, declared))
            estimator.categorical_features_indices = moved.tolist()
        return estimator.fit(self.table(context.x, context.categorical), context.y)

    def predict(self, estimator: Any, table: Any, classify: bool, seed: int) -> Prediction:
        if classify:
            return Prediction(estimator.predict_proba(table).astype(float))
        output = estimator.predict(table, output_type="main", quantiles=LEVELS.tolist())
        return Prediction(np.array(output["quantiles"], float).T, output["mean"].astype(float))

    @contextmanager
    def watch(self, estimator: Any, recorder: Recorder) -> Iterator[None]:
        network = estimator.models_[0]
        if hasattr(network, "add_thinking_rows"):
            recorder.thinking_rows = network.add_thinking_rows.num_thinking_rows
        blocks = network.blocks if self.has_cell_tokens(estimator) else network.icl_blocks
        with ExitStack() as hooks:
            if recorder.capture.sub_blocks:
                hooks.enter_context(watching_sub_blocks(blocks, recorder))
            else:
                hooks.enter_context(watching(blocks, lambda _, output: output[0][0], recorder))
            if recorder.capture.attention:
                hooks.enter_context(watching_attention(blocks, recorder))
            yield

    def has_cell_tokens(self, estimator: Any) -> bool:
        return not hasattr(estimator.models_[0], "icl_blocks")

    def check_size(self, estimator: Any, rows: int, features: int) -> None:
        if self.has_cell_tokens(estimator):
            config = estimator.configs_[0]
            tokens = rows * (features // config.features_per_group + 2)
            check_memory(
                tokens * config.emsize * 4 * _LIVE_COPIES,
                f"One token per cell of {rows:,} rows and {features:,} features",
                "Use fewer rows or columns, or a model with one token per row, such as builtin.",
            )

    def logits(self, network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return network(x[:, None], y[:, None], task_type="multiclass")[:, 0]

    def network(self, estimator: Any) -> nn.Module:
        return estimator.models_[0]

    def members(self, estimator: Any) -> int:
        return len(estimator.ensemble_configs_)

    def licence(self, estimator: Any) -> str:
        if type(estimator.models_[0]).__name__ == "TabPFNV2":
            return "Prior Labs License (Apache-2.0 with attribution: built with PriorLabs-TabPFN)"
        return "Prior Labs' non-commercial licence (TabPFN v2.5 and later)"


class CellModel(Adapter):
    """Weights from ``tabscope pretrain``, run by ``TabPFNClassifier``."""

    regresses = False
    max_context: int | None = 2048

    def __init__(self, name: str, weights: Weights) -> None:
        super().__init__()
        self.name, self.weights = name, weights

    def by_name(self, classify: bool) -> Any:
        if not classify:
            raise InputError(f"{self.name} only classifies. Use builtin for a regression.")
        network = self.weights.network
        assert isinstance(network, CellNetwork)
        defaults = InferenceConfig.get_default("multiclass", ModelVersion.V2)
        specs = ModelSpecs(network.tabpfn, network.config, defaults)
        # It was trained on the CPU's column embeddings, and with no temperature.
        return _plain(TabPFNClassifier, specs, softmax_temperature=1.0, device="cpu")

    def independent(self, context: Context) -> tuple[Self, nn.Module]:
        twin, network = super().independent(context)
        twin.weights = replace(self.weights, sha256="fine-tuned")
        return twin, network

    def identity(self, estimator: Any) -> Identity:
        return Identity(self.weights.sha256, self.weights.licence, self.weights.notes(self.name))
