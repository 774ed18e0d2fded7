"""Features of a frozen backbone, computed once for each image content, set of weights and preprocessing."""

import copy
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lab.data.augment import on_device, view
from lab.data.domain import Split
from lab.data.images import decode_ahead
from lab.data.loaders import upload
from lab.models.backbones import Backbone
from lab.store.features import FeatureCache
from lab.store.files import key_of

CPU_BATCH, GPU_BATCH = 8, 128  # small batches stay in a processor's cache
COMMIT_EVERY = 256


def _folded(network: nn.Module) -> nn.Module:
    """A copy of a ResNet with each batch normalisation folded into the convolution before it."""
    from timm.models import ResNet

    network = copy.deepcopy(network)
    if isinstance(network, ResNet):  # where a layer that is declared next also runs next
        for parent in list(network.modules()):
            for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
    return network


class Encoder:
    """Turns images into a frozen backbone's features."""

    def __init__(self, backbone: Backbone, device: torch.device, dtype: torch.dtype) -> None:
        self.backbone, self.device, self.dtype = backbone, device, dtype

    @cached_property
    def _network(self) -> nn.Module:
        return on_device(_folded(self.backbone.network), self.device)

    @torch.no_grad()
    def compute(self, items: np.ndarray, done: Callable[[np.ndarray], object] = lambda features: None) -> np.ndarray:
        """Features of ``items``, (N, width), without the cache. After each batch, ``done`` gets those so far."""
        preprocessing, size = self.backbone.preprocessing, CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        features = np.empty((len(items), self.backbone.width), dtype=np.float32)
        starts = range(0, len(items), size)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            for start, pixels in zip(
                starts, decode_ahead((items[s : s + size] for s in starts), preprocessing), strict=True
            ):
                x = view(upload(pixels, self.device), preprocessing)
                features[start : start + size] = self._network(x).float().cpu().numpy()
                done(features[: start + len(x)])
        return features

    def __call__(self, split: Split, progress: Callable[[int, int], object] = lambda done, total: None) -> np.ndarray:
        """Features of ``split``, (N, width). ``progress`` hears how many of the uncached images are done."""
        features = np.empty((len(split), self.backbone.width), dtype=np.float32)
        decoding = self.backbone.preprocessing.model_dump(exclude={"label", "label_type", "windows", "reader"})
        key = key_of(self.backbone.tag, self.backbone.digest, decoding, self.dtype)
        cache = FeatureCache(key)
        missing = cache.fill(split.digests, features)
        saved = 0

        def done(new: np.ndarray) -> None:
            nonlocal saved
            if len(new) - saved >= COMMIT_EVERY or len(new) == len(missing):
                cache.put([split.digests[row] for row in missing[saved : len(new)]], new[saved:])
                saved = len(new)
            progress(len(new), len(missing))

        if len(missing):  # in one pass, so that the decoders stay ahead of the network
            features[missing] = self.compute(split.x if len(missing) == len(split) else split.x[missing], done)
        return features
