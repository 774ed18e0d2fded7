"""The dashboard in a real Chromium, against a real server. Each test is one walk, and makes each gesture once."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlparse

import numpy as np
import psutil
import pytest
from helpers import BRIEF, ROOT, free_port, launch_chromium, listening, sensor_table, wait_for
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import lab
from lab.analysis.asking import asked_samples
from lab.analysis.outputs import sample_table
from lab.dashboard.run_widgets import run_id
from lab.jobs.deliver import deliver
from lab.jobs.figures import write_figures
from lab.runs import index
from lab.runs.run import Run
from lab.training.resolve import resolve

PATIENCE = 90_000
expect.set_options(timeout=PATIENCE)
PLOT = ".js-plotly-plot"
# Frames can pass faster than a busy page answers the test, so the page itself notes them.
WATCH_SCORES = """() => {
    window.seen = new Set();
    const note = () => document.querySelectorAll(".textpoint text").forEach(text => seen.add(text.textContent));
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


class Server:
    """``streamlit run app.py`` from another folder, with none of the variables that the tests set for Streamlit."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.address = f"http://127.0.0.1:{self.port}"

    def start(self, *flags):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAMLIT_")}
        environment |= {"UDA_LAB_HOME": str(self.folder / "home"), "UDA_LAB_DATA": str(self.folder / "data")}
        words = ["streamlit", "run", ROOT / "app.py", f"--server.port={self.port}", "--server.headless=true", *flags]
        options = {"cwd": self.folder, "env": environment, "stdout": subprocess.DEVNULL}
        self.process = psutil.Popen([sys.executable, "-m", *words], **options)
        wait_for(lambda: listening(self.port))
        assert {c.laddr.ip for c in self.process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}

    def stop(self):
        for child in self.process.children():  # the helpers go with it, and the queue's supervisor stays
            with suppress(psutil.Error):
                if "loky" in " ".join(child.cmdline()):
                    child.kill()
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if not (found := launch_chromium(playwright)):
            assert not os.environ.get("CI"), "CI needs Chromium"
            pytest.skip("needs chromium on PATH")
        yield found


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    (server := Server(tmp_path_factory.mktemp("server"))).start()
    yield server
    server.stop()


@pytest.fixture
def page(browser, server, monkeypatch):
    """A small, dark window. The test shares the server's home folder, in which it finds no runs."""
    monkeypatch.setenv("UDA_LAB_HOME", str(server.folder / "home"))
    shutil.rmtree(server.folder / "home" / "runs", ignore_errors=True)
    options = {"viewport": {"width": 1024, "height": 768}, "color_scheme": "dark", "base_url": server.address}
    page, hosts = browser.new_page(**options), set()
    page.set_default_timeout(PATIENCE)
    page.on("request", lambda request: hosts.add(urlparse(request.url).hostname))
    yield page
    assert hosts <= {"127.0.0.1", None} and not page.get_by_test_id("stException").count()
    page.close()


def idle(page):
    expect(page.get_by_test_id("stProgress")).to_have_count(0)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def button(page, name):
    """The button whose label ends in ``name``. An icon's name may come before it."""
    return page.get_by_role("button", name=re.compile(rf"(^| ){re.escape(name)}$"))


def go(page, title):
    page.locator(".st-key-pages").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()


def field(page, label):
    return page.get_by_role("textbox", name=label)


def enter(page, label, text):
    field(page, label).fill(text)
    page.keyboard.press("Enter")


def pick(page, label, option):
    page.get_by_role("combobox", name=label).fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def address(page):
    return dict(parse_qsl(urlparse(page.evaluate("location.href")).query))


def selectable(page):
    """The first panel's box, once its plot has been drawn and passes selections on."""
    ready = f"document.querySelector('{PLOT}')?._ev?.listenerCount('plotly_selected') > 0"
    idle(page)
    page.wait_for_function(ready)
    return page.locator(".nsewdrag").first.bounding_box()


def cells(table):
    return table.get_by_role("gridcell", include_hidden=True)


def click_in(table, x, y):
    """A table is a canvas, which listens once it has drawn its cells."""
    expect(cells(table).first).to_be_attached()
    table.locator(".dvn-scroller").click(position={"x": x, "y": y}, delay=50)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path()


def test_the_playground_keeps_the_users_work_and_plays_without_the_server(page):
    page.goto("/")
    scores, rotation = page.locator(".textpoint text"), page.get_by_role("slider", name="Rotation")
    expect(scores).to_have_count(2)
    expect(page.locator(".st-key-race")).to_be_in_viewport(ratio=1)
    assert len({text.split()[1] for text in scores.all_text_contents()}) == 1  # both begin from Figure 3's "before"
    for _ in range(3):
        rotation.press("ArrowRight")
    wait_for(lambda: address(page) == {"rotation": "45"})
    expect(page.get_by_text("points ahead")).to_be_visible()
    expect(rotation).to_have_value("45")

    button(page, "Turned blobs").click()
    page.get_by_role("radio", name="+ class 2").click()
    page.wait_for_function(f"document.querySelector('{PLOT}')?.data?.at(-1).hovertemplate?.includes('add a point')")
    box = selectable(page)
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.2 * box["height"])
    expect(page.get_by_text("click to add a point")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(button(page, "Remove my points (1)")).to_be_visible()
    assert re.fullmatch(r"-0\.\d+_[01]\.\d+_2", point := address(page)["points"])

    button(page, "Yours").click()
    expect(page.get_by_text("Set aside until a shape has their class: 1")).to_be_visible()
    expect(button(page, "Remove my points (1)")).to_have_count(0)
    go(page, "Tables")
    go(page, "Playground")
    expect(rotation).to_have_value("45")
    assert address(page) == {"rotation": "45", "points": point}
    for _ in range(3):  # to Tables, to the playground as it was left, and to the blobs
        page.go_back()
    expect(page.get_by_role("combobox", name="Shape")).to_have_value("blobs")
    expect(button(page, "Remove my points (1)")).to_be_visible()

    page.goto("/?dropout_c=0&dropout_f=0&shade=uncertainty&new_clusters=1&rival=muda&weight=0&method=source-only")
    expect(page.get_by_text(re.compile("so its H-score is low.*no uncertainty"))).to_be_visible()
    expect(page.locator(".hm image")).to_have_count(2)
    assert page.evaluate(
        f"document.querySelector('{PLOT}')._fullData[0].z.flatMap(row => [...row]).every(z => z < 1e-5)"
    )
    page.goto("/")
    expect(scores.last).to_contain_text("→")
    crosses = page.locator(".subplot.x2y2 .trace").last.locator(".point")
    at_the_end = crosses.count()
    page.context.set_offline(True)
    page.evaluate(WATCH_SCORES)
    page.locator(".updatemenu-button").click()
    page.wait_for_function("[...seen].some(text => text.includes('before adapting'))")
    page.wait_for_function(f"document.querySelector('{PLOT}').data.findLast(t => t.xaxis == 'x3').x.length == 11")
    expect(crosses).to_have_count(at_the_end)


def test_train_keeps_its_settings_and_its_runs(page, server):
    page.goto("/train?task=visda17")
    notice = page.locator(".st-key-missing-visda17-train")
    link = "https://github.com/VisionLearningGroup/taskcv-2017-public"
    expect(page.get_by_role("link", name=link, exact=True)).to_have_attribute("href", link)
    expect(notice).to_contain_text("visda17/validation/<class>/")
    expect(button(page, "Start")).to_be_disabled()

    pick(page, "Task", "moons")
    expect(notice).to_have_count(0)
    enter(page, "Adapting steps", "30")
    enter(page, "Learning rate", "-1")
    expect(page.locator(".st-key-field-lr")).to_contain_text("It should be greater than 0.")
    enter(page, "Learning rate", "1e30")
    pick(page, "Method", "mcc")
    page.get_by_role("tab", name="Network").click()
    pick(page, "Network", "dense")
    command = "uda-lab train moons --method mcc --set adapt_steps=30 --set lr=1e+30 --set network=dense"
    expect(page.get_by_text("You have set")).to_contain_text("Network dense")
    page.reload()
    expect(field(page, "Adapting steps")).to_have_value("30")
    assert set(page.locator("code").first.text_content().split()) == set(command.split())

    button(page, "Start").dblclick()
    expect(page.get_by_test_id("stMain").get_by_text("adapt_steps=30 · lr=1e+30").first).to_be_visible()
    server.stop()
    server.start()
    page.goto("/train")
    expect(page.get_by_text("became NaN or infinite")).to_be_visible()
    assert len(lab.list_runs()) == 1 and not button(page, "Resume").count()
    button(page, "Change settings").click()
    expect(field(page, "Learning rate")).to_have_value("1e+30")


def test_inspect_shows_a_fair_sample_with_its_stages_answers_and_goes_back(page, shapes):
    run = lab.train(**shapes, method="muda", progress=False, **BRIEF | {"pretrain_steps": 1, "adapt_steps": 20})
    lab.figures.embedding(run, "pca")
    table = sample_table(run)
    assert (table["prediction_before"] != table["prediction_after"]).mean() > 0.1
    page.goto("/inspect?colour=class")
    page.get_by_role("radio", name="Features").click()
    expect(page.get_by_text("Draw around points")).to_be_visible()
    expect(page.get_by_text("Before adaptation")).to_be_visible()
    box = selectable(page)
    for step, (x, y) in enumerate([(0.02, 0.02), (0.99, 0.01), (0.99, 0.99), (0.01, 0.99), (0.01, 0.03)]):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
        step or page.mouse.down()
    page.mouse.up()
    expect(page.get_by_text("64 selected from the target; a random 24")).to_contain_text("before adaptation")
    gallery = page.locator(".st-key-selected-before-target")
    expect(gallery.locator("image").first).to_be_in_viewport()
    shown = table.loc[np.random.default_rng(0).permutation(64)[:24]]
    captions = [text.replace(" ", "") for text in gallery.locator(".annotation-text").all_text_contents()[-24:]]
    assert captions == [f"{row.prediction_before}true:{row.label}" for row in shown.itertuples()]
    assert shown["label"].nunique() == 4

    page.get_by_role("radio", name="Errors").click()
    confusion = page.locator(".st-key-confusion")
    expect(confusion.locator(".textpoint").first).to_be_visible()
    confusion.hover()
    picture = np.asarray(Image.open(downloaded(page, confusion.locator("[data-title*=Download]"))).convert("RGBA"))
    titles = picture[:60]  # light letters on an opaque, dark ground
    assert picture[..., 3].min() == 255 and titles[..., :3].min() < 60 and titles[..., :3].max() > 150
    page.go_back()
    expect(page.get_by_role("heading", name="Features")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="Learning curves")).to_be_visible()


