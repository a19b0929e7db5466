"""A random forest that fits each tree on a balanced sample."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from downsift._base import checks
from downsift._base.parameter_types import SamplingStrategy
from downsift._base.sampler import declare_parameters
from downsift._errors import InputError
from downsift._models.bootstrap import Bootstrap, resolve_count
from downsift._models.training import TrainingContext
from downsift.ensemble._base import IndependentEnsemble

TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
)


@declare_parameters
class BalancedRandomForestClassifier(IndependentEnsemble, RandomForestClassifier):
    """Random forest that fits each tree on a balanced bootstrap sample.

    It subclasses `RandomForestClassifier`, so tools such as SHAP accept it. The tree parameters
    are passed to each `DecisionTreeClassifier`.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        Impurity measure used to choose splits.
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    min_samples_split : int or float, default=2
        Minimum number (int) or fraction (float) of rows required to split a node.
    min_samples_leaf : int or float, default=1
        Minimum number (int) or fraction (float) of rows in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        Minimum fraction of the total sample weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        Number of features considered for each split.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves in a tree. None means no limit.
    min_impurity_decrease : float, default=0.0
        Minimum weighted impurity decrease required to split a node.
    bootstrap : bool, default=False
        Whether to draw an additional bootstrap sample from each balanced sample.
    oob_score : bool or callable, default=False
        Whether to score each row with the trees that were not fitted on it. True uses accuracy.
        A callable is used as `metric(y_true, y_pred)`.
    sampling_strategy : str, float, int, dict or callable, default="all"
        Number of rows of each class in a tree's sample, as in `RandomUnderSampler`.
    replacement : bool, default=True
        Whether to under-sample with replacement.
    class_weight : dict, {"balanced", "balanced_subsample"} or None, default=None
        Class weights, applied in addition to under-sampling. "balanced" uses the class sizes before
        under-sampling. "balanced_subsample" does the same if `bootstrap=False`, and uses the class
        sizes in each tree's sample if `bootstrap=True`.
    ccp_alpha : float, default=0.0
        Complexity parameter for minimal cost-complexity pruning.
    max_samples : int, float or None, default=None
        Maximum size of the additional bootstrap sample, as a number (int) or a fraction (float) of
        all rows. Requires `bootstrap=True`.
    monotonic_cst : array-like of int of shape (n_features,) or None, default=None
        Monotonicity constraint per feature: 1 (increasing), 0 (none) or -1 (decreasing).

    Attributes
    ----------
    estimator_ : DecisionTreeClassifier
        The tree that is cloned for each member. Trees are fitted on indices into `classes_`.
    base_sampler_ : RandomUnderSampler
        The sampler that is cloned for each tree.
    samplers_ : list of RandomUnderSampler
        The fitted sampler of each tree.
    pipelines_ : list
        The fitted sampler and tree of each member.
    estimators_samples_ : list of ndarray
        Row indices on which each tree was fitted.
    oob_score_ : float
        Out-of-bag score. Set only if `oob_score` is enabled.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Uncalibrated out-of-bag probabilities. Set only if `oob_score` is enabled.

    See Also
    --------
    BalancedBaggingClassifier : Bagging of any classifier with balanced bootstrap samples.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(1000, weights=[0.9], random_state=0)
    >>> model = BalancedRandomForestClassifier(10, random_state=0).fit(X, y)
    >>> bool(model.predict(X[y == 1]).mean() > 0.8)
    True
    """

    n_estimators: int = field(default=100, kw_only=False)
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | int | float | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = False
    oob_score: bool | Callable[[np.ndarray, np.ndarray], float] = False
    sampling_strategy: SamplingStrategy = "all"
    replacement: bool = True
    class_weight: Mapping[Any, float] | str | None = None
    ccp_alpha: float = 0.0
    max_samples: int | float | None = None
    monotonic_cst: ArrayLike | None = None

    estimator = DecisionTreeClassifier()  # scikit-learn's forest reads its tags from this

    def _get_base_estimator(self) -> Any:
        is_balanced_per_tree = self.bootstrap and self.class_weight == "balanced_subsample"
        tree_params = {name: getattr(self, name) for name in TREE_PARAMETERS}
        return DecisionTreeClassifier(
            **tree_params, class_weight="balanced" if is_balanced_per_tree else None
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.check_bool("bootstrap", self.bootstrap)
        if self.max_samples is not None and not self.bootstrap:
            raise InputError(
                f"max_samples={self.max_samples!r} requires bootstrap=True; got bootstrap=False."
            )
        if self.oob_score and not (self.bootstrap or self.replacement):
            raise InputError(
                "oob_score requires replacement=True or bootstrap=True; got False for both, "
                "so no minority row would be out-of-bag."
            )

    def _validate_X_predict(self, X: Any) -> Any:
        """Convert `X` for scikit-learn's `apply` and `decision_path`."""
        return self._validate_predict_input(X)

    def _compute_sample_weight(self, training: TrainingContext) -> np.ndarray | None:
        if self.class_weight is None or self.estimator_.class_weight:
            return None
        class_weight = (
            "balanced" if self.class_weight == "balanced_subsample" else self.class_weight
        )
        weights = compute_sample_weight(class_weight, self.classes_[training.codes])
        sample_weight = training.params.get_sample_weight(self.estimator_)
        return weights if sample_weight is None else weights * sample_weight

    def _fit_members(self, training: TrainingContext) -> None:
        self.estimator_ = self._get_base_estimator()
        self.base_sampler_ = self._make_sampler()
        steps = [self.base_sampler_]
        if self.bootstrap:
            n_rows = resolve_count(
                "max_samples", self.max_samples, len(training.data.codes), is_bounded=False
            )
            steps.append(Bootstrap(n_rows=n_rows))
        indices = range(self.n_estimators)
        members = [
            training.create_member(index, steps, self.estimator_, uses_class_codes=True)
            for index in indices
        ]
        self._fit_new_members(training, members, self._compute_sample_weight(training))
        self.pipelines_ = self._members
        self.samplers_ = [member.samplers[0] for member in self._members]
        self.n_outputs_ = 1
        if self.oob_score:
            self._score_out_of_bag(training, self.estimators_samples_, self.oob_score)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """Row indices on which each tree was fitted."""
        member_indices = (
            [step.sample_indices_ for step in member.samplers] for member in self._members
        )
        return [functools.reduce(np.take, step_indices) for step_indices in member_indices]
