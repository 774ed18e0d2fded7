"""Generated data, and ways to run and compare things."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import lab

ROOT = Path(__file__).parents[1]
BRIEF = {"pretrain_steps": 6, "adapt_steps": 6, "batch_size": 16, "evaluations": 2, "precision": "float32"}
SHAPES = ("bar", "box", "cross", "ring")


def shape_image(name, random, shifted=False, side=24):
    image = Image.new("RGB", (24, 24))
    draw, (x, y) = ImageDraw.Draw(image), random.integers(9, 15, 2).tolist()
    if name in ("bar", "cross"):
        draw.line((x - 7, y, x + 7, y), "white", 3)
    if name == "cross":
        draw.line((x, y - 7, x, y + 7), "white", 3)
    if name == "box":
        draw.rectangle((x - 5, y - 5, x + 5, y + 5), "white")
    if name == "ring":
        draw.ellipse((x - 7, y - 7, x + 7, y + 7), outline="white", width=2)
    pixels = np.asarray(image) * (np.array([0.3, 0.5, 0.6]) if shifted else 0.9) + 30 * shifted
    pixels = pixels + random.normal(8, 22 if shifted else 4, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((side, side))


def write_shapes(folder, shifted=False, count=16, side=24, classes=SHAPES, ending="png"):
    random = np.random.default_rng(int(shifted))
    for name, shape in zip(classes, SHAPES, strict=False):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            shape_image(shape, random, shifted, side).save(folder / name / f"{number:03}.{ending}")
    return folder


def shape_arrays(shifted=False, count=48, side=24):
    random, labels = np.random.default_rng(int(shifted)), np.arange(count) % len(SHAPES)
    return np.stack([shape_image(SHAPES[label], random, shifted, side) for label in labels]), labels


def sensor_table(shifted=False, rows=90):
    """A table with an id that gives the label away, numbers with gaps, and a category."""
    random, kinds = np.random.default_rng(int(shifted)), np.arange(rows) * 3 // rows
    table = pd.DataFrame(
        {
            "id": [f"{number:04}" for number in range(rows)],
            "width": (kinds * 2 + random.normal(3 + 0.5 * shifted, 0.4, rows)).round(2),
            "mass": (1500 + 400 * (kinds == 1) + random.normal(0, 60, rows)).round(1),
            "site": random.choice(["north", "Süd", "east"], rows),
            "label": np.array(["oak", "elm", "fir"])[kinds],
        }
    )
    table.loc[::11, "mass"] = np.nan
    return table


def same_weights(first, second, stage="after", but=()):
    from safetensors.numpy import load_file

    ours, theirs = load_file(first.weights(stage)), load_file(second.weights(stage))
    return ours.keys() == theirs.keys() and all(
        np.array_equal(ours[name], theirs[name]) for name in ours if not name.startswith(but)
    )


def curve(run):
    return [{key: value for key, value in row.items() if key != "seconds"} for row in run.rows()]


def flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def start_command(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "lab", *map(str, words)], cwd=ROOT, **options)


def wait_for(condition, seconds=90):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def launch_chromium(playwright):
    """Chromium from PATH or BROWSER_PATH, with its own background traffic off. None if there is none."""
    found = os.environ.get("BROWSER_PATH") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    return found and playwright.chromium.launch(executable_path=found, args=[f"--disable-{name}" for name in quiet])


def moons(**settings):
    return lab.train("moons", device="cpu", progress=False, **settings)
