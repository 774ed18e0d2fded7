"""A run is a folder. ``docs/runs.md`` describes the format; every later release has to open it."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from filelock import FileLock, Timeout

from lab.config import Config, Preprocessing
from lab.errors import RunError, damaged, unknown
from lab.process import command_line
from lab.runs import index
from lab.store.files import patiently, write_json, write_text
from lab.store.paths import user_path

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
NAME_LIMIT = 120
INPUTS = "inputs.npz"
SPOT_SAMPLES = 36  # the first of the target's fixed random order
Stage = Literal["before", "after"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Status:
    """Where a run stands."""

    state: Literal["queued", "running", "stopped", "failed", "finished"] = "stopped"
    phase: str = ""
    step: int = 0
    steps: int = 0
    seconds_left: float | None = None
    reason: str = ""
    updated: float = 0.0

    @property
    def active(self) -> bool:
        """Whether the run is training or waiting to."""
        return self.state in ("queued", "running")


class RunFolder:
    """Reads and writes the files of one run."""

    VANISHED = "Its process was killed, or the machine shut down."
    device: str | None = None  # where this process is to work on the run, in place of the config's device

    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path).absolute()
        self._record, self._summary = self._read("run.json"), dict[str, Any]()
        if not self._record:
            raise RunError(f"{self.path} is not a run: it has no run.json. `uda-lab runs` lists the runs.")
        try:
            if self._record["format"] > FORMAT:  # first, since a newer format may have other fields
                raise RunError(f"{self.path} is from a newer uda-lab (run format {self._record['format']}). Upgrade.")
            self.name, self.created, dict(self._record["config"])  # reading them raises if they are damaged
        except (KeyError, TypeError, ValueError):
            raise damaged(self.path / "run.json") from None

    @classmethod
    def create(cls, config: Config, out: str | Path | None = None) -> Self:
        """Make a new run at ``out``, or in the home folder. Nothing that exists is overwritten."""
        name = f"{title_of(config)} {config.method}" + (f", {len(config.taught)} taught" if config.taught else "")
        record = {
            "format": FORMAT,
            "name": name,
            "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "config": config.model_dump(mode="json"),
        }
        path = index.new_path(name) if out is None else user_path(out).absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            _check_unused(path)
            with FileLock(path / "record.lock"):
                _check_unused(path)  # of two processes, only one gets past this line
                (path / "metrics.jsonl").touch()
                write_json(path / "run.json", record)
        except FileExistsError:
            raise RunError(
                f"{path} already exists and is never overwritten. Choose another folder, "
                "or continue an unfinished run with `uda-lab resume`."
            ) from None
        except OSError as error:
            raise RunError(f"Cannot make the run folder {path}: {error.strerror}. Choose another.") from None
        index.remember(path)
        return cls(path)

    def __repr__(self) -> str:
        return f"<Run {self.name!r}, {self.status.state}, at {self.path}>"

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(patiently((self.path / name).read_bytes)))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (ValueError, TypeError):
            raise damaged(self.path / name) from None

    def _amend(self, **fields: Any) -> None:
        self._stored_record()  # before the lock, which would make the folder again
        with FileLock(self.path / "record.lock"):
            self._record = self._stored_record() | fields
            write_json(self.path / "run.json", self._record)

    def _stored_record(self) -> dict[str, Any]:
        if not (record := self._read("run.json")):
            raise RunError(f"'{self.name}' has been deleted.")
        return record

    # What the run is.

    @property
    def name(self) -> str:
        """The name shown in lists. Unlike the folder's, it can be changed."""
        return str(self._record["name"])

    @property
    def created(self) -> datetime:
        """When the run was made."""
        return datetime.fromisoformat(self._record["created"])

    @cached_property
    def config(self) -> Config:
        """The resolved config."""
        return Config.checked(self._record["config"])

    @property
    def title(self) -> str:
        """The task's name, or one made from the domains."""
        return title_of(self.config)

    @property
    def setup(self) -> dict[str, Any]:
        """Class names, preprocessing, data manifest, backbone and environment. Empty until the run has started."""
        if not (setup := self._read("setup.json")) and self.summary:
            raise damaged(self.path / "setup.json")
        return setup

    @property
    def classes(self) -> list[str]:
        """Class names, in the order of the network's outputs."""
        return list(self.require(finished=False)["classes"])

    @property
    def preprocessing(self) -> Preprocessing:
        """How raw inputs become the network's."""
        setup = self.require(finished=False)
        noted = re.match("Labels are read from the column '(.*)'", "".join(setup.get("notes", [])[:1]))  # in format 1
        return Preprocessing.checked({"label": noted[1] if noted else ""} | setup["preprocessing"])

    @property
    def summary(self) -> dict[str, Any]:
        """The result at the last step. Empty until the run has finished."""
        self._summary = self._summary or self._read("summary.json")
        return dict(self._summary)

    def require(self, finished: bool = True) -> dict[str, Any]:
        """The ``setup`` of a run that has finished or, if that is not asked for, has at least read its data."""
        if not (setup := self.setup) or (finished and not self.summary):
            raise RunError(f"'{self.name}' has not finished. Continue it with: {command_line('resume', self.path)}")
        return setup

    def weights(self, stage: Stage) -> Path:
        """The file of weights and statistics from ``before`` or ``after`` adaptation."""
        return self.path / f"{stage}.safetensors"

    @property
    def checkpoint(self) -> Path:
        """The state to resume from. It is removed when the run finishes."""
        return self.path / "checkpoint.safetensors"

    def begin(self, config: Config, setup: dict[str, Any]) -> None:
        """Record what only became known once the data was read."""
        self._amend(format=FORMAT, config=config.model_dump(mode="json"))
        self.__dict__.pop("config", None)
        write_json(self.path / "setup.json", setup)

    def move_to(self, device: str) -> None:
        """Make ``device`` the run's own."""
        if device != self.config.device:
            self._amend(config=self._read("run.json")["config"] | {"device": device})
            self.__dict__.pop("config", None)

    def finish(self, summary: dict[str, Any]) -> None:
        """Write the summary, which is what marks a run as finished."""
        write_json(self.path / "summary.json", summary)
        self.report(state="finished", seconds_left=0)
        for path in (self.checkpoint, *self.path.glob(".*safetensors*.partial"), *self.path.glob(".*json*.partial")):
            path.unlink(missing_ok=True)  # the others are what kills have left

    # The learning curve.

    def rows(self, limit: int | None = None) -> list[Row]:
        """One dictionary an evaluation. With ``limit``, about that many, evenly spread, the last included."""
        path = self.path / "metrics.jsonl"
        try:
            lines = patiently(path.read_bytes).split(b"\n")[:-1]  # an unfinished last line is still being written
            if limit and len(lines) > limit:
                lines = [*lines[: -1 : -(-len(lines) // limit)], lines[-1]]
            return list(json.loads(b"[" + b",".join(lines) + b"]"))
        except (ValueError, OSError):
            raise damaged(path) from None

    @property
    def metrics(self) -> "pd.DataFrame":
        """Every evaluation, as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def pretraining_rows(self) -> list[Row]:
        """The evaluations up to the AdaBN control, which closes pre-training. Empty if that has not been reached."""
        phases = [row["phase"] for row in rows] if (rows := self.rows()) else []
        return rows[: phases.index("adabn") + 1] if "adabn" in phases else []

    def append(self, row: Row) -> None:
        """Add one evaluation."""
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8", newline="\n") as file:
            print(json.dumps(row), file=file, flush=True)
            os.fsync(file.fileno())  # a checkpoint counts on the rows before it, even after a power cut

    def replace_rows(self, rows: list[Row]) -> None:
        """Replace all evaluations, as when those after the last checkpoint are about to be made again."""
        write_text(self.path / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    # Who is working on it.

    @contextmanager
    def locked(self, wait: float = 1.0) -> Iterator[None]:
        """Hold the run for this process. The system lets go of it when the process ends, however it ends."""
        lock = FileLock(self.path / "run.lock")
        try:
            lock.acquire(timeout=wait)  # a reader of ``status`` may hold it for an instant
        except Timeout:
            raise RunError(f"{self.path} is in use by another process. Wait for it, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    @property
    def busy(self) -> bool:
        """Whether a process holds the run, to train it or to write its predictions and report."""
        try:
            # The only way to ask is to take the lock. Readers do so in turn, or they would see each other.
            with FileLock(self.path / "record.lock", poll_interval=0.002), self.locked(wait=0):
                return False
        except RunError:
            return True
        except OSError:
            return False  # a read-only folder, which nobody is training

    @property
    def status(self) -> Status:
        """The present state. A run whose process has vanished is reported as failed."""
        status = self._stored_status()
        if status.state != "running" or self.busy:
            return status
        if (latest := self._stored_status()) != status:  # its process ended, or a new one began, just now
            return latest
        return replace(status, state="failed", reason=self.VANISHED)

    def _stored_status(self) -> Status:
        try:
            status = Status(**self._read("status.json"))
        except (RunError, TypeError):  # it holds nothing that cannot be worked out again
            status = Status()
        if (self.path / "summary.json").exists():
            return replace(status, state="finished")
        return replace(status, state="stopped") if status.state == "finished" else status

    def report(self, **changes: Any) -> Status:
        """Update the status."""
        status = replace(self._stored_status(), updated=time.time(), **changes)
        write_json(self.path / "status.json", asdict(status))
        return status

    def request_stop(self, wanted: bool = True) -> None:
        """Ask the training process to save a checkpoint and stop, or withdraw that request."""
        if wanted:
            (self.path / "stop").touch()
        else:
            (self.path / "stop").unlink(missing_ok=True)

    @property
    def stop_requested(self) -> bool:
        """Whether the run has been asked to stop."""
        return (self.path / "stop").exists()

    # Labels that a person gave: in a spot check, which serves evaluation only, or in answer to ``ask``.

    def _labels(self, file: str) -> dict[int, str]:
        return {int(key): str(name) for key, name in self._read(file).items()}

    def _add_labels(self, file: str, labels: dict[int, str | None]) -> None:
        allowed = [*self.classes, *["unknown"] * self.config.universal]
        given = {int(key): None if name is None else str(name) for key, name in labels.items()}
        if wrong := [name for name in given.values() if name is not None and name not in allowed]:
            raise unknown("class", wrong[0], allowed)
        with FileLock(self.path / "record.lock"):
            merged = self._labels(file) | given
            write_json(self.path / file, {key: name for key, name in merged.items() if name is not None})

    @property
    def answers(self) -> dict[int, str]:
        """Class names that were given in the browser for asked samples, by their place in the target."""
        return self._labels("answers.json")

    def answer(self, labels: dict[int, str | None]) -> None:
        """Add or change ``answers``. None takes one back."""
        self._add_labels("answers.json", labels)

    @property
    def spot_labels(self) -> dict[int, str]:
        """Class names that a person gave, by the sample's place in the run's fixed random order of the target."""
        return self._labels("spot-check.json")

    def label(self, labels: dict[int, str | None]) -> None:
        """Add or change labels of the spot check. They measure accuracy, and never reach training.

        Parameters
        ----------
        labels : dict of int to str or None
            A class for each row of ``lab.analysis.outputs.sample_table``. None takes a label back.

        Examples
        --------
        >>> run.label({0: run.classes[0]})
        >>> run.label({0: None})
        """
        self._add_labels("spot-check.json", labels)

    # Housekeeping.

    def rename(self, name: str) -> None:
        """Change the name shown in lists."""
        if not 0 < len(name.strip()) <= NAME_LIMIT:
            raise RunError(f"A run's name needs 1 to {NAME_LIMIT} characters.")
        self._amend(name=name.strip())

    def delete(self) -> None:
        """Remove the run's files. Other files that were put in its folder stay."""
        self.check_idle()
        remove_files(self.path)

    def check_idle(self) -> None:
        """Raise a ``RunError`` if the run is queued, training, or writing its report, and so cannot be deleted."""
        if self.path.exists() and (self.status.active or self.busy):
            raise RunError(f"'{self.name}' is still at work. Stop it, or wait for it, before deleting it.")


def remove_files(folder: Path) -> None:
    """Remove a run's own files from ``folder``, even if they are damaged, and the folder too if that empties it."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    own = ["run.json", "setup.json", "status.json", "summary.json", "metrics.jsonl", "worker.log", "stop", INPUTS]
    own += ["run.lock", "record.lock", "before.safetensors", "after.safetensors", "checkpoint.safetensors"]
    own += ["spot-check.json", "answers.json", "predictions.csv", "report.html"]
    for path in [*(folder / name for name in own), *folder.glob(".*.partial")]:
        path.unlink(missing_ok=True)
    if folder.exists() and not any(folder.iterdir()):
        folder.rmdir()
    index.forget(folder)


def _check_unused(path: Path) -> None:
    """Raise unless a folder is empty, but for what a kill leaves while a run is being made."""
    for entry in path.iterdir():
        empty = entry.name in ("record.lock", "metrics.jsonl") and not entry.stat().st_size
        if not empty and not entry.match(".run.json.*.partial"):
            raise FileExistsError


def title_of(config: Config) -> str:
    """The task's name, or one made from the domains."""
    if config.task:
        return config.task
    return f"{'+'.join(Path(source).stem for source in config.source)} to {Path(config.target).stem}"
