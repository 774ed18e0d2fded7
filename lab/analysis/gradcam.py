"""Grad-CAM before and after adaptation (Figure 7), through the grad-cam package."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lab.analysis.cache import analysis, progress
from lab.analysis.outputs import STAGES, has_images, outputs, sample
from lab.data.images import decode
from lab.errors import DataError
from lab.runs.run import Run
from lab.store.files import Arrays

if TYPE_CHECKING:
    from torch import Tensor, nn

    from lab.models.model import Statistics

__all__ = ["map_table"]

DELETION_SAMPLES = 32


def _target_layer(network: "nn.Module", x: "Tensor") -> tuple["nn.Module", Callable[..., Any] | None]:
    """The layer to explain, and how to lay its output out as (B, C, H, W)."""
    import torch

    vit = next((m for m in network.modules() if hasattr(m, "blocks") and hasattr(m, "num_prefix_tokens")), None)
    if vit is not None:  # the last block's own output reaches the logits only through the class token
        prefix: Any = vit.num_prefix_tokens

        def as_map(tokens: "Tensor") -> "Tensor":
            pixels = round((tokens.shape[1] - prefix) ** 0.5)
            return tokens[:, prefix:].unflatten(1, (pixels, pixels)).permute(0, 3, 1, 2)

        return vit.blocks[-1].norm1, as_map  # type: ignore[index, union-attr]

    maps: list[tuple[nn.Module, torch.Size]] = []

    def note(layer: "nn.Module", inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.ndim == 4 and min(output.shape[1:]) > 1:
            maps.append((layer, output.shape))

    hooks = [layer.register_forward_hook(note) for layer in network.modules()]
    with torch.no_grad():
        network(x[:1])
    for hook in hooks:
        hook.remove()
    if not maps:
        raise DataError("Grad-CAM needs a network with feature maps, and this one has none.")
    if small := [m for m in maps if m[1][2] >= 6 and m[1][2] == m[1][3] and isinstance(m[0], torch.nn.BatchNorm2d)]:
        maps = small if x.shape[-1] <= 64 else maps  # a small network's last map is too coarse to show anything
    layer, shape = maps[-1]
    channels_last = shape[1] == shape[2] != shape[3]
    return layer, (lambda output: output.permute(0, 3, 1, 2)) if channels_last else None


def _explain(
    run: Run, stage: str, domain: "Statistics", x: "Tensor", classes: Sequence[int] | None
) -> tuple["nn.Module", np.ndarray, list[int]]:
    """The whole network, its maps in [0, 1] for ``classes`` (or for its own predictions), and those classes."""
    import torch
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    encoder = run.pipeline.encoder
    front = [copy.deepcopy(encoder.backbone.network).to(x.device)] if encoder else []
    network = torch.nn.Sequential(*front, run.model(stage, domain)).eval()  # type: ignore[arg-type]
    for layer in network.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.inplace = False  # or it would overwrite the map that is being explained
    with torch.no_grad():
        chosen = list(classes) if classes is not None else network(x).argmax(dim=1).tolist()
    layer, as_map = _target_layer(network, x)
    explainer = GradCAM(network, [layer], as_map)
    try:  # not a ``with`` block, which would swallow an IndexError
        with torch.enable_grad():
            maps = explainer(x, [ClassifierOutputTarget(index) for index in chosen])
    finally:
        explainer.activations_and_grads.release()
    return network, maps, chosen


def _inputs(run: Run, domain: str, rows: Sequence[int]) -> tuple[np.ndarray, "Tensor"]:
    """The images as the network sees them, in colour, and as its input."""
    if not has_images(run):
        raise DataError(f"Grad-CAM explains images, and '{run.name}' was not trained on images.")
    import torch

    from lab.data.augment import centre_crop, view

    preprocessing = run.pipeline.preprocessing
    pixels = torch.from_numpy(decode(sample(run, domain).x[list(rows)], preprocessing).copy())
    return centre_crop(pixels, preprocessing.size).expand(-1, -1, -1, 3).numpy(), view(
        pixels.to(run.pipeline.device), preprocessing
    )


@analysis
def gradcam(run: Run, domain: "Statistics", rows: Sequence[int], explain: int | None) -> Arrays:
    """For the analysed samples at ``rows``: the ``images`` that the network sees, and for each stage a map in [0, 1].

    The maps explain the class ``explain``, or else each model's own prediction (``<stage>_class``).
    """
    images, x = _inputs(run, domain, rows)
    arrays = {"images": images}
    for half, stage in enumerate(STAGES):
        progress(0.4 + 0.3 * half, f"Explaining the model {stage} adaptation")
        _, arrays[stage], classes = _explain(run, stage, domain, x, None if explain is None else [explain] * len(x))
        arrays[f"{stage}_class"] = np.array(classes)
    return arrays


@analysis
def deletion(run: Run) -> Arrays:
    """For each stage: how far the true class's score falls when the pixels that its map ranks highest are hidden."""
    import torch

    labels = outputs(run)["target_labels"][:DELETION_SAMPLES]
    x, drops = _inputs(run, "target", range(len(labels)))[1], {}
    for stage in STAGES:
        network, maps, _ = _explain(run, stage, "target", x, labels.tolist())
        hidden = torch.from_numpy(maps > np.quantile(maps, 0.8, axis=(1, 2), keepdims=True))[:, None].to(x.device)
        with torch.no_grad():
            whole, partial = (
                network(v).softmax(dim=1).cpu().numpy() for v in (x, x.where(~hidden, x.mean((2, 3), True)))
            )
        drops[stage] = (whole - partial)[range(len(labels)), labels]
    return drops


def focus(run: Run) -> pd.DataFrame:
    """``deletion`` as a table with one row an image. A larger fall means a more faithful map."""
    return pd.DataFrame(deletion(run)).rename_axis("row").reset_index()


def map_table(run: Run, domain: str, rows: Sequence[int], explain: int | None) -> pd.DataFrame:
    """``gradcam``'s maps with one row for each stage, image and row of pixels.

    Parameters
    ----------
    run : Run
        A finished run on images.
    domain : str
        ``"target"`` or ``"source"``.
    rows : list of int
        Rows of ``sample_table``.
    explain : int or None
        The index of the class to explain; None explains each prediction.

    Returns
    -------
    pandas.DataFrame
        Values from 0 to 1, with one column for each column of pixels.

    Examples
    --------
    >>> lab.analysis.gradcam.map_table(image_run, "target", [0, 1], None)
    """
    maps = gradcam(run, domain, rows, explain)
    index = pd.MultiIndex.from_product([STAGES, rows, range(maps["after"].shape[1])], names=["stage", "row", "y"])
    return pd.DataFrame(np.concatenate([*maps["before"], *maps["after"]]).round(3), index).reset_index()
