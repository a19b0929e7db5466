"""The supported file formats, and format detection from a path."""

import contextlib
import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from downsift._errors import InputError
from downsift._io.archive import extract_table
from downsift._io.atomic import AtomicOutputs
from downsift._io.options import ReadOptions
from downsift._io.reader import Reader
from downsift._io.sidecar import SidecarWriter, get_sidecar_path
from downsift._io.text_file import (
    DECOMPRESSION_ERRORS,
    decompress_stream,
    get_format_suffix,
    is_compressed,
)
from downsift._io.writer import Writer


class Format(NamedTuple):
    name: str
    module: str  # within this package
    suffix_pattern: str  # case-insensitive regex for the file name suffix
    magic: bytes | None = None  # regex for the file signature, which overrides the suffix
    has_types: bool = False  # if True, text columns are converted to types on output
    options: tuple[str, ...] = ()  # those of `_FORMAT_OPTIONS` that apply to it
    max_rows: float = math.inf
    is_writable: bool = True
    needs_same_input: bool = False  # if True, it is written only from an input of this format
    has_extra_columns: bool = True  # if False, an added column, such as weights, gets its own file


CSV = Format(
    "CSV or TSV", "csv", r"\.(csv|txt|tsv|tab|data)(\.gz)?", options=("no_header", "no_quoting")
)
PARQUET = Format(
    "Parquet",
    "parquet",
    r"\.(parquet|parq|pqt|pq)(\.(gzip|gz|snappy|zstd|brotli|lz4))?",
    rb"PAR1\x15",
    has_types=True,
)
EXCEL = Format(
    "Excel",
    "excel",
    r"\.xlsx",
    rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.*?(\[Content_Types\]|xl/|opendocument\.spreadsheet)",
    has_types=True,
    options=("no_header", "sheet"),
    max_rows=1_048_575,
)
ARFF = Format(
    "ARFF or KEEL",
    "arff.format",
    r"\.(arff|dat)(\.gz)?",
    rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation",
    needs_same_input=True,
)
JSON_LINES = Format(
    "JSON Lines",
    "jsonl",
    r"\.(jsonl|ndjson)(\.gz)?",
    rb'(\xef\xbb\xbf)?\s*\[?\s*\{\s*"[^"]*"\s*:',
    has_types=True,
)
LIBSVM = Format(
    "LIBSVM",
    "sparse.libsvm",
    r"\.(libsvm|svm|svmlight)(\.gz)?",
    # Comments and rows with no features may come first.
    rb"(\xef\xbb\xbf)?(\s|#[^\r\n]*+|[-+.\d]++[ \t]*+[\r\n])*+"
    rb"[-+.,\deE]++([ \t]++(qid|\d++):[-+.\deE]++)++[ \t]*+([#\r\n]|$)",
    needs_same_input=True,
    has_extra_columns=False,
)
STATISTICAL = Format(
    "SPSS, Stata or SAS",
    "statistical",
    r"\.(sav|zsav|por|dta|sas7bdat|xpt)",
    rb"\$FL[23]|<stata_dta>|HEADER RECORD\*",
    is_writable=False,
)
FORMATS = [CSV, PARQUET, EXCEL, ARFF, JSON_LINES, LIBSVM, STATISTICAL]
MAGIC_SEARCH_BYTES = 1 << 18  # ARFF may start with a long comment block
_FORMAT_OPTIONS = ("no_header", "no_quoting", "sheet")
_UNSUPPORTED_SUFFIX = r"\.(xls|ods|feather|arrow|7z|rar|tar|tgz|zst|rds|rdata|mat|h5)(\.gz)?"


def _ends_with(path: Path, pattern: str) -> bool:
    return bool(re.search(f"(?:{pattern})$", path.name, re.IGNORECASE))


def _find_format_by_name(path: Path) -> Format | None:
    return next(
        (file_format for file_format in FORMATS if _ends_with(path, file_format.suffix_pattern)),
        None,
    )


def _import_format_module(file_format: Format) -> Any:
    return import_module(f"{__package__}.{file_format.module}")


def get_output_format(path: Path) -> Format:
    if (file_format := _find_format_by_name(path)) is None or not file_format.is_writable:
        raise InputError(
            f"Cannot tell the output format of {path}. Use the suffix .csv, .tsv, .jsonl (or those "
            "with .gz), .parquet or .xlsx, or .arff, .dat or .libsvm for an input of that format."
        )
    _import_format_module(file_format)  # fail before resampling if a dependency is missing
    return file_format


def _read_head(path: Path) -> bytes:
    if not path.exists():
        raise InputError(f"The file {path} does not exist.")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. It is read twice, so save it first.")
    with path.open("rb") as stream:
        # The reader reports a damaged file. Parquet's .gz names its internal codec.
        with contextlib.suppress(*DECOMPRESSION_ERRORS):
            return decompress_stream(path, stream).read(MAGIC_SEARCH_BYTES)
        stream.seek(0)
        return stream.read(MAGIC_SEARCH_BYTES)


