"""The models that the studies train. Each is named by a hash of its tables and settings."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.results import Record
from tabscope.lab.pretrain import Corpus, Settings, prepare_corpus, read_settings
from tabscope.lab.pretrain.checkpoint import CHECKPOINT
from tabscope.lab.pretrain.corpus import CorpusTable
from tabscope.lab.pretrain.settings import CorpusSettings
from tabscope.lab.pretrain.trainer import train
from tabscope.lab.studies.runner import Job, file_hash
from tabscope.lab.studies.study import Setup
from tabscope.models.builtin.weights import DESCRIPTION

MODELS = "models"

# As near to the paper's set-up as the one network and sampler come.
PAPER: Record = {
    "size": 2,
    "steps": 800,
    "tokens_per_step": 2048,
    "learning_rate": 6e-3,
    "corpus": {
        "max_missing": 1,
        "max_correlation": 1,
        "min_features_left": 0,
        "deduplicate": False,
    },
    "network": {"encoder": "plain"},
    "sampler": {"synthetic_share": 0, "nuisance_share": 0, "max_context": 256},
}
# What ``tabscope pretrain`` does by default, made smaller.
OURS: Record = {
    "size": 3,
    "steps": 500,
    "tokens_per_step": 2048,
    "sampler": {"max_context": 384},
}
_QUICK: Record = {"size": 1, "steps": 4, "tokens_per_step": 200, "sampler": {"max_context": 48}}


def merged(*layers: Record) -> Record:
    """Nested settings, each over those before it."""
    found: Record = {}
    for layer in layers:
        for name, value in layer.items():
            found[name] = found.get(name, {}) | value if isinstance(value, dict) else value
    return found


class Trainings:
    """Makes the job that trains a model, unless this study or one in a folder beside it has."""

    def __init__(self, setup: Setup, base: Record) -> None:
        given = read_settings(setup.config).model_dump(mode="json", exclude_unset=True)
        if "minutes" in given:
            raise InputError(
                f"A study compares models at equal steps. Set steps in {setup.config}."
            )
        # Neither is part of a model's name. The runner chooses the device, by ``Setup.runs_on``.
        given.pop("device", None)
        self._workers = given.pop("workers", None)
        self._base = merged(base, _QUICK if setup.quick else {}, given)
        self._out, self._hash = setup.out.absolute(), lru_cache(None)(file_hash)

    def job(self, sources: list[str], seed: int, cut: Record, changes: Record) -> Job:
        """``cut`` may keep so many ``rows`` or ``columns``; ``changes`` are settings."""
        settings = Settings(**merged(self._base, changes, {"seed": seed}))
        job = Job(
            _train,
            {"settings": settings.model_dump(mode="json"), **cut},
            depends=tuple(map(self._hash, sources)),
        )
        trained = sorted(self._out.parent.glob(f"*/{MODELS}/{job.key}/{DESCRIPTION}"))
        folder = trained[0].parent if trained else self._out / MODELS / job.key
        resources = {"sources": sources, "folder": str(folder), "workers": self._workers}
        return replace(job, resources=resources)


@lru_cache(2)
def _corpus(sources: tuple[str, ...], hashes: tuple[str, ...], settings: CorpusSettings) -> Corpus:
    return prepare_corpus([Path(source) for source in sources], settings)


def _cut(table: CorpusTable, rows: int | None, columns: int | None) -> CorpusTable:
    """A random part. Every seed gets the same one, and a smaller part lies within a larger."""
    rng = np.random.default_rng(0)
    down, across = (
        np.sort(rng.permutation(size)[:kept])
        for size, kept in zip(table.values.shape, (rows, columns), strict=True)
    )
    return replace(table, values=table.values[down]).with_columns(across)


def _train(
    settings: Record,
    sources: list[str],
    folder: str,
    rows: int | None = None,
    columns: int | None = None,
    workers: int | None = None,
) -> list[Record]:
    out, chosen = Path(folder), Settings(**settings, workers=workers)
    if (out / DESCRIPTION).exists():  # perhaps in another study's folder, which is only read
        return []
    # A cluster may start a job twice, or still be running that of a study that was stopped.
    with locked(out, ".job.lock", wait=True):
        if not (out / DESCRIPTION).exists():
            corpus = _corpus(tuple(sources), tuple(map(file_hash, sources)), chosen.corpus)
            corpus = replace(corpus, tables=[_cut(table, rows, columns) for table in corpus.tables])
            resume = (out / CHECKPOINT).exists()
            train(corpus, chosen, out, resume, overwrite=not resume)
            (out / CHECKPOINT).unlink()
    return []
