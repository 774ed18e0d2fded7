"""The protocol of the MUDA paper's Table 4 on four small domains: python benchmarks/digits_four.py SAMPLES OUT

Each domain is the target in turn, and the other three are the sources. SAMPLES is a folder with svhn.npz and
mnist-m.npz (see docs/data.md). The draws, the runs and digits-four.csv go into the folder OUT.
"""

import sys
from pathlib import Path

import numpy as np

import lab
from lab.data.loading import load_domain
from lab.paper.cells import render
from lab.paper.records import records
from lab.store.files import csv_text

SIZES = {"train": 5000, "test": 1500}  # of each domain, so that MNIST does not outweigh the others


def main(samples: Path, out: Path) -> None:
    """Draw the domains, and sweep."""
    out.mkdir(parents=True, exist_ok=True)
    files = [out / f"{name}.npz" for name in ("mnist", "mnist-m", "usps", "svhn")]
    for file in (file for file in files if not file.exists()):
        domain = load_domain(file.stem if file.stem in ("mnist", "usps") else str(samples / file.name))
        draws = {name: getattr(domain, name).draw(count) for name, count in SIZES.items()}
        np.savez(file, **{f"{axis}_{name}": getattr(draw, axis) for name, draw in draws.items() for axis in "xy"})
    tasks = [{"source": [file for file in files if file != target], "target": target} for target in files]
    outcome = lab.sweep(tasks, ["source-only", "muda", "m3sda"], workers=1, adapt_steps=600, evaluations=1, out=out)
    (out / "digits-four.csv").write_text(csv_text(records(outcome.runs)), encoding="utf-8")
    print(render(outcome.table()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
