"""Fitting one sampler or transformer step. Shared by pipelines and classifiers."""

from collections.abc import Collection
from typing import Any

from downsift._base.sampler import Sampler, get_last_result
from downsift._data.rows import align_index
from downsift._errors import InputTypeError
from downsift._models.fit_params import FitParams
from downsift._models.validation_sets import (
    VALIDATION_FEATURES,
    VALIDATION_PAIRS,
    Converter,
    map_features,
)

VALIDATION_SETS = VALIDATION_FEATURES | VALIDATION_PAIRS


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def is_intermediate_step(step: Any) -> bool:
    """Return whether `step` is skipped, or is either a sampler or a transformer but not both."""
    return is_skipped(step) or is_sampler(step) != hasattr(step, "transform")


def fit_step(step: Any, X: Any, y: Any, params: dict[str, dict[str, Any]]) -> tuple[Any, Any, Any]:
    """Fit `step`, and return it with its output X and y. `params` is keyed by method name."""
    if is_sampler(step):
        X, y, *_ = step.fit_resample(X, y, **params.get("fit_transform", {}))
        return step, X, y
    if hasattr(step, "fit_transform"):
        X = step.fit_transform(X, y, **params.get("fit_transform", {}))
    else:
        X = step.fit(X, y, **params.get("fit", {})).transform(X, **params.get("transform", {}))
    return step, X, align_index(y, X)


def transform_validation_sets(
    params: FitParams, transform: Converter, names: Collection[str] = VALIDATION_SETS
) -> FitParams:
    """Apply `transform` to the features in the parameters `names`."""
    return params.map_shared(lambda name, value: map_features(name, value, transform), names)


def propagate_fit_params(
    params: FitParams, step: Any, transformed_names: Collection[str] = VALIDATION_SETS
) -> FitParams:
    """Return the fit parameters for the steps after the fitted `step`.

    A sampler resamples the per-row parameters. A transformer transforms the parameters listed in
    `transformed_names`.
    """
    if not is_sampler(step):
        return transform_validation_sets(params, step.transform, transformed_names)
    if not params.per_row:
        return params
    if isinstance(step, Sampler):
        return params.take(get_last_result(step).source_rows)
    if (rows := getattr(step, "source_rows_", None)) is not None:
        return params.take(rows)
    raise InputTypeError(
        f"{', '.join(params.per_row)} cannot be resampled by {type(step).__name__}, which does "
        "not report the input index of each output row. A subclass of downsift.base.BaseSampler "
        "reports it by setting sample_indices_."
    )
