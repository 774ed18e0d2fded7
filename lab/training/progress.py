"""Progress with time left: to the run's folder always, and as a bar in a terminal or a notebook."""

import time
from types import TracebackType
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from lab.runs.folder import RunFolder

INTERVAL = 0.5  # seconds between reports
LABELS = {"features": "Computing features", "pretrain": "Pre-training", "adapt": "Adapting"}
PRETRAIN_STEP_COST = 1 / 3  # of an adapting step, assumed until adapting steps have been timed


class StopRequestedError(Exception):
    """The run was asked to stop."""


def clock(seconds: float | None) -> str:
    """Seconds as ``1:05`` or ``2:01:05``."""
    if seconds is None:
        return "-:--"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Reporter:
    """Tells the folder, and optionally the screen, how far a run has come."""

    def __init__(self, run: RunFolder, show: bool) -> None:
        self._run = run
        columns = (TextColumn("{task.description:<18}"), BarColumn(), MofNCompleteColumn())
        console = Console(stderr=True)
        self._bars = Progress(
            *columns, TextColumn("{task.fields[left]} left"), console=console, auto_refresh=False, disable=not show
        )
        self._bar = self._bars.add_task("Reading the data", total=None, left=clock(None))
        self._output: Any = None
        self._phase, self._since, self._last = "", (0.0, 0), 0.0

    def __enter__(self) -> "Reporter":
        if self._bars.console.is_jupyter and not self._bars.disable:  # this needs no widget extension
            from IPython.display import display

            self._output = display(self._bars, display_id=True)
        else:
            self._bars.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._bars.disable and not self._output:
            self._bars.stop()

    @property
    def due(self) -> bool:
        """Whether it is time for the next report."""
        return time.monotonic() - self._last >= INTERVAL

    def report(self, phase: str, step: int, steps: int, work_left: float | None = None) -> None:
        """Report ``step`` of ``steps``. ``work_left`` is in steps of the present phase, if they differ in cost."""
        self._last = now = time.monotonic()
        if phase != self._phase or step < self._since[1]:
            self._phase, self._since = phase, (now, step)
        began, first = self._since
        work_left = steps - step if work_left is None else work_left
        left = (now - began) / (step - first) * work_left if step > first else None
        self._run.report(state="running", phase=phase, step=step, steps=steps, seconds_left=left)
        self._bars.update(self._bar, description=LABELS[phase], completed=step, total=steps, left=clock(left))
        if self._output:
            self._output.update(self._bars)
        else:
            self._bars.refresh()

    def features(self, done: int, total: int) -> None:
        """Report on feature extraction, which can be stopped at any point."""
        if self.due:
            self.report("features", done, total)
            if self._run.stop_requested:
                raise StopRequestedError
