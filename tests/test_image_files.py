"""Image files and their layouts, as cameras, microscopes and labelling tools leave them."""

import shutil
import struct
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import BRIEF, ROOT, shape_image, write_shapes
from PIL import Image, ImageOps

import lab
from lab.config import Preprocessing
from lab.data import images
from lab.data.domain import as_objects
from lab.data.loading import load_domain, load_problem, rows_as_written
from lab.data.readers.inputs import read_inputs
from lab.errors import DataError, LabError
from lab.runs.predictions import write_target_predictions
from lab.training.resolve import resolve

pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
PLAIN = Preprocessing(resize=24, size=24, channels=1)
CROSS = np.asarray(shape_image("cross", np.random.default_rng(0)).convert("L")).astype(int)
NAMES, LABELS = [f"im{number}" for number in range(8)], ["cat", "dog"] * 4


def problem_of(source, target, **settings):
    return load_problem(resolve(source=source, target=target, **settings))


def labels_of(domain):
    return [domain.classes[label] for label in domain.train.y]


def pixels_of(folder, arrays, ending="tif"):
    folder.mkdir(parents=True)
    for number, array in enumerate(arrays):
        assert cv2.imwrite(str(folder / f"{number}.{ending}"), array)
    return images.decode(load_domain(str(folder)).train.x, PLAIN)[..., 0].astype(int)


@pytest.mark.parametrize(
    ("array", "ending"),
    [
        ((CROSS * 3 - 1000).astype("i2"), "tif"),
        (np.dstack([CROSS] * 3).astype("u2"), "tif"),
        (np.dstack([CROSS * 16] * 3).astype("u2"), "png"),
        ((CROSS * 4 + 29_000).astype("u2"), "png"),
        ((CROSS * 16.0).astype("f4"), "tif"),
        (CROSS / 255e3, "tif"),
        (np.dstack([CROSS / 100 - 1] * 3).astype("f4"), "tif"),
    ],
    ids=["signed", "48-bit", "48-bit png", "thermal", "float", "double", "float colour"],
)
def test_deep_pixels_keep_their_picture(array, ending, tmp_path):
    (found,) = pixels_of(tmp_path / "a", [array], ending)
    assert np.ptp(found) > 120 and np.corrcoef(found.ravel(), CROSS.ravel())[0, 1] > 0.99


