"""Every page, through Streamlit's AppTest."""

import shutil

import numpy as np
import pytest
from helpers import BRIEF, ROOT, wait_for
from streamlit import config
from streamlit.testing.v1 import AppTest

import lab
from lab.analysis.diagnostics import reported_changes
from lab.dashboard.run_widgets import form_state, run_id
from lab.dashboard.shell import PAGES
from lab.dashboard.terms import in_page_terms
from lab.dashboard.views import views_of
from lab.dashboard.widgets import literal
from lab.data.readers.files import keep
from lab.figures.pictures import gallery
from lab.jobs import analyses, queue
from lab.jobs.deliver import deliver, onnx_model
from lab.runs import index


@pytest.fixture(autouse=True, scope="module")
def local_server():
    config.set_option("server.address", "127.0.0.1")
    yield
    analyses.shut_down()


def visit(page, **query):
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
    app.switch_page(f"lab/dashboard/screens/{page}.py")
    app.query_params.update(query)
    return sound(app.run())


def sound(app):
    assert not app.exception, app.exception[0].stack_trace
    return app


def settled(app):
    wait_for(lambda: not sound(app.run()).get("progress"))
    assert not app.error and not [each for each in app.button if each.label == "Try again"]
    return app


def press(app, label):
    return sound(next(button for button in app.button if button.label == label).click().run())


@pytest.mark.parametrize("page", PAGES)
def test_each_page_opens_with_no_runs(page):
    app = visit(page)
    assert app.title[0].value == PAGES[page][0] and not app.error


def test_the_playground_passes_over_what_is_wrong_in_its_address():
    app = visit("playground", rotation="10", imbalance="15", noise="7", points="0.5_x", method="<b>", seed="1.5")
    assert [app.session_state[f"playground-{key}"] for key in ("rotation", "noise", "method")] == [10, 0.05, "muda"]
    assert len(app.get("plotly_chart")) == 1 and not app.error


def test_train_shows_the_command_and_a_double_click_starts_one_run(monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda: None)
    app = visit("train")
    sound(app.text_input(key="train-passes").set_value("4").run())
    assert [code.value.splitlines()[-1] for code in app.code] == [
        "uda-lab train moons --method muda --set passes=4",
        "run = lab.train('moons', method='muda', passes=4)",
    ]
    press(press(app, "Start"), "Start")
    (run,) = lab.list_runs()
    assert run.status.state == "queued" and run.config.options["passes"] == 4
    assert press(app, "Stop") and run.status.state == "stopped"
    assert press(app, "Resume") and run.status.state == "queued"


def test_train_shows_only_the_settings_that_apply():
    def fields(**query):
        app = visit("train", **query)
        assert not app.error
        return {field.label for field in (*app.text_input, *app.selectbox)}

    points, digits = fields(), fields(task="printed-to-handwritten", method="source-only")
    assert points - digits == {"Passes M", "Loss weight", "Class balance"}
    assert digits - points == {"Backbone", "Size before the crop", "Precision", "Colour", "Standardise each image"} | {
        "Augmentation"
    }
    assert "Threshold for unknown" in fields(universal="yes") - points


def test_runs_lists_and_filters(tmp_path):
    lab.train("moons", progress=False, **BRIEF)
    lab.train("moons", method="target-only", progress=False, out=tmp_path / "elsewhere", **BRIEF)
    app = visit("runs")
    assert app.dataframe[0].value["Method"].tolist() == ["target-only (oracle)", "muda"]
    assert len(sound(app.multiselect[1].set_value(["muda"]).run()).dataframe[0].value) == 1


@pytest.mark.parametrize("name", ["moons_run", "image_run", "universal_run"])
def test_every_view_of_a_run(name, request, tmp_path):
    run = lab.load_run(shutil.copytree(request.getfixturevalue(name).path, tmp_path / "run"))
    index.remember(run.path)
    for view in views_of(run):
        app = settled(visit("inspect", run=run_id(run), view=view))
        assert app.get("plotly_chart") or (view in ("Export", "Details", "Label") and app.caption), view


def test_a_view_whose_data_is_gone_says_so(shapes, tmp_path):
    source = shutil.copytree(shapes["source"], tmp_path / "a")
    run = lab.train(source=source, target=source, method="muda", progress=False, **BRIEF)
    shutil.rmtree(source)
    app = visit("inspect", run=run_id(run), view="Features")
    assert "does not exist" in wait_for(lambda: sound(app.run()).warning)[0].value


