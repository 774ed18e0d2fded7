"""Every page, through Streamlit's AppTest."""

import shutil

import pytest
from helpers import BRIEF, ROOT, wait_for
from streamlit import config
from streamlit.testing.v1 import AppTest

import lab
from lab.dashboard.run_widgets import run_id
from lab.dashboard.shell import PAGES
from lab.dashboard.views import views_of
from lab.dashboard.widgets import literal
from lab.jobs import analyses, queue
from lab.runs import index


@pytest.fixture(autouse=True, scope="module")
def local_server():
    config.set_option("server.address", "127.0.0.1")
    yield
    analyses.shut_down()


def visit(page, **query):
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
    if page != "playground":
        app.run().switch_page(f"lab/dashboard/screens/{page}.py")
    app.query_params.clear()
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


def test_the_playground_draws_first_and_keeps_its_settings_in_the_url():
    app = visit("playground", shape="blobs", rotation="45", noise="7", points="0.5_1.0_-1~1.0_1.0_2", method="<b>")
    assert len(app.get("plotly_chart")) == 1
    assert [app.session_state[key] for key in ("shape", "rotation", "noise", "method")] == ["blobs", 45, 0.05, "muda"]
    sound(app.slider(key="passes").set_value(4).run())
    assert set(app.query_params) == {"shape", "rotation", "passes", "points"}
    assert "points" not in press(app, "Remove my points (2)").query_params


def test_train_shows_the_command_and_a_double_click_starts_one_run(monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda: None)
    app = visit("train")
    sound(next(field for field in app.number_input if field.label == "passes").set_value(4).run())
    assert [code.value.splitlines()[-1] for code in app.code] == [
        "uda-lab train moons --method muda --set passes=4",
        "run = lab.train('moons', method='muda', passes=4)",
    ]
    press(press(app, "Start"), "Start")
    (run,) = lab.list_runs()
    assert run.status.state == "queued" and run.config.options["passes"] == 4
    assert press(app, "Stop") and run.status.state == "stopped"
    assert press(app, "Resume") and run.status.state == "queued"

    sound(app.selectbox(key="task").set_value("visda17").run())
    assert "is missing" in app.warning[0].value and next(b for b in app.button if b.label == "Start").disabled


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
        assert app.subheader and (view == "Details" or app.get("plotly_chart")), view
    if name != "moons_run":  # rows are labelled in a table, which only the browser test can edit
        app = settled(visit("inspect", run=run_id(run), view="Report"))
        app.selectbox(key=f"spot-{run_id(run)}-2").set_value(run.classes[1])
        assert any("On your 1 label" in text.value for text in press(app, "Save my labels").markdown)
        assert run.spot_labels == {2: run.classes[1]}


def test_a_view_whose_data_is_gone_says_so(shapes, tmp_path):
    source = shutil.copytree(shapes["source"], tmp_path / "a")
    run = lab.train(source=source, target=source, method="muda", progress=False, **BRIEF)
    shutil.rmtree(source)
    app = visit("inspect", run=run_id(run), view="Features")
    assert "does not exist" in wait_for(lambda: sound(app.run()).warning)[0].value


def test_own_data_previews_before_it_trains(shapes, monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda: None)
    app = visit("own_data")
    app.text_input(key="source").set_value(str(shapes["source"]))
    app.text_input(key="target").set_value("/no/such/folder")
    assert "does not exist" in press(app, "Preview").error[0].value
    app.text_input(key="target").set_value(str(shapes["target"]))
    assert any("64 small images" in text.value for text in press(app, "Preview").markdown) and not lab.list_runs()
    assert "Adapt and predict" not in [button.label for button in app.toggle[0].set_value(True).run().button]
    press(press(app.toggle[0].set_value(False).run(), "Preview"), "Adapt and predict")
    assert lab.list_runs()[0].config.method == "muda-plus" and "run" in app.query_params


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
    assert ":red[" not in literal(":red[x]").replace("\\", "") and "://" not in literal("http://x").replace("\\", "")
