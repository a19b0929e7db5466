"""Extracting the one table of a zip archive."""

import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from downsift._errors import InputError
from downsift._text import format_items

_DOCUMENTATION = re.compile(
    r"(?i)read_?me|licen[cs]e|change_?log|citation|code_?book|dictionary|description|[-_]names$"
)


def _choose_member(
    archive: zipfile.ZipFile, path: Path, is_table: Callable[[Path], bool]
) -> zipfile.ZipInfo:
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not PurePosixPath(member.filename).name.startswith((".", "~$"))
        and "__MACOSX" not in member.filename
    ]
    tables = [member for member in files if is_table(Path(member.filename))] or files
    tables = [
        member
        for member in tables
        if not _DOCUMENTATION.search(PurePosixPath(member.filename).stem)
    ] or tables
    if len(tables) != 1:
        names = format_items([member.filename for member in tables]) or "no files"
        raise InputError(
            f"A zip archive must hold one table; {path} holds {names}. Extract the one to use."
        )
    return tables[0]


@contextmanager
def extract_table(
    path: Path, is_table: Callable[[Path], bool], temporary_directory: Path | None
) -> Iterator[Path]:
    """Yield the path of a temporary copy of the table in the archive at `path`."""
    with tempfile.TemporaryDirectory(prefix=".downsift-", dir=temporary_directory) as directory:
        try:
            with zipfile.ZipFile(path) as archive:
                member = _choose_member(archive, path, is_table)
                if member.file_size > (free_bytes := shutil.disk_usage(directory).free):
                    raise InputError(
                        f"{member.filename!r} in {path} has {member.file_size:,} bytes, but the "
                        f"disk has only {free_bytes:,} free to extract it."
                    )
                extracted = Path(archive.extract(member, directory))
        # RuntimeError covers encryption and unsupported compression.
        except (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"Cannot extract the zip archive {path}: {error}") from None
        try:
            yield extracted
        except InputError as error:
            raise InputError(str(error).replace(directory, str(path))) from None
