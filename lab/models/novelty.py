"""Noticing inputs that are unlike a run's target, from a few tensors that are stored with the weights.

An input is unusual if its distance under probabilistic PCA (Tipping and Bishop), or its most extreme coordinate, lies
beyond nearly all of the target's.
"""

import torch
from torch import Tensor

FEWEST = 40  # target samples; half fit the profile, and half set its limits
DIRECTIONS = 16
PREFIX = "novelty."


def _distances(profile: dict[str, Tensor], x: Tensor) -> Tensor:
    mean, std, axes, variances = (profile[PREFIX + name] for name in ("mean", "std", "axes", "variances"))
    z = (x.float() - mean) / std
    along = (z @ axes.T).square()
    across = (z.square().sum(dim=1) - along.sum(dim=1)) / variances[-1]
    return torch.stack([(along / variances[:-1]).sum(dim=1) + across, z.abs().amax(dim=1)], dim=1)


def profile_of(x: Tensor) -> dict[str, Tensor]:
    """What ``unusual`` needs to know of the target's (N, D) vectors, which are in a random order."""
    if len(x) < FEWEST:
        return {}
    fitted, held_out = x[::2], x[1::2]
    mean, std = fitted.mean(dim=0), x.std(dim=0)
    std = std + 0.05 * std.mean() + 1e-6
    z = (fitted - mean) / std
    rows = torch.linalg.eigh(z @ z.T).eigenvectors.flip(1)[:, : min(DIRECTIONS, x.shape[1] - 1)]
    axes = torch.linalg.qr(z.T @ rows).Q.T
    along = (z @ axes.T).square().mean(dim=0)
    rest = (z.square().sum(dim=1).mean() - along.sum()) / (x.shape[1] - len(axes))
    parts = {"mean": mean, "std": std, "axes": axes, "variances": torch.cat([along, rest[None]]).clamp_min(0.01)}
    profile = {PREFIX + name: value for name, value in parts.items()}
    return profile | {PREFIX + "limits": _distances(profile, held_out).quantile(0.99, dim=0)}


def unusual(extras: dict[str, Tensor], x: Tensor) -> Tensor:
    """For each of (B, D) vectors, whether it lies beyond the profile in ``extras``. None does if there is none."""
    if PREFIX + "limits" not in extras:
        return x.new_zeros(len(x), dtype=torch.bool)
    return (_distances(extras, x) > extras[PREFIX + "limits"]).any(dim=1)


def has_drifted(count: int, total: int) -> bool:
    """Whether ``count`` unusual inputs among ``total`` are far more than chance would give."""
    return bool(count >= 0.3 * total + total**0.5 + 1)
