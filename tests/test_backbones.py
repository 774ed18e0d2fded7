"""timm backbones, frozen and fine-tuned, and the cache of their features."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from helpers import BRIEF, free_port, start_command, write_shapes
from PIL import Image
from safetensors.torch import save_file

import lab
from lab.analysis.gradcam import gradcam
from lab.data.loading import load_domain
from lab.errors import ConfigError, RunError
from lab.models.backbones import full_tag, load_backbone
from lab.models.features import Encoder
from lab.training.resolve import resolve


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    return {
        side: write_shapes(root / side, side == "target", count=3, side=90, ending="jpg")
        for side in ("source", "target")
    }


@pytest.fixture
def computed(monkeypatch):
    """How many images each call has put through a backbone."""
    counts, compute = [], Encoder.compute
    monkeypatch.setattr(
        Encoder, "compute", lambda self, items, *more: counts.append(len(items)) or compute(self, items, *more)
    )
    return counts


def encoder_of(photos, backbone="test_resnet", **settings):
    config = resolve(**photos, backbone=backbone, **{"weights": "random"} | settings)
    return Encoder(load_backbone(config), torch.device("cpu"), torch.float32)


def test_short_names_stand_for_the_papers_weights():
    tags = [full_tag(name) for name in ("resnet18", "resnet50", "dinov2-small")]
    assert tags == ["resnet18.tv_in1k", "resnet50.tv_in1k", "vit_small_patch14_dinov2.lvd142m"]
    with pytest.raises(ConfigError, match="Did you mean"):
        full_tag("resnet5o")


@pytest.mark.parametrize("backbone", ["resnet18", "test_vit"])
def test_features_equal_those_of_timms_own_pipeline(backbone, photos, tmp_path):
    encoder = encoder_of(photos, backbone)
    network = encoder.backbone.network
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # fresh statistics would make folding a no-op
            layer.running_mean.normal_(0, 0.1), layer.running_var.uniform_(0.5, 2), layer.weight.data.uniform_(0.5, 1)
    Image.effect_mandelbrot((301, 260), (-2, -1, 1, 1), 30).convert("RGB").save(tmp_path / "wide.png")
    files = np.array([str(tmp_path / "wide.png"), str(photos["source"] / "bar" / "000.jpg")], dtype=object)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with torch.no_grad():
        expected = network(torch.stack([transform(Image.open(file)) for file in files]))
    np.testing.assert_allclose(encoder.compute(files), expected, atol=1e-3)


def test_features_are_cached_by_content_weights_and_preprocessing(photos, tmp_path, computed):
    folder = shutil.copytree(photos["source"], tmp_path / "copy")
    first = encoder_of(photos)(load_domain(str(photos["source"])).train)
    assert np.array_equal(encoder_of(photos)(load_domain(str(folder)).train), first) and computed == [12]
    shutil.copy(photos["target"] / "bar" / "000.jpg", folder / "bar" / "000.jpg")
    changed = encoder_of(photos)(split := load_domain(str(folder)).train)
    assert computed == [12, 1] and (changed != first).any(axis=1).tolist() == [True] + [False] * 11
    encoder_of(photos, image_size=64)(split)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "other.safetensors")
    encoder_of(photos, weights=tmp_path / "other.safetensors")(split)
    assert computed == [12, 1, 12, 12]


def test_a_damaged_or_shared_cache_gives_the_same_features(photos, home):
    split, encoder = load_domain(str(photos["source"])).train, encoder_of(photos)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(encoder, [split, split])
    (path,) = home.glob("cache/features/*.sqlite")
    path.write_bytes(path.read_bytes().replace(first[0].tobytes(), first[1].tobytes()))  # SQLite itself sees no fault
    assert np.array_equal(encoder(split), first)
    path.write_bytes(b"damaged" * 1000)
    assert np.array_equal(first, second) and np.array_equal(encoder(split), first)


def test_a_local_weights_file_is_recorded_and_checked(photos, tmp_path):
    path = tmp_path / "mine.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), path)
    run = lab.train(**photos, backbone="test_resnet", weights=path, progress=False, **BRIEF)
    assert run.setup["backbone"]["tag"].startswith("test_resnet") and len(run.predict(photos["target"])) == 12
    save_file(timm.create_model("test_resnet").state_dict(), path)
    with pytest.raises(RunError, match="not those that"):
        lab.load_run(run.path).predict(photos["target"])
    with pytest.raises(ConfigError, match="does not load into"):
        lab.train(**photos, backbone="test_vit", weights=path, progress=False)


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_training_and_gradcam_frozen_or_not(backbone, frozen, photos):
    settings = {"backbone": backbone, "weights": "random", "frozen": frozen, "image_size": 96, "method": "muda"}
    run = lab.train(**photos, **settings, progress=False, **BRIEF | {"batch_size": 4})
    assert (
        any(name.startswith("F.0.") and "conv" in name or "blocks" in name for name in run.model().state_dict())
        != frozen
    )
    maps = gradcam(run, "target", [0, 1, 2, 3], None)
    assert maps["images"].shape == (4, 96, 96, 3) and maps["after"].shape == (4, 96, 96)
    assert maps["after"].max() > 0.99 and maps["after"].std() > 0.01
    assert not np.allclose(
        gradcam(run, "target", [0, 1, 2, 3], 0)["after"], gradcam(run, "target", [0, 1, 2, 3], 1)["after"]
    )


def test_with_no_network_the_message_says_where_to_get_the_weights(photos, tmp_path):
    nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HUB_CACHE": str(tmp_path / "hub")}
    words = ["train", "--source", photos["source"], "--target", photos["target"], "--backbone", "resnet18"]
    process = start_command(*words, env=os.environ | nowhere, stderr=subprocess.PIPE, text=True)
    said = process.communicate()[1]
    assert process.returncode == 2 and "--set weights=FILE" in said and "Retrying" not in said
