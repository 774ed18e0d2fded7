"""A user's images, as people really have them."""

import shutil
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BRIEF, SHAPES, same_weights, shape_arrays, shape_image, write_shapes
from PIL import Image
from torch import nn

import lab
from lab.analysis.preview import preview
from lab.config import Preprocessing
from lab.data import images
from lab.data.domain import as_objects
from lab.data.loading import load_domain, load_problem
from lab.data.readers import archives
from lab.errors import ConfigError, DataError, DataWarning
from lab.training.resolve import resolve

PREPROCESSING = Preprocessing(resize=24, size=24)


def problem_of(source, target, **settings):
    return load_problem(resolve(source=source, target=target, **settings))


def zipped(folder, path, wrapper="export/"):
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.rglob("*.png"):
            archive.write(file, wrapper + file.relative_to(folder).as_posix())
        archive.writestr("__MACOSX/export/bar/._000.png", "junk")
        archive.writestr(wrapper + ".DS_Store", "junk")
    return path


def test_every_kind_of_image_file_gives_the_same_pixels(tmp_path):
    grey = shape_image("cross", np.random.default_rng(0)).convert("L")
    exif = Image.Exif()
    exif[274] = 6
    grey.save(tmp_path / "grey.PNG")
    grey.convert("RGBA").save(tmp_path / "alpha.png")
    grey.convert("P").save(tmp_path / "palette.gif")
    grey.convert("CMYK").save(tmp_path / "print.tif")
    grey.convert("RGB").save(tmp_path / "größe.BMP")
    grey.rotate(90).save(tmp_path / "turned.JPG", exif=exif, quality=100)
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.asarray(grey).astype(np.float32) / 255).save(tmp_path / "float.tiff")
    grey.save(tmp_path / "web.jfif", "JPEG", quality=100)
    grey.save(tmp_path / "new.avif", quality=100)
    files = load_domain(str(tmp_path)).train.x
    assert len(files) == 10
    assert np.abs(images.decode(files, PREPROCESSING).astype(int) - np.asarray(grey)[..., None]).max() <= 2


def test_transparency_is_a_white_page():
    assert images.decode(as_objects([Image.new("RGBA", (9, 9))]), PREPROCESSING).min() == 255


def test_zips_lists_and_wrapping_folders_equal_the_plain_folder(shapes, tmp_path):
    plain = load_domain(str(shapes["source"]))
    shutil.copytree(shapes["source"], tmp_path / "outer" / "my images")
    (tmp_path / "outer" / ".DS_Store").touch()
    files = [(f"outer/my images/{name}", name.split("/")[0]) for name in plain.train.names]
    (tmp_path / "names.txt").write_text("\ufeff" + "".join(f"{path} {label}\r\n\r\n" for path, label in files))
    (tmp_path / "names.csv").write_text("file;label\n" + "".join(f"{path};{label}\n" for path, label in files))
    (tmp_path / "numbers.txt").write_text("".join(f"{path}\t{SHAPES.index(label)}\n" for path, label in files))
    for path in (zipped(shapes["source"], tmp_path / "a.ZIP"), "outer", "names.txt", "names.csv", "numbers.txt"):
        domain = load_domain(str(tmp_path / path))
        assert domain.train.fingerprint == plain.train.fingerprint and np.array_equal(domain.train.y, plain.train.y)
        assert domain.classes == (tuple("0123") if path == "numbers.txt" else SHAPES) and not domain.notes


def test_classes_match_by_name(tmp_path):
    source = write_shapes(tmp_path / "a", count=2, classes=("café", "Dog", "emu"))
    target = write_shapes(tmp_path / "b", count=2, classes=("EMU", unicodedata.normalize("NFD", "café")))
    problem = problem_of(source, target)
    assert [problem.source.classes[label] for label in problem.target.train.y] == ["emu", "emu", "café", "café"]
    write_shapes(target, count=2, classes=("yak",))
    with pytest.raises(DataError, match="source lacks: yak.*`universal`"):
        problem_of(source, target)
    assert problem_of(source, target, universal=True).commonness == 0.5


def test_a_nested_target_whose_folders_are_not_classes_is_unlabelled(shapes, tmp_path):
    problem = problem_of(shapes["source"], write_shapes(tmp_path / "b", classes=("monday", "tuesday/am")))
    assert problem.target.train.y is None and len(problem.target.train) == 32 and "unlabelled" in problem.notes[0]
    with pytest.raises(DataError, match="has no labels"):
        problem_of(tmp_path / "b" / "monday", shapes["target"])


