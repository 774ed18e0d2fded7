"""M³SDA-β: Peng, Bai, Xia, Huang, Saenko and Wang, "Moment Matching for Multi-Source Domain Adaptation"."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from lab.methods.alignment import last_hidden
from lab.methods.base import Batch, Losses
from lab.methods.mcd import Mcd
from lab.methods.recipes import RecipeChange
from lab.methods.reference import briefly


def moment_distance(features: Tensor, domains: Tensor, count: int) -> Tensor:
    """The mean, over pairs of domains and the first two moments, of the distance between their moments (eq. 1).

    ``features`` are (B, D), and ``domains`` (B,) numbers them from 0 to ``count`` − 1. A domain with no sample in the
    batch is left out.
    """
    members = one_hot(domains, count).T.float()
    sizes = members.sum(dim=1, keepdim=True)
    with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
        moments = (members / sizes.clamp_min(1)) @ torch.stack([features.float(), features.float().square()])
    distances = torch.linalg.vector_norm(moments[:, :, None] - moments[:, None], dim=3).mean(dim=0)
    pairs = ((sizes > 0) & (sizes.T > 0)).float().triu(diagonal=1)
    return (distances * pairs).sum() / pairs.sum()


class M3sda(Mcd):
    """Matches the moments of every source and the target, and plays MCD's game with two classifiers for each source.

    The sources' classifiers share all layers but the last. There each has its own offset from C's weights, and the
    offsets sum to zero, so that C's logits are the mean of theirs.
    """

    name = "m3sda"
    revision = 1
    recipes = Mcd.recipes | {"small-images": briefly(weight=4), "photos": RecipeChange(options={"weight": 16})}

    class Options(Mcd.Options):
        """Settings of the game and of the moments."""

        moment_weight: float = Field(0.5, ge=0, description="λ, the weight of the moment distance.")

    def build(self) -> None:
        """Add the second classifier, and each source's offsets for both."""
        super().build()
        domains = self.data.source_domains
        domains = np.zeros(len(self.data.source), np.int64) if domains is None else domains
        self.domains, self.count = nn.Buffer(torch.tensor(domains), persistent=False), int(domains.max()) + 1
        hidden = last_hidden(self.rival.eval(), torch.zeros(2, self.model.width, device=self.device))[0]
        self.offsets = nn.Parameter(torch.zeros(2, self.count, hidden.shape[1], self.model.classes))

    def both_logits(self, features: Tensor) -> list[Tensor]:
        """The logits of each source's two classifiers, each (sources, B, K)."""
        outputs = (last_hidden(classifier, features) for classifier in (self.model.C, self.rival))
        offsets = self.offsets - self.offsets.mean(dim=1, keepdim=True)
        return [logits + hidden @ own for (hidden, logits), own in zip(outputs, offsets, strict=True)]

    def domains_of(self, batch: Batch) -> Tensor:
        """The number of the source that each of the batch's source samples is from, (B,)."""
        assert batch.source_draw
        return self.domains.index_select(0, batch.source_draw.indices)

    def both_errors(self, features: Tensor, batch: Batch) -> Tensor:
        """Each source sample trains the two classifiers of its own domain."""
        own = self.domains_of(batch)[None, :, None]
        first, second = (cross_entropy(x.take_along_dim(own, 0)[0], batch.labels) for x in self.both_logits(features))
        return first + second

    def losses(self, batch: Batch) -> Losses:
        """Step A also matches the moments."""
        source, target = (self.model.F(x, dropout=True) for x in (batch.source, batch.target))
        domains = torch.cat([own := self.domains_of(batch), own.new_full((len(target),), self.count)])
        distance = moment_distance(torch.cat([source, target]), domains, self.count + 1)
        return {"classification": self.both_errors(source, batch), "moments": self.options.moment_weight * distance}
