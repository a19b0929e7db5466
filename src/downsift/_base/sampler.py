"""The `Sampler` base class, and the functions that run a sampler within the package."""

import dataclasses
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.exceptions import NotFittedError

from downsift._base import checks, strategy
from downsift._base.checks import check_columns
from downsift._base.docstrings import inherit_entries
from downsift._base.parameter_types import LabelsLike, SamplingStrategy, TableLike
from downsift._base.results import ColumnUsage, Reasons, Result, Summary, build_explanation
from downsift._base.tags import SamplerTags, make_sklearn_tags
from downsift._data.dataset import Dataset, is_dask
from downsift._data.frames import to_frame_like
from downsift._data.inputs import LAZY_SAMPLERS_MESSAGE, as_table
from downsift._data.preprocessor import DistanceConfig
from downsift._data.rows import align_index, align_indexes, build_index_labels, is_pandas
from downsift._data.table import Table
from downsift._errors import InputError, InputTypeError
from downsift._parallel import Workers

Plan = dict[int, int]  # by class code: rows to keep or add; cleaning uses only the keys


@dataclass_transform(kw_only_default=True)
def declare_parameters[Class: type](cls: Class) -> Class:
    """Class decorator: make the fields keyword parameters, and inherit their documentation."""
    inherit_entries(cls)
    dataclasses.dataclass(cls, kw_only=True, repr=False, eq=False)
    return cls


