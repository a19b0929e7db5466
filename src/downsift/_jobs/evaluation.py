"""The steps that the jobs of `downsift compare` and `downsift shrink` share."""

import sys
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from downsift._base.results import format_column_names
from downsift._data.rows import take_rows
from downsift._errors import InputError
from downsift._io.atomic import AtomicOutputs
from downsift._jobs.figures import check_figure_path, check_report_path, save_figure
from downsift._jobs.file_split import FileSplit
from downsift._jobs.input_table import InputTable, should_show_progress
from downsift._jobs.options import EvaluationOptions
from downsift._splitting.folds import make_time_series_folds
from downsift.evaluation import Comparison, SmallestSample
from downsift.evaluation._targets import ThresholdTarget

MODELS = {
    "boosting": None,
    "forest": RandomForestClassifier(),
    "logistic": LogisticRegression(max_iter=1000),
}


class EvaluationReport[Result](NamedTuple):
    result: Result
    categorical: list[str]  # the names of the columns that were read as categories
    notes: list[str]
    fields: dict[str, Any]  # for JSON, in addition to those of `result`
    conclusions: list[str]  # printed after `result`
    # Why a requested threshold or file is missing. The other results are still valid.
    errors: list[str]
    output_suffix: str  # for the files of a suggested command


class FileEvaluation:
    """Reads a file as the arguments of an evaluation, and writes its plot and report."""

    def __init__(self, options: EvaluationOptions, resources: ExitStack) -> None:
        self.options = options
        self.target = ThresholdTarget(options.budget, options.min_precision, options.cost_ratio)
        check_figure_path(options.plot)
        check_report_path(options.report)
        paths = options.get_output_paths()
        self.outputs = resources.enter_context(AtomicOutputs(options.data, paths, options.force))
        directory = paths[0].resolve().parent if paths else None
        self.source = InputTable(options, resources, directory)
        self.split = FileSplit(self.source)
        self.notes: list[str] = []

    def read(self, *, needs_output_types: bool = False) -> None:
        source, split = self.source, self.split
        source.read(
            needs_features=True,
            needs_output_types=needs_output_types,
            keys=split.groups,
            ids=split.ids,
            times=split.time,
        )
        names = source.file.names
        self.feature_names = [names[column] for column in source.feature_columns]
        self.categorical = [
            names[column] for column in source.feature_columns if column in source.categorical
        ]
        self.notes.append(f"Columns used: {format_column_names(self.feature_names)}")
        self.notes += [
            f"Left out: {names[column]} ({reason})"
            for column, reason in sorted(source.left_out.items())
        ]
        self.notes += [*source.file.notes, *source.describe_merged_values()]

    def _load_features(self, row_mask: np.ndarray | None) -> tuple[Any, dict[str, Any]]:
        """Return X, and the arguments that describe its columns."""
        source = self.source
        table: Any = source.make_table(source.feature_columns, row_mask)
        if source.file.is_sparse:  # a matrix has no column names, and cannot hold the ids
            if not self.split.time:
                self.split.check_ids()
            return table.native, {"categorical": source.get_distance_parameters()["categorical"]}
        X = table.native.rename_columns(self.feature_names)
        for name in self.split.read_ids(1):  # the id columns, for the leakage checks
            if name not in self.feature_names:
                table = source.make_table([source.file.names.index(name)], row_mask, as_keys=True)
                X = X.append_column(name, table.native.column(0))
        return X, {"columns": self.feature_names, "categorical": self.categorical or None}

    def make_arguments(self, row_mask: np.ndarray | None = None) -> dict[str, Any]:
        """Load the rows in `row_mask`, by default all, and return the evaluation's arguments."""
        options, source, split = self.options, self.source, self.split
        labels = source.file.labels
        rows = np.arange(len(labels.codes)) if row_mask is None else np.flatnonzero(row_mask)
        X, column_arguments = self._load_features(row_mask)
        y = labels.classes[labels.codes[rows]]
        cv: Any = options.cv
        groups = split.get_group_codes()[rows] if split.groups else None
        if split.time:  # each distinct time is a group, so that inner folds do not split it
            ranks = split.get_time_ranks(options.cv + 1)[rows]
            order = np.argsort(ranks, kind="stable")
            X, y, groups = (take_rows(values, order) for values in (X, y, ranks))
            cv = make_time_series_folds(groups, options.cv)
            last_fold = (rows[order[side]] for side in cv[-1])
            self.notes.append(f"Last fold by {split.describe_time_ranges(*last_fold)}")
        return {
            "X": X,
            "y": y,
            "estimator": MODELS[options.model],
            "cv": cv,
            "groups": groups,
            "allow_repeated_ids": options.no_groups,
            "metric": options.metric,
            **column_arguments,
            "scale": options.scale is not False,
            "random_state": options.seed,
            "n_jobs": options.jobs,
            "verbose": sys.stderr.isatty() or should_show_progress(options.data),
            **({} if options.budget is None else {"budget": options.budget}),
        }

    def write_outputs[Result: (Comparison, SmallestSample)](
        self, result: Result, command: str
    ) -> EvaluationReport[Result]:
        """Find the requested threshold, and write the plot and the HTML report."""
        options = self.options
        result.command = command
        result.input_notes = [f"File: {options.data.name}", *self.notes[1:]]
        fields = {"unlabeled_rows": self.source.file.label_rule.n_unlabeled}
        report = EvaluationReport(
            result, self.categorical, self.notes, fields, [], [], self.source.file.output_suffix
        )
        target_values = self.target.get_values()
        try:
            if self.target:
                point = result.get_operating_point(None, **target_values)
                minority = result.to_dict()["minority"]
                report.conclusions.append(self.target.describe(point, minority, result.best))
                report.fields["operating_point"] = point
        except InputError as error:
            report.errors.append(str(error))
            target_values = {}
        if options.plot:
            save_figure(result.plot(), options.plot, self.outputs)
        if options.report:
            result.to_html(self.outputs.temporary_paths[options.report], **target_values)
        return report
