"""The scikit-learn estimators."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.adapting import adapt, row_keys, with_new_categories
from tabscope.models.conditioning import condition
from tabscope.models.devices import on_device
from tabscope.models.protocol import Predictor
from tabscope.models.registry import load_model
from tabscope.tables import Preparation, ReadOptions, Table, load
from tabscope.tables.prepared import as_context


class _InContext(BaseEstimator):  # type: ignore[misc]
    def __init__(self, model: Any = "builtin", seed: int = 0, device: str = "auto") -> None:
        self.model = model
        self.seed = seed
        self.device = device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def in_context_model(self) -> Any:
        """The model that reads the rows, which an audit or a trace can give a context of its own."""
        return self.model

    def _table(self, x: Any, fitting: bool) -> Table:
        """Frames are matched by column name and arrays by position."""
        if not hasattr(x, "columns"):
            x = check_array(x, dtype=None, ensure_all_finite=False, ensure_min_samples=1 + fitting)
        if fitting:
            table = load(x, "X")
            self._from_frame = hasattr(x, "columns")
            # scikit-learn records names only if they are all text, and refuses a mixture.
            worded = self._from_frame and all(isinstance(name, str) for name in x.columns)
            validate_data(self, x if worded else np.empty((0, x.shape[1])), skip_check_array=True)
            self._named = table.named
            return table
        names = [column.name for column in self.preparation_.columns]
        table = load(x, "X", ReadOptions(wanted=tuple(names)))
        by_name = (self._named and table.named) or all(map(table.find, names))
        if by_name and self._from_frame and hasattr(x, "columns"):
            return table
        validate_data(self, x, reset=False, skip_check_array=True)
        return table.renamed(names, "was matched by position")

    def _labels(self, y: Any, table: Table, dtype: type | None) -> np.ndarray:
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if (gaps := pd.isna(y := column_or_1d(y, warn=True))).any():
            raise InputError(
                f"Input y contains NaN or None, first in row {gaps.argmax()}. Leave out the rows "
                "that have no label."
            )
        labels = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(table.frame, labels)
        return np.asarray(labels)

    def _condition(self, table: Table, y: np.ndarray, classes: int) -> Self:
        self.preparation_: Preparation = Preparation.fit(table, y=y, classify=bool(classes))
        for doubt in self.preparation_.doubts:
            warnings.warn(doubt, stacklevel=3)
        context = as_context(self.preparation_, self.preparation_.encode(table).x, y, classes)
        with on_device(self.device):
            self._network = load_model(self.model)
        self._old, self._new = context, context.take(np.arange(0))
        return self._read()

    def _read(self) -> Self:
        self.predictor_: Predictor
        if len(self._new.y):
            self.predictor_ = adapt(self._network, self._old, self._new.x, self._new.y, self.seed)
        else:
            self.predictor_ = condition(self._network, self._old, self.seed)
        return self

    def _new_rows(self, x: Any, y: Any, dtype: type | None) -> tuple[Table, np.ndarray]:
        check_is_fitted(self)
        table = self._table(x, fitting=False)
        return table, self._labels(y, table, dtype)

    def _adapt(self, table: Table, y: np.ndarray, old: Sample, new: Sample) -> Self:
        preparation, old = with_new_categories(self.preparation_, old, table)
        new = with_new_categories(self.preparation_, new, table)[1]
        new = new.extended(preparation.encode(table).x, y)
        self.preparation_, self._old, self._new = preparation, old, new
        return self._read()

    def keys_of(self, X: Any) -> np.ndarray:
        """A hash of each row of ``X``, as it would be read."""
        return row_keys(self.preparation_.encode(self._table(X, fitting=False)).x)

    def keys_held(self) -> tuple[np.ndarray, np.ndarray]:
        """A hash of each row that ``fit`` was given, and of each that ``adapt`` was."""
        return row_keys(self._old.x), row_keys(self._new.x)

    def keeping(self, old: np.ndarray, new: np.ndarray) -> Self:
        """A copy that holds only the rows marked in ``old`` and ``new``, as ``keys_held`` orders them."""
        twin = copy.copy(self)
        twin._old = self._old.take(np.flatnonzero(old))
        twin._new = self._new.take(np.flatnonzero(new))
        return twin._read()

    def _prediction(self, x: Any) -> Prediction:
        check_is_fitted(self)
        encoded = self.preparation_.encode(self._table(x, fitting=False))
        return self.predictor_.predict(self._old.query(encoded.x))


class Classifier(ClassifierMixin, _InContext):  # type: ignore[misc]
    """In-context classification: ``fit`` reads the rows and trains nothing.

    Columns are prepared as in an audit, and ``preparation_.records()`` says what was done to each.

    Args:
        model: A name from docs/models.md, or an estimator of TabPFN, TabICL or TabDPT.
        seed: Fixes which rows are read, if not all fit.
        device: ``"cpu"``, ``"cuda"``, or ``"auto"`` for a GPU if there is one.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_wine
        >>> x, y = load_wine(return_X_y=True)
        >>> model = tabscope.Classifier().fit(x[y < 2], y[y < 2])
        >>> model.adapt(x[-10:], y[-10:]).classes_.tolist()
        [0, 1, 2]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Take the rows ``X``, a frame or an array, and their labels ``y`` as the context."""
        table = self._table(X, fitting=True)
        labels = self._labels(y, table, None)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class. At least two classes are needed.")
        return self._condition(table, numbers, len(self.classes_))

    def adapt(self, X: Any, y: Any) -> Self:
        """Add rows ``X`` of a new kind and their labels ``y``, which may hold a new class.

        New categories are learned too. Later predictions are of rows like these. Each call adds
        to the last, until ``fit``.
        """
        table, labels = self._new_rows(X, y, None)
        try:
            classes = unique_labels(self.classes_, labels)
        except ValueError as error:
            raise InputError(
                f"The new labels are not of the same type as the classes: {error}"
            ) from error
        moved = np.searchsorted(classes, self.classes_)
        old = replace(self._old, y=moved[self._old.y], classes=len(classes))
        new = replace(self._new, y=moved[self._new.y], classes=len(classes))
        self._adapt(table, np.searchsorted(classes, labels), old, new)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities (rows, classes) of the rows ``X``, in the order of ``classes_``."""
        return self._prediction(X).distribution

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row of ``X``."""
        numbers = self._prediction(X).point
        return np.asarray(self.classes_[numbers])


class Regressor(RegressorMixin, _InContext):  # type: ignore[misc]
    """In-context regression, with a whole distribution per row.

    Args:
        model, device: As for ``Classifier``.
        seed: Fixes which rows are read, if not all fit.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_diabetes
        >>> x, y = load_diabetes(return_X_y=True)
        >>> tabscope.Regressor().fit(x[3:], y[3:]).predict_quantiles(x[:3], [0.1, 0.9]).shape
        (3, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Take the rows ``X``, a frame or an array, and their labels ``y`` as the context."""
        table = self._table(X, fitting=True)
        return self._condition(table, self._labels(y, table, float), 0)

    def adapt(self, X: Any, y: Any) -> Self:
        """Add rows ``X`` of a new kind and their values ``y``, as ``Classifier.adapt`` does."""
        table, values = self._new_rows(X, y, float)
        return self._adapt(table, values, self._old, self._new)

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the distribution of each row of ``X``."""
        return self._prediction(X).point

    def predict_quantiles(
        self, X: Any, quantiles: Sequence[float] = (0.05, 0.5, 0.95)
    ) -> np.ndarray:
        """These ``quantiles`` of each row of ``X``. The most extreme known are 0.005 and 0.995."""
        if not all(0 < level < 1 for level in quantiles):
            raise InputError(f"Quantiles must lie between 0 and 1, and these are {quantiles}.")
        prediction = self._prediction(X)
        if not prediction.probabilistic:
            raise InputError("This model gives values with no spread, so it has no quantiles.")
        return prediction.quantiles(quantiles)
