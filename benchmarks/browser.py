"""Time the dashboard in a real Chromium: python benchmarks/browser.py [changes] [views] [start] [load]

The first two parts are the default, and take under two minutes together.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

import lab
from lab.dashboard.run_widgets import run_id
from lab.runs.run import Run

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import ROOT, free_port, launch_chromium, listening, wait_for

APP, CHART, WINDOW = ROOT / "app.py", ".js-plotly-plot .main-svg", {"width": 1440, "height": 900}
EMPTY_APP = "import plotly.graph_objects as go, streamlit as st\nst.plotly_chart(go.Figure(go.Scatter(y=[1, 3, 2])))"
# From the key's press to the first frame that the browser paints with new points, and with new scores.
STOPWATCH = """() => {
    const plots = () => [...document.querySelectorAll(".js-plotly-plot")], [old] = plots();
    const shows = part => plots().some(p => p != old && p.querySelector(part));
    const frame = () => new Promise(requestAnimationFrame);
    window.times = new Promise(done => addEventListener("keydown", async event => {
        const times = [];
        for (const part of [".point", ".textpoint"]) {
            do await frame(); while (!shows(part));
            times.push((performance.now() - event.timeStamp) / 1000);
        }
        done(times);
    }, {once: true, capture: true}));
}"""


@contextmanager
def server(script: Path) -> Iterator[str]:
    """A fresh server, and its address."""
    port = free_port()
    flags = [f"--server.port={port}", "--server.address=127.0.0.1", "--server.headless=true"]
    words = [sys.executable, "-m", "streamlit", "run", script, *flags, "--browser.gatherUsageStats=false"]
    process = psutil.Popen(words, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        for each in (*process.children(), process):
            each.kill()
        process.wait()


def timed(action: Callable[[], object], repeats: int = 1) -> float:
    """Median seconds."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def open_page(page: Page, address: str, selector: str = CHART) -> None:
    """Load a page until ``selector`` shows."""
    page.goto(address, wait_until="commit")
    page.wait_for_selector(selector, timeout=120_000)


def choose(page: Page, option: str, selector: str) -> None:
    """Pick a view or a map, and wait for ``selector``."""
    page.get_by_text(option, exact=True).first.click()
    page.wait_for_selector(selector, timeout=120_000)


def digits() -> Run:
    """A short run on images, made outside the dashboard, so that none of its analyses is ready."""
    return lab.train("printed-to-handwritten", pretrain_steps=20, adapt_steps=10, evaluations=1, progress=False)


def changes(browser: Browser) -> None:
    """Turn the playground's target one notch at a time."""
    with server(APP) as address:
        open_page(page := browser.new_page(viewport=WINDOW), address, ".textpoint")
        times = []
        for _ in range(7):
            page.wait_for_timeout(700)  # a look at the result
            page.evaluate(STOPWATCH)
            page.get_by_role("slider", name="Rotation").press("ArrowRight")
            times.append(page.evaluate("times"))
        page.close()
    for what, values in zip(("new points", "result"), zip(*times, strict=True), strict=True):
        print(
            f"A playground change, {what}: {statistics.median(values):.2f} s ({min(values):.2f} to {max(values):.2f})"
        )


def views(browser: Browser) -> None:
    """Open a run's analyses for the first time: at once on a new server, and after a look at the curves."""
    runs, points = [digits(), digits()], ".js-plotly-plot >> text=Before adaptation"
    with server(APP) as address:
        page = browser.new_page(viewport=WINDOW)
        cold = timed(partial(open_page, page, f"{address}/inspect?run={run_id(runs[0])}&view=Features", points))
        print(f"The first analysis, as the first page of a new server: {cold:.2f} s")
        open_page(page, f"{address}/inspect?run={run_id(runs[1])}")
        warm = timed(partial(choose, page, "Features", points))
        print(f"The first analysis, opened as soon as the curves show: {warm:.2f} s")
        waiting = timed(partial(choose, page, "UMAP", "text=This is PCA"))
        print(f"UMAP, until its progress shows above the PCA map: {waiting:.2f} s")
        done = partial(page.wait_for_selector, "text=This is PCA", state="detached", timeout=300_000)
        print(f"UMAP itself, compiling included: {timed(done):.1f} s more")
        seen = {"Disagreement": "supremum", "Errors": "true class", "Curves": "Loss"}
        times = {
            view: timed(partial(choose, page, view, f".js-plotly-plot >> text={text}")) for view, text in seen.items()
        }
        print("Further views:", ", ".join(f"{view} {seconds:.2f} s" for view, seconds in times.items()))
        page.close()


def start(browser: Browser) -> None:
    """From starting the server to the first picture, beside an empty app."""

    def cold_start(script: Path) -> float:
        page, began = browser.new_page(), time.perf_counter()
        with server(script) as address:
            open_page(page, address)
            seconds = time.perf_counter() - began
            page.close()
        return seconds

    (empty := Path(os.environ["UDA_LAB_HOME"]) / "empty.py").write_text(EMPTY_APP)
    theirs, ours = (min(cold_start(script) for _ in range(2)) for script in (empty, APP))
    print(f"First picture: {ours:.2f} s; an empty app {theirs:.2f} s; {ours / theirs:.2f}×")


def load(browser: Browser) -> None:
    """Five tabs while a run trains, 500 runs, and a very long curve."""
    run = digits()
    pages = {"Runs": ("/runs", "[data-testid=stDataFrame] canvas"), "Curves": (f"/inspect?run={run_id(run)}", CHART)}
    pages |= {"Playground": ("/", CHART), "Train": ("/train", "text=Queue"), "Tables": ("/tables", "text=Cited by")}
    tabs = {name: browser.new_page() for name in pages}
    with server(APP) as address:

        def load_all(*names: str) -> dict[str, float]:
            return {n: timed(partial(open_page, tabs[n], address + pages[n][0], pages[n][1]), 3) for n in names}

        def compare(what: str, *names: str) -> None:
            now = load_all(*names)
            print(f"{what}: {', '.join(f'{name} {s:.2f} s ({s / idle[name]:.1f}×)' for name, s in now.items())}")

        idle, words = load_all(*pages), ["train", "printed-to-handwritten", "--set", "adapt_steps=99999"]
        training = subprocess.Popen([sys.executable, "-m", "lab", *words])
        try:
            wait_for(lambda: any(each.status.state == "running" for each in lab.list_runs()))
            compare("Five tabs while a run trains", *pages)
        finally:
            training.kill()
        print(f"Errors in those tabs: {sum(tab.get_by_test_id('stException').count() for tab in tabs.values())}")
        for name in list(tabs)[2:]:
            tabs[name].close()

        light = shutil.ignore_patterns("cache", "*.safetensors")
        copies = [shutil.copytree(run.path, run.path.with_name(f"copy-{n}"), ignore=light) for n in range(500)]
        compare("500 runs", "Runs")
        for copy in copies:
            shutil.rmtree(copy)
        run.replace_rows([row | {"step": step / 800} for row in run.rows()[-1:] for step in range(100_000)])
        compare("A curve of 100,000 points", "Curves")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (changes, views, start, load)}
    with sync_playwright() as playwright:
        chromium = launch_chromium(playwright)
        for part in sys.argv[1:] or ("changes", "views"):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ |= {"UDA_LAB_HOME": scratch, "NUMBA_CACHE_DIR": scratch}  # as just after installing
                parts[part](chromium)
