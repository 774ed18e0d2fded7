"""Does the default method do harm? python benchmarks/harm.py [tables|photos|digits|colours] [TABLES_FOLDER]

Sets `muda-plus` and `muda` beside `source-only` where the target is the source, has a 10:1 class imbalance, lacks half
of the classes, or (for tables) is a weak signal: the SURF histograms of Office, as surf-<domain>.csv. The colours
are generated discs whose class is their colour, and a target camera that is darker, bluer and noisier.
"""

import sys
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from common import write_list

import lab
from lab.data.domain import Split
from lab.data.loading import load_domain
from lab.store.paths import data_root, home

SKEWS = {"10:1 imbalance": 0.1, "half the classes": 0.0}


def thinned(split: Split, share: float) -> Split:
    """Keep only ``share`` of the samples of every second class."""
    return split.take(np.flatnonzero(np.random.default_rng(0).random(len(split)) < np.where(split.y % 2, share, 1)))


def skewed(name: str, share: float) -> Path:
    """A thinned copy of a domain, as a user would give it."""
    domain, folder = load_domain(name), home() / "inputs" / "harm"
    folder.mkdir(parents=True, exist_ok=True)
    train, test = thinned(domain.train.draw(20_000), share), thinned(domain.test, share)
    if domain.kind == "photos":
        return write_list(folder / f"{name}-{share}.txt", test, domain.classes)
    np.savez(path := folder / f"{name}-{share}.npz", x_train=train.x, y_train=train.y, x_test=test.x, y_test=test.y)
    return path


def discs(new_camera: bool) -> Split:
    """Discs of four colours on grey backgrounds."""
    random, y = np.random.default_rng(int(new_camera)), np.arange(600) % 4
    colours = np.array([[200, 70, 60], [200, 150, 60], [90, 170, 70], [110, 110, 110]])[y, None, None]
    places = np.indices((32, 32)) - random.uniform(12, 20, (600, 2, 1, 1))
    inside = (places**2).sum(axis=1)[..., None] < random.uniform(50, 140, (600, 1, 1, 1))
    x = np.where(inside, colours, random.uniform(40, 200, (600, 1, 1, 1))) + random.normal(0, 12, (600, 1, 1, 3))
    x = x * ([0.6, 0.7, 0.8] if new_camera else 1) + random.normal(0, 12 if new_camera else 4, x.shape)
    return Split(x.clip(0, 255).astype(np.uint8), y)


def cases(kind: str) -> Iterator[tuple[str, Any, Any]]:
    """A name, a source and a target."""
    if kind == "colours":
        source = discs(False)
        for name, share in {"all classes": 1.0, **SKEWS}.items():
            target = thinned(discs(True), share)
            yield f"discs→new camera, {name}", (source.x, source.y), (target.x, target.y)
        return
    if kind == "tables":
        folder = Path(sys.argv[2]) if len(sys.argv) > 2 else data_root() / "tables"
        for source, target in [*permutations(("amazon", "dslr", "webcam"), 2), ("amazon", "amazon")]:
            yield f"SURF {source}→{target}", folder / f"surf-{source}.csv", folder / f"surf-{target}.csv"
        return
    pairs = permutations(("office31-amazon", "office31-webcam")) if kind == "photos" else [("usps", "mnist")]
    for source, target in pairs:
        yield f"{source}→itself", source, source
        for name, share in SKEWS.items():
            yield f"{source}→{target}, {name}", source, skewed(target, share)


def main() -> None:
    """Print a table of mean target accuracy."""
    kind = sys.argv[1]
    methods, seeds = ["source-only", "muda-plus", "muda"], [0, 1, 2]
    if kind in ("digits", "colours"):  # these take minutes a run
        methods, seeds = ["source-only", "muda-plus"], [0]
    print(f"| Case ({len(seeds)} seeds) | {' | '.join(methods)} |")
    for name, source, target in cases(kind):
        runs = lab.sweep(
            [{"source": source, "target": target}], methods, seeds, workers=1, progress=False, evaluations=1
        ).runs
        means = (
            np.mean([r.summary["target_accuracy"] for r in runs if r.config.method == method]) for method in methods
        )
        print(f"| {name} | {' | '.join(f'{100 * mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
