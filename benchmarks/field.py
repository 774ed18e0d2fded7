"""The default on real pairs of tables: python benchmarks/field.py [accuracy|time] [SEEDS]

``accuracy`` trains on each pair of ``field/pairs.csv`` under ``UDA_LAB_DATA``, asks for 20 labels and teaches them, and
writes ``assets/results/auto/field.csv``. ``time`` sets ``auto`` beside ``muda-plus`` on 10,000 + 10,000 rows.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from generated import Cell, generate

import lab
from lab.metrics import accuracy
from lab.store.paths import data_root

RESULTS = Path(__file__).parents[1] / "assets" / "results" / "auto" / "field.csv"
LABELS, BINS = 20, 10


def scores(run: lab.Run, name: str, stage: str = "after") -> dict[str, float]:
    """Accuracy, balanced accuracy and expected calibration error, in percent, on the samples that were not taught."""
    from lab.training.evaluation import infer

    split = run.problem.target.test
    split = split.take(np.setdiff1d(np.arange(len(split)), [*run.config.taught]))
    outputs = infer(run.model(stage), run.pipeline.loader(split).clean())
    confidence, right = outputs.scores.max(axis=1), outputs.decoded == split.y
    gaps = np.bincount((confidence * BINS).astype(int).clip(0, BINS - 1), confidence - right)
    found = {
        name: accuracy(split.y, outputs.decoded),
        f"{name}_balanced": accuracy(split.y, outputs.decoded, "mean-class"),
        f"{name}_calibration": np.abs(gaps).sum() / len(split),
    }
    return {key: round(100 * float(value), 1) for key, value in found.items()}


def measure(source: Any, target: Any, seed: int, **settings: Any) -> dict[str, float]:
    """One pair's scores before adaptation, after it, and after teaching."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        request = {"source": source, "target": target, "seed": seed, "evaluations": 1} | settings
        run = lab.train(**request, out=Path(folder) / "first", progress=False)
        truth = dict(zip(run.named_target()[0].names, np.array(run.classes)[run.problem.target.train.y], strict=True))
        labels = {name: truth[name] for name in run.ask(LABELS)["input"]}
        better = run.teach(labels, out=Path(folder) / "taught", progress=False)
        found = scores(run, "before", "before") | scores(run, "auto") | scores(better, "taught")
        better.delete()
        run.delete()
        return found


def pairs(seeds: int) -> None:
    """Measure every classification pair."""
    folder, rows = data_root() / "field", []
    listed = pd.read_csv(folder / "pairs.csv").query("objective == 'classification'")
    for seed in range(seeds):
        for pair in listed.itertuples():
            name = f"{pair.source.removesuffix('.csv')} to {Path(pair.target).stem}"
            rows.append({"pair": name, "seed": seed, "plain": pair.plain})
            rows[-1] |= measure(folder / pair.source, folder / pair.target, seed)
            print(*rows[-1].values(), flush=True)
        (frame := pd.DataFrame(rows)).to_csv(RESULTS, index=False)
    print(frame.groupby("seed").mean(numeric_only=True).round(1).to_string())


def timing(rounds: int) -> None:
    """Processor seconds for whole runs, where every candidate is formed."""
    x, y = generate(Cell("tables", "mild", "equal", "separate", 20_000))[1]
    target = x[10_000:] * 1.3 + np.random.default_rng(0).normal(size=x.shape[1]).astype(np.float32)
    seconds: dict[str, list[float]] = {"muda-plus": [], "auto": []}
    for _ in range(rounds + 1):  # the first warms up
        for method, times in seconds.items():
            began = time.process_time()
            run = lab.train(source=(x[:10_000], y[:10_000]), target=target, method=method, progress=False)
            times.append(time.process_time() - began)
            run.delete()
    for method, times in seconds.items():
        print(f"{method}: {np.median(times[1:]):.1f} s")


if __name__ == "__main__":
    {"accuracy": pairs, "time": timing}[[*sys.argv, "accuracy"][1]](int([*sys.argv[2:], 3][0]))