def test_a_universal_run_refuses_a_class_called_unknown(tmp_path):
    source = write_shapes(tmp_path / "a", count=2, classes=("cat", "Unknown"))
    with pytest.raises(DataError, match="no source class can have that name"):
        problem_of(source, source, universal=True)


def test_tiny_domains_and_unreadable_files(shapes, tmp_path):
    source = write_shapes(tmp_path / "a", count=3, classes=("bar", "box"))
    write_shapes(source, count=1, classes=("alone",))
    (source / "bar" / "cut.png").write_bytes((source / "bar" / "000.png").read_bytes()[:90])
    (source / "bar" / "drawing.svg").write_text("?")
    target = write_shapes(tmp_path / "b", shifted=True, count=3, classes=("",))
    notes = " ".join(preview(resolve(source=source, target=target)).notes)
    assert all(word in notes for word in ("cut.png", "drawing.svg", "alone", "only 3 samples"))
    contents = {path: path.read_bytes() for path in tmp_path.glob("[ab]/**/*.*")}
    with pytest.warns(DataWarning):
        run = lab.train(source=source, target=target, progress=False, **BRIEF)
    assert run.config.method == "auto" and "cut.png" in " ".join(run.setup["notes"])
    with pytest.warns(DataWarning) as warned:
        table = run.predict(source).set_index("input")
    assert "bar/cut.png" in " ".join(str(each.message) for each in warned)
    assert table["prediction"].isna().to_dict() == {name: name == "bar/cut.png" for name in table.index}
    assert contents == {path: path.read_bytes() for path in tmp_path.glob("[ab]/**/*.*")}


def test_an_image_past_the_pixel_limit_is_refused_unread(tmp_path, monkeypatch):
    Image.new("1", (300, 300)).save(tmp_path / "large.png")
    monkeypatch.setattr(images, "PIXEL_LIMIT", 80_000)
    with pytest.raises(DataError, match="300×300 pixels, and the limit is 80,000"):
        load_domain(str(tmp_path))


@pytest.mark.parametrize("name", ["../out.png", "/abs.png", "a\\..\\..\\out.png", "C:\\out.png"])
def test_an_archive_cannot_write_outside_its_folder(name, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(DataError, match="points outside"):
        load_domain(str(tmp_path / "a.zip"))
    assert not list(tmp_path.rglob("*.png"))


@pytest.mark.parametrize("limit", ["ENTRY_LIMIT", "BYTE_LIMIT"])
def test_archive_limits(limit, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, limit, 10)
    with pytest.raises(DataError, match="the limit is"):
        load_domain(str(zipped(shapes["source"], tmp_path / "a.zip")))


def test_pixel_ranges_and_layouts_are_handled_or_refused():
    (x, y), target = shape_arrays(), shape_arrays(shifted=True)[0]
    plain = problem_of((x, y), target).target.train.x
    for other in (target / 255, target.astype(np.int64), torch.from_numpy(target / 255).permute(0, 3, 1, 2)):
        assert np.array_equal(problem_of((x, y), other).target.train.x, plain)
    with pytest.raises(DataError, match="from 0 to 255, or from 0 to 1"):
        problem_of((x, y), target / 127.5 - 1)
    with pytest.raises(DataError, match="different units"):
        problem_of((x.reshape(48, -1), y), target.reshape(48, -1) / 255)


def test_a_pickled_array_is_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=np.array([{}], dtype=object))
    with pytest.raises(DataError, match="plain arrays"):
        load_domain(str(tmp_path / "a.npz"))


@pytest.mark.parametrize("name", ["image_run", "universal_run"])
def test_an_answer_depends_on_the_image_alone(name, request, shapes, tmp_path):
    run = request.getfixturevalue(name)
    whole = run.predict(shapes["target"])
    assert list(whole.columns) == ["input", "prediction", "confidence", "uncertainty"] and len(whole) == 64
    path, expected = shapes["target"] / whole["input"][40], whole.iloc[[40], 1:].reset_index(drop=True)
    pixels = np.asarray(Image.open(path))
    for inputs in (
        path,
        [path],
        Image.open(path),
        pixels,
        [pixels],
        pixels[None] / 255,
        torch.tensor(pixels).permute(2, 0, 1),
    ):
        pd.testing.assert_frame_equal(run.predict(inputs).iloc[:, 1:], expected, atol=1e-5)
    pd.testing.assert_frame_equal(run.predict(zipped(shapes["target"], tmp_path / "a.zip", "")), whole)