def test_runs_are_told_apart_and_deleted_all_or_none_and_tables_sort_by_number(page):
    runs = [Run.create(resolve("moons", lr=rate)) for rate in (0.1, 0.2, 0.3)]
    page.goto("/inspect")
    page.get_by_role("combobox", name="Run").click()
    expect(page.get_by_role("option")).to_have_text([re.compile(f"lr=0.{digit}") for digit in "321"])
    page.keyboard.press("Escape")

    go(page, "Runs")
    dialog, table = page.get_by_role("dialog"), page.get_by_test_id("stDataFrame").first
    click_in(table, 16, 18)
    expect(page.get_by_role("heading", name="Comparison")).to_be_visible()
    button(page, "Delete").click()
    expect(dialog.get_by_role("listitem")).to_have_text([re.compile(f"lr=0.{digit}") for digit in "321"])
    with runs[0].locked():  # the last in the list
        button(dialog, "Delete 3 runs").click()
        expect(dialog).to_contain_text("Nothing was deleted")
    assert len(lab.list_runs()) == 3

    page.reload()
    click_in(table, 16, 52)
    button(page, "Rename").click()
    dialog.get_by_role("textbox").fill("*mine*")
    runs[2].delete()
    button(dialog, "Save").click()
    expect(dialog).to_contain_text("has been deleted")
    assert not runs[2].path.exists()
    (runs[1].path / "run.json").write_text("{")
    page.reload()
    button(page, "Delete these").click()
    button(dialog, "Delete 1 run").click()
    expect(page.get_by_text("Damaged")).to_have_count(0)
    assert index.run_paths() == [runs[0].path]

    page.goto("/tables?table=2")
    cited = page.get_by_test_id("stDataFrame").nth(1)
    cited.scroll_into_view_if_needed()
    expect(cited.get_by_role("columnheader", include_hidden=True).nth(3)).to_have_text("W→D")
    column = cited.locator("[data-testid^=glide-cell-3-]")
    before = column.all_text_contents()
    click_in(cited, cited.bounding_box()["width"] * 3.6 / 8, 18)
    wait_for(lambda: column.all_text_contents() != before)
    numbers = [float(text.split()[0]) for text in column.all_text_contents() if text[:1].isdigit()]
    assert numbers == sorted(numbers) and numbers[0] < 100 == numbers[-1]


