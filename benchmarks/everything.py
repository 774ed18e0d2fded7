"""Time every feature through each of its interfaces: python benchmarks/everything.py [WORD ...]

Each is run small and ten times larger, on generated data, in a fresh process and with empty caches. So the seconds
include imports, and the peak memory is the sum over that process and its children. Words keep only the rows that
contain them all, such as "predict command".
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import flags, sensor_table, write_shapes

BRIEF = {"pretrain_steps": 30, "adapt_steps": 30, "evaluations": 1}
RANDOM_RESNET = {"backbone": "resnet18", "weights": "random", "image_size": 96}
NOTEBOOK = (
    "import sys, nbclient, nbformat.v4 as v4; "
    "nbclient.NotebookClient(v4.new_notebook(cells=[v4.new_code_cell(sys.argv[1])]), kernel_name='python3').execute()"
)


@dataclass(frozen=True)
class Feature:
    """One piece of work, as each interface that offers it would be asked. A notebook runs the Python."""

    name: str
    python: str
    command: str = ""
    dashboard: str = ""

    def calls(self) -> Iterator[tuple[str, list[str]]]:
        """Each interface, with the arguments of a Python process that uses it."""
        yield "Python", ["-c", f"import lab; {self.python}"]
        if self.command:
            yield "command", ["-m", "lab", *self.command.split()]
        if self.dashboard:
            yield "dashboard", ["-c", f"import pages; pages.{self.dashboard}"]
        yield "notebook", ["-c", NOTEBOOK, f"import lab; {self.python}"]


def adapting(name: str, data: str, **settings: Any) -> Feature:
    """From a user's files to predictions and a report."""
    request = {"source": data, "target": data, **BRIEF, **settings}
    python = f"run = lab.train(**{request}); run.predict({data!r}); lab.figures.report_page(run)"
    return Feature(
        name,
        python,
        f"train --source {data} --target {data} {' '.join(flags(BRIEF | settings))}",
        f"adapt(**{request})",
    )


def features(n: int) -> list[Feature]:
    """The work at the scale ``n``. The names give the size at a scale of 1."""
    images, table, steps = "lab.load_run('images')", "lab.load_run('table')", 200 * n

    def view(name: str, state: dict[str, str] | None = None, run: str = "images") -> str:
        return f"visit('inspect', {state}, {run!r}, view={name!r})"

    return [
        Feature(
            "Train on moons, 200 steps",
            f"lab.train('moons', adapt_steps={steps})",
            f"train moons --set adapt_steps={steps}",
            f"train(adapt_steps={steps})",
        ),
        adapting("Adapt 1,000 small images", "small"),
        adapting("Adapt 10,000 rows", "rows.csv"),
        adapting("Adapt 100 photographs, frozen", "photos", **RANDOM_RESNET),
        Feature(
            "Fine-tune on 100 photographs",
            f"lab.train(source='photos', target='photos', frozen=False, batch_size=4, **{BRIEF | RANDOM_RESNET})",
        ),
        Feature("Predict 1,000 small images", f"{images}.predict('small')", "predict images small --out out.csv"),
        Feature("Predict 10,000 rows", f"{table}.predict('rows.csv')", "predict table rows.csv --out out.csv"),
        Feature("Report on 1,000 images", f"lab.figures.report_page({images})", "report images", view("Report")),
        Feature("t-SNE of 1,000 images", f"lab.figures.embedding({images})", "", view("Features", {"map": "tsne"})),
        Feature(
            "UMAP of 1,000 images", f"lab.figures.embedding({images}, 'umap')", "", view("Features", {"map": "umap"})
        ),
        Feature("Grad-CAM, 1,000 images", f"lab.figures.gradcam({images}, [0, 1, 2, 3])", "", view("Grad-CAM")),
        Feature(
            "Unknowns among 1,000 images",
            "run = lab.load_run('universal'); lab.figures.sample_groups(run); lab.figures.rejected(run)",
            "",
            view("Unknowns", run="universal"),
        ),
        Feature("Export, 1,000 images", f"lab.export({images}, 'model.onnx')", "export images"),
        Feature(
            "Sweep of 2 runs",
            f"lab.sweep('moons', seeds=range({2 * n}))",
            f"sweep moons --seeds {','.join(map(str, range(2 * n)))}",
        ),
        Feature("List 50 runs", "[run.summary for run in lab.list_runs()]", "runs", "visit('runs')"),
        Feature("Table 1 from 50 runs", "lab.paper_table(1, lab.list_runs())", "table 1", "visit('tables')"),
        Feature(
            "Figure 3, 200 steps",
            f"lab.paper_figure(3, adapt_steps={steps}).figure.to_html()",
            f"figures 3 --no-images --set adapt_steps={steps}",
        ),
    ]


def prepare(n: int) -> None:
    """Write the data of the scale ``n`` into the working folder, and the finished runs that some features open."""
    write_shapes(Path("small"), count=250 * n)
    write_shapes(Path("photos"), count=25 * n, side=480, ending="jpg")
    sensor_table(rows=10_000 * n).to_csv("rows.csv", index=False)
    requests = {
        "images": {"source": "small", "target": "small"},
        "universal": {"source": "small", "target": "small", "labels": "2/1/1"},
        "table": {"source": "rows.csv", "target": "rows.csv"},
        "moons": {"task": "moons"},
    }
    measure("-c", f"import lab; [lab.train(**r, **{BRIEF}, out='runs/' + name) for name, r in {requests}.items()]")
    for number in range(50 * n - len(requests)):
        shutil.copytree("runs/moons", f"runs/moons-{number}")


def measure(*words: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a Python process, with a new home folder that holds the prepared runs."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, tempfile.TemporaryFile() as log:
        if Path("runs").exists():
            shutil.copytree("runs", Path(home, "runs"), copy_function=shutil.copyfile)
        search = os.pathsep.join([str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        environment = os.environ | {"UDA_LAB_HOME": home, "PYTHONPATH": search}
        began, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-P", *words], stdout=log, stderr=log, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05)
        seconds = time.perf_counter() - began
        log.seek(0)
        assert process.returncode == 0, (words, log.read().decode(errors="replace")[-2000:])
    return seconds, peak / 1e6


def main(folders: dict[int, Path]) -> None:
    """Print the times of the listing commands, and then the table."""
    torch_import = min(measure("-c", "import torch")[0] for _ in range(3))
    for word in ("--help", "tasks", "runs"):
        seconds = min(measure("-m", "lab", word)[0] for _ in range(3))
        print(f"uda-lab {word}: {seconds:.2f} s, {seconds / torch_import:.2f} of import torch ({torch_import:.2f} s)")
    for n, folder in folders.items():
        folder.mkdir()
        with chdir(folder):
            prepare(n)
    print(
        "| Feature | Interface | Seconds | Ten times larger | Peak MB | Ten times larger |", "|---" * 6 + "|", sep="\n"
    )
    for sizes in zip(*map(features, folders), strict=True):
        for calls in zip(*(feature.calls() for feature in sizes), strict=True):
            row = f"| {sizes[0].name} | {calls[0][0]} |"
            if all(word.lower() in row.lower() for word in sys.argv[1:]):
                results = []
                for folder, (_, words) in zip(folders.values(), calls, strict=True):
                    with chdir(folder):
                        results.append(measure(*words))
                (small, small_peak), (large, large_peak) = results
                print(f"{row} {small:.1f} | {large:.1f} | {small_peak:.0f} | {large_peak:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main({n: Path(scratch, str(n)) for n in (1, 10)})