def test_a_run_predicts_after_it_is_moved_and_its_data_is_gone(shapes, tmp_path):
    source = shutil.copytree(shapes["source"], tmp_path / "a")
    run = lab.train(source=source, target=source, progress=False, **BRIEF)
    expected = run.predict(shapes["target"])
    shutil.rmtree(source)
    pd.testing.assert_frame_equal(lab.load_run(run.path.rename(tmp_path / "moved")).predict(shapes["target"]), expected)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.3))

    def forward(self, x):
        return x + self.inner(x)


def test_networks_of_ones_own():
    torch.manual_seed(0)
    f = nn.Sequential(
        nn.Conv2d(3, 4, 5), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveMaxPool2d(2), nn.Flatten(), Residual()
    )
    networks, kept = (f, nn.Linear(16, 4)), f[0].weight.clone()
    request = {"source": shape_arrays(), "target": shape_arrays(shifted=True), "method": "muda", "progress": False}
    run = lab.train(**request, networks=networks, **BRIEF)
    table = run.predict(request["target"][0])
    assert torch.equal(f[0].weight, kept) and (table["uncertainty"] > 0).all()
    assert same_weights(run, lab.train(**request, networks=networks, **BRIEF))
    pd.testing.assert_frame_equal(lab.load_run(run.path, networks).predict(request["target"][0]), table)
    with pytest.raises(ConfigError, match=r"networks=\(F, C\)"):
        lab.load_run(run.path).predict(request["target"][0])
    with pytest.raises(ConfigError, match="must give 4 logits"):
        lab.train(**request, networks=(f, nn.Linear(16, 3)), **BRIEF)


@pytest.mark.parametrize("name", ["image_run", "universal_run"])
def test_export_gives_the_runs_answers_in_onnxruntime(name, request, shapes, tmp_path):
    import json

    import onnxruntime

    run = request.getfixturevalue(name)
    assert lab.export(run, tmp_path / "model.onnx") < 1e-4
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    side = json.loads(metadata["preprocessing"])["resize"]
    files = sorted(shapes["target"].rglob("*.png"))
    pixels = np.stack([Image.open(path).resize((side, side), Image.Resampling.BILINEAR) for path in files])
    (scores, indices), table = session.run(None, {"inputs": pixels}), run.predict(files)
    assert [json.loads(metadata["classes"])[index] for index in indices] == table["prediction"].tolist()
    np.testing.assert_allclose(scores.max(axis=1), table["confidence"], atol=1e-4)


def test_a_folder_named_like_a_built_in_domain_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(write_shapes(tmp_path / "usps", count=2).parent)
    with pytest.raises(DataError, match=r"Write \./usps"):
        lab.train(source="usps", target="usps")
    assert lab.train(source="./usps", target="./usps", progress=False, **BRIEF).classes[0] == "bar"


def test_a_listed_image_that_does_not_decode_keeps_its_row(image_run, tmp_path):
    write_shapes(tmp_path / "new", count=1)
    (tmp_path / "new" / "box" / "000.png").write_text("broken")
    (tmp_path / "list.txt").write_text("new/bar/000.png\nnew/box/000.png\n")
    with pytest.warns(lab.errors.DataWarning, match="new/box/000.png"):
        assert image_run.predict(tmp_path / "list.txt")["prediction"].isna().tolist() == [False, True]


def test_a_dark_twelve_bit_image_gets_one_answer_in_any_batch(tmp_path):
    x, y = shape_arrays()
    x[::2] //= 8
    deep = x.astype(np.uint16) * 16
    run = lab.train(source=(x, y), target=deep, progress=False, **BRIEF)
    assert np.array_equal(run.problem.target.train.x, x)
    np.savez(tmp_path / "dark.npz", x_train=deep[:1])
    expected = run.predict(x[:1])["confidence"][0]
    for inputs in (deep, deep[:1], list(deep[:2]), tmp_path / "dark.npz"):
        assert run.predict(inputs)["confidence"][0] == pytest.approx(expected, abs=1e-5)
