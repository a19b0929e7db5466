"""Parsing of durations that have a unit."""

import datetime
import re
from typing import Any

import numpy as np

SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86_400}
_VARIABLE_UNITS = ("Y", "M", "generic")  # NumPy units without a fixed length
_DURATION = re.compile(rf"\s*(\d+\.?\d*|\.\d+)\s*({'|'.join(SECONDS_PER_UNIT)})\s*")


def to_seconds(value: Any) -> float | None:
    """Convert a timedelta, or text such as "30min", to seconds. Return None for anything else."""
    if isinstance(value, str):
        match = _DURATION.fullmatch(value)
        return float(match[1]) * SECONDS_PER_UNIT[match[2]] if match else None
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if (
        isinstance(value, np.timedelta64)
        and np.datetime_data(value.dtype)[0] not in _VARIABLE_UNITS
    ):
        return float(value / np.timedelta64(1, "s"))
    return None
