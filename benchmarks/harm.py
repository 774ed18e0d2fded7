"""Does the default do harm? python benchmarks/harm.py tables|photos|small-images [SEED ...] [KEY=VALUE ...]

Trains on every cell of ``generated.py``, and sets the adapted model beside its own unadapted one, in accuracy and in
balanced accuracy. The rows go to ``assets/results/auto/harm.csv``. Photographs need Office-31 under ``UDA_LAB_DATA``.
"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from generated import Cell, cells, generate

from lab.config import parse_assignments
from lab.data.domain import Domain, Split
from lab.data.problem import Problem
from lab.metrics import accuracy
from lab.store.files import key_of
from lab.training.device import choose_device
from lab.training.evaluation import infer
from lab.training.fit import fit
from lab.training.resolve import configure
from lab.training.setup import Pipeline, make_loaders, with_lengths
from lab.training.state import Callback, Checkpoint, State

RESULTS = Path(__file__).parents[1] / "assets" / "results" / "auto" / "harm.csv"
MOST_HARM = 3  # points
_PRETRAINED: dict[str, Checkpoint] = {}  # cells may share their source


class _KeepPretraining(Callback):
    def __init__(self, key: str) -> None:
        self.key = key

    def on_phase_end(self, state: State) -> None:
        if state.phase is state.phases[0]:
            weights = {name: value.clone() for name, value in state.model.tensors().items()}
            _PRETRAINED[self.key] = Checkpoint(state.phases[1].name, state.step, pretrained=weights)


def measure(cell: Cell, **settings: Any) -> dict[str, Any]:
    """Train in memory on one cell. The scores are in percent."""
    kind: Any = cell.kind.replace("tables", "table")
    (source, target), classes = (Split(*domain) for domain in generate(cell)), tuple(map(str, range(cell.classes)))
    grey = kind == "small-images"
    domains = [Domain("generated", kind, classes, split, split, grey) for split in (source, target)]
    problem = Problem.of(domains[:1], domains[1].unlabelled())
    request = {"source": ["generated"], "target": "generated", "recipe": "quick", "seed": cell.seed, "device": "auto"}
    config = with_lengths(configure({kind}, request, settings.pop("method", None), settings), problem)
    pipeline = Pipeline.choose(config, problem, choose_device("auto"))
    data, key = make_loaders(problem, pipeline)[0], key_of(source.fingerprint, config.identity())
    state = fit(pipeline, data, [_KeepPretraining(key)], _PRETRAINED.get(key))
    (before := pipeline.model()).load_tensors(_PRETRAINED[key].pretrained)
    row = asdict(cell)
    for name, model in (("before", before.use("source")), ("after", state.model)):
        answers = infer(model, data.target.clean()).decoded
        row[name] = round(100 * accuracy(target.y, answers), 1)
        row[f"{name}_balanced"] = round(100 * accuracy(target.y, answers, "mean-class"), 1)
    candidates = state.method.findings().get("candidates", [{"weight": 0}])
    return row | {"adapted": candidates[0]["weight"] < 1, "steps": config.adapt_steps}


def overview(rows: pd.DataFrame) -> pd.DataFrame:
    """For each kind of data: the mean scores, and how many cells lost more than ``MOST_HARM`` points."""
    rows = rows.assign(
        harmed=rows["before"] - rows["after"] > MOST_HARM + 1e-6,
        harmed_balanced=rows["before_balanced"] - rows["after_balanced"] > MOST_HARM + 1e-6,
        loss=rows["before"] - rows["after"],
    ).groupby("kind")
    means = rows[["before", "after", "before_balanced", "after_balanced"]].mean()
    counts = rows[["adapted", "harmed", "harmed_balanced"]].sum()
    return pd.concat([rows.size().rename("cells"), means, counts, rows["loss"].max().rename("worst")], axis=1).round(1)


def main() -> None:
    """Measure, and replace the recorded rows of the same cells. Another ``method`` is not recorded."""
    kind, *words = sys.argv[1:]
    settings = parse_assignments(word for word in words if "=" in word)
    rows = []
    for seed in [int(word) for word in words if "=" not in word] or [0]:
        for cell in cells(kind, seed):
            rows.append(measure(cell, **settings))
            print(*rows[-1].values(), flush=True)
    frame = pd.DataFrame(rows)
    if "method" not in settings:
        frame = pd.concat([*([pd.read_csv(RESULTS)] if RESULTS.exists() else []), frame])
        (frame := frame.drop_duplicates(list(asdict(cell)), keep="last")).to_csv(RESULTS, index=False)
    print(overview(frame).to_string())


if __name__ == "__main__":
    main()
