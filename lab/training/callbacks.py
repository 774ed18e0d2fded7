"""Callbacks that show training: progress with the time left, and TensorBoard."""

import time
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from lab.errors import ConfigError
from lab.process import clock, phase_label
from lab.training.state import Callback, Row, State

INTERVAL = 0.5  # seconds between reports
SOURCE_STEP_COST = 1 / 3  # of a step on both domains, assumed until those have been timed


class ProgressCallback(Callback):
    """Works out the time left twice a second, and hands it to ``show``."""

    def __init__(self) -> None:
        self._phase, self._since, self._last = "", (0.0, 0), 0.0

    def show(self, phase: str, step: int, steps: int, seconds_left: float | None) -> None:
        """Tell someone how far the run has come."""
        raise NotImplementedError

    @property
    def due(self) -> bool:
        """Whether it is time for the next report."""
        return time.monotonic() - self._last >= INTERVAL

    def on_features(self, done: int, total: int) -> None:
        """Report, if it is time."""
        if self.due:
            self._report("features", done, total, total - done)

    def on_step(self, state: State) -> None:
        """Report, if it is time."""
        if self.due:
            self.on_phase_start(state)

    def on_phase_start(self, state: State) -> None:
        """Report, counting the work of later phases in steps of this one."""
        later = state.phases[state.phases.index(state.phase) + 1 :]
        costs = [1 if phase.method.uses_target else SOURCE_STEP_COST for phase in (state.phase, *later)]
        ahead = sum(phase.steps * cost / costs[0] for phase, cost in zip(later, costs[1:], strict=True))
        work_left = state.first_step + state.phase.steps - state.step + ahead
        self._report(state.phase.name, state.step, sum(phase.steps for phase in state.phases), work_left)

    on_phase_end = on_phase_start

    def _report(self, phase: str, step: int, steps: int, work_left: float) -> None:
        self._last = now = time.monotonic()
        if phase != self._phase or step < self._since[1]:
            self._phase, self._since = phase, (now, step)
        began, first = self._since
        self.show(phase, step, steps, (now - began) / (step - first) * work_left if step > first else None)


class ProgressBar(ProgressCallback):
    """A bar in a terminal or a notebook, for the length of a ``with`` block."""

    def __enter__(self) -> Self:
        columns = (TextColumn("{task.description:<18}"), BarColumn(), MofNCompleteColumn())
        left = TextColumn("{task.fields[left]} left")
        self._bars = Progress(*columns, left, console=Console(stderr=True), auto_refresh=False)
        self._bar = self._bars.add_task(phase_label(""), total=None, left=clock(None))
        self._output: Any = None
        if self._bars.console.is_jupyter:  # this needs no widget extension
            from IPython.display import display

            self._output = display(self._bars, display_id=True)
        else:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._output:
            self._bars.stop()

    def show(self, phase: str, step: int, steps: int, seconds_left: float | None) -> None:
        """Redraw the bar."""
        self._bars.update(
            self._bar, description=phase_label(phase), completed=step, total=steps, left=clock(seconds_left)
        )
        if self._output:
            self._output.update(self._bars)
        else:
            self._bars.refresh()


class TensorBoard(Callback):
    """Writes every number of the learning curve as a TensorBoard scalar. It needs the ``tensorboard`` extra.

    Parameters
    ----------
    folder : str or Path
        Where the event files go. Give each run a folder of its own, and look with ``tensorboard --logdir``.

    Examples
    --------
    >>> run = lab.train("moons", callbacks=[lab.TensorBoard("logs/moons")])
    """

    def __init__(self, folder: str | Path) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise ConfigError('This needs TensorBoard. Install it with: pip install ".[tensorboard]"') from None
        self.folder, self._open, self._writer = folder, SummaryWriter, None

    def on_evaluation(self, state: State, row: Row) -> None:
        """Write the row's numbers. Losses are grouped under ``loss/``, and the AdaBN control under ``adabn/``."""
        writer = self._writer = self._writer or self._open(str(self.folder))  # type: ignore[assignment]
        for name, value in row.items():
            if isinstance(value, float):
                tag = "adabn/" * (row["phase"] == "adabn") + name.replace("loss_", "loss/")
                writer.add_scalar(tag, value, state.step)
        writer.flush()

    def on_end(self, state: State) -> None:
        """Close the event file."""
        if self._writer:
            self._writer.close()
        self._writer = None