def test_your_data_leads_from_an_example_to_predictions(page, tmp_path):
    page.goto("/own_data")
    (upload := tmp_path / "first.csv").write_text("a,b\n1,2\n3,4\n")
    page.locator(".st-key-field-source input[type=file]").set_input_files(upload)
    expect(field(page, "Source")).to_have_value("first.csv (uploaded)")
    sensor_table().drop(columns="label").to_csv(typed := tmp_path / "typed.csv", index=False)
    enter(page, "Source", str(typed))
    enter(page, "Target", str(tmp_path / "absent.csv"))
    expect(page.locator(".st-key-field-target")).to_contain_text("does not exist")
    go(page, "Tables")
    go(page, "Your data")
    expect(field(page, "Source")).to_have_value(str(typed))
    field(page, "Target").fill(str(typed))
    button(page, "Preview the data").click()
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("Name it with “Label column”")

    button(page, "1 · Data").click()
    button(page, "A table of sensors").click()
    expect(button(page, "Adapt and predict")).to_be_in_viewport()
    page.goto(f"/own_data?{urlencode(address(page) | BRIEF)}")
    roles = page.get_by_test_id("stDataFrame").first
    expect(cells(roles).nth(4)).to_have_text("temperature")
    idle(page)
    click_in(roles, 16, 88)
    expect(cells(roles).nth(4)).to_have_attribute("aria-selected", "true")
    page.keyboard.press("ArrowRight")
    expect(cells(roles).nth(5)).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Enter")
    page.get_by_role("option", name="ignored").click()
    expect(button(page, "Reset roles")).to_be_visible()
    button(page, "Adapt and predict").click()
    expect(page.get_by_text("Did it help?")).to_be_visible()
    (run,) = lab.list_runs()
    assert {column.name for column in run.preprocessing.columns} == {"vibration", "current", "sound", "speed"}

    page.get_by_role("button", name="· Export").click()
    lines = downloaded(page, button(page, "Predictions (CSV)").last).read_text().splitlines()
    assert len(lines) == 601 and lines[1].startswith("N000,")
    page.goto("/own_data")
    button(page, "Open").click()
    wait_for(lambda: address(page).get("run") == run_id(run))


