"""DAN: Long, Cao, Wang and Jordan, "Learning Transferable Features with Deep Adaptation Networks"."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from lab.config import Settings
from lab.methods.adversarial import ramp
from lab.methods.base import Batch, Losses, Method


def squared_mmd(source: Tensor, target: Tensor) -> Tensor:
    """Squared maximum mean discrepancy under five Gaussian kernels, ¼ to 4 times the mean squared distance wide."""
    both, n = torch.cat([source, target]).float(), len(source)
    with torch.autocast(both.device.type if both.is_cuda else "cpu", enabled=False):
        products = both @ both.T
    distances = (products.diagonal()[:, None] + products.diagonal() - 2 * products).clamp_min(0)
    scaled = distances / (distances.detach().mean() + 1e-8)
    kernel = torch.stack([(-scaled / width).exp() for width in (0.25, 0.5, 1, 2, 4)]).sum(dim=0)
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


class Dan(Method):
    """Pulls the two domains' feature distributions together, as measured by a kernel."""

    name = "dan"

    class Options(Settings):
        """Settings of the discrepancy."""

        weight: float = Field(1.0, ge=0, description="Final weight of the discrepancy.")

    def losses(self, batch: Batch) -> Losses:
        """Cross-entropy, and the discrepancy between F's outputs."""
        source, target = self.model.F(batch.source, dropout=True), self.model.F(batch.target, dropout=True)
        return {
            "classification": cross_entropy(self.model.C(source, dropout=True).float(), batch.labels),
            "discrepancy": self.options.weight * ramp(batch.progress) * squared_mmd(source, target),
        }
