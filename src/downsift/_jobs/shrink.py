"""The job of `downsift shrink`."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from downsift._base.sampler import make_workers, run_sampler
from downsift._base.tags import get_sampler_tags
from downsift._data.dataset import Dataset
from downsift._errors import InputError
from downsift._io.formats import get_output_format, open_writer, prepare_output
from downsift._io.writer import copy_rows
from downsift._jobs.evaluation import EvaluationReport, FileEvaluation
from downsift._jobs.input_table import should_show_progress
from downsift._jobs.options import ShrinkOptions
from downsift._methods.hash_sampling import WEIGHT_COLUMN
from downsift._splitting.holdout import hold_out_stratified
from downsift.evaluation import SmallestSample, find_smallest_sample
from downsift.evaluation._shrink import check_search_parameters
from downsift.evaluation._size_search import SAMPLING_METHODS

# The default limits of the search. They are fixed, so that results do not depend on the machine.
MAX_SEARCH_ROWS = 2_000_000
MAX_SEARCH_VALUES = 50_000_000


def _check_weight_column(evaluation: FileEvaluation, options: ShrinkOptions) -> None:
    source = evaluation.source
    if WEIGHT_COLUMN not in source.file.names:
        return
    column = source.file.names.index(WEIGHT_COLUMN)
    if options.output or column not in source.locate(options.ignore, "ignore"):
        raise InputError(
            f"The file already has a column {WEIGHT_COLUMN!r}, so it may be a sample, whose scores "
            "would not apply to the population. Use the original file, or rename that column."
        )


def _select_search_rows(evaluation: FileEvaluation, options: ShrinkOptions) -> np.ndarray | None:
    """Return a mask of the rows that the search holds in memory, or None for all rows."""
    source = evaluation.source
    max_rows = options.max_rows or min(
        MAX_SEARCH_ROWS, MAX_SEARCH_VALUES // source.count_values_per_row()
    )
    labels = source.file.labels
    if (n_rows := len(labels.codes)) <= max_rows:
        return None
    row_mask = np.zeros(n_rows, bool)
    rng = np.random.default_rng([options.seed, 2])
    row_mask[hold_out_stratified(labels, max_rows / n_rows, rng)] = True
    evaluation.notes.append(
        f"The search used a stratified random subset of {np.count_nonzero(row_mask):,} of the "
        f"file's {n_rows:,} rows, and 'all rows' means that subset. The output is sampled from the "
        "whole file, at the same class ratio. Raise `max_rows` to search more."
    )
    return row_mask


def _write_sample(
    evaluation: FileEvaluation, sampler: Any, path: Path, resources: ExitStack
) -> int:
    """Stream the file through `sampler`, write the weighted rows, and return their number."""
    source = evaluation.source
    sampler = clone(sampler).set_params(
        n_jobs=source.options.jobs, verbose=should_show_progress(source.file.path)
    )
    columns = []
    if get_sampler_tags(sampler).reads == "features":
        columns = source.feature_columns
        sampler.set_params(columns=None, **source.get_distance_parameters())
    with make_workers(sampler) as workers:
        data = Dataset(source.make_table(columns, streams=True), source.file.labels, workers)
        rows = run_sampler(sampler, data).kept
    weights = pa.array(1 / sampler.inclusion_probability_)
    weight_field = pa.field(WEIGHT_COLUMN, weights.type)
    writer = open_writer(
        source.file, path, evaluation.outputs, [weight_field], resources, len(rows)
    )
    copy_rows(source.file, [(writer, rows, [weights])], rows[:0], {}, {})
    return len(rows)


def _describe_keep_rates(keep_rates: dict[Any, float] | None) -> str:
    if keep_rates is None:
        return "No random sample qualifies, so there is no --keep-rate for --method hash."
    pairs = (shlex.quote(f"{label}={rate:g}") for label, rate in keep_rates.items())
    flags = " ".join(f"--keep-rate {pair}" for pair in pairs)
    return f"For a reproducible random sample, use resample --method hash --key COLUMN {flags}"


def shrink_file(options: ShrinkOptions, command: str) -> EvaluationReport[SmallestSample]:
    methods = [name.lower() for name in options.get_method_names()] or SAMPLING_METHODS
    check_search_parameters(options.tolerance, methods)
    output_format = get_output_format(options.output) if options.output else None
    with ExitStack() as resources:
        evaluation = FileEvaluation(options, resources)
        _check_weight_column(evaluation, options)
        if options.output:
            prepare_output(
                evaluation.source.file, options.output, evaluation.outputs, [WEIGHT_COLUMN]
            )
        evaluation.read(needs_output_types=bool(output_format and output_format.has_types))
        arguments = evaluation.make_arguments(_select_search_rows(evaluation, options))
        result = find_smallest_sample(**arguments, tolerance=options.tolerance, methods=methods)
        report = evaluation.write_outputs(result, command)
        if result.sampler and "random" in methods:
            report.conclusions.append(_describe_keep_rates(result.keep_rate))
        n_written = None
        if options.output and result.sampler:
            n_written = _write_sample(evaluation, result.sampler, options.output, resources)
            report.conclusions.append(f"Wrote {n_written:,} rows to {options.output}")
        elif options.output:
            for path in {*evaluation.outputs.temporary_paths} - {options.plot, options.report}:
                evaluation.outputs.discard_output(path)
            report.errors.append(f"No sample was chosen, so {options.output} was not written.")
    report.fields.update(
        file_rows=len(evaluation.source.file.labels.codes),
        searched_rows=len(arguments["y"]),
        written_rows=n_written,
    )
    return report
