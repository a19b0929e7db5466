"""An ensemble member: a sequence of samplers, and the estimator fitted on their output."""

import copy
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import Bunch, check_array

from downsift._base.sampler import (
    Sampler,
    get_last_result,
    make_workers,
    run_sampler,
)
from downsift._base.tags import get_sampler_tags
from downsift._data.dataset import Dataset
from downsift._data.inputs import as_table, select_columns
from downsift._data.labels import Labels, read_labels
from downsift._data.rows import take_rows
from downsift._diagnostics.duplicates import hash_table_rows
from downsift._errors import InputError
from downsift._models.bootstrap import Bootstrap
from downsift._models.chain import (
    fit_step,
    is_sampler,
    propagate_fit_params,
    transform_validation_sets,
)
from downsift._models.fit_params import FitParams
from downsift._models.table_encoder import TableEncoder, get_encoder_params
from downsift._models.threads import get_max_concurrent_fits, limit_lightgbm_threads, run_tasks
from downsift._models.validation_sets import map_labels, select_column_parameter
from downsift._parallel import Workers
from downsift._text import format_items

# Each predict call holds the GIL for a fixed time, so larger blocks scale better across threads.
MIN_BLOCK_ROWS = 4096
MAX_BLOCK_ROWS = 32_768


def is_tree(estimator: Any) -> bool:
    """Return whether `estimator` is a scikit-learn tree without categorical features.

    Such trees are single-threaded, and can skip input validation after `validate_tree_input`.
    """
    is_numeric = getattr(estimator, "categorical_features", None) is None
    return is_numeric and type(estimator) in (DecisionTreeClassifier, ExtraTreeClassifier)


def validate_tree_input(X: Any) -> Any:
    """Validate `X` and convert it to the input format of trees, once for all members."""
    return check_array(
        X,
        "csr",
        accept_large_sparse=False,
        dtype=np.float32,
        order="C",
        ensure_all_finite="allow-nan",
    )


