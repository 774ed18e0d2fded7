"""Check the report and the confidence against labels: python benchmarks/report.py RESULTS.csv METHODS [DATA SET ...]

METHODS is a list such as auto,muda-plus. Rows that the file has already are not made again. A fifth of each source is
kept out of training, for the two published estimates, which need it: ATC (Garg and others) and COT (Lu and others).
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import ot
import pandas as pd
import torch
from common import write_list
from labelled_pairs import DESIGN, Pair, labels_of, pairs, take

import lab
from lab.analysis import diagnostics
from lab.analysis.evidence import evidence
from lab.analysis.outputs import sample, sample_table
from lab.data.domain import Split, encode_labels
from lab.data.readers.inputs import read_inputs
from lab.training.calibration import temperature_for


def as_given(data: Any, path: Path) -> Any:
    """Image files go into a list, as a user would give them."""
    if isinstance(data, tuple) and isinstance(data[0][0], str):
        classes, y = encode_labels(data[1])
        return write_list(path, Split(data[0], y), classes)
    return data


@torch.no_grad()
def logits(run: lab.Run, splits: Any, domain: str) -> torch.Tensor:
    """The adapted model's, before calibration."""
    model = run.model("after", domain)
    return torch.cat([model(x) for split in splits for x in run.pipeline.loader(split).clean()])


def rivals(run: lab.Run, held_out: Any) -> dict[str, float]:
    """ATC and COT, on scores that are temperature-scaled on the held-out source; and the plain scores' errors."""
    inputs = held_out if isinstance(held_out, pd.DataFrame) else held_out[0]
    splits = [Split(inputs)] if getattr(inputs, "dtype", None) == object else read_inputs(inputs, run.preprocessing)  # noqa: E721
    source, target = logits(run, splits, "source"), logits(run, [sample(run, "target")], "target")
    classes, labels = np.array(run.classes), labels_of(held_out).astype(str)
    accuracy = float(np.mean(classes[source.argmax(dim=1)] == labels))
    temperature = temperature_for(source, accuracy)
    on_source, on_target = ((part / temperature).softmax(dim=1).double().numpy() for part in (source, target))
    shares = (labels[:, None] == classes).sum(axis=0) + 1e-9
    plain = target.softmax(dim=1).amax(dim=1).numpy()
    return {
        "atc": np.mean(on_target.max(axis=1) >= np.quantile(on_source.max(axis=1), 1 - accuracy)),
        "cot": 1 - ot.emd2(ot.unif(len(on_target)), shares / shares.sum(), 1 - on_target),
    } | {f"plain_{name}": value for name, value in confidence_errors(run, plain).items()}


def confidence_errors(run: lab.Run, confidence: np.ndarray) -> dict[str, float]:
    """The expected calibration error, and the share of errors that have a confidence of 0.99 or more."""
    samples = sample_table(run)
    right = (samples["prediction_after"] == samples["label"]).to_numpy()
    sure = (confidence[~right] >= 0.99).sum() / max(1, (~right).sum())
    return {"ece": diagnostics.calibration_error(diagnostics.confidence_bands(confidence, right)), "sure_errors": sure}


def measure(pair: Pair, method: str, folder: Path) -> dict[str, Any]:
    """Train one run, and set its report beside the truth."""
    source, target = pair.load()
    order = np.random.default_rng(0).permutation(len(labels_of(source)))
    held_out, kept = (take(source, rows) for rows in np.split(order, [len(order) // 5]))
    target = take(target, np.flatnonzero(np.isin(labels_of(target), labels_of(kept))))
    data = {"source": as_given(kept, folder / "source.txt"), "target": as_given(target, folder / "target.txt")}
    run = lab.train(**data, method=method, out=folder / "run", progress=False, evaluations=1, **pair.settings)
    report, summary = lab.report(run), run.summary
    low, high = report.accuracy_range or (np.nan, np.nan)
    row = {"data_set": pair.data_set, "design": pair.data_set in DESIGN, "pair": pair.name, "shift": pair.shift}
    row |= {"method": method, "before": summary["target_accuracy_before"], "after": summary["target_accuracy"]}
    row |= {
        "claim": report.claim,
        "low": low,
        "high": high,
        "reference": evidence(run)["after_estimates"].mean().item(),
    }
    row |= rivals(run, held_out) | confidence_errors(run, sample_table(run)["confidence_after"].to_numpy())
    run.delete()
    return row


def main() -> None:
    """Fill the file. ``docs/generate.py`` sums it up."""
    warnings.simplefilter("ignore")
    path, methods, data_sets = Path(sys.argv[1]), sys.argv[2].split(","), sys.argv[3:]
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    done = {(row["data_set"], row["pair"], row["method"]) for row in rows}
    for pair in (pair for pair in pairs() if pair.data_set in data_sets or not data_sets):
        for method in (method for method in methods if (pair.data_set, pair.name, method) not in done):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(pair, method, Path(folder)))
            pd.DataFrame(rows).round(3).to_csv(path, index=False)
            print(*(f"{value:.2f}" if isinstance(value, float) else value for value in rows[-1].values()), flush=True)


if __name__ == "__main__":
    main()