def test_files_that_are_added_later_are_passed_over_and_other_changes_are_named(shapes, tmp_path):
    target = shutil.copytree(shapes["target"], tmp_path / "target")
    run = lab.train(source=shapes["source"], target=target, method="muda", progress=False, **BRIEF)
    shutil.copy(target / "box" / "003.png", target / "bar" / "000 copy.png")
    assert lab.load_run(run.path).problem.target.manifest() == run.setup["data"]["target"]
    (target / "ring" / "001.png").unlink()
    shutil.copy(target / "box" / "003.png", target / "box" / "004.png")
    with pytest.raises(lab.LabError, match="ring.001.png is missing; box.004.png is altered; bar.000 copy.png is new"):
        _ = lab.load_run(run.path).problem


def test_the_example_of_images_is_previewed_before_it_trains(monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda: None)
    app = press(visit("own_data"), "Images of digits")
    assert any("600 small images" in text.value for text in app.markdown) and not lab.list_runs()
    press(app.toggle[0].set_value(True).run(), "Adapt and predict")
    assert lab.list_runs()[0].config.universal and "run" in app.query_params


@pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
def test_your_datas_own_state_is_never_taken_for_a_setting(monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda: None)
    app = press(visit("own_data"), "A table of sensors")
    assert not [each for each in app.caption if "of no use" in each.value]
    press(app.selectbox(key="own_data-method").set_value("safn").run(), "Adapt and predict")  # it has an option `step`
    assert (run := lab.list_runs()[0]).config.options["step"] == 1

    run = lab.train(source=run.config.source, target=run.config.target, method="adabn", progress=False, **BRIEF)
    monkeypatch.setattr("lab.dashboard.labelling.ready", lambda *arguments: False)
    monkeypatch.setattr("lab.dashboard.report_view.ready", lambda *arguments: False)
    app = press(visit("own_data", **form_state(run), run=run_id(run)), "5 · Label")
    press(app.get("button_group")[0].set_value("check").run(), "2 · Preview")
    assert not app.error and "Adapt and predict" in [button.label for button in app.button]


def test_the_model_file_is_offered_once_it_is_made(moons_run, tmp_path, monkeypatch):
    run = lab.load_run(shutil.copytree(moons_run.path, tmp_path / "run"))
    monkeypatch.setattr("lab.runs.export.export", lambda run, path: path.write_bytes(b"\0model"))
    deliver(run)
    assert onnx_model(run)["content"].tobytes() == b"\0model"
    assert "Model (ONNX)" in [each.label for each in visit("inspect", view="Export").get("download_button")]


def test_a_report_on_images_shows_those_whose_answer_changed(shapes):
    run = lab.train(**shapes, method="muda", progress=False, **BRIEF | {"pretrain_steps": 1, "adapt_steps": 20})
    changed, captions = reported_changes(run), lab.figures.changes(run).layout.annotations[1:]
    assert len(changed) > 3 and captions[0].text == "was {before}<br>now {after}".format(**changed.iloc[0])


def test_a_message_is_put_into_the_pages_terms():
    upload = keep(b"a", "my_lr.csv")
    message = f"{upload} has no id_column 'adapt_steps'. Give `label_column` or --universal, or lower lr."
    assert in_page_terms(message) == (
        "my_lr.csv has no “Id column” 'adapt_steps'. Give “Label column” or “The target may hold new classes”, "
        "or lower “Learning rate”."
    )


def test_long_class_names_stay_apart_in_a_gallery():
    names = [f"a very long name of a class, variant {letter}" for letter in "AB"]
    figure = gallery(np.zeros((2, 8, 8, 3), np.uint8), names)
    assert [note.text.replace("<br>", " ") for note in figure.layout.annotations[1:]] == names


def test_the_pages_refuse_to_serve_other_machines():
    config.set_option("server.address", None)
    try:
        app = visit("playground")
    finally:
        config.set_option("server.address", "127.0.0.1")
    assert "127.0.0.1 only" in app.error[0].value and not app.title


def test_both_copies_of_the_server_config_are_private_and_equal():
    import tomllib

    root, packaged = (
        (folder / ".streamlit" / "config.toml").read_text() for folder in (ROOT, ROOT / "lab" / "dashboard")
    )
    settings = tomllib.loads(root)
    assert (
        root == packaged
        and settings["server"]["address"] == "127.0.0.1"
        and not settings["browser"]["gatherUsageStats"]
    )


def test_a_users_text_is_not_markdown():
    assert literal("![a](b) *c* $d$ <e>") == r"\!\[a\]\(b\) \*c\* \$d\$ \<e\>"
    assert literal(":red[x] http://x a`:b") == "` :red[x] ` ` http://x ` `` a`:b ``"
