"""The named tasks."""

from dataclasses import dataclass, field
from itertools import permutations

from lab.data.benchmarks.catalogue import DOMAINNET, OFFICE31, OFFICE_HOME, PACS, availability
from lab.errors import unknown

DIGITS5 = ("mnist", "mnist-m", "usps", "svhn", "syndigits")


@dataclass(frozen=True)
class Task:
    """Domains, and the protocol of the paper that goes with them."""

    sources: tuple[str, ...]
    target: str
    protocol: str  # names a ``paper`` recipe
    draw: dict[str, tuple[int, int | None]] = field(default_factory=dict)  # training and test samples of a domain
    metric: str = "accuracy"

    @property
    def absent(self) -> dict[str, str]:
        """The domains that are not on disk, each with ``download`` or ``missing``."""
        states = {name: availability(name) for name in (*self.sources, self.target)}
        return {name: state for name, state in states.items() if state != "present"}

    def readiness(self) -> str:
        """Whether the task can run here, in a few words."""
        absent = self.absent
        if missing := [name for name, state in absent.items() if state == "missing"]:
            return f"missing: {', '.join(missing)}"
        return f"downloads on first use: {', '.join(absent)}" if absent else "present"


def _others(names: tuple[str, ...], target: str, prefix: str = "") -> tuple[str, ...]:
    return tuple(prefix + name for name in names if name != target)


TASKS: dict[str, Task] = {
    "moons": Task(("moons",), "moons-rotated", "moons"),
    "printed-to-handwritten": Task(("printed",), "handwritten", "28px"),
    "mnist-to-usps": Task(("mnist",), "usps", "28px"),
    "mnist-to-usps-sampled": Task(("mnist",), "usps", "28px", {"mnist": (2000, None), "usps": (1800, None)}),
    "usps-to-mnist": Task(("usps",), "mnist", "28px"),
    "svhn-to-mnist": Task(("svhn",), "mnist", "32px"),
    "synsigns-to-gtsrb": Task(("synsigns",), "gtsrb", "40px"),
    **{
        f"{name}-{source}-to-{target}": Task((f"{name}-{source}",), f"{name}-{target}", "office31")
        for name, domains in (("office31", OFFICE31), ("office-home", tuple(OFFICE_HOME)), ("pacs", tuple(PACS)))
        for source, target in permutations(domains, 2)
    },
    **{f"pacs-to-{name}": Task(_others(tuple(PACS), name, "pacs-"), f"pacs-{name}", "office31") for name in PACS},
    "visda17": Task(("visda17-train",), "visda17-validation", "visda17", metric="mean-class"),
    **{
        f"digits5-to-{target}": Task(_others(DIGITS5, target), target, "32px", dict.fromkeys(DIGITS5, (25000, 9000)))
        for target in DIGITS5
    },
    **{
        f"minidomainnet-to-{target}": Task(
            _others(DOMAINNET, target, "minidomainnet-"), f"minidomainnet-{target}", "minidomainnet"
        )
        for target in DOMAINNET
    },
}


def find_task(name: str) -> Task:
    """The task of that name."""
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
