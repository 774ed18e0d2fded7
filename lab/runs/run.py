"""A run as users meet it: its folder, its models and its predictions. torch is loaded only for the last two."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.errors import ConfigError, DataError, LabError, RunError
from lab.methods import BUILT_IN, find_method
from lab.runs.folder import SPOT_SAMPLES, RunFolder, Stage
from lab.runs.index import remember, run_paths
from lab.store.files import write_json
from lab.store.paths import runs_root

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from lab.data.domain import Split
    from lab.data.problem import Problem
    from lab.models.model import Model, Statistics
    from lab.training.setup import Networks, Pipeline

ASK_LIMIT = 10_000


class Run(RunFolder):
    """One training run, stored in a folder. ``lab.train`` and ``lab.load_run`` give one.

    Attributes
    ----------
    path : Path
        Its folder.
    config : Config
        All its settings, under their flat keys.
    classes : list of str
        Class names, in the order of the network's outputs.
    summary : dict
        The scores at the last step, as fractions. It is empty until the run has finished.
    metrics : pandas.DataFrame
        The learning curve, with one row an evaluation.
    status : Status
        Its ``state``, ``step`` and ``steps``.

    Examples
    --------
    >>> run.summary["source_accuracy"], run.metrics["step"].max()
    """

    networks: "Networks | None" = None  # the user's own F and C: their weights are stored, but never their code

    def predict(self, inputs: Any, stage: Stage = "after") -> "pd.DataFrame":
        """Classify inputs from the target domain.

        Parameters
        ----------
        inputs : array, tensor, data frame, list of Pillow images, str or Path
            Vectors (N, D), images (N, H, W, C), or any path that training takes.
        stage : str
            ``"before"`` or ``"after"`` adaptation.

        Returns
        -------
        pandas.DataFrame
            N rows of ``input``, ``prediction``, ``confidence`` (the calibrated chance that the prediction is right) and
            ``uncertainty`` (eq. 15, over masks fixed by the run's seed).

        Examples
        --------
        >>> run.predict([[0.5, -0.5], [-1.0, 0.2]])
        """
        from lab.training.predict import predict

        return predict(self.pipeline, self.model(stage), inputs)

    def ask(self, count: int = 20) -> "pd.DataFrame":
        """Pick the target samples whose labels would help most. Taught ones and the spot check's are left out.

        Parameters
        ----------
        count : int
            How many to pick.

        Returns
        -------
        pandas.DataFrame
            One row a sample. ``input`` names it as ``predict`` does, and ``label`` is empty, for you to fill in.
            An id that several rows share gets a count, as in ``p7 (2 of 3)``. A table's own columns follow, as they
            were written.

        Examples
        --------
        >>> asked = run.ask(20)
        """
        import pandas as pd

        from lab.data.loading import rows_as_written

        positions = self.asked_positions(count)
        asked = pd.DataFrame({"input": self.distinct_names()[positions], "label": None})
        if not self.preprocessing.columns:
            return asked
        cells = rows_as_written(self.config, self.problem, positions.tolist()).reset_index(drop=True)
        return asked.join(cells.rename(columns=lambda name: name + " (yours)" * (name.strip().lower() in asked)))

    def asked_positions(self, count: int) -> "np.ndarray":
        """The places, in the target's training split, of the samples that ``ask`` picks."""
        import numpy as np

        from lab.data.domain import scored_positions
        from lab.runs.teaching import check_teachable
        from lab.training.selection import choose
        from lab.training.setup import make_loaders

        check_teachable(self.config, self.require()["oracle"])
        if not 1 <= count <= ASK_LIMIT:
            raise ConfigError(f"Ask for 1 to {ASK_LIMIT:,} labels at a time.")
        target = self.problem.target
        spot = scored_positions(target, self.config)[:SPOT_SAMPLES] if target.test is target.train else np.array([])
        untaught = np.setdiff1d(np.arange(len(target.train)), [*self.config.taught, *target.partial_labels])
        allowed = np.setdiff1d(untaught, spot[: max(1, len(untaught) - count)])  # a tiny target has a smaller check
        if not len(allowed):
            raise DataError("There is no target sample left to ask about.")
        data = make_loaders(self.problem, self.pipeline)[0]
        return choose(self.model("before"), self.model("after"), data, min(count, len(allowed)), allowed)

    def teach(
        self, labels: Any = None, out: str | Path | None = None, device: str | None = None, progress: bool = True
    ) -> "Run":
        """Train a new run that also learns from labels of target samples. This run stays as it is.

        The new run keeps the labels that this one was taught, and leaves all taught samples out of its scores.

        Parameters
        ----------
        labels : dict, data frame, str or Path, optional
            ``{input: label}``, or the table from ``ask`` with ``label`` filled in. Empty labels are passed over.
            By default, the labels that a partly labelled target has, and those that were given in the browser.
        out : str or Path, optional
            A new folder for the new run.
        device : str, optional
            By default, this run's.
        progress : bool
            Whether to show a progress bar.

        Returns
        -------
        Run
            The new run, finished.

        Examples
        --------
        >>> asked = run.ask(5)
        >>> better = run.teach({name: "1" for name in asked["input"]})
        """
        from lab.runs.storage import complete
        from lab.runs.teaching import locate_labels, read_labels

        if labels is None:
            taught = self.labels_at_hand() | self.answers
        else:
            taught = locate_labels(read_labels(labels), self.distinct_names().tolist(), self.classes)
        better = self.with_taught(taught, out, device)
        complete(better, networks=self.networks, progress=progress)
        return better

    def labels_at_hand(self) -> dict[int, str]:
        """The labels of a partly labelled target, by their place in it."""
        from lab.runs.teaching import class_named

        names, given = self.named_target()[0].names, self.problem.target.partial_labels
        return {place: class_named(label, names[place], self.classes) for place, label in given.items()}  # type: ignore[index]

    def with_taught(self, taught: dict[int, str], out: str | Path | None = None, device: str | None = None) -> "Run":
        """The run that ``teach`` makes from classes by place in the target, untrained. It keeps the spot check."""
        from lab.data.domain import scored_positions
        from lab.runs.teaching import check_teachable, taught_config

        check_teachable(self.config, self.require()["oracle"])
        target = self.problem.target
        if not taught:
            raise DataError("There are no labels to teach. Fill in the column 'label' of what ask gave.")
        config = taught_config(self.config, taught, device)
        if not len(order := scored_positions(target, config)):
            raise DataError(
                "Every target sample would be taught, with none left to score. Give it as a source instead."
            )
        better, rows = Run.create(config, out), {position: row for row, position in enumerate(order[:SPOT_SAMPLES])}
        better.networks, earlier = self.networks, scored_positions(target, self.config)
        kept = {rows[earlier[row]]: name for row, name in self.spot_labels.items() if earlier[row] in rows}
        if kept:
            write_json(better.path / "spot-check.json", kept)
        return better

    def statistics_for(self, stage: Stage, domain: "Statistics") -> "Statistics":
        """Whose normalisation statistics serve inputs from ``domain``. "Before" always uses the source's."""
        from lab.models.statistics import statistics_for_source

        statistics: Statistics = self.setup["statistics"] if stage == "after" else "source"
        return statistics if domain == "target" else statistics_for_source(statistics)

    def model(self, stage: Stage = "after", domain: "Statistics" = "target") -> "Model":
        """A fresh copy of the network, set to evaluate.

        Parameters
        ----------
        stage : str
            ``"before"`` or ``"after"`` adaptation.
        domain : str
            ``"target"`` or ``"source"``: whose inputs it will get, which decides its normalisation statistics.

        Returns
        -------
        torch.nn.Module
            It maps preprocessed inputs to logits, (B, K). ``.F`` and ``.C`` are its two parts.

        Examples
        --------
        >>> import torch
        >>> run.model("after", "target")(torch.zeros(3, 2)).shape
        """
        from lab.runs.tensors import read_tensors
        from lab.training.device import isolated

        self.require(finished=not self.weights(stage).exists())
        with isolated(self.pipeline.device):
            model = self.pipeline.model()
        if self.config.universal:  # the rule's criterion lies in its method's file, or in one that it builds on
            list(map(find_method, BUILT_IN))
        model.load_tensors(read_tensors(self.weights(stage))[0])
        return model.use(self.statistics_for(stage, domain))

    @cached_property
    def pipeline(self) -> "Pipeline":
        """The run's preprocessing and backbone, on its own device or else the best one here."""
        from lab.models.backbones import load_backbone
        from lab.objectives.classification import Classification
        from lab.training.device import choose_device, nearest_device, stored_dtype
        from lab.training.setup import Pipeline

        config, setup = self.config, self.require(finished=False)
        backbone = load_backbone(config, pretrained=config.frozen) if config.backbone else None
        if backbone and config.frozen and backbone.digest != setup["backbone"]["weights"]:
            raise RunError(f"The weights of {backbone.tag} are not those that '{self.name}' was trained on.")
        device = (choose_device if self.device else nearest_device)(self.device or config.device, config.network)
        dtype = stored_dtype(config, device, setup["environment"])
        objective = Classification(self.classes, config.metric)
        return Pipeline(config, self.preprocessing, device, dtype, objective, backbone, self.networks)

    @cached_property
    def problem(self) -> "Problem":
        """The data that the run was trained on, read again."""
        from lab.runs.inputs import as_trained
        from lab.training.setup import problem_for

        return as_trained(self, problem_for(self.config, self.require(finished=False)["oracle"], self.preprocessing))

    def named_target(self) -> list["Split"]:
        """The target's splits, the one that is adapted on first, with each input named as predictions name it."""
        import numpy as np

        target, named = self.problem.target, []
        parts = {"": target.train} if target.train is target.test else {"train/": target.train, "test/": target.test}
        for prefix, split in parts.items():
            numbered = np.char.add(prefix, np.arange(len(split)).astype(str))
            named.append(replace(split, names=numbered) if split.names is None else split)
        return named

    def distinct_names(self) -> "np.ndarray":
        """The names that ``ask`` and ``teach`` use for the adapted-on split, (N,). A repeated one gets a count."""
        import pandas as pd

        names = pd.Series(self.named_target()[0].names)
        alike = names.groupby(names)
        counted = names.astype(str) + " (" + (alike.cumcount() + 1).astype(str) + " of "
        counted += alike.transform("size").astype(str) + ")"
        return names.mask(names.duplicated(keep=False), counted).to_numpy()


def load_run(path: str | Path, networks: "Networks | None" = None, device: str | None = None) -> Run:
    """Open a stored run. From then on it is listed.

    Parameters
    ----------
    path : str or Path
        The run's folder, or that folder's name in the home folder.
    networks : pair of torch.nn.Module, optional
        For a run on networks of your own: modules of the same shape, since a run stores no code.
    device : str, optional
        Where to predict and analyse. By default, the run's own device, or else the best one here.

    Returns
    -------
    Run
        The run, finished or not.

    Examples
    --------
    >>> lab.load_run(run.path).summary
    """
    at_home = runs_root() / path
    run = Run(at_home if not Path(path).exists() and at_home.exists() else path)
    run.networks, run.device = networks, device
    remember(run.path)
    return run


def as_run(run: Run | str | Path) -> Run:
    """A run as it is, or the one at a path."""
    return run if isinstance(run, Run) else load_run(run)


def list_runs(folder: Path | None = None) -> list[Run]:
    """Every run that opens.

    Parameters
    ----------
    folder : Path, optional
        Look only in this folder, and not at all the runs that this machine knows of.

    Returns
    -------
    list of Run
        The newest comes first.

    Examples
    --------
    >>> [run.name for run in lab.list_runs()]
    """
    runs = []
    for path in run_paths() if folder is None else folder.glob("*/"):
        with suppress(LabError, OSError):
            run = Run(path)
            run.config, run.summary and run.setup  # noqa: B018 (reading them raises if they are damaged)
            runs.append(run)
    return sorted(runs, key=lambda run: run.created, reverse=True)


def unlisted(runs: Sequence[Run]) -> list[Path]:
    """The folders that ``list_runs`` left out of ``runs``: damaged, or from a newer version."""
    return sorted(set(run_paths()) - {run.path for run in runs})
