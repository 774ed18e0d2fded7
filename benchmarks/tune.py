"""Give `muda` and each baseline the same search for its quick recipe: python benchmarks/tune.py photos RUNS [METHOD...]

The kind is `photos` or `small-images`. Trials use seed 0 and are compared by target accuracy on the development
tasks. They are kept in the folder RUNS, and listed in assets/tuning.csv.
"""

import sys
from pathlib import Path

import pandas as pd

import lab
from lab.methods import BASELINES, find_method
from lab.store.paths import assets

TASKS = {"photos": ["office31-amazon-to-webcam", "office31-webcam-to-amazon"], "small-images": ["usps-to-mnist"]}
HEADS = {
    "shared": {"network": "bottleneck", "dropout_f": 0, "optimizer": "adam", "lr": 1e-3, "schedule": "cosine"},
    "reference": {"network": "relu-head", "dropout_f": 0.5, "optimizer": "nesterov", "lr": 1e-2, "schedule": "inverse"},
    "": {},
}
STRENGTHS = {"adda": "encoder_rate"}  # the option that is searched, if it is not `weight`
SCALES = {"swd": 10}  # a squared distance between scores is far smaller than MCD's absolute one


def search(kind: str, method: str, out: Path) -> list[dict]:
    """Six trials on photographs and three on small images, each of which may build on the best so far."""
    option, rows = STRENGTHS.get(method, "weight"), []

    def trial(head: str, factor: float, steps: int) -> None:
        value = factor * find_method(method).Options.model_fields[option].default * SCALES.get(method, 1)
        settings = HEADS[head] | {option: value, "adapt_steps": steps, "evaluations": 1}
        runs = lab.sweep(TASKS[kind], [method], workers=1, out=out, progress=False, **settings).runs
        score = sum(run.summary["target_accuracy"] for run in runs) / len(TASKS[kind])  # a run that diverged scores 0
        rows.append({"kind": kind, "method": method, "head": head, "option": option, "factor": factor, "value": value})
        rows[-1] |= {"steps": steps, "accuracy": round(score, 4)}
        print(*rows[-1].values(), flush=True)

    def best() -> dict:
        return max(rows, key=lambda row: row["accuracy"])

    if kind == "photos":
        for head in ("shared", "reference"):
            trial(head, 1, 400)
            trial(head, 4, 400)
        trial(best()["head"], 16 if best()["factor"] == 4 else 0.25, 400)
        trial(best()["head"], best()["factor"], 1000)
    else:
        trial("", 1, 400)
        trial("", 0.1, 400)
        trial("", 4 if best()["factor"] == 1 else 0.01, 400)
    return rows


def main(kind: str, out: str, *methods: str) -> None:
    """Search, and replace these methods' rows in the list of trials."""
    path = assets() / "tuning.csv"
    for method in methods or ("muda", *BASELINES):
        earlier = pd.read_csv(path).query("kind != @kind or method != @method") if path.exists() else None
        pd.concat([earlier, pd.DataFrame(search(kind, method, Path(out)))]).to_csv(path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
