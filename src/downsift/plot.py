"""Plots of resampling results, covariate balance and probability calibration.

Each function returns a Matplotlib figure and requires the `plot` extra.
"""

import copy
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
lazy from matplotlib.figure import Figure

from downsift._base import checks
from downsift._base.parameter_types import (
    ColumnSelection,
    LabelsLike,
    SupportsPredictProba,
    TableLike,
)
from downsift._base.results import Result
from downsift._base.sampler import (
    Sampler,
    get_last_result,
    name_samplers,
    run_sampler,
)
from downsift._data.dataset import Dataset
from downsift._data.preprocessor import DistanceConfig
from downsift._drawing.balance import plot_balance
from downsift._drawing.reliability import compute_reliability_bins, plot_reliability
from downsift._drawing.scatter import ScatterProjection, plot_before_after, plot_panels
from downsift._errors import InputError, InputTypeError
from downsift._parallel import Workers
from downsift._text import format_items
lazy from downsift.under_sampling import MatchedControlSampler

__all__ = ["balance", "before_after", "grid", "reliability"]


def _get_or_compute_result(sampler: Any, data: Dataset) -> Result:
    if not isinstance(sampler, Sampler):
        raise InputTypeError(f"sampler must be a downsift sampler; got {sampler!r}.")
    # Without a seed, running the sampler again would give a different result.
    is_seeded = isinstance(getattr(sampler, "random_state", 0), Integral)
    if hasattr(sampler, "_result") and not is_seeded:
        previous_result = get_last_result(sampler)
        if previous_result.matches_labels(data):
            return previous_result
    return run_sampler(copy.deepcopy(sampler), data)


def _resolve_distance_config(samplers: Any, **overrides: Any) -> DistanceConfig:
    configs = (
        sampler._get_distance_config() for sampler in samplers if isinstance(sampler, Sampler)
    )
    return next(filter(None, configs), DistanceConfig())._replace(**overrides)


def before_after(
    sampler: Sampler,
    X: TableLike,
    y: LabelsLike,
    *,
    max_points: int = 6000,
    **config: ColumnSelection | bool,
) -> Figure:
    """Plot the data before and after resampling, marking kept, removed and generated rows.

    Parameters
    ----------
    sampler : sampler
        A downsift sampler. A copy of it is run, unless its `random_state` is not an integer and
        it has just resampled this data, in which case that result is plotted.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The input data.
    y : array-like of shape (n_samples,)
        The class labels.
    max_points : int, default=6000
        The approximate number of points per panel, divided equally among the classes. Larger
        classes are subsampled, identically in all panels.
    **config : dict
        `columns`, `ignore`, `categorical` and `scale`, which select and encode the plotted
        features. They default to the distance parameters of `sampler`.

    Returns
    -------
    figure : matplotlib.figure.Figure
        The new figure.

    See Also
    --------
    grid : Plot the results of several samplers.

    Examples
    --------
    >>> from downsift import TomekLinks
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.8], random_state=0)
    >>> figure = before_after(TomekLinks(), X, y)
    """
    with Workers(None) as workers:
        data = Dataset(X, y, workers)
        return plot_before_after(
            sampler,
            _get_or_compute_result(sampler, data),
            data,
            _resolve_distance_config([sampler], **config),
            max_points,
        )