def _find_input_format_by_name(path: Path) -> Format | None:
    if get_format_suffix(path) == ".json":
        return JSON_LINES
    return _find_format_by_name(Path(path.stem) if is_compressed(path) else path)


def _detect_input_format(path: Path) -> Format | None:
    """Return the format of the input at `path`, or None if it is a zip archive."""
    if path.is_dir():
        return PARQUET
    head = _read_head(path)
    if get_format_suffix(path) == ".zip":
        return None
    for file_format in FORMATS:
        if file_format.magic and re.match(file_format.magic, head):
            return file_format
    if head.startswith(b"PK\x03\x04"):
        return None
    if _ends_with(path, _UNSUPPORTED_SUFFIX):
        names = ", ".join(file_format.name for file_format in FORMATS)
        raise InputError(f"{path} is in a format that is not supported. Save it as one of {names}.")
    # Many other formats use .dat, so that suffix alone does not imply KEEL.
    return CSV if get_format_suffix(path) == ".dat" else _find_input_format_by_name(path) or CSV


def _is_table_name(path: Path) -> bool:
    return bool(_find_input_format_by_name(path)) or get_format_suffix(path) in (".xls", ".ods")


def open_reader(
    path: Path,
    target: str,
    options: ReadOptions,
    resources: ExitStack,
    temporary_directory: Path | None,
) -> Reader:
    notes = []
    if (file_format := _detect_input_format(path)) is None:
        path = resources.enter_context(extract_table(path, _is_table_name, temporary_directory))
        notes.append(f"Read {path.name!r} from the archive")
        if (file_format := _detect_input_format(path)) is None:
            raise InputError(f"{path} is an archive inside an archive. Extract it first.")
    for name in _FORMAT_OPTIONS:
        if getattr(options, name) and name not in file_format.options:
            raise InputError(f"{path} is {file_format.name}, to which `{name}` does not apply.")
    reader = _import_format_module(file_format).Reader(
        path, target, options, resources, temporary_directory
    )
    reader.notes[:0] = notes
    return reader


def has_format_suffix(path: Path) -> bool:
    return _find_format_by_name(path) is not None


def prepare_output(
    reader: Reader, path: Path, outputs: AtomicOutputs, extra_names: Sequence[str] = ()
) -> Format:
    """Check that `reader` can be written to `path` with `extra_names` added, and configure it."""
    file_format = get_output_format(path)
    if file_format.needs_same_input and reader.format_name != file_format.name:
        raise InputError(
            f"{path} would be {file_format.name}, which is written only from such a file. "
            "Use a .csv, .jsonl, .parquet or .xlsx output path."
        )
    for name in () if file_format.has_extra_columns else extra_names:
        outputs.add_output(sidecar_path := get_sidecar_path(path, name))
        reader.notes.append(
            f"{file_format.name} cannot hold the column {name!r}, so it goes to "
            f"{sidecar_path}, one value per line"
        )
    if reader.format_name == LIBSVM.name and get_format_suffix(path) in (".txt", ".data"):
        raise InputError(f"{path} could be LIBSVM or CSV. Use the suffix .libsvm or .csv.")
    reader.prepare_for_output(file_format.name)
    return file_format


def check_table_path(path: Path) -> None:
    """Raise unless `write_table` can write to `path`."""
    if get_output_format(path).needs_same_input:
        raise InputError(
            f"`explain` must be a .csv, .tsv, .jsonl, .parquet or .xlsx path; got {path}."
        )


def check_row_limit(path: Path, n_rows: int) -> None:
    if n_rows > (max_rows := get_output_format(path).max_rows):
        raise InputError(
            f"{path} would have {n_rows:,} rows, and its format holds at most "
            f"{max_rows:,}. Write CSV or Parquet."
        )


def open_writer(
    reader: Reader,
    path: Path,
    outputs: AtomicOutputs,
    extra_fields: Sequence[pa.Field],
    resources: ExitStack,
    n_rows: int,
) -> Writer:
    check_row_limit(path, n_rows)
    file_format = get_output_format(path)
    writer = _import_format_module(file_format).Writer(
        reader, path, outputs.temporary_paths[path], extra_fields, resources
    )
    if file_format.has_extra_columns:
        return writer
    paths = [outputs.temporary_paths[get_sidecar_path(path, field.name)] for field in extra_fields]
    return SidecarWriter(writer, paths, resources)


def write_table(table: pa.Table, path: Path, temporary_path: Path) -> None:
    """Write a table that downsift generated, such as the `explain` output."""
    _import_format_module(get_output_format(path)).write_table(table, path, temporary_path)
