"""The layers of F and C. ``docs/methods.md`` sets them beside the paper's."""

import torch
from torch import Tensor, nn

from lab.config import Config
from lab.data.augment import blur_matrix
from lab.errors import ConfigError
from lab.models.dropout import Dropout, Stack
from lab.models.model import Model
from lab.objectives.base import Objective


class LocalContrast(nn.Module):
    """Removes each pixel's local mean and divides by the local contrast, so that lighting matters less."""

    def forward(self, x: Tensor) -> Tensor:
        """(B, C, H, H) to the same shape."""
        kernel = blur_matrix(x.shape[-1], 0.12, x.device)
        detail = x - 0.9 * (kernel @ x @ kernel.T)
        contrast = (kernel @ detail.square().mean(dim=1, keepdim=True) @ kernel.T).sqrt()
        return detail / (contrast + 0.1)


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]


def _conv(inputs: int, outputs: int, kernel: int = 5, pad: bool = True, pool: bool = True) -> list[nn.Module]:
    # Pooling before the ReLU gives the same result as after it, with a quarter of the ReLU's work.
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 if pad else 0, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), *[nn.MaxPool2d(2)] * pool, nn.ReLU(inplace=True)]


def _layers(config: Config, n: int) -> tuple[list[nn.Module], int, list[nn.Module], int]:
    """F and its output width, then C up to its last linear layer and that layer's input width.

    ``n`` is the number of input channels or features. ``d`` and ``D`` are dropout in F and in C.
    """

    def d() -> Dropout:
        return Dropout(config.dropout_f)

    def D() -> Dropout:  # noqa: N802
        return Dropout(config.dropout_c)

    match config.network:
        case "mlp":
            f = [*_dense(n, 15), *_dense(15, 15), d(), *_dense(15, 15)]
            return f, 15, [nn.Linear(15, 15), D(), nn.ReLU()], 15
        case "conv28":
            f = [
                *_conv(n, 32, pad=False),
                d(),
                *_conv(32, 48, pad=False),
                nn.Flatten(),
            ]
            return f, 768, [D(), *_dense(768, 100), D(), *_dense(100, 100), D()], 100
        case "conv32":
            f = [*_conv(n, 64), d(), *_conv(64, 64), d(), *_conv(64, 128, pool=False), d()]
            return [*f, nn.Flatten(), *_dense(8192, 3072)], 3072, [D(), *_dense(3072, 2048), D()], 2048
        case "conv40":
            f = [*_conv(n, 96), d(), *_conv(96, 144, kernel=3), d(), *_conv(144, 256), d(), nn.Flatten()]
            return f, 6400, [*_dense(6400, 512), D()], 512
        case "conv-deep":
            f = [LocalContrast(), *_conv(n, 32, 3), *_conv(32, 48, 3), *_conv(48, 64, 3, pool=False), d()]
            return [*f, *_conv(64, 96, 3), nn.Flatten(), *_dense(1536, 256)], 256, [D()], 256
        case "dense":
            return [d(), *_dense(n, 256)], 256, [D(), *_dense(256, 256), D()], 256
        case "bottleneck":
            return [d(), nn.Linear(n, 256, bias=False), nn.BatchNorm1d(256)], 256, [D()], 256
        case "relu-head":
            return [d(), *_dense(n, 256)], 256, [D()], 256
        case "narrow-head":
            return [d(), nn.Linear(n, 256)], 256, [D()], 256
        case "custom":
            raise ConfigError("This run has networks of your own. Pass them from Python, as networks=(F, C).")
        case "wide-head":
            front = [D()] if (config.backbone or "").startswith("resnet50") else []
            return [d()], n, [*front, *_dense(n, 1000), D(), *_dense(1000, 1000), D()], 1000


def build_model(config: Config, inputs: int, objective: Objective, backbone: nn.Module | None = None) -> Model:
    """A new model. ``inputs`` counts the channels or features that reach its own first layer."""
    f, width, c, last = _layers(config, inputs)
    c.append(nn.Linear(last, objective.width))
    for layer in (*f, *c):
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.01)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    model = Model(Stack(*([] if backbone is None else [backbone]), *f), Stack(*c), width, objective)
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]
