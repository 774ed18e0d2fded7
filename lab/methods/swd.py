"""SWD: Lee, Batra, Baig and Ulbricht, "Sliced Wasserstein Discrepancy for Unsupervised Domain Adaptation"."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from lab.methods.mcd import Mcd
from lab.methods.recipes import RecipeChange
from lab.methods.reference import briefly, on_features


class Swd(Mcd):
    """MCD's game, with the classifiers' disagreement measured as a sliced Wasserstein distance."""

    name = "swd"
    revision = 1
    recipes = Mcd.recipes | {
        "points": RecipeChange(options={"weight": 3}),
        "table": RecipeChange(options={"weight": 3}),
        "small-images": briefly(weight=10),
        "photos": on_features(most=400, weight=40),  # a heavier weight or a longer run can collapse
    }

    class Options(Mcd.Options):
        """Settings of the game."""

        slices: int = Field(128, ge=1, le=4096, description="Random directions that the scores are projected on.")

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """The squared cost of moving one batch of scores onto the other along random lines, where sorting solves it."""
        directions = normalize(torch.randn(self.options.slices, first.shape[1], device=first.device))
        with torch.autocast("cuda" if first.is_cuda else "cpu", enabled=False):
            ours, theirs = ((directions @ scores.T).sort(dim=1).values for scores in (first, second))
        return (ours - theirs).square().mean()
