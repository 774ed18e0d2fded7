"""Pretrained timm backbones, each with its own preprocessing."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lab.config import Config, Preprocessing
from lab.errors import ConfigError, DataError, cause_of, unknown
from lab.models.model import digest

SHORT_NAMES = {
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "resnet101": "resnet101.tv_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}
INPUT_SIZES = {"vit_small_patch14_dinov2.lvd142m": 224}  # its own 518 px costs five times as much


@dataclass(frozen=True)
class Backbone:
    """A network from images to ``width`` features."""

    network: nn.Module
    width: int
    preprocessing: Preprocessing
    tag: str
    digest: str  # of the weights

    def record(self) -> dict[str, Any]:
        """What a run stores about it."""
        return {"tag": self.tag, "weights": self.digest, "width": self.width}


def full_tag(name: str) -> str:
    """The timm name and weight tag that ``name`` stands for."""
    if name in SHORT_NAMES:
        return SHORT_NAMES[name]
    import timm

    if not timm.is_model(name):
        raise unknown("backbone", name, [*SHORT_NAMES, *timm.list_models()])
    try:
        settings = timm.get_pretrained_cfg(name)
    except RuntimeError:
        raise unknown("weight tag", name, timm.list_pretrained(name.split(".")[0] + ".*")) from None
    return f"{settings.architecture}.{settings.tag}" if settings and settings.tag else name


def _downloaded(repository: str) -> str | None:
    """The weights file, if it has been downloaded, so that the hub need not be asked.

    If not, this raises unless the hub answers. The download itself would retry for most of a minute.
    """
    import huggingface_hub as hub

    if isinstance(file := hub.try_to_load_from_cache(repository, "model.safetensors"), str):
        return file
    if hub.try_to_load_from_cache(repository, "pytorch_model.bin") is None:
        with suppress(hub.errors.HfHubHTTPError):  # an answer of any kind will do
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, "model.safetensors"), timeout=10)
    return None


def _create(tag: str, size: int | None, weights: str | None) -> Any:
    import timm

    options: dict[str, Any] = {"num_classes": 0, "pretrained": weights != "random"}
    if weights not in (None, "random"):
        if Path(weights or "").is_dir():
            raise DataError(f"{weights} is a folder. Give `weights` the file in it, such as model.safetensors.")
        if not Path(weights or "").is_file():
            raise DataError(f"The weights file {weights} does not exist. Check the path.")
        options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    known = timm.get_pretrained_cfg(tag)
    if size and known and known.fixed_input_size:
        options["img_size"] = size

    def create(seed: int) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)  # random weights are the same each time
            return timm.create_model(tag, **options)

    try:
        if not weights and known and known.hf_hub_id and (file := _downloaded(known.hf_hub_id)):
            options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
        network = create(0)
        # timm leaves at random the weights that a file lacks. A second copy shows whether it did.
        if weights not in (None, "random") and not all(map(torch.equal, network.parameters(), create(1).parameters())):
            raise ValueError("it lacks some of the network's weights")
        return network
    except Exception as error:  # the hub, safetensors and torch each have their own errors
        cause = cause_of(error)
        if weights:
            raise ConfigError(f"{weights} does not load into {tag} ({cause}). Check the backbone's name.") from error
        raise DataError(
            f"The weights of {tag} could not be downloaded ({cause}). Fetch model.safetensors from "
            f"huggingface.co/timm/{tag} on another machine, and give it with `weights`."
        ) from error


def load_backbone(config: Config, pretrained: bool = True) -> Backbone:
    """The config's backbone. With ``pretrained`` off, its weights are left for the caller to load."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    tag = full_tag(config.backbone or "")
    size = config.image_size or INPUT_SIZES.get(tag)
    network = _create(tag, size, config.weights if pretrained else "random").eval()
    own = network.pretrained_cfg
    size = size or own["input_size"][-1]
    if config.resize and config.resize < size:
        raise ConfigError(f"resize={config.resize} is below the {size} px that {tag} takes. Raise it.")
    preprocessing = Preprocessing(
        size=size,
        resize=config.resize or max(size, int(size / own.get("crop_pct", 0.875))),
        fit="squash" if config.resize or own.get("crop_mode") == "squash" else "center",
        interpolation=own.get("interpolation", "bicubic"),
        mean=own["mean"],
        std=own["std"],
    )
    width = getattr(network, "head_hidden_size", network.num_features)
    return Backbone(network, width, preprocessing, tag, digest(network.state_dict().values()))
