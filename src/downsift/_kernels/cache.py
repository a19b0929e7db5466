"""The disk cache of compiled kernels. A corrupt or unwritable cache only causes recompilation."""

import contextlib
import hashlib
import pickle
import secrets
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

DIGEST_BYTES = 32


class _PerSignatureCacheFile:
    """Stores each signature in a separate file, with a checksum.

    Numba's default store numbers its files in an unlocked index, so concurrent processes can load
    the wrong file.
    """

    def __init__(self, directory: str, stem: str) -> None:
        self.directory = Path(directory)
        self.stem = stem

    def _get_path(self, key: Any) -> Path:
        name = hashlib.sha256(f"{numba.__version__} {key}".encode()).hexdigest()[:16]
        return self.directory / f"{self.stem}.{name}.nbc"

    def load(self, key: Any) -> Any:
        content = self._get_path(key).read_bytes()
        digest = content[:DIGEST_BYTES]
        payload = content[DIGEST_BYTES:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == digest else None

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps(compiled)
        temporary_path = self.directory / f"{secrets.token_hex(8)}.tmp"
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(self._get_path(key))
        finally:
            temporary_path.unlink(missing_ok=True)

    def flush(self) -> None:
        """Do nothing: there is no index file to clear."""


class KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _PerSignatureCacheFile(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
