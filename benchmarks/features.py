"""Time feature extraction beside a plain timm and DataLoader loop: python benchmarks/features.py FOLDER [BACKBONE ...]

FOLDER holds photographs, at any depth; 96 of them are taken at random.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from common import machine, race
from PIL import Image

from lab.config import Config
from lab.data.domain import as_objects, fixed_sample
from lab.data.readers.folders import list_files
from lab.models.backbones import load_backbone
from lab.models.features import Encoder
from lab.training.device import choose_device, choose_dtype


class Photos(torch.utils.data.Dataset):
    """Files through a transform."""

    def __init__(self, files: np.ndarray, transform: object) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


def measure(name: str, files: np.ndarray) -> str:
    """One row of the table."""
    config, device, found = Config(backbone=name), choose_device("auto"), {}
    backbone = load_backbone(config)
    network, side = backbone.network.to(device), backbone.preprocessing.size
    transform = timm.data.create_transform(
        **timm.data.resolve_model_data_config(network) | {"input_size": (3, side, side)}
    )
    loader = torch.utils.data.DataLoader(Photos(files, transform), 32, num_workers=2, persistent_workers=True)
    encoder = Encoder(backbone, device, choose_dtype(config, device))

    @torch.no_grad()
    def plain() -> None:
        found["plain"] = torch.cat([network(x.to(device)).cpu() for x in loader])

    times = race({"plain": plain, "lab": lambda: found.update(lab=torch.from_numpy(encoder.compute(files)))}, 0, 2, 1)
    theirs, ours = (len(files) / seconds for seconds in times.values())
    cosines = torch.cosine_similarity(found["plain"], found["lab"])
    return f"| {name} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.1f}× | {cosines.mean():.4f} | {cosines.min():.4f} |"


if __name__ == "__main__":
    paths = as_objects(list_files(Path(sys.argv[1]))[0])
    print(f"{machine()}\n| Backbone | Plain, images/s | Lab | Ratio | Mean cosine | Lowest |")
    for backbone_name in sys.argv[2:] or ("resnet50", "dinov2-small"):
        print(measure(backbone_name, paths[fixed_sample(len(paths), 96)]), flush=True)
