"""The job of `downsift resample`."""

import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from downsift._base.registry import make_sampler
from downsift._base.results import Result, build_explanation
from downsift._base.sampler import make_workers, run_sampler
from downsift._base.tags import get_sampler_tags
from downsift._data.arrays import SparseTable
from downsift._data.dataset import Dataset
from downsift._data.preprocessor import DistanceConfig
from downsift._data.synthetic_columns import generate_columns
from downsift._data.table import Source
from downsift._diagnostics.duplicates import DuplicateCount, count_duplicates, is_hashable
from downsift._diagnostics.identifiers import FREE_TEXT
from downsift._diagnostics.repeated_ids import compute_id_overlap, describe_id_overlap
from downsift._errors import InputError, MissingDependencyError
from downsift._io.atomic import AtomicOutputs
from downsift._io.formats import (
    check_table_path,
    get_output_format,
    open_writer,
    prepare_output,
    write_table,
)
from downsift._io.reader import ColumnOverrides
from downsift._io.writer import Writer, copy_rows
from downsift._jobs.figures import check_figure_path, save_figure
from downsift._jobs.file_split import FileSplit
from downsift._jobs.input_table import InputTable, should_show_progress
from downsift._jobs.matching import (
    MatchingColumns,
    describe_matching,
)
from downsift._jobs.options import ResampleOptions
from downsift._jobs.resample_report import ResampleReport
from downsift._jobs.sampler_setup import (
    check_method_options,
    configure_sampler,
    needs_weights,
    resolve_method,
)
from downsift._parallel import Workers, limit_job_threads
lazy from downsift._drawing.balance import plot_balance
lazy from downsift._drawing.scatter import plot_before_after
lazy from downsift._io.sparse.reader import GENERATED_CELLS, GeneratedCells

CONNECT_TIMEOUT_SECONDS = 10
MAX_CLUSTER_ATTEMPTS = 3


def _connect_to_cluster(address: str, resources: ExitStack) -> None:
    try:
        from distributed import Client
    except ImportError:
        raise MissingDependencyError("`scheduler`", "dask") from None
    try:
        resources.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS))
    except ValueError as error:
        raise InputError(f"`scheduler` is not a valid address; got {address!r}: {error}") from None


def _get_generated_columns(
    data: Dataset, result: Result, file_columns: list[int]
) -> ColumnOverrides:
    if result.synthetic is None or not len(result.interpolated):
        return {}
    if isinstance(data.table, SparseTable):
        matrix = result.synthetic.generate_sparse(data.table.select(result.interpolated))
        columns = np.take(file_columns, result.interpolated)
        return {GENERATED_CELLS: GeneratedCells(matrix, columns)}
    generated = generate_columns(data.table, result.synthetic, result.interpolated)
    with limit_job_threads(data.workers.threads, 1):
        return {file_columns[index]: values for index, values in generated}


def resample_file(options: ResampleOptions) -> ResampleReport:
    options = dataclasses.replace(options, method=resolve_method(options.method))
    check_method_options(options)
    table_paths = [options.output, options.test_output, options.explain]
    for path in filter(None, table_paths):
        get_output_format(path)
    if options.explain:
        check_table_path(options.explain)
    check_figure_path(options.plot)
    with (
        AtomicOutputs(options.data, [*table_paths, options.plot], options.force) as outputs,
        ExitStack() as resources,
    ):
        if options.scheduler:
            _connect_to_cluster(options.scheduler, resources)
        job = _ResampleJob(options, InputTable(options, resources, options.output.resolve().parent))
        job.read(outputs)
        job.split_rows()
        job.resample()
        job.write(outputs, resources)
    return job.make_report()


