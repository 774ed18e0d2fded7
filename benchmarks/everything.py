"""Time each feature through each of its interfaces, small and ten times larger: python benchmarks/everything.py [WORD]

Each measurement is a fresh process on generated data, so its seconds include imports, and its peak memory covers it
and its children. WORD keeps only the rows that contain it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import ROOT, sensor_table, shape_arrays, write_shapes

STEPS = {"pretrain_steps": 30, "adapt_steps": 30, "evaluations": 1}
SET = " ".join(f"--set {key}={value}" for key, value in STEPS.items())
NOTEBOOK = (
    "import nbformat.v4 as v4, nbclient, sys; "
    "nbclient.NotebookClient(v4.new_notebook(cells=[v4.new_code_cell(sys.argv[1])]), kernel_name='python3').execute()"
)
PAGE = """
import sys, time, lab
from streamlit import config
from streamlit.testing.v1 import AppTest
from lab.store.files import key_of
config.set_option("server.address", "127.0.0.1")
app = AppTest.from_file({app!r}, default_timeout=600).switch_page("lab/dashboard/screens/" + sys.argv[1] + ".py")
app.query_params.update(run=key_of(lab.load_run(sys.argv[2]).path)[:10], view=sys.argv[3])
while app.run().get("progress"):
    time.sleep(0.1)
assert not app.exception
""".format(app=str(ROOT / "app.py"))


def measure(*words: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a Python process."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    assert process.returncode == 0, words
    return time.perf_counter() - began, peak / 1e6


def make_data(n: int) -> None:
    """Files for the scale ``n``: 1,000·n images, and 10,000·n rows."""
    write_shapes(Path(f"images{n}"), count=250 * n)
    sensor_table(rows=10_000 * n).to_csv(f"table{n}.csv", index=False)
    np.savez(f"arrays{n}.npz", **dict(zip(("x_train", "y_train"), shape_arrays(count=1000 * n), strict=True)))


def rows(n: int) -> Iterator[tuple[str, str, list[str]]]:
    """A feature, an interface, and Python's arguments. Later rows use the runs that the first two make."""

    def command(line: str) -> list[str]:
        return ["-m", "lab", *line.split()]

    def python(code: str) -> list[str]:
        return ["-c", f"import lab; {code}"]

    train = f"lab.train(source='images{n}', target='images{n}', **{STEPS})"
    yield (
        "train, report and predict: images",
        "command",
        command(f"train --source images{n} --target images{n} {SET} --out run{n}"),
    )
    yield (
        "train, report and predict: table",
        "command",
        command(f"train --source table{n}.csv --target table{n}.csv {SET} --out tab{n}"),
    )
    yield "train: images", "Python", python(train)
    yield "train: images", "notebook", ["-c", NOTEBOOK, f"import lab; {train}"]
    yield (
        "train: streamed to a backbone",
        "Python",
        python(train[:-1] + ", backbone='test_resnet', weights='random', image_size=72, frozen=False, batch_size=8)"),
    )
    yield "predict: images", "command", command(f"predict run{n} images{n} --out out.csv")
    yield "predict: arrays", "Python", python(f"lab.load_run('run{n}').predict('arrays{n}.npz')")
    yield "predict: table", "command", command(f"predict tab{n} table{n}.csv --out out.csv")
    yield "Grad-CAM", "dashboard", ["-c", PAGE, "inspect", f"run{n}", "Grad-CAM"]
    yield "report", "dashboard", ["-c", PAGE, "inspect", f"run{n}", "Report"]
    yield "report", "command", command(f"report run{n}")
    yield "t-SNE", "Python", python(f"lab.figures.embedding(lab.load_run('run{n}'))")
    yield "export", "command", command(f"export run{n}")
    yield (
        "sweep of 2 or 20 runs",
        "command",
        command(f"sweep moons --seeds {','.join(map(str, range(2 * n)))} --out sweep{n}"),
    )
    yield "runs", "command", command("runs")
    yield "runs", "dashboard", ["-c", PAGE, "runs", f"run{n}", ""]
    yield "table", "command", command("table 2")
    yield "figure 3", "command", command(f"figures 3 --no-images --set adapt_steps={200 * n}")


def main() -> None:
    """Print a table."""
    torch_import = min(measure("-c", "import torch")[0] for _ in range(2))
    for word in ("--help", "tasks", "runs"):
        seconds = min(measure("-m", "lab", word)[0] for _ in range(3))
        print(f"uda-lab {word}: {seconds:.2f} s, {seconds / torch_import:.2f} of import torch ({torch_import:.2f} s)")
    print("| Feature | Interface | Seconds | Ten times larger | Peak MB | Ten times larger |")
    for n in (1, 10):
        make_data(n)
    for place, ((feature, interface, small), (_, _, large)) in enumerate(zip(rows(1), rows(10), strict=True)):
        if place < 2 or all(word in f"{feature} {interface}" for word in sys.argv[1:]):
            (seconds, peak), (more_seconds, more_peak) = measure(*small), measure(*large)
            print(
                f"| {feature} | {interface} | {seconds:.1f} | {more_seconds:.1f} | {peak:.0f} | {more_peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["UDA_LAB_HOME"] = scratch
        os.chdir(scratch)
        main()
        os.chdir(ROOT)
