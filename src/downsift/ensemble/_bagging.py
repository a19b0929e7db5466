"""Bagging classifiers that fit each member on a balanced sample."""

import math
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from downsift._base import checks
from downsift._base.sampler import Sampler, declare_parameters, prepare_sampler
from downsift._base.tags import get_sampler_tags
from downsift._errors import InputError
from downsift._models.bootstrap import Bootstrap, resolve_count
from downsift._models.fitted_pipeline import FittedPipeline
from downsift._models.training import TrainingContext
from downsift.ensemble._base import IndependentEnsemble


@declare_parameters
class _BaseBagging(IndependentEnsemble):
    """Base class of `BalancedBaggingClassifier` and `EasyEnsembleClassifier`.

    Attributes
    ----------
    estimator_ : classifier
        The estimator that is cloned for each member.
    estimators_ : list
        The fitted members, each with the `steps` "sampler" and "classifier". They are fitted on
        indices into `classes_` instead of labels.
    estimators_samples_ : list of ndarray
        Row indices passed to each member's sampler.
    estimators_features_ : list of ndarray
        Column indices passed to each member's classifier.
    sampler_ : sampler
        The sampler that is cloned for each member.
    """

    def _make_bootstrap_steps(self, training: TrainingContext) -> list[Any]:
        return []

    def _draw_columns(self, training: TrainingContext) -> np.ndarray | None:
        return None

    def _requires_numeric_input(self) -> bool:
        return (
            super()._requires_numeric_input()
            and get_sampler_tags(self._make_sampler()).reads == "none"
        )

    def _fit_members(self, training: TrainingContext) -> None:
        self.estimator_ = self._get_base_estimator()
        self.sampler_ = self._make_sampler()
        if isinstance(self.sampler_, Sampler) and training.rows is None:
            # A bootstrap sample clips the requested counts, so they are validated on all rows.
            prepare_sampler(clone(self.sampler_), training.data, is_inner=True)
        steps = [*self._make_bootstrap_steps(training), self.sampler_]
        members = [
            training.create_member(
                member_index,
                steps,
                self.estimator_,
                columns=self._draw_columns(training),
                uses_class_codes=True,
            )
            for member_index in range(self.n_estimators)
        ]
        self._fit_new_members(training, members)
        self._n_rows = len(training.codes)

    def _set_members(self, members: list[FittedPipeline]) -> None:
        self.estimators_ = members

    @property
    def _members(self) -> list[FittedPipeline]:
        if not all(np.array_equal(member.classes, self.classes_) for member in self.estimators_):
            raise InputError(
                f"estimators_ contains an estimator fitted on other classes than {self.classes_}."
            )
        return self.estimators_

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """Row indices passed to each member's sampler."""
        first_steps = (member.samplers[0] for member in self._members)
        all_rows = np.arange(self._n_rows)
        return [
            step.sample_indices_ if isinstance(step, Bootstrap) else all_rows
            for step in first_steps
        ]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """Column indices passed to each member's classifier."""
        all_columns = np.arange(self._n_model_features)
        return [
            all_columns if member.columns is None else member.columns for member in self._members
        ]


@declare_parameters
class BalancedBaggingClassifier(_BaseBagging):
    """Bagging classifier that balances each bootstrap sample.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The estimator to clone for each member. None uses `DecisionTreeClassifier()`.
    n_estimators : int, default=10
        Number of members.
    max_samples : int or float, default=1.0
        Number (int) or fraction (float) of rows in each bootstrap sample, before balancing.
    max_features : int or float, default=1.0
        Number (int) or fraction (float) of columns passed to each member.
    bootstrap : bool, default=True
        Whether to sample rows with replacement.
    bootstrap_features : bool, default=False
        Whether to sample columns with replacement.
    oob_score : bool, default=False
        Whether to score each row with the members whose bootstrap sample does not contain it.
        Requires `bootstrap=True`.
    sampler : sampler or None, default=None
        The sampler that balances each bootstrap sample. Its `sampling_strategy` is replaced by
        this classifier's. None uses `RandomUnderSampler`.

    Attributes
    ----------
    oob_score_ : float
        Out-of-bag accuracy. Set only if `oob_score=True`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Uncalibrated out-of-bag probabilities. Set only if `oob_score=True`.

    See Also
    --------
    BalancedRandomForestClassifier : Random forest fitted on balanced samples.
    EasyEnsembleClassifier : AdaBoost models fitted on balanced samples.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = BalancedBaggingClassifier(random_state=0).fit(X, y)
    >>> bool(model.predict(X[y == 1]).mean() > 0.8)
    True
    """

    estimator: BaseEstimator | None = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    max_samples: int | float = 1.0
    max_features: int | float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False
    sampler: BaseEstimator | None = None

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("bootstrap", "bootstrap_features", "oob_score"):
            checks.check_bool(name, getattr(self, name))
        checks.check_has_attribute("sampler", self.sampler, "fit_resample", "None or a sampler")
        if self.oob_score and not self.bootstrap:
            raise InputError("oob_score=True requires bootstrap=True; got bootstrap=False.")

    def _make_sampler(self) -> Any:
        if self.sampler is None:
            return super()._make_sampler()
        sampler = clone(self.sampler)
        if "sampling_strategy" in sampler.get_params(deep=False):
            sampler.set_params(sampling_strategy=self.sampling_strategy)
        return sampler

    def _make_bootstrap_steps(self, training: TrainingContext) -> list[Any]:
        total_rows = len(training.data.codes)
        n_rows = resolve_count("max_samples", self.max_samples, total_rows)
        if n_rows == total_rows and not self.bootstrap:
            return []
        return [
            Bootstrap(
                n_rows=math.ceil(n_rows * len(training.codes) / total_rows),
                replacement=self.bootstrap,
            )
        ]

    def _draw_columns(self, training: TrainingContext) -> np.ndarray | None:
        total_columns = self._n_model_features
        n_columns = resolve_count("max_features", self.max_features, total_columns)
        if n_columns == total_columns and not self.bootstrap_features:
            return None
        return training.rng.choice(total_columns, n_columns, self.bootstrap_features)

    def _fit_members(self, training: TrainingContext) -> None:
        super()._fit_members(training)
        if self.oob_score:
            self._score_out_of_bag(training, self.estimators_samples_, None)


@declare_parameters
class EasyEnsembleClassifier(_BaseBagging):
    """Ensemble of AdaBoost models, each fitted on a balanced random under-sample.

    Parameters
    ----------
    n_estimators : int, default=10
        Number of members.
    estimator : classifier or None, default=None
        The estimator to clone for each member. None uses AdaBoost with 50 decision stumps.

    See Also
    --------
    BalancedBaggingClassifier : Bagging with balanced bootstrap samples.
    RUSBoostClassifier : Boosting that under-samples in each round.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = EasyEnsembleClassifier(3, random_state=0).fit(X, y)
    >>> bool(model.predict(X[y == 1]).mean() > 0.8)
    True
    """

    n_estimators: int = field(default=10, kw_only=False)
    estimator: BaseEstimator | None = field(default=None, kw_only=False)

    def _get_base_estimator(self) -> Any:
        return AdaBoostClassifier() if self.estimator is None else self.estimator
