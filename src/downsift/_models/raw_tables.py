"""Deciding, from what an estimator declares, whether a raw table must be encoded for it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
lazy from sklearn.compose import ColumnTransformer
lazy from sklearn.preprocessing import FunctionTransformer

from downsift._data.columns import get_levels
from downsift._data.inputs import as_table
from downsift._data.rows import is_hugging_face
from downsift._data.table import Table
from downsift._models.chain import is_sampler

# These take numbers, missing values and the category dtype. Other libraries may take anything.
_BOOSTING_LIBRARIES = ("lightgbm", "xgboost")


def _get_library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _list_models(steps: Sequence[Any]) -> list[Any]:
    """Return the transformers and predictors in `steps`, including nested ones."""
    nested = [value for step in steps for value in step.get_params().values()]
    return [
        value
        for value in (*steps, *nested)
        if hasattr(value, "fit")
        and not (isinstance(value, type) or is_sampler(value) or hasattr(value, "steps"))
    ]


def _may_take_text(model: Any) -> bool:
    if _get_library(model) != "sklearn":
        return _get_library(model) not in _BOOSTING_LIBRARIES
    tags = get_tags(model).input_tags
    declared_columns = getattr(model, "categorical_features", None)
    return (
        tags.string
        or tags.dict
        or (tags.categorical and hasattr(model, "transform"))
        or not (declared_columns is None or isinstance(declared_columns, str))
        or isinstance(model, ColumnTransformer | FunctionTransformer | FrozenEstimator)
        or type(model).__module__.startswith(("sklearn.dummy", "sklearn.impute"))
    )


def _takes_category_dtype(model: Any) -> bool:
    declared_columns = getattr(model, "categorical_features", None)
    return _get_library(model) in _BOOSTING_LIBRARIES or declared_columns == "from_dtype"


def _has_missing_numbers(table: Table, kinds: Sequence[str]) -> bool:
    columns = [column for column, kind in enumerate(kinds) if kind in ("number", "boolean")]
    selected = range(table.n_columns) if len(columns) == table.n_columns else columns
    return bool(np.isnan(table.get_numbers(selected).min(initial=0)))


def can_encode_for(steps: Sequence[Any]) -> bool:
    """Return whether `steps`, transformers and then an estimator, take nothing but numbers."""
    return not any(map(_may_take_text, _list_models(steps)))


def _converts_to_float(values: pa.ChunkedArray) -> bool:
    """Return whether scikit-learn reads the categories `values` as numbers."""
    try:
        np.array(get_levels(values).to_pylist(), np.float64)
    except ValueError, TypeError:
        return False
    return True


def _is_two_dimensional(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return isinstance(X[0], list | tuple | np.ndarray) and np.ndim(X[0]) == 1
    return len(getattr(X, "shape", ())) == 2


def needs_encoding(steps: Sequence[Any], X: Any) -> bool:
    """Return whether `X` has columns or missing values that `steps` cannot take."""
    if sparse.issparse(X) or not can_encode_for(steps):
        return False
    if is_hugging_face(X, "Dataset", "Column"):
        return True
    if not _is_two_dimensional(X):
        return False
    models = _list_models(steps)
    table = as_table(X)
    kinds = table.get_kinds(range(table.n_columns))
    if {*kinds} - {"number", "boolean", "empty", "category", "mixed"}:
        return True
    takes_categories = any(map(_takes_category_dtype, models))
    categories = [table.column(column) for column, kind in enumerate(kinds) if kind == "category"]
    for values in categories:
        is_taken = takes_categories and pa.types.is_dictionary(values.type)
        if not (is_taken or _converts_to_float(values)):
            return True
    # A wrapper, such as a search, may not declare what the estimator inside it accepts.
    if any(get_tags(model).input_tags.allow_nan for model in models if hasattr(model, "predict")):
        return False
    has_missing_categories = any(values.null_count for values in categories)
    return "empty" in kinds or has_missing_categories or _has_missing_numbers(table, kinds)
