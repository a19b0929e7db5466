"""A CSV or TSV file as typed columns, and its records as they were written."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downsift._data.labels import Labels, concat_labels, read_labels, rename_classes
from downsift._diagnostics.identifiers import is_id_name
from downsift._errors import InputError
from downsift._io import parsing, records
from downsift._io.chunks import ChunkStore
from downsift._io.csv.column import CsvColumn, replace_empty_with_null
from downsift._io.csv.delimited import DelimitedText
from downsift._io.csv.labels import check_labels
from downsift._io.csv.type_inference import ColumnTypeStats, update_type_stats
from downsift._io.label_rule import LabelRule
from downsift._io.options import ReadOptions
from downsift._io.reader import ColumnOverrides, KeyedBatch, Reader, ReadRequest
from downsift._parallel import Workers

MAX_TRACKED_SPELLINGS = 100_000  # per column, to report merged values in bounded memory
INFERENCE_BATCH_CELLS = 20_000  # short columns are batched to amortize inference overhead


def _describe_lines(lines: np.ndarray) -> Callable[[int], str]:
    return lambda row: f"line {lines[row]}"


class CsvReader(Reader):
    separator: str
    is_delimited = True

    def __init__(
        self,
        path: Path,
        target: str,
        options: ReadOptions,
        resources: ExitStack,
        temporary_directory: Path | None,
    ) -> None:
        super().__init__(path, options, resources, temporary_directory)
        self.text = DelimitedText(path, target, options)
        self.has_header = not options.no_header
        self.names = self.text.names
        self.is_whitespace_delimited = self.text.separator == records.WHITESPACE
        self.separator = " " if self.is_whitespace_delimited else self.text.separator
        self.encoding = self.text.encoding
        self.newline = self.text.newline
        self.choose_target(target)
        if self.text.n_title_rows:
            self.notes.append(f"Skipped {self.text.n_title_rows} title row(s) above the header")

    def read(self, request: ReadRequest, workers: Workers) -> None:
        self.request = request
        parsed = range(len(self.names)) if request.needs_output_types else request.features
        self.columns = {
            column: CsvColumn(column in request.categorical, request.needs_output_types)
            for column in parsed
        }
        while not self._read_once(workers):
            for csv_column in self.columns.values():
                csv_column.reset_stats()
        names = self.normalize_keys(self.target, pa.array(self.labels.classes)).fill_null("")
        self.labels = rename_classes(self.labels, names.to_numpy(False))
        if self.target not in request.categorical:
            self.labels = check_labels(
                self.labels, self.names[self.target], self.describe_labeled_row
            )
        elif not self.labels.get_name(0):
            raise self.make_missing_label_error(int(self.labels.codes.argmin()))
        self._choose_parsers()
        for column in request.keys if request.needs_output_types else ():
            if not self.columns[column].may_merge_keys:
                continue
            chunks = (
                self.get_key_chunk(index, [column]) for index in range(len(self.chunks.sizes))
            )
            self.columns[column].preserve_distinct_keys(pa.concat_tables(chunks).column(0).unique())

    def _read_once(self, workers: Workers) -> bool:
        """Read the file. Return False if a column first needed type inference in a later chunk."""
        self.chunks = ChunkStore(self.resources, self.temporary_directory)
        self.label_rule = LabelRule(self)
        labels: list[Labels] = []
        non_numeric_counts = set()
        self._records = ChunkStore(self.resources, self.temporary_directory)
        self._spans: list[tuple[int, int]] = []
        for offset, _, block, lines in self.text.iterate_record_blocks(
            [*self.columns, *self.request.keys]
        ):
            # Store the record offsets, so that the second pass need not split the text again.
            self._records.append(pa.table({"starts": block.starts, "ends": block.ends}))
            self._spans.append((offset, offset + block.size))
            workers.progress.report(*self.text.get_progress())
            classes, rows = self.label_rule.apply(
                block.get_column(self.target), _describe_lines(lines)
            )
            if not len(classes):
                continue
            if rows is not None:
                block, lines = block.take(rows), lines[rows]
            cells = self._parse_block(block, lines, workers)
            non_numeric_counts.add(
                sum(csv_column.type_stats is not None for csv_column in self.columns.values())
            )
            labels.append(read_labels(classes))
            self.append_chunk(
                {column: cells[column] for column in self.request.features},
                {column: block.get_column(column) for column in self.request.keys},
                len(lines),
            )
        if not labels:
            raise self.make_no_rows_error()
        self.labels = concat_labels(labels)
        return len(non_numeric_counts) == 1

    def _parse_block(
        self, block: records.RecordBlock, lines: np.ndarray, workers: Workers
    ) -> dict[int, pa.Array]:
        """Return each column as plain numbers, or as text after updating its type statistics."""
        columns = list(self.columns.items())
        decimal = self.options.decimal
        is_dot_ambiguous = decimal == "," or (decimal is None and self.separator != ",")
        cells: dict[int, pa.Array] = {}

        def parse_column_range(start: int, stop: int) -> None:
            texts = {column: block.get_column(column) for column, _ in columns[start:stop]}
            column_stats = {}
            for column, csv_column in columns[start:stop]:
                numbers = csv_column.parse_numbers(texts[column], is_dot_ambiguous)
                cells[column] = texts[column] if numbers is None else numbers
                if csv_column.type_stats and not csv_column.is_text:
                    column_stats[column] = csv_column.type_stats
            update_type_stats(
                list(column_stats.values()), [texts[column] for column in column_stats], lines
            )
            for column, csv_column in columns[start:stop]:
                csv_column.update_losses(texts[column])

        workers.run(
            parse_column_range, len(columns), 1 + INFERENCE_BATCH_CELLS // len(lines), show=False
        )
        return cells

    def _choose_parsers(self) -> None:
        feature_indices = set(self.request.features)
        options: set[str] = {
            hint for hint in (self.options.decimal, self.options.date_order) if hint
        }
        feature_columns = [self.columns[column] for column in feature_indices]
        valid_parser_lists = (
            csv_column.type_stats.valid_parsers
            for csv_column in feature_columns
            if csv_column.type_stats
        )
        hints = {
            valid_parsers[0]
            for valid_parsers in valid_parser_lists
            if len(set(valid_parsers) - {"version"}) == 1
        }
        if self.separator == "," or any(csv_column.is_fractional for csv_column in feature_columns):
            hints.add(".")
        for column, csv_column in self.columns.items():
            if csv_column.is_code and not csv_column.is_text and column not in self.request.times:
                csv_column.parser_name = "category"
            if csv_column.type_stats is None or csv_column.is_text:
                continue
            name = self.names[column]
            try:
                csv_column.parser_name = csv_column.type_stats.choose_parser(
                    name, options, hints - self._get_unreliable_hints(csv_column.type_stats)
                )
            except InputError:
                if column in feature_indices and not (
                    is_id_name(name) or column in self.request.lenient
                ):
                    raise
                csv_column.parser_name = "category"
            if (
                csv_column.losses
                and csv_column.parser_name == "," == self.separator
                and not self.options.decimal
            ):
                csv_column.losses.lossy_parsers.add(",")  # a quoted "1,10" may be a list

    def _get_unreliable_hints(self, type_stats: ColumnTypeStats) -> set[str]:
        """Return the hints to ignore for a column.

        In a semicolon-delimited file, a decimal point in another column does not disambiguate
        a cell such as 1,234.
        """
        cell = type_stats.ambiguous.get(".")
        return {"."} if self.separator == ";" and cell and "," in cell.text else set()

    def read_chunk(self, chunk_index: int, columns: Sequence[int]) -> pa.Table:
        table = super().read_chunk(chunk_index, columns)
        arrays = table.columns
        indices_by_parser = defaultdict(list)
        for index, column in enumerate(columns):
            if self.columns[column].type_stats:
                indices_by_parser[self.columns[column].parser_name].append(index)
        for parser_name, indices in indices_by_parser.items():
            parsed = parsing.parse_columns(
                parser_name, [arrays[index].combine_chunks() for index in indices]
            )
            for index, values in zip(indices, parsed, strict=True):
                arrays[index] = values
        return pa.table(arrays, names=table.column_names)

    def find_merged_values(self, columns: Collection[int]) -> dict[str, list[list[str]]]:
        spellings = {
            column: pa.array([], pa.string())
            for column in columns
            if self.columns[column].parser_name == "category"
        }
        for chunk_index in range(len(self.chunks.sizes) if spellings else 0):
            chunk = self.chunks[chunk_index]
            for column, seen in spellings.items():
                if len(seen) < MAX_TRACKED_SPELLINGS:
                    spellings[column] = pa.chunked_array(
                        [seen, *chunk[str(column)].chunks]
                    ).unique()
        merged = {}
        for column, seen in spellings.items():
            text = parsing.trim_spaces(seen).unique()
            table = pa.table(
                {"level": parsing.parse_columns("category", [text])[0], "text": text}
            ).drop_null()
            grouped = table.group_by("level", use_threads=False).aggregate([("text", "list")])
            groups = grouped["text_list"]
            if len(groups := groups.filter(pc.greater(pc.list_value_length(groups), 1))):
                merged[self.names[column]] = groups.to_pylist()
        return merged

    def describe_row(self, row: int) -> str:
        for *_, lines in self.text.iterate_record_blocks():
            if row < len(lines):
                break
            row -= len(lines)
        return f"line {lines[row]}"

    def iterate_batches(self) -> Iterator[pa.Table]:
        for chunk_index, text in enumerate(self.text.iterate_spans(self._spans)):
            starts, ends = (column.to_numpy() for column in self._records[chunk_index].columns)
            yield pa.table({"record": records.slice_spans(text, starts, ends)})

    def prepare_for_streaming(self, request: ReadRequest, workers: Workers) -> None:
        self.request = request
        self.columns = {}
        if request.needs_output_types:  # which only a pass over the whole file can infer
            self.read(request, workers)

    def iterate_keyed_batches(self, workers: Workers) -> Iterator[KeyedBatch]:
        self.label_rule = LabelRule(self)
        for _, text, block, lines in self.text.iterate_record_blocks(self.request.keys):
            workers.progress.report(*self.text.get_progress())
            batch = KeyedBatch(
                pa.table({"record": records.slice_spans(text, block.starts, block.ends)}),
                block.get_column(self.target),
                block.get_column(self.request.keys[0]),
                self.path,
                _describe_lines(lines),
            )
            yield self.apply_label_rule(batch)

    def _split_batch(self, batch: pa.Table, skipped_column_mask: np.ndarray) -> records.RecordBlock:
        # The last record may lack a line terminator, and an extra one only adds a blank line.
        text = records.join_to_bytes(records.concat_strings(batch["record"].combine_chunks(), "\n"))
        return self.text.split_text(
            text, trim_spaces=False, skipped_column_mask=skipped_column_mask
        )

    def get_cells(self, batch: pa.Table, overrides: ColumnOverrides) -> list[pa.Array]:
        """Return the untrimmed cells of `batch` by column, with `overrides` applied."""
        block = self._split_batch(batch, np.zeros(len(self.names), bool))
        cells = [block.get_column(column) for column in range(len(self.names))]
        for column, values in overrides.items():
            if isinstance(values, pa.Table):
                skipped_column_mask = np.arange(len(self.names)) != column
                cells[column] = self._split_batch(values, skipped_column_mask).get_column(column)
            else:
                cells[column] = self.columns[column].format_values(values, cells[column])
        return cells

    def to_table(self, batch: pa.Table, overrides: ColumnOverrides) -> pa.Table:
        has_text_labels = (
            isinstance(self.labels.get_name(0), str) and not self.options.has_derived_classes
        )
        arrays = [
            text
            if column == self.target and has_text_labels
            else self.columns[column].convert_text(text)
            for column, text in enumerate(self.get_cells(batch, overrides))
        ]
        return pa.table(arrays, names=self.names)

    def to_records(self, batch: pa.Table, overrides: ColumnOverrides, separator: str) -> pa.Array:
        if not overrides and separator == self.separator:
            return batch["record"].combine_chunks()
        cells = [replace_empty_with_null(text) for text in self.get_cells(batch, overrides)]
        if self.options.no_quoting and separator == self.separator:
            return records.concat_strings(
                records.concat_strings(*cells, separator=separator), self.newline
            )
        return records.concat_strings(records.format_records(cells, separator), self.newline)

    def format_header(self, separator: str) -> str:
        if separator == self.separator:
            return (self.text.bom + self.text.header).decode()
        names = super().format_header(separator) if self.has_header else ""
        return self.text.bom.decode() * (self.encoding != "utf-8") + names

    def localize_numbers(self, numbers: pa.Array) -> pa.Array:
        decimal_marks = {
            csv_column.parser_name
            for csv_column in self.columns.values()
            if csv_column.is_fractional
        }
        has_commas = self.options.decimal == "," or decimal_marks == {","}
        return parsing.format_numbers(numbers, ",") if has_commas else numbers
