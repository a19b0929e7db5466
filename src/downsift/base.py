"""Custom samplers: a base class, and a sampler that wraps a function."""

from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from downsift._base import checks
from downsift._base.custom_sampler import BaseSampler
from downsift._base.parameter_types import LabelsLike, TableLike
from downsift._base.tags import SamplerTags, make_sklearn_tags
from downsift._data.containers import restore_container
from downsift._data.rows import align_indexes

__all__ = ["BaseSampler", "FunctionSampler"]


class FunctionSampler(OneToOneFeatureMixin, BaseEstimator):
    """Resample with a user-defined function.

    Parameters
    ----------
    func : callable or None, default=None
        Called as `func(X, y, **kw_args)`, and returns the resampled `X` and `y`. None is the
        identity function.
    accept_sparse : bool, default=True
        Whether `func` accepts a sparse `X`.
    kw_args : dict or None, default=None
        Keyword arguments for `func`.
    validate : bool, default=True
        Whether to pass `func` numeric arrays and class labels, and convert its output to the
        container types of the input. If False, neither the input nor the output is converted,
        and `y` may be continuous.

    Attributes
    ----------
    sampling_strategy_ : str
        Always "auto".
    n_features_in_ : int
        The number of features seen during fit. Defined only if `validate=True`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during fit. Defined only if `validate=True` and `X` has string
        column names.

    See Also
    --------
    downsift.pipeline.Pipeline : Chain samplers with transformers and a classifier.

    Examples
    --------
    >>> FunctionSampler(func=lambda X, y: (X[1:], y[1:])).fit_resample([[0], [1], [2]], [0, 0, 1])
    ([[1], [2]], [0, 1])
    """

    _sampling_type = "bypass"  # read by imbalanced-learn's ensembles

    def __init__(
        self,
        *,
        func: Callable[..., Any] | None = None,
        accept_sparse: bool = True,
        kw_args: dict[str, Any] | None = None,
        validate: bool = True,
    ) -> None:
        self.func = func
        self.accept_sparse = accept_sparse
        self.kw_args = kw_args
        self.validate = validate

    def _validate_input(self, X: Any, y: Any) -> tuple[Any, Any]:
        checks.check_has_attribute("func", self.func, "__call__", "a function")
        checks.check_has_attribute("kw_args", self.kw_args, "keys", "a dict")
        sparse_formats = checks.check_bool("accept_sparse", self.accept_sparse) and ["csr", "csc"]
        self.sampling_strategy_ = "auto"
        if not checks.check_bool("validate", self.validate):
            return X, y
        check_classification_targets(y)
        return validate_data(
            self, X, y, accept_sparse=sparse_formats, ensure_all_finite="allow-nan"
        )

    def fit(self, X: TableLike, y: LabelsLike) -> Self:
        """Validate the input and the parameters.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input data.
        y : array-like of shape (n_samples,)
            The target values.

        Returns
        -------
        self : FunctionSampler
            The fitted sampler.
        """
        self._validate_input(X, y)
        return self

    def fit_resample(self, X: TableLike, y: LabelsLike) -> tuple[Any, ...]:
        """Resample `X` and `y` with `func`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The input data.
        y : array-like of shape (n_samples,)
            The target values.

        Returns
        -------
        X_resampled : {array-like, sparse matrix, dataframe} of shape (n_samples_new, n_features)
            The resampled data.
        y_resampled : array-like of shape (n_samples_new,)
            The resampled target values.
        *extra_outputs : tuple
            Any further values that `func` returns.
        """
        validated = self._validate_input(X, y)
        if self.func is None:
            return align_indexes(X, y) if self.validate else (X, y)
        X_resampled, y_resampled, *extra_outputs = self.func(*validated, **self.kw_args or {})
        if self.validate:
            return *align_indexes(
                restore_container(X, X_resampled), restore_container(y, y_resampled)
            ), *extra_outputs
        return X_resampled, y_resampled, *extra_outputs

    def __sklearn_tags__(self) -> Any:
        return make_sklearn_tags(SamplerTags("bypass", sample_indices=False))
