"""Retake the dashboard's pictures in assets/, with a real Chromium: python docs/pictures.py"""

import io
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import lab

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from browser import APP, ROOT, launch_chromium, open_page, server


def picture(page: Page) -> Image.Image:
    """The window, once the page has been drawn."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning", timeout=120_000)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def playground(page: Page, address: str) -> None:
    """The first screen, and an animation of a turn that is large enough to show well."""
    open_page(page, address, ".textpoint")
    picture(page).save(ROOT / "assets" / "playground.png", optimize=True)
    open_page(page, f"{address}/?rotation=45", ".textpoint")
    rail, frames = page.locator(".slider-rail-rect").bounding_box(), []
    count = page.evaluate("document.querySelector('.js-plotly-plot').layout.sliders[0].steps.length")
    for number in range(count):
        page.mouse.click(rail["x"] + 5 + (rail["width"] - 10) * number / (count - 1), rail["y"] + 2)
        steps = "document.querySelector('.js-plotly-plot').data.findLast(trace => trace.xaxis == 'x3').x.length"
        page.wait_for_function(f"{steps} == {number + 1}")
        frames.append(picture(page))
    palette = frames[0].quantize(
        255, Image.Quantize.MAXCOVERAGE, kmeans=3
    )  # one for all, so that only changes are stored
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    timing = {"duration": [1500, *[450] * (count - 2), 2500], "loop": 0}
    first.save(ROOT / "assets" / "playground.gif", save_all=True, append_images=rest, **timing)


def inspect(page: Page, address: str) -> None:
    """The features of a run on the digits that need no download, with some target images selected."""
    lab.figures.embedding(lab.train("printed-to-handwritten", progress=False))
    open_page(page, f"{address}/inspect?view=Features&map=tsne&colour=class")
    page.wait_for_function("document.querySelector('.js-plotly-plot')._ev?.listenerCount('plotly_selected')")
    picture(page)
    box = page.locator(".nsewdrag").first.bounding_box()
    for step, (x, y) in enumerate([(0.35, 0.35), (0.55, 0.3), (0.68, 0.5), (0.55, 0.68), (0.35, 0.62)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if not step:
            page.mouse.down()
    page.mouse.up()
    for domain in ("target", "source"):
        page.wait_for_selector(f".st-key-selected-before-{domain} image", timeout=120_000)
    picture(page).crop((0, 0, 1200, 760)).save(ROOT / "assets" / "inspect.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        os.environ["UDA_LAB_HOME"] = scratch
        with server(APP) as address:
            page = launch_chromium(playwright).new_page(viewport={"width": 1200, "height": 780})
            page.set_default_timeout(120_000)
            for take in (playground, inspect):
                if take.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                    take(page, address)
