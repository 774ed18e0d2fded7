"""Dropout that is switched by an argument, and that runs M stochastic passes as one batch."""

from contextvars import ContextVar

import torch
from torch import Tensor, nn

from lab.data.loaders import upload
from lab.models.cpu_dropout import masked_convolution, packed_mask, sharing_pays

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

    def sample(self, rate: float, x: Tensor, samples: int) -> Tensor:
        """Masks for the units of ``x``, (passes, samples or 1, units), scaled to keep the expectation."""
        shape = (self.passes, samples, x.shape[1])
        if self._generator is not None:
            keep = upload(torch.rand(self.passes, 1, x.shape[1], generator=self._generator).ge_(rate).numpy(), x.device)
        else:
            keep = packed_mask(shape, rate) if x.is_cpu else torch.rand(shape, device=x.device).ge_(rate)
        return keep.to(x.dtype).div_(1 - rate)

    def by_pass(self, x: Tensor) -> Tensor:
        """The output of this trip as (passes, B, ...)."""
        return x.unflatten(0, (self.passes, -1)) if self.stacked else x.expand(self.passes, *x.shape)

    def __call__(self, rate: float, x: Tensor) -> Tensor:
        """Drop units of ``x``: (B, ...) at the first layer and (passes·B, ...) after it."""
        units_last = x.movedim(1, -1).unflatten(0, (self.passes if self.stacked else 1, -1))
        mask = self.sample(rate, x, units_last.shape[1])
        self.stacked = True
        mask = mask.view(*mask.shape[:2], *[1] * (x.ndim - 2), -1)
        return (units_last * mask).flatten(0, 1).movedim(-1, 1)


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
            elif layers and _drops_channels_first(layer, masks) and sharing_pays(x, layers[0], masks.passes):
                x = masked_convolution(x, masks.sample(layer.rate, x, len(x)), layers.pop(0))  # type: ignore[arg-type]
                masks.stacked = True
            else:
                x = layer(x, masks)
        return x


def _drops_channels_first(layer: nn.Module, masks: Masks) -> bool:
    return isinstance(layer, Dropout) and layer.rate > 0 and not layer.elementwise and not masks.stacked
