"""The playground's experiments: toy problems that train on the spot, recorded frame by frame."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lab.analysis.boundaries import scene
from lab.data.toys import Toy
from lab.methods import PAPER_METHOD
from lab.store.files import Arrays

if TYPE_CHECKING:
    import pandas as pd

GRID = 45
NOTCH = 0.2
REMEMBERED = 32  # animations, of about 3 MB each
TIE = 0.01  # scores nearer than this differ by chance


@dataclass(frozen=True)
class Play:
    """One method on a toy problem. It trains in this process, in under a second, and leaves no run behind.

    Parameters
    ----------
    toy : Toy
        The two domains.
    method : str
        A method's name.
    seed : int
        Seeds the data and the training, as it does for a run.
    settings : tuple of (str, value)
        Changes to the recipe. Options that only other methods have are passed over.

    Examples
    --------
    >>> Play(Toy(rotation=45), "muda").animation()["frames_score"][-1]
    """

    toy: Toy
    method: str = PAPER_METHOD
    seed: int = 0
    settings: tuple[tuple[str, Any], ...] = ()

    def scene(self) -> Arrays:
        """The points and the axes. This needs no torch."""
        return scene(self.toy.problem(self.seed), GRID, NOTCH) | {"added": np.reshape(self.toy.added, (-1, 3))}

    def animation(self) -> Arrays:
        """The ``scene``, and arrays named ``frames_*`` with one entry for each of ``steps``.

        The first frame is the model before adaptation, and the last is the result. Both are those of ``lab.train``.
        """
        return dict(_animation(self))


@lru_cache(maxsize=REMEMBERED)
def _animation(play: Play) -> Arrays:
    from lab.analysis.recording import record

    problem, settings = play.toy.problem(play.seed), dict(play.settings)
    return record(problem, play.scene(), play.method, play.seed, play.toy.is_universal, settings)


def score_table(*animations: Arrays) -> "pd.DataFrame":
    """One row for each method and frame: the score on the target, and the mean losses since the frame before."""
    import pandas as pd

    tables = (
        {"method": str(each["method"]), "step": each["steps"], str(each["measure"]): each["frames_score"]}
        | {f"loss_{name}": values for name, values in zip(each["loss_names"], each["frames_losses"].T, strict=True)}
        for each in animations
    )
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def outcome(first: Arrays, second: Arrays) -> str:
    """How a race ended, with what unknowns did to a score, and what a method has to say of its own choice."""
    loser, winner = sorted((first, second), key=lambda each: each["frames_score"][-1])
    lead = winner["frames_score"][-1] - loser["frames_score"][-1]
    result = f"{winner['method']} ends {100 * lead:.1f} points ahead." if lead >= TIE else "The two end about level."
    remarks = (_about_unknowns(each) or _own_account(each) for each in (first, second))
    return " ".join(dict.fromkeys([result, *filter(None, remarks)]))


def _own_account(animation: Arrays) -> str:
    return f"{animation['method']} reports: {text}" if (text := str(animation["explanation"])) else ""


def _about_unknowns(animation: Arrays) -> str:
    unknown, name = len(animation["classes"]), animation["method"]
    rejected, new = animation["frames_predictions"][-1] == unknown, animation["target_labels"] == unknown
    if new.any() and (found := rejected[new].mean()) < 0.5:
        return f"{name} answers “unknown” for {found:.0%} of the new points, so its H-score is low."
    if (lost := rejected[~new].mean()) > 0.1:
        return f"{name} answers “unknown” for {lost:.0%} of the points of known classes, which counts as wrong."
    return ""
