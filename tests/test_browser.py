"""The dashboard in a real Chromium, against a real server."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlparse

import psutil
import pytest
from helpers import BRIEF, ROOT, free_port, launch_chromium, listening, sensor_table, wait_for
from playwright.sync_api import LocatorAssertions, expect, sync_playwright

import lab
from lab.jobs.deliver import deliver

expect.set_options(timeout=60_000)
CHART = ".js-plotly-plot .main-svg"
# Frames can pass faster than a busy page answers the test, so the page itself notes them.
WATCH_SLIDER = """() => {
    window.seen = new Set();
    const note = () => seen.add(document.querySelector(".slider-group > .slider-label")?.textContent);
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


@contextmanager
def server(port, folder):
    """``streamlit run app.py`` from another folder, with none of the variables that the tests set for Streamlit."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAMLIT_")}
    words = ["streamlit", "run", ROOT / "app.py", f"--server.port={port}", "--server.headless=true"]
    process = psutil.Popen([sys.executable, "-m", *words], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    try:
        wait_for(lambda: listening(port))
        assert {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        yield f"http://127.0.0.1:{port}"
    finally:
        for child in process.children():  # the helpers go with it, and the queue's supervisor stays
            with suppress(psutil.Error):
                if "loky" in " ".join(child.cmdline()):
                    child.kill()
        process.kill()
        process.wait()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        if not (browser := launch_chromium(playwright)):
            assert not os.environ.get("CI"), "CI needs Chromium"
            pytest.skip("needs chromium on PATH")
        page, hosts = browser.new_page(viewport={"width": 1360, "height": 1100}), set()
        page.set_default_timeout(60_000)
        page.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
        yield page
        assert hosts <= {"127.0.0.1", None}


def idle(page):
    expect(page.locator("[data-testid=stProgress]")).to_have_count(0)
    expect(page.locator("[data-testid=stApp]")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.locator("[data-testid=stException]")).to_have_count(0)


def until_shown(effect, gesture, shown=LocatorAssertions.to_be_visible):
    """A chart or a table is drawn a moment before it listens to the mouse, so a gesture may need repeating."""
    for _ in range(3):
        gesture()
        with suppress(AssertionError):
            return shown(expect(effect), timeout=15_000)
    return shown(expect(effect))


def click_in_plot(page):
    panel = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.click(panel["x"] + 0.3 * panel["width"], panel["y"] + 0.2 * panel["height"], delay=80)


def lasso(page):
    box = page.locator(".nsewdrag").first.bounding_box()
    for step, (x, y) in enumerate([(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        step or page.mouse.down()
    page.mouse.up()


def test_the_playground_plays_in_the_browser_and_takes_clicks(page, tmp_path):
    with server(free_port(), tmp_path) as address:
        page.goto(address)
        page.get_by_role("radio", name="target", exact=True).click()
        expect(page.locator(".annotation-text").nth(1)).to_contain_text("target accuracy")
        wait_for(lambda: page.locator(".scatterlayer .point").count() > 4000)
        idle(page)
        until_shown(page.get_by_role("button", name="Remove my points (1)"), lambda: click_in_plot(page))
        expect(page).to_have_url(re.compile(r"points=-0\.\d+_[01]\.\d+_-1"))
        idle(page)
        page.context.set_offline(True)  # playing needs no server
        page.evaluate(WATCH_SLIDER)
        page.locator(".updatemenu-button").click()
        page.wait_for_function("['adapting step 2', 'adapting step 8'].every(label => seen.has(label))")


def test_a_run_survives_a_refresh_and_a_restart_and_each_view_opens(page, tmp_path):
    port = free_port()
    with server(port, tmp_path) as address:
        page.goto(f"{address}/train")
        page.get_by_role("combobox", name="Task").fill("printed")
        page.get_by_role("option", name="printed-to-handwritten").click()
        expect(page.locator("code").first).to_contain_text("printed-to-handwritten")
        page.get_by_text("Settings", exact=True).click()
        for name, value in (("pretrain_steps", "60"), ("adapt_steps", "90")):
            idle(page)
            page.get_by_role("spinbutton", name=name).fill(value)
            page.keyboard.press("Enter")
            expect(page.locator("code").first).to_contain_text(f"{name}={value}")
        page.get_by_role("button", name="Start").dblclick()
        expect(page.get_by_test_id("stMain").get_by_role("button", name="Stop")).to_be_visible()
        page.reload()
        expect(page.get_by_text("printed-to-handwritten muda")).to_be_visible()
    with server(port, tmp_path) as address:
        page.goto(f"{address}/train")
        expect(page.get_by_text("finished", exact=True)).to_be_visible()
        (run,) = lab.list_runs()
        assert run.summary["steps"] == 150

        page.locator("[data-testid=stPageLink-NavLink]").click()
        views = {"Features": "Features", "Grad-CAM": "What adaptation broke", "Disagreement": "Supremum against"}
        views |= {"Errors": "Most uncertain samples", "Report": "Predicted classes", "Curves": "Learning curves"}
        for view, heading in views.items():
            page.get_by_role("radio", name=view, exact=True).click()
            expect(page.get_by_role("heading", name=heading)).to_be_visible()
            expect(page.locator(CHART).first).to_be_visible()
            idle(page)
            if view == "Features":
                expect(page.locator(".scatterlayer .point").first).to_be_visible()
                idle(page)
                until_shown(page.locator(".js-plotly-plot image").first, lambda: lasso(page))
        with page.expect_download() as download:
            page.get_by_role("button", name="Numbers").click()
        assert download.value.path().read_text().startswith("step,phase")

        page.goto(f"{address}/runs")
        for button, confirm in (("Rename", "Save"), ("Delete", "Delete 1 run")):
            expect(page.get_by_role("button", name=button)).to_be_visible()
            idle(page)
            if button == "Rename":
                tick = partial(page.get_by_test_id("stDataFrame").first.click, position={"x": 16, "y": 52}, delay=80)
                until_shown(page.get_by_role("heading", name="Comparison"), tick)
            page.get_by_role("button", name=button).click()
            if button == "Rename":
                page.get_by_role("dialog").get_by_role("textbox").fill("*mine*")
            assert run.path.exists()
            page.get_by_role("dialog").get_by_role("button", name=confirm).click()
            expect(page.get_by_role("dialog")).to_have_count(0)
            assert [each.name for each in lab.list_runs()] == (["*mine*"] if button == "Rename" else [])


@pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
def test_rows_are_labelled_in_the_spot_checks_table(page, tmp_path):
    run = lab.train(source=sensor_table(), target=sensor_table(True), progress=False, **BRIEF)
    deliver(run)
    with server(free_port(), tmp_path) as address:
        page.goto(f"{address}/inspect?view=Report")
        table = page.get_by_test_id("stForm").get_by_test_id("stDataFrame")
        expect(table).to_be_visible()
        idle(page)
        selected = table.get_by_role("gridcell", selected=True, include_hidden=True)
        click = partial(table.click, position={"x": 160, "y": 88}, delay=80)
        until_shown(selected, click, partial(LocatorAssertions.to_have_count, count=1))
        page.keyboard.press("Enter")
        page.get_by_role("option", name="fir").click()
        expect(table.get_by_role("gridcell", name="fir", include_hidden=True)).to_have_count(1)
        page.wait_for_timeout(1500)  # the table passes an edit on to its form after a pause
        page.get_by_role("button", name="Save my labels").click()
        expect(page.get_by_text("On your 1 label").first).to_be_visible()
    assert run.spot_labels == {1: "fir"} and "On your 1 label" in (run.path / "report.html").read_text("utf-8")
