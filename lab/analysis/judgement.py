"""From a run's ``evidence`` to a claim and a range of accuracy. ``benchmarks/report.py`` checks them both."""

from typing import Literal

import numpy as np

from lab.analysis.evidence import COMPARED
from lab.store.files import Arrays

Claim = Literal["helped", "harmed", "unsure"]

DRIFT_MARGIN = 0.2  # on either side of the range, when the domains can be told apart every time
WIDEST = 0.6  # a wider range says nothing
SEPARATE = 0.85  # the source's mean recall, from 0 at chance to 1, above which its classes count as separate
FEWEST = 30  # target samples, for any claim or range


def drift(found: Arrays) -> float:
    """How far the domains differ beyond their class shares and beyond chance, from 0 to 1."""
    chance = min(0.9, 1.25 * np.sqrt((1 / found["sizes"].clip(1, COMPARED)).sum()))  # 2.5 standard errors
    return float(max(0, found["distance"] - chance) / (1 - chance))


def accuracy_range(found: Arrays, taught: bool = False) -> tuple[float, float] | None:
    """Where the accuracy after adaptation should lie, nine times in ten or more.

    Without drift, that is the reference classifier's estimate and its sampling error. With drift the reference may be
    wrong, and adaptation may have mended what it cannot see, so the range widens, and further upwards.
    """
    amount, estimates = drift(found), found["after_estimates"]
    low, high = (estimates.min(), estimates.max()) if amount else (estimates[0], estimates[0])
    error = 0.01 + 1.645 * np.sqrt((estimates[0] * (1 - estimates[0]) + 0.01) * (1 / found["sizes"]).sum())
    margin = error + DRIFT_MARGIN * amount
    unseen = found["lead"] + found["changed"] * (1 if taught else amount / 2)
    low, high = max(0.0, float(low - margin)), min(1.0, float(high + margin + unseen))
    return (low, high) if high - low <= WIDEST and found["sizes"][1] >= FEWEST else None


def claim(found: Arrays, taught: bool = False) -> tuple[Claim, str]:
    """Whether adaptation helped, and why that can be said. Labels that were taught outrank signs of harm."""
    error = np.sqrt(found["changed"] / found["sizes"][1])
    if found["sizes"][1] < FEWEST or not found["informative"]:
        return "unsure", ""
    if not drift(found):
        gain = found["after_estimates"][0] - found["before_estimates"][0]
        if abs(gain) <= 0.02 + 2 * error or (taught and gain < 0):
            return "unsure", ""
        reason = (
            "The target looks like the source, but for its class shares, and the source's labels back the {} answers."
        )
        return ("helped", reason.format("new")) if gain > 0 else ("harmed", reason.format("earlier"))
    if found["recall"] <= SEPARATE:  # then the right answers need not follow the target's groups
        return "unsure", ""
    before, after, source = (found[f"{name}_consistency"] for name in ("before", "after", "source"))
    if after[0] < before[0] - 0.08 - error and after[0] < source[0] - 0.05 and not taught:
        return "harmed", "It split groups of similar target samples, which used to get one class, among several."
    if after[1] > before[1] + 0.1 + error and after[0] > source[0] - 0.1:
        return "helped", "The source's classes form separate groups, and the answers now follow the target's groups."
    return "unsure", ""
