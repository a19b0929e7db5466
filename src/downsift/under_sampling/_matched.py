"""Matched controls, for case-control and cohort studies."""

from collections.abc import Hashable, Mapping
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy.special import expit

from downsift._base import checks
from downsift._base.distance_sampler import DistanceSampler
from downsift._base.parameter_types import ColumnSelection, TableLike
from downsift._base.results import ColumnUsage, Reasons, Result
from downsift._base.sampler import Plan, declare_parameters, get_last_result
from downsift._base.tags import SamplerTags
from downsift._data.column_roles import get_used_columns
from downsift._data.columns import normalize_values
from downsift._data.dataset import Dataset
from downsift._data.frames import get_frame_library, to_frame
from downsift._data.groups import Groups
from downsift._data.inputs import as_table
from downsift._data.preprocessor import DistanceConfig, Preprocessor
from downsift._data.preprocessor_fit import fit_preprocessor
from downsift._data.table import get_column_index
from downsift._diagnostics.balance import (
    BalanceSamples,
    compute_balance_table,
    format_covariate_name,
)
from downsift._errors import InputError
from downsift._kernels.distance import Dense
from downsift._methods.allowed_pairs import Constraints
from downsift._methods.matching import match_controls
from downsift._neighbors.index import DistanceScale
from downsift._neighbors.points import make_dense_points, to_matrix
from downsift._text import format_items, format_suggestion, warn
from downsift.under_sampling._match_columns import (
    convert_caliper,
    find_label_copies,
    hash_index,
    reject_id_columns,
)
from downsift.under_sampling._match_distances import (
    compute_pair_distances,
    compute_propensity_logits,
    whiten_features,
)

MAX_BALANCED_SMD = 0.25  # above this, regression adjustment is unreliable
MAX_DENSE_ELEMENTS = 1 << 28  # limit for converting sparse features to a dense array
REASONS = (
    "no case needed it as a control",
    "it has a missing value in an exact or caliper column",
    "no control has the same values in the exact columns",
    "no control is within the calipers",
    "every control that it is allowed went to a nearer case",
)
UNUSED, MISSING, NO_STRATUM, OUTSIDE_CALIPER, CONTROLS_EXHAUSTED = range(len(REASONS))


