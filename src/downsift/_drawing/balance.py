"""Love plot of the standardized mean differences (SMD) before and after matching."""

from typing import Any

import numpy as np
import pyarrow as pa

from downsift._diagnostics.balance import format_covariate_name
from downsift._drawing.style import COLORS, GRAY, create_figure
from downsift._text import escape_unprintable

SMD_THRESHOLD = 0.1
MAX_COVARIATES = 40


def plot_balance(table: pa.Table) -> Any:
    records = [
        record
        for record in table.to_pylist()
        if None not in (record["smd_before"], record["smd_after"])
    ]
    max_abs_smd = np.nan_to_num(
        [max(abs(record["smd_before"]), abs(record["smd_after"])) for record in records]
    )
    plotted = [records[index] for index in np.argsort(-max_abs_smd, kind="stable")[:MAX_COVARIATES]]
    before, after = (
        [record[f"smd_{stage}"] for record in plotted] for stage in ("before", "after")
    )
    y_positions = range(len(plotted))
    with create_figure(6.5, 1.5 + 0.24 * len(plotted)) as figure:
        axes = figure.subplots()
        axes.axvspan(
            -SMD_THRESHOLD, SMD_THRESHOLD, color="#EEEEEE", label=f"within {SMD_THRESHOLD}"
        )
        axes.axvline(0, color=GRAY, linewidth=0.8)
        axes.plot(before, y_positions, "o", color=COLORS[1], markerfacecolor="none", label="before")
        axes.plot(after, y_positions, "o", color=COLORS[0], markersize=4.5, label="after matching")
        axes.set_yticks(
            y_positions,
            [escape_unprintable(format_covariate_name(record))[:40] for record in plotted],
        )
        axes.set_ylim(len(plotted) - 0.5, -0.5)
        axes.set_xlabel("Standardised mean difference, cases less controls")
        if len(plotted) < len(records):
            axes.set_title(f"The {len(plotted)} least balanced of {len(records)}")
        figure.legend(loc="outside lower center", ncols=3)
    return figure
