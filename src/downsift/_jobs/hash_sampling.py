"""The job of `downsift resample --method hash`, which samples each batch as it is read."""

import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from downsift._base.results import ClassCounts, Summary
from downsift._classes import count_classes
from downsift._data.labels import Labels, MissingLabelError
from downsift._data.rows import take_rows
from downsift._errors import InputError
from downsift._io.atomic import AtomicOutputs
from downsift._io.csv.hash_keys import check_leading_keys, normalize_hash_keys
from downsift._io.formats import check_row_limit, has_format_suffix, open_writer, prepare_output
from downsift._io.options import ReadOptions
from downsift._io.reader import KeyedBatch, ReadRequest
from downsift._io.writer import Writer
from downsift._jobs.class_tally import ClassTally
from downsift._jobs.input_table import InputTable, should_show_progress
from downsift._jobs.options import ResampleOptions
from downsift._jobs.resample_report import ResampleReport
from downsift._methods.hash_sampling import (
    WEIGHT_COLUMN,
    check_no_missing_key,
    compute_uniforms,
    compute_weights,
)
from downsift._parallel import Workers
lazy from downsift._io.parquet.partitioned_writer import PartitionedWriter

WEIGHT_FIELD = pa.field(WEIGHT_COLUMN, pa.float64())
SPELLING_CHECK_ROWS = 100_000  # bounds the memory for distinct keys


class SampledBatch(NamedTuple):
    source: KeyedBatch
    labels: Labels
    kept_counts: np.ndarray  # by class of `labels`
    kept: pa.Table
    weights: pa.Array


