"""The progress bar of one call."""

import sys
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress


class ProgressBar:
    """A progress bar on stderr, shown from the first `report`. `title=None` disables it."""

    def __init__(self, title: str | None) -> None:
        self._title = title
        self._display: Any = None
        self._line = ""  # plain-text fallback for notebooks, where rich needs ipywidgets

    def report(self, completed: int, total: int) -> None:
        """Show that `completed` of the `total` units of the current step are done."""
        if self._title is None:
            return
        is_first = self._display is None and not self._line
        if is_first and not (console := Console(stderr=True)).is_jupyter:
            self._display = Progress(console=console)
            self._display.start()
            self._display.add_task(self._title)
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=completed, total=total)
        elif (line := f"\r{self._title} {completed / max(total, 1):4.0%}") != self._line:
            self._line = line
            print(line, end="", file=sys.stderr, flush=True)

    def close(self, has_failed: bool) -> None:
        if not has_failed:
            self.report(1, 1)
        if self._line:
            print(file=sys.stderr)
        if self._display is None:
            return
        if has_failed:  # erase the bar before the error is printed
            self._display.live.transient = True
            self._display.live.stop()
        else:
            self._display.stop()
