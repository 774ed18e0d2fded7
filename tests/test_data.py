"""Named domains, the benchmarks' layouts, downloads, and batches."""

import bz2
import struct
import urllib.error
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, shape_image
from scipy.io import savemat

import lab
from lab.config import Preprocessing
from lab.data import loaders
from lab.data.augment import view
from lab.data.benchmarks import downloads
from lab.data.benchmarks.catalogue import DOMAINNET, OFFICE31, OFFICE_HOME, PACS, availability, instructions
from lab.data.benchmarks.tasks import TASKS
from lab.data.label_sets import OFFICE31_SHARED, split_classes
from lab.data.loading import load_domain, load_problem
from lab.data.toys import Toy
from lab.errors import DataError
from lab.store.paths import data_root
from lab.training.resolve import resolve

RANDOM = np.random.default_rng(0)


def picture(path, side=40):
    path.parent.mkdir(parents=True, exist_ok=True)
    shape_image("ring", RANDOM, side=side).save(path)


def write_mnist(root):
    (folder := root / "MNIST" / "raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 20, 28, 28) + RANDOM.bytes(15680))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 20) + bytes(range(10)) * 2)


def write_usps(root):
    (root / "usps").mkdir(parents=True)
    lines = [
        f"{n % 10 + 1} " + " ".join(f"{i + 1}:{v:.3f}" for i, v in enumerate(RANDOM.uniform(-1, 1, 256)))
        for n in range(20)
    ]
    for name in ("usps.bz2", "usps.t.bz2"):
        (root / "usps" / name).write_bytes(bz2.compress("\n".join(lines).encode()))


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """A few samples of every benchmark, in its official layout."""
    root = tmp_path_factory.mktemp("layouts")
    write_mnist(root)
    write_usps(root)
    for folder, names in (("svhn", "{}_32x32.mat"), ("syndigits", "synth_{}_32x32.mat")):
        (root / folder).mkdir()
        for split in ("train", "test"):
            x = RANDOM.integers(0, 256, (32, 32, 3, 10), dtype=np.uint8)
            savemat(root / folder / names.format(split), {"X": x, "y": np.arange(1, 11)[:, None]})
    lists = {}
    for number in range(10):
        for split in ("train", "test"):
            picture(root / "mnist_m" / f"mnist_m_{split}" / f"{number:08}.png", 32)
            lists.setdefault(f"mnist_m/mnist_m_{split}_labels.txt", []).append(f"{number:08}.png {number}")
        picture(root / "synsigns" / "train" / f"{number}.png")
        lists.setdefault("synsigns/train_labelling.txt", []).append(f"train/{number}.png {number % 2 * 12} 77")
        picture(
            root / "GTSRB" / "Final_Training" / "Images" / f"{number % 2 * 12:05}" / f"00000_{number:05}.ppm",
            30 + number,
        )
    lists["GTSRB/Final_Training/Images/00012/GT-00012.csv"] = [
        "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"
    ]
    for label, name in enumerate(("bus", "train")):
        for number in range(2):
            for domain in OFFICE31:
                picture(root / "office31" / domain / ("images" * (domain != "dslr")) / name / f"frame_{number}.jpg", 80)
            for folder in (*OFFICE_HOME.values(), *PACS.values()):
                parent = "PACS/kfold" if folder.islower() else "OfficeHomeDataset_10072016"
                picture(root / parent / folder / name / f"{number}.jpg", 80)
            for split in ("train", "validation"):
                picture(root / "visda17" / split / name / f"{number}.jpg", 80)
                lists.setdefault(f"visda17/{split}/image_list.txt", []).append(f"{name}/{number}.jpg {label}")
            for domain in DOMAINNET:
                picture(root / "domainnet" / domain / name / f"{number}.jpg", 80)
                listing = f"domainnet/splits_mini/{domain}_{('train', 'test')[number]}.txt"
                lists.setdefault(listing, []).append(f"{domain}/{name}/{number}.jpg {118 + label}")
    (root / "PACS/kfold/sketch/bus/n02103406_4068-1.png").write_bytes(b"cut off")
    for name, lines in lists.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("\r\n".join(lines) + "\r\n\r\n")
    return root


def test_every_task_loads_from_its_official_layout(layouts, monkeypatch):
    monkeypatch.setenv("UDA_LAB_DATA", str(layouts))
    for name, task in TASKS.items():
        assert task.readiness() == "present"
        problem = load_problem(resolve(name, recipe="paper"))
        assert set(problem.target.train.y) <= set(problem.source.train.y), name
    assert load_domain("svhn").train.y.tolist() == [*range(1, 10), 0]
    signs = load_problem(resolve("synsigns-to-gtsrb")).target.train
    assert [int(Path(path).parent.name) for path in signs.x] == signs.y.tolist()
    assert load_domain("minidomainnet-real").classes == ("bus", "train")
    assert len(load_problem(resolve("digits5-to-usps")).source.train) == 50
    assert len(load_problem(resolve("pacs-to-photo")).source.train) == 12


@pytest.mark.parametrize(
    ("task", "method", "network"),
    [
        ("mnist-to-usps-sampled", "muda", "conv28"),
        ("digits5-to-mnist-m", "muda", "conv32"),
        ("synsigns-to-gtsrb", "muda", "conv40"),
        ("office31-amazon-to-dslr", "muda", "resnet50.tv_in1k"),
        ("office31-amazon-to-dslr", "uan", "resnet50.tv_in1k"),
        ("visda17", "muda", "resnet101.tv_in1k"),
        ("minidomainnet-to-sketch", "muda", "resnet18.tv_in1k"),
    ],
)
def test_each_paper_recipe_runs_end_to_end(task, method, network, layouts, monkeypatch):
    monkeypatch.setenv("UDA_LAB_DATA", str(layouts))
    small = {"weights": "random", "image_size": 32, "resize": 36} if "resnet" in network else {}
    settings = {"pretrain_steps": 0, "adapt_steps": 1, "batch_size": 2, "precision": "float32"}
    run = lab.train(task, method=method, recipe="paper", progress=False, **settings, **small)
    assert network in (run.config.network, (run.setup["backbone"] or {}).get("tag"))
    before, after = (dict(run.model(stage).F.named_parameters()) for stage in ("before", "after"))
    assert all(not torch.equal(before[name], after[name]) for name in before if before[name].ndim > 1)
    assert np.isfinite(run.metrics.filter(like="loss_").iloc[-1]).all()
    if task == "visda17":
        assert "loss_class_balance" in run.metrics and set(run.summary["class_accuracy"]) == {"bus", "train"}
    run.delete()  # these are large


def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(monkeypatch):
    def break_off(name, root, download):
        write_usps(root)
        raise urllib.error.URLError("connection reset")

    monkeypatch.setattr(downloads, "_torchvision", break_off)
    with pytest.raises(DataError, match="usps could not be downloaded.*usps/usps.bz2, usps/usps.t.bz2 under") as caught:
        load_domain("usps")
    assert str(data_root()) in str(caught.value)
    assert not list(data_root().iterdir()) and availability("usps") == "download"


def test_a_download_goes_to_the_home_folder_if_the_data_root_cannot_be_written(monkeypatch, tmp_path, home):
    read = downloads._torchvision
    monkeypatch.setattr(
        downloads,
        "_torchvision",
        lambda name, root, download: (download and write_usps(root)) or read(name, root, False),
    )
    (tmp_path / "file").touch()
    monkeypatch.setenv("UDA_LAB_DATA", str(tmp_path / "file" / "data"))
    assert len(load_domain("usps").train) == 20 and (home / "data" / "usps" / "usps.bz2").exists()


def test_a_cut_off_file_is_named_as_such():
    write_mnist(data_root())
    path = data_root() / "MNIST" / "raw" / "t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(DataError, match="mnist could not be read"):
        load_domain("mnist")


def test_lists_without_their_images_count_as_missing_and_the_whole_layout_is_given_once(layouts):
    for listing in layouts.rglob("*.txt"):
        (copy := data_root() / listing.relative_to(layouts)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(listing.read_bytes())
    for folder in ("visda17/train/bus", "synsigns/train", "domainnet/real", "office31/dslr"):
        (data_root() / folder).mkdir(parents=True)
    names = ("visda17-train", "mnist-m", "synsigns", "minidomainnet-real", "office31-dslr")
    assert {availability(name) for name in names} == {"missing"}
    with pytest.raises(DataError, match="visda17/train/image_list.txt, visda17/train/<class>/ under"):
        lab.train("visda17")
    (how,) = instructions(TASKS["visda17"].absent)
    assert len(how.layout) == 4 and "visda17/validation/<class>/" in how.layout
    assert how.origin.links[0] in str(how).split()


def test_the_digit_protocols_on_real_data(real_data):
    sizes = {}
    for task in ("mnist-to-usps", "mnist-to-usps-sampled"):
        problem = load_problem(resolve(task))
        sizes[task] = len(problem.source.train), len(problem.target.train), len(problem.target.test)
    assert sizes == {"mnist-to-usps": (60000, 7291, 2007), "mnist-to-usps-sampled": (2000, 1800, 2007)}
    summary = lab.train("mnist-to-usps", pretrain_steps=150, adapt_steps=150, evaluations=1, progress=False).summary
    assert summary["target_accuracy"] > max(0.88, summary["target_accuracy_adabn"])


def test_printed_to_handwritten_needs_no_files():
    run = lab.train("printed-to-handwritten", progress=False, **BRIEF | {"pretrain_steps": 100, "batch_size": 32})
    assert run.summary["source_accuracy"] > 0.8 and run.summary["target_accuracy"] > 0.4
    assert run.setup["data"]["target"]["test"]["count"] == 1797


def test_office31s_standard_split():
    others = [f"other_{number:02}" for number in range(21)]
    source, target = split_classes(tuple(sorted([*OFFICE31_SHARED, *others])), "10/10/11")
    assert (source, target) == ([*OFFICE31_SHARED, *others[:10]], [*OFFICE31_SHARED, *others[10:]])


def test_the_moons_turn_counter_clockwise():
    plain, turned = (Toy(rotation=degrees).domain("target", 0).test.x @ [1, 1j] for degrees in (0, 30))
    np.testing.assert_allclose(np.angle(turned / plain, deg=True), 30, atol=1e-3)
    assert np.array_equal(load_domain("moons-rotated").test.x @ [1, 1j], turned)


@pytest.mark.parametrize("total", [5, 64, 150])
def test_batches_are_full_and_can_start_at_any_step(total):
    loader = loaders.Loader(np.zeros((total, 2), np.float32), Preprocessing(features=2), torch.device("cpu"))
    whole, late = loader.shuffled(16, (1,)), loader.shuffled(16, (1,), start=11)
    batches = [next(whole).indices.tolist() for _ in range(25)]
    assert [next(late).indices.tolist() for _ in range(14)] == batches[11:]
    assert {len(batch) for batch in batches} == {16}
    assert len({index for batch in batches[: max(1, total // 16)] for index in batch}) == (total // 16 * 16 or total)


def test_balanced_batches_draw_rare_classes_as_often():
    labels = (np.arange(1000) < 50).astype(np.int64)
    batches = loaders.Loader(np.zeros((1000, 2), np.float32), Preprocessing(features=2), torch.device("cpu"), labels)
    assert labels[next(batches.shuffled(900, (0,), balanced=True)).indices].mean() == pytest.approx(0.5, abs=0.06)


def test_streamed_batches_equal_resident_ones(shapes, monkeypatch):
    files, preprocessing = load_domain(str(shapes["source"])).train.x, Preprocessing(resize=32, size=28)
    resident = loaders.Loader(files, preprocessing, torch.device("cpu")).shuffled(8, (0,), start=3)
    monkeypatch.setattr(loaders, "RESIDENT_BYTES", 0)
    streamed = loaders.Loader(files, preprocessing, torch.device("cpu")).shuffled(8, (0,), start=3)
    assert all(torch.equal(next(resident).view(), next(streamed).view()) for _ in range(12))


@pytest.mark.parametrize("augment", ["crop", "flip", "crop-flip", "affine", "strong"])
def test_each_image_of_a_batch_is_augmented_on_its_own(augment):
    torch.manual_seed(0)
    batch = torch.randint(256, (1, 32, 32, 3), dtype=torch.uint8).repeat(16, 1, 1, 1)
    kept, changed = batch.clone(), view(batch, Preprocessing(resize=32, size=28), augment)
    assert changed.shape == (16, 3, 28, 28) and changed.isfinite().all() and torch.equal(batch, kept)
    assert len(changed.unique(dim=0)) >= (2 if augment == "flip" else 8)
