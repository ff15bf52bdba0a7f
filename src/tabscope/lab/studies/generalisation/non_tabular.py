"""Digits, words and small pictures, laid out as rows (Nakerst et al.)."""

import unicodedata
from functools import cache
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
from sklearn import datasets

from tabscope.core.extras import require
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.lab.evaluation.datasets import stratified_order
from tabscope.lab.evaluation.rivals import SKLEARN_RIVALS
from tabscope.lab.evaluation.scores import score_split
from tabscope.lab.studies.generalisation import plots
from tabscope.lab.studies.runner import Job
from tabscope.lab.studies.sections import Section, mean_cell
from tabscope.lab.studies.study import Setup
from tabscope.models.registry import shared_model

_CONTEXTS, _QUERY = (20, 50, 125, 400, 1200), 500
_WORDS, _LETTERS, _PATCH = 3000, 5, 8

Rows = tuple[np.ndarray, np.ndarray]


def _digits() -> Rows:
    """scikit-learn's 8 by 8 handwritten digits, a pixel to a column."""
    return datasets.load_digits(return_X_y=True)


def _words() -> Rows:
    """French or German? A common word's first five and last five letters, without accents."""
    lists = []
    for language in ("fr", "de"):
        counts = require("spellchecker", "words").SpellChecker(language).word_frequency.dictionary
        common = sorted(counts, key=lambda word: (-counts[word], word))[:_WORDS]
        lists.append(
            {unicodedata.normalize("NFKD", w.casefold()).encode("ascii", "ignore") for w in common}
        )
    words = sorted(lists[0] ^ lists[1])
    x = [list(w[:_LETTERS].ljust(_LETTERS) + w[-_LETTERS:].rjust(_LETTERS)) for w in words]
    return np.array(x, float), np.array([word in lists[1] for word in words], int)


def _pictures() -> Rows:
    """Which half of which of scikit-learn's two photographs? A grey patch of 8 by 8 pixels."""
    patches = []
    for image in datasets.load_sample_images().images:
        for half in np.array_split(image.mean(-1), 2):
            tiles = np.lib.stride_tricks.sliding_window_view(half, (_PATCH, _PATCH))
            patches.append(tiles[::_PATCH, ::_PATCH].reshape(-1, _PATCH**2))
    return np.vstack(patches), np.repeat(np.arange(len(patches)), list(map(len, patches)))


_PROBLEMS = {"digits": _digits, "words": _words, "pictures": _pictures}


@cache
def _rows(problem: str) -> Rows:
    return _PROBLEMS[problem]()


def run(
    problem: str, size: int, queries: int, seed: int, rival: str = "", model: str = ""
) -> list[Record]:
    """One contender at one context size. A seed's query is the same at every size."""
    x, y = _rows(problem)
    order = stratified_order(y, True, np.random.default_rng(seed))
    query, given = order[:queries], order[queries : queries + size]
    letters = np.full(x.shape[1], problem == "words")
    context = Sample(x[given], y[given], int(y.max()) + 1, letters, np.arange(x.shape[1]))
    found = score_split((context, x[query], y[query]), rival or shared_model(model), seed)
    return [{name: found[name] for name in ("accuracy", "auc")}]


def grid(setup: Setup) -> list[Job]:
    """The given models and the rivals, at each context size."""
    problems = [name for name in _PROBLEMS if name != "words" or find_spec("spellchecker")]
    sizes, queries = (_CONTEXTS[:2], 40) if setup.quick else (_CONTEXTS, _QUERY)
    jobs, models = [], setup.hashed_models()
    for problem, size, seed in product(problems, sizes, setup.seed_range(5)):
        labels = {"problem": problem, "size": size, "seed": seed}
        settings = labels | {"queries": queries}
        for spec, name, weights in models:
            jobs.append(Job(run, settings, {"model": spec}, (weights,), labels | {"model": name}))
        for rival in SKLEARN_RIVALS:
            jobs.append(Job(run, settings | {"rival": rival}, labels=labels | {"model": rival}))
    return jobs


def page(results: pd.DataFrame) -> list[Section]:
    """Accuracy against the context's size."""
    sections = []
    for problem, rows in results.groupby("problem", sort=False):
        about = _PROBLEMS[str(problem)].__doc__
        text = f"{about} Accuracy by context size; intervals are over the draws."
        table = rows.pivot_table("accuracy", "size", "model", mean_cell, sort=False)
        means = rows.pivot_table("accuracy", "size", "model", sort=False)
        figure = plots.curves(means, "context rows", "accuracy")
        longest = means.index.max()
        reached = ", ".join(f"{model} {value:.2f}" for model, value in means.loc[longest].items())
        finding = f"Accuracy on {problem}, from {longest:,} context rows: {reached}."
        sections.append(Section(str(problem).capitalize(), text, table, [figure], finding))
    if "words" not in set(results["problem"]):
        sections.append(Section("Words", "Left out. Install tabscope[words], and run this again."))
    return sections