class _HashJob:
    def __init__(self, options: ResampleOptions, source: InputTable) -> None:
        self.options = options
        self.file = file = source.file
        columns = source.locate([options.key or ""], "key")
        if len(columns) > 1:
            raise InputError(f"`key` must name one column; got {options.key!r}.")
        if WEIGHT_COLUMN in map(str.lower, file.names):
            raise InputError(
                f"The file already has a column {WEIGHT_COLUMN!r}. The output adds one too. "
                "To sample a sample, rename that column, use another `seed`, and multiply "
                "the two weights."
            )
        self.key_name = file.names[columns[0]]
        self.request = ReadRequest(keys=columns, categorical=frozenset(source.categorical))
        self.checks_key_text = file.is_delimited and columns[0] not in source.categorical
        self.tally = ClassTally(file, options.keep_rate or ())
        self._leading_keys: list[pa.Array] = []

    def _sample_batch(self, batch: KeyedBatch) -> SampledBatch:
        keys = batch.keys
        if self.checks_key_text:
            keys = normalize_hash_keys(keys)
        elif self.file.is_delimited:
            keys = self.file.normalize_keys(self.request.keys[0], keys)
        uniforms = compute_uniforms(keys, self.key_name, self.options.seed)
        check_no_missing_key(uniforms, self.key_name, batch.describe_row)
        try:
            labels = self.tally.read_labels(batch.labels)
        except MissingLabelError as error:
            raise self.file.make_missing_label_error(error.row, batch.describe_row) from None
        rates = np.array([*map(self.tally.get_keep_rate, labels.classes.tolist())], float)
        weights = compute_weights(uniforms, rates[labels.codes])
        rows = np.flatnonzero(weights)
        kept_counts = count_classes(labels.codes[rows], len(rates))
        kept = take_rows(batch.rows, rows)
        return SampledBatch(
            batch._replace(keys=keys), labels, kept_counts, kept, pa.array(weights[rows])
        )

    def iterate_samples(self, workers: Workers) -> Iterator[SampledBatch]:
        """Yield the batches in file order. Other threads hash them while the next ones are read."""
        batches = self.file.iterate_keyed_batches(workers)
        n_rows = 0
        with ThreadPoolExecutor(workers.threads) as pool:
            for sample in pool.map(self._sample_batch, batches, buffersize=2 * workers.threads):
                if self.checks_key_text and n_rows < SPELLING_CHECK_ROWS:
                    self._leading_keys.append(sample.source.keys[: SPELLING_CHECK_ROWS - n_rows])
                n_rows += len(sample.labels.codes)
                self.tally.add_batch(sample.labels, sample.kept_counts, sample.source.describe_row)
                yield sample
        if self._leading_keys:
            check_leading_keys(pa.chunked_array(self._leading_keys), self.key_name)

    def open_output(self, resources: ExitStack) -> Callable[[SampledBatch], Writer]:
        """Return a function that gives the writer for a batch."""
        options, file = self.options, self.file
        if _is_directory_output(options):
            file.prepare_for_output("Parquet")
            file.prepare_for_streaming(self.request, Workers())
            output = PartitionedWriter(file, options.output, WEIGHT_FIELD, options.force)  # type: ignore[arg-type]
            resources.enter_context(output)
            return lambda sample: output.get_writer(sample.source.path)
        outputs = AtomicOutputs(options.data, [options.output], options.force)
        resources.enter_context(outputs)
        output_format = prepare_output(file, options.output, outputs, [WEIGHT_COLUMN])
        self.request = self.request._replace(needs_output_types=output_format.has_types)
        with Workers(options.jobs) as workers:
            file.prepare_for_streaming(self.request, workers)
        writer = open_writer(file, options.output, outputs, [WEIGHT_FIELD], resources, 0)

        def get_writer(sample: SampledBatch) -> Writer:
            check_row_limit(options.output, self.tally.n_kept)
            return writer

        return get_writer

    def make_report(self) -> ResampleReport:
        classes = {
            label: ClassCounts(before, before - after, 0, after)
            for label, (before, after) in self.tally.get_counts().items()
        }
        summary = Summary("HashUnderSampler", classes)
        notes = [
            *self.file.notes,
            *self.file.label_rule.make_notes(),
            f"Wrote {self.tally.n_kept:,} rows to {self.options.output}",
            f"Train with {WEIGHT_COLUMN!r} as the sample weights, and do not use it as a feature.",
        ]
        fields = summary.to_dict() | {
            "method": "hash",
            "seed": self.options.seed,
            "unlabeled_rows": self.file.label_rule.n_unlabeled,
        }
        return ResampleReport([str(summary)], notes, fields)


def _is_directory_output(options: ResampleOptions) -> bool:
    output: Path = options.output
    return options.data.is_dir() and (output.is_dir() or not has_format_suffix(output))


def _check_options(options: ResampleOptions) -> None:
    if not (options.key and options.keep_rate):
        raise InputError("The method hash needs `key=COLUMN` and `keep_rate=CLASS=RATE`.")
    supported = {
        *("data", "target", "method", "output", "key", "keep_rate", "allow_missing_class"),
        *("seed", "categorical", "jobs", "force", "sampler_options"),
        *(field.name for field in dataclasses.fields(ReadOptions)),
    }
    values = {name: value for name, value in vars(options).items() if name not in supported}
    for name, value in (values | dict(options.sampler_options)).items():
        if value is not None and value is not False:
            raise InputError(
                f"The method hash does not take `{name}`: it decides each row from its key alone."
            )


def hash_sample_file(options: ResampleOptions) -> ResampleReport:
    _check_options(options)
    title = "Sampling" if options.data.exists() and should_show_progress(options.data) else None
    with ExitStack() as resources:
        job = _HashJob(options, InputTable(options, resources, options.output.resolve().parent))
        get_writer = job.open_output(resources)
        with Workers(options.jobs, title) as workers:
            for sample in job.iterate_samples(workers):
                get_writer(sample).write(sample.kept, {}, [sample.weights])
        job.file.label_rule.check_positives(allows_missing=options.allow_missing_class)
        job.tally.check_classes(allows_missing=options.allow_missing_class)
    return job.make_report()