class FittedPipeline:
    """A pipeline-like ensemble member that has `steps` and predicts with the last one.

    `samplers` may include transformers. `columns` lists the column indices passed to the estimator.
    If `uses_class_codes` is True, the estimator is fitted on indices into `classes` instead of
    labels, as in scikit-learn's bagging. Also as there, `predict` and `predict_proba` expect
    `X` to contain only `columns`. If `is_weighted` is True, each kept row is weighted by the
    inverse of its inclusion probability.
    """

    def __init__(
        self,
        samplers: Sequence[Any],
        estimator: Any,
        classes: np.ndarray,
        *,
        columns: np.ndarray | None = None,
        uses_class_codes: bool = False,
        is_weighted: bool = False,
    ) -> None:
        self.samplers = samplers
        self.estimator = estimator
        self.classes = classes
        self.columns = columns
        self.uses_class_codes = uses_class_codes
        self.is_weighted = is_weighted

    def fit(
        self,
        X: Any,
        rows: np.ndarray | None,
        labels: Labels,
        params: FitParams,
        *,
        emit_warnings: bool,
    ) -> Self:
        """Fit on `rows` of `X`, or on all if None. `labels` and `params` align with `rows`."""
        is_subsample = rows is not None
        for sampler in self.samplers:
            # Resample only the row indices until a sampler needs the feature values.
            if get_sampler_tags(sampler).reads != "none" and rows is not None:
                X = take_rows(X, rows)
                rows = None
            if not isinstance(sampler, Sampler):
                _, X, y = fit_step(sampler, X, labels.classes[labels.codes], {})
                labels = read_labels(y)
                params = self._propagate_through_custom_step(params, sampler, X)
                continue
            with make_workers(sampler) as workers:
                table = (
                    X if rows is None else np.broadcast_to(0, (len(rows), as_table(X).n_columns))
                )
                data = Dataset(
                    table, replace(labels, is_subsample=True) if is_subsample else labels, workers
                )
                result = run_sampler(sampler, data, is_inner=not emit_warnings)
            if result.synthetic is None or get_sampler_tags(sampler).reads == "none":
                rows = result.source_rows if rows is None else rows[result.source_rows]
            else:
                X = data.build_output_rows(result.kept, result.synthetic, result.interpolated)
            is_subsample |= isinstance(sampler, Bootstrap)
            labels = labels.take(result.source_rows)
            params = propagate_fit_params(params, sampler)
            if self.is_weighted:
                factors = 1 / sampler.inclusion_probability_
                params = params.scale_sample_weight(factors, self.estimator)
        codes = np.searchsorted(self.classes, labels.classes)[labels.codes]
        self.counts = np.bincount(codes, minlength=len(self.classes))
        params = self._convert_params(params, X)
        X = self._select_columns(X if rows is None else take_rows(X, rows))
        with limit_lightgbm_threads(self.estimator):
            y = codes if self.uses_class_codes else self.classes[codes]
            self.estimator.fit(X, y, **params.align_index(X).to_fit_kwargs(self.estimator))
        return self

    def _propagate_through_custom_step(self, params: FitParams, step: Any, X: Any) -> FitParams:
        """If `step` reports no source rows, identical rows of its output `X` share a row id."""
        id_names = params.per_row.keys() & get_encoder_params(self.estimator, row_ids=None)
        if not id_names or not is_sampler(step) or getattr(step, "source_rows_", None) is not None:
            return propagate_fit_params(params, step)
        others = {name: value for name, value in params.per_row.items() if name not in id_names}
        params = propagate_fit_params(replace(params, per_row=others), step)
        return replace(params, per_row=dict.fromkeys(id_names, hash_table_rows(as_table(X))))

    @property
    def encoder(self) -> TableEncoder | None:
        """The last step before the estimator, if it encodes a raw table."""
        step = self.samplers[-1] if self.samplers else None
        return step if isinstance(step, TableEncoder) else None

    def _convert_params(self, params: FitParams, X: Any) -> FitParams:
        """Apply the member's label encoding and column selection to the fit parameters."""
        if self.uses_class_codes:
            params = params.map_shared(functools.partial(map_labels, convert=self._encode_labels))
        if self.columns is None:
            return params
        names = [*map(as_table(X).get_name, self.columns.tolist())]
        select = functools.partial(select_column_parameter, columns=self.columns, names=names)
        return transform_validation_sets(params.map_shared(select), self._select_columns)

    def _encode_labels(self, y: Any) -> np.ndarray:
        labels = read_labels(y)
        if unknown_labels := sorted({*labels.classes.tolist()} - {*self.classes.tolist()}):
            raise InputError(
                f"The validation set has labels that y lacks: {format_items(unknown_labels)}."
            )
        return np.searchsorted(self.classes, labels.classes)[labels.codes]

    def with_estimator(self, estimator: Any) -> FittedPipeline:
        """Return a copy of this member that uses another fitted `estimator`."""
        for step in self.samplers:
            if not is_sampler(step) or get_sampler_tags(step).inclusion_varies:
                raise InputError(
                    "estimators_ contains an estimator from another fit, which cannot be used with "
                    f"this fit's {type(step).__name__}."
                )
        if not np.array_equal(estimator.classes_, self.estimator.classes_):
            raise InputError(
                "estimators_ contains an estimator fitted on other classes: expected "
                f"{self.estimator.classes_}, got {estimator.classes_}."
            )
        member = copy.copy(self)
        member.estimator = estimator
        return member

    def apply_transformers(self, X: Any, n_steps: int | None = None) -> Any:
        """Apply the transformers among the first `n_steps` steps (default: all) to `X`."""
        for step in self.samplers[:n_steps]:
            X = X if is_sampler(step) else step.transform(X)
        return X

    def _select_columns(self, X: Any) -> Any:
        return X if self.columns is None else select_columns(X, self.columns.tolist())

    def _expand_to_all_classes(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        """Add a `fill_value` column for each class that a sampler or a fold removed."""
        if values.shape[1] == len(self.classes):
            return values
        fitted_classes = self.estimator.classes_
        expanded = np.full((len(values), len(self.classes)), fill_value)
        expanded[
            :,
            fitted_classes
            if self.uses_class_codes
            else np.searchsorted(self.classes, fitted_classes),
        ] = values
        return expanded

    def _call_estimator(self, method: str, X: Any, is_validated: bool) -> np.ndarray:
        X = self._select_columns(self.apply_transformers(X))
        if is_validated and is_tree(self.estimator):
            return getattr(self.estimator, method)(X, check_input=False)
        with limit_lightgbm_threads(self.estimator):
            return np.asarray(getattr(self.estimator, method)(X))

    def predict_codes(self, X: Any, is_validated: bool = False) -> np.ndarray:
        """Return the code of each row's predicted class.

        `is_validated` means that `X` is the output of `validate_tree_input`.
        """
        predicted = self._call_estimator("predict", X, is_validated).ravel()
        return predicted if self.uses_class_codes else np.searchsorted(self.classes, predicted)

    def predict_all_class_probabilities(self, X: Any, is_validated: bool = False) -> np.ndarray:
        """Return one column per class; one-hot if the estimator has no `predict_proba`."""
        if not hasattr(self.estimator, "predict_proba"):
            return np.eye(len(self.classes))[self.predict_codes(X)]
        return self._expand_to_all_classes(
            self._call_estimator("predict_proba", X, is_validated), 0.0
        )

    def predict_margins(self, X: Any) -> np.ndarray:
        """Return the decision function with one column per class, even for two classes."""
        scores = self._call_estimator("decision_function", X, False)
        scores = np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
        if scores.shape[1] != len(self.estimator.classes_):
            raise InputError(
                "decision_function must return one column per class "
                f"({len(self.estimator.classes_)}); got {scores.shape[1]}. "
                "Set decision_function_shape='ovr'."
            )
        return self._expand_to_all_classes(scores, -np.inf)

    def inclusion_probabilities(self, X: Any) -> np.ndarray:
        """Return the probability of being kept per row and class, using 1 where unknown."""
        inclusion = np.ones((1, len(self.classes)))
        # A weighted fit has no sampling bias left to correct.
        for index, sampler in enumerate(() if self.is_weighted else self.samplers):
            if (tags := get_sampler_tags(sampler)).inclusion != "unknown":
                sampler_input = self.apply_transformers(X, index) if tags.inclusion_varies else X
                sampler_inclusion = sampler.inclusion_probabilities(sampler_input)
                step_inclusion = np.ones((len(sampler_inclusion), len(self.classes)))
                step_inclusion[
                    :, np.searchsorted(self.classes, get_last_result(sampler).classes)
                ] = sampler_inclusion
                inclusion = inclusion * step_inclusion
        return np.where(inclusion > 0, inclusion, 1)  # no correction for a class never kept

    @property
    def steps(self) -> list[tuple[str, Any]]:
        samplers = [sampler for sampler in self.samplers if not isinstance(sampler, Bootstrap)]
        return [*(("sampler", sampler) for sampler in samplers), ("classifier", self.estimator)]

    @property
    def named_steps(self) -> Bunch:
        return Bunch(**dict(self.steps))

    def __getitem__(self, step: int | str) -> Any:
        return self.named_steps[step] if isinstance(step, str) else self.steps[step][1]

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator.classes_

    def predict(self, X: Any) -> np.ndarray:
        return self.estimator.predict(self.apply_transformers(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator.predict_proba(self.apply_transformers(X))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.steps})"


def average_arrays(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the elementwise float64 mean, holding one input array in memory at a time."""
    total: Any = np.zeros(1)
    count = 0
    for array in arrays:
        total = total + array
        count += 1
    return total / count


def predict_mean_probabilities(
    members: Sequence[FittedPipeline], X: Any, is_validated: bool, n_threads: int
) -> np.ndarray:
    """Return the members' mean class probabilities.

    Trees divide the rows among `n_threads` threads. Other estimators divide the members.
    """
    if not (is_validated and is_tree(members[0].estimator)):
        tasks = [functools.partial(member.predict_all_class_probabilities, X) for member in members]
        if len(members) == 1 or getattr(X, "shape", (0,))[0] < MIN_BLOCK_ROWS:
            return average_arrays(task() for task in tasks)
        n_jobs = get_max_concurrent_fits(members[0].estimator, n_threads)
        # In batches, so that memory does not grow with the number of members.
        batches = itertools.batched(tasks, 4 * n_jobs, strict=False)
        return average_arrays(*run_tasks(batch, n_threads, n_jobs) for batch in batches)
    total = np.zeros((X.shape[0], len(members[0].classes)))

    def accumulate_block(start: int, stop: int) -> None:
        block = X[start:stop]
        for member in members:
            total[start:stop] += member.predict_all_class_probabilities(block, is_validated)

    with Workers(n_threads) as workers:
        block_rows = min(max(-(-len(total) // n_threads), MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
        workers.run(accumulate_block, len(total), block_rows)
    return total / len(members) if len(members) > 1 else total