def test_files_keep_their_brightness_whatever_one_pixel_does(tmp_path):
    arrays = [(CROSS * gain).astype("u2") for gain in (4, 16, 4, 16)]
    for array in arrays[1:]:
        array[0, 0] = 65535
    found = pixels_of(tmp_path / "a" / "0", arrays)
    assert np.array_equal(found[:, 1:], [CROSS[1:] // 4, CROSS[1:], CROSS[1:] // 4, CROSS[1:]])
    assert np.array_equal(problem_of((np.stack(arrays), [0, 1] * 2), np.stack(arrays)).source.train.x[..., 0], found)

    shutil.copytree(tmp_path / "a" / "0", tmp_path / "a" / "1")
    pixels_of(tmp_path / "dim", arrays[::2])
    run = lab.train(source=tmp_path / "a", target=tmp_path / "dim", progress=False, **BRIEF)
    for inputs in (tmp_path / "dim", [tmp_path / "dim" / "0.tif"], Image.open(tmp_path / "dim" / "0.tif"), arrays[0]):
        assert np.array_equal(images.decode(next(read_inputs(inputs, run.preprocessing)).x, PLAIN)[0, ..., 0], found[0])
    assert np.array_equal(images.decode(run.problem.target.train.x, PLAIN)[0, ..., 0], found[0])

    cv2.imwrite(str(tmp_path / "dim" / "later.tif"), (CROSS * 60).astype("u2"))
    assert lab.load_run(run.path).problem.target.manifest() == run.problem.target.manifest()

    earlier = run.preprocessing.model_copy(update={"reader": 1, "windows": {}})  # which judged each file on its own
    for split in (load_problem(run.config, earlier).target.train, next(read_inputs(tmp_path / "dim", earlier))):
        assert np.array_equal(images.decode(split.x, PLAIN)[0, ..., 0], CROSS)


@pytest.mark.parametrize(("pages", "expected"), [((10, 200), (10, 200, 200)), ((0, 0, 0, 200), (50, 50, 50))])
def test_every_page_of_a_tiff_counts(pages, expected, tmp_path):
    first, *rest = (Image.new("L", (24, 24), value) for value in pages)
    first.save(tmp_path / "a.tif", save_all=True, append_images=[*rest, Image.new("L", (6, 6), 255)])
    domain = load_domain(str(tmp_path))
    assert (images.decode(domain.train.x, Preprocessing(resize=24)) == expected).all() and "pages" in domain.notes[0]


def test_heic_is_read():
    (pixels,) = images.decode(as_objects([str(ROOT / "tests/stored/red-over-blue.heic")]), Preprocessing(resize=8))
    np.testing.assert_allclose(pixels[[0, -1], 0], [(200, 40, 40), (40, 40, 200)], atol=6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_stands_upright_whatever_else_its_exif_holds(orientation, tmp_path):
    def exif(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)

    turn, resolution_as_text = (274, 3, 1, struct.pack("<I", orientation)), (282, 2, 3, b"72")
    picture = Image.fromarray(CROSS[:16].astype("u1"))
    picture.save(tmp_path / "sound.jpg", exif=exif(turn))
    picture.save(tmp_path / "odd.jpg", exif=exif(turn, resolution_as_text))
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "sound.jpg"))
    assert all(np.array_equal(images.open_image(path), expected) for path in load_domain(str(tmp_path)).train.x)


def test_a_backbone_sees_the_whole_of_a_wide_photograph(tmp_path):
    for name, place in (("left", 0), ("right", 370)):
        (tmp_path / "a" / name).mkdir(parents=True)
        (image := Image.new("RGB", (400, 100))).paste("white", (place, 0, place + 30, 100))
        image.save(tmp_path / "a" / name / "0.png")
    small = {"backbone": "test_resnet", "weights": "random", "image_size": 32}
    run = lab.train(source=tmp_path / "a", target=tmp_path / "a", progress=False, **BRIEF | small)
    seen = lab.analysis.gradcam.gradcam(run, "target", [0, 1], None)["images"]
    assert sorted(seen[:, 16, [0, -1], 0].tolist()) == [[0, 255], [255, 0]]
    assert len(lab.figures.gradcam(run).layout.images) >= 4  # fewer images than it would show


@pytest.fixture
def flat(tmp_path):
    """Eight images in train/, and others of the same names in test/."""
    for number, name in enumerate(NAMES * 2):
        (folder := tmp_path / "set" / ("train" if number < 8 else "test")).mkdir(exist_ok=True, parents=True)
        Image.new("RGB", (8, 8), (number, 0, 0)).save(folder / f"{name}.png")
    return tmp_path / "set"


FILES, PATHS = [f"{name}.png" for name in NAMES], [f"train/{name}.png" for name in NAMES]
TABLES = {
    "kaggle": {"id": NAMES, "breed": LABELS},
    "metadata": {"image_name": NAMES, "age": range(8), "sex": ["f"] * 4 + ["m"] * 4, "target": LABELS},
    "bare": {"image": FILES, "label": LABELS},
    "pandas": {"": range(8), "kind": LABELS, "path": [path.replace("/", "\\") for path in PATHS]},
    "moved": {"label": LABELS, "path": [f"/old/place/{path}" for path in PATHS]},
    "label-studio": {
        "annotation_id": range(8),
        "annotator": [1, 1, 1, 1, 2, 2, 2, 2],
        "choice": LABELS,
        "image": [f"/data/upload/3/0a1b2c3d-{name}" for name in FILES],
        "lead_time": np.arange(8) / 3,
    },
    "roboflow": {"filename": FILES, " Unlabeled": 0, " cat": [1, 0] * 4, " dog": [0, 1] * 4},
}


@pytest.mark.parametrize("form", TABLES)
def test_images_with_a_table_of_labels(form, flat):
    pd.DataFrame(TABLES[form]).to_csv(flat / "train.csv", index=False)
    pd.DataFrame({"id": NAMES, "label": "cat"}).to_csv(flat / "sample_submission.csv", index=False)
    tables = [(flat / "train.csv", flat / "sample_submission.csv")] * (form != "metadata")
    for source, target in [(flat / "train.csv", flat / "test"), (flat, flat / "test"), *tables]:
        problem = problem_of(source, target)
        assert problem.source.train.names.tolist() == PATHS and labels_of(problem.source) == LABELS
        assert problem.target.train.y is None and all("test" in path[-13:] for path in problem.target.train.x)


def test_a_missing_image_is_not_taken_from_another_folder(flat):
    pd.DataFrame(TABLES["bare"]).to_csv(flat / "train.csv", index=False)
    (flat / "train" / "im3.png").unlink()
    assert problem_of(flat / "train.csv", flat / "test").source.train.names.tolist() == PATHS[:3] + PATHS[4:]


def test_a_table_of_measurements_stays_a_table_beside_images(flat):
    pd.DataFrame(TABLES["bare"] | {"area": np.arange(8) / 7}).to_csv(flat / "a.csv", index=False)
    assert problem_of(flat / "a.csv", flat / "a.csv").source.kind == "table"


def test_a_lists_labels_are_read_as_a_tables_are(flat):
    for name, labels in {"a.txt": ["0.0", "1.0", "NA", "1"] * 2, "b.txt": ["1", *[""] * 7]}.items():
        (flat / name).write_text("".join(f"{path} {label}\n" for path, label in zip(PATHS, labels, strict=True)))
    problem = problem_of(flat / "a.txt", flat / "b.txt")
    assert labels_of(problem.source) == ["0", "1", "1"] * 2 and problem.source.label_type == "integer"
    assert problem.target.train.y is None and problem.target.partial_labels == {0: "1"}


@pytest.mark.parametrize("splits", [("train", "valid", "test"), ("seg_train/seg_train", "seg_test/seg_test")])
def test_a_source_of_splits_trains_on_its_training_split_alone(splits, tmp_path):
    for split in splits:
        write_shapes(tmp_path / "set" / split, count=2)
    write_shapes(tmp_path / "set", count=1, classes=("to do",))
    (tmp_path / "set" / splits[0] / "empty").mkdir()
    for path in (tmp_path / "set", shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set")):
        problem = problem_of(path, tmp_path / "set" / splits[-1])
        assert problem.source.classes == ("bar", "box", "cross", "ring") and problem.target.train.y is not None
        assert all(splits[0] in name for name in problem.source.train.names)
        assert (len(problem.source.train), len(problem.source.test)) == (8, 8 * len(splits) - 8)
        assert "empty" in " ".join(problem.notes)
    assert len(problem_of(path, path).target.train) == 8 * len(splits) + 1


@pytest.mark.parametrize("classes", [("bus", "car", "train"), ("bullet train", "cup", "test tube")])
def test_a_class_may_be_a_train(classes, tmp_path):
    (write_shapes(tmp_path / "a", count=1, classes=classes) / "zebra").mkdir()
    domain = load_domain(str(tmp_path / "a"))
    assert domain.classes == classes and "no images" in domain.notes[0] and "zebra" in domain.notes[0]


def test_roboflows_splits_with_a_table_in_each(flat):
    for split in ("train", "test"):
        pd.DataFrame(TABLES["roboflow"]).to_csv(flat / split / "_classes.csv", index=False)
    (flat / "README.dataset.txt").write_text("# Pets\nProvided by a user, 16 images\n")
    source = problem_of(flat, flat / "test").source
    assert source.train.names.tolist() == PATHS and labels_of(source) == LABELS and len(source.test) == 8
    pd.DataFrame(TABLES["roboflow"] | {" dog": 1}).to_csv(flat / "train" / "_classes.csv", index=False)
    with pytest.raises(DataError, match="marked in several of cat, dog"):
        problem_of(flat / "train", flat / "test")


@pytest.mark.parametrize("encoding", ["cp850", "utf-8"])
def test_a_zips_names_are_read_whatever_packed_it(encoding, tmp_path):
    class Unmarked(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):  # noqa: N802
            return self.filename.encode(encoding), 0

    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in write_shapes(tmp_path / "a", count=1, classes=("Äpfel", "niño")).rglob("*.png"):
            archive.writestr(Unmarked(path.relative_to(tmp_path).as_posix()), path.read_bytes())
    assert load_domain(str(tmp_path / "a.zip")).classes == ("niño", "Äpfel")


def test_an_unreadable_image_keeps_its_row_in_the_download(shapes, flat):
    (flat / "test" / "im2.png").write_text("broken")
    run = lab.train(source=shapes["source"], target=flat / "test", progress=False, **BRIEF)
    table = pd.read_csv(write_target_predictions(run))
    assert table["input"].tolist() == FILES and np.flatnonzero(table["prediction"].isna()).tolist() == [2]
    assert rows_as_written(run.config, run.problem, [2])["file"].tolist() == ["im3.png"]
    shutil.rmtree(flat / "test")
    with pytest.raises(DataError, match="test does not exist"):
        lab.load_run(run.path).ask(1)


def test_a_path_that_only_looks_like_a_home_folder_gets_a_message(image_run, tmp_path):
    for work in (
        lambda: lab.train(source="~nobody-here/a", target="~nobody-here/b"),
        lambda: image_run.predict("~nobody-here/a"),
        lambda: lab.load_run("~nobody-here/a"),
    ):
        with pytest.raises(LabError, match="nobody-here"):
            work()
    with pytest.raises(DataError, match="is a folder"):
        lab.train(
            source=image_run.config.source[0], target=image_run.config.target, backbone="test_resnet", weights=tmp_path
        )
