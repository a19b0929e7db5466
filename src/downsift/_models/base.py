"""Base class of the classifiers: fitting, probability calibration and prediction."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    clone,
)
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from downsift._base import checks
from downsift._base.model_input import is_frozen
from downsift._base.parameter_types import CrossValidation, LabelsLike, TableLike
from downsift._base.sampler import declare_parameters
from downsift._base.tags import get_sampler_tags
from downsift._data.dataset import Dataset, is_dask
from downsift._data.preprocessor import DistanceConfig
from downsift._data.rows import take_rows
from downsift._errors import InputError, InputTypeError, InvalidParameterError
from downsift._models.calibration import Calibration, CalibrationInput, fit_calibration
from downsift._models.chain import is_sampler, transform_validation_sets
from downsift._models.fit_params import FitParams, accepts_groups, get_fit_requests
from downsift._models.fitted_pipeline import (
    FittedPipeline,
    average_arrays,
    is_tree,
    predict_mean_probabilities,
    validate_tree_input,
)
from downsift._models.member_attributes import MemberAttributesMixin
from downsift._models.raw_tables import can_encode_for, needs_encoding
from downsift._models.table_encoder import TableEncoder, get_encoder_params
from downsift._models.threads import run_tasks
from downsift._models.training import ProgressCounter, TrainingContext
from downsift._parallel import Workers, resolve_thread_count
from downsift._splitting.folds import (
    Fold,
    draw_weighted_sample,
    make_calibration_folds,
    select_sufficient_folds,
)

MIN_HELD_OUT_CLASS_SIZE = 3  # below this, a training fold could have one row of the class
# What a calibration fold's model takes from the model on all rows.
_FOLD_ATTRIBUTES = (
    "classes_",
    "n_classes_",
    "n_features_in_",
    "_is_input_validated",
    "_n_model_features",
    "_encodes_in_members",
)
ScoredSample = tuple[np.ndarray, np.ndarray, CalibrationInput]  # row indices, weights, scores


@declare_parameters
class ResamplingClassifier(
    MemberAttributesMixin, ClassifierMixin, MetaEstimatorMixin, BaseEstimator, ABC
):
    """Base class of the classifiers that resample during `fit`.

    A member is one fitted estimator with its samplers, and predictions combine all members.
    Subclasses implement `_get_base_estimator` and `_fit_members`.

    Parameters
    ----------
    calibrate : bool or {"held-out", "analytic"}, default=True
        How to calibrate `predict_proba` to the class distribution before resampling. True and
        "held-out" fit the calibration on out-of-fold predictions. "analytic" applies Bayes' rule
        only; it requires random or case-control sampling, and overestimates the probabilities of
        an overfitted model. False returns the uncalibrated probabilities.
    cv : int or cross-validation splitter, default=5
        Calibration folds. Only as many are fitted as are needed to hold out 500 minority rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds, and each sampler and estimator whose `random_state` is None.
    n_jobs : int or None, default=None
        Number of models fitted in parallel. None uses all cores available to the process.
    verbose : bool or int, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    estimators_ : list of estimators
        The fitted estimator of each member.
    calibration_ : {"held-out", "analytic", "rates"} or None
        The calibration method used. "rates" means that no rows could be held out, so only the
        class intercepts were fitted, on the training rows.
    encoder_ : transformer or None
        Converts `X` to the numeric matrix on which an ensemble's members were fitted, if `X` has
        text, dates or missing values that the estimator cannot take. It has `transform` and
        `get_feature_names_out`. In `ResampledClassifier`, it is the first member's.
    n_resampled_ : int
        Number of rows on which the first member was fitted.
    feature_importances_, coef_, intercept_ : ndarray
        Mean over the members, if they have the attribute. These describe the uncalibrated model.
        The importances are by column of `X`, and the coefficients by column of `encoder_`.
    """

    calibrate: bool | str = True
    cv: CrossValidation = 5
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    n_jobs: int | None = None
    verbose: bool | int = False

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": False}

    @abstractmethod
    def _get_base_estimator(self) -> Any:
        """Return the estimator that is cloned for each member."""

    @abstractmethod
    def _fit_members(self, training: TrainingContext) -> None:
        """Fit the members, call `_set_members`, and set the subclass's fitted attributes."""

    def _set_members(self, members: list[FittedPipeline]) -> None:
        self._fitted_members = members
        self.estimators_ = [member.estimator for member in members]

    @property
    def _members(self) -> list[FittedPipeline]:
        """The members that match `estimators_`, which the caller may have sliced or extended."""
        fitted = self._fitted_members
        by_id = {id(member.estimator): member for member in fitted}
        return [by_id.get(id(item)) or fitted[0].with_estimator(item) for item in self.estimators_]

    def _is_warm_start(self) -> bool:
        return getattr(self, "warm_start", False) and hasattr(self, "estimators_")

    def _get_samplers(self) -> list[Any] | None:
        """Return each member's samplers, or None if the subclass selects the rows itself."""
        return None

    def _is_weighted(self) -> bool:
        """Return whether sample weights correct for the samplers."""
        return False

    def _requires_numeric_input(self) -> bool:
        return is_tree(self._get_base_estimator())

    def _check_parameters(self) -> None:
        """Raise an error if a parameter is invalid."""
        checks.check_choice("calibrate", self.calibrate, (True, False, "analytic", "held-out"))
        checks.check_integer("n_estimators", self.n_estimators)
        if not hasattr(self._get_base_estimator(), "predict"):
            raise InvalidParameterError(
                "estimator", f"must be a classifier; got {self._get_base_estimator()!r}."
            )

    def fit(
        self,
        X: TableLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
        groups: LabelsLike | None = None,
        **params: Any,
    ) -> Self:
        """Resample the training data, fit the members and calibrate their probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, which are resampled with the rows.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Each group stays within one calibration fold. The labels are also passed
            to an estimator that splits by group.
        **params : dict
            Parameters for the estimator's `fit`. Those with one value per row are resampled with
            the rows. Validation sets are not resampled.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self._check_parameters()
        data = self._read_training_data(X, y)
        if sample_weight is not None:
            params["sample_weight"] = _check_sample_weight(sample_weight, data)
        rng = checks.make_rng(self.random_state)
        # With random_state=None the fold seed is 0, so that seeded steps stay reproducible.
        fold_rng = np.random.default_rng(checks.draw_seed(rng) * (self.random_state is not None))
        method = self._select_calibration_method()
        folds = []
        if method == "held-out" and data.counts[data.minority] >= MIN_HELD_OUT_CLASS_SIZE:
            folds = select_sufficient_folds(
                make_calibration_folds(self.cv, X, data.labels, groups, fold_rng), data.labels
            )

        self.classes_ = data.labels.classes
        self.n_classes_ = len(self.classes_)
        self._is_input_validated = self._requires_numeric_input()
        title = type(self).__name__ if self.verbose else None
        with Workers(checks.check_n_jobs(self.n_jobs), title) as workers:
            progress_counter = ProgressCounter(
                workers.progress, self.n_estimators * (1 + len(folds))
            )
            training = self._make_training_context(data, groups, params, rng, progress_counter)
            scored = self._fit_with_folds(training, folds, fold_rng, workers.threads)
        self.n_resampled_ = int(self._members[0].counts.sum())
        self.calibration_ = "rates" if method == "held-out" and not folds else method
        self._calibration = self._fit_calibration(training, scored, fold_rng)
        return self

    def _make_training_context(
        self,
        data: Dataset,
        groups: Any,
        params: dict[str, Any],
        rng: np.random.Generator,
        progress_counter: ProgressCounter,
    ) -> TrainingContext:
        if groups is not None and accepts_groups(self._get_base_estimator()):
            params = params | {"groups": groups}
        # `row_ids` is resampled with the rows, so it identifies each resampled row's input row.
        row_ids = np.arange(len(data.codes))
        params = params | get_encoder_params(self._get_base_estimator(), row_ids=row_ids)
        fit_params = FitParams.partition(params, len(data.codes))
        X = self._fit_encoder(data, fit_params.get_sample_weight(self._get_base_estimator()))
        if self._shared_encoder:
            fit_params = transform_validation_sets(fit_params, self._shared_encoder.transform)
        X = validate_tree_input(X) if self._is_input_validated else X
        self._n_model_features = X.shape[1] if self._shared_encoder else data.source.n_columns
        return TrainingContext(
            data,
            X,
            self._is_input_validated,
            None,
            fit_params,
            fit_params.copy_stateful(),
            rng,
            progress_counter,
        )

    def _read_training_data(self, X: Any, y: Any) -> Dataset:
        if is_dask(X):
            raise InputTypeError(
                "X must be an in-memory table; got a Dask collection. Resample it with the "
                "sampler, and fit the classifier on the result."
            )
        if getattr(y, "shape", ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        data = Dataset(X, y, Workers())
        checks.check_columns(self, X, reset=not self._is_warm_start())
        return data

    def _make_shared_encoder(self, X: Any) -> TableEncoder | None:
        """Return an encoder that runs once for all members, if the estimator cannot take `X`."""
        estimator = self._get_base_estimator()
        if not needs_encoding([estimator], X):
            return None
        # Target encoding suits the default trees. A sampler that measures distances needs one-hot
        # columns, and so does a warm start, for which no out-of-fold encoding exists.
        for_trees = (
            self.get_params(deep=False).get("estimator") is None
            and all(get_sampler_tags(step).reads == "none" for step in self._get_samplers() or ())
            and not getattr(self, "warm_start", False)
        )
        return TableEncoder(DistanceConfig(), for_trees=for_trees)

    def _fit_encoder(self, data: Dataset, sample_weight: np.ndarray | None) -> Any:
        """Set `_shared_encoder`, and return the members' input."""
        X = data.table.native
        if self._is_warm_start():
            return self._shared_encoder.transform(X) if self._shared_encoder else X
        self._shared_encoder = self._make_shared_encoder(X)
        if self._shared_encoder is None:
            return X
        encoded = self._shared_encoder.fit_transform(X, data.labels, sample_weight)
        is_reordered = self._shared_encoder.get_input_columns() != [*range(data.source.n_columns)]
        if is_reordered and getattr(self._get_base_estimator(), "monotonic_cst", None) is not None:
            raise InputError(
                "monotonic_cst refers to columns by position, which encoding X would change. "
                "Pass a numeric X."
            )
        return encoded

    @property
    def encoder_(self) -> TableEncoder | None:
        """The transformer that encodes a raw table, or None if the estimator takes `X` as it is."""
        return self._shared_encoder or self._members[0].encoder

    def _convert_input(self, X: Any) -> Any:
        X = self._shared_encoder.transform(X) if self._shared_encoder else X
        return validate_tree_input(X) if self._is_input_validated else X

    def _select_calibration_method(self) -> str | None:
        if not self.calibrate:
            return None
        steps = self._get_samplers()
        samplers = steps and list(filter(is_sampler, steps))
        supports_analytic = (
            samplers is not None
            and all(get_sampler_tags(sampler).inclusion != "unknown" for sampler in samplers)
            and hasattr(self._get_base_estimator(), "predict_proba")
            and not (samplers and is_frozen(self._get_base_estimator()))  # never sees the sample
        )
        if self.calibrate == "analytic" and not supports_analytic:
            raise InputError(
                "calibrate='analytic' requires an estimator with predict_proba, and samplers whose "
                "probability of keeping a row is known: RandomUnderSampler or CaseControlSampler; "
                f"got {self!r}."
            )
        has_samplers = (samplers and not self._is_weighted()) or any(
            map(is_sampler, self._get_base_estimator().get_params().values())
        )
        is_unbiased = supports_analytic and not has_samplers and self.calibrate != "held-out"
        return "analytic" if self.calibrate == "analytic" or is_unbiased else "held-out"

    def _fit_with_folds(
        self, training: TrainingContext, folds: list[Fold], rng: np.random.Generator, n_threads: int
    ) -> list[ScoredSample]:
        """Fit this model on all rows and a clone per fold, in parallel; return fold scores."""
        tasks: list[Callable[[], Any]] = [functools.partial(self._fit_members, training)]
        for fold, fold_rng in zip(folds, rng.spawn(len(folds)), strict=True):
            tasks.append(
                functools.partial(self._clone_for_fold()._score_fold, training, fold, fold_rng)
            )
        return run_tasks(
            tasks, n_threads, training.get_concurrency_limit(self._get_base_estimator(), n_threads)
        )[1:]

    def _clone_for_fold(self) -> Self:
        model = clone(self)
        for name in _FOLD_ATTRIBUTES:
            setattr(model, name, getattr(self, name, None))
        return model

    def _score_fold(
        self, training: TrainingContext, fold: Fold, rng: np.random.Generator
    ) -> ScoredSample:
        train, test = fold
        try:
            self._fit_members(training.for_fold(train, rng))
            return self._score_sample(training, test, rng)
        except Exception as error:
            error.add_note(
                "The error occurred in a calibration fold. Set calibrate=False to skip these "
                "folds. An encoder may need handle_unknown for categories in the held-out rows."
            )
            raise

    def _score_sample(
        self, training: TrainingContext, rows: np.ndarray, rng: np.random.Generator
    ) -> ScoredSample:
        rows, weights = draw_weighted_sample(rows, training.data.labels, rng)
        return (
            rows,
            weights,
            self._compute_calibration_input(
                take_rows(training.X, rows), resolve_thread_count(None)
            ),
        )

    def _fit_calibration(
        self, training: TrainingContext, scored: list[ScoredSample], rng: np.random.Generator
    ) -> Calibration | None:
        data = training.data
        if self.calibration_ in (None, "analytic"):
            return Calibration() if self.calibration_ else None
        scored = scored or [self._score_sample(training, np.arange(len(data.codes)), rng)]
        rows, weights = (np.concatenate([sample[field] for sample in scored]) for field in (0, 1))
        sample_weight = training.params.get_sample_weight(self._get_base_estimator())
        if sample_weight is not None and sample_weight[rows].any():
            # Normalize to mean 1: the scale of sample_weight must not change the sample size.
            weights = weights * sample_weight[rows] / sample_weight[sample_weight > 0].mean()
        codes = data.codes[rows]
        return fit_calibration(
            CalibrationInput.join([calibration_input for _, _, calibration_input in scored]),
            codes,
            weights,
            is_held_out=self.calibration_ == "held-out",
        )

    def _predict_raw_probabilities(self, X: Any, n_threads: int) -> np.ndarray:
        return predict_mean_probabilities(self._members, X, self._is_input_validated, n_threads)

    def _predict_margins(self, X: Any) -> np.ndarray:
        return average_arrays(member.predict_margins(X) for member in self._members)

    def _uses_margin_scores(self) -> bool:
        template = self._get_base_estimator()
        return hasattr(template, "decision_function") and not hasattr(template, "predict_proba")

    def _compute_calibration_input(self, X: Any, n_threads: int) -> CalibrationInput:
        log_inclusion = average_arrays(
            np.log(member.inclusion_probabilities(X)) for member in self._members
        )
        if self._uses_margin_scores():
            return CalibrationInput(log_softmax(self._predict_margins(X), axis=1), log_inclusion)
        with np.errstate(divide="ignore"):
            return CalibrationInput(
                np.log(self._predict_raw_probabilities(X, n_threads)), log_inclusion
            )

    def _validate_predict_input(self, X: Any) -> Any:
        """Convert `X` for prediction, and check its columns against those seen in `fit`.

        The calibration indexes columns by position, even if the estimator selects them by name.
        """
        check_is_fitted(self, "calibration_")
        prepared = self._convert_input(X)
        # For 1-D input, the estimator raises a more specific error.
        if len(getattr(prepared, "shape", (0, 0))) > 1:
            checks.check_columns(self, X, reset=False)
        return prepared

    def _has_probabilities(self) -> bool:
        return True

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Probabilities in the order of `classes_`. Unless `calibrate=False`, they are calibrated
            to the class distribution before resampling.
        """
        X = self._validate_predict_input(X)
        if self._calibration is None:
            return self._predict_raw_probabilities(X, resolve_thread_count(self.n_jobs))
        return self._calibration(
            self._compute_calibration_input(X, resolve_thread_count(self.n_jobs))
        )

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """Predict class log-probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Natural logarithm of `predict_proba`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _has_margins(self) -> bool:
        return not self.calibrate and hasattr(self._get_base_estimator(), "decision_function")

    @available_if(lambda self: self._has_margins())
    def decision_function(self, X: TableLike) -> np.ndarray:
        """Compute the members' mean decision function.

        Available only if `calibrate=False`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score of `classes_[1]`. Otherwise, one score per class.
        """
        return convert_to_decision_function(self._predict_margins(self._validate_predict_input(X)))

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict the class with the highest mean uncalibrated probability.

        Calibration does not affect the prediction, which keeps the recall gained by resampling.
        The result may therefore differ from the argmax of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted class labels.
        """
        X = self._validate_predict_input(X)
        if self._uses_margin_scores():
            return self.classes_[self._predict_margins(X).argmax(axis=1)]
        return self.classes_[
            self._predict_raw_probabilities(X, resolve_thread_count(self.n_jobs)).argmax(axis=1)
        ]

    def get_metadata_routing(self) -> Any:
        """Get the metadata requests of this classifier.

        Returns
        -------
        request : MetadataRequest
            Requests `sample_weight`, and all metadata that the estimator's `fit` requests.
        """
        request = super().get_metadata_routing()
        requested = {
            name: alias
            for name, alias in get_fit_requests(self._get_base_estimator()).items()
            if alias
        }
        if request.fit.requests.get("sample_weight") is not True:  # keep the caller's setting
            requested.pop("sample_weight", None)
        if accepts_groups(self._get_base_estimator()) and not request.fit.requests.get("groups"):
            requested.setdefault("groups", True)
        for name, alias in requested.items():
            request.fit.add_request(param=name, alias=alias)
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(self._get_base_estimator()).input_tags
        tags.input_tags.sparse = estimator_tags.sparse
        tags.input_tags.allow_nan = estimator_tags.allow_nan or can_encode_for(
            [self._get_base_estimator()]
        )
        tags.classifier_tags.multi_label = False
        tags.target_tags.multi_output = False
        return tags


def convert_to_decision_function(margins: np.ndarray) -> np.ndarray:
    """Return `margins` in scikit-learn's format, which is 1-D for two classes."""
    return margins[:, 1] - margins[:, 0] if margins.shape[1] == 2 else margins


def _check_sample_weight(weights: Any, data: Dataset) -> np.ndarray:
    weights = np.asarray(weights, np.float64)
    if weights.shape != data.codes.shape:
        raise InputError(
            f"sample_weight must have shape {data.codes.shape}, one weight per row; "
            f"got shape {weights.shape}."
        )
    if not weights.any():
        raise InputError("sample_weight must contain a non-zero weight; all weights are zero.")
    return weights