class _ResampleJob:
    """One resampling of a file. The sampler sees the training rows: those not held out."""

    def __init__(self, options: ResampleOptions, source: InputTable) -> None:
        self.options = options
        self.source = source
        self.sampler = make_sampler(options.method, options.seed)
        self.tags = get_sampler_tags(self.sampler)
        self.reads_features = (
            self.tags.reads == "features" and self.sampler._get_distance_config() is not None
        )
        self.by = source.locate(options.by, "by")
        self.matching = MatchingColumns(options, source) if self.tags.matches else None
        self.extra_names = [*filter(None, [options.probability_column])]
        if self.matching:
            self.extra_names = self.matching.get_output_names()
        self.split = None if options.test_size is None else FileSplit(source)
        self.training_mask: np.ndarray | None = None
        self.test_rows = np.empty(0, np.int64)
        self.duplicates = DuplicateCount(0, 0)
        self.split_notes: list[str] = []

    def read(self, outputs: AtomicOutputs) -> None:
        options = self.options
        source = self.source
        if names := [name for name in self.extra_names if name in source.file.names]:
            raise InputError(
                f"The file already has a column {names[0]!r}. "
                "The output adds one with that name, so rename it."
            )
        formats = [prepare_output(source.file, options.output, outputs, self.extra_names)]
        if options.test_output:
            formats.append(prepare_output(source.file, options.test_output, outputs))
        split = self.split
        exact, calipers = (
            (self.matching.exact, self.matching.calipers) if self.matching else ([], [])
        )
        balance_columns = self.matching.balance_columns if self.matching else []
        source.read(
            needs_features=self.reads_features or options.plot is not None,
            should_count_duplicates=split is not None,
            needs_output_types=any(file_format.has_types for file_format in formats),
            keys=[*self.by, *(split.groups if split else ())],
            ids=split.ids if split else (),
            times=split.time if split else (),
            exact=exact,
            calipers=[*calipers, *balance_columns],
        )
        self.labels = source.file.labels
        self.columns = sorted({*source.feature_columns, *exact, *calipers})
        self.merged_values = source.merged_values if self.reads_features else {}

    def split_rows(self) -> None:
        if self.split is None or self.options.test_size is None:
            return
        self.test_rows = self.split.choose_test_rows(self.options.test_size)
        self.training_mask = np.ones(len(self.labels.codes), bool)
        self.training_mask[self.test_rows] = False
        training_rows = np.flatnonzero(self.training_mask)
        folds = [(training_rows, self.test_rows)]
        source = self.source
        columns = source.feature_columns or source.get_free_text_columns()
        if not source.file.is_sparse:
            columns = [
                column for column in columns if is_hashable(source.read_column(column, 1).type)
            ]
        if columns:
            table = source.make_table(columns, streams=True)
            self.duplicates = count_duplicates(table, range(len(columns)), self.labels.codes, folds)
            self.split_notes.append(str(self.duplicates))
        if self.split.time:
            self.split_notes.append(f"Split by {self.split.describe_time_ranges(*folds[0])}")
            ids = self.split.read_ids().items()
            overlap = {
                name: fraction
                for name, values in ids
                if (fraction := compute_id_overlap(values, folds))
            }
            self.split_notes += describe_id_overlap(overlap)
        self.labels = self.labels.take(training_rows)

    def resample(self) -> None:
        source = self.source
        parameters = source.get_distance_parameters(self.columns) if self.reads_features else {}
        if self.matching:
            parameters |= self.matching.get_parameters()
        if self.by:
            parameters["by"] = [True] * len(self.by)
        parameters |= {
            "n_jobs": self.options.jobs,
            "verbose": should_show_progress(source.file.path),
        }
        configure_sampler(self.sampler, self.options, self.labels.classes.tolist(), **parameters)
        for attempt in range(1, MAX_CLUSTER_ATTEMPTS + 1):
            try:
                self._run_sampler()
                break
            except CancelledError as error:  # Dask cannot recompute sent chunks, so send them again
                if attempt == MAX_CLUSTER_ATTEMPTS:
                    raise OSError(
                        f"Dask cancelled the computation in all {attempt} attempts. Check that "
                        f"the cluster has workers with enough memory. Dask error: {error}"
                    ) from None
        source.file.chunks.clear()

    def _run_sampler(self) -> None:
        table = (
            self._make_table(self.columns)
            if self.reads_features
            else self._make_table(self.by, as_keys=True)
        )
        with make_workers(self.sampler) as workers:
            data = Dataset(table, self.labels, workers)
            self.result = result = run_sampler(self.sampler, data)
            self.generated = _get_generated_columns(data, result, self.columns)
            self.reasons = (
                self.sampler._get_removal_reasons(data, result.get_removed_rows())
                if self.options.explain
                else None
            )
        if self.matching:
            self.balance = self.matching.compute_balance(self.sampler, self._make_table)
        if self.options.plot and self.matching:
            self.figure = plot_balance(self.balance)
        elif self.options.plot:
            table = table if self.reads_features else self._make_table(self.columns)
            config = DistanceConfig(**self.source.get_distance_parameters())
            self.figure = plot_before_after(
                self.sampler, result, Dataset(table, self.labels, Workers()), config
            )

    def _make_table(self, columns: list[int], as_keys: bool = False) -> Source:
        return self.source.make_table(
            columns,
            self.training_mask,
            streams=self.tags.streams,
            on_cluster=bool(self.options.scheduler and columns),
            as_keys=as_keys,
        )

    def _to_file_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert indices into the training rows to indices into the file's rows."""
        if not len(self.test_rows):
            return rows
        training_rows_before = self.test_rows - np.arange(len(self.test_rows))
        return rows + np.searchsorted(training_rows_before, rows, side="right")

    def write(self, outputs: AtomicOutputs, resources: ExitStack) -> None:
        options = self.options
        file = self.source.file
        result = self.result

        def make_writer(path: Path, n_rows: int, extra_fields: Sequence[pa.Field] = ()) -> Writer:
            return open_writer(file, path, outputs, extra_fields, resources, n_rows)

        extra_columns = []
        if self.matching:
            extra_columns = self.matching.get_output_columns(self.sampler)
        elif self.extra_names:
            extra_columns = [pa.array(self.sampler.inclusion_probability_)]
        schema = pa.table(extra_columns, names=self.extra_names).schema
        writer = make_writer(options.output, len(result.kept) + len(result.parents), list(schema))
        selections = [(writer, self._to_file_rows(result.kept), extra_columns)]
        if options.test_output:
            selections.append(
                (make_writer(options.test_output, len(self.test_rows)), self.test_rows, [])
            )
        donors = result.synthetic.donors if result.synthetic else {}
        donors = {
            self.source.feature_columns[column]: self._to_file_rows(rows)
            for column, rows in donors.items()
        }
        copy_rows(file, selections, self._to_file_rows(result.parents), self.generated, donors)
        if self.reasons is not None and options.explain:
            positions = file.to_file_rows(self._to_file_rows(np.arange(len(self.labels.codes))))
            table = build_explanation(result, self.labels, self.reasons, positions)
            write_table(table, options.explain, outputs.temporary_paths[options.explain])
        if options.plot:
            save_figure(self.figure, options.plot, outputs)

    def _make_notes(self) -> Iterator[str]:
        options = self.options
        yield from self.source.file.notes
        if self.merged_values:
            yield from self.source.describe_merged_values()
        yield f"Wrote {len(self.result.source_rows):,} rows to {options.output}"
        if options.test_output:
            yield f"Set aside {len(self.test_rows):,} untouched test rows in {options.test_output}"
            yield from self.split_notes
        if needs_weights(options.method):
            yield (
                f"Train with sample weights of 1 / {options.probability_column!r}, and do not use "
                "that column as a feature. Without the weights, a model ranks rows badly."
            )

    def make_report(self) -> ResampleReport:
        summary = self.sampler.summary()
        if self.matching:  # `exact` and `caliper` columns are used even if they are not features
            summary.left_out = [*summary.free_text, *summary.same_as_label]
        # The sampler never saw the columns that were left out while reading.
        names = self.source.file.names
        left_out = self.source.left_out.items() if summary.metric else ()
        excluded_columns = sorted(
            (column, reason) for column, reason in left_out if column not in self.columns
        )
        with_reasons = [f"{names[column]} ({reason})" for column, reason in excluded_columns]
        tables = [str(dataclasses.replace(summary, left_out=with_reasons + summary.left_out))]
        summary.left_out[:0] = [names[column] for column, _ in excluded_columns]
        summary.free_text[:0] = [
            names[column] for column, reason in excluded_columns if reason == FREE_TEXT
        ]
        fields = summary.to_dict() | {
            "method": self.options.method,
            "seed": self.options.seed,
            "unlabeled_rows": self.source.file.label_rule.n_unlabeled,
            "test_rows": len(self.test_rows),
            "identical_test_rows": self.duplicates.n_identical,
            "merged_values": self.merged_values,
        }
        if self.matching:
            tables.append(describe_matching(self.sampler, self.balance))
            fields["unmatched_cases"] = len(self.sampler.unmatched_cases_)
            fields["balance"] = self.balance.to_pylist()
        return ResampleReport(tables, list(self._make_notes()), fields)
