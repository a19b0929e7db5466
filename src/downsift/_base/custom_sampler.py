"""The public base class for samplers that are written outside downsift."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from downsift._base import strategy
from downsift._base.checks import check_columns
from downsift._base.parameter_types import LabelsLike, SamplingStrategy, TableLike
from downsift._base.sampler import Sampler
from downsift._base.tags import SamplerTags, make_sklearn_tags
from downsift._data.containers import restore_container, to_single_matrix
from downsift._data.dataset import Dataset
from downsift._data.labels import read_labels
from downsift._data.rows import align_indexes, take_rows
from downsift._errors import InputError
from downsift._parallel import Workers

_PLANNERS = {
    "under-sampling": strategy.plan_under_sampling,
    "clean-sampling": strategy.plan_cleaning,
    "over-sampling": strategy.plan_over_sampling,
}


def _has_same_values(left: Any, right: Any) -> bool:
    if left.shape != right.shape or sparse.issparse(left) != sparse.issparse(right):
        return False
    if sparse.issparse(left):
        return not (left != right).nnz
    if left.dtype == object:  # lists compare by identity first, so that a missing value is equal
        return left.tolist() == np.asarray(right).tolist()
    return np.array_equal(left, right, equal_nan=left.dtype.kind == "f")


class BaseSampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """Base class for a custom sampler, which implements `_fit_resample(X, y)`.

    That method receives `X` as an array or a sparse matrix and `y` as a 1-D array, and returns
    the resampled pair. `X` holds objects if the table has text or dates. If the method sets
    `sample_indices_` to the input index of each output row, sample weights are resampled too.

    Parameters
    ----------
    sampling_strategy : str, float, int, dict, list or callable, default="auto"
        The classes to resample and their sizes, as for downsift's samplers of the same kind.

    Attributes
    ----------
    sampling_strategy_ : dict
        Set before `_fit_resample` runs. Its meaning depends on the subclass. For a direct
        subclass without a `_sampling_type`, it is `sampling_strategy` unchanged.
    source_rows_ : ndarray of shape (n_samples_new,) or None
        `sample_indices_`, if `_fit_resample` set it to the input index of every output row.
    n_features_in_ : int
        Number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names of `X`. Defined only if all column names are strings.

    See Also
    --------
    FunctionSampler : Resample with a function instead of a class.

    Examples
    --------
    >>> class SkipFirstRow(BaseSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X[1:], y[1:]
    >>> SkipFirstRow().fit_resample([[0], [1], [2]], [0, 0, 1])
    ([[1], [2]], [0, 1])
    """

    _sampling_type: ClassVar[Any] = "bypass"
    # imbalanced-learn's subclasses extend these two.
    _sampling_strategy_docstring = "sampling_strategy : str, float, dict, list or callable"
    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    sampling_strategy: SamplingStrategy = "auto"  # for a subclass whose __init__ does not set it

    def __init__(self, sampling_strategy: SamplingStrategy = "auto") -> None:
        self.sampling_strategy = sampling_strategy

    @abstractmethod
    def _fit_resample(self, X: Any, y: np.ndarray, **params: Any) -> tuple[Any, ...]: ...

    def _check_X_y(self, X: Any, y: Any) -> tuple[Any, Any, bool]:
        """Return the arguments of `_fit_resample`, and whether `y` was one-hot encoded."""
        labels = Dataset(X, y, Workers()).labels
        check_columns(self, X, reset=True)
        shape: Any = getattr(y, "shape", ())
        return to_single_matrix(X), labels.classes[labels.codes], len(shape) == 2 and shape[1] > 1

    def _prepare_input(self, X: Any, y: Any) -> tuple[Any, Any, bool]:
        self._validate_params()
        self.__dict__.pop("sample_indices_", None)
        X, y, is_one_hot = self._check_X_y(X, y)
        self.sampling_strategy_: Any = self.sampling_strategy
        if planner := _PLANNERS.get(self._sampling_type):
            labels = read_labels(y)
            plan = planner(self.sampling_strategy, labels)
            strategy.warn_about_rare_classes(self.sampling_strategy, labels, plan)
            self.sampling_strategy_ = OrderedDict(
                (labels.get_name(code), count) for code, count in plan.items()
            )
        return X, y, is_one_hot

    def fit(self, X: TableLike, y: LabelsLike) -> Self:
        """Validate the input, and set `sampling_strategy_`, without resampling.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Input rows.
        y : array-like of shape (n_samples,)
            Class label of each row.

        Returns
        -------
        self : object
            The sampler.
        """
        self._prepare_input(X, y)
        return self

    def fit_resample(self, X: TableLike, y: LabelsLike, **params: Any) -> tuple[Any, ...]:
        """Resample `X` and `y` with `_fit_resample`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Input rows.
        y : array-like of shape (n_samples,)
            Class label of each row.
        **params : dict
            Keyword arguments for `_fit_resample`.

        Returns
        -------
        X_resampled : {array-like, sparse matrix, dataframe} of shape (n_samples_new, n_features)
            Resampled rows, in the same container type as `X`.
        y_resampled : array-like of shape (n_samples_new,)
            Their labels.
        """
        X_input, y_input, is_one_hot = self._prepare_input(X, y)
        X_new, y_new, *extra_outputs = self._fit_resample(X_input, y_input, **params)
        if (n_rows := np.shape(X_new)[0]) != len(y_new):
            raise InputError(
                f"{type(self).__name__}._fit_resample must return one label per row; "
                f"got {n_rows} rows and {len(y_new)} labels."
            )
        self.source_rows_ = rows = self._find_source_rows(y_input, y_new)
        is_matrix = isinstance(X_new, np.ndarray) or sparse.issparse(X_new)
        if rows is not None and is_matrix and _has_same_values(take_rows(X_input, rows), X_new):
            return *align_indexes(take_rows(X, rows), take_rows(y, rows)), *extra_outputs
        if is_one_hot:
            y_new = np.eye(np.shape(y)[1], dtype=int)[np.asarray(y_new)]
        outputs = align_indexes(restore_container(X, X_new), restore_container(y, y_new))
        return *outputs, *extra_outputs

    def _find_source_rows(self, y: Any, y_new: Any) -> np.ndarray | None:
        """Return `sample_indices_` if it gives the input row of every output row."""
        rows = np.asarray(getattr(self, "sample_indices_", ()))
        is_valid = rows.dtype.kind in "iu" and rows.shape == (len(y_new),) and (rows < len(y)).all()
        return rows if is_valid and np.array_equal(np.asarray(y)[rows], y_new) else None

    def __sklearn_tags__(self) -> Any:
        return make_sklearn_tags(SamplerTags(self._sampling_type, sample_indices=False))


BaseSampler.register(Sampler)  # so that isinstance accepts downsift's own samplers
