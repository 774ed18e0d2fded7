"""Two ways to make MC dropout quicker on a processor. ``benchmarks/dropout.py`` measures what each one gains."""

import math

import torch
from torch import Tensor, nn

SHARING_PAYS = 200  # passes × kernel area, from which adding up shared terms beats convolving each pass
TERMS = 2**22  # of those at a time, so that they stay in the processor's cache


def packed_mask(shape: tuple[int, ...], rate: float) -> Tensor:
    """Ones, and zeros at ``rate``. A processor draws numbers one by one, so each 64-bit draw serves four units."""
    bits = torch.empty(-(-math.prod(shape) // 4), dtype=torch.int64).random_(-(2**63), None)
    return bits.view(torch.int16)[: math.prod(shape)].view(shape).ge_(int(rate * 2**16) - 2**15)


def sharing_pays(x: Tensor, conv: nn.Module, passes: int) -> bool:
    """Whether ``masked_convolution`` can do the work of ``conv``, and does it sooner."""
    if type(conv) is not nn.Conv2d or not x.is_cpu or torch.is_autocast_enabled("cpu"):
        return False
    plain = conv.groups == 1 and conv.padding_mode == "zeros" and isinstance(conv.weight, nn.Parameter)
    return plain and passes * math.prod(conv.kernel_size) >= SHARING_PAYS


def masked_convolution(x: Tensor, masks: Tensor, conv: nn.Conv2d) -> Tensor:
    """``conv`` of (B, C, H, W) images under each of (M, B or 1, C) channel masks, as (M·B, ...).

    A convolution is a sum over its input channels, and a mask keeps or drops whole ones. So each channel's term is
    computed once, and each pass adds up the terms that it keeps.
    """
    channels, kept = x.shape[1], masks.expand(-1, len(x), -1).transpose(0, 1)  # (B, M, C)
    filters, sums = conv.weight.transpose(0, 1).reshape(-1, 1, *conv.kernel_size), []
    size = max(1, TERMS // (x[0].numel() * conv.out_channels))
    for images, mask in zip(x.contiguous().split(size), kept.split(size), strict=True):
        terms = nn.functional.conv2d(images, filters, None, conv.stride, conv.padding, conv.dilation, channels)
        sums.append(mask @ terms.reshape(len(images), channels, -1))
    out = torch.cat(sums).view(len(x), len(masks), -1, *terms.shape[2:]).permute(1, 0, 3, 4, 2)
    out = out.contiguous().flatten(0, 1)
    return (out if conv.bias is None else out + conv.bias).movedim(-1, 1)
