"""A classifier that resamples during `fit` and calibrates to the original class distribution."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from downsift._base import checks
from downsift._base.parameter_types import TableLike
from downsift._base.sampler import declare_parameters
from downsift._base.tags import get_sampler_tags
from downsift._data.dataset import Dataset
from downsift._data.preprocessor import DistanceConfig
from downsift._errors import InputError, InvalidParameterError
from downsift._models.base import ResamplingClassifier
from downsift._models.chain import is_intermediate_step, is_sampler
from downsift._models.fit_params import accepts_sample_weight
from downsift._models.raw_tables import needs_encoding
from downsift._models.table_encoder import TableEncoder
from downsift._models.training import TrainingContext
from downsift.pipeline import Pipeline, flatten_steps, make_pipeline
from downsift.under_sampling import CaseControlSampler

__all__ = ["ResampledClassifier"]


@declare_parameters
class ResampledClassifier(ResamplingClassifier):
    """Classifier that is fitted on resampled data and corrects the bias in its probabilities.

    Resampling happens only in `fit`, so it cannot leak test rows in cross-validation.

    Parameters
    ----------
    sampler : sampler, list, Pipeline or None
        Samplers and transformers, applied in order. A list may contain (name, step) pairs.
    estimator : classifier
        The classifier to fit on the resampled data.
    n_estimators : int, default=1
        Number of models to average, each fitted on a separate sample (under-bagging).
    weighted : bool, default=False
        Whether to fit with sample weights of 1 / inclusion probability. The model then
        approximates the one fitted on all rows, and needs no calibration folds. This requires
        samplers that have `inclusion_probability_`, and an estimator that takes `sample_weight`.

    Attributes
    ----------
    estimator_ : classifier
        The first element of `estimators_`.
    samplers_ : list of lists
        The fitted samplers and transformers of each model.
    decision_weights_ : ndarray of shape (n_classes,)
        Each class's proportion after resampling, divided by its proportion before.

    See Also
    --------
    downsift.pipeline.Pipeline : Chain samplers and an estimator, without calibration.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from downsift import RandomUnderSampler
    >>> X, y = make_classification(20_000, 5, weights=[0.95], random_state=0)
    >>> model = ResampledClassifier(RandomUnderSampler(random_state=0), LogisticRegression())
    >>> bool(abs(model.fit(X, y).predict_proba(X)[:, 1].mean() - y.mean()) < 0.01)
    True
    """

    sampler: BaseEstimator | Sequence[BaseEstimator] | None = field(kw_only=False)
    estimator: BaseEstimator = field(kw_only=False)
    n_estimators: int = 1
    weighted: bool = False

    def _is_weighted(self) -> bool:
        return self.weighted

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not checks.check_bool("weighted", self.weighted):
            return
        if not accepts_sample_weight(self.estimator):
            raise InputError(
                "weighted=True requires an estimator whose fit takes sample_weight; "
                f"got {self.estimator!r}."
            )
        for step in filter(is_sampler, self._get_samplers()):
            if get_sampler_tags(step).inclusion == "unknown":
                raise InputError(
                    "weighted=True requires samplers that have inclusion_probability_, such as "
                    f"RandomUnderSampler or CaseControlSampler; got {step!r}."
                )

    def _get_base_estimator(self) -> Any:
        return self.estimator

    def _make_pipeline(self) -> Pipeline:
        steps = list(self.sampler) if isinstance(self.sampler, list | tuple) else [self.sampler]
        return Pipeline(steps) if steps and isinstance(steps[0], tuple) else make_pipeline(*steps)

    def _get_samplers(self) -> list[Any]:
        steps = flatten_steps(self._make_pipeline())
        if not all(map(is_intermediate_step, steps)):
            problem = f"must be a sampler, or a list of samplers and transformers; got {steps!r}."
            raise InvalidParameterError("sampler", problem)
        return steps

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this classifier.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested estimators. If `sampler` is a list, its
            steps are named as in a pipeline, for example `sampler__smote__k_neighbors`.

        Returns
        -------
        params : dict
            Parameter values by name.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.sampler, list | tuple):
            pipeline_params = self._make_pipeline().get_params(deep=False)
            step_params = self._make_pipeline().get_params().items()
            params |= {
                f"sampler__{name}": value
                for name, value in step_params
                if name not in pipeline_params
            }
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this classifier.

        Parameters
        ----------
        **params : dict
            Parameter values, with the names that `get_params` returns.

        Returns
        -------
        self : object
            This classifier.
        """
        self.sampler = params.pop("sampler", self.sampler)
        names = [name for name in params if name.startswith("sampler__")]
        if names and isinstance(self.sampler, list | tuple):
            step_params = {name.removeprefix("sampler__"): params.pop(name) for name in names}
            pipeline = self._make_pipeline()
            previous_steps = list(pipeline.steps)
            # If a step was replaced, store (name, step) pairs so that it keeps its name.
            if pipeline.set_params(**step_params).steps != previous_steps:
                self.sampler = pipeline.steps
        return super().set_params(**params)

    def _requires_numeric_input(self) -> bool:
        return False  # the samplers and `estimator_` receive X unconverted

    def _fit_encoder(self, data: Dataset, sample_weight: np.ndarray | None) -> Any:
        """Leave the encoding to each member, so that its samplers measure the raw table."""
        X = data.table.native
        has_transformers = not all(map(is_sampler, self._get_samplers()))
        self._encodes_in_members = not has_transformers and needs_encoding([self.estimator], X)
        self._shared_encoder = None
        return X

    def _has_probabilities(self) -> bool:
        return bool(self.calibrate) or hasattr(self.estimator, "predict_proba")

    def _fit_members(self, training: TrainingContext) -> None:
        steps = self._get_samplers()
        if self._encodes_in_members:
            steps.append(TableEncoder(DistanceConfig(), for_trees=False))
        indices = range(self.n_estimators)
        members = [
            training.create_member(index, steps, self.estimator, is_weighted=self.weighted)
            for index in indices
        ]
        self._set_members(training.fit_members(members))
        resampled_counts = np.sum([member.counts for member in members], axis=0)
        original_counts = training.data.counts
        self.decision_weights_ = (resampled_counts / resampled_counts.sum()) / (
            original_counts / original_counts.sum()
        )

    @property
    def estimator_(self) -> BaseEstimator:
        """The first element of `estimators_`."""
        return self.estimators_[0]

    @property
    def samplers_(self) -> list[Any]:
        """The fitted samplers and transformers of each model."""
        return [member.samplers for member in self._members]

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict class labels, as a pipeline of the same steps would.

        Calibration does not affect the prediction, so it may differ from the argmax of
        `predict_proba`. With `n_estimators > 1`, the highest mean uncalibrated probability is used.
        After unweighted case-control sampling, uncalibrated scores are not meaningful, so the
        prediction is the argmax of `predict_proba(X) * decision_weights_`.

        Parameters
        ----------
        X : array-like, sparse matrix or dataframe of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted class labels.
        """
        check_is_fitted(self, "calibration_")
        is_case_control = any(isinstance(step, CaseControlSampler) for step in self.samplers_[0])
        if is_case_control and self.calibration_ and not self.weighted:
            return self.classes_[(self.predict_proba(X) * self.decision_weights_).argmax(axis=1)]
        if len(self._members) == 1:
            return self._members[0].predict(self._validate_predict_input(X))
        return super().predict(X)