def grid(
    samplers: Sampler | Sequence[Sampler] | Mapping[str, Sampler],
    X: TableLike,
    y: LabelsLike,
    *,
    max_points: int = 6000,
    **config: ColumnSelection | bool,
) -> Figure:
    """Plot the data and the results of several samplers on shared axes.

    Parameters
    ----------
    samplers : list or dict of samplers
        The downsift samplers. The keys of a dict are the panel titles.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The input data.
    y : array-like of shape (n_samples,)
        The class labels.
    max_points : int, default=6000
        The approximate number of points per panel, divided equally among the classes. Larger
        classes are subsampled, identically in all panels.
    **config : dict
        `columns`, `ignore`, `categorical` and `scale`, which select and encode the plotted
        features. They default to the distance parameters of the first sampler that has them.

    Returns
    -------
    figure : matplotlib.figure.Figure
        The new figure.

    See Also
    --------
    before_after : Plot the result of one sampler.

    Examples
    --------
    >>> from downsift import NearMiss, TomekLinks
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.8], random_state=0)
    >>> figure = grid([NearMiss(), TomekLinks()], X, y)
    """
    samplers_by_name = name_samplers(samplers)
    with Workers(None) as workers:
        data = Dataset(X, y, workers)
        results = {"Original": None} | {
            name: _get_or_compute_result(sampler, data)
            for name, sampler in samplers_by_name.items()
        }
        projection = ScatterProjection(
            data,
            _resolve_distance_config(samplers_by_name.values(), **config),
            max_points,
            results.values(),
        )
        return plot_panels(results, projection, 2 if len(results) in (2, 4) else 3)


def reliability(
    models: SupportsPredictProba | Mapping[str, SupportsPredictProba],
    X: TableLike,
    y: LabelsLike,
    *,
    label: Hashable = None,
    n_bins: int = 10,
) -> Figure:
    """Plot observed event rates against predicted probabilities, on logarithmic axes.

    Parameters
    ----------
    models : classifier or dict of str to classifier
        One or more fitted models with `predict_proba`. The keys of a dict are the legend labels.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        Rows that the models were not fitted on.
    y : array-like of shape (n_samples,)
        The class labels.
    label : class label or None, default=None
        The class to plot. None selects the minority class.
    n_bins : int, default=10
        The number of bins. Each has the same expected number of events under the model.

    Returns
    -------
    figure : matplotlib.figure.Figure
        The new figure.

    See Also
    --------
    downsift.classifier.ResampledClassifier : Resample, and calibrate the probabilities.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.8], random_state=0)
    >>> model = LogisticRegression().fit(X[:100], y[:100])
    >>> figure = reliability(model, X[100:], y[100:])
    """
    checks.check_integer("n_bins", n_bins)
    models_by_name: Mapping[str, Any] = (
        models if isinstance(models, Mapping) else {type(models).__name__: models}
    )
    labels = Dataset(X, y, Workers()).labels
    label = labels.get_name(labels.minority) if label is None else label
    is_event = labels.classes[labels.codes] == label
    curves = {}
    for name, model in models_by_name.items():
        probabilities = np.asarray(model.predict_proba(X), np.float64)
        classes = np.asarray(model.classes_).tolist()
        if label not in classes:
            raise InputError(
                f"label must be a class of every model; {name} has the classes "
                f"{format_items(classes)}, but not {label!r}."
            )
        event_probabilities = probabilities[:, classes.index(label)]
        curves[str(name)] = compute_reliability_bins(event_probabilities, is_event, n_bins)
    return plot_reliability(curves, str(label))


def balance(
    sampler: MatchedControlSampler, X: TableLike | None = None, columns: ColumnSelection = None
) -> Figure:
    """Plot the standardized mean differences before and after matching.

    Parameters
    ----------
    sampler : MatchedControlSampler
        A sampler that has resampled. Its most recent result is plotted.
    X : {array-like, dataframe} of shape (n_samples, n_columns) or None, default=None
        Further covariates, as for the sampler's `balance`.
    columns : str, int, slice, array-like or None, default=None
        The columns of `X` to plot. None selects all.

    Returns
    -------
    figure : matplotlib.figure.Figure
        The new figure.

    See Also
    --------
    downsift.under_sampling.MatchedControlSampler : Match controls to cases.

    Examples
    --------
    >>> from downsift import MatchedControlSampler
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9], class_sep=0.1, random_state=0)
    >>> sampler = MatchedControlSampler(columns=[0])
    >>> _ = sampler.fit_resample(X, y)
    >>> figure = balance(sampler)
    """
    checks.check_has_attribute("sampler", sampler, "balance", "a MatchedControlSampler")
    table = sampler.balance(X, columns)
    return plot_balance(pa.table(table))
