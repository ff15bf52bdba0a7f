"""TabPFN, v2 to v3.5, and tabscope's own weights for its v2 architecture."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.base import ModelSpecs
from tabpfn.checkpoint import Checkpoint
from tabpfn.constants import ModelVersion
from tabpfn.errors import TabPFNHuggingFaceGatedRepoError, TabPFNLicenseError
from tabpfn.inference_config import InferenceConfig
from tabpfn.model_loading import resolve_model_path
from torch import Tensor, nn

from tabscope.core.errors import InputError
from tabscope.core.prediction import LEVELS, Prediction
from tabscope.core.sample import Sample
from tabscope.models.adapters.base import LibraryModel, Recorder, watching
from tabscope.models.adapters.cell_hooks import watching_attention, watching_sub_blocks
from tabscope.models.builtin.cell_network import CellNetwork
from tabscope.models.builtin.weights import Weights
from tabscope.models.protocol import Identity

# The classifier is the v2 checkpoint with one feature per token. v2 has no such regressor.
# TabPFN looks for a bare file name in its own cache, and downloads it there if need be.
_PUBLISHED = {True: "tabpfn-v2-classifier-gn2p4bpt.ckpt", False: "tabpfn-v2-regressor.ckpt"}
_MAX_FEATURES = 500  # of more, a member would take a random choice
_RAW_INPUT = {
    "FEATURE_SHIFT_METHOD": None,
    "CLASS_SHIFT_METHOD": None,
    "FINGERPRINT_FEATURE": False,
    "PREPROCESS_TRANSFORMS": [{"name": "none", "categorical_name": "numeric"}],
}
_LIVE_COPIES = 4  # of the cell tokens, in memory-saving mode
_LIVE_V3_COPIES = 9  # from v3 on: first of a chunk of cell tokens, then of the row tokens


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
    max_features: int | None = _MAX_FEATURES

    @property
    def max_classes(self) -> int | None:
        template = self.template(classify=True)
        with self.calling():
            return template.get_inference_config().MAX_NUMBER_OF_CLASSES

    def by_name(self, classify: bool) -> Any:
        weights = self.path or _PUBLISHED[classify]
        kind = TabPFNClassifier if classify else TabPFNRegressor
        estimator = _plain(kind, str(weights), device=self.device or "auto")
        estimator.get_inference_config()  # loads the weights
        return estimator

    def detached(self, estimator: Any) -> Any:
        changes: dict[str, Any] = {}
        if hasattr(estimator, "models_"):  # its network may have been trained since it was loaded
            criterion = getattr(estimator, "znorm_space_bardist_", None)
            changes["model_path"] = [
                ModelSpecs(network, config, estimator.inference_config_, criterion)
                for network, config in zip(estimator.models_, estimator.configs_, strict=True)
            ]
        if estimator.fit_mode != "low_memory":  # with a cache, the blocks never see every row
            changes["fit_mode"] = "fit_preprocessors"
        return copy.deepcopy(_like(estimator, **changes))

    def fitted(self, template: Any, context: Sample, seed: int) -> Any:
        # A generator would be advanced by each fit, and make the next depend on it.
        estimator = _like(template, random_state=copy.deepcopy(template.random_state))
        if (declared := template.categorical_features_indices) is not None:
            moved = np.flatnonzero(np.isin(context.positions, declared))
            estimator.categorical_features_indices = moved.tolist()
        with warnings.catch_warnings():  # they are categories, which ``table`` writes as text
            warnings.filterwarnings("ignore", "These columns look like free text")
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
        blocks = self._blocks(estimator)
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

    def _blocks(self, estimator: Any) -> nn.ModuleList:
        network = estimator.models_[0]
        return network.blocks if self.has_cell_tokens(estimator) else network.icl_blocks

    def reason(self, error: Exception) -> str:
        if isinstance(error, TabPFNLicenseError | TabPFNHuggingFaceGatedRepoError):
            return " ".join(str(error).split())  # the remedy is in its later lines
        return super().reason(error)

    def notes(self, estimator: Any, context: Sample) -> list[str]:
        limits, (rows, features) = estimator.inference_config_, context.x.shape
        notes = []
        if not self.own:
            notes.append("TabPFN ran as one estimator, on raw columns in the table's order.")
        seen = estimator.ensemble_preprocessor_.subsample_feature_indices
        if chosen := [indices for indices in seen if indices is not None]:
            together = len(np.unique(np.concatenate(chosen))) if len(chosen) == len(seen) else None
            notes.append(
                f"By its own settings TabPFN gave a member as few as {min(map(len, chosen)):,} of "
                f"the {features:,} features. Together its members saw {together or features:,}."
            )
        if limits.SUBSAMPLE_SAMPLES is not None:
            notes.append("By its own settings TabPFN gives each member a sample of the context.")
        for count, limit, what in (
            (rows, limits.MAX_NUMBER_OF_SAMPLES, "context rows"),
            (features, limits.MAX_NUMBER_OF_FEATURES, "features"),
        ):
            if count > limit:
                notes.append(
                    f"The {count:,} {what} pass TabPFN's own limit of {limit:,}, beyond which "
                    "these weights are not meant to be used."
                )
        if rows > limits.MAX_CPU_SAMPLES and estimator.devices_[0].type == "cpu":
            notes.append(
                f"The {rows:,} context rows pass TabPFN's own limit of {limits.MAX_CPU_SAMPLES:,} "
                "on a CPU, which it sets for speed alone."
            )
        return notes

    def temperature(self, estimator: Any) -> float | None:
        tuned = getattr(estimator, "ensemble_softmax_temperature_", 1.0)  # a regressor's second
        return float(estimator.softmax_temperature_ * tuned)

    def state_shape(self, estimator: Any) -> tuple[int, int]:
        config, blocks = estimator.configs_[0], len(self._blocks(estimator))
        if self.has_cell_tokens(estimator):
            return blocks, config.emsize
        return blocks, config.embed_dim * config.feat_agg_num_cls_tokens

    def working_floats(self, estimator: Any, rows: int, features: int) -> int:
        config, width = estimator.configs_[0], self.state_shape(estimator)[1]
        if self.has_cell_tokens(estimator):
            return _LIVE_COPIES * rows * (features // config.features_per_group + 2) * width
        blocks = _LIVE_V3_COPIES * rows * width
        if estimator.devices_[0].type != "cpu":  # its chunks of cells are sized for a GPU
            return blocks
        chunk = min(rows, config.inference_chunk_cells // features)
        return max(blocks, _LIVE_V3_COPIES * chunk * (features * config.embed_dim + width))

    def base_weights(self, tuner: Any) -> Path:
        # Not the tuned estimator's own path, which is a tuned checkpoint if the run was resumed.
        first = tuner._create_estimator(tuner._estimator_kwargs)
        return resolve_model_path(first.model_path, first.estimator_type)[0][0]

    def tensors(self, path: Path) -> Mapping[str, Tensor]:
        state = Checkpoint(path).load()["state_dict"]
        return {name: tensor for name, tensor in state.items() if "criterion." not in name}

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
        device = str(next(network.parameters()).device)
        # It was trained with no temperature.
        return _plain(TabPFNClassifier, specs, softmax_temperature=1.0, device=device)

    def independent(self, context: Sample) -> tuple[Self, nn.Module]:
        twin, network = super().independent(context)
        twin.weights = replace(self.weights, sha256="fine-tuned")
        return twin, network

    def identity(self, estimator: Any, context: Sample) -> Identity:
        notes, temperature = self.weights.notes(self.name), self.temperature(estimator)
        packages = ("torch", "tabpfn")
        return Identity(self.weights.sha256, self.weights.licence, notes, temperature, packages)