def test_a_figure_is_made_and_saved_and_the_commands_figures_appear(page, tmp_path):
    write_figures(tmp_path, [1], images=False, tell=lambda text: None, seeds=[7], progress=False, workers=1, **BRIEF)
    page.goto("/gallery")
    expect(page.get_by_role("combobox", name="Version")).to_have_value(re.compile("Yours.*seed 7"))
    page.get_by_text("Two moons", exact=False).first.click()
    page.get_by_role("spinbutton", name="Seed").fill("5")
    button(page, "Make it").click()
    expect(page.get_by_test_id("stProgress")).to_contain_text("Figure 3")
    expect(page.get_by_role("combobox", name="Version")).to_have_value(re.compile("Yours.*seed 5"))
    (run,) = (run for run in lab.list_runs() if run.config.seed == 5)
    title = f"(a) Before: {run.summary['target_accuracy_before']:.1%}"
    expect(page.locator(PLOT).get_by_text(title)).to_be_visible()
    assert title in downloaded(page, button(page, "SVG")).read_text("utf-8")
    assert downloaded(page, button(page, "Numbers (CSV)")).read_text("utf-8").count("\n") > 2


@pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
def test_labels_are_given_by_key_and_an_older_tab_undoes_none(page, browser):
    source = sensor_table().assign(width=lambda rows: rows["width"] / 1e5)
    run = lab.train(
        source=source, target=sensor_table(True).assign(width=4.56e-5, site="west"), progress=False, **BRIEF
    )
    deliver(run)
    asked = asked_samples(run, 20)["keys"]

    def press(tab, key, then):
        tab.keyboard.press(key)
        expect(tab.get_by_text(then)).to_be_visible()
        expect(tab.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")

    page.goto("/inspect?view=Label&use=check")
    (older := browser.new_page()).goto(page.url)
    for tab in (page, older):
        expect(tab.get_by_role("button", name="Next")).to_be_visible()
    for cell in ("4.56e-05", "west"):
        expect(page.get_by_role("gridcell", name=cell, include_hidden=True)).to_have_count(1)
    for number, key in enumerate("123", start=1):
        press(page, key, f"Sample {number + 1} of 36. {number} labelled")
    press(older, "3", "Sample 4 of 36. 3 labelled")
    older.close()
    press(page, "ArrowLeft", "Sample 3 of 36")
    press(page, "Backspace", "2 labelled")
    assert run.spot_labels == {0: "oak", 1: "fir"}

    page.get_by_text("Teach the model").click()
    expect(button(page, "Train with 0 labels")).to_be_disabled()
    press(page, "1", "Sample 2 of 20")
    button(page, "Train with 1 label").click()
    taught = wait_for(lambda: [found for found in lab.list_runs() if found.config.taught and found.summary])[0]
    assert taught.config.taught == {asked[0]: "elm"} and taught.spot_labels == run.spot_labels
