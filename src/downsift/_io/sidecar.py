"""Writing added columns to separate files, for a format that would take them for features."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from downsift._io import records
from downsift._io.reader import ColumnOverrides
from downsift._io.writer import Writer
from downsift._methods.hash_sampling import WEIGHT_COLUMN


def get_sidecar_path(path: Path, column_name: str) -> Path:
    """Return the path for a column. LightGBM loads weights from the suffix .weight."""
    suffix = "weight" if column_name == WEIGHT_COLUMN else re.sub(r"\W", "_", column_name)
    return path.with_name(f"{path.name}.{suffix}")


class SidecarWriter(Writer):
    def __init__(self, writer: Writer, paths: Sequence[Path], resources: ExitStack) -> None:
        self.writer = writer
        self.streams = [resources.enter_context(path.open("wb")) for path in paths]

    def write(
        self, batch: pa.Table, overrides: ColumnOverrides, extra_columns: Sequence[pa.Array]
    ) -> None:
        self.writer.write(batch, overrides, [])
        for stream, values in zip(self.streams, extra_columns, strict=True):
            text = values.cast(pa.string()).fill_null("nan")
            stream.write(records.join_to_bytes(records.concat_strings(text, "\n")))
