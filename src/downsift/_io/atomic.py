"""Atomic creation of output files."""

import contextlib
import errno
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from downsift._errors import InputError

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _is_same_file(path: Path, other_path: Path) -> bool:
    return path.resolve() == other_path.resolve() or (
        path.exists() and other_path.exists() and path.samefile(other_path)
    )


def sync_file(path: Path) -> None:
    with path.open("rb+") as stream:  # ENOSPC may be deferred until fsync
        os.fsync(stream.fileno())


class AtomicOutputs:
    """Write outputs to hidden temporary files, and rename them once all are complete."""

    def __init__(self, source: Path | None, outputs: Sequence[Path | None], force: bool) -> None:
        self.force = force
        self.temporary_paths: dict[Path, Path] = {}
        self._source = source
        for path in filter(None, outputs):
            self.add_output(path)

    def add_output(self, path: Path) -> None:
        source = self._source
        if source and (_is_same_file(path, source) or source.resolve() in path.resolve().parents):
            raise InputError(
                f"{path} is the input, or inside it. The input is never overwritten; "
                "choose another name."
            )
        if any(_is_same_file(path, other) for other in self.temporary_paths):
            raise InputError(f"{path} is used for two outputs. Use a different path for each.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"The directory {path.parent} does not exist.")
        self._check_output_path(path)
        self.temporary_paths[path] = path.resolve().with_name(
            f".downsift-{secrets.token_hex(6)}.part"
        )

    def _check_output_path(self, path: Path) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Choose another name.")
        if path.exists() and not self.force:
            raise InputError(f"{path} exists. Add `force` to replace it.")

    def discard_output(self, path: Path) -> None:
        """Leave `path` as it is. Nothing must have been written to its temporary path."""
        del self.temporary_paths[path]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, exception_type: object, exception: BaseException | None, traceback: object
    ) -> None:
        try:
            if exception is None:
                self._commit_outputs()
        except OSError as error:
            exception = error
            raise
        finally:
            for temporary_path in self.temporary_paths.values():
                with contextlib.suppress(OSError):
                    temporary_path.unlink()
            self._raise_with_output_paths(exception)

    def _commit_outputs(self) -> None:
        for path, temporary_path in self.temporary_paths.items():
            self._check_output_path(path)
            sync_file(temporary_path)
            if path.exists():
                temporary_path.chmod(path.stat().st_mode)
        for path, temporary_path in self.temporary_paths.items():
            temporary_path.replace(path.resolve())

    def _raise_with_output_paths(self, exception: BaseException | None) -> None:
        """Raise an OSError that names the output paths, not a temporary file or no file."""
        if not (isinstance(exception, OSError) and exception.errno):
            return
        paths = [
            path
            for path, temporary_path in self.temporary_paths.items()
            if temporary_path.name in str(exception)
        ]
        if not paths and exception.errno in _NO_SPACE_ERRNOS:
            paths = list(self.temporary_paths)
        if paths:
            names = " or ".join(map(str, paths))
            raise OSError(f"Cannot write {names}: {os.strerror(exception.errno)}.") from exception
