"""How much does ``sieve`` owe to Office-31's standard split? python benchmarks/splits.py [BACKBONE]

Deals the classes to the shared and the private sets at random, anew for each of the six pairs and each draw.
"""

import sys
import warnings
from itertools import permutations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import write_list

import lab
from lab.data.domain import Domain
from lab.data.label_sets import keep_classes
from lab.data.loading import load_domain

SPLITS = ((10, 10, 11), (20, 5, 6), (10, 10, 0))
DRAWS = 2


def listed(domain: Domain, classes: np.ndarray, path: Path) -> Path:
    """Write a ``path label`` list of the images in ``classes``."""
    part = keep_classes(domain, [domain.classes[index] for index in classes])
    return write_list(path, part.test, part.classes)


def main() -> None:
    """Print the H-score and the share rejected, over the pairs and draws of each split."""
    warnings.simplefilter("ignore")
    domains = [load_domain(f"office31-{name}") for name in ("amazon", "dslr", "webcam")]
    settings = {"backbone": sys.argv[1] if sys.argv[1:] else "resnet50", "universal": True, "evaluations": 1}
    random, rows = np.random.default_rng(0), []
    for split, (source, target), _ in product(SPLITS, permutations(domains, 2), range(DRAWS)):
        shared, lacking, new, _ = np.split(random.permutation(31), np.cumsum(split))
        with TemporaryDirectory() as folder:
            run = lab.train(
                source=listed(source, np.r_[shared, lacking], Path(folder, "source.txt")),
                target=listed(target, np.r_[shared, new], Path(folder, "target.txt")),
                progress=False,
                **settings,
            )
        rows.append({"labels": "/".join(map(str, split))} | {key: run.summary[key] for key in ("h_score", "rejected")})
        run.delete()
    print((100 * pd.DataFrame(rows).groupby("labels").agg(["mean", "median", "min", "max"])).round(1).to_string())


if __name__ == "__main__":
    main()
