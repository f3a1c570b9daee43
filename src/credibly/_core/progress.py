"""A progress bar for long fits in interactive sessions."""

import sys
import time
from importlib.util import find_spec
from typing import Self

lazy import rich.console
lazy import rich.progress

DISPLAY_DELAY_SECONDS = 1.5


class ProgressBar:
    """A context manager that displays a bar on a terminal, or in a notebook with widgets."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def report(self, description: str, completed: float = 0, total: float | None = None) -> None:
        if time.monotonic() < self._start_time + DISPLAY_DELAY_SECONDS:
            return
        if not self._bar:
            console = rich.console.Console(file=sys.stderr)
            is_interactive = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
            self._bar = rich.progress.Progress(
                console=console, transient=True, disable=not is_interactive
            )
            self._task = self._bar.add_task(description, total=None)
            self._bar.start()
        self._bar.update(self._task, description=description, completed=completed, total=total)
