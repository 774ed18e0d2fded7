"""Dropout that is switched by an argument, and that runs M stochastic passes as one batch."""

import math
from contextvars import ContextVar

import torch
from torch import Tensor, nn

SHARING_PAYS = 200  # passes × kernel area, from which adding up shared terms beats convolving each pass on a CPU
TERMS = 2**22  # of those at a time, so that they stay in the processor's cache
_INSIDE_BLOCK: ContextVar["Masks | None"] = ContextVar("masks", default=None)


class Dropout(nn.Module):
    """Marks where units are dropped: in a feature map whole channels, unless ``elementwise``."""

    def __init__(self, rate: float, elementwise: bool = False) -> None:
        super().__init__()
        self.rate, self.elementwise = rate, elementwise

    def forward(self, x: Tensor, masks: "Masks | None" = None) -> Tensor:
        """Apply ``masks``. Without any, dropout is off."""
        if not (masks := masks or _INSIDE_BLOCK.get()) or not self.rate:
            return x
        return masks(self.rate, x.flatten(1)).unflatten(1, x.shape[1:]) if self.elementwise else masks(self.rate, x)

    def extra_repr(self) -> str:
        """Show the rate when the network is printed."""
        return f"rate={self.rate}"


class Masks:
    """The dropout masks of one trip through a network.

    The first dropout layer turns a batch of B into ``passes``·B, so all that comes before it runs once.
    Without a ``seed`` every sample gets its own masks. With one, each pass is a fixed hypothesis: its masks are the
    same for every sample, in every batch and on every device.
    """

    def __init__(self, passes: int = 1, seed: int | None = None) -> None:
        self.passes = passes
        self.stacked = False
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def draw(self, rate: float, x: Tensor, samples: int) -> Tensor:
        """Masks for the units of ``x``, (passes, samples or 1, units), scaled to keep the expectation."""
        shape = (self.passes, samples, x.shape[1])
        if self._generator is not None:
            keep = torch.rand(self.passes, 1, x.shape[1], generator=self._generator).ge_(rate).to(x.device)
        elif x.is_cpu:  # a processor draws numbers one by one, so each 64-bit draw is made to serve four units
            bits = torch.empty(-(-math.prod(shape) // 4), dtype=torch.int64).random_(-(2**63), None)
            keep = bits.view(torch.int16)[: math.prod(shape)].view(shape).ge_(int(rate * 2**16) - 2**15)
        else:
            keep = torch.rand(shape, device=x.device).ge_(rate)
        return keep.to(x.dtype).div_(1 - rate)

    def by_pass(self, x: Tensor) -> Tensor:
        """The output of this trip as (passes, B, ...)."""
        return x.unflatten(0, (self.passes, -1)) if self.stacked else x.expand(self.passes, *x.shape)

    def __call__(self, rate: float, x: Tensor) -> Tensor:
        """Drop units of ``x``: (B, ...) at the first layer and (passes·B, ...) after it."""
        units_last = x.movedim(1, -1).unflatten(0, (self.passes if self.stacked else 1, -1))
        mask = self.draw(rate, x, units_last.shape[1])
        self.stacked = True
        mask = mask.view(*mask.shape[:2], *[1] * (x.ndim - 2), -1)
        return (units_last * mask).flatten(0, 1).movedim(-1, 1)

    def convolve(self, rate: float, x: Tensor, conv: nn.Conv2d) -> Tensor:
        """``conv(self(rate, x))`` at the first dropout layer, for the arithmetic of one pass.

        A convolution is a sum over its input channels, and a mask keeps or drops whole ones. So each channel's term is
        computed once, and each pass adds up the terms that it keeps.
        """
        channels, self.stacked = x.shape[1], True
        kept = self.draw(rate, x, len(x)).expand(-1, len(x), -1).transpose(0, 1)  # (B, passes, channels)
        filters, sums = conv.weight.transpose(0, 1).reshape(-1, 1, *conv.kernel_size), []
        size = max(1, TERMS // (x[0].numel() * conv.out_channels))
        for images, mask in zip(x.contiguous().split(size), kept.split(size), strict=True):
            terms = nn.functional.conv2d(images, filters, None, conv.stride, conv.padding, conv.dilation, channels)
            sums.append(mask @ terms.reshape(len(images), channels, -1))
        out = torch.cat(sums).view(len(x), self.passes, -1, *terms.shape[2:]).permute(1, 0, 3, 4, 2)
        out = out.contiguous().flatten(0, 1)
        return (out if conv.bias is None else out + conv.bias).movedim(-1, 1)


class Block(nn.Module):
    """A module with dropout somewhere inside. Its paths may branch, so the passes are stacked before it."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor, masks: Masks | None = None) -> Tensor:
        """Run the module, with ``masks`` at each of its dropout layers."""
        if masks is None:
            return self.module(x)  # type: ignore[no-any-return]
        x, masks.stacked = masks.by_pass(x).flatten(0, 1), True
        token = _INSIDE_BLOCK.set(masks)
        try:
            return self.module(x)  # type: ignore[no-any-return]
        finally:
            _INSIDE_BLOCK.reset(token)


class Stack(nn.Sequential):
    """Layers in order, with dropout off unless it is asked for."""

    def forward(self, x: Tensor, dropout: bool | Masks = False) -> Tensor:
        """Run the layers. ``dropout=True`` is ordinary dropout; ``Masks`` may stack several passes."""
        masks = Masks() if dropout is True else dropout
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            if not masks or not isinstance(layer, Dropout | Block):
                x = layer(x)
            elif layers and _can_share(x, masks, layer, layers[0]):
                x = masks.convolve(layer.rate, x, layers.pop(0))  # type: ignore[arg-type]
            else:
                x = layer(x, masks)
        return x


def _can_share(x: Tensor, masks: Masks, dropout: nn.Module, conv: nn.Module) -> bool:
    """Whether ``Masks.convolve`` can do the work of these two layers, and does it sooner."""
    if masks.stacked or type(conv) is not nn.Conv2d or not isinstance(dropout, Dropout) or dropout.elementwise:
        return False
    plain = conv.groups == 1 and conv.padding_mode == "zeros" and isinstance(conv.weight, nn.Parameter)
    costly = masks.passes * math.prod(conv.kernel_size) >= SHARING_PAYS and not torch.is_autocast_enabled("cpu")
    return plain and costly and x.is_cpu and dropout.rate > 0
