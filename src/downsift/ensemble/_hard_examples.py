"""Ensembles that sample rows by their hardness for the previously fitted members."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier

from downsift._base import checks, strategy
from downsift._base.sampler import declare_parameters
from downsift._data.rows import take_rows
from downsift._methods.self_paced import sample_self_paced
from downsift._models.base import ResamplingClassifier
from downsift._models.fitted_pipeline import FittedPipeline, predict_mean_probabilities
from downsift._models.training import TrainingContext
from downsift._neighbors.ties import select_by_score


@dataclass
class _CandidatePool:
    """The candidate rows of one class that is under-sampled."""

    code: int
    size: int  # number of rows in the class
    rows: np.ndarray
    hardness: np.ndarray  # 1 - P(true class), summed over the members fitted so far
    X: Any  # the rows' features


@declare_parameters
class _HardExampleEnsemble(ResamplingClassifier):
    """Base class that fits each member on the minority and equally many rows of each other class.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The estimator to clone for each member. It must implement `predict_proba`. None uses
        `DecisionTreeClassifier()`.
    n_estimators : int, default=10
        Number of members, which are fitted sequentially.

    Attributes
    ----------
    estimator_ : classifier
        The estimator that is cloned for each member.
    estimators_samples_ : list of ndarray
        Row indices on which each member was fitted.
    """

    estimator: BaseEstimator | None = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.check_predict_proba(self.estimator)

    @abstractmethod
    def _draw_rows(
        self, pool: _CandidatePool, sample_size: int, member_index: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `sample_size` row indices from `pool`, for a `member_index` of at least 1."""

    def _make_pools(self, training: TrainingContext, sample_size: int) -> list[_CandidatePool]:
        pools = []
        for code in np.flatnonzero(
            (training.counts > sample_size) & ~training.data.rare_class_mask
        ).tolist():
            rows = np.flatnonzero(training.codes == code)
            X = take_rows(training.X, rows if training.rows is None else training.rows[rows])
            pools.append(_CandidatePool(code, len(rows), rows, np.zeros(len(rows)), X))
        return pools

    def _fit_members(self, training: TrainingContext) -> None:
        if training.rows is None:
            strategy.warn_about_rare_classes("auto", training.data.labels, ())
        counts = training.counts
        sample_size = int(counts[(counts > 0) & ~training.data.rare_class_mask].min())
        pools = self._make_pools(training, sample_size)
        always_kept_rows = np.flatnonzero(~np.isin(training.codes, [pool.code for pool in pools]))
        self.estimator_ = self._get_base_estimator()
        self.estimators_samples_ = []
        members: list[FittedPipeline] = []
        for member_index in range(self.n_estimators):
            sampled_rows = []
            for pool in pools:
                if not member_index:
                    sampled_rows.append(training.rng.choice(pool.rows, sample_size, replace=False))
                    continue
                probabilities = predict_mean_probabilities(
                    members[-1:], pool.X, self._is_input_validated, training.n_threads
                )
                pool.hardness += 1 - probabilities[:, pool.code]
                sampled_rows.append(self._draw_rows(pool, sample_size, member_index, training.rng))
            rows = np.sort(np.concatenate([always_kept_rows, *sampled_rows]))
            member = training.create_member(member_index, [], self.estimator_)
            members.append(training.fit_member(member, member_index, rows))
            self.estimators_samples_.append(rows)
            training.progress_counter.increment()
        self._set_members(members)


@declare_parameters
class SelfPacedEnsembleClassifier(_HardExampleEnsemble):
    """Ensemble whose samples shift from easy to hard majority rows over successive rounds.

    The first sample is uniform. In later rounds, a row's hardness is 1 minus the mean probability
    that the previous members assign to its true class, and rows are grouped into equal-width
    hardness bins. In round `i` of `T`, the fraction sampled from a bin is proportional to
    `1 / (mean hardness of the bin + tan(π/2 · i / (T - 1)))`.

    Parameters
    ----------
    k_bins : int, default=10
        Number of hardness bins.

    See Also
    --------
    BalanceCascadeClassifier : Discard the easiest majority rows after each round.

    References
    ----------
    .. [1] Z. Liu et al., "Self-paced Ensemble for Highly Imbalanced Massive Data Classification",
       ICDE, 2020.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = SelfPacedEnsembleClassifier(random_state=0).fit(X, y)
    >>> bool(model.predict(X[y == 1]).mean() > 0.8)
    True
    """

    k_bins: int = field(default=10, kw_only=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.check_integer("k_bins", self.k_bins)

    def _draw_rows(
        self, pool: _CandidatePool, sample_size: int, member_index: int, rng: np.random.Generator
    ) -> np.ndarray:
        progress = member_index / (self.n_estimators - 1)
        return pool.rows[
            sample_self_paced(pool.hardness / member_index, sample_size, self.k_bins, progress, rng)
        ]


@declare_parameters
class BalanceCascadeClassifier(_HardExampleEnsemble):
    """Ensemble that samples from the majority rows that are hardest for the previous members.

    After each round, a fixed fraction of the easiest rows is discarded. The fraction is chosen so
    that the last round has as many candidates as the minority class has rows. Discarded rows are
    not scored again, so later rounds are faster.

    See Also
    --------
    SelfPacedEnsembleClassifier : Sample from hardness bins without discarding rows.

    References
    ----------
    .. [1] X.-Y. Liu, J. Wu and Z.-H. Zhou, "Exploratory Undersampling for Class-Imbalance
       Learning", IEEE Transactions on Systems, Man, and Cybernetics, Part B, 2009.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = BalanceCascadeClassifier(random_state=0).fit(X, y)
    >>> bool(model.predict(X[y == 1]).mean() > 0.8)
    True
    """

    def _draw_rows(
        self, pool: _CandidatePool, sample_size: int, member_index: int, rng: np.random.Generator
    ) -> np.ndarray:
        pool_size = round(
            pool.size * (sample_size / pool.size) ** (member_index / (self.n_estimators - 1))
        )
        hardest_indices = np.sort(
            select_by_score(np.arange(len(pool.rows)), pool.hardness, pool_size, highest=True)
        )
        pool.rows = pool.rows[hardest_indices]
        pool.hardness = pool.hardness[hardest_indices]
        pool.X = take_rows(pool.X, hardest_indices)
        return rng.choice(pool.rows, sample_size, replace=False)
