"""Recognizing text whose cells are separated by runs of spaces and tabs."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from downsift._io.records import WHITESPACE, RecordBlock

SAMPLE_RECORDS = 1000
MIN_AGREEMENT = 0.8  # the other records may be titles
_ALIGNED_NUMBERS = re.compile(rb"(?m)^ *[-+.\d]+ {2,}[-+.\d]+ ")


def _find_common_width(block: RecordBlock) -> tuple[int, int]:
    """Return the cell count of most records, or 0 if they differ, and the number that have it."""
    counts = np.bincount(block.widths, minlength=1)
    is_common = counts.max() >= MIN_AGREEMENT * len(block.widths)
    return int(counts.argmax() * is_common), int(counts.max())


def is_whitespace_delimited(split_head: Callable[..., RecordBlock], head: bytes) -> bool:
    """Return whether whitespace splits the records evenly, and no other separator does."""
    block = split_head(WHITESPACE, max_records=SAMPLE_RECORDS)
    width, n_agreeing = _find_common_width(block)
    if width < 2:
        return False
    with_commas = block.cells.filter(pc.match_substring(block.cells, ","))
    has_decimal_commas = pc.all(pc.match_substring_regex(with_commas, r"^[+-]?\d+,\d+$")).as_py()
    for separator in ";|" if has_decimal_commas else ",;|":
        if _find_common_width(split_head(separator, max_records=SAMPLE_RECORDS))[0] > 1:
            return False
    tab_width, n_tab_agreeing = _find_common_width(split_head("\t", max_records=SAMPLE_RECORDS))
    if tab_width == width:  # some lines may have doubled tabs
        return n_agreeing > n_tab_agreeing
    # A tab may follow columns of aligned numbers. Any other spaces are inside the cells.
    is_aligned = len(_ALIGNED_NUMBERS.findall(head[: block.size])) >= MIN_AGREEMENT * n_agreeing
    return tab_width < 2 or (is_aligned and n_agreeing >= n_tab_agreeing)
