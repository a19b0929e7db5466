"""Converting a raw table to a numeric matrix for a model."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from downsift._base.checks import check_columns
from downsift._data.inputs import as_table
from downsift._data.labels import read_labels
from downsift._data.preprocessor import DistanceConfig
from downsift._data.preprocessor_fit import fit_preprocessor
from downsift._data.table import Element, get_column_index
from downsift._data.target_encoding import TargetEncoder

MAX_DENSE_COLUMNS = 500  # one-hot matrices up to this width are dense, which every model accepts


class TableEncoder(BaseEstimator):
    """Impute and scale as the samplers do, and encode the categories.

    `for_trees` selects target encoding instead of one-hot encoding.
    """

    def __init__(self, config: DistanceConfig, *, for_trees: bool) -> None:
        self.config = config
        self.for_trees = for_trees

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None, row_ids: Any = None) -> Any:
        check_columns(self, X, reset=True)
        table = as_table(X)
        self._input_names = [str(name) for name in table.names or ()] or [
            f"x{column}" for column in range(table.n_columns)
        ]
        self.encoder_ = TargetEncoder(fit_preprocessor(table, self.config).with_sorted_levels())
        if not self.for_trees:
            return self.transform(X)
        features = self.encoder_.preprocessor.make_features(table)
        return self.encoder_.fit_transform(features, read_labels(y).codes, sample_weight, row_ids)

    def transform(self, X: Any) -> Any:
        check_columns(self, X, reset=False)
        if self.for_trees:
            return self.encoder_.transform(as_table(X))
        features = self.encoder_.preprocessor.build_one_hot_features(as_table(X))
        is_one_hot = sparse.issparse(features) and not sparse.issparse(X)
        return (
            features.toarray()
            if is_one_hot and features.shape[1] <= MAX_DENSE_COLUMNS
            else features
        )

    def _iterate_output_columns(self) -> Iterator[tuple[int, str]]:
        """Yield the input column of each output column, and the suffix of its name."""
        preprocessor = self.encoder_.preprocessor
        for feature in preprocessor.numeric:
            suffix = f"[{feature.offset}]" if isinstance(feature, Element) else ""
            yield get_column_index(feature), suffix
        for index, column in enumerate(preprocessor.categories):
            if self.encoder_.rates:
                suffixes = [f"_rate{code}" for code in range(self.encoder_.rates[index].shape[1])]
            else:
                suffixes = [
                    f"_{level}" for level in (*preprocessor.levels[index].to_pylist(), "unseen")
                ]
            yield from ((column, suffix) for suffix in suffixes)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = self._input_names if input_features is None else input_features
        return np.array(
            [f"{names[column]}{suffix}" for column, suffix in self._iterate_output_columns()],
            object,
        )

    def get_input_columns(self) -> list[int]:
        return [column for column, _ in self._iterate_output_columns()]

    def sum_by_input_column(self, values: np.ndarray) -> np.ndarray:
        columns = self.get_input_columns()
        if len(values) != len(columns):
            raise AttributeError("The estimator has a transformer that changes the columns.")
        return np.bincount(columns, values, len(self._input_names))


def get_encoder_params(estimator: Any, **values: Any) -> dict[str, Any]:
    """Return the fit parameters that pass `values` to a pipeline's target encoder, if any."""
    name, first_step = estimator.steps[0] if isinstance(estimator, Pipeline) else (None, None)
    if not (isinstance(first_step, TableEncoder) and first_step.for_trees):
        return {}
    return {f"{name}__{key}": value for key, value in values.items()}