@declare_parameters
class MatchedControlSampler(DistanceSampler):
    """Under-sample by matching each case to its nearest controls.

    Matching is greedy and runs in `n_controls` rounds. Each round repeatedly selects the nearest
    eligible pair of an unused control and a case not yet matched in that round, until no such pair
    remains. No case therefore receives a second control while another could receive its first.

    Parameters
    ----------
    n_controls : int, default=1
        Maximum number of controls for each case.
    exact : str, int, slice, array-like or None, default=None
        Names or indices of the columns in which a case and its control must be equal. A row with
        a missing value in an `exact` or `caliper` column is not matched.
    caliper : dict or None, default=None
        Maps a column to the maximum difference between a case and its control, in the column's
        units, or in days for a date. A time of day or a duration requires a timedelta or a string
        such as "30min" (units: s, min, h, d). With `distance="propensity"`, the key "propensity"
        sets a caliper in standard deviations of the logit.
    replacement : bool, default=False
        Whether a control may be matched to more than one case.
    distance : {"euclidean", "mahalanobis", "propensity"}, default="euclidean"
        Matching distance. "mahalanobis" uses the pooled within-class covariance. "propensity" uses
        the logit of a logistic regression on the distance columns.
    cases : class label or None, default=None
        Class of the cases. None uses the minority class. All other classes supply controls, except
        rare classes (fewer than 5 rows and less than 1% of all rows).
    unmatched : {"drop", "keep"}, default="drop"
        Whether to drop or keep the cases that have no control.
    scale : bool or "auto", default=True
        Whether to standardize numeric columns. "auto" standardizes them if the columns used
        include text, categories or dates.

    Attributes
    ----------
    matches_ : ndarray of shape (n_pairs, 2)
        Input indices of the case and the control of each pair, sorted by case and then by round.
    matched_set_ : ndarray of shape (n_samples_new,)
        Index of the matched set of each output row, or -1 if it is in no set. A control appears in
        the output once for each case that it is matched to.
    weights_ : ndarray of shape (n_samples_new,)
        Matching weight of each output row, for the average effect among the cases. A matched case
        has 1, and a row in no set has 0. A control's weight is proportional to 1 / (controls in
        its set), and scaled so that the distinct controls average 1.
    distances_ : ndarray of shape (n_samples_new,)
        For each control in the output, the distance to its case; NaN for the other rows. With
        `distance="propensity"`, it is the difference of the logits.
    propensity_scores_ : ndarray of shape (n_samples,)
        Each input row's estimated probability of being a case. Defined only if
        `distance="propensity"`.
    unmatched_cases_ : ndarray of shape (n_unmatched,)
        Input indices of the cases that have no control.
    sampling_strategy_ : dict
        Maps each control class to the maximum number of rows that it could supply.

    See Also
    --------
    RandomUnderSampler : With `by`, sample at random within groups.

    Examples
    --------
    >>> X, y = [[50], [70], [30], [52], [69], [90]], [1, 1, 0, 0, 0, 0]
    >>> sampler = MatchedControlSampler()
    >>> sampler.fit_resample(X, y)[0], sampler.matched_set_
    ([[50], [70], [52], [69]], array([0, 1, 0, 1]))
    """

    n_controls: int = field(default=1, kw_only=False)
    exact: ColumnSelection = None
    caliper: Mapping[Any, Any] | None = None
    replacement: bool = False
    distance: str = "euclidean"
    cases: Hashable = None
    unmatched: str = "drop"
    scale: bool | str = True

    sampling_strategy: ClassVar[str] = "auto"  # type: ignore[misc]
    _tags = SamplerTags("bypass", dask_alternative="RandomUnderSampler", matches=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        checks.check_integer("n_controls", self.n_controls)
        checks.check_bool("replacement", self.replacement)
        checks.check_choice("distance", self.distance, ("euclidean", "mahalanobis", "propensity"))
        checks.check_choice("unmatched", self.unmatched, ("drop", "keep"))
        checks.check_has_attribute("caliper", self.caliper, "items", "a dict from column to width")
        if self.metric == "cosine" and self.distance != "euclidean":
            raise InputError(
                f"metric='cosine' requires distance='euclidean'; got distance={self.distance!r}."
            )

    def _get_case_code(self, data: Dataset) -> int:
        classes = data.labels.classes.tolist()
        if self.cases is not None and self.cases not in classes:
            hint = (
                format_suggestion(self.cases, classes)
                or f" Its classes are {format_items(classes)}."
            )
            raise InputError(f"cases names the class {self.cases!r}, which y lacks.{hint}")
        return data.minority if self.cases is None else classes.index(self.cases)

    def _make_plan(self, data: Dataset) -> Plan:
        case_code = self._get_case_code(data)
        max_controls = self.n_controls * int(data.counts[case_code])
        return {
            code: max_controls
            for code in np.flatnonzero(~data.rare_class_mask).tolist()
            if code != case_code
        }

    def _make_points(self, data: Dataset, config: DistanceConfig, is_case: np.ndarray) -> Dense:
        if self.distance != "euclidean":
            preprocessor = data.fit_preprocessor(config)
            reject_id_columns(data, preprocessor)
            features = preprocessor.build_one_hot_features(data.table)
            if self.distance == "mahalanobis":
                return make_dense_points(whiten_features(features, is_case))
            return make_dense_points(compute_propensity_logits(features, is_case)[:, None])
        points = data.get_local_space(config).points
        if isinstance(points, Dense):
            return points
        if points.width * len(is_case) > MAX_DENSE_ELEMENTS:
            raise InputError(
                f"X is too wide for matching: {len(is_case):,} rows by {points.width:,} columns "
                f"exceeds {MAX_DENSE_ELEMENTS:,} values. "
                "Use distance='propensity', or fewer columns."
            )
        return make_dense_points(to_matrix(points).toarray())  # type: ignore[union-attr]

    def _resolve_calipers(
        self, data: Dataset, points: Dense
    ) -> Mapping[int, tuple[np.ndarray, float]]:
        """Return (values, width) by column index. The propensity caliper has the key -1."""
        calipers = {}
        for name, width in (self.caliper or {}).items():
            if name == "propensity" and self.distance == "propensity":
                logits = points.values[:, 0]
                calipers[-1] = (
                    logits,
                    checks.check_non_negative("caliper", width) * logits.std(ddof=1),
                )
                continue
            if name == "propensity" and name not in (data.source.names or ()):
                raise InputError(
                    "A caliper on the propensity requires `distance='propensity'`; "
                    f"got {self.distance!r}."
                )
            for column in data.source.locate([name], "caliper"):
                dtype = data.table.column(column).type
                width = min(convert_caliper(name, width, dtype), 1e300)
                calipers[column] = data.table.get_numbers([column])[:, 0], width
        return calipers

    def _make_constraints(self, data: Dataset, points: Dense) -> tuple[Constraints, np.ndarray]:
        """Return the constraints, and a mask of the rows with no missing value in their columns."""
        n_rows = len(data.codes)
        exact = data.source.locate(self.exact, "exact")
        calipers = self._resolve_calipers(data, points)
        self._constrained_columns = exact, [column for column in calipers if column >= 0]
        columns, widths = (
            zip(*calipers.values(), strict=True) if calipers else ([np.zeros(n_rows)], [0])
        )
        values = np.column_stack(columns).astype(np.float64)
        is_complete: Any = np.isfinite(values).all(axis=1)
        for column in exact:
            is_complete &= normalize_values(data.table.column(column)).is_valid().to_numpy()
        strata = Groups(data.source, exact).row_codes if exact else np.zeros(n_rows, np.int32)
        epsilons = np.array([np.finfo(column.dtype).eps for column in columns])
        return Constraints(strata, values, np.array(widths, np.float64), epsilons), is_complete

    def _resample(self, data: Dataset, plan: Plan) -> Result:
        is_case = data.codes == self._get_case_code(data)
        is_control = np.isin(data.codes, list(plan))
        config = self._get_distance_config()
        if self.distance != "euclidean":
            config = config._replace(scale=True)
        if label_copies := find_label_copies(data, get_used_columns(data.source, config)):
            ignored = {*data.source.locate(config.ignore, "ignore"), *label_copies}
            config = config._replace(ignore=data.source.to_mask(ignored))
        points = self._make_points(data, config, is_case)
        constraints, is_complete = self._make_constraints(data, points)
        cases = np.flatnonzero(is_case & is_complete)
        controls = np.flatnonzero(is_control & is_complete)
        self.matches_, cases_with_candidates = match_controls(
            points, constraints, cases, controls, self.n_controls, self.replacement, data.workers
        )
        strata = constraints.strata
        # A stratum is a set of rows with equal values in the `exact` columns.
        control_counts, case_counts = (
            np.bincount(strata[rows], minlength=strata.max() + 1) for rows in (controls, cases)
        )
        self._stratum_candidate_counts = (
            np.where(is_case, control_counts[strata], case_counts[strata]) * is_complete
        )
        self._stratum_candidate_counts = self._stratum_candidate_counts.astype(np.int32)
        self._reason_codes = np.select(
            [~is_complete, ~is_case, self._stratum_candidate_counts == 0],
            [MISSING, UNUSED, NO_STRATUM],
            OUTSIDE_CALIPER,
        ).astype(np.int8)
        self._reason_codes[cases_with_candidates] = CONTROLS_EXHAUSTED
        matched, set_indices, set_sizes = np.unique(
            self.matches_[:, 0], return_inverse=True, return_counts=True
        )
        self.unmatched_cases_ = np.setdiff1d(np.flatnonzero(is_case), matched)
        self._report_unmatched(len(matched))
        row_groups = (
            np.flatnonzero(is_case),
            np.flatnonzero(is_control),
            matched,
            self.matches_[:, 1],
        )
        preprocessor = data.find_preprocessor(config)
        assert preprocessor
        set_weights = 1 / set_sizes[set_indices]
        self._balance_samples = BalanceSamples(*row_groups, set_weights)
        self._set_balance(data, preprocessor)
        if self.distance == "propensity":
            self.propensity_scores_ = expit(points.values[:, 0])

        is_kept_unmatched = ~is_case & ~is_control
        is_kept_unmatched[self.unmatched_cases_] = self.unmatched == "keep"
        kept_unmatched_rows = np.flatnonzero(is_kept_unmatched)
        rows = np.concatenate([matched, self.matches_[:, 1], kept_unmatched_rows])
        order = np.argsort(rows, kind="stable")

        def arrange_by_output_row(case_values: Any, control_values: Any, other: float) -> Any:
            case_values = np.broadcast_to(case_values, len(matched))
            others = np.full(len(kept_unmatched_rows), other)
            return np.concatenate([case_values, control_values, others])[order]

        self.matched_set_ = arrange_by_output_row(np.arange(len(matched)), set_indices, -1)
        controls_per_case = len(np.unique(self.matches_[:, 1])) / len(matched)
        self.weights_ = arrange_by_output_row(1.0, set_weights * controls_per_case, 0.0)
        is_euclidean = self.distance == "euclidean"
        scale = data.get_space(config).distance_scale if is_euclidean else DistanceScale()
        distances = compute_pair_distances(points, self.matches_, scale)
        self.distances_ = arrange_by_output_row(np.nan, distances, np.nan)
        result = Result.from_kept_rows(data, rows[order])
        metric = self.metric if is_euclidean else self.distance
        result.column_usage = ColumnUsage.from_preprocessor(preprocessor)._replace(
            metric=metric, same_as_label=label_copies
        )
        return result

    def _report_unmatched(self, n_matched: int) -> None:
        counts = np.bincount(self._reason_codes[self.unmatched_cases_])
        causes = "; ".join(
            f"for {count:,}, {REASONS[reason_code]}"
            for reason_code, count in enumerate(counts)
            if count
        )
        total = n_matched + len(self.unmatched_cases_)
        if not n_matched:
            raise InputError(f"No case is allowed any control: {causes}. Relax a constraint.")
        if causes and self.unmatched == "drop":
            warn(
                f"{total - n_matched:,} of {total:,} cases got no control, and are dropped: "
                f"{causes}."
            )

    def _set_balance(self, data: Dataset, preprocessor: Preprocessor) -> None:
        exact, caliper_columns = self._constrained_columns
        numeric_features = list(preprocessor.numeric)
        categories = list(preprocessor.categories)
        for column in sorted(
            {*exact, *caliper_columns} - {*map(get_column_index, numeric_features), *categories}
        ):
            (categories if column in exact else numeric_features).append(column)
        self._balance = compute_balance_table(
            data.table, numeric_features, categories, self._balance_samples
        )
        self._index_hashes = hash_index(data.table.native)
        self._frame_library = get_frame_library(data.table.native)
        imbalanced = {
            format_covariate_name(record): record["smd_after"]
            for record in self._balance.to_pylist()
            if abs(record["smd_after"] or 0) > MAX_BALANCED_SMD
        }
        if imbalanced:
            least_balanced = max(imbalanced, key=lambda name: abs(imbalanced[name]))
            warn(
                f"After matching, {len(imbalanced)} covariate(s) have a standardized mean "
                f"difference above {MAX_BALANCED_SMD}; "
                f"the largest is {imbalanced[least_balanced]:+.2f}, for {least_balanced!r}. "
                "Add a caliper, or request fewer controls."
            )

    def balance(
        self,
        X: TableLike | None = None,
        columns: ColumnSelection = None,
        categorical: ColumnSelection = None,
    ) -> Any:
        """Compute covariate balance before and after matching.

        The standardized mean difference (SMD) is the difference between the case and control
        means, divided by the square root of the mean of their variances before matching. After
        matching, each control is weighted by 1 / (number of controls in its matched set).

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_columns) or None, default=None
            Further covariates, which need not have been matched on. It has the rows that were
            passed to `fit_resample`, in the same order.
        columns : str, int, slice, array-like or None, default=None
            The columns of `X` to report after the matched ones. None selects all.
        categorical : str, int, slice, array-like or None, default=None
            The numeric columns of `X` to treat as categorical.

        Returns
        -------
        balance : dataframe
            Means and SMD before and after matching, in the dataframe library of the input. A
            numeric column has one row. A categorical column has one row for each level, limited
            to the 20 least balanced levels.
        """
        n_rows = get_last_result(self).class_counts[:, 0].sum()
        if X is None:
            if columns is not None:
                raise InputError("columns requires X, since a fitted sampler stores no data.")
            return to_frame(self._balance, self._frame_library)
        table = as_table(X)
        if table.n_rows != n_rows:
            raise InputError(
                f"X must have the {n_rows:,} rows that fit_resample received; got {table.n_rows:,}."
            )
        if (
            self._index_hashes
            and (hashes := hash_index(X))
            and hashes.is_reordering_of(self._index_hashes)
        ):
            raise InputError(
                "X has the index of the rows that fit_resample received, but in another order. "
                "Pass them in the same order."
            )
        roles = fit_preprocessor(table, DistanceConfig(columns, None, categorical, scale=True))
        added = compute_balance_table(table, roles.numeric, roles.categories, self._balance_samples)
        replaced_names = added["column"].to_pylist() if table.names else []
        records = [
            record for record in self._balance.to_pylist() if record["column"] not in replaced_names
        ]
        records += added.to_pylist()
        return to_frame(pa.Table.from_pylist(records), self._frame_library)

    def _get_removal_reasons(self, data: Dataset, removed: np.ndarray) -> Reasons:
        return Reasons(
            REASONS,
            self._reason_codes[removed],
            {"others_in_stratum": self._stratum_candidate_counts[removed]},
        )