@declare_parameters
class Sampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """Base class for all samplers.

    A subclass implements `_resample` and `_get_removal_reasons`, and may override `_tags`,
    `_check_parameters`, `_make_plan`, `_get_distance_config` and `_set_options`. The rest of the
    package depends on this interface. A class code is an index into the sorted class labels.

    Parameters
    ----------
    sampling_strategy : str, float, int, dict or callable, default="auto"
        The classes to resample and their sizes after resampling.
        A string selects the classes to reduce to the minority size: "majority", "not minority",
        "not majority" or "all"; "auto" is "not minority".
        A float in (0, 1] is the minority / majority ratio after resampling.
        An integer above 1 is the maximum size of every class.
        A dict maps class labels to row counts, and a callable takes `y` and returns such a dict.
    n_jobs : int or None, default=None
        Number of threads. None uses all cores available to the process or, inside a joblib
        worker, that worker's share of them.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Indices of the input rows that were kept, in ascending order.
    sampling_strategy_ : dict
        Maps each target class to the number of rows to keep or, for an over-sampler, to add.
    n_features_in_ : int
        Number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names of `X`. Defined only if all column names are strings.
    """

    sampling_strategy: SamplingStrategy = "auto"
    n_jobs: int | None = None
    verbose: bool = False

    _tags: ClassVar[SamplerTags] = SamplerTags()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_fit_resample" in vars(cls):
            raise TypeError(
                f"{cls.__name__}._fit_resample would never be called. Subclass a base class such "
                "as downsift.base.BaseSampler, or override fit_resample."
            )

    def fit(self, X: TableLike, y: LabelsLike) -> Self:
        """Validate the input and parameters, and set `sampling_strategy_`, without resampling.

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
        with make_workers(self) as workers:
            prepare_sampler(self, self._read_dataset(X, y, workers))
        return self

    def fit_resample(self, X: TableLike, y: LabelsLike) -> tuple[Any, Any]:
        """Resample `X` and `y`.

        Kept rows come first, unmodified and in input order. Generated rows follow.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Input rows.
        y : array-like of shape (n_samples,)
            Class label of each row.

        Returns
        -------
        X_resampled : {array-like, sparse matrix, dataframe} of shape (n_samples_new, n_features)
            Resampled rows, in the same container type as `X`.
        y_resampled : array-like of shape (n_samples_new,)
            Their labels, in the same container type as `y`.
        """
        with make_workers(self) as workers:
            data = self._read_dataset(X, y, workers)
            result = run_sampler(self, data)
            X, y = data.build_output(result.kept, result.synthetic, result.interpolated)
        return (X, align_index(y, X)) if self._tags.always_keeps_index else align_indexes(X, y)

    def resample_frame[Frame](self, frame: Frame, target: str, key: Any = None) -> Frame:
        """Sample a lazy frame inside its engine. Only two samplers support this.

        Parameters
        ----------
        frame : dataframe
            The table, with its labels.
        target : str
            Name of the column of class labels.
        key : str or None, default=None
            Name of the key column, for `CaseControlSampler`.

        Returns
        -------
        sample : dataframe
            The kept rows, with a `sample_weight` column.
        """
        raise InputTypeError(
            f"{type(self).__name__} cannot run inside a query engine. {LAZY_SAMPLERS_MESSAGE}"
        )

    @property
    def sample_indices_(self) -> np.ndarray:
        return get_last_result(self).kept

    def summary(self) -> Summary:
        """Summarize the last call to `fit_resample`.

        Returns
        -------
        summary : Summary
            Row counts for each class (before, removed, added and after), and the columns used.

        Raises
        ------
        NotFittedError
            If `fit_resample` has not been called.
        """
        return Summary.from_result(type(self).__name__, get_last_result(self))

    def explain(self, X: TableLike, y: LabelsLike) -> Any:
        """Report why each row was removed or generated by the last call to `fit_resample`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The rows that were passed to `fit_resample`, in the same order.
        y : array-like of shape (n_samples,)
            The labels that were passed to `fit_resample`.

        Returns
        -------
        explanation : dataframe
            One row for each removed or generated row, with the columns `position`, `class`,
            `action` and `reason`, followed by evidence columns that depend on the sampler.
            `position` is an input index for a removed row and an output index for a generated row.
            If `X` is a pandas object, the column `index` holds each row's index label.
            The table uses the dataframe library of `X`. For other input it uses pandas, or Arrow
            if pandas is not installed.

        Examples
        --------
        >>> from downsift import TomekLinks
        >>> X, y = [[0.0], [1.0], [5.0], [6.0]], [1, 0, 0, 0]
        >>> sampler = TomekLinks()
        >>> _ = sampler.fit_resample(X, y)
        >>> len(sampler.explain(X, y))
        1
        """
        result = get_last_result(self)
        with make_workers(self) as workers:
            data = self._read_dataset(X, y, workers)
            names = list(data.source.names or range(data.source.n_columns))
            if names != list(result.names) or not result.matches_labels(data):
                raise InputError(
                    "explain requires the same X and y, in the same order, as fit_resample "
                    "received; got different column names or labels."
                )
            table = to_frame_like(
                build_explanation(
                    result, data.labels, self._get_removal_reasons(data, result.get_removed_rows())
                ),
                X,
            )
        if is_pandas(X):
            index = cast(Any, X).index
            if is_pandas(y) or not len(result.parents):
                labels = build_index_labels(index, result.get_removed_rows(), len(result.parents))
            else:  # the output has a RangeIndex
                positions = table["position"].iloc[-len(result.parents) :]
                labels = index.take(result.get_removed_rows()).append(
                    positions.set_axis(positions).index
                )
            table.insert(1, "index", labels.to_flat_index())
        return table

    def __sklearn_tags__(self) -> Any:
        return make_sklearn_tags(self._get_sampler_tags())

    def _get_sampler_tags(self) -> SamplerTags:
        """Override this if a tag depends on a parameter, and otherwise set `_tags`."""
        return self._tags

    @property
    def _sampling_type(self) -> str:  # read by imbalanced-learn's ensembles
        return self._tags.sampling_type

    def _read_dataset(self, X: Any, y: Any, workers: Workers) -> Dataset:
        if self._tags.dask_alternative and (is_dask(X) or is_dask(y)):
            raise InputTypeError(
                f"{type(self).__name__} cannot be distributed, because it needs all rows in one "
                f"process. {self._tags.dask_alternative} can be."
            )
        return Dataset(
            X, y, workers, self._get_distance_config(), needs_classes=self._tags.needs_classes
        )

    def _read_new_table(self, X: Any) -> Table:
        """Wrap rows seen after fitting. Columns are read by position, so their names must match."""
        check_columns(self, X, reset=False)
        return as_table(X)

    def _get_distance_config(self) -> DistanceConfig | None:
        """Return the distance configuration, or None if the sampler reads no features."""
        return None

    def _set_options(self, **options: Any) -> None:
        """Set parameters from command-line options, which may belong to an inner sampler."""
        self.set_params(**options)

    def _check_parameters(self) -> None:
        """Raise if a parameter is invalid."""
        seed = getattr(self, "random_state", None)
        if not isinstance(seed, np.random.RandomState | None):  # validation would advance its state
            checks.make_rng(seed)

    def _make_plan(self, data: Dataset) -> Plan:
        return strategy.plan_under_sampling(self.sampling_strategy, data.labels)

    @abstractmethod
    def _resample(self, data: Dataset, plan: Plan) -> Result: ...

    @abstractmethod
    def _get_removal_reasons(self, data: Dataset, removed: np.ndarray) -> Reasons: ...


def make_workers(sampler: Sampler) -> Workers:
    title = type(sampler).__name__ if sampler.verbose else None
    return Workers(checks.check_n_jobs(sampler.n_jobs), title)


def prepare_sampler(sampler: Sampler, data: Dataset, *, is_inner: bool = False) -> Plan:
    """Reset the fitted state, validate the parameters, set input attributes and return the plan.

    `is_inner` suppresses the rare-class warning, for a sampler that another estimator runs.
    """
    for name in [name for name in vars(sampler) if name.endswith("_") or name == "_result"]:
        delattr(sampler, name)
    sampler._check_parameters()
    plan = sampler._make_plan(data)
    if sampler._tags.needs_classes and not is_inner:
        strategy.warn_about_rare_classes(sampler.sampling_strategy, data.labels, plan)
    classes = data.labels.classes.tolist()
    sampler.sampling_strategy_ = OrderedDict((classes[code], n) for code, n in plan.items())
    sampler.n_features_in_ = data.source.n_columns
    names = data.source.names
    if names is not None and all(isinstance(name, str) for name in names):
        sampler.feature_names_in_ = np.array(names, object)
    return plan


def run_sampler(sampler: Sampler, data: Dataset, *, is_inner: bool = False) -> Result:
    """Resample `data` and return the result. This is the entry point for every interface."""
    return execute_plan(sampler, data, prepare_sampler(sampler, data, is_inner=is_inner))


def execute_plan(sampler: Sampler, data: Dataset, plan: Plan) -> Result:
    """Resample with the plan that `prepare_sampler` returned."""
    result = sampler._result = sampler._resample(data, plan)
    config = sampler._get_distance_config()
    if not result.column_usage and config and (preprocessor := data.find_preprocessor(config)):
        result.column_usage = ColumnUsage.from_preprocessor(preprocessor)
    return result


def get_last_result(sampler: Sampler) -> Result:
    if not hasattr(sampler, "_result"):
        raise NotFittedError(f"Call fit_resample on this {type(sampler).__name__} first.")
    return sampler._result


def name_samplers(samplers: Any) -> dict[str, Any]:
    """Convert a sampler, or a list or dict of samplers, to a dict keyed by name.

    The default name is the sampler's repr, which shows its non-default parameters.
    """
    if isinstance(samplers, Mapping):
        return {str(name): sampler for name, sampler in samplers.items()}
    samplers_by_name: dict[str, Any] = {}
    for sampler in samplers if isinstance(samplers, list | tuple) else [samplers]:
        name = " ".join(repr(sampler).split()).replace("()", "")
        samplers_by_name[
            f"{name} {len(samplers_by_name) + 1}" if name in samplers_by_name else name
        ] = sampler
    return samplers_by_name
