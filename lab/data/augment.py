"""From a batch of uint8 images to a network's input, on the batch's device and with no loop over images."""

import math
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from lab.config import Augment, Preprocessing

# On Apple's GPUs, batch normalisation with channels last has crashed or given wrong gradients before torch 2.14.
CONTIGUOUS_ON = ("mps",)
Network = TypeVar("Network", bound=torch.nn.Module)

# The largest change that ``affine`` makes.
TURN = math.radians(15)
SHEAR = 0.2
ZOOM = 0.3  # in log scale, for both axes together
STRETCH = 0.15  # in log scale, one axis against the other
SHIFT = 0.08  # as a share of the side


def view(batch: Tensor, preprocessing: Preprocessing, augment: Augment = "none") -> Tensor:
    """Crop, augment and normalise uint8 (B, H, W, C) images into float (B, C, size, size). Vectors pass through."""
    if batch.ndim == 2:
        return batch
    batch = _random_crop(batch, preprocessing.size) if "crop" in augment else centre_crop(batch, preprocessing.size)
    if "flip" in augment:
        batch = torch.where(torch.rand(len(batch), 1, 1, 1, device=batch.device) < 0.5, batch.flip(2), batch)
    x = batch.permute(0, 3, 1, 2).float() / 255
    if batch.device.type in CONTIGUOUS_ON:
        x = x.contiguous()
    if augment in ("affine", "strong"):
        x = _random_affine(x, repeat_edges=augment == "strong")
    if augment == "strong":
        x = _random_look(x)
    if preprocessing.standardise:
        mean = x.mean(dim=(1, 2, 3), keepdim=True)
        x, trace = x - mean, mean - 0.5  # brightness may be what tells classes apart
        return x / (_root_mean_square(x) + 0.02) + trace
    for channel, (shift, scale) in enumerate(zip(preprocessing.mean, preprocessing.std, strict=True)):
        (x if len(preprocessing.mean) == 1 else x[:, channel]).sub_(shift).div_(
            scale
        )  # scalars need no copy to the device
    return x


def on_device(network: Network, device: torch.device) -> Network:
    """Move one of the lab's networks to ``device``, in the memory layout that ``view`` gives its images there."""
    layout = torch.contiguous_format if device.type in CONTIGUOUS_ON else torch.channels_last
    return network.to(device, memory_format=layout)  # type: ignore[call-overload, no-any-return]


def _root_mean_square(x: Tensor) -> Tensor:
    """Of each centred image, its standard deviation. On a CPU, ``torch.std`` takes several times as long."""
    return (x.square().sum(dim=(1, 2, 3), keepdim=True) / (math.prod(x.shape[1:]) - 1)).sqrt()


def centre_crop(batch: Tensor, size: int) -> Tensor:
    """The middle ``size`` pixels of (B, H, W, C) images."""
    start = round((batch.shape[1] - size) / 2)
    return batch[:, start : start + size, start : start + size]


def _random_crop(batch: Tensor, size: int) -> Tensor:
    count, pixels, device = len(batch), batch.shape[1], batch.device
    rows, columns = torch.randint(pixels - size + 1, (2, count, 1), device=device) + torch.arange(size, device=device)
    return batch[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None, :]]


def _random_affine(x: Tensor, repeat_edges: bool) -> Tensor:
    turn, shear, zoom, stretch, right, down = torch.rand(6, len(x), device=x.device) * 2 - 1
    cos, sin = (TURN * turn).cos(), (TURN * turn).sin()
    wide, tall = (ZOOM * zoom + STRETCH * stretch).exp(), (ZOOM * zoom - STRETCH * stretch).exp()
    matrix = [wide * cos, wide * (SHEAR * shear - sin), 2 * SHIFT * right, tall * sin, tall * cos, 2 * SHIFT * down]
    grid = functional.affine_grid(torch.stack(matrix, dim=1).view(-1, 2, 3), list(x.shape), align_corners=False)
    if repeat_edges:  # the same as border padding, which Apple's GPUs lack
        grid = grid.clamp(1 / x.shape[-1] - 1, 1 - 1 / x.shape[-1])
    return functional.grid_sample(x, grid, align_corners=False)


def blur_matrix(pixels: int, width: float | Tensor, device: torch.device) -> Tensor:
    """``G`` such that ``G @ image @ G.mT`` is a Gaussian blur whose ``width`` is a share of the side."""
    places = torch.arange(pixels, device=device) / pixels
    return (-((places[:, None] - places) ** 2) / (2 * width**2)).softmax(dim=-1)


def _random_look(x: Tensor) -> Tensor:
    """Change what a camera would: focus, tone curve, colour cast, lighting and noise. Sometimes invert."""
    count, channels, pixels, _ = x.shape
    blur, gamma, light, noise, invert = torch.rand(5, count, 1, 1, 1, device=x.device)
    kernel = blur_matrix(pixels, 0.005 + 0.03 * blur**2, x.device)
    x = (kernel @ x @ kernel.mT).clamp_min(1e-4) ** (1.2 * gamma - 0.6).exp()
    x = torch.where(invert < 0.1, 1 - x, x)
    if channels > 1:
        x = x * (0.2 * torch.rand(count, channels, 1, 1, device=x.device) - 0.1).exp()
    field = torch.randn(count, 1, 4, 4, device=x.device)
    field = functional.interpolate(field, size=pixels, mode="bilinear", align_corners=True)
    contrast = _root_mean_square(x - x.mean(dim=(1, 2, 3), keepdim=True))
    return x + contrast * (0.6 * light * field + 0.4 * noise * (torch.rand_like(x) - 0.5))
