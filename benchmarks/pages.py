"""What a user does on the dashboard, for ``everything.py``. There is no browser here; ``browser.py`` has one."""

import time
from pathlib import Path
from typing import Any

from streamlit import config
from streamlit.testing.v1 import AppTest

import lab
from lab.dashboard.run_widgets import run_id


def visit(page: str, state: dict[str, Any] | None = None, run: str = "", **query: Any) -> AppTest:
    """Open a page, and wait until nothing on it is in progress."""
    config.set_option("server.address", "127.0.0.1")
    app = AppTest.from_file(str(Path(lab.__file__).parent / "dashboard" / "entry.py"), default_timeout=600)
    app.switch_page(f"screens/{page}.py")
    app.query_params.update(query | ({"run": run_id(lab.load_run(run))} if run else {}))
    for key, value in (state or {}).items():
        app.session_state[key] = value
    return _settled(app)


def _settled(app: AppTest) -> AppTest:
    while app.run().get("progress") or any("[queued]" in text.value for text in app.markdown):
        time.sleep(0.3)
    assert not app.exception and not app.error, (app.exception, app.error)
    return app


def adapt(**request: Any) -> None:
    """Preview, train and get the report on the page for your own data."""
    from lab.analysis.preview import preview
    from lab.training.resolve import resolve

    settings = resolve(**request)  # the page's form has no field for the short runs that are timed here
    app = visit("own_data", {"previewed": (settings, preview(settings)), "source": "data", "target": "data"})
    next(button for button in app.button if button.label == "Adapt and predict").click()
    assert _settled(app).get("download_button")


def train(**settings: int) -> None:
    """Train on two moons from the Train page."""
    app = visit("train")
    for field in app.number_input:
        field.set_value(settings.get(field.label, field.value))
    next(button for button in app.run().button if button.label == "Start").click()
    assert _settled(app) and lab.list_runs()[0].summary
