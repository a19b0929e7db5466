"""User options for reading a file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from downsift._errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading a file. An option that is None is detected from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    no_quoting: bool = False
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    no_header: bool = False
    sheet: str | None = None
    positive: Sequence[str] | None = None
    positive_above: float | None = None
    drop_unlabeled: bool = False

    def __post_init__(self) -> None:
        separator = self.delimiter
        if (
            separator is not None
            and separator != "whitespace"
            and (len(separator.encode()) != 1 or separator in '"\r\n' or separator.isalnum())
        ):
            raise InputError(
                "`separator` must be one punctuation character, tab or whitespace; got "
                f"{separator!r}."
            )
        if self.positive and self.positive_above is not None:
            raise InputError("Give only one of `positive` and `positive_above`.")
        if not math.isfinite(self.positive_above or 0):
            raise InputError(
                f"`positive_above` must be a finite number; got {self.positive_above}."
            )

    @property
    def has_derived_classes(self) -> bool:
        return bool(self.positive) or self.positive_above is not None

    @property
    def delimiter(self) -> str | None:
        return "\t" if self.separator in ("\\t", "tab") else self.separator
