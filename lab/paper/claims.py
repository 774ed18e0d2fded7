"""The MUDA paper's nine figures: for each, its claim, its tasks, and the function that draws and tests it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lab.paper import verdicts
from lab.paper.verdicts import Drawn

NO_DOWNLOAD = "printed-to-handwritten"
_DIGITS = ("usps-to-mnist", "mnist-to-usps", NO_DOWNLOAD)
_SIGNS = ("synsigns-to-gtsrb", "svhn-to-mnist", *_DIGITS)


@dataclass(frozen=True)
class Plan:
    """How one figure is made."""

    title: str
    claim: str
    tasks: tuple[str, ...]  # the paper's first, then ever farther stand-ins, the last of which needs no download
    draw: Callable[[Any], Drawn]  # takes the runs or, for a figure of samples, the domains
    trains: bool = True
    seeds: tuple[int, ...] = (0,)
    settings: dict[str, Any] = field(default_factory=dict)
    draw_shareable: Callable[[Any], Drawn] | None = None  # for a figure that shows a run's images


PLANS: dict[int, Plan] = {
    1: Plan(
        "The idea",
        "A source-trained model is more uncertain on the target than on the source, and adaptation lowers that.",
        ("moons",),
        verdicts.idea,
    ),
    2: Plan(
        "Samples from the benchmarks",
        "The benchmarks show the same classes under shifts of style, camera and rendering.",
        ("mnist-to-usps", "svhn-to-mnist", "synsigns-to-gtsrb", "office31-amazon-to-webcam", "visda17", NO_DOWNLOAD),
        partial(verdicts.samples, rows_each=1),
        trains=False,
    ),
    3: Plan(
        "Two moons",
        "The source-only boundary cuts through the target, and MUDA moves it away to separate the target accurately.",
        ("moons",),
        verdicts.moons,
    ),
    4: Plan(
        "Samples from the multi-source benchmarks",
        "Digits-five and miniDomainNet each show one set of classes in several styles.",
        ("digits5-to-mnist", "minidomainnet-to-real", "mnist-to-usps", NO_DOWNLOAD),
        partial(verdicts.samples, rows_each=2),
        trains=False,
    ),
    5: Plan(
        "t-SNE of the features",
        "After adaptation the two domains' features align, and each class's features group more tightly.",
        _SIGNS,
        verdicts.features,
    ),
    6: Plan(
        "The learning curve",
        "As the uncertainty loss falls, target accuracy rises, and the source error stays small.",
        _SIGNS,
        verdicts.learning,
    ),
    7: Plan(
        "Grad-CAM",
        "The adapted model's maps are more faithful: they pick out the regions that decide the class.",
        ("visda17", "office31-amazon-to-webcam", *_DIGITS),
        verdicts.activations,
        draw_shareable=partial(verdicts.activations, shareable=True),
    ),
    8: Plan(
        "The choice of M",
        "Accuracy rises slightly as M goes from 3 to 30.",
        ("svhn-to-mnist", *_DIGITS),
        verdicts.passes,
        seeds=(0, 1, 2),
        settings={"passes": [3, 10, 30]},
    ),
    9: Plan(
        "Supremum against expectation",
        "The supremum of disagreement falls with its expectation, and the gap between them narrows.",
        _SIGNS,
        verdicts.supremum,
    ),
}
