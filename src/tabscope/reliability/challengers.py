"""Two classical models on the reference's folds, to show whether the model earns its place."""

import warnings

import numpy as np

from tabscope.core.progress import track
from tabscope.core.results import Record
from tabscope.models.cutting import Cut
from tabscope.models.scaling import Scaling
from tabscope.reliability.reference import Reference

_MOST_ROWS, _MOST_LEVELS, _TREES = 4096, 20, 40


def challengers(reference: Reference) -> list[Record]:
    """The cross-validated errors of a linear model and of a random forest."""
    from sklearn import ensemble, linear_model

    context, seed = reference.context, reference.seed
    if context.classes:
        linear = linear_model.LogisticRegression(max_iter=200)
        forest = ensemble.RandomForestClassifier(_TREES, random_state=seed)
    else:
        linear = linear_model.Ridge()
        forest = ensemble.RandomForestRegressor(_TREES, max_features=1 / 3, random_state=seed)
    names = ("logistic regression" if context.classes else "ridge regression", "random forest")
    points: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for fold in track(reference.folds, "Fitting the challengers"):
        cut = Cut.of(context.take(fold.given), _MOST_ROWS, seed)
        given = fold.given[cut.rows]
        x = context.x[np.concatenate([given, fold.held])]
        numbers = np.nan_to_num(Scaling.fit(x[: len(given)]).apply(x))
        marks = [_marks(column, len(given)) for column in x[:, context.categorical].T]
        plain = numbers[:, ~context.categorical]
        plain = (plain / (plain[: len(given)].std(0) + 1e-9)).clip(-10, 10)
        designs = (np.hstack([plain, *marks]).astype(float), numbers)
        for name, model, design in zip(names, (linear, forest), designs, strict=True):
            with warnings.catch_warnings(action="ignore"):  # their advice is not about the audit
                model.fit(design[: len(given)], context.y[given])
            held = design[len(given) :]
            if context.classes:
                probabilities = np.zeros((len(held), context.classes))
                probabilities[:, model.classes_] = model.predict_proba(held)
                points[name].append(cut.corrected(probabilities).argmax(1))
            else:
                points[name].append(model.predict(held))
    records = []
    for name, parts in points.items():
        miss = np.abs(np.concatenate(parts) - reference.y)
        errors = 1.0 * (miss > 0) if context.classes else miss
        lead = reference.errors - errors
        better = bool(lead.mean() > 2 * reference.standard_error(lead))
        records.append({"name": name, "error": float(errors.mean()), "better": better})
    return records


def _marks(column: np.ndarray, given: int) -> np.ndarray:
    levels, counts = np.unique(column[:given], return_counts=True)
    return column[:, None] == levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
