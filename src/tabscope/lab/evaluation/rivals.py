"""Classical models with their libraries' defaults. Categories are codes, and gaps take the mean."""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.core.extras import require
from tabscope.core.sample import Sample
from tabscope.models import Prediction

RIVALS = ("forest", "lightgbm", "catboost", "linear", "knn")
SKLEARN_RIVALS = ("forest", "linear", "knn")  # always installed
ANCHOR = "forest"


def installed() -> list[str]:
    """The rivals that can be run here."""
    return [name for name in RIVALS if name in SKLEARN_RIVALS or find_spec(name)]


def _estimator(name: str, classify: bool, rows: int, seed: int) -> Any:
    kind = "Classifier" if classify else "Regressor"
    if name == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(random_state=seed)
    if name == "lightgbm":
        return getattr(require(name, "rivals"), f"LGBM{kind}")(
            random_state=seed, verbose=-1, n_jobs=1
        )
    if name == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return getattr(require(name, "rivals"), f"CatBoost{kind}")(random_seed=seed, **quiet)
    linear = linear_model.LogisticRegression(max_iter=1000) if classify else linear_model.Ridge()
    nearest = getattr(neighbors, f"KNeighbors{kind}")(min(15, rows))
    return make_pipeline(StandardScaler(), linear if name == "linear" else nearest)


def rival_prediction(name: str, context: Sample, x: np.ndarray, seed: int) -> Prediction:
    """Fit a rival on the context and predict rows. Its regressions are points, with no spread."""
    imputer = SimpleImputer(keep_empty_features=True).fit(context.x)
    estimator = _estimator(name, bool(context.classes), len(context.y), seed)
    with warnings.catch_warnings(action="ignore"):  # a rival's advice is not the user's concern
        estimator.fit(imputer.transform(context.x), context.y)
        if context.classes:
            known = np.eye(context.classes)[np.unique(context.y)]  # a fold may lack a class
            return Prediction(estimator.predict_proba(imputer.transform(x)) @ known)
        mean = estimator.predict(imputer.transform(x))
    return Prediction.of_values(mean)
