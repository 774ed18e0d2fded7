"""Time the dashboard in a real Chromium: python benchmarks/browser.py"""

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

from playwright.sync_api import Browser, Page, sync_playwright

import lab
from lab.store.files import key_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import ROOT, free_port, launch_chromium, listening, wait_for

CHART = ".js-plotly-plot .main-svg"
EMPTY_APP = "import plotly.graph_objects as go, streamlit as st\nst.plotly_chart(go.Figure(go.Scatter(y=[1, 3, 2])))"


@contextmanager
def server(script: Path) -> Iterator[str]:
    """A fresh server, and its address."""
    port = free_port()
    flags = [
        f"--server.port={port}",
        "--server.address=127.0.0.1",
        "--server.headless=true",
        "--browser.gatherUsageStats=false",
    ]
    process = subprocess.Popen([sys.executable, "-m", "streamlit", "run", script, *flags], stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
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


def cold_start(browser: Browser, script: Path) -> float:
    """From starting the server, with no cached result, to the first picture."""
    shutil.rmtree(Path(os.environ["UDA_LAB_HOME"]) / "cache" / "playground", ignore_errors=True)
    page, began = browser.new_page(), time.perf_counter()
    with server(script) as address:
        open_page(page, address)
        seconds = time.perf_counter() - began
        page.close()
    return seconds


def change_playground(page: Page) -> None:
    """Turn the target by one notch, and wait for the new boundary."""
    shown = "document.querySelector('.js-plotly-plot .scatterlayer').innerHTML.length"
    before = page.evaluate(shown)
    page.get_by_role("slider", name="Rotation").press("ArrowLeft")
    page.wait_for_function(f"(() => {{ try {{ return {shown} != {before} }} catch {{ return false }} }})()")


def switch_view(page: Page, view: str, title: str) -> None:
    """Open a view, and wait for its first plot."""
    page.get_by_role("radio", name=view, exact=True).click()
    page.wait_for_selector(f".js-plotly-plot >> text={title}", timeout=120_000)


def main(folder: Path) -> None:
    """Print the timings."""
    (empty := folder / "empty.py").write_text(EMPTY_APP)
    run = lab.train("printed-to-handwritten", pretrain_steps=60, adapt_steps=60, progress=False)
    inspect = f"/inspect?run={key_of(run.path)[:10]}"
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        theirs, ours = (min(cold_start(browser, script) for _ in range(2)) for script in (empty, ROOT / "app.py"))
        print(f"First picture: {ours:.2f} s; an empty app {theirs:.2f} s; {ours / theirs:.2f}×")
        with server(ROOT / "app.py") as address:
            page = browser.new_page(viewport={"width": 1360, "height": 1000})
            open_page(page, address, ".updatemenu-button")
            print(f"A playground change: {timed(lambda: change_playground(page), 5):.2f} s")

            open_page(page, address + inspect)
            views = {
                "Features": "Before adaptation",
                "Disagreement": "supremum",
                "Errors": "true class",
                "Curves": "Loss",
            }
            for cached in (False, True):
                times = [
                    f"{view} {timed(partial(switch_view, page, view, seen)):.2f} s" for view, seen in views.items()
                ]
                print(f"Views, {'cached' if cached else 'first time'}: {', '.join(times)}")

            pages = {"Runs": ("/runs", "[data-testid=stDataFrame] canvas"), "Curves": (inspect, CHART)}
            pages |= {
                "Playground": ("/", CHART),
                "Train": ("/train", "text=Queue"),
                "Tables": ("/tables", "text=Cited by"),
            }

            def load_all(tabs: list[Page], names: list[str]) -> dict[str, float]:
                loads = zip(tabs, names, map(pages.get, names), strict=False)
                return {
                    name: timed(partial(open_page, tab, address + url, seen), 3) for tab, name, (url, seen) in loads
                }

            def compare(what: str, now: dict[str, float]) -> None:
                print(f"{what}: {', '.join(f'{name} {s:.2f} s ({s / idle[name]:.1f}×)' for name, s in now.items())}")

            tabs = [browser.new_page() for _ in pages]
            idle = load_all(tabs, list(pages))
            training = subprocess.Popen(
                [sys.executable, "-m", "lab", "train", "printed-to-handwritten", "--set", "adapt_steps=99999"]
            )
            try:
                wait_for(lambda: any(each.status.phase == "pretrain" for each in lab.list_runs()))
                compare("Five tabs while a run trains", load_all(tabs, list(pages)))
            finally:
                training.kill()
            print(f"Errors in those tabs: {sum(tab.locator('[data-testid=stException]').count() for tab in tabs)}")
            for tab in tabs[2:]:
                tab.close()

            for number in range(500):
                shutil.copytree(
                    run.path,
                    run.path.with_name(f"copy-{number}"),
                    ignore=shutil.ignore_patterns("cache", "*.safetensors"),
                )
            compare("500 runs", load_all(tabs, ["Runs"]))
            for copy in run.path.parent.glob("copy-*"):
                shutil.rmtree(copy)
            run.replace_rows([row | {"step": step / 800} for row in run.rows()[-1:] for step in range(100_000)])
            compare("A curve of 100,000 points", load_all(tabs, ["Curves"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["UDA_LAB_HOME"] = scratch
        main(Path(scratch))
