"""Parts shared by the methods that bring the two domains' features together."""

from typing import NamedTuple

import torch
from torch import Tensor

from lab.methods.base import Batch, Method
from lab.models.dropout import Stack


class Pass(NamedTuple):
    """F's outputs, (2B, width), and C's, (2B, K), for a batch's source and then its target."""

    features: Tensor
    logits: Tensor


def both_domains(method: Method, batch: Batch) -> Pass:
    """Run the model on both domains: as one batch if the method's statistics are joint, and else each by itself."""
    parts = [torch.cat([batch.source, batch.target])] if method.statistics == "joint" else [batch.source, batch.target]
    features = [method.model.F(x, dropout=True) for x in parts]
    return Pass(torch.cat(features).float(), torch.cat([method.model.C(z, dropout=True) for z in features]).float())


def last_hidden(classifier: Stack, features: Tensor) -> tuple[Tensor, Tensor]:
    """The input of the classifier's last layer, (B, H), and its logits, (B, K), with dropout on."""
    *front, last = classifier
    hidden = Stack(*front)(features, dropout=True)
    return hidden.flatten(1).float(), Stack(last)(hidden, dropout=True).float()


def inner_products(x: Tensor) -> Tensor:
    """The (B, B) inner products of (B, D) vectors, in full precision under mixed precision too."""
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return x.float() @ x.float().T


def squared_distances(x: Tensor) -> Tensor:
    """The (B, B) squared distances between (B, D) vectors."""
    products = inner_products(x)
    return (products.diagonal()[:, None] + products.diagonal() - 2 * products).clamp_min(0)


def gaussian_kernels(x: Tensor) -> Tensor:
    """The sum of five Gaussian kernels, ¼ to 4 times the mean squared distance wide: (B, D) to (B, B)."""
    distances = squared_distances(x)
    scaled = distances / (distances.detach().mean() + 1e-8)
    return torch.stack([(-scaled / width).exp() for width in (0.25, 0.5, 1, 2, 4)]).sum(dim=0)


def squared_mmd(kernel: Tensor, n: int) -> Tensor:
    """The unbiased squared maximum mean discrepancy between the first ``n`` samples of a kernel matrix and the rest.

    A sample is never paired with itself. With those pairs, the loss would also pull each domain's samples together.
    """
    within = [(k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (kernel[:n, :n], kernel[n:, n:])]
    return within[0] + within[1] - 2 * kernel[:n, n:].mean()
